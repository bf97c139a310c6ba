"""Writing rules for a system message: from failures of one kind, or from the references alone."""

import re
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from langchain_core.messages import AIMessage, HumanMessage

from langchain_adareason.models.call import Call, Plan
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.messages import fenced, was_cut_off
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.policy.serving.tuned import Layout
from langchain_adareason.prompting.edit import Rule
from langchain_adareason.prompting.sites import sentences, words
from langchain_adareason.prompting.turns import Reference
from langchain_adareason.runs.views.changes import shorten
from langchain_adareason.stored import whole_characters
from langchain_adareason.tasks.reading.reply import without_thinking

STEP_BY_STEP = 'Work it out step by step. Then end your reply with "Answer:" followed by your final answer.'
WRITING_TOKENS = 160
"""Given to a proposer whose own limit is lower, as that of a classifier is."""

_ASK = (
    "A model was given these instructions, and got the cases above wrong in the same way. Write one short rule "
    "to add to its instructions, so that it gets new cases of this kind right. Say when the rule applies and what "
    'to reply then. Reply with one line that begins with "Rule:". If a sentence of the instructions is itself '
    'wrong, add a second line that begins with "Replaces:" and quotes that sentence.'
)
_LONGEST_SHOWN = 1500
_LONGEST_INSTRUCTIONS = 12_000
_LONGEST_RULE = 400
_MOST_RULES_A_REPLY = 3
_FEWEST_WORDS = 3
_SHORT_ANSWER = 8
_MOST_LABELS = 80
_HEADING = re.compile(r"(?i)[\W\d]*(?:new )?(rule|replaces)\b[ \d*]*:[ *]*(.*)")


class Failure(NamedTuple):
    """A case for the proposer to read."""

    request: str
    reply: str
    output: str
    """The program's, which differs from the reply where the site is not its last."""
    reference: str
    feedback: str


def ask_for_rules(
    proposer: AnyRunnable, instructions: str, failures: Sequence[Failure]
) -> Plan[tuple[Call, AIMessage]]:
    """One call of the proposer."""
    sections = {"Instructions": shorten(instructions, _LONGEST_INSTRUCTIONS) or "(none)"}
    for number, failure in enumerate(failures, 1):
        parts = {
            "Input": failure.request,
            "The model's reply": failure.reply,
            "The program's final output": ""
            if words(failure.output) <= words(failure.reply)
            else failure.output,
            "Right answer": failure.reference,
            "Feedback": failure.feedback,
        }
        lines = (f"{name}: {shorten(text, _LONGEST_SHOWN)}" for name, text in parts.items() if text)
        sections[f"Case {number}"] = "\n".join(lines)
    settings = {"max_tokens": WRITING_TOKENS} if 0 < reply_limit(proposer) < WRITING_TOKENS else {}
    call = Call(proposer, [HumanMessage(f"{fenced(sections)}\n\n{_ASK}")], settings, role="proposer")
    [reply] = yield [call]
    return call, reply


def reply_limit(model: AnyRunnable) -> int:
    """The most tokens that a reply may have, or 0 where none is set."""
    identity = model_identity(model)
    return max(0, identity.get("max_tokens") or identity.get("num_predict") or 0)


def read_rules(reply: AIMessage, instructions: str, replaceable: Sequence[str]) -> list[Rule]:
    """The new rules in a proposer's reply. Only a whole sentence among `replaceable` is ever replaced."""
    text = without_thinking(whole_characters(reply.text))
    if was_cut_off(reply):
        text = "".join(sentences(text)[:-1])
    text = re.sub(
        r"(?im)^([\W\d]*(?:rule|replaces)[ \d*]*:[ *]*)\n+", r"\1", re.sub(r"```\w*|</?\w+>", "\n", text)
    )
    lines = [line.strip() for line in text.splitlines()]
    headed = [(found[1].lower(), found[2]) for line in lines if (found := _HEADING.fullmatch(line))]
    stated = [each for heading, each in headed if heading == "rule"]
    # A proposer may ignore the form, and reply with bare rules or with all of the instructions.
    written = stated or [line for line in lines if not line.endswith(":") and not _HEADING.fullmatch(line)]
    new = (
        "".join(each for each in sentences(_bare(line)) if not _is_known(each, instructions, stated))
        for line in written
    )
    rules = [
        each
        for line in new
        if len(words(each := line.strip())) >= _FEWEST_WORDS and len(each) <= _LONGEST_RULE
    ]
    quoted = [words(each) for heading, each in headed if heading == "replaces"]
    replaced = next((sentence for sentence in replaceable if words(sentence) in quoted), "")
    return [
        Rule(text=rule, replaces="" if index else replaced)
        for index, rule in enumerate(list(dict.fromkeys(rules))[:_MOST_RULES_A_REPLY])
        if rule not in instructions
    ]


def rules_of_form(layout: Layout, references: Sequence[Reference]) -> list[Rule]:
    """What the references show about a right reply, with no call."""
    answers, texts = layout.answers, [each for each in references if isinstance(each, str)]
    if layout.form is None:
        return []
    if not texts:
        copied = ", ".join(sorted(answers.copied))
        return (
            [Rule(text=f"Copy the values of {copied} from the message exactly as written.")] if copied else []
        )
    if layout.site.is_bound or layout.form.field or layout.form.before:
        return []
    if answers.labelled:
        labels, prompt = sorted(set(texts)), " ".join(layout.site.system + layout.site.human)
        if all(label in prompt for label in labels) or len(labels) > _MOST_LABELS:
            return [Rule(text="Reply with the answer alone, and explain nothing.")]
        return [Rule(text=f"Reply with one of these, and nothing else: {', '.join(labels)}")]
    if answers.copied and median(len(text.split()) for text in texts) <= _SHORT_ANSWER:
        return [Rule(text="Reply with the shortest phrase that answers, copied word for word from the text.")]
    return []


def _bare(line: str) -> str:
    line = re.sub(r"^(?:[-*\u2022]|\d+[.)])\s+", "", line).strip("* ")
    return line[1:-1] if line[:1] == line[-1:] == '"' and line.count('"') == 2 else line  # noqa: PLR2004


def _is_known(sentence: str, instructions: str, stated: Sequence[str]) -> bool:
    return not stated and len(words(sentence)) >= _FEWEST_WORDS and sentence.strip() in instructions
