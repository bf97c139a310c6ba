"""Sorting one site's failures into kinds, and finding the rows that a change for one kind bears on."""

from collections import Counter
from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from langchain_adareason.changes import priors
from langchain_adareason.changes.priors import Prior
from langchain_adareason.changes.proposer import FailedCase
from langchain_adareason.evidence.bank import ExampleBank
from langchain_adareason.evidence.trials import Episodes
from langchain_adareason.policy.features.pool import Vectors
from langchain_adareason.runs.program import Exchange
from langchain_adareason.tasks.reading.words import terms
from langchain_adareason.tasks.rewards.fields import wrong_fields
from langchain_adareason.tuning.acceptance import Group

CASES_SHOWN = 4
TRIALS_TO_WRITE = (
    1 + priors.WRITTEN.wrong_to_try + priors.WRITTEN.right_to_try + priors.WRITTEN_ELSEWHERE.right_to_try
)
_SHARED_SYMPTOM = 0.3
_SAME_ANSWER_WANTED = 0.6
"""On top of that. A rule says what to reply, so it can seldom mend failures that want different replies."""
_OF_A_KIND = 0.75
"""Of the likeness between a failure and the one most like it."""
_MOST_COMPARED = 200


class FailureKind(NamedTuple):
    """The rows of failures that are alike."""

    rows: list[int]
    nearest: list[int]
    """All failures, the most alike first."""


class Failures:
    """What the policy so far gets wrong at one site."""

    def __init__(self, bank: ExampleBank, incumbent: Episodes) -> None:
        self._log, self._layout, self._incumbent = bank.log, bank.site.layout, incumbent
        self._seen: dict[int, Exchange] = {
            row: x for row, each in incumbent.items() if (x := bank.exchange(each))
        }
        self.rows = [row for row in self._seen if not incumbent[row].is_right][-_MOST_COMPARED:]

    def commonest(self, among: Sequence[int]) -> FailureKind:
        """The kind around whichever of these rows has the most of them close to it."""
        wrong, likeness = self.rows, self._likeness()
        is_open = np.isin(wrong, among)
        crowding = np.sort(likeness * is_open, axis=1)[:, -(CASES_SHOWN - 1) :].sum(axis=1)
        first = int(np.where(is_open, crowding, -np.inf).argmax())
        others = [int(place) for place in np.argsort(-likeness[first], kind="stable") if place != first]
        alike = [place for place in others if likeness[first, place] >= _OF_A_KIND * likeness[first].max()]
        return FailureKind(*([wrong[place] for place in (first, *places)] for places in (alike, others)))

    def cases(self, rows: Sequence[int]) -> list[FailedCase]:
        return [
            FailedCase(self._log.examples[row], self._seen[row], self._incumbent[row].outcome) for row in rows
        ]

    def groups(self, kind: FailureKind, text: str, prior: Prior, turn: int) -> list[Group]:
        """Where to try a change that says `text`. Each `turn` checks for harm on other rows than the last did."""
        near = kind.nearest[: prior.wrong_to_try] + self._most_at_risk(text, kind.rows)[: prior.right_to_try]
        far = [row for row in self._incumbent if row not in near]
        elsewhere = priors.WRITTEN_ELSEWHERE
        return [Group(near, prior), Group(np.roll(far, -elsewhere.right_to_try * turn).tolist(), elsewhere)]

    def _most_at_risk(self, text: str, failures: Sequence[int]) -> list[int]:
        """The right rows, by how likely a sentence that is too broad is to break them.

        First come those with the rarer words that it took from the failures, and then those near in meaning.
        """
        right = [row for row in self._seen if self._incumbent[row].is_right]
        asked = {row: terms(self._question(row)) for row in (*failures, *right)}
        counts = Counter(word for each in asked.values() for word in sorted(each & terms(text)))
        rarity = {
            word: log(len(asked) / count)
            for word, count in counts.items()
            if 2 * count < len(asked) and any(word in asked[row] for row in failures)
        }
        centre = self._directions(failures).mean(axis=0) + self._log.embed([text])[0]
        nearness = self._directions(right).reshape(-1, len(centre)) @ centre
        risks = {
            row: (sum(weight for word, weight in rarity.items() if word in asked[row]), near)
            for row, near in zip(right, nearness.tolist(), strict=True)
        }
        return sorted(risks, key=risks.__getitem__, reverse=True)

    def _likeness(self) -> Vectors:
        """Failures are alike by their questions, and by what went wrong."""
        each, directions = list(map(self._symptoms, self.rows)), self._directions(self.rows)
        shared = np.array([[len(one & other) for other in each] for one in each])
        wanted = np.array([self._log.examples[row].answer_text for row in self.rows], object)
        likeness = (directions @ directions.T).clip(0) + _SHARED_SYMPTOM * shared
        likeness += _SAME_ANSWER_WANTED * ((wanted[:, None] == wanted) & (wanted != ""))
        np.fill_diagonal(likeness, 0)
        return np.asarray(likeness, np.float32)

    def _symptoms(self, row: int) -> set[tuple[str, str]]:
        example, outcome = self._log.examples[row], self._incumbent[row].outcome
        found = {
            "wanted": example.answer_text,
            "said": outcome.answer or outcome.output,
            "fields": " ".join(wrong_fields(outcome.output, example)),
            "feedback": outcome.feedback,
            "unreadable": str(outcome.status == "unreadable" or ""),
        }
        return {(name, text) for name, text in found.items() if text}

    def _question(self, row: int) -> str:
        return self._layout.question(self._seen[row].asked)

    def _directions(self, rows: Sequence[int]) -> Vectors:
        return self._log.embed([self._question(row) for row in rows])
