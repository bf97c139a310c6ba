"""The policy for one prompt of a program: its edits, and what picks one for each question."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from langchain_adareason.policy.actions.action import Action
from langchain_adareason.policy.actions.chooser import Chooser
from langchain_adareason.policy.decision import UNTOUCHED, Decision
from langchain_adareason.policy.features.gazetteer import phrases_in
from langchain_adareason.policy.features.hints import hint_for, may_deny
from langchain_adareason.policy.features.pool import Pool, Stored, Vectors, is_near_copy
from langchain_adareason.policy.layout import ANY_PROMPT, Layout
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.policy.router import Router
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.grounding import Grounding
from langchain_adareason.prompting.shown import examples_as_text
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.prompting.template import followed_by, quoted
from langchain_adareason.tasks.reading.words import terms

_CORRECTIONS_SHOWN = 4
_RELATED = 0.25
"""The cosine below which a correction has nothing to do with a question."""
_SAME_CASE = 0.8
_ROUNDING = 1e-5
_NO_RECIPE = Recipe()


@dataclass(frozen=True, eq=False)
class SitePolicy:
    """Every question gets the recipe, unless `scope` leaves it out. A router and a chooser each add a choice."""

    layout: Layout = ANY_PROMPT
    recipe: Recipe = field(default_factory=Recipe)
    pool: Pool = field(default_factory=Pool)
    corrections: Pool = field(default_factory=Pool)
    scope: Vectors | None = None
    """Weights and a bias. A question whose direction scores below zero is better left untouched."""
    router: Router | None = None
    chooser: Chooser | None = None

    @property
    def is_edited(self) -> bool:
        """Whether anything but an action changes its requests."""
        return self.recipe != _NO_RECIPE or bool(self.corrections.examples) or self.router is not None

    @property
    def identity(self) -> list[object]:
        """What a digest of its recipe, examples and routes is taken of."""
        scope = self.scope is not None and self.scope.round(4).tolist()
        routes = [self.router.identity] if self.router else []
        return [self.layout.site, self.recipe, self.pool.examples, self.corrections.examples, scope, *routes]

    @cached_property
    def vector_sizes(self) -> set[int]:
        """The lengths of the vectors that it compares a question's with. Empty if no choice depends on meaning."""
        pools = [self.corrections, *[self.pool] * self.recipe.shows_nearest]
        sizes = {pool.directions.shape[1] for pool in pools if pool.directions.size}
        sizes |= {len(self.scope) - 1} if self.scope is not None else set()
        if self.router and self.router.weights is not None:
            sizes.add(self.router.weights.shape[1] - 2)
        return sizes | (
            {len(self.chooser.forms.weights) - 1} if self.chooser and self.chooser.forms else set()
        )

    def without_recipe(self) -> Self:
        return replace(self, recipe=Recipe(), pool=Pool(), scope=None, router=None)

    def exported(self) -> Self:
        """As it may be saved: with nothing of its examples but what it shows."""

        def renamed(pool: Pool) -> Pool:
            examples = (e.model_copy(update={"origin": e.reference, "original": ""}) for e in pool.examples)
            return replace(pool, examples=tuple(examples))

        pool = self.pool if self.layout.portable is None else Pool(self.pool.examples[: self.recipe.count])
        return replace(self, pool=renamed(pool), corrections=renamed(self.corrections))

    @property
    def stored(self) -> list[Stored]:
        """Every example that it holds."""
        return [
            *self.pool.examples,
            *self.corrections.examples,
            *(self.chooser.examples.examples if self.chooser else ()),
        ]

    def without(self, names: Collection[str]) -> Self:
        chooser = self.chooser and replace(self.chooser, examples=self.chooser.examples.without(names))
        return replace(
            self, pool=self.pool.without(names), corrections=self.corrections.without(names), chooser=chooser
        )

    def covers(self, direction: Vectors) -> bool:
        return self.scope is None or bool(direction @ self.scope[:-1] + self.scope[-1] >= 0)

    def decide(
        self, asked: Asked, embedding: Sequence[float] | Vectors, origin: str | None = None
    ) -> Decision:
        """`origin` names the example that is being scored, which is never shown."""
        direction = np.asarray(embedding, np.float32)
        if origin is None:  # A run's embeddings have length 1 already.
            direction = direction / (np.linalg.norm(direction) or np.float32(1))
        if self.chooser is None:
            return self._by_recipe(asked, direction, origin)
        chosen = self.chooser.decide(asked.message, self.layout.question(asked), np.asarray(embedding, float))
        return _both(self._by_recipe(asked, direction, origin), chosen) if self.is_edited else chosen

    def grounding_for(self, asked: Asked, origin: str | None) -> Grounding | None:
        """The recipe's, with the phrases of any gazetteer."""
        if not ((grounding := self.recipe.edit.grounding) and grounding.has_gazetteer):
            return grounding
        found = phrases_in(self.layout.question(asked), self.pool, grounding, origin)
        return grounding.model_copy(update={"phrases": found})

    def _by_recipe(self, asked: Asked, direction: Vectors, origin: str | None) -> Decision:
        recipe = self.recipe if self.covers(direction) else _NO_RECIPE
        layout = self.layout
        fixed, chosen, hint = self._examples(recipe, asked, direction, origin)
        turns = tuple(each.shown for each in fixed + chosen)
        # Nothing that changes a reply may overrule a person's correction.
        is_corrected = (recipe.edit.calibration or recipe.edit.grounding) and any(
            self._is_within(_SAME_CASE, each, layout.question(asked), direction)
            for each in chosen
            if each in self.corrections.examples
        )
        own = recipe
        if is_corrected:
            own = recipe.calibrated(None).grounded(None)
        elif recipe.has_gazetteer:
            own = recipe.grounded(self.grounding_for(asked, origin))
        # Turns that vary would stand before a fixed picture or file, which could then not be cached.
        as_text = turns if recipe.as_text else turns[len(fixed) :] if layout.wording.media else ()
        text = examples_as_text(as_text, is_english=layout.is_english)
        edit = Edit(
            system=recipe.rules,
            examples=turns[: len(turns) - len(as_text)],
            varying=0 if as_text else len(chosen),
            fixed_turns=len(layout.wording.turns),
            fixed_length=layout.fixed_length(asked.message),
            is_english=layout.is_english,
            question=quoted(text) + followed_by(quoted(recipe.reasoning or hint)),
            route=self.router.choose(asked.message, direction) if self.router else None,
            needs_question=bool(turns) or not layout.is_any_prompt,
        ).then(own.edit)
        name = "corrections" if turns and recipe == _NO_RECIPE else recipe.name
        if edit.route:
            is_edited = name != UNTOUCHED.action.name
            name = edit.route.name(is_edited=is_edited) + f" ({name})" * is_edited
        shown = tuple(each.origin for each in fixed + chosen)
        site = None if layout.is_any_prompt else layout.site.name
        action = Action(settings=edit.settings, preset=name)
        return Decision(action, edit, (text,), self.pool.is_remote(direction, chosen), site, shown)

    def _examples(
        self, recipe: Recipe, asked: Asked, direction: Vectors, origin: str | None
    ) -> tuple[list[Stored], list[Stored], str]:
        """The fixed examples, those chosen for this question, the most telling last, and any hint."""
        question = self.layout.question(asked)
        corrections = self._corrections(recipe, question, direction)
        # Of corrections to one question, that with the request's own variables stands last.
        corrections.sort(key=lambda each: each.fits(asked.message))
        if origin is None and self.layout.portable is not None:  # A plain prompt cannot leave one out.
            return list(self.pool.examples[: recipe.count]), corrections, ""
        if not recipe.shows_nearest:
            return self.pool.fixed(question, recipe.count, origin), corrections, ""
        ranking = self.pool.ranking(question, direction, origin)
        others = (each for _, each in ranking if each not in corrections)
        label = recipe.hinter.label(question, ranking) if recipe.hinter else ""
        if recipe.hinter and corrections:
            last = corrections[-1]
            # Alone of its label, it leads the others for any question that they are far from.
            is_seconded = label == last.label and [each.label for _, each in ranking[:2]] == [label, label]
            is_close = self._is_within(self.pool.closeness, last, question, direction)
            is_meant = last.fits(asked.message) and not may_deny(question, [last.question])
            label = last.label if (is_close or is_seconded) and is_meant else ""
        elif label and origin is None and self.pool.own_labels(question, direction) - {label}:
            label = ""
        if not label or (self.layout.history(asked) and not self.layout.has_history):
            return [], list(islice(others, recipe.count))[::-1] + corrections, ""
        agreeing = list(islice((each for each in others if each.label == label), recipe.hinted_count))
        return (
            [],
            agreeing[::-1] + corrections,
            hint_for(label, is_whole_reply=self.layout.replies_with_a_label),
        )

    def _corrections(self, recipe: Recipe, question: str, direction: Vectors) -> list[Stored]:
        ranking = self.corrections.ranking(question, direction, with_own=True)
        found = [each for _, each in reversed(ranking[:_CORRECTIONS_SHOWN])]
        least = _RELATED
        if found and recipe.shows_nearest and self.pool.examples:
            # The pool holds the corrections too. One is singled out where no example is nearer.
            least = max(least, self.pool.nearness(direction) - _ROUNDING)
        return [each for each in found if self._is_within(least, each, question, direction)]

    def _is_within(self, cosine: float, correction: Stored, question: str, direction: Vectors) -> bool:
        is_near = self.corrections.known_directions[correction.question] @ direction >= cosine
        return bool(is_near) or is_near_copy(terms(question), terms(correction.question))


def _both(first: Decision, chosen: Decision) -> Decision:
    edit, names = first.edit.then(chosen.edit), [chosen.action.name, first.action.name]
    name = ", ".join(each for each in names if each != UNTOUCHED.action.name) or UNTOUCHED.action.name
    return replace(
        first,
        action=replace(chosen.action, preset=name, settings={**edit.settings, **chosen.action.settings}),
        edit=edit,
        examples_as_text=chosen.examples_as_text + first.examples_as_text,
        unfamiliar=chosen.unfamiliar or first.unfamiliar,
    )
