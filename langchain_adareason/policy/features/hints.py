"""Hints: the labels that a question's neighbours suggest, found with no call.

A small model often overrules examples that were right. It seldom overrules a line after the question.
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from langchain_adareason.policy.features.pool import Pool, Ranking, Stored

_MOST_LABELS = 3
_HOLDS_THE_LABEL = 0.95
_FEWEST_HINTED = 0.25
_MOST_COMPARED = 300


class Record(NamedTuple):
    """How the neighbours do on the stored examples, each taken without itself."""

    accuracy: float
    """Of the likeliest label."""
    margin: float
    """The least that holds the right label 19 times in 20."""


def shortlist(ranking: Ranking, margin: float) -> dict[str, list[Stored]]:
    """The labels within `margin` of the likeliest, each with its examples. Empty where too many are."""
    labels = dict.fromkeys(each.label for score, each in ranking if score >= ranking[0][0] - margin)
    examples = defaultdict(list)
    for _, each in ranking:
        examples[each.label].append(each)
    return {label: examples[label] for label in labels} if len(labels) <= _MOST_LABELS else {}


def hint_for(labels: Sequence[str], *, is_whole_reply: bool) -> str:
    """The likeliest label stands first."""
    text = f"Judging by the examples, the answer is likely {' or '.join(labels)}."
    return text + " Reply with the answer alone." * is_whole_reply


def record_of(pool: Pool) -> Record | None:
    """None where few questions would get a hint."""
    rankings = [
        (each.label, ranking)
        for each, direction in zip(pool.examples[:_MOST_COMPARED], pool.directions, strict=False)
        if (ranking := pool.ranking(each.question, direction, each.origin))
    ]
    gaps = [
        ranking[0][0] - max(scores)
        for label, ranking in rankings
        if (scores := [score for score, each in ranking if each.label == label])
    ]
    if not gaps:
        return None
    margin = round(float(np.quantile(gaps, _HOLDS_THE_LABEL, method="higher")), 2)
    if fmean(bool(shortlist(ranking, margin)) for _, ranking in rankings) < _FEWEST_HINTED:
        return None
    return Record(fmean(ranking[0][1].label == label for label, ranking in rankings), margin)
