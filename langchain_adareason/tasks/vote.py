"""The majority vote among several replies to one question."""

from collections import defaultdict
from collections.abc import Sequence

from langchain_adareason.errors import UsageError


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
