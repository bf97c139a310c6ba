"""Checking what the proposer and the modifier wrote, before it becomes a candidate."""

import re
from collections.abc import Iterable, Sequence

from langchain_core.messages import AIMessage

from langchain_adareason.models.messages import was_cut_off
from langchain_adareason.prompting.sites import sentences
from langchain_adareason.prompting.template import NAME_IN_BRACES
from langchain_adareason.stored import whole_characters
from langchain_adareason.tasks.reading.reply import without_thinking

_FEWEST_WORDS = 3
_ROOM_FOR_CHATTER = 500
_LEAD_IN = re.compile(
    r"[#*\s]{0,8}(?:(?:sure|certainly|of course|okay)\W{1,3})?"
    r"(?:here\W?i?s\b[^:\n]{0,80}|here it is|(?:the |my )?(?:\w+ )?instruction)\**(?::\**\s*|\s*\n)",
    re.IGNORECASE,
)
_SIGN_OFF = re.compile(
    r"\n[ *]{0,4}(?:let me know|i hope|hope this|this (?:\w+ )?(?:version|instruction))\b", re.IGNORECASE
)
_MONOLOGUE = re.compile(
    r"(?:okay|ok|hmm|wait|sorry|sure|as an ai|i (?:should|need|will|am|can|cannot|think|apologi[sz]e))\b|i\W[mld]",
    re.IGNORECASE,
)


class MalformedError(Exception):
    """A reply cannot be used. The message says why, for the history."""


def whole_text(reply: AIMessage | None) -> str:
    """The reply without its thinking, or a fence around all of it."""
    if reply is None:
        raise MalformedError("the provider rejected the request")
    if was_cut_off(reply):
        raise MalformedError("the reply was cut off")
    text = _unfenced(without_thinking(whole_characters(reply.text)).strip())
    if not text:
        raise MalformedError("the reply was empty")
    return text


def checked_instruction(
    text: str, *, original: str, frozen: Sequence[str], max_length: int, only_adds: bool = False
) -> str:
    """The instruction in `text`, with any frozen part that it lost put back, or all of `original` if it only adds."""
    if lead_in := _LEAD_IN.match(text):
        text = text[lead_in.end() :]
    text = _SIGN_OFF.split(text[: 2 * max_length + _ROOM_FOR_CHATTER], maxsplit=1)[0].strip()
    text = _unfenced(text).removeprefix("<instruction>").removesuffix("</instruction>").strip()
    if text[:1] == text[-1:] == '"':
        text = text[1:-1].strip()
    elif text.count('"') % 2:
        text = text.removeprefix('"').lstrip()
    if len(text.split()) < _FEWEST_WORDS and text.isascii():
        raise MalformedError("it is too short to be an instruction")
    if _MONOLOGUE.match(text) or ("```" in text and "```" not in original):
        raise MalformedError("it is talk about the task, not an instruction")
    text = " ".join([text, *(part for part in frozen if part not in text)])
    check_placeholders(text, original)
    text = _with_sentences_of(original, text) if only_adds else text
    if len(text) > max_length:
        raise MalformedError(f"it is longer than {max_length} characters")
    return text


def placeholders(text: str) -> set[str]:
    """The names in braces, other than the argument of a LaTeX command."""
    return set(NAME_IN_BRACES.findall(re.sub(r"\\[a-z]+\{", "", text)))


def check_placeholders(text: str, original: str) -> None:
    """Raise unless `text` has just the placeholders of `original`."""
    had, has = placeholders(original), placeholders(text)
    if had != has:
        name = min(had - has or has - had)
        raise MalformedError(f"it {'lost' if name in had else 'invented'} the placeholder {{{name}}}")


def tag_suffix(texts: Iterable[str]) -> str:
    """Makes tags that none of `texts` contains, so that an echo of them cannot end a tag early."""
    joined, suffix = "".join(texts), ""
    while re.search(rf"</?(?:input|output|judgement){suffix}>", joined):
        suffix += "_"
    return suffix


def tagged(text: str, tag: str) -> str:
    """What stands inside `tag`."""
    inside, closed, _ = text.partition(f"<{tag}>")[2].partition(f"</{tag}>")
    if not closed or inside.strip(" .\n") == "":
        raise MalformedError(f"it has no <{tag}> part")
    return inside.strip()


def _with_sentences_of(original: str, text: str) -> str:
    """`text` if it has every sentence of `original`, and otherwise `original` followed by what it adds."""
    if all(each.strip() in text for each in sentences(original)):
        return text
    added = (each for each in sentences(text) if each.strip() not in original and not placeholders(each))
    return f"{original.rstrip()}\n{''.join(added).strip()}".rstrip()


def _unfenced(text: str) -> str:
    first, _, rest = text.partition("\n")
    body, _, last = rest.rpartition("\n")
    return (
        body.strip() if first.startswith("```") and last.startswith("```") and "\n```" not in body else text
    )
