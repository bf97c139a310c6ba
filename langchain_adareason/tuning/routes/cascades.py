"""What every cascade would have done, worked out from one reply of each arm to each question."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
Test = tuple[tuple[int, ...], float]
"""Arms that must agree, and the least probability of the first one's answer."""

UNREADABLE = -1
_SHARES_SENT_ON = (0.15, 0.3, 0.45, 0.6, 0.75)
_MOST_DRAFTERS = 5
_MOST_FOR_DRAFTS = 0.6
"""Of what the last arm costs."""


@dataclass(frozen=True, slots=True)
class ReplyTable:
    """A row for each question and a column for each arm. Arm 0 is the user's own call."""

    answers: Indices
    """Within a row, equal numbers are equal answers."""
    probabilities: Floats
    """Zero where the model gave none."""
    costs: Floats
    scores: Floats
    """NaN for a question without a label."""
    departs: Flags
    """Whether the program's output says something else than under arm 0."""

    def __getitem__(self, rows: Flags | slice) -> Self:
        parts = (self.answers, self.probabilities, self.costs, self.scores, self.departs)
        return type(self)(*(part[rows] for part in parts))  # type: ignore[arg-type]

    @property
    def is_labelled(self) -> Flags:
        return np.asarray(~np.isnan(self.scores[:, 0]))


class Cascade(NamedTuple):
    """A route, with arms as columns."""

    tests: tuple[Test, ...] = ()
    last: int = 0

    @property
    def arms(self) -> set[int]:
        return {self.last, *(arm for arms, _ in self.tests for arm in arms)}

    def replay(self, replies: ReplyTable) -> tuple[Indices, Flags]:
        """For each question, the arm whose reply is kept, and which arms are asked."""
        kept, asked = np.full(len(replies.costs), self.last), np.zeros(replies.costs.shape, bool)
        is_open = np.ones(len(kept), bool)
        for arms, probability in self.tests:
            asked[:, arms] |= is_open[:, None]
            answers = replies.answers[:, arms]
            passes = is_open & (answers[:, 0] != UNREADABLE) & (answers == answers[:, :1]).all(axis=1)
            passes &= replies.probabilities[:, arms[0]] >= probability
            kept[passes] = arms[0]
            is_open &= ~passes
        asked[:, self.last] |= is_open
        return kept, asked


def cascades(replies: ReplyTable, drafters: Sequence[int], finishers: Sequence[int]) -> list[Cascade]:
    """The user's call first, then each of `finishers` alone, then cascades. No label has a say in them."""
    costs, departures = replies.costs.mean(axis=0), replies.departs.mean(axis=0)
    # An arm that is cheap and close to the user's call is the best witness.
    cheap = sorted(sorted(drafters, key=lambda arm: costs[arm] + costs[0] * departures[arm])[:_MOST_DRAFTERS])
    cheap.sort(key=lambda arm: departures[arm])
    found = [Cascade(last=arm) for arm in dict.fromkeys([0, *finishers])]
    for tests in _tests(replies, cheap, costs):
        arms = {arm for each, _ in tests for arm in each}
        opening = costs[list(tests[0][0])].sum()
        found += [
            Cascade(tests, last)
            for last in dict.fromkeys([0, *finishers])
            if last not in arms and opening <= _MOST_FOR_DRAFTS * costs[last]
        ]
    return found


def _tests(replies: ReplyTable, arms: Sequence[int], costs: Floats) -> Iterator[tuple[Test, ...]]:
    """`arms` are in order of trust, and the most trusted of a test gives the reply."""
    for place, arm in enumerate(arms):
        if (replies.answers[:, arm] == UNREADABLE).any():
            yield (((arm,), 0.0),)
        for probability in sorted(set(np.quantile(replies.probabilities[:, arm], _SHARES_SENT_ON)) - {0.0}):
            yield (((arm,), float(probability)),)
            yield from ((((arm, other), float(probability)),) for other in arms[place + 1 :])
    for pair in combinations(arms, 2):
        yield ((pair, 0.0),)
    for three in combinations(arms, 3):
        yield ((three, 0.0),)
        # The dearest of three is asked only to settle a difference between the other two.
        dearest = max(three, key=lambda arm: costs[arm])
        first, second = (arm for arm in three if arm != dearest)
        yield (((first, second), 0.0), ((dearest, first), 0.0))
