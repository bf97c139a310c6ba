"""The stages of a run that chooses a route, and the verdict on that choice."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.evidence.trials import UNTOUCHED
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.prices import price_list
from langchain_adareason.runs.statistics import proportion
from langchain_adareason.runs.verdict import FEWEST_PAIRS, Comparison
from langchain_adareason.runs.views.plots import FrontierPoint
from langchain_adareason.tuning.routes.candidates import OWN
from langchain_adareason.tuning.routes.choice import Aim, frontier
from langchain_adareason.tuning.routes.replays import Replays
from langchain_adareason.tuning.routes.report import RoutingReport
from langchain_adareason.tuning.routes.screening import Screening
from langchain_adareason.tuning.search import Search, Stage

_PRICED_QUESTIONS = 1000
_TRIALS_FOR_A_SEARCH = 100


class Routing:
    """Where no route is worth taking, the search for examples and rules gets what is left of the budget."""

    def __init__(self, search: Search) -> None:
        self._search, self._setup = search, search.setup
        self._report: RoutingReport | None = None
        self._frontier: list[FrontierPoint] = []
        self._notes: list[str] = []
        self.has_last_word = False
        """Whether the search's `pairs` and `scored` are a route's."""

    def stages(self) -> Iterator[Stage]:
        search, searching = self._search, self._search.stages()
        if next(searching, None) != "look" or not search.sites:
            return
        yield "look"
        screening = Screening(search)
        with suppress(BudgetExceededError):
            screening.begin()
            yield "score"
            screening.finish()
        self._notes = screening.notes
        if screening.candidates[1:] and len(screening.rows) >= FEWEST_PAIRS:
            self._choose(screening)
        yield "score"
        if not self.has_last_word and self._may_search():
            yield from searching
        elif search.scored is not UNTOUCHED and search.session.task.held_out:
            search.score_held_out(search.scored)
            yield "score"

    def findings(self) -> dict[str, Any]:
        """Fields of the report."""
        is_crossed = self.has_last_word and not self._search.is_held_out
        return {"routing": self._report, "frontier": self._frontier} | (
            {"method": "cross_validated"} if is_crossed else {}
        )

    def is_within_loss(self, report: Comparison) -> bool:
        """A route that makes a trade which the user allows stands, unless the verdict shows a worse trade."""
        if not (self.has_last_word and self._report and report.gain):
            return False
        allowed, share = (
            self._setup.routes.max_loss,
            self._report.bill_after / (self._report.bill_before or 1),
        )
        allowed = -self._price(share) if allowed is None else allowed
        return allowed > 0 and report.gain.high >= -allowed

    def advice(self, *, is_withheld: bool) -> list[str]:
        routes = self._setup.routes
        if self._report is None:
            is_asked_for = routes.models or routes.unlabelled or routes.max_loss is not None
            text = (
                "No route could be measured. That takes another model or a thinking switch, a budget to ask "
                "it and, with `max_loss`, a cost below that of your call."
            )
            return [*self._notes, *[text] * bool(is_asked_for)]
        advice = []
        if is_withheld or not self._report.route:
            advice = [
                "No route saves money within your `max_loss`. The frontier shows what a larger one would buy."
                if routes.max_loss is not None
                else "No accuracy is traded unless you give `max_loss`. The frontier shows what that would buy."
            ] * bool(self._frontier[1:])
        return [*self._notes, *advice]

    def _may_search(self) -> bool:
        log, setup = self._search.log, self._setup
        trials = sum(map(len, log.episodes.values()))
        has_room = setup.task.budget.affordable(log.spent, log.spent, trials) >= _TRIALS_FOR_A_SEARCH
        return bool(setup.routes.labelled and setup.change - {"model"}) and (has_room or self._report is None)

    def _choose(self, screening: Screening) -> None:
        search, routes, replays = self._search, self._setup.routes, Replays(screening)
        aim = Aim(routes.max_loss, self._setup.options.get("cost_weight"), self._price)
        best = aim.best(found := replays.choices())
        keeps_model = all(screening.candidates[arm].but(is_plain=True) == OWN for arm in best.arms)
        self.has_last_word = not (keeps_model and self._may_search())
        self._frontier = [replays.point(choice, weight) for choice, weight in frontier(found, best)]
        best = best if self.has_last_word else found[0]
        pairs, departures = replays.cross_validated(aim)
        bill = _PRICED_QUESTIONS * replays.replies.costs[:, 0].mean()
        self._report = RoutingReport(
            route="" if best is found[0] else screening.builder.name(best, screening.candidates),
            scored_by="labels" if routes.labelled else "agreement",
            max_loss=routes.max_loss,
            expected_loss=best.loss,
            unit="dollars" if screening.is_priced else "tokens",
            bill_before=bill,
            bill_after=bill * best.cost,
            departures=proportion(departures) if departures else None,
            questions=len(screening.rows),
            labelled=int(replays.replies.is_labelled.sum()),
            prices=screening.prices(),
            price_list=price_list(),
            arms=replays.arms(),
        )
        if self.has_last_word:
            search.pairs = pairs
            search.scored = (
                UNTOUCHED if best is found[0] else screening.builder.following(best, screening.candidates)
            )

    def _price(self, share: float) -> float:
        return self._setup.price(Spend(dollars=share), Spend(dollars=1))
