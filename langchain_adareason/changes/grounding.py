"""Grounding and a gazetteer, which mend the values of an object with no call."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

from langchain_adareason.changes import priors
from langchain_adareason.changes.kind import Candidate, Kind
from langchain_adareason.policy.layout import given_in
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.prompting.amending import Object
from langchain_adareason.prompting.grounding import (
    ITEM,
    FieldPath,
    Grounding,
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
_MOST_READ = 300


class GroundedValues(Kind):
    """For a prompt that extracts. An agent's calls act on the world, so they get it only where the user asks."""

    name = "grounding"

    def opening(self, recipe: Recipe, accuracy: float) -> Recipe:  # noqa: ARG002
        """The new examples may no longer copy a field that an earlier policy's did."""
        if not (earlier := recipe.edit.grounding):
            return recipe
        now = self._grounding
        return recipe.grounded(now and now.model_copy(update={"has_gazetteer": earlier.has_gazetteer}))

    def candidates(self, recipe: Recipe) -> Iterator[Candidate]:
        now, plain = recipe.edit.grounding, self._grounding
        if not plain or recipe.worked or (now and now.has_gazetteer):
            return
        listing = plain.model_copy(update={"has_gazetteer": True})
        alone, with_terms = (dict(self._steps_closer(recipe.grounded(each))) for each in (plain, listing))
        # A gazetteer stores every example, so it must add something.
        if _mended(with_terms) >= max(_FEWEST_MENDED, _mended(alone) + 1):
            yield Candidate(recipe.grounded(listing), listing.name, priors.GROUNDED, rows=list(with_terms))
        if not now and _mended(alone) >= _FEWEST_MENDED:
            yield Candidate(recipe.grounded(plain), plain.name, priors.GROUNDED, rows=list(alone))

    @cached_property
    def _grounding(self) -> Grounding | None:
        """From the replies that the user's parser and reward have passed."""
        form = self.layout.form
        is_object = isinstance(reference_of(self.bank.log.examples[0]), dict)
        if not (form and is_object) or (self.site.sample.has_tools and form.tools and not self.is_asked_for):
            return None
        examples = [each.shown for each in self.bank.showable().examples[:_MOST_READ]]
        found: defaultdict[FieldPath, list[tuple[str, bool]]] = defaultdict(list)
        for each in examples:
            given = terms(given_in(each))
            for tool, fields in objects_of(each):
                for path, _, text in texts_in(tool, fields):
                    found[path].append((text, terms(text) <= given))
        copied = [path for path, values in found.items() if self._is_copied(values)]
        if sum(len(found[path]) for path in copied) < _FEWEST_VALUES:
            return None
        objects = [each for shown in examples for each in objects_of(shown)]
        sizes = Counter(tool for tool, _ in objects)
        labels = [
            dotted(path)
            for path, values in found.items()
            if path not in copied
            and ITEM not in path
            and 2 * len(set(values)) <= len(values) == sizes[path[0]]
        ]
        fields = {dotted(path): absence_of(path, objects) for path in sorted(copied)}
        return Grounding(fields=fields, labels=tuple(sorted(labels)), is_english=self.bank.is_english)

    def _is_copied(self, values: list[tuple[str, bool]]) -> bool:
        """Bare numbers may be wanted for "four" too, and a schema's own choices for any wording."""
        texts = [text for text, _ in values]
        has_words = any(map(str.isalpha, "".join(texts)))
        are_choices = all(f'"{text}"' in self.site.sample.schema for text in texts)
        return has_words and not are_choices and sum(is_in for _, is_in in values) >= _COPIED * len(values)

    def _steps_closer(self, recipe: Recipe) -> Iterator[tuple[int, int]]:
        """For each row whose known reply it changes, how many fewer values then differ from the reference's."""
        log, site, form = self.bank.log, self.bank.policy(recipe), self.layout.form
        for row, exchange in dict(self.bank.replies_to(recipe)).items():
            asked, said = exchange.asked, objects_of(exchange.turns)
            if not (form and (grounding := site.grounding_for(asked, log.origins[row]))):
                continue
            source = "\n".join([asked.system, asked.message, *(each.as_text() for each in asked.history)])
            source += " ".join(call.result for call in exchange.turns.calls)
            if (new := [(tool, grounding.amended(tool, fields, source)) for tool, fields in said]) != said:
                wanted = _values(objects_of(form.reply(log.examples[row])))
                yield row, len(_values(said) ^ wanted) - len(_values(new) ^ wanted)


def _mended(steps: dict[int, int]) -> int:
    return sum((each > 0) - (each < 0) for each in steps.values())


def _values(objects: list[tuple[str, Object]]) -> set[tuple[FieldPath, frozenset[str]]]:
    return {(path, terms(text)) for tool, fields in objects for path, _, text in texts_in(tool, fields)}
