"""Intervals and paired tests over examples."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy import special

ALPHA = 0.05
"""One-sided. Intervals are two-sided at 90%, so that one lies above zero exactly when its test passes."""
LEVEL = 1 - 2 * ALPHA
SEARCH_ALPHA = 0.025
"""For `tune`: half of the usual, since its verdict may leave out the pairs of a change that was dropped."""
POWER = 0.8
TYPICAL_DISAGREEMENT = 0.3
"""The share of questions on which two prompts usually differ."""

_Z_ALPHA = float(special.ndtri(1 - ALPHA))


class Interval(BaseModel):
    """An estimate with its confidence interval."""

    model_config = ConfigDict(frozen=True)

    value: float
    low: float
    high: float
    level: float = LEVEL


def proportion(scores: Sequence[float]) -> Interval:
    """The mean of scores from 0 to 1, with Wilson's interval, which is conservative for fractional scores."""
    n, mean = len(scores), float(np.mean(scores))
    shrink = 1 + _Z_ALPHA**2 / n
    centre = (mean + _Z_ALPHA**2 / (2 * n)) / shrink
    half = _Z_ALPHA * math.sqrt(mean * (1 - mean) / n + _Z_ALPHA**2 / (4 * n**2)) / shrink
    return Interval(value=mean, low=max(0.0, centre - half), high=min(1.0, centre + half))


def mean_interval(values: Sequence[float], alpha: float = ALPHA) -> Interval:
    """The mean with Student's interval."""
    n, mean = len(values), float(np.mean(values))
    half = float(special.stdtrit(n - 1, 1 - alpha) * np.std(values, ddof=1)) / math.sqrt(n) if n > 1 else 0.0
    return Interval(value=mean, low=mean - half, high=mean + half, level=1 - 2 * alpha)


class PairedGain(Interval):
    """The mean difference of paired scores."""

    p_value: float
    """One-sided, against no gain."""
    deviation: float
    """The standard deviation of one example's difference."""


def paired_gain(
    differences: Sequence[float], alpha: float = ALPHA, groups: Sequence[str | None] = ()
) -> PairedGain:
    """A paired t-test on differences of scores from 0 to 1. Those of one group share their luck.

    Two made-up groups are added (Agresti and Min's adjustment: half a win, half a loss and a tie). Without
    them, a few pairs that all tie would claim to prove that nothing differs.
    """
    values = np.asarray(differences, dtype=float)
    places: dict[str | int, int] = {}
    names = [row if name is None else name for row, name in enumerate(groups or [None] * len(values))]
    rows = [places.setdefault(name, len(places)) for name in names]
    size = len(values) / len(places)
    n, freedom = len(values) + 2 * size, len(places) + 1
    centre = float(values.sum()) / n
    # Grouping may only widen the interval.
    squares = max(
        float((np.bincount(rows, values - centre) ** 2).sum()), float(((values - centre) ** 2).sum())
    )
    deviation = math.sqrt((squares + size**2 * (1 + 2 * centre**2)) / n)
    error = deviation / math.sqrt(n)
    half = float(special.stdtrit(freedom, 1 - alpha)) * error
    mean = float(values.mean())
    return PairedGain(
        value=mean,
        low=min(mean, max(-1.0, centre - half)),
        high=max(mean, min(1.0, centre + half)),
        level=1 - 2 * alpha,
        p_value=float(special.stdtr(freedom, -centre / error)),
        deviation=deviation,
    )


def sign_test(lost: int, gained: int) -> float:
    """The chance of gaining so few, where each change is as likely a gain as a loss."""
    return float(special.bdtr(gained, lost + gained, 0.5))


def examples_to_settle(gap: float, deviation: float, alpha: float = ALPHA) -> int:
    """The pairs needed to show a true difference of `gap` four times in five."""
    return math.ceil((_errors_needed(alpha) * deviation / gap) ** 2)


def smallest_settled_gain(pairs: int, alpha: float = ALPHA) -> float:
    """The gain that so many pairs show four times in five, between two typical prompts."""
    return min(1.0, _errors_needed(alpha) * math.sqrt(TYPICAL_DISAGREEMENT / pairs)) if pairs else 1.0


def _errors_needed(alpha: float) -> float:
    return float(special.ndtri(1 - alpha) + special.ndtri(POWER))
