"""Hints: the label on which a question's neighbours agree, found with no call.

A small model often overrules examples that were right. It seldom overrules a line after the question.
"""

import re
from collections.abc import Sequence
from math import floor
from statistics import fmean
from typing import NamedTuple

import numpy as np

from langchain_adareason.policy.features.pool import Pool, Ranking, Stored
from langchain_adareason.prompting.shown import Value
from langchain_adareason.tasks.reading.words import terms

_MOST_LEFT_OUT = 300
_ALIKE = 4
_MOSTLY_RIGHT = 0.93
_FEWEST_HINTED, _MOST_HINTED = 0.25, 0.8
"""Shares of the questions. The closest calls are left to the model, however well the rest go."""
DENIAL = re.compile(
    r"(?i)\b(?:no|not|never|nothing|none|neither|nor|without|cannot|instead|rather|forget|ignore|disregard"
    r"|except|unrelated|besides|apart from|other than"
    r"|\w+n['\u2019]t|(?:do|does|did|is|was|are|ca|wo|have|has)nt)\b"
)
_UNWANTED = re.compile(
    r"(?i)(?:not|n['\u2019]?t|never|no) (?:\w+ )?(?:want|need|ask|about|look|interest|mean|tr[yi]|after|here|car[ei])"
    r"|\b(?:just|only|instead|rather|thanks|though|forget|ignore|disregard|nothing|except|unrelated|besides)\b"
    r"|apart from|other than|(?:^|[.,;] )no\b"
)
_NO_COMPLAINT = re.compile(r"(?i)\b(?:fine|ok|okay|works|solved|sorted|fixed|resolved)\b")
_CLAUSES = re.compile(
    r"(?i)[.,;:!?\u2013\u2014]\s|\n| - |\b(?:but|just|only|instead|rather|though|although)\b"
)


class Hinter(Value):
    """When to name the likeliest label, by the scores of each label's best example."""

    lead: float
    """That it must have over the next label."""
    least: float
    """A question whose likeliest label scores less is unlike every example."""

    def label(self, question: str, ranking: Ranking) -> str:
        """Empty where it is in doubt."""
        is_sure = ranking and ranking[0][0] >= self.least and _lead(ranking) >= self.lead
        if not is_sure:
            return ""
        label = ranking[0][1].label
        return (
            "" if may_deny(question, [e.question for _, e in ranking[:_ALIKE] if e.label == label]) else label
        )

    def share(self, pool: Pool) -> float:
        """Of the pool's own questions, that get a hint."""
        return fmean(bool(self.label(each.question, ranking)) for each, ranking in _left_out(pool))


class FittedHinter(NamedTuple):
    """With how often its hints were right."""

    hinter: Hinter
    accuracy: float


def fit_hinter(pool: Pool) -> FittedHinter | None:
    """None where few questions could be given a hint."""
    rankings = sorted(_left_out(pool), key=lambda each: -_lead(each[1]))
    hinted = np.arange(1, len(rankings) + 1)
    accuracies = np.cumsum([ranking[0][1].label == each.label for each, ranking in rankings]) / hinted
    shares = hinted / len(rankings)
    fitting = np.flatnonzero(
        (accuracies >= _MOSTLY_RIGHT) & (shares >= _FEWEST_HINTED) & (shares <= _MOST_HINTED)
    )
    if not fitting.size:
        return None
    lead, least = _lead(rankings[fitting[-1]][1]), min(ranking[0][0] for _, ranking in rankings)
    hinter = Hinter(lead=_rounded_down(lead), least=_rounded_down(least))
    return FittedHinter(hinter, float(accuracies[fitting[-1]]))


def may_deny(question: str, examples: Sequence[str]) -> bool:
    """Whether `question` may name the topic of these examples only to rule it out, which embeddings cannot tell.

    "It has not come" is a complaint like any other, so it passes where one of them is put that way too.
    """
    if terms(question) == terms(examples[0]):
        return False
    if DENIAL.search(question):
        return bool(_UNWANTED.search(question)) or not any(map(DENIAL.search, examples))
    clauses = [each for each in _CLAUSES.split(question) if len(terms(each)) > 1]
    return any(map(_NO_COMPLAINT.search, clauses)) and len(clauses) > 1


def hint_for(label: str, *, is_whole_reply: bool) -> str:
    """The line that follows the question."""
    text = f"Judging by the examples, the answer is likely {label}."
    return text + " Reply with the answer alone." * is_whole_reply


def _left_out(pool: Pool) -> list[tuple[Stored, Ranking]]:
    """Each of the first examples, and how the others rank for its question."""
    return [
        (each, ranking)
        for each, direction in zip(pool.examples[:_MOST_LEFT_OUT], pool.directions, strict=False)
        if (ranking := pool.ranking(each.original or each.question, direction, each.origin))
    ]


def _lead(ranking: Ranking) -> float:
    """Where all have one label, any other is behind the last."""
    best, first = ranking[0]
    return best - next((score for score, each in ranking if each.label != first.label), ranking[-1][0])


def _rounded_down(score: float) -> float:
    """So that a processor's rounding changes no policy."""
    return floor(100 * score) / 100
