"""What choosing a route found, and what that means for the verdict."""

from dataclasses import dataclass, field

from langchain_adareason.models.budget import Spend
from langchain_adareason.runs.verdict import Comparison
from langchain_adareason.runs.views.plots import FrontierPoint
from langchain_adareason.tuning.routes.report import RoutingReport
from langchain_adareason.tuning.setup import TuningSetup


@dataclass
class RouteFindings:
    """Without a `report`, no route could be measured."""

    setup: TuningSetup
    report: RoutingReport | None = None
    frontier: list[FrontierPoint] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_last_word: bool = False
    """Whether the verdict and the policy are a route's."""

    def is_within_loss(self, report: Comparison) -> bool:
        """A route that makes a trade which the user allows stands, unless the verdict shows a worse trade."""
        if not (self.has_last_word and self.report and report.gain):
            return False
        allowed, share = (
            self.setup.routes.max_loss,
            self.report.bill_after / (self.report.bill_before or 1),
        )
        allowed = -self.price(share) if allowed is None else allowed
        return allowed > 0 and report.gain.high >= -allowed

    def advice(self, *, is_withheld: bool) -> list[str]:
        routes = self.setup.routes
        if self.report is None:
            is_asked_for = routes.models or routes.unlabelled or routes.max_loss is not None
            text = (
                "No route could be measured. That takes another model or a thinking switch, a budget to ask "
                "it and, with `max_loss`, a cost below that of your call."
            )
            return [*self.notes, *[text] * bool(is_asked_for)]
        advice = []
        if is_withheld or not self.report.route:
            advice = [
                "No route saves money within your `max_loss`. The frontier shows what a larger one would buy."
                if routes.max_loss is not None
                else "No accuracy is traded unless you give `max_loss`. The frontier shows what that would buy."
            ] * bool(self.frontier[1:])
        return [*self.notes, *advice]

    def price(self, share: float) -> float:
        """The accuracy that this share of the user's bill must earn."""
        return self.setup.price(Spend(dollars=share), Spend(dollars=1))
