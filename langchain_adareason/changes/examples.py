"""Examples: which to show, how many, and whether a hint goes with them."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from langchain_adareason.changes import priors
from langchain_adareason.changes.kind import Candidate, Kind
from langchain_adareason.changes.priors import Prior
from langchain_adareason.evidence.example_set import ExampleSet
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.prompting.turns import reference_of

EXAMPLES_ROOM = 900
"""Tokens for the examples. More would seldom earn their price."""
_ROOM_WITH_PICTURES = 5000
_FIRST_COUNTS = {"object": 16, "answer": 8, "episode": 4}
"""An object has several values to get right, and an inner site's episodes are only known to have ended well."""
_EXAMPLES_MAY_ADD = 0.1
"""Hints that beat the untouched call by less may know no more than the model does with examples."""
_BEYOND_A_GUESS = 0.2
_MOSTLY_RIGHT = 0.5
_MOST_SHOWN = 32
_AGREEING = 0.1


class FewShot(Kind):
    """The user's own examples, as turns before the question."""

    name = "examples"

    def opening(self, recipe: Recipe, accuracy: float) -> Recipe:
        if recipe.count or recipe.reasoning:
            return recipe
        if self.bank.is_reasoned and self._has_rationales and (worked := self._first(recipe, worked=True)):
            return worked
        # Even its own replies can teach a model that reasons to answer first, so there examples must earn their place.
        does_well = accuracy > max(_MOSTLY_RIGHT, self._best_guess + _BEYOND_A_GUESS)
        has_much_to_lose = self.bank.is_reasoned and does_well
        if has_much_to_lose or not (first := self._first(recipe)):
            return recipe
        return self._hinted(first, above=accuracy + _EXAMPLES_MAY_ADD) or first

    def candidates(self, recipe: Recipe) -> Iterator[Candidate]:
        for changed, prior in self._changes(recipe):
            if changed:
                yield Candidate(changed, changed.examples, prior)

    def _changes(self, recipe: Recipe) -> Iterator[tuple[Recipe | None, Prior]]:
        if not (recipe.reasoning or (recipe.count and not recipe.worked)):
            yield self._first(recipe), priors.FIRST_EXAMPLES
        if not recipe.worked and self._has_working_to_show:
            prior = priors.WORKED_FOR_PROBLEMS if self.bank.needs_working_out else priors.WORKED_FOR_LABELS
            yield self._first(recipe, worked=True), prior
        if not recipe.count:
            return
        yield recipe.without_examples(), priors.NO_EXAMPLES
        known = self.bank.showable(worked=recipe.worked)
        more = min(2 * recipe.count, _MOST_SHOWN, len(known.examples) - 1)
        if more > recipe.count and more * known.tokens_each <= _room(known):
            yield recipe.but(count=more), priors.MORE_EXAMPLES
        if recipe.count > 1:
            yield recipe.but(count=recipe.count // 2), priors.FEWER_EXAMPLES
        if not self.is_portable:
            yield from self._other_choices(recipe)

    def _other_choices(self, recipe: Recipe) -> Iterator[tuple[Recipe | None, Prior]]:
        """Other ways to choose which examples to show."""
        if recipe.hinter:
            yield recipe.but(hinter=None), priors.OTHER_EXAMPLES
            return
        if not recipe.worked:
            yield self._hinted(recipe), priors.HINT
        if recipe.nearest:
            yield (
                recipe.but(nearest=False),
                priors.FIXED_FOR_NEAREST if self._is_near_telling else priors.OTHER_EXAMPLES,
            )
        elif not self.site.reads_a_context:
            yield recipe.but(nearest=True), priors.OTHER_EXAMPLES

    def _hinted(self, recipe: Recipe, above: float = 0.0) -> Recipe | None:
        """If hints would be right more often than `above`."""
        # A hint is in English, and is held back by the English words of denial.
        may_hint = self.bank.is_english and self._is_near_telling and self.bank.has_labels
        fitted = self.bank.showable().hinter if may_hint else None
        if fitted is None or fitted.accuracy <= above or self.bank.needs_working_out:
            return None
        return recipe.but(nearest=True, hinter=fitted.hinter)

    @property
    def _best_guess(self) -> float:
        """The accuracy of always giving the commonest answer."""
        counts = Counter(each.answer_text for each in self.bank.log.examples)
        return max(counts.values()) / counts.total()

    @property
    def _has_rationales(self) -> bool:
        return self.site.reads_reasoning and any(each.rationale for each in self.bank.log.examples)

    @property
    def _has_working_to_show(self) -> bool:
        """The user's rationales may teach a method. The model's own replies teach it only their form."""
        site, form = self.site, self.layout.form
        unreadable = [
            each.status == "unreadable" and not each.was_cut_off for each in self.bank.first_outcomes
        ]
        misses_the_form = site.is_wordy and fmean(unreadable) >= priors.OFTEN
        return bool(form and not (form.free or form.tools) and (self._has_rationales or misses_the_form))

    @property
    def _is_near_telling(self) -> bool:
        """A neighbour with the same context gives the answer away, as it will not for a new context."""
        return (
            not (self.site.reads_a_context or self.is_portable)
            and self.bank.showable().agreement >= _AGREEING
        )

    def _first(self, recipe: Recipe, *, worked: bool = False) -> Recipe | None:
        """With as many examples as are usual and fit, if there are any."""
        bank, form = self.bank, self.layout.form
        is_object = isinstance(reference_of(bank.log.examples[0]), dict) and not (
            bank.has_labels or (form and form.tools)
        )
        count = _FIRST_COUNTS["episode" if form is None or worked else "object" if is_object else "answer"]
        known = bank.showable(worked=worked)
        while count > 1 and count * known.tokens_each > _room(known):
            count //= 2
        if (count := min(count, len(known.examples) - 1)) < 1:
            return None
        return recipe.without_examples().but(count=count, nearest=self._is_near_telling, worked=worked)


def _room(known: ExampleSet) -> int:
    return _ROOM_WITH_PICTURES if any(each.shown.has_media for each in known.examples) else EXAMPLES_ROOM
