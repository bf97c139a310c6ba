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
from langchain_adareason.policy.features.hints import Hinter, hint_for
from langchain_adareason.policy.features.pool import Answers, Embed, Pool, Stored, Vectors, is_near_copy
from langchain_adareason.policy.features.question_rule import QuestionRule
from langchain_adareason.policy.serving.reader import Decision
from langchain_adareason.policy.serving.router import Router
from langchain_adareason.policy.serving.slips import check_variables, doubt_about
from langchain_adareason.prompting.edit import Edit, Rule, Shown, Value, examples_as_text
from langchain_adareason.prompting.sites import Asked, Site, outline, site_of, words
from langchain_adareason.prompting.template import followed_by, quoted
from langchain_adareason.prompting.turns import ReplyForm, reference_of, rendered, shortened
from langchain_adareason.tasks.example import Example

_CORRECTIONS_SHOWN = 4
_SHOWN_WITH_A_HINT = 2
_RELATED = 0.25
"""The cosine below which a correction has nothing to do with a question."""
_ROUNDING = 1e-5
_UNTOUCHED = "untouched"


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
        return ", ".join(parts) or _UNTOUCHED


class Layout(Value):
    """How a site's requests and replies are put together."""

    site: Site
    system: str | None = None
    """Its system text, where every request had the same."""
    rule: QuestionRule = QuestionRule()
    template: str | None = None
    """Makes its message from an example, where an example alone can."""
    form: ReplyForm | None = None
    """Makes its reply from a reference. An inner site has none."""
    answers: Answers = Answers()

    @property
    def replies_with_a_label(self) -> bool:
        """And with nothing else."""
        return "" in self.answers.labelled and self.form == ReplyForm() and not self.site.is_bound

    def question(self, asked: Asked) -> str:
        return asked.question or self.rule.question(asked.message)

    def has_system_of(self, asked: Asked) -> bool:
        """Whether the system text is the tuned one, with nothing taken out or, where it never varied, added."""
        if self.system is None or asked.system == self.system:
            return self.site.has_system_of(asked)
        return outline(asked.system) == outline(self.system)

    def message(self, example: Example) -> str:
        """As near as the example alone can come: a retrieved context is left out."""
        before, after = self.rule.markers or ("", "")
        return (self.template and rendered(self.template, example)) or (before + example.text + after).strip()

    def asked(self, message: str) -> Asked:
        """`message`, as if this site had sent it. Of a system text that varies, only the fixed part is known."""
        system = "\n".join(self.site.system) if self.system is None else self.system
        return Asked(message, None, system, self.site.node, self.site.is_bound)

    def shown(self, shown: Shown, question: str) -> Shown:
        return shortened(shown, question, self.site)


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
        if not self.layout.has_system_of(asked):
            recipe = recipe.model_copy(update={"rules": ()})
        examples, hint = self._examples(recipe, self.layout.question(asked), direction, origin)
        turns = tuple(each.shown for each in examples)
        text = examples_as_text(turns) if recipe.as_text else ""
        edit = Edit(
            system=recipe.rules,
            examples=() if text else turns,
            question=quoted(text) + followed_by(quoted(recipe.reasoning or hint)),
            route=self.router.choose(asked.message, direction) if self.router else None,
            needs_question=True,
        )
        name = "corrections" if turns and recipe == Recipe() else recipe.name
        if edit.route:
            is_edited = name != _UNTOUCHED
            name = edit.route.name(is_edited=is_edited) + f" ({name})" * is_edited
        return Decision(Action(preset=name), worked_examples=text, tuned=edit, site=self.layout.site.name)

    def with_examples(self, examples: Sequence[Example], embed: Embed) -> Self:
        """A correction takes the place of any stored example with its question."""
        layout = self.layout
        if layout.form is None:
            return self
        added = {}
        for example in examples:
            message, reference = layout.message(example), reference_of(example)
            question = layout.rule.question(message) if layout.template else example.text
            shown = layout.shown(layout.form.blank().shown(message, reference), question)
            added[_folded(question)] = layout.answers.stored(question, shown, reference)
        known = self.pool.known_directions | self.corrections.known_directions

        def remembering(texts: Sequence[str]) -> Vectors:
            if new := [text for text in dict.fromkeys(texts) if text not in known]:
                known.update(zip(new, embed(new), strict=True))
            return np.array([known[text] for text in texts])

        earlier = [each for each in self.corrections.examples if _folded(each.question) not in added]
        kept = [each for each in self.pool.examples if _folded(each.question) not in added]
        pool = Pool.of([*kept, *added.values()], remembering) if self.recipe.nearest else Pool(tuple(kept))
        return replace(self, pool=pool, corrections=Pool.of([*earlier, *added.values()], remembering))

    def doubts_about(self, corrections: Sequence[Example]) -> list[str]:
        """Raises `UsageError` for one that cannot be shown."""
        if self.layout.template:
            for each in corrections:
                check_variables(each, self.layout.template)
        # Only a pool of nearest examples holds every label.
        labels = {each.label for each in self.pool.examples if each.label and self.recipe.nearest}
        doubts = (doubt_about(each, self.layout.answers, labels) for each in corrections)
        return list(dict.fromkeys(filter(None, doubts)))

    def _examples(
        self, recipe: Recipe, question: str, direction: Vectors, origin: str | None
    ) -> tuple[list[Stored], str]:
        """Those to show, and any hint. The most telling stands last, next to the question."""
        corrections = self._corrections(recipe, question, direction)
        if not recipe.shows_nearest:
            return self.pool.fixed(question, recipe.count, origin) + corrections, ""
        ranking = self.pool.ranking(question, direction, origin)
        others = (each for _, each in ranking if each not in corrections)
        label = recipe.hinter.label(ranking) if recipe.hinter else ""
        if recipe.hinter and corrections:
            last = corrections[-1]
            # Alone of its label, it leads the others for any question that they are far from.
            is_seconded = label == last.label and [each.label for _, each in ranking[:2]] == [label, label]
            is_close = self._is_within(self.pool.closeness, last, question, direction)
            label = last.label if is_close or is_seconded else ""
        if not label:
            return list(islice(others, recipe.count))[::-1] + corrections, ""
        agreeing = list(islice((each for each in others if each.label == label), recipe.hinted_count))
        return agreeing[::-1] + corrections, hint_for(label, is_whole_reply=self.layout.replies_with_a_label)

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
        return bool(is_near) or is_near_copy(words(question), words(correction.question))


@dataclass(frozen=True, eq=False)
class Tuned:
    """Every site of a program, those that stay untouched too, so that none is taken for another."""

    sites: tuple[TunedSite, ...]
    embedder: str
    is_local: bool
    """Whether the embedder can be loaded by its name."""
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

    def find(self, asked: Asked) -> TunedSite | None:
        index = site_of(asked, [each.layout.site for each in self.sites])
        return None if index is None else self.sites[index]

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

    def to_embed(self, asked: Asked) -> str | None:
        """The question, if the decision depends on its meaning."""
        site = self.find(asked)
        return site.layout.question(asked) if site and site.needs_direction else None

    def decide(
        self, asked: Sequence[Asked], embeddings: Sequence[Sequence[float]], _: Action
    ) -> list[Decision]:
        return [self._decide(each, embedding) for each, embedding in zip(asked, embeddings, strict=True)]

    def untouched(self) -> Self:
        return replace(self, sites=tuple(TunedSite(each.layout) for each in self.sites))

    def with_examples(self, examples: Sequence[Example], embed: Embed) -> Self:
        answering = [each for each in self.sites if each.layout.form]
        if len(answering) != 1:
            raise UsageError(
                f"A correction needs the one prompt whose reply is the answer, and this program has {len(answering)} "
                "whose reply can be made from a reference. Add the corrections to your examples, and tune again."
            )
        for doubt in answering[0].doubts_about(examples):
            warnings.warn(doubt, stacklevel=3)
        return replace(self, sites=tuple(each.with_examples(examples, embed) for each in self.sites))

    def _decide(self, asked: Asked, embedding: Sequence[float]) -> Decision:
        if (site := self.find(asked)) is None:
            if asked.message and not self.is_untouched:
                self._say_once(
                    "A request matches no prompt that this policy was tuned on, so it goes out untouched."
                )
            return Decision(Action(preset=_UNTOUCHED))
        if site.recipe.rules and not site.layout.has_system_of(asked):
            self._say_once(
                f"The system message of {site.layout.site.name!r} has changed since it was tuned, so it is left as "
                "it is, without the learned rules. Tune again to get them back."
            )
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

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            warnings.warn(text, stacklevel=1)


def _folded(question: str) -> str:
    return " ".join(question.casefold().split())
