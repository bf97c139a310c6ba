"""The examples that one site can show, and what they tell before any call."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

import numpy as np
from langchain_core.messages import BaseMessage

from langchain_adareason.models.length import approximate_tokens
from langchain_adareason.models.messages import media_of
from langchain_adareason.policy.features.hints import FittedHinter, fit_hinter
from langchain_adareason.policy.features.pool import Embed, Pool, Stored, is_near_copy
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.prompting.turns import value_of
from langchain_adareason.runs.preview import text_tokens
from langchain_adareason.tasks.reading.words import terms

_SPARES = 2
"""Fixed examples that stand in where one is the question itself."""
_TOKENS_A_TURN = 5
_MOST_COMPARED = 300
_STANDARD_ERRORS = 3


class ExampleSet:
    """The examples of one site, of which none is embedded until that is needed."""

    def __init__(self, examples: Sequence[Stored], embed: Embed) -> None:
        self.examples = _varied(examples)
        self._whole = Pool(self.examples)
        self._embed = embed

    def pool(self, recipe: Recipe) -> Pool:
        if recipe.nearest:
            return self._nearest
        return self._whole if recipe.has_gazetteer else Pool(self.examples[: recipe.count + _SPARES])

    @cached_property
    def tokens_each(self) -> float:
        turns = [each.shown.messages(0) for each in self.examples[:_MOST_COMPARED]]
        sizes = [sum(map(_tokens, each)) for each in turns]
        return fmean(sizes or [0])

    @cached_property
    def agreement(self) -> float:
        """How much more an example's answer is like its nearest neighbour's than like any other's, up to 1.

        What luck could explain is taken off. With two or three labels that is much, and there the nearest examples
        also show one label too often.
        """
        stored = self.examples[:_MOST_COMPARED]
        if len(stored) < 2:  # noqa: PLR2004
            return 0.0
        asked = [terms(each.original or each.question) for each in stored]
        said = [
            terms(f"{each.kind} {value_of(each.shown)} {[c.name for c in each.shown.calls]}")
            for each in stored
        ]
        is_other = np.array([[not is_near_copy(one, other) for other in asked] for one in asked])
        origins = np.array([each.origin for each in stored])
        is_other &= origins[:, None] != origins
        alike = np.array([[len(one & other) / (len(one | other) or 1) for other in said] for one in said])
        directions = self._embed([each.question for each in stored])
        nearest = np.where(is_other, directions @ directions.T, -np.inf).argmax(axis=1)
        chance = alike[is_other].mean() if is_other.any() else 1.0
        if chance >= 1:
            return 0.0
        luck = _STANDARD_ERRORS * alike[is_other].std() / np.sqrt(len(stored))
        return float((alike[range(len(stored)), nearest].mean() - chance - luck) / (1 - chance))

    @cached_property
    def hinter(self) -> FittedHinter | None:
        return fit_hinter(self._nearest)

    @cached_property
    def _nearest(self) -> Pool:
        return Pool.of(self.examples, self._embed)


def _tokens(turn: BaseMessage) -> float:
    if media_of(turn):
        return approximate_tokens([turn])
    return text_tokens(f"{turn.text}{getattr(turn, 'tool_calls', '') or ''}") + _TOKENS_A_TURN


def _varied(examples: Sequence[Stored]) -> tuple[Stored, ...]:
    """Each group and each kind of answer takes its turn, so that any few from the start are varied."""
    totals, places = Counter(each.kind for each in examples), []
    of_origin, of_kind = Counter[str](), Counter[tuple[int, str]]()
    for each in examples:
        repeats = of_origin[each.origin]
        places.append((repeats, of_kind[repeats, each.kind], -totals[each.kind]))
        of_origin[each.origin] += 1
        of_kind[repeats, each.kind] += 1
    return tuple(examples[row] for row in sorted(range(len(examples)), key=places.__getitem__))
