"""What each plot shows. Places are percentages, so a plot takes any width and its text keeps its size."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from pydantic import BaseModel, ConfigDict

from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.statistics import Interval, mean_interval, proportion
from langchain_adareason.runs.verdict import Comparison
from langchain_adareason.runs.views.changes import flips

Point = tuple[float, float]

_MOST_STEPS = 5
_PRICED_QUESTIONS = 1000


class FrontierPoint(BaseModel):
    """What a policy is expected to do at one `cost_weight`, per question.

    These are forecasts from the training questions, so they may lean high.
    """

    model_config = ConfigDict(frozen=True)

    cost_weight: float
    accuracy: float
    input_tokens: float
    output_tokens: float
    dollars: float | None
    route: str = ""
    """From `tune`: the route that this weight would choose, in words."""


@dataclass(frozen=True, slots=True)
class Axis:
    """A linear scale from its first tick to its last."""

    title: str
    ticks: list[float]
    pattern: str

    @classmethod
    def over(cls, values: Sequence[float], title: str, pattern: str, finest: float) -> Self:
        """Round ticks around `values`, at least `finest` apart."""
        low, high = min(values), max(values)
        rough = max((high - low) / _MOST_STEPS, finest)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
        return cls(title, [step * index for index in range(first, max(last, first + 1) + 1)], pattern)

    def at(self, value: float, *, upward: bool = False) -> str:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return f"{1 - share if upward else share:.2%}"

    def label(self, value: float) -> str:
        return self.pattern.format(value).replace("-", "\N{MINUS SIGN}")


@dataclass(frozen=True, slots=True)
class Plot:
    """Measured points with their intervals, a line, and a level to compare with. Each is optional."""

    x: Axis
    y: Axis
    measured: Sequence[tuple[str, Interval, Interval]] = ()
    line: Sequence[Point | None] = ()
    """None leaves a gap."""
    line_name: str = ""
    is_forecast: bool = False
    level: tuple[str, float] | None = None

    @property
    def segments(self) -> list[tuple[Point, Point]]:
        return [(start, end) for start, end in pairwise(self.line) if start and end]


def gain_axis(comparisons: Iterable[Comparison]) -> Axis:
    """One scale in points for every gain on a page, with zero in the middle."""
    reach = max((100 * max(-c.gain.low, c.gain.high) for c in comparisons if c.gain), default=1)
    return Axis.over([-reach, reach], "Change, in points", "{:g}", 1)


def report_cost(report: Comparison, frontier: Sequence[FrontierPoint] = ()) -> Plot | None:
    """Before and after, on the pairs behind the verdict."""
    pairs = flips(report.pairs).scored if report.gain else []
    outcomes = {"Before": [pair.before for pair in pairs], "After": [pair.after for pair in pairs]}
    return accuracy_against_cost(outcomes, frontier)


def accuracy_against_cost(
    outcomes: Mapping[str, Sequence[Outcome]], frontier: Sequence[FrontierPoint] = ()
) -> Plot | None:
    """Cost is in dollars where the budget had prices, and else in tokens."""
    priced = any(o.spend.dollars for each in outcomes.values() for o in each) or any(
        point.dollars for point in frontier
    )

    def cost(dollars: float | None, tokens: float) -> float:
        return _PRICED_QUESTIONS * (dollars or 0) if priced else tokens

    measured = []
    for name, each in outcomes.items():
        if scored := [outcome for outcome in each if outcome.status != "failed"]:
            spent = mean_interval([cost(o.spend.dollars, o.spend.tokens) for o in scored])
            spent = spent.model_copy(update={"low": max(spent.low, 0)})
            measured.append((name, spent, proportion([o.score for o in scored])))
    line = sorted((cost(p.dollars, p.input_tokens + p.output_tokens), p.accuracy) for p in frontier)
    corners = [*line, *(end for _, x, y in measured for end in ((x.low, y.low), (x.high, y.high)))]
    if not corners:
        return None
    costs, accuracies = zip(*corners, strict=True)
    return Plot(
        Axis.over([0, *costs], f"Dollars for {_PRICED_QUESTIONS:,} questions", "${:,g}", 0.001)
        if priced
        else Axis.over([0, *costs], "Tokens a question, in and out", "{:,.0f}", 1),
        Axis.over([min(*accuracies, 0.95), *accuracies], "Accuracy", "{:.0%}", 0.05),
        measured,
        line,
        "Forecast at each cost weight",
        is_forecast=True,
    )


def learning_curve(curve: Sequence[Point], baseline: float | None) -> Plot | None:
    """The score while training, against the baseline's."""
    if not curve:
        return None
    return Plot(
        Axis.over([0, curve[-1][0]], "Runs of the program", "{:,.0f}", 1),
        Axis.over([0, 1], "Mean score", "{:.0%}", 0.05),
        line=curve,
        line_name="Latest stretch of runs",
        level=None if baseline is None else ("Baseline", baseline),
    )


def losses(by_round: Sequence[float | None], guessing: float) -> Plot | None:
    """J by round, against that of a discriminator that guesses."""
    line = [None if loss is None else (number, loss) for number, loss in enumerate(by_round, 1)]
    if not any(line):
        return None
    return Plot(
        Axis.over([1, len(line)], "Round", "{:.0f}", 1),
        Axis.over([0, guessing, *(point[1] for point in line if point)], "J", "{:g}", 0.1),
        line=line,
        line_name="J at the start of the round",
        level=("A discriminator that guesses", guessing),
    )
