"""Telling English from other languages, so that what is added to a prompt suits it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

_READ = 1000
"""Characters that are enough to tell."""
_ENGLISH = {"en", "pcm", "zxx"}
"""Short English is often taken for Nigerian Pidgin, and code or numbers for no language at all."""
_LIKELY = 0.2
_TIMES_LIKELIER = 10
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
    """Of English, and of the likeliest other language."""
    ranked = dict(_identifier().rank(text[:_READ]))
    return sum(ranked.pop(code, 0.0) for code in _ENGLISH), max(ranked.values())


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
