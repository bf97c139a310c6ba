"""Telling English from other languages, so that what is added to a prompt suits it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

_READ = 1000
"""This many characters are enough to tell the language."""
_LIKELY = 0.5
_TIMES_LIKELIER = 10_000
"""The identifier is too sure of itself, above all on lists of names and codes."""
_MOST_SAMPLED = 100


def is_foreign(text: str) -> bool:
    """Whether it is clearly in another language than English. A word or two seldom is."""
    return _is_clear(*_likelihoods(text)[::-1])


def is_english(text: str) -> bool:
    """Whether it is clearly in English."""
    return _is_clear(*_likelihoods(text))


def foreign_share(texts: Sequence[str]) -> float:
    """The share of the first texts that are clearly in another language."""
    sample = texts[:_MOST_SAMPLED]
    return sum(map(is_foreign, sample)) / (len(sample) or 1)


def _is_clear(likelihood: float, other: float) -> bool:
    return likelihood >= max(_LIKELY, _TIMES_LIKELIER * other)


def _likelihoods(text: str) -> tuple[float, float]:
    """Return the probability of English, and that of the likeliest other language."""
    ranked = dict(_identifier().rank(text[:_READ]))
    return float(ranked.pop("en")), float(max(ranked.values()))


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_pickled_model(MODEL_FILE, norm_probs=True)
