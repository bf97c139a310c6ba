"""What choosing a route found, for a reader who answers for the bill."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel

from langchain_adareason.runs.statistics import Interval, examples_to_settle
from langchain_adareason.runs.verdict import Comparison
from langchain_adareason.runs.views.plots import FrontierPoint

PriceSource = Literal["budget", "listed", "unknown"]
_ANOTHER_BILL = 0.15


class ReportTable(NamedTuple):
    """For the page and the terminal alike. A row begins with its name."""

    title: str
    headers: list[str]
    rows: list[list[str]]


class ArmSummary(BaseModel):
    """One way to answer, were it to answer every question."""

    name: str
    accuracy: float
    departures: float
    """The share of questions on which it says something else than the user's call."""
    share_of_bill: float


class RoutingReport(BaseModel):
    """The route, its bill, and how far the examples vouch for it. Losses are shares of accuracy."""

    route: str
    """In words. Empty where none beat the user's call."""
    scored_by: Literal["labels", "agreement"]
    """`agreement`: there were no labels, and a reply counted as right where it said what the user's call said."""
    max_loss: float | None
    expected_loss: float
    """The forecast by which the route was chosen."""
    unit: Literal["dollars", "tokens"]
    bill_before: float
    bill_after: float
    """For a thousand questions, with every call of a cascade."""
    departures: Interval | None
    """How often a route said something else than the user's call, on questions that had not chosen it."""
    questions: int
    labelled: int
    prices: dict[str, PriceSource]
    """By the name in `models`. The user's own model is ""."""
    price_list: str
    arms: list[ArmSummary]

    def sentences(self, verdict: Comparison, *, is_withheld: bool) -> list[str]:
        agreement = "There were no labels, so accuracy here is agreement with your own model, right or wrong."
        lines = [agreement] * (self.scored_by == "agreement")
        before, after = self._amount(self.bill_before), self._amount(self.bill_after)
        share = self.bill_after / (self.bill_before or 1)
        bill = f"1,000 questions cost {before} before and {after} after, {share:.0%} of the bill."
        if not self.route:
            same = f"Your call costs {before} for 1,000 questions."
            return [*lines, f"No route was taken. {same if before == after else bill}", self._sources]
        lines += [
            f"{'The best route, which was held back, asks' if is_withheld else 'It asks'} {self.route}.",
            bill,
        ]
        return [*lines, " ".join(self._certainty(verdict)), self._sources]

    def tables(self, frontier: Sequence[FrontierPoint]) -> list[ReportTable]:
        own = self.arms[0].accuracy
        bills = [
            1000 * (p.input_tokens + p.output_tokens if p.dollars is None else p.dollars) for p in frontier
        ]
        forecasts = [
            [point.route, f"{100 * (point.accuracy - own):+z.1f}", self._amount(bill)]
            for point, bill in zip(frontier, bills, strict=True)
        ]
        arms = [
            [
                arm.name,
                f"{arm.accuracy:.0%}",
                f"{arm.departures:.0%}",
                self._amount(arm.share_of_bill * self.bill_before),
            ]
            for arm in self.arms
        ]
        return [
            ReportTable(
                "The frontier: what each loss would buy", ["expected points", "1,000 questions"], forecasts
            ),
            ReportTable(
                f"Each candidate alone, on {self.questions} questions",
                ["accuracy", "differs", "1,000 questions"],
                arms,
            ),
        ]

    def _certainty(self, verdict: Comparison) -> list[str]:
        word = "loss" if self.expected_loss >= 0 else "gain"
        limit = "" if self.max_loss is None else f", and you allowed a loss of {100 * self.max_loss:.3g}"
        said = [f"The expected {word} is {100 * abs(self.expected_loss):.1f} points{limit}."]
        if (gain := verdict.gain) is None or verdict.before is None:
            return said
        most = -gain.low
        ruled_out = f"a loss of more than {math.ceil(1000 * most) / 10:g} points" if most > 0 else "any loss"
        said.append(f"With 95% confidence, these {verdict.before.examples} examples rule out {ruled_out}.")
        if abs(verdict.share_of_bill - self.bill_after / (self.bill_before or 1)) > _ANOTHER_BILL:
            said.append(
                f"The choice was close: cross-validation often took other routes, at {verdict.share_of_bill:.0%} of "
                "the bill, so that bound holds only roughly for this one."
            )
        if self.max_loss and most > self.max_loss:
            needed = max(examples_to_settle(self.max_loss, gain.deviation), verdict.before.examples + 1)
            said.append(
                f"They cannot certify {100 * self.max_loss:.3g}: even for a route that loses nothing, that would "
                f"take about {needed:,}."
            )
        if self.departures and self.scored_by == "labels":
            said.append(
                f"Its answer differs from your own model's on {self.departures.value:.0%} of questions (at most "
                f"{self.departures.high:.0%}), and only those can be lost."
            )
        return said

    @property
    def _sources(self) -> str:
        if self.unit == "tokens":
            return "Your model has no known price, so the bill is in tokens, whichever model they go to."
        texts = {
            "budget": "Prices of {} are from your Budget.",
            "listed": f"Prices of {{}} are from {self.price_list}.",
            "unknown": "No price is known for {}, whose tokens count at your model's.",
        }
        names = {
            kind: [name or "your model" for name, its in self.prices.items() if its == kind] for kind in texts
        }
        return " ".join(text.format(", ".join(names[kind])) for kind, text in texts.items() if names[kind])

    def _amount(self, bill: float) -> str:
        return f"{bill:,.0f} tokens" if self.unit == "tokens" else f"${bill:,.{2 if bill >= 1 else 4}f}"
