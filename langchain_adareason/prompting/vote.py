"""Picking one of several replies to a question."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from langchain_adareason.errors import UsageError

Strategy = Literal["single", "best_of_n", "vote", "weighted_vote"]


def pick(strategy: Strategy, answers: Sequence[str | None], confidences: Sequence[float | None]) -> int:
    """The reply that a strategy chooses. Where a judge rated none, the vote decides."""
    if strategy == "vote" or all(confidence is None for confidence in confidences):
        return vote(answers)
    rated = [confidence or 0.0 for confidence in confidences]
    if strategy == "weighted_vote" and any(answers):
        return vote(answers, rated)
    return rated.index(max(rated))


def vote(answers: Sequence[str | None], weights: Sequence[float] | None = None) -> int:
    """The index of the first reply that holds the winning answer.

    Ties go to the earliest. An unreadable reply (None) never wins, unless all are: then the index is 0.
    """
    if weights is None:
        weights = [1.0] * len(answers)
    if len(weights) != len(answers):
        raise UsageError(f"Got {len(weights)} weights for {len(answers)} answers; give one for each.")
    totals: defaultdict[str, float] = defaultdict(float)
    for answer, weight in zip(answers, weights, strict=True):
        if answer is not None:
            totals[answer] += weight
    return answers.index(max(totals, key=totals.__getitem__)) if totals else 0


def agreed(answers: Sequence[str | None]) -> bool:
    """Whether two readable answers are the same."""
    readable = [answer for answer in answers if answer is not None]
    return len(set(readable)) < len(readable)
