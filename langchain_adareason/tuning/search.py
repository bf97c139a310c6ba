"""`tune` at the five nodes. Each round scores the policy so far on new examples, and only then learns from them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import cast

from langchain_core.prompts import ChatPromptTemplate

from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.evidence.bank import ExampleBank
from langchain_adareason.evidence.survey import Survey, survey
from langchain_adareason.evidence.trials import UNTOUCHED, Episode, TrialLog, total
from langchain_adareason.graph.result import StoredRun
from langchain_adareason.graph.search import PolicySearch
from langchain_adareason.graph.setup import base_of, other_prompt
from langchain_adareason.graph.state import Node, State
from langchain_adareason.policy.matching import find
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.portable import templates_of
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.runs.health import hopeless
from langchain_adareason.runs.pair import Pair
from langchain_adareason.runs.session import Session
from langchain_adareason.runs.verdict import FEWEST_PAIRS
from langchain_adareason.tasks.groups import group_start
from langchain_adareason.tuning import review
from langchain_adareason.tuning.acceptance import Assessment, Challenger, Change, Recipes
from langchain_adareason.tuning.conclusion import Findings, conclusion, exported
from langchain_adareason.tuning.diagnosis import failures_by_kind
from langchain_adareason.tuning.estimate import with_examples
from langchain_adareason.tuning.guard import broken_cases, recheck_labels
from langchain_adareason.tuning.proposals import Proposals
from langchain_adareason.tuning.report import GAIN_GIVEN_UP, TuningReport
from langchain_adareason.tuning.rounds import SearchState, folds, is_plain
from langchain_adareason.tuning.scope import fit_scope, is_in_scope
from langchain_adareason.tuning.scores import Scores
from langchain_adareason.tuning.setup import TuningSetup

_FIRST_TRIALS = 2
_WRITING_SHARE = 0.25
"""Of the trials, which may go to writing the replies of examples: half of what the verdict leaves."""
_HOPELESS_AFTER = 40
_OVERTURNING = 0.1


class Search(PolicySearch[TuningReport]):
    """Round 0 sees only the untouched call, and makes the opening change untried."""

    stored = StoredRun[TuningReport]
    setup: TuningSetup
    proposals: Proposals
    policy: Policy
    """What the next round scores."""

    def __init__(self, setup: TuningSetup, session: Session) -> None:
        super().__init__(setup, session)
        self.log = TrialLog(session, setup.embeddings)
        self.scores = Scores(setup, self.log)
        self.state = SearchState()
        self.banks: list[ExampleBank] = []
        self.scored = UNTOUCHED
        """The latest policy that was scored on examples that had not chosen it. No other is handed back."""
        self.stopped: str | None = None
        self._played: dict[int, Episode] = {}
        self._proposed: tuple[Challenger, int] | None = None
        self._assessed: Assessment | None = None
        self._kept_back, self._judged_from = 0, (0, 0)
        # A run that an earlier release began must send the requests that it has replies to.
        self._may_watch = session.journal.fact(
            "watches", bool, lambda: session.journal.get("opening") is None
        )

    def generator(self) -> Node:
        """Play the round's examples, untouched and under the policy so far."""
        if not self.state.parts:
            self._look()
            return "discriminator"
        rows = range(*self.state.parts.pop(0))
        rows = rows[: self.scores.affordable_pairs(self.state.tests)] if self.round else rows
        self.scores.untouched |= self.log.play(self.setup.baseline, rows)
        self._played = self.log.play(self.policy, rows)
        self.rounds_begun += 1
        return "discriminator"

    def discriminator(self) -> Node:
        """Pair the scores for the verdict, and take in the new failures."""
        if not self.round:
            return "proposer" if self.banks else "verifier"
        scores, state, played = self.scores, self.state, self._played
        if played:
            if _edits(self.policy) != _edits(self.scored):
                scores.pairs = [each.model_copy(update={"is_final": False}) for each in scores.pairs]
            self.scored, self._judged_from = self.policy, (state.edited_at, state.given_up)
        scores.pairs += [
            Pair.on(self.log.examples[r], scores.untouched[r].outcome, played[r].outcome) for r in played
        ]
        scored = scores.scored(played)
        if self.round == 1 and scored and self.policy.is_edited:
            state.changes.append(self._opening_change(scored))
        scores.incumbent |= {
            row: each for row, each in scored.items() if is_in_scope(self.policy, self.banks[0], each)
        }
        self.stopped = hopeless(
            [o for p in scores.pairs for o in (p.before, p.after)], at_least=_HOPELESS_AFTER
        )
        for bank in self.banks:
            bank.refresh()
        if self.stopped:
            return "verifier"
        if self.round == 1:  # Only now is it known what a pair costs.
            state.plan(
                self.setup.task, done := len(scores.pairs), 2 * done + scores.affordable_pairs(sides=2)
            )
        if rounds := state.rounds_to_come * bool(scores.incumbent):
            self._kept_back = scores.spare_trials(state.pairs_to_come) * (rounds - 1) // rounds
            self.proposals.begin_round()
        return "proposer"

    def proposer(self) -> Node:
        """Find the next candidate that fits in this round's share of what the verdict does not need."""
        state, self._proposed = self.state, None
        if not self.round:
            accuracy = fmean(
                [each.outcome.score for each in self.scores.untouched.values() if each.exchanges]
            )
            state.recipes = self.session.journal.fact(
                "opening", Recipes, partial(self.proposals.opening, accuracy)
            )
        elif state.rounds_to_come and self.scores.incumbent:
            room = self.scores.spare_trials(state.pairs_to_come) - self._kept_back
            with self._improving():
                self._proposed = self.proposals.next(
                    state.recipes, room, is_last_round=state.rounds_to_come == 1
                )
        return "modifier"

    def modifier(self) -> Node:
        """Try the candidate, and keep it if it earns its price. With none left, end the round."""
        if not self.round:
            return "review" if self.reviews_changes else self.after_opening()
        if self._proposed:
            challenger, self._assessed = self._proposed[0], None
            self.proposals.set_aside(challenger.recipes)
            with self._improving():
                self._assessed = challenger.assess(
                    self.proposals.policy(challenger.recipes),
                    self.scores,
                    is_last_round=self.state.rounds_to_come == 1,
                )
            if self._assessed:
                is_reviewed = self.reviews_changes and self._assessed.wins
                return (
                    "review"
                    if is_reviewed
                    else self._settle(challenger.recipes if self._assessed.wins else None)
                )
        return self._end_round()

    def review(self) -> Node:
        """After a person's edit the round ends, and the verdict rests on the later ones."""
        if not (self._proposed and self._assessed):
            opening = self.state.recipes
            self.state.recipes = tuple(
                each
                if each == Recipe()
                else self._reviewed(site, Recipe(), each, description=each.name) or Recipe()
                for site, each in enumerate(opening)
            )
            self.proposals.set_aside(opening)
            return self.after_opening()
        (challenger, _), recipes = self._proposed, list(self.state.recipes)
        site, tried = challenger.site, self._assessed
        about = {"kind": challenger.kind, "description": challenger.description, "gain": tried.gain}
        if (recipe := self._reviewed(site, recipes[site], challenger.recipes[site], **about)) is None:
            return self._settle(None, " (rejected in review)")
        if recipe == challenger.recipes[site]:
            return self._settle(challenger.recipes)
        self._settle(None, " (edited in review)")
        # Nothing that was measured so far speaks for the edit.
        recipes[site], untried = recipe, {*challenger.groups[0].rows, *challenger.also_bears_on}
        self.state.recipes, self.state.edited_at = tuple(recipes), len(self.scores.pairs)
        self.scores.incumbent = {
            row: each for row, each in self.scores.incumbent.items() if row not in untried
        }
        return self._end_round()

    def after_opening(self) -> Node:
        self.policy = self.proposals.policy(self.state.recipes)
        if self._may_watch:
            self.proposals.watch(self.policy)
        return "generator"

    def view(self, node: Node) -> State:
        if node == "discriminator":
            return {
                "failures": failures_by_kind(
                    self.log, self.scores.incumbent or self.scores.untouched, self.setup.redact
                )
            }
        if node == "proposer":
            return {"candidates": [*self._candidates()]}
        return {"changes": [each.model_dump() for each in self.state.changes]}

    def conclude(self) -> tuple[TuningReport, Policy]:
        is_held_out = bool(self.setup.task.held_out and self.scored is not UNTOUCHED and not self.stopped)
        self.scored, trial = self.policy if is_held_out else self.scored, self.log.trial
        broken = broken_cases(self.log, self.scored, self.setup) if self.scored is not UNTOUCHED else []
        if is_held_out:
            sides = [
                (trial(self.setup.baseline, each), trial(self.policy, each))
                for each in self.setup.task.held_out
            ]
            self.scores.pairs = self.session.compare(sides, self.log.spent)
        if self.stopped:
            warnings.warn(self.stopped, stacklevel=1)
        found = replace(self.findings(is_held_out=is_held_out), broken=broken)
        report, learned = conclusion(found)
        is_open = self.setup.guards_labels and not broken and (report.broken or not report.is_withheld)
        if is_open and recheck_labels(self.scores, self.scored, found.judged):
            return conclusion(found)
        return report, learned

    def findings(self, *, is_held_out: bool) -> Findings:
        edited_at, given_up = (0, 0) if is_held_out or not self.scored.is_edited else self._judged_from
        return Findings(
            setup=self.setup,
            scores=self.scores,
            banks=self.banks,
            policy=self.scored,
            judged=self.scores.pairs_since(edited_at, given_up),
            changes=self.state.changes,
            method="held_out" if is_held_out else "prequential",
            stopped=self.stopped,
            is_settled=self.state.is_settled,
            rejected_proposals=self.proposals.rejected if self.banks else 0,
        )

    def baseline_of(self, learned: Policy) -> Policy:
        if self.setup.baseline is not UNTOUCHED:
            return self.setup.baseline
        return learned.but((each.without_recipe() for each in learned.sites), tradeoff=None)

    def best(self) -> tuple[Policy, str | None]:
        return exported(self.scored, self.setup), "policy" if self.scores.pairs else None

    def _look(self) -> None:
        """Play the first round's examples untouched, and find the program's prompts in them."""
        log, task, fact = self.log, self.setup.task, self.session.journal.fact
        if (start := self.setup.baseline) is not UNTOUCHED and not self.setup.preview.calls_ahead:
            requests = self.session.first_requests(task.training[:FEWEST_PAIRS], may_skip=True)
            if not any(find(start.sites, Asked.of(each)) for each in requests.values()):
                raise other_prompt()
        first = list(log.play(start, range(min(_FIRST_TRIALS, len(task.training)))).values())
        cost = with_examples(total(first, with_grading=True), len(first), task)
        trials = task.budget.affordable(task.already_spent, cost, len(first))
        stop = fact("first round", int, lambda: group_start(task.training, folds(task, trials)[0][0].stop))
        self.scores.untouched = log.play(start, range(stop))
        looked = {row: each for row, each in self.scores.untouched.items() if each.exchanges}
        found = fact(
            "sites", Survey, lambda: survey(log, looked, may_probe=not self.setup.preview.calls_ahead)
        )
        log.spent += found.spend
        sites = found.sites
        if self.setup.options.get("portable"):
            own = {"portable": templates_of(task.program.parts.of_type(ChatPromptTemplate))}
            sites = [each.model_copy(update={"layout": each.layout.model_copy(update=own)}) for each in sites]
        base = base_of(start) or UNTOUCHED
        self.banks = [ExampleBank(log, sites, index, self.setup.redact, base) for index in range(len(sites))]
        self.proposals, self.state.parts = Proposals(self.setup, self.banks, self.scores), [(0, stop)]
        for bank in self.banks * ("examples" in self.setup.change):
            bank.write(fact("most written", int, lambda: int(_WRITING_SHARE * trials)))

    @contextmanager
    def _improving(self) -> Iterator[None]:
        """A round that is over is played again from the journal alone, as far as this release chooses alike."""
        gate = self.session.gate
        gate.is_closed = self.session.journal.get(self.key(f"round {self.round}")) is not None
        try:
            yield
        except BudgetExceededError:
            self._proposed = None
        finally:
            gate.is_closed = False

    def _reviewed(self, site: int, current: Recipe, candidate: Recipe, **about: object) -> Recipe | None:
        question = review.question_about(self.banks[site], current, candidate, **about)
        answer = self.ask([site, candidate], question, partial(review.objection, self.banks[site], candidate))
        return (
            None
            if answer == "reject"
            else candidate
            if answer == "accept"
            else review.edited(candidate, answer)
        )

    def _settle(self, kept: Recipes | None, remark: str = "") -> Node:
        """Record the challenger that was assessed, and go on from the `kept` recipes, if any."""
        (challenger, room), tried = (
            cast("tuple[Challenger, int]", self._proposed),
            cast("Assessment", self._assessed),
        )
        scores, state, site = self.scores, self.state, challenger.site
        if tried.episodes:
            about = {
                "kind": challenger.kind,
                "description": challenger.description + remark,
                "gain": tried.gain,
            }
            name = self.banks[site].site.layout.site.name
            state.changes.append(
                Change.of(tried.episodes, scores.incumbent, site=name, is_kept=bool(kept), **about)
            )
        if kept is None:
            return "proposer"
        self.proposals.set_aside(state.recipes)
        self.proposals.was_kept(challenger)
        self._mark_outdated_pairs(state.recipes[site], kept[site], tried.gain)
        state.recipes = kept
        # The proposer should not write for failures that it has likely mended.
        bearing = dict.fromkeys([*challenger.groups[0].rows, *challenger.also_bears_on])
        stale = [row for row in bearing if row not in tried.episodes and not scores.incumbent[row].is_right]
        policy = self.proposals.policy(kept)
        with self._improving():
            again = scores.play(policy, stale[: max(0, room - tried.planned)])
            scores.incumbent = {row: each for row, each in scores.incumbent.items() if row not in stale}
            scores.move_to(policy, tried.episodes | again)
        return "proposer" if self._proposed else self._end_round()

    def _mark_outdated_pairs(self, before: Recipe, after: Recipe, gain: float) -> None:
        """Those that say little of the policy after a change that was just kept."""
        state, scored = self.state, len(self.scores.pairs)
        # Examples are taken to have earned any gain so far, unless a calibration outlives them.
        if gain < -GAIN_GIVEN_UP or (before.count and not (after.count or after.edit.calibration)):
            state.given_up = scored
        # These go whatever they showed, so luck gains nothing.
        is_calibrated = after.edit.calibration and not before.edit.calibration
        if is_calibrated and gain > _OVERTURNING and 2 * state.pairs_to_come >= scored:
            state.edited_at = scored
        # Pairs of the untouched call with itself would only dilute a gain.
        is_first = sum(each.is_kept for each in state.changes) == 1 and self.setup.baseline is UNTOUCHED
        if is_first and state.pairs_to_come >= FEWEST_PAIRS:
            state.edited_at = scored

    def _end_round(self) -> Node:
        """Refit the choice of which questions get the recipe."""
        if self._is_settled():
            self.state.parts, self.state.is_settled = [], True
        self.state.spent = max(self.log.spent, self.session.gate.spend, key=lambda spend: spend.calls)
        self.state = self.session.journal.fact(
            self.key(f"round {self.round}"), SearchState, lambda: self.state
        )
        self.log.spent = self.state.spent
        # Questions out of scope go out untouched, which is only known to be safe where that is the baseline.
        may_choose = (
            len(self.banks) == 1
            and self.setup.baseline is UNTOUCHED
            and not self.setup.options.get("portable")
        )
        scope = fit_scope(self.banks[0], self.scores) if may_choose else None
        self.policy = self.proposals.policy(self.state.recipes, scope)
        return "generator" if self.state.parts else "verifier"

    def _is_settled(self) -> bool:
        """Whether further rounds would only confirm a plain gain. Once a written change has paid, more may."""
        state, setup = self.state, self.setup
        if not state.parts or setup.metric or setup.routes.is_wanted:
            return False
        is_unchanged = state.recipes == tuple(site.recipe for site in self.scored.sites)
        pairs = self.scores.pairs_since(state.edited_at, state.given_up)
        return is_unchanged and not self.proposals.has_written and is_plain(pairs, setup.task)

    def _opening_change(self, scored: dict[int, Episode]) -> Change:
        sites, untouched = [site for site in self.policy.sites if site.is_edited], self.scores.untouched
        recipes = [site.recipe for site in sites]
        return Change.of(
            scored,
            untouched,
            site=", ".join(site.layout.site.name for site in sites),
            kind="examples"
            if any(r.count for r in recipes)
            else "rule"
            if any(r.rules for r in recipes)
            else "opening",
            description="; ".join(site.recipe.name for site in sites),
            gain=fmean(self.scores.differences(scored, {row: untouched[row] for row in scored}).values()),
            is_kept=True,
        )

    def _candidates(self) -> Iterator[dict[str, str]]:
        names = [bank.site.layout.site.name for bank in self.banks]
        if not self.round:
            recipes = zip(names, self.state.recipes, strict=True)
            yield from ({"site": name, "kind": "opening", "description": each.name} for name, each in recipes)
        elif self._proposed:
            first = self._proposed[0]
            for each in [first, *(each for each in self.proposals.waiting if each is not first)]:
                yield {"site": names[each.site], "kind": each.kind, "description": each.description}


def _edits(policy: Policy) -> list[tuple[Recipe, bool]]:
    """What its bill turns on. Its pool of examples may grow from round to round."""
    return [(site.recipe, site.scope is None) for site in policy.sites]
