"""Reading the sentences that a proposer wrote, however it dressed them up."""

import re
from collections.abc import Collection, Sequence

from langchain_core.messages import AIMessage

from langchain_adareason.models.messages import was_cut_off
from langchain_adareason.prompting.edit import Rule
from langchain_adareason.prompting.quoting import Quotable, Quotes
from langchain_adareason.prompting.sites import sentences
from langchain_adareason.stored import whole_characters
from langchain_adareason.tasks.reading.words import terms

_LONGEST_RULE = 400
_MOST_RULES_A_REPLY = 3
_FEWEST_WORDS = 3
_HEADING = re.compile(r"(?i)[\W\d]*(?:new )?(rule|replaces)\b[ \d*]*[:\uff1a][ *]*(.*)")
# Some chat templates put the opening tag in the prompt.
_THINKING = re.compile(
    r"(?is)^\s*<(think\w*)>.*?(?:</\1>|$)|^(?:(?!<think).)*?(?:\n</think\w*>|</think\w*>\n)"
)
_WRAPPER = re.compile(
    r"""(?:^[ *\d.-]* | (?<=:)\s*(?=<rule))                    # It opens a line, or is named for a rule,
    <(\w+)(?:[ ][^<>\n]*)?> (?![ ]*(?:and|or|tags?)\b)         # is not what the sentence is about,
    (?=(?:\s*<\w+[^<>]*>)*(?:[^<\s]*\s+){2} | \s*[^\0-\x7f])   # holds more than a name,
    (.*?) </\1> (?=[ .]*(?:$|<rule))                           # and ends a line.""",
    re.IGNORECASE | re.MULTILINE | re.DOTALL | re.VERBOSE,
)
_ANNOUNCED = re.compile(r"(?im)^[ *\d.-]*rule[ \d*]*:.*: *\n?(?:\n(?![\W\d]*(?:rule|replaces)\b).+)+")


def read_rules(
    reply: AIMessage,
    instructions: str,
    held: Sequence[str],
    examples: Sequence[str | Quotable],
    *,
    keep: Collection[str] = (),
) -> list[Rule]:
    """The new rules in a proposer's reply, but for those that quote `examples`.

    Only a learned rule in `held` is ever replaced. A rule may name what stands in `instructions` or in `keep`.
    """
    lines = _lines(reply)
    headed = [(found[1].lower(), found[2]) for line in lines if (found := _HEADING.fullmatch(line))]
    stated = [each for heading, each in headed if heading == "rule"]
    # A proposer may ignore the form, and reply with bare rules or with all of the instructions.
    written = stated or [line for line in lines if not line.endswith(":") and not _HEADING.fullmatch(line)]
    new = (
        "".join(each for each in sentences(_bare(line)) if not _is_known(each, instructions, stated))
        for line in written
    )
    quotes = Quotes(examples, [instructions, *keep])
    rules = [
        each
        for each in map(str.strip, new)
        if len(terms(each)) + bool(stated) >= _FEWEST_WORDS
        and len(each) <= _LONGEST_RULE
        and not quotes.fault(each)
    ]
    quoted = [terms(each) for heading, each in headed if heading == "replaces"]
    replaced = next((rule for rule in held if terms(rule) in quoted), "")
    return [
        Rule(text=rule, replaces="" if index else replaced)
        for index, rule in enumerate(list(dict.fromkeys(rules))[:_MOST_RULES_A_REPLY])
        if rule not in instructions
    ]


def _lines(reply: AIMessage) -> list[str]:
    """Without thinking, fences and the tags around a rule. Those that a rule speaks of stay."""
    text = _THINKING.sub("", whole_characters(reply.text), count=1)
    if was_cut_off(reply):
        text = "".join(sentences(text)[:-1])
    text = re.sub(r"(?m)^ *```\w*|``` *$", "\n", text)
    while wrapper := _WRAPPER.search(text):
        text = f"{text[: wrapper.start()]}\n{wrapper[2]}\n{text[wrapper.end() :]}"
    # What a heading or a rule announces with a colon may stand on the next lines.
    text = re.sub(r"(?im)^([\W\d]*(?:rule|replaces)[ \d*]*:[ *]*)\n\s*", r"\1", text)
    text = _ANNOUNCED.sub(lambda found: " ".join(found[0].split()), text)
    return [line.strip() for line in text.splitlines()]


def _bare(line: str) -> str:
    line = re.sub(r"^(?:[-*\u2022]|\d+[.)])\s+", "", line).strip("* ")
    return line[1:-1] if line[:1] == line[-1:] == '"' and line.count('"') == 2 else line  # noqa: PLR2004


def _is_known(sentence: str, instructions: str, stated: Sequence[str]) -> bool:
    return not stated and len(terms(sentence)) >= _FEWEST_WORDS and sentence.strip() in instructions
