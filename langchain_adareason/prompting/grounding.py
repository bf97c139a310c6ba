"""Grounding: holding the values that a reply extracts to the request that they should be copied from."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage

from langchain_adareason.models.leaf import annotated
from langchain_adareason.models.messages import is_human, media_of
from langchain_adareason.prompting.amending import Object, with_arguments, with_object
from langchain_adareason.prompting.shown import Shown, Value
from langchain_adareason.prompting.turns import value_of
from langchain_adareason.tasks.reading.objects import MAX_DEPTH
from langchain_adareason.tasks.reading.words import terms

NOTE = "adareason_grounding"
"""The key of a reply's metadata."""
ITEM = "*"
"""In a path, any item of a list."""

FieldPath = tuple[str, ...]
"""The tool's name, which is empty for an object in text, and then the keys."""
Absence = Literal["omitted", "null", "empty", "never"]


class Term(Value):
    """A phrase of the question, and the field in which the examples put it."""

    text: str
    path: FieldPath
    is_listed: bool
    labels: tuple[str, ...]
    """Those of the examples' replies. It holds for no reply with others."""
    may_be_denied: bool
    """Then the model may have been right to leave it out, so it is only moved from another field."""


class Grounding(Value):
    """Fields are named by their dotted paths."""

    fields: dict[str, Absence]
    """Those whose values the examples copy, each with how they write that there is none."""
    labels: tuple[str, ...] = ()
    """The fields that say what kind of object it is."""
    has_gazetteer: bool = False
    is_english: bool = True
    """In another language a denial cannot be told."""
    terms: tuple[Term, ...] = ()
    """What the gazetteer found in one question."""

    @property
    def name(self) -> str:
        return "grounded values" + " and a gazetteer" * self.has_gazetteer

    def applied(self, reply: AIMessage, messages: Sequence[BaseMessage]) -> AIMessage:
        """A value may come from any of the `messages`, and nobody can tell what a picture holds."""
        if any(media_of(each) for each in messages if is_human(each) or each.type == "tool"):
            return reply
        source = "\n".join(f"{each.text} {getattr(each, 'tool_calls', '')}" for each in messages)
        said = objects_of(Shown.of([reply]))
        new = [self.amended(tool, fields, source) for tool, fields in said]
        if new == (old := [fields for _, fields in said]):
            return reply
        changed = with_arguments(reply, new) if reply.tool_calls else with_object(reply, new[0])
        return reply if changed is reply else annotated(changed, {NOTE: {"said": old}})

    def amended(self, tool: str, fields: Object, source: str) -> Object:
        """Without the values of which `source` has nothing, and with each term in its place."""
        fields, heard, letters = deepcopy(fields), terms(source), _letters(source)
        for path, holder, text in self.values(tool, fields):
            if heard.isdisjoint(terms(text)) and _letters(text) not in letters:
                self._remove(path, holder, text)
        labels = self.labels_of(tool, fields)
        for term in self.terms:
            if (term.path[0], term.labels) == (tool, labels):
                self._place(term, fields)
        return fields

    def values(self, tool: str, fields: Object) -> list[tuple[FieldPath, Object, str]]:
        """The texts in its copied fields."""
        return [each for each in texts_in(tool, fields) if dotted(each[0]) in self.fields]

    def labels_of(self, tool: str, fields: Object) -> tuple[str, ...]:
        found = {dotted(path): text for path, _, text in texts_in(tool, fields)}
        return tuple(found.get(name, "") for name in self.labels)

    def _remove(self, path: FieldPath, holder: Object, text: str) -> bool:
        """False where the field cannot do without it."""
        key, absence = path[-1], self.fields[dotted(path)]
        is_listed = isinstance(holder.get(key), list)
        if is_listed and (rest := [each for each in holder[key] if each != text]):
            holder[key] = rest
        elif absence == "omitted":
            holder.pop(key, None)
        elif absence != "never":
            holder[key] = None if absence == "null" else [] if is_listed else ""
        return absence != "never" or bool(is_listed and rest)

    def _place(self, term: Term, fields: Object) -> None:
        """No value is overwritten, and a phrase that is part of a longer value stays there."""
        holder, key = dict(_objects_in(term.path[:1], fields)).get(term.path[:-1]), term.path[-1]
        if holder is None or (holder.get(key) and not (term.is_listed and isinstance(holder[key], list))):
            return
        own = terms(term.text)
        having = [each for each in self.values(term.path[0], fields) if own <= terms(each[2])]
        is_misplaced = all(path != term.path and terms(text) == own for path, _, text in having)
        if (
            is_misplaced
            and (having or not term.may_be_denied)
            and all(self._remove(*each) for each in having)
        ):
            holder[key] = [*(holder.get(key) or ()), term.text] if term.is_listed else term.text


def objects_of(turns: Shown) -> list[tuple[str, Object]]:
    """Each call's tool and arguments, or else the object that the text is."""
    if turns.calls:
        return [(call.name, call.args) for call in turns.calls]
    return [("", value)] if isinstance(value := value_of(turns), dict) else []


def texts_in(tool: str, fields: Object) -> Iterator[tuple[FieldPath, Object, str]]:
    """Every text of an object, at any depth, with its path and the object that holds it."""
    for prefix, holder in _objects_in((tool,), fields):
        for key, value in holder.items():
            for each in value if isinstance(value, list) else [value]:
                if isinstance(each, str) and each.strip():
                    yield (*prefix, key), holder, each


def absence_of(path: FieldPath, objects: Sequence[tuple[str, Object]]) -> Absence:
    """How these objects write that a field has no value."""
    for tool, fields in objects:
        for prefix, holder in _objects_in((tool,), fields):
            if prefix == path[:-1] and (value := holder.get(path[-1])) in (None, "", []):
                return "omitted" if path[-1] not in holder else "null" if value is None else "empty"
    return "never"


def dotted(path: FieldPath) -> str:
    """A field's name, as a policy's file has it."""
    return ".".join(filter(None, path))


def _objects_in(path: FieldPath, value: Any) -> Iterator[tuple[FieldPath, Object]]:
    if isinstance(value, dict):
        yield path, value
    parts = value.items() if isinstance(value, Mapping) else ((ITEM, each) for each in value)
    for key, each in parts:
        if isinstance(each, dict | list) and len(path) < MAX_DEPTH:
            yield from _objects_in((*path, key), each)


def _letters(text: str) -> str:
    """So that "7pm" is found in "7 p.m."."""
    return re.sub(r"[\W_]", "", text).casefold()
