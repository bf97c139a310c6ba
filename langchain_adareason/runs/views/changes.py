"""What differs between before and after: words of a prompt, and answers to questions."""

import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from langchain_core.messages import BaseMessage

from langchain_adareason.runs.pair import Pair
from langchain_adareason.tasks.rewards.base import RIGHT


class Flips(NamedTuple):
    """The pairs that were scored both ways, and those of them on which only one side was right."""

    scored: list[Pair]
    fixed: list[Pair]
    broken: list[Pair]


def flips(pairs: Sequence[Pair]) -> Flips:
    """A provider's failure is no wrong answer, so it neither fixes nor breaks."""
    scored = [pair for pair in pairs if pair.is_scored]
    return Flips(
        scored,
        fixed=[pair for pair in scored if pair.before.score < RIGHT <= pair.after.score],
        broken=[pair for pair in scored if pair.after.score < RIGHT <= pair.before.score],
    )


def word_diff(before: str, after: str) -> Iterator[tuple[Literal["span", "del", "ins"], str]]:
    """Stretches of text, each with the HTML tag for kept, removed or added."""
    # A role such as "[human]" goes with its first word, so that an added turn is marked whole.
    old, new = (re.findall(r"(?:\[\w+\] )?\S+ ?|\s+", text) for text in (before, after))
    # A word is the same word with or without the space after it.
    matcher = SequenceMatcher(None, [word.rstrip(" ") for word in old], [word.rstrip(" ") for word in new])
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        removed, added = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        if operation == "equal":
            yield "span", max(removed, added, key=len)
            continue
        if removed:
            yield "del", removed
        if added:
            yield "ins", added


def line_diff(before: str, after: str) -> Iterator[tuple[Literal[" ", "-", "+"], str]]:
    """Lines, each with the sign for kept, removed or added."""
    old, new = before.splitlines(), after.splitlines()
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield from ((" " if operation == "equal" else "-", line) for line in old[old_start:old_end])
        if operation != "equal":
            yield from (("+", line) for line in new[new_start:new_end])


def transcript(messages: Sequence[BaseMessage]) -> str:
    """A request as text to read."""

    def said(message: BaseMessage) -> str:
        calls = (
            f"{call['name']}({json.dumps(call['args'], ensure_ascii=False)})"
            for call in getattr(message, "tool_calls", ())
        )
        return " ".join(filter(None, [message.text, *calls]))

    return "\n".join(f"[{getattr(each, 'role', each.type)}] {said(each)}" for each in messages)


def shorten(text: str, length: int) -> str:
    """Keep both ends: a question follows its context, and an answer its reasoning."""
    return text if len(text) <= length else f"{text[: length // 2]} […] {text[-(length // 2) :]}"
