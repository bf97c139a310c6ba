"""A figure for a whole set of answers, such as macro-F1, and each answer's part in a change of it."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal, Self, SupportsFloat

from pydantic import BaseModel

from langchain_adareason.errors import UsageError
from langchain_adareason.runs.labels import Labels, Reading
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.tasks.example import Example

MetricName = Literal["accuracy", "macro_f1", "kappa"]
MetricLike = MetricName | Callable[[list[str], list[Example]], float]
Case = tuple[Example, Outcome, Outcome]
"""An example, with its outcomes before and after."""


class MetricScores(BaseModel):
    """Of the metric that the verdict is on."""

    name: str
    before: float
    after: float


@dataclass(frozen=True, slots=True)
class Metric:
    """Any but accuracy, which is the plain mean of the scores."""

    name: str
    read: Callable[[Example, Outcome], Any]
    over: Callable[[Sequence[Any]], float]
    """Takes what `read` gave for each answer."""

    @classmethod
    def of(cls, given: Any, examples: Sequence[Example]) -> Self | None:
        """The option `metric`, tried on the references so that a fault shows before any call."""
        if given is None or given == "accuracy":
            return None
        if not examples:
            raise UsageError("`metric` needs examples with answers.")
        if callable(given):
            metric = cls(
                getattr(given, "__name__", "").strip("<>").replace("lambda", "") or "your metric",
                lambda example, outcome: (outcome.output, example),
                lambda answers: _checked(given, answers),
            )
            metric.over([(each.answer_text, each) for each in examples])
            return metric
        if not isinstance(given, str) or given not in _BUILT_IN:
            raise UsageError(
                f'`metric` is "accuracy", "macro_f1", "kappa" or a function of (outputs, examples), not {given!r:.60}.'
            )
        if not (labels := Labels(each.answer_text for each in examples)).fields:
            raise UsageError(f"{given} needs answers that are labels, and these hardly repeat.")
        name, over = _BUILT_IN[given]
        return cls(
            name,
            lambda example, outcome: tuple(labels.read(example.answer_text, outcome)),
            lambda answers: over(Counter(each for readings in answers for each in readings)),
        )

    def scores(self, cases: Sequence[Case]) -> MetricScores:
        before, after = self._sides(cases)
        return MetricScores(name=self.name, before=self.over(before), after=self.over(after))

    def shares(self, cases: Sequence[Case]) -> list[float]:
        """Each case's part in the change, of which they are the mean, as differences of scores are of accuracy's.

        A part is what the case does if it changes first and if it changes last, on average.
        """
        before, after = self._sides(cases)
        first, last, shares = self.over(before), self.over(after), [0.0] * len(cases)
        for row in range(len(cases)):
            if before[row] != after[row]:
                alone = self.over([*before[:row], after[row], *before[row + 1 :]]) - first
                at_last = last - self.over([*after[:row], before[row], *after[row + 1 :]])
                shares[row] = (alone + at_last) / 2
        # What the cases do only together goes to each by its size.
        weights = (
            [abs(each) for each in shares]
            if any(shares)
            else [a != b for a, b in zip(before, after, strict=True)]
        )
        rest = (last - first - sum(shares)) / (sum(weights) or 1)
        return [len(cases) * (share + rest * weight) for share, weight in zip(shares, weights, strict=True)]

    def _sides(self, cases: Sequence[Case]) -> tuple[list[Any], list[Any]]:
        return [self.read(e, before) for e, before, _ in cases], [
            self.read(e, after) for e, _, after in cases
        ]


def _checked(metric: Callable[..., Any], answers: Sequence[tuple[str, Example]]) -> float:
    try:
        value = metric([output for output, _ in answers], [example for _, example in answers])
    except ZeroDivisionError:  # A round may have no case of the label that it counts.
        return 0.0
    except Exception as error:
        raise UsageError(
            f"`metric` raised {error!r:.200}. It is given a list of the outputs as text, and one of their examples."
        ) from error
    if not isinstance(value, SupportsFloat) or abs(float(value)) > 1 + 1e-9:
        raise UsageError(
            f"`metric` must give a number from -1 to 1, where more is better, not {value!r:.60}."
        )
    return 0.0 if math.isnan(value) else float(value)


def _macro_f1(readings: Counter[Reading]) -> float:
    """Over the labels of these references."""
    hits, wanted, given = _tallies(readings)
    return fmean(
        [2 * hits[key] / (wanted[key] + given[key]) for key in wanted if key[1] is not None] or [0.0]
    )


def _kappa(readings: Counter[Reading]) -> float:
    """Cohen's, as the mean over the fields."""
    hits, wanted, given = _tallies(readings)
    sizes, agreed, by_chance = (defaultdict[str, float](float) for _ in range(3))
    for key, count in wanted.items():
        sizes[key[0]] += count
        agreed[key[0]] += hits[key]
        by_chance[key[0]] += count * given[key]
    return fmean(
        (agreed[field] * size - by_chance[field]) / (size**2 - by_chance[field] or 1)
        for field, size in sizes.items()
    )


def _tallies(readings: Counter[Reading]) -> tuple[Counter[tuple[str, str | None]], ...]:
    hits, wanted, given = (Counter[tuple[str, str | None]]() for _ in range(3))
    for each, count in readings.items():
        hits[each.field, each.wanted] += count * (each.given == each.wanted)
        wanted[each.field, each.wanted] += count
        given[each.field, each.given] += count
    return hits, wanted, given


_BUILT_IN = {"macro_f1": ("macro-F1", _macro_f1), "kappa": ("kappa", _kappa)}
