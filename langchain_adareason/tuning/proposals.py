"""Asking each kind of change for candidates, and choosing which to try next."""

from collections import Counter
from collections.abc import Sequence

from langchain_adareason.changes import priors
from langchain_adareason.changes.kind import Candidate, Kind
from langchain_adareason.digest import digest
from langchain_adareason.evidence.bank import ExampleBank
from langchain_adareason.evidence.trials import UNTOUCHED
from langchain_adareason.policy.features.pool import Vectors
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.tuning.acceptance import Challenger, Group, Recipes
from langchain_adareason.tuning.failures import CASES_SHOWN, TRIALS_TO_WRITE, Failures
from langchain_adareason.tuning.scores import Scores
from langchain_adareason.tuning.setup import TuningSetup

_WRONG_TO_COMPARE = 6
"""With fewer wrong rows a change has too little to mend, so it waits for a later round's."""
_Writer = tuple[int, Kind]
"""A site, and a kind of change that is written for its failures."""


class Proposals:
    """Remembers what was tried, and which failures the proposer's model has seen to no avail."""

    def __init__(self, setup: TuningSetup, banks: Sequence[ExampleBank], scores: Scores) -> None:
        self._setup, self._banks, self._scores = setup, banks, scores
        self._kinds = [[kind(setup, bank) for kind in setup.kinds] for bank in banks]
        self._sited = [(site, kind) for site, kinds in enumerate(self._kinds) for kind in kinds]
        self._writers = [(site, kind) for site, kind in self._sited if kind.can_write]
        self._tried: set[str] = set()
        self._shown: Counter[tuple[_Writer, int]] = Counter()
        self._misses: Counter[_Writer] = Counter()
        self._written: tuple[Challenger, _Writer] | None = None
        self._misses_in_a_row = self._round = 0
        self.has_written = False
        """Whether a change that the proposer's model wrote was kept."""
        self.waiting: list[Challenger] = []
        """Those that cost no call to think of, the most promising first."""

    @property
    def rejected(self) -> int:
        """How many of the proposer's calls its provider rejected."""
        return sum(kind.proposer.rejected for _, kind in self._sited)

    def policy(self, recipes: Recipes, scope: Vectors | None = None) -> Policy:
        sites = (bank.policy(recipe, scope) for bank, recipe in zip(self._banks, recipes, strict=True))
        return Policy(sites, self._setup.about, self._setup.embeddings)

    def opening(self, accuracy: float) -> Recipes:
        """The likeliest gain, chosen before any change has been scored."""
        recipes = []
        for bank, kinds in zip(self._banks, self._kinds, strict=True):
            recipe = bank.earlier.recipe
            for kind in kinds:
                recipe = kind.opening(recipe, accuracy)
            recipes.append(recipe)
        return tuple(recipes)

    def watch(self, opening: Policy) -> None:
        for _, kind in self._sited:
            kind.watch(opening)

    def begin_round(self) -> None:
        """Failures get one more look in each round. So does the untouched call, which is free to judge."""
        self._round, self._misses_in_a_row = self._round + 1, 0
        self._tried.discard(digest([Recipe()] * len(self._banks)))

    def set_aside(self, recipes: Recipes) -> None:
        """These are not to be proposed again."""
        self._tried.add(digest(recipes))

    def next(self, recipes: Recipes, room: int, *, is_last_round: bool) -> tuple[Challenger, int] | None:
        """What to try within so many trials, and how many are left after proposing it.

        What is known to change a few rows comes first, then what is free to judge, then what is written for
        failures while that pays, and then the rest.
        """
        self.waiting = self._unwritten(recipes)
        needs = [self._trials_for(each) for each in self.waiting]
        for each, trials in zip(self.waiting, needs, strict=True):
            if each.is_foreseen and trials <= room:
                return each, room
        if 0 in needs:
            return self.waiting[needs.index(0)], room
        patience = (1 + len({type(kind) for _, kind in self._writers})) * (1 if self.waiting else 2)
        while (
            room >= TRIALS_TO_WRITE and self._misses_in_a_row < patience and (writer := self._next_writer())
        ):
            self._misses_in_a_row, room = self._misses_in_a_row + 1, room - 1
            if (written := self._write(writer, recipes)) and digest(written.recipes) not in self._tried:
                return written, room
        fitting = [each for each, trials in zip(self.waiting, needs, strict=True) if trials <= room]
        has_enough_to_mend = is_last_round or len(self._scores.wrong_rows) >= _WRONG_TO_COMPARE
        return (fitting[0], room) if fitting and has_enough_to_mend else None

    def was_kept(self, challenger: Challenger) -> None:
        if self._written and self._written[0] is challenger:
            writer = self._written[1]
            self._misses[writer] -= 1
            self._misses_in_a_row, self.has_written = 0, True
            for row in challenger.also_bears_on:
                del self._shown[writer, row]

    def _unwritten(self, recipes: Recipes) -> list[Challenger]:
        rows, found = list(self._scores.incumbent)[::-1], []
        for site, kind, each in self._offered(recipes):
            changed = _with(recipes, site, each.recipe)
            if digest(changed) not in self._tried:
                own = rows if each.rows is None else [row for row in rows if row in each.rows]
                found.append(
                    Challenger(
                        site,
                        kind,
                        each.description,
                        changed,
                        [Group(own, each.prior)],
                        self._tokens(changed) / self._tokens(recipes),
                        is_foreseen=each.rows is not None,
                    )
                )
        return sorted(found, key=lambda each: -(each.groups[0].prior.expected + each.groups[0].prior.spread))

    def _offered(self, recipes: Recipes) -> list[tuple[int, str, Candidate]]:
        """With the site and kind of each. The untouched call is among them where judging it costs no call."""
        offered = [
            (site, kind.label or kind.name, each)
            for site, kind in self._sited
            for each in kind.candidates(recipes[site])
        ]
        edited = [site for site, each in enumerate(recipes) if each != Recipe()]
        is_free = len(edited) == 1 and self._setup.baseline is UNTOUCHED
        if is_free and all(each.recipe != Recipe() for *_, each in offered):
            offered.append(
                (edited[0], "reset", Candidate(Recipe(), "the untouched call", priors.NO_EXAMPLES))
            )
        return offered

    def _next_writer(self) -> _Writer | None:
        """Of those with failures still to read, the one that has missed least."""
        return min(filter(self._open_rows, self._writers), key=self._misses.__getitem__, default=None)

    def _open_rows(self, writer: _Writer) -> list[int]:
        wrong = Failures(self._banks[writer[0]], self._scores.incumbent).rows
        is_worth_it = len(wrong) >= priors.WRITTEN.least_mended or self._scores.broken_rows
        return [row for row in wrong if is_worth_it and self._shown[writer, row] < self._round]

    def _write(self, writer: _Writer, recipes: Recipes) -> Challenger | None:
        """For the commonest kind of failure that is still open."""
        (site, kind), recipe = writer, recipes[writer[0]]
        failures = Failures(self._banks[site], self._scores.incumbent)
        rows = self._open_rows(writer)
        alike = failures.commonest([row for row in self._scores.broken_rows if row in rows] or rows)
        self._misses[writer] += 1
        for row in alike.rows[:CASES_SHOWN]:
            self._shown[writer, row] = self._round
        if (written := kind.write(recipe, failures.cases(alike.rows[:CASES_SHOWN]))) is None:
            return None
        turn = len(recipe.rules) + len(recipe.edit.descriptions)
        challenger = Challenger(
            site,
            kind.label or kind.name,
            written.description,
            _with(recipes, site, written.recipe),
            failures.groups(alike, written.description, written.prior, turn),
            also_bears_on=failures.rows if written.is_general else alike.rows,
        )
        self._written = challenger, writer
        return challenger

    def _trials_for(self, challenger: Challenger) -> int:
        shows_examples = any(each.count for each in challenger.recipes)
        policy = None if shows_examples else self.policy(challenger.recipes)
        rows = [row for stage in challenger.stages(self._scores.incumbent) for row in stage]
        return sum(policy is None or not self._scores.log.has_played(policy, row) for row in rows)

    def _tokens(self, recipes: Recipes) -> float:
        return 1 + sum(bank.tokens(recipe) for bank, recipe in zip(self._banks, recipes, strict=True))


def _with(recipes: Recipes, site: int, recipe: Recipe) -> Recipes:
    return *recipes[:site], recipe, *recipes[site + 1 :]
