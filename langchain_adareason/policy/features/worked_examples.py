"""Training examples that a policy shows before a question."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from langchain_adareason.policy.features.questions import Floats, unit_rows
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.privacy import Redact, labels_of, redacted

_TOKEN_CAP = 600
_CHARACTERS_PER_TOKEN = 4
_MOST_KEPT = 1000


@dataclass(frozen=True, slots=True)
class WorkedExamples:
    """Questions with their answers, found by nearness."""

    pairs: tuple[tuple[str, str], ...]
    directions: Floats

    @classmethod
    def of(cls, examples: Sequence[Example], embeddings: Floats, *, redact: Redact = True) -> Self:
        labels = labels_of(examples)
        # The variables are not shown, but their names may tell that a number in the answer is private.
        wholes = (
            [each.text, each.worked_answer, each.variables, each.answer] for each in examples[:_MOST_KEPT]
        )
        shown: list[list[Any]] = [redacted(whole, redact, keep=labels) for whole in wholes]
        pairs = tuple((question, answer) for question, answer, *_ in shown)
        return cls(pairs, unit_rows(embeddings[:_MOST_KEPT]))

    def nearest(self, message: str, embedding: Floats, count: int) -> str:
        """Up to `count` examples within the token cap, to go before `message`. Its own question is never one."""
        room = _TOKEN_CAP * _CHARACTERS_PER_TOKEN
        asked = _squeezed(message)
        nearness = self.directions @ unit_rows(embedding[None])[0]
        shown: list[str] = []
        for row in np.argsort(-nearness)[: 4 * count + 1]:
            question, answer = self.pairs[row]
            text = f"Question: {question}\n{answer}\n\n"
            is_own = np.isclose(nearness[row], 1) or _squeezed(question) in asked
            if len(shown) < count and len(text) <= room and not is_own:
                shown.append(text)
                room -= len(text)
        # The nearest stands last, next to the question.
        return f"Worked examples:\n\n{''.join(reversed(shown))}Now the question:\n\n" if shown else ""


def _squeezed(text: str) -> str:
    return "".join(text.casefold().split())
