"""Reading how sure a model was from a reply's log-probabilities."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from langchain_core.messages import AIMessage

_NOT_A_MEASUREMENT = -9999.0
"""OpenAI's value for a token outside the top 20."""
_LEAST = 1e-12


def share_of_first(
    reply: AIMessage, letters: tuple[str, str], locate: Callable[[str], int | None]
) -> float | None:
    """The probability of the first letter, renormalised over the two. None without log-probabilities.

    `locate` finds the letter's offset in a text. Tokenisers split "(A)" in different ways, so the token is
    found by that offset, and all spellings of each letter are summed.
    """
    tokens = _tokens(reply)
    offset = locate(_text_of(tokens))
    if offset is None:
        return None
    for token in tokens:
        if offset < len(token["token"]):
            return _share(token, token["token"][offset], letters)
        offset -= len(token["token"])
    return None


def least_probability(reply: AIMessage, pieces: Sequence[str]) -> float | None:
    """Return the least probability of a token in the last mention of each piece, or else in the whole reply."""
    if not (tokens := _tokens(reply)):
        return None
    text = _text_of(tokens)
    spans = [found[-1].span() for piece in pieces if (found := _mentions(piece, text))] or [(0, len(text))]
    ends = accumulate(len(token["token"]) for token in tokens)
    inside = [
        token["logprob"]
        for token, end in zip(tokens, ends, strict=True)
        if any(start < end and end - len(token["token"]) < stop for start, stop in spans)
    ]
    return math.exp(min(inside)) if inside else None


def label_logprobs(
    reply: AIMessage, labels: Sequence[str], said: str, *, is_last: bool
) -> dict[str, float] | None:
    """Of each label, at the first or last mention of the one that was `said`. Empty if that is not there.

    Labels may begin alike, so the reply's tokens are followed until they tell its label from all others. A token
    that leads to several shares its probability among them. None where the reply lists no alternatives.
    """
    tokens = _tokens(reply)
    if not any(token.get("top_logprobs") for token in tokens):
        return None
    if not (mentions := said and _mentions(said, _text_of(tokens))):
        return {}
    start, ends = mentions[-is_last].start(), accumulate(len(token["token"]) for token in tokens)
    found, written, reached, rivals = dict[str, float](), "", 1.0, list(labels)
    for token in (token for token, end in zip(tokens, ends, strict=True) if end > start):
        others = _listed(token)
        own, least = others.pop(token["token"], _LEAST), min(others.values(), default=_LEAST)
        shares = dict.fromkeys(rivals, 0.0)
        for other, chance in others.items():
            for label in (ahead := _continuing(written + other, rivals)):
                shares[label] += chance / len(ahead)
        written += token["token"]
        rivals = _continuing(written, rivals) or [said]
        for label, share in shares.items():
            # A label that is not listed is no likelier than the last token that is.
            found[label] = found.get(label, 0.0) + reached * (share or least * (label not in rivals))
        reached *= own
        if rivals == [said]:
            break
    found[said] = found.get(said, 0.0) + reached
    return {label: round(math.log(max(found.get(label, 0.0), _LEAST)), 3) for label in labels}


def _text_of(tokens: Sequence[dict[str, Any]]) -> str:
    return "".join(token["token"] for token in tokens)


def _mentions(piece: str, text: str) -> list[re.Match[str]]:
    return list(re.finditer(rf"(?<!\w){re.escape(piece)}(?!\w)", text, re.IGNORECASE))


def _continuing(written: str, labels: Sequence[str]) -> list[str]:
    """The labels that a text begins, or has completed."""
    text = written.lstrip(' \n":*`').lower()
    return [
        label
        for label in labels
        if text and (label.lower().startswith(text) or re.match(rf"{re.escape(label.lower())}\W", text))
    ]


def _listed(token: dict[str, Any]) -> dict[str, float]:
    """The probability of the token and of each of its alternatives."""
    listed = {each["token"]: each["logprob"] for each in [*map(dict, token.get("top_logprobs") or []), token]}
    return {text: math.exp(logprob) for text, logprob in listed.items() if logprob > _NOT_A_MEASUREMENT}


def _tokens(reply: AIMessage) -> list[dict[str, Any]]:
    # OpenAI's shape is a dict with a list of dicts. Ollama's is a flat list of objects.
    found: Any = reply.response_metadata.get("logprobs")
    return [dict(token) for token in (found.get("content") if isinstance(found, dict) else found) or []]


def _share(token: dict[str, Any], written: str, letters: tuple[str, str]) -> float | None:
    chances = _listed(token)
    if not chances:
        return None
    # A letter that is not listed is no likelier than the last that is, nor than all that is left.
    left = max(1 - sum(chances.values()), 0.0)
    unlisted = min(left, *chances.values()) if token.get("top_logprobs") else left
    spelled = {text: "".join(filter(str.isalnum, text)) for text in chances} | {token["token"]: written}
    first, second = (
        sum(p for text, p in chances.items() if spelled[text] == letter) or unlisted for letter in letters
    )
    return first / (first + second) if first + second else None
