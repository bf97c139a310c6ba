"""The report of a run that learns, and the one rule for what such a run hands back."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from langchain_adareason.digest import digest
from langchain_adareason.errors import printable
from langchain_adareason.graph.setup import Setup
from langchain_adareason.models.budget import Spend
from langchain_adareason.runs.health import cut_off_notes
from langchain_adareason.runs.labels import LabelRecall
from langchain_adareason.runs.pair import Pair, bills, gain_of
from langchain_adareason.runs.session import Session
from langchain_adareason.runs.statistics import SEARCH_ALPHA
from langchain_adareason.runs.verdict import FEWEST_PAIRS, Comparison, explain
from langchain_adareason.runs.views import plots
from langchain_adareason.runs.views.page import Viewable
from langchain_adareason.runs.views.plots import FrontierPoint

_EVEN_ODDS = 0.5


class Report(Comparison, Viewable):
    """What a run found and spent."""

    method: Literal["held_out", "prequential", "cross_validated"] = "held_out"
    """`prequential`: each example was scored by the policy as it stood before that example was seen.

    `cross_validated`: each was scored by the route that the other examples chose.
    """
    spend: Spend = Spend()
    notes: list[str] = Field(default_factory=list)
    is_withheld: bool = False
    """The baseline was handed back. The figures are then of the best that was tried."""

    @model_validator(mode="after")
    def _from_earlier_formats(self) -> Self:
        if "is_withheld" not in self.model_fields_set:
            self.is_withheld = self.verdict == "worse"
        return self

    @classmethod
    def on(
        cls, setup: Setup, session: Session, pairs: Sequence[Pair], notes: Sequence[str], **fields: Any
    ) -> Self:
        """The verdict on a session's `pairs`, with a preset's own `notes` and `fields`."""
        if (metric := setup.metric) and (scored := [pair for pair in pairs if pair.is_scored]):
            examples = {digest(each): each for each in session.task.examples}
            cases = [(examples[pair.example], pair.before, pair.after) for pair in scored]
            fields["metric"], shares = metric.scores(cases), iter(metric.shares(cases))
            pairs = [
                p.model_copy(update={"share_of_metric": next(shares)}) if p.is_scored else p for p in pairs
            ]
        sides = {"the baseline": [p.before for p in pairs], "what was learned": [p.after for p in pairs]}
        fields = {"margin": session.task.options["margin"], "spend": session.gate.spend, **fields}
        report = cls.of(
            pairs, notes=[*session.notes(notes, fields["spend"]), *cut_off_notes(sides)], **fields
        )
        report.is_withheld = not _is_worth_it(report, setup)
        return report

    def guard(self, setup: Setup, latest: Sequence[LabelRecall] = (), broken: Sequence[str] = ()) -> None:
        """Withhold a result that has `broken` a case which must be kept, or wipes out a label."""
        labels = [*latest, *self.recall] if setup.guards_labels else []
        if not self.is_withheld:
            self.broken = [*broken, *{each.label: str(each) for each in labels if each.is_wiped_out}.values()]
        if self.broken:
            self.verdict, self.is_withheld, self.examples_to_decide = "worse", True, None

    @property
    def headline(self) -> str:
        """The verdict, in words."""
        return explain(self)

    def __str__(self) -> str:
        return printable("\n".join([self.headline, *self.notes]))

    def _page(self) -> tuple[str, dict[str, Any]]:
        return "run", {"cost": plots.report_cost(self)}


class PolicyReport(Report):
    """The verdict, with what the policy chooses and what it could trade."""

    frontier: list[FrontierPoint] = Field(default_factory=list)
    choices: dict[str, dict[str, int]] = Field(default_factory=dict)
    """How many training questions get each action, by task or else by kind of answer."""
    learning_curve: list[tuple[int, float]] = Field(default_factory=list)
    """Runs of the program so far, and the mean score of the latest stretch of them, exploration included."""

    def _page(self) -> tuple[str, dict[str, Any]]:
        curve = plots.learning_curve(self.learning_curve, self.before.accuracy.value if self.before else None)
        return "policy", {"cost": plots.report_cost(self, self.frontier), "curve": curve}


def _is_worth_it(report: Report, setup: Setup) -> bool:
    """Over all of the pairs or, where the gain came from what was learned on the way, over the later half."""
    if report.gain is None:
        return setup.max_p_value >= _EVEN_ODDS
    if report.verdict == "worse":
        return False
    pairs = [pair for pair in report.pairs if pair.is_scored]
    stretches = [pairs] if report.method == "held_out" else [pairs, pairs[len(pairs) // 2 :]]
    saves_for_free = report.verdict == "cheaper" and report.gain.value >= 0
    return saves_for_free or any(
        _outweighs_its_price(each, setup) for each in stretches if len(each) >= FEWEST_PAIRS
    )


def _outweighs_its_price(pairs: Sequence[Pair], setup: Setup) -> bool:
    before, after = bills(pairs)
    net = gain_of(pairs, less=setup.price(after, before))
    return net.p_value <= setup.max_p_value or (gain_of(pairs, SEARCH_ALPHA).low > 0 and net.value > 0)
