"""Which examples each round of `tune` scores, and what the journal keeps of a round."""

from collections.abc import Sequence
from itertools import pairwise, starmap

from pydantic import BaseModel

from langchain_adareason.models.budget import Spend
from langchain_adareason.runs.labels import FEWEST_CAUGHT, label_counts, recall
from langchain_adareason.runs.pair import Pair, gain_of
from langchain_adareason.runs.task import Task
from langchain_adareason.runs.verdict import FEWEST_PAIRS
from langchain_adareason.tasks.groups import group_start
from langchain_adareason.tuning.acceptance import Change, Recipes

_USUAL_PAIRS = 100
_MOST_FOR_THE_VERDICT = 0.7
_MANY_ROUNDS, _FEW_ROUNDS = (0, 0.3, 0.55, 0.8, 1), (0, 0.55, 1)
_ENOUGH_FOR_MANY = 60
_FEWEST_TO_STOP, _PLAINLY = 50, 0.001
"""So small a p-value adds little to the chance of a false verdict, however often it is looked at."""


class SearchState(BaseModel):
    """Journaled at each round's end, so that a release which would have chosen otherwise goes on from there."""

    recipes: Recipes = ()
    changes: list[Change] = []
    parts: list[tuple[int, int]] = []
    """The rows of the rounds to come."""
    tests: int = 0
    """How many test examples to keep calls for."""
    given_up: int = 0
    """How many pairs were scored before a gain was last given up."""
    edited_at: int = 0
    """How many were scored before the first change, a person's edit, or a calibration that overturned many."""
    is_settled: bool = False
    """Whether the later rounds were left out, since the gain was plain."""
    spent: Spend = Spend()

    @property
    def rounds_to_come(self) -> int:
        return len(self.parts) + bool(self.tests)

    @property
    def pairs_to_come(self) -> int:
        return self.tests + sum(stop - start for start, stop in self.parts)

    def plan(self, task: Task, done: int, trials: int) -> None:
        """The rounds after the first `done` examples, where the whole budget covers so many `trials`."""
        parts, self.tests = folds(task, trials)
        # A sliver of a round is left to the next.
        stops = [group_start(task.training, part.stop) for part in parts[:-1]]
        stops = [stop for stop in stops if stop >= done + FEWEST_PAIRS] + [parts[-1].stop]
        self.parts = [(start, stop) for start, stop in pairwise([done, *stops]) if stop > start]


def is_plain(pairs: Sequence[Pair], task: Task) -> bool:
    """Whether these leave no doubt of a gain, nor of any label that more of them might show to be wiped out."""
    scored = [pair for pair in pairs if pair.is_scored]
    if len(scored) < _FEWEST_TO_STOP or gain_of(scored).p_value > _PLAINLY:
        return False
    seen = {each.label.casefold(): each for each in recall(scored)}

    def is_safe(label: str, total: int) -> bool:
        met = seen.get(label.casefold())
        enough = min(FEWEST_CAUGHT, total // FEWEST_CAUGHT)
        return not enough or bool(met and met.examples >= enough and met.after >= met.before)

    return all(starmap(is_safe, label_counts([each.answer_text for each in task.training]).items()))


def folds(task: Task, trials: int) -> tuple[list[range], int]:
    """The training rows that each round scores, and the number of test examples to keep calls for.

    Scoring takes half of the trials, and more where that would leave the verdict with few pairs.
    """
    tests = min(len(task.held_out), trials // 4)
    trials -= 2 * tests
    pairs = max(
        trials // 4,
        min(_USUAL_PAIRS, int(_MOST_FOR_THE_VERDICT * trials / 2)),
        min(FEWEST_PAIRS, trials // 2),
        1,
    )
    pairs = min(pairs, len(task.training))
    shares = (
        _MANY_ROUNDS if pairs >= _ENOUGH_FOR_MANY else _FEW_ROUNDS if pairs >= 2 * FEWEST_PAIRS else (0, 1)
    )
    return [range(round(start * pairs), round(end * pairs)) for start, end in pairwise(shares)], tests
