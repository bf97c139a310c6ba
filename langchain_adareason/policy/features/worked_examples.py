"""The worked examples of an action: questions with their answers, as text before the question."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from langchain_adareason.policy.features.pool import Pool, Stored, stored_id
from langchain_adareason.policy.features.questions import Floats, unit_rows
from langchain_adareason.prompting.shown import Shown
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.privacy import Redact, labels_of, redacted

_MOST_CHARACTERS = 2400
"""About 600 tokens."""
_MOST_KEPT = 1000


def worked_pool(examples: Sequence[Example], embeddings: Floats, redact: Redact) -> Pool:
    """The first examples, with stand-ins for their private values."""
    labels = labels_of(examples)
    # The variables are not shown, but their names may tell that a number in the answer is private.
    wholes = ([each.text, each.worked_answer, each.variables, each.answer] for each in examples[:_MOST_KEPT])
    shown: list[list[Any]] = [redacted(whole, redact, keep=labels) for whole in wholes]
    stored = (
        Stored(question=asked, shown=Shown(question=asked, reply=answer), id=stored_id(each.id, redact))
        for each, (asked, answer, *_) in zip(examples, shown, strict=False)
    )
    directions: Any = unit_rows(embeddings[:_MOST_KEPT])
    return Pool(tuple(stored), np.pad(directions, [(0, 1), (0, 0)]))  # The last row is for their one kind.


def worked_examples(
    pool: Pool, message: str, embedding: Floats, count: int, hidden: Sequence[int] = ()
) -> str:
    """Up to `count` of the nearest examples, to go before `message`. Its own question is never one."""
    room, asked = _MOST_CHARACTERS, _squeezed(message)
    nearness = pool.directions[: len(pool.examples)] @ unit_rows(embedding[None])[0]
    shown: list[str] = []
    order = np.argsort(-nearness)
    for row in order[~np.isin(order, hidden)][: 4 * count + 1]:
        example = pool.examples[row].shown
        text = f"Question: {example.question}\n{example.reply}\n\n"
        is_own = np.isclose(nearness[row], 1) or _squeezed(example.question) in asked
        if len(shown) < count and len(text) <= room and not is_own:
            shown.append(text)
            room -= len(text)
    # The nearest stands last, next to the question.
    return f"Worked examples:\n\n{''.join(reversed(shown))}Now the question:\n\n" if shown else ""


def _squeezed(text: str) -> str:
    return "".join(text.casefold().split())
