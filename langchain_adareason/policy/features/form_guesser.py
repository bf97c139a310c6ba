"""Telling the form of a question's answer at serving time, when there is no reference to look at."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from langchain_adareason.policy.features.questions import Floats, unit_rows
from langchain_adareason.tasks.forms import AnswerForm, choice_form

_RIDGE = 1.0
_SURE = 0.6


@dataclass(frozen=True, slots=True)
class FormGuesser:
    """Reads lettered choices off the question, and otherwise picks among the forms seen in training."""

    forms: tuple[AnswerForm, ...]
    weights: Floats
    """A ridge regression from the embedding, with its intercept in the last row."""

    @classmethod
    def fit(cls, embeddings: Floats, forms: Sequence[AnswerForm]) -> Self:
        rows = [row for row, form in enumerate(forms) if form.kind != "choice"]
        known = tuple(dict.fromkeys(forms[row] for row in rows))
        if not known:
            return cls((), np.zeros((embeddings.shape[1] + 1, 0)))
        x = unit_rows(embeddings[rows])
        y = np.eye(len(known))[[known.index(forms[row]) for row in rows]]
        centred = x - x.mean(axis=0)
        ridge = _RIDGE * (float((centred**2).sum(axis=1).mean()) or 1.0)
        slopes = np.linalg.solve(centred.T @ centred + ridge * np.eye(x.shape[1]), centred.T @ y)
        return cls(known, np.vstack([slopes, y.mean(axis=0) - x.mean(axis=0) @ slopes]))

    def guess(self, questions: Sequence[str], embeddings: Floats) -> list[AnswerForm | None]:
        """None where it is not clear."""
        scores = unit_rows(embeddings) @ self.weights[:-1] + self.weights[-1]
        return [
            choice_form(question) or (self.forms[row.argmax()] if row.max(initial=0) >= _SURE else None)
            for question, row in zip(questions, scores, strict=True)
        ]
