"""Grounding and a gazetteer, which mend the values of an object with no call."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from langchain_core.messages import AIMessage, SystemMessage

from langchain_adareason.changes import priors
from langchain_adareason.changes.kind import Candidate, Kind
from langchain_adareason.policy.layout import given_in
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.prompting.grounding import (
    ITEM,
    FieldPath,
    Grounding,
    Objects,
    absence_of,
    dotted,
    objects_of,
    texts_in,
)
from langchain_adareason.prompting.turns import reference_of
from langchain_adareason.tasks.reading.words import terms

_COPIED = 0.95
_FEWEST_VALUES = 20
_FEWEST_MENDED = 3
_FEWEST_UNNAMED = 5
_MOST_READ = 300
_CONSTRAINT = re.compile('"(?:pattern|maxItems|maxLength|minLength)"')


class GroundedValues(Kind):
    """For a prompt that extracts. An agent's calls act on the world, so they get it only where the user asks."""

    name = "grounding"

    def opening(self, recipe: Recipe, accuracy: float) -> Recipe:  # noqa: ARG002
        """The new examples may no longer copy a field that an earlier policy's did."""
        if not recipe.edit.grounding:
            return recipe
        return recipe.grounded((recipe.has_gazetteer and self._with_gazetteer) or self._plain)

    def candidates(self, recipe: Recipe) -> Iterator[Candidate]:
        if recipe.edit.grounding and self.bank.earlier.recipe.edit.grounding:
            yield Candidate(recipe.grounded(None), "no grounding", priors.NO_GROUNDING)
        if not self._plain or recipe.worked or recipe.has_gazetteer:
            return
        plain, listing = self._plain, self._with_gazetteer
        alone = self._nearer(recipe, plain)
        # A gazetteer stores every example, so it must add something.
        if listing and _mended(both := self._nearer(recipe, listing)) >= max(
            _FEWEST_MENDED, _mended(alone) + 1
        ):
            yield Candidate(recipe.grounded(listing), listing.name, priors.GROUNDED, rows=list(both))
        if not recipe.edit.grounding and _mended(alone) >= _FEWEST_MENDED:
            yield Candidate(recipe.grounded(plain), plain.name, priors.GROUNDED, rows=list(alone))

    @cached_property
    def _plain(self) -> Grounding | None:
        form, examples = self.layout.form, self.bank.log.examples[:_MOST_READ]
        if not (form and isinstance(reference_of(examples[0]), dict)) or '"minItems"' in self._prompt:
            return None
        if self.site.sample.has_tools and (form.tools or form.tool) and not self.is_asked_for:
            return None
        shown = [each.shown for each in self.bank.showable().examples[:_MOST_READ]]
        found: defaultdict[FieldPath, list[tuple[str, bool]]] = defaultdict(list)
        for each in shown:
            given = terms(given_in(each))
            for tool, fields in objects_of(each):
                for path, _, text in texts_in(tool, fields):
                    found[path].append((text, terms(text) <= given))
        copied = [path for path, values in found.items() if self._is_copied(path, values)]
        if sum(len(found[path]) for path in copied) < _FEWEST_VALUES:
            return None
        sizes = Counter(tool for each in shown for tool, _ in objects_of(each))
        labels = [
            dotted(path)
            for path, values in found.items()
            if path not in copied
            and ITEM not in path
            and 2 * len(set(values)) <= len(values) == sizes[path[0]]
        ]
        wanted = [each for example in examples for each in objects_of(form.reply(example))]
        return Grounding(
            fields={dotted(path): absence_of(path, wanted) for path in sorted(copied)},
            labels=tuple(sorted(labels)),
        )

    @cached_property
    def _with_gazetteer(self) -> Grounding | None:
        """Only an English denial can be told, and nothing checks an added value against a schema."""
        if self._plain and self.bank.is_english and not _CONSTRAINT.search(self._prompt):
            return self._plain.model_copy(update={"has_gazetteer": True})
        return None

    @cached_property
    def _prompt(self) -> str:
        """Its fixed text, with any schema."""
        return " ".join([self.site.sample.schema, *self.layout.site.system, *self.layout.site.human])

    def _is_copied(self, path: FieldPath, values: list[tuple[str, bool]]) -> bool:
        # A rare key that the prompt does not name may be somebody's data.
        is_named = len(values) >= _FEWEST_UNNAMED or all(
            key in self._prompt for key in path[1:] if key != ITEM
        )
        are_choices = all(f'"{text}"' in self.site.sample.schema for text, _ in values)
        return is_named and not are_choices and sum(is_in for _, is_in in values) >= _COPIED * len(values)

    def _nearer(self, recipe: Recipe, new: Grounding) -> dict[int, int]:
        """For each row whose known reply `new` changes, how many fewer values then differ from the reference's."""
        log, site, form = self.bank.log, self.bank.policy(recipe.grounded(new)), self.layout.form
        nearer = {}
        for row, exchange in dict(self.bank.replies_to(recipe)).items():
            asked, said = exchange.asked, objects_of(exchange.turns)
            whole = exchange.turns.model_copy(
                update={"question": asked.message, "history": asked.history, "media": asked.media}
            )
            messages = [SystemMessage(asked.system), *whole.messages(0)]
            given = [each for each in messages if not isinstance(each, AIMessage)]
            amended = (site.grounding_for(asked, log.origins[row]) or new).amended(said, given)
            if form and amended != said:
                wanted = _values(objects_of(form.reply(log.examples[row])))
                nearer[row] = len(_values(said) ^ wanted) - len(_values(amended) ^ wanted)
        return nearer


def _mended(nearer: dict[int, int]) -> int:
    return sum((each > 0) - (each < 0) for each in nearer.values())


def _values(objects: Objects) -> set[tuple[FieldPath, frozenset[str]]]:
    return {(path, terms(text)) for tool, fields in objects for path, _, text in texts_in(tool, fields)}
