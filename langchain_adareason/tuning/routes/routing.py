"""`tune` at the five nodes, where it also chooses a route."""

from contextlib import suppress
from dataclasses import replace

from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.evidence.trials import UNTOUCHED
from langchain_adareason.graph.state import Node, State
from langchain_adareason.models.prices import price_list
from langchain_adareason.runs.session import Session
from langchain_adareason.runs.statistics import proportion
from langchain_adareason.runs.verdict import FEWEST_PAIRS
from langchain_adareason.tuning.conclusion import Findings
from langchain_adareason.tuning.routes.candidates import OWN
from langchain_adareason.tuning.routes.choice import Aim, frontier
from langchain_adareason.tuning.routes.findings import RouteFindings
from langchain_adareason.tuning.routes.replays import Replays
from langchain_adareason.tuning.routes.report import RoutingReport
from langchain_adareason.tuning.routes.screening import Screening
from langchain_adareason.tuning.search import Search
from langchain_adareason.tuning.setup import TuningSetup

_PRICED_QUESTIONS = 1000
_TRIALS_FOR_A_SEARCH = 100


class RoutedSearch(Search):
    """One pass of the nodes chooses a route. Where none is worth taking, the other changes get what is left."""

    def __init__(self, setup: TuningSetup, session: Session) -> None:
        super().__init__(setup, session)
        self._found = RouteFindings(setup)
        self._screening: Screening | None = None
        """Set during that pass."""

    def after_opening(self) -> Node:
        node = super().after_opening()
        self._screening = Screening(self.setup, self.log, self.policy)
        return node

    def generator(self) -> Node:
        """Put each question once to each model."""
        if self._screening is None:
            return super().generator()
        with suppress(BudgetExceededError):
            self._screening.begin()
            self._screening.finish()
        self._found.notes = self._screening.notes
        return "discriminator"

    def proposer(self) -> Node:
        """Every cascade of those models is a candidate, and needs no call."""
        return "modifier" if self._screening else super().proposer()

    def modifier(self) -> Node:
        if (screening := self._screening) is None:
            return super().modifier()
        if screening.candidates[1:] and len(screening.rows) >= FEWEST_PAIRS:
            self._choose(screening)
        self._screening = None
        return "generator" if not self._found.has_last_word and self._may_search() else "verifier"

    def view(self, node: Node) -> State:
        if not (self._screening and node == "proposer"):
            return super().view(node)
        names = map(self._screening.builder.name_of, self._screening.candidates[1:])
        return {"candidates": [{"kind": "model", "description": name} for name in names]}

    def findings(self, *, is_held_out: bool) -> Findings:
        found = super().findings(is_held_out=is_held_out)
        is_crossed = self._found.has_last_word and not is_held_out
        return replace(found, routes=self._found, method="cross_validated" if is_crossed else found.method)

    def _may_search(self) -> bool:
        setup, trials = self.setup, sum(map(len, self.log.episodes.values()))
        has_room = (
            setup.task.budget.affordable(self.log.spent, self.log.spent, trials) >= _TRIALS_FOR_A_SEARCH
        )
        return bool(setup.routes.labelled and setup.kinds) and (has_room or self._found.report is None)

    def _choose(self, screening: Screening) -> None:
        routes, found, replays = self.setup.routes, self._found, Replays(screening)
        aim = Aim(routes.max_loss, self.setup.options.get("cost_weight"), found.price)
        best = aim.best(choices := replays.choices())
        keeps_model = all(screening.candidates[arm].but(is_plain=True) == OWN for arm in best.arms)
        found.has_last_word = not (keeps_model and self._may_search())
        found.frontier = [replays.point(choice, weight) for choice, weight in frontier(choices, best)]
        best = best if found.has_last_word else choices[0]
        pairs, departures = replays.cross_validated(aim)
        bill = _PRICED_QUESTIONS * replays.replies.costs[:, 0].mean()
        found.report = RoutingReport(
            route="" if best is choices[0] else screening.builder.name(best, screening.candidates),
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
        if found.has_last_word:
            self.scores.pairs = pairs
            self.scored = self.policy = (
                UNTOUCHED if best is choices[0] else screening.builder.following(best, screening.candidates)
            )
