"""Reading the odds between lettered options from a reply's log-probabilities."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage

_NOT_A_MEASUREMENT = -9999.0
"""OpenAI's value for a token outside the top 20."""


@dataclass(frozen=True, slots=True)
class _Token:
    text: str
    logprob: float
    alternatives: dict[str, float]


def share_of_first(
    reply: AIMessage, letters: tuple[str, str], locate: Callable[[str], int | None]
) -> float | None:
    """The probability of the first letter, renormalised over the two. None without log-probabilities.

    `locate` finds the letter's offset in a text. Tokenisers split "(A)" in different ways, so the token is
    found by that offset, and all spellings of each letter are summed.
    """
    tokens = _tokens(reply)
    offset = locate("".join(token.text for token in tokens))
    if offset is None:
        return None
    for token in tokens:
        if offset < len(token.text):
            return _share(token, token.text[offset], letters)
        offset -= len(token.text)
    return None


def _share(token: _Token, written: str, letters: tuple[str, str]) -> float | None:
    listed = {**token.alternatives, token.text: token.logprob}
    chances = {text: math.exp(logprob) for text, logprob in listed.items() if logprob > _NOT_A_MEASUREMENT}
    if not chances:
        return None
    # A letter that is not listed is no likelier than the last that is, nor than all that is left.
    left = max(1 - sum(chances.values()), 0.0)
    unlisted = min(left, *chances.values()) if token.alternatives else left

    def chance(letter: str) -> float:
        spelled = (
            p for text, p in chances.items() if (written if text == token.text else _bare(text)) == letter
        )
        return sum(spelled) or unlisted

    first, second = map(chance, letters)
    return first / (first + second) if first + second else None


def _bare(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _tokens(reply: AIMessage) -> list[_Token]:
    """OpenAI's shape is a dict with a list of dicts. Ollama's is a flat list of objects."""
    found: Any = reply.response_metadata.get("logprobs")
    entries = [dict(entry) for entry in (found.get("content") if isinstance(found, dict) else found) or []]
    return [
        _Token(
            entry["token"],
            entry["logprob"],
            {other["token"]: other["logprob"] for other in map(dict, entry.get("top_logprobs") or [])},
        )
        for entry in entries
    ]
