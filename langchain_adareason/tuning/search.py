"""The rounds of `tune`. Each scores the best program so far on new examples, and only then learns from them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count, pairwise
from statistics import fmean
from typing import Literal

from pydantic import BaseModel

from langchain_adareason.changes.examples import Moves
from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.evidence.bank import ExampleBank, Recipes
from langchain_adareason.evidence.survey import Survey, Surveyed, survey
from langchain_adareason.evidence.trials import UNTOUCHED, Episode, TrialLog, total
from langchain_adareason.models.budget import Spend
from langchain_adareason.policy.tuned import Recipe, Tuned
from langchain_adareason.runs.health import hopeless
from langchain_adareason.runs.session import Session
from langchain_adareason.runs.statistics import paired_gain
from langchain_adareason.runs.verdict import FEWEST_PAIRS, Pair
from langchain_adareason.tuning.acceptance import Kind, Move
from langchain_adareason.tuning.estimate import folds, with_examples
from langchain_adareason.tuning.failures import TRIALS_A_RULE, Mender
from langchain_adareason.tuning.scope import fit_scope
from langchain_adareason.tuning.setup import TuningSetup

Stage = Literal["look", "score", "improve"]

_FIRST_TRIALS = 2
_WRITING_SHARE = 0.25
"""Of the trials, which may go to writing the replies of examples: half of what the verdict leaves."""
_MISSES_IN_A_ROW = 2
_WRONG_TO_COMPARE = 6
"""With fewer wrong rows a change has too little to mend, so it waits for a later round's."""
_HOPELESS_AFTER = 40
GAIN_GIVEN_UP = 0.03
_SURE_LOSS = 0.995
_Rows = tuple[int, int]


class Change(BaseModel):
    """A change that was tried. Its gain helped to choose it, and so is likely a little too high."""

    site: str
    kind: Kind
    description: str
    gain: float
    """In accuracy, from 0 to 1, over the best program before it."""
    added_tokens: float
    examples: int
    is_kept: bool


class _RoundEnd(BaseModel):
    """Journaled, so that a release which would have chosen otherwise goes on from what was paid for."""

    recipes: Recipes
    changes: list[Change]
    parts: list[_Rows]
    """Of the rounds to come."""
    tests: int
    given_up: int
    """How many pairs were scored before a gain was last given up."""
    spent: Spend


class Search:
    """All of it follows from the session's facts, so a resumed run simply starts again."""

    bank: ExampleBank
    recipes: Recipes
    _moves: Moves
    _mender: Mender

    def __init__(self, setup: TuningSetup, session: Session) -> None:
        self.setup = setup
        self.session = session
        self.log = TrialLog(session, setup.embeddings)
        self.scored: Tuned = UNTOUCHED
        """The latest program that was scored on examples that had not chosen it. No other is handed back."""
        self.pairs: list[Pair] = []
        self.changes: list[Change] = []
        self.incumbent: dict[int, Episode] = {}
        self.stopped: str | None = None
        self._untouched: dict[int, Episode] = {}
        self._tried: set[Recipes] = set()
        self._parts: list[_Rows] = []
        self._reserved_tests = self._given_up = self._judged_from = 0
        self.is_held_out = False
        self.sites: list[Surveyed] = []

    @property
    def rejected_proposals(self) -> int:
        return self._mender.rejected if self.sites else 0

    def stages(self) -> Iterator[Stage]:
        """Does the work, and names each stage when it is done."""
        with suppress(BudgetExceededError):
            self._parts = [self._look()]
            yield "look"
            if not self.sites:
                return
            for number in count(1):
                self._score(range(*self._parts.pop(0)))
                yield "score"
                if self.stopped:
                    return
                if number == 1:
                    self._plan()
                if self._end_round(number):
                    yield "improve"
                if not self._parts:
                    break
        if self.session.task.held_out and self.scored is not UNTOUCHED:
            self.score_held_out(self._best())
            yield "score"

    def score_held_out(self, tuned: Tuned) -> None:
        """Take the verdict on the test examples alone."""
        trial, tests = self.log.trial, self.session.task.held_out
        self.scored, self.is_held_out = tuned, True
        sides = [(trial(UNTOUCHED, example), trial(tuned, example)) for example in tests]
        self.pairs = self.session.compare(sides, self.log.spent)

    @property
    def judged_pairs(self) -> list[Pair]:
        """Without those of a change that was dropped, where they would flatter or slander what is left."""
        dropped = [p.after.score - p.before.score for p in self.pairs[: self._judged_from] if p.is_scored]
        if self.is_held_out or self.scored.is_untouched or len(dropped) < FEWEST_PAIRS:
            return self.pairs
        # A loss that may be luck stays, or an unlucky start would get a second chance.
        gain = paired_gain(dropped)
        return (
            self.pairs if gain.value <= 0 and gain.p_value < _SURE_LOSS else self.pairs[self._judged_from :]
        )

    def _look(self) -> _Rows:
        log, task, fact = self.log, self.session.task, self.session.journal.fact
        first = list(log.play(UNTOUCHED, range(min(_FIRST_TRIALS, len(task.training)))).values())
        cost = with_examples(total(first, with_grading=True), len(first), task)
        trials = task.budget.affordable(Spend(), cost, len(first))
        parts, _ = folds(task, trials)
        stop = fact("first round", int, lambda: parts[0].stop)
        self._untouched = log.play(UNTOUCHED, range(stop))
        looked = {row: each for row, each in self._untouched.items() if each.exchanges}
        may_probe = not self.setup.preview.calls_ahead
        found = fact("sites", Survey, lambda: survey(log, looked, may_probe=may_probe))
        log.spent += found.spend
        self.sites = found.sites
        self.bank = ExampleBank(self.setup, log, found)
        if "examples" in self.setup.change:
            self.bank.write(fact("most written", int, lambda: int(_WRITING_SHARE * trials)))
        self._moves, self._mender = Moves(self.setup, self.bank), Mender(self.setup, log, self.bank)
        accuracy = fmean([each.outcome.score for each in looked.values()] or [0.0])
        self.recipes = fact("opening", Recipes, lambda: self._moves.opening(accuracy))
        return 0, stop

    def _plan(self) -> None:
        """The later rounds, now that the first has shown what a pair costs."""
        task, done = self.session.task, len(self.pairs)
        trials = 2 * done + task.budget.affordable(self.log.spent, self._cost_of_pairs(), 2 * done)
        parts, self._reserved_tests = folds(task, trials)
        # A sliver of a round is left to the next.
        stops = [part.stop for part in parts[:-1] if part.stop >= done + FEWEST_PAIRS] + [parts[-1].stop]
        self._parts = [(start, stop) for start, stop in pairwise([done, *stops]) if stop > start]

    def _end_round(self, number: int) -> bool:
        """Improve on the best program, if any examples are left to judge it. Says whether there are."""
        gate, journal, key = self.session.gate, self.session.journal, f"round {number}"
        is_over = journal.get(key) is not None
        if rounds := len(self._parts) + bool(self._reserved_tests):
            # A round that is over is played again from the journal, as far as this release chooses alike.
            gate.is_closed = is_over
            with suppress(BudgetExceededError):
                self._improve(rounds, self._reserved_tests + sum(stop - start for start, stop in self._parts))
            gate.is_closed = False
        now = _RoundEnd(
            recipes=self.recipes,
            changes=self.changes,
            parts=self._parts,
            tests=self._reserved_tests,
            given_up=self._given_up,
            spent=max(self.log.spent, gate.spend, key=lambda spend: spend.calls),
        )
        end = journal.fact(key, _RoundEnd, lambda: now)
        self.recipes, self.changes, self._parts = end.recipes, list(end.changes), list(end.parts)
        self._reserved_tests, self._given_up, self.log.spent = end.tests, end.given_up, end.spent
        return bool(self._parts or self._reserved_tests)

    def _score(self, rows: Sequence[int]) -> None:
        tuned, is_opening = self._best(), not self.pairs
        if not is_opening:
            rows = rows[: self._affordable_pairs()]
        self._untouched |= self.log.play(UNTOUCHED, rows)
        after = self.log.play(tuned, rows)
        if rows:
            self.scored, self._judged_from = tuned, self._given_up
        self.pairs += [
            Pair.on(self.log.examples[r], self._untouched[r].outcome, after[r].outcome) for r in rows
        ]
        scored = self._scored(after)
        if is_opening and scored and not tuned.is_untouched:
            sites = [site for site in tuned.sites if site.recipe != Recipe()]
            kind: Kind = "examples" if any(site.recipe.count for site in sites) else "rule"
            names = (
                ", ".join(site.layout.site.name for site in sites),
                "; ".join(s.recipe.name for s in sites),
            )
            gain = sum(self._differences(scored, self._untouched).values()) / len(scored)
            self._note(*names, kind, gain, scored, self._untouched, is_kept=True)
        self.incumbent |= {row: each for row, each in scored.items() if self._is_in_scope(tuned, each)}
        outcomes = [each for pair in self.pairs for each in (pair.before, pair.after)]
        self.stopped = hopeless(outcomes, at_least=_HOPELESS_AFTER)
        self.bank.refresh()

    def _improve(self, rounds: int, pairs_to_come: int) -> None:
        """Spend this round's share of what the verdict does not need."""
        if not self.incumbent:
            return
        kept_back = self._spare(pairs_to_come) * (rounds - 1) // rounds
        misses = 0 if "prompt" in self.setup.change else _MISSES_IN_A_ROW
        self._mender.begin_round()
        while self.incumbent:
            room = self._spare(pairs_to_come) - kept_back
            moves = [
                move
                for move in self._moves.around(self.recipes, list(self.incumbent)[::-1])
                if move.recipes not in self._tried
            ]
            prices = [self._trials_for(move) for move in moves]
            fitting = [move for move, price in zip(moves, prices, strict=True) if price <= max(room, 0)]
            may_mend = (
                "prompt" in self.setup.change
                and room >= TRIALS_A_RULE
                and self._mender.has_work(self.incumbent)
            )
            if 0 in prices:
                self._duel(moves[prices.index(0)], room)
            elif may_mend and (misses < _MISSES_IN_A_ROW or (not moves and misses < 2 * _MISSES_IN_A_ROW)):
                move = self._mender.propose(self.recipes, self.incumbent)
                misses += 1
                if move and move.recipes not in self._tried and self._duel(move, room - 1):
                    self._mender.succeeded(move)
                    misses = 0
            elif fitting and (rounds == 1 or self._wrong_count() >= _WRONG_TO_COMPARE):
                self._duel(fitting[0], room)
            else:
                break
        # Taking the examples away is free to judge, so it is weighed anew on each round's pairs.
        self._tried.discard(tuple(Recipe() for _ in self.recipes))

    def _duel(self, move: Move, room: int) -> bool:
        """Try a move, and keep it if it wins."""
        self._tried.add(move.recipes)
        tuned, incumbent = self.bank.tuned(move.recipes), self.incumbent
        stages = move.stages(incumbent)
        if all(self.log.has_played(tuned, row) for row in incumbent):
            stages = [list(incumbent)]
        # Until they are tried, rows count as mended if they are wrong, and as unharmed if they are right.
        hoped = {row: 0.0 for rows in stages for row in rows}
        hoped |= {row: 1 - incumbent[row].outcome.score for row in stages[0]}
        guessed = self._price(incumbent, move.cost_factor) - self._price(incumbent)
        results: dict[int, Episode] = {}
        is_ahead = move.wins(incumbent, hoped, guessed)
        for rows in stages:
            if is_ahead and rows:
                results |= self._scored(self.log.play(tuned, rows))
                differences = hoped | dict.fromkeys(rows, 0.0) | self._differences(results, incumbent)
                added = self._price(results) - self._price({row: incumbent[row] for row in results})
                hoped, is_ahead = differences, bool(results) and move.wins(incumbent, differences, added)
        if not results:
            return False
        site, gain = tuned.sites[move.site].layout.site.name, move.believed_gain(incumbent, hoped)
        self._note(site, move.description, move.kind, gain, results, incumbent, is_kept=is_ahead)
        if is_ahead:
            self._tried.add(self.recipes)
            if gain < -GAIN_GIVEN_UP or (self.recipes[move.site].count and not move.recipes[move.site].count):
                self._given_up = len(self.pairs)
            self.recipes = move.recipes
            # What it may have mended unseen must not be put down to the next change.
            bearing = dict.fromkeys([*move.groups[0].rows, *move.also_bears_on])
            stale = [row for row in bearing if row not in results and not incumbent[row].is_good]
            results |= self._scored(self.log.play(tuned, stale[: max(0, room - len(hoped))]))
            self.incumbent = {row: each for row, each in incumbent.items() if row not in stale} | results
        return is_ahead

    def _best(self) -> Tuned:
        scope = None
        if len(self.recipes) == 1 and (
            seen := {r: x for r, e in self.incumbent.items() if (x := self.bank.exchange(0, e))}
        ):
            directions = self.log.embed([self.bank.sites[0].layout.question(x.asked) for x in seen.values()])
            gains = self._differences(self.incumbent, self._untouched)
            scope = fit_scope(directions, [gains[row] for row in seen])
        return self.bank.tuned(self.recipes, scope)

    def _is_in_scope(self, tuned: Tuned, episode: Episode) -> bool:
        site = tuned.sites[0]
        if site.scope is None or (exchange := self.bank.exchange(0, episode)) is None:
            return True
        return site.covers(self.log.embed([site.layout.question(exchange.asked)])[0])

    def _wrong_count(self) -> int:
        return sum(not each.is_good for each in self.incumbent.values())

    def _trials_for(self, move: Move) -> int:
        tuned = self.bank.tuned(move.recipes) if not any(each.count for each in move.recipes) else None
        rows = [row for stage in move.stages(self.incumbent) for row in stage]
        return sum(tuned is None or not self.log.has_played(tuned, row) for row in rows)

    def _spare(self, pairs_to_come: int) -> int:
        """How many trials of the best program fit beside the pairs that the verdict still needs."""
        rows = list(self.incumbent)
        before, after = (
            total([side[r] for r in rows], with_grading=True) for side in (self._untouched, self.incumbent)
        )
        reserve = (before + after) * pairs_to_come // len(rows)
        return self.session.task.budget.affordable(self.log.spent + reserve, after, len(rows))

    def _affordable_pairs(self) -> int:
        cost = self._cost_of_pairs()
        reserve = cost * self._reserved_tests // len(self.pairs)
        return self.session.task.budget.affordable(self.log.spent + reserve, cost, len(self.pairs))

    def _cost_of_pairs(self) -> Spend:
        return sum((o.spend + o.grading for pair in self.pairs for o in (pair.before, pair.after)), Spend())

    def _price(self, episodes: Mapping[int, Episode], factor: float = 1.0) -> float:
        cost = total(list(episodes.values())) * round(100 * factor)
        return self.setup.price(cost, total([self._untouched[row] for row in episodes]) * 100)

    def _scored(self, episodes: Mapping[int, Episode]) -> dict[int, Episode]:
        """Without those that a provider failed, on either side."""
        return {
            r: e
            for r, e in episodes.items()
            if "failed" not in {e.outcome.status, self._untouched[r].outcome.status}
        }

    def _differences(self, after: Mapping[int, Episode], before: Mapping[int, Episode]) -> dict[int, float]:
        return {row: each.outcome.score - before[row].outcome.score for row, each in after.items()}

    def _note(
        self,
        site: str,
        description: str,
        kind: Kind,
        gain: float,
        after: Mapping[int, Episode],
        before: Mapping[int, Episode],
        *,
        is_kept: bool,
    ) -> None:
        added = sum(
            each.outcome.spend.tokens - before[row].outcome.spend.tokens for row, each in after.items()
        )
        self.changes.append(
            Change(
                site=site,
                kind=kind,
                description=description,
                gain=gain,
                added_tokens=added / len(after),
                examples=len(after),
                is_kept=is_kept,
            )
        )
