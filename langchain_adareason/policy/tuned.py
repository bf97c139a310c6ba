"""What `tune` learns: for each site of a program, a recipe that makes an edit for each question."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Literal, Self

import numpy as np

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.plural import counted
from langchain_adareason.policy.actions.action import Action
from langchain_adareason.policy.features.hints import Hinter, hint_for, may_deny
from langchain_adareason.policy.features.pool import Pool, Stored, Vectors, is_near_copy
from langchain_adareason.policy.layout import Layout
from langchain_adareason.policy.reader import UNTOUCHED, Decision
from langchain_adareason.policy.router import Router
from langchain_adareason.prompting.edit import Edit, Rule
from langchain_adareason.prompting.shown import Value, examples_as_text
from langchain_adareason.prompting.sites import Asked, site_of
from langchain_adareason.prompting.template import followed_by, quoted
from langchain_adareason.tasks.reading.words import terms

Redaction = Literal["default", "function", "none"]

_CORRECTIONS_SHOWN = 4
_SHOWN_WITH_A_HINT = 2
_RELATED = 0.25
"""The cosine below which a correction has nothing to do with a question."""
_ROUNDING = 1e-5
_REFERENCE_LENGTH = 12


class Recipe(Value):
    """How one site is changed. With nothing set, it is not."""

    count: int = 0
    """How many examples are shown."""
    nearest: bool = False
    as_text: bool = False
    """Show them inside the question's message, and not as turns."""
    worked: bool = False
    """Show replies with their reasoning: the model's own right ones, or the examples' rationales."""
    hinter: Hinter | None = None
    """Where the nearest examples agree on a label, name it after the question, and show fewer."""
    rules: tuple[Rule, ...] = ()
    reasoning: str = ""
    """A request for reasoning, to follow the question."""

    @property
    def shows_nearest(self) -> bool:
        return self.nearest and self.count > 0

    @property
    def hinted_count(self) -> int:
        return min(self.count, _SHOWN_WITH_A_HINT)

    @property
    def examples(self) -> str:
        if not self.count:
            return "no examples"
        kind = ("nearest" if self.nearest else "fixed") + " worked" * self.worked
        hinted = f" (or {self.hinted_count} and a hint)" if self.hinter else ""
        return counted(self.count, f"{kind} example") + " as text" * self.as_text + hinted

    @property
    def name(self) -> str:
        parts = [self.examples] * bool(self.count) + ["step by step"] * bool(self.reasoning)
        parts += [counted(len(self.rules), "rule")] * bool(self.rules)
        return ", ".join(parts) or UNTOUCHED.action.name


@dataclass(frozen=True, eq=False)
class TunedSite:
    """A site with its recipe, and the examples that this draws on."""

    layout: Layout
    recipe: Recipe = field(default_factory=Recipe)
    pool: Pool = field(default_factory=Pool)
    corrections: Pool = field(default_factory=Pool)
    scope: Vectors | None = None
    """Weights and a bias. A question whose direction scores below zero is better left untouched."""
    router: Router | None = None

    @property
    def is_untouched(self) -> bool:
        return self.recipe == Recipe() and not self.corrections.examples and self.router is None

    @property
    def needs_direction(self) -> bool:
        is_by_kind = self.router is not None and self.router.weights is not None
        return (
            self.recipe.shows_nearest
            or is_by_kind
            or self.scope is not None
            or bool(self.corrections.examples)
        )

    def covers(self, direction: Vectors) -> bool:
        return self.scope is None or bool(direction @ self.scope[:-1] + self.scope[-1] >= 0)

    def decide(self, asked: Asked, direction: Vectors, origin: str | None = None) -> Decision:
        """`origin` names the example that is being scored, which is never shown."""
        recipe = self.recipe if self.covers(direction) else Recipe()
        layout = self.layout
        fixed, chosen, hint = self._examples(recipe, asked, direction, origin)
        turns = tuple(each.shown for each in fixed + chosen)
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
            needs_question=True,
        )
        name = "corrections" if turns and recipe == Recipe() else recipe.name
        if edit.route:
            is_edited = name != UNTOUCHED.action.name
            name = edit.route.name(is_edited=is_edited) + f" ({name})" * is_edited
        shown = tuple(each.origin for each in fixed + chosen)
        return Decision(
            Action(preset=name), worked_examples=text, tuned=edit, site=layout.site.name, shown=shown
        )

    def _examples(
        self, recipe: Recipe, asked: Asked, direction: Vectors, origin: str | None
    ) -> tuple[list[Stored], list[Stored], str]:
        """The fixed examples, those chosen for this question, the most telling last, and any hint."""
        question = self.layout.question(asked)
        corrections = self._corrections(recipe, question, direction)
        # Of corrections to one question, that with the request's own variables stands last.
        corrections.sort(key=lambda each: each.fits(asked.message))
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
        if found and recipe.shows_nearest:
            # The pool holds the corrections too. One is singled out where no example is nearer.
            least = max(least, self.pool.nearness(direction) - _ROUNDING)
        return [each for each in found if self._is_within(least, each, question, direction)]

    def _is_within(self, cosine: float, correction: Stored, question: str, direction: Vectors) -> bool:
        is_near = self.corrections.known_directions[correction.question] @ direction >= cosine
        return bool(is_near) or is_near_copy(terms(question), terms(correction.question))


@dataclass(frozen=True, eq=False)
class Tuned:
    """Every site of a program, those that stay untouched too, so that none is taken for another."""

    sites: tuple[TunedSite, ...]
    embedder: str
    is_local: bool
    """Whether the embedder can be loaded by its name."""
    redaction: Redaction = "default"
    """What its examples went through, and so what its corrections must."""
    selector: Literal[None] = None  # noqa: PYI061
    _said: set[str] = field(default_factory=set, init=False, repr=False)

    @property
    def needs_embeddings(self) -> bool:
        return any(each.needs_direction for each in self.sites)

    @property
    def is_untouched(self) -> bool:
        return all(each.is_untouched for each in self.sites)

    @cached_property
    def models(self) -> set[str]:
        """The names that its routes need."""
        return {name for each in self.sites if each.router for name in each.router.models}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for those that send the same requests."""
        changed = [
            [
                each.layout.site,
                each.recipe,
                each.pool.examples,
                each.corrections.examples,
                each.scope is not None and each.scope.round(4).tolist(),
                *([each.router.identity] if each.router else []),
            ]
            for each in self.sites
            if not each.is_untouched
        ]
        return digest(changed)

    @property
    def has_corrections(self) -> bool:
        return any(each.corrections.examples for each in self.sites)

    def find(self, asked: Asked) -> TunedSite | None:
        """The site whose prompt made `asked`, unless that prompt has changed."""
        site = self._likeliest(asked)
        return None if site is None or site.layout.wording.change_in(asked) else site

    def sender_of(self, message: str, name: str | None = None) -> TunedSite:
        """The site of this `name`, or whose wording `message` has. In doubt, the last that gives the answer."""
        if not (named := [each for each in self.sites if name in {None, each.layout.site.name}]):
            names = ", ".join(repr(each.layout.site.name) for each in self.sites)
            raise UsageError(f"This policy has no site {name!r}. It has {names}.")

        def likelihood(each: TunedSite) -> tuple[int, bool]:
            wording = each.layout.site.human
            fits = all(text in message for text in wording)
            return len("".join(wording)) if fits else -1, each.layout.form is not None

        return max(reversed(named), key=likelihood)

    def to_embed(self, asked: Asked, site: TunedSite | None = None) -> str | None:
        """The question, if the decision depends on its meaning."""
        site = site or self.find(asked)
        return site.layout.question(asked) if site and site.needs_direction else None

    def decide(
        self, asked: Sequence[Asked], embeddings: Sequence[Sequence[float]], _: Action
    ) -> list[Decision]:
        return [
            self.decide_at(site, each, embedding) if (site := self.find(each)) else self._pass_over(each)
            for each, embedding in zip(asked, embeddings, strict=True)
        ]

    def untouched(self) -> Self:
        return replace(self, sites=tuple(TunedSite(each.layout) for each in self.sites))

    def exported(self) -> Self:
        """With its examples named by what they show. A digest of the original would let a value be guessed."""

        def renamed(pool: Pool) -> Pool:
            names = (
                {"origin": digest(each.shown)[:_REFERENCE_LENGTH], "original": ""} for each in pool.examples
            )
            return replace(
                pool, examples=tuple(each.model_copy(update=next(names)) for each in pool.examples)
            )

        sites = (replace(s, pool=renamed(s.pool), corrections=renamed(s.corrections)) for s in self.sites)
        return replace(self, sites=tuple(sites))

    def decide_at(self, site: TunedSite, asked: Asked, embedding: Sequence[float]) -> Decision:
        direction = np.asarray(embedding, np.float32)
        sizes = {pool.directions.shape[1] for pool in (site.pool, site.corrections) if pool.directions.size}
        if site.router and site.router.weights is not None:
            sizes.add(site.router.weights.shape[1] - 2)
        if site.needs_direction and sizes - {len(direction)}:
            raise UsageError(
                f"This policy was tuned with the embedder {self.embedder}, whose vectors have {sizes.pop()} "
                f"numbers, not {len(direction)}."
            )
        return site.decide(asked, direction / (np.linalg.norm(direction) or np.float32(1)))

    def _likeliest(self, asked: Asked) -> TunedSite | None:
        index = site_of(asked, [each.layout.site for each in self.sites])
        return None if index is None else self.sites[index]

    def _pass_over(self, asked: Asked) -> Decision:
        site = self._likeliest(asked)
        text = "A request matches no prompt that this policy was tuned on, so it goes out untouched."
        if site:
            text = (
                f"The prompt {site.layout.site.name!r} has changed since it was tuned, in its "
                f"{site.layout.wording.change_in(asked)}, so its requests go out untouched. Tune it again."
            )
        if asked.message and not (site or self).is_untouched and text not in self._said:
            self._said.add(text)
            warnings.warn(text, stacklevel=1)
        return UNTOUCHED
