"""Grounding: holding the values that a reply extracts to the request that they should be copied from."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from difflib import get_close_matches
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage

from langchain_adareason.models.leaf import annotated
from langchain_adareason.models.messages import is_human, media_of
from langchain_adareason.prompting.amending import Object, with_arguments, with_object
from langchain_adareason.prompting.shown import Shown, Value
from langchain_adareason.prompting.turns import value_of
from langchain_adareason.tasks.reading.objects import MAX_DEPTH
from langchain_adareason.tasks.reading.words import letters_of, terms

NOTE = "adareason_grounding"
"""The key of a reply's metadata."""
ITEM = "*"
"""In a path, any item of a list."""
_ALIKE = 0.75

FieldPath = tuple[str, ...]
"""The tool's name, which is empty for an object in text, and then the keys."""
Objects = list[tuple[str, Object]]
"""Each with its tool."""
Absence = Literal["omitted", "null", "empty", "never"]


class Phrase(Value):
    """Words of the question, and the field in which the examples put them."""

    text: str
    path: FieldPath
    is_listed: bool
    labels: tuple[str, ...]
    """The tool and the labels of the examples' replies. It holds for no reply with others."""


class Grounding(Value):
    """Fields are named by their dotted paths."""

    fields: dict[str, Absence]
    """Those whose values the examples copy, each with how they write that there is none."""
    labels: tuple[str, ...] = ()
    """The fields that say what kind of object it is."""
    has_gazetteer: bool = False
    phrases: tuple[Phrase, ...] = ()
    """What the gazetteer found in one question."""

    @property
    def name(self) -> str:
        return "grounded values" + " and a gazetteer" * self.has_gazetteer

    def applied(self, reply: AIMessage, messages: Sequence[BaseMessage]) -> AIMessage:
        said = objects_of(Shown.of([reply]))
        if not said or (new := self.amended(said, messages)) == said:
            return reply
        objects = [fields for _, fields in new]
        changed = with_arguments(reply, objects) if reply.tool_calls else with_object(reply, objects[0])
        return reply if changed is reply else annotated(changed, {NOTE: {"said": [each for _, each in said]}})

    def amended(self, said: Objects, messages: Sequence[BaseMessage]) -> Objects:
        """Without the values of which the `messages` have nothing, and with each phrase in its place."""
        if any(media_of(each) for each in messages if is_human(each) or each.type == "tool"):
            return said  # Nobody can tell what a picture holds.
        source = "\n".join(f"{each.text} {getattr(each, 'tool_calls', '')}" for each in messages)
        heard, letters, objects = terms(source), letters_of(source), deepcopy(said)
        for tool, fields in objects:
            for path, holder, text in self.values(tool, fields):
                if _is_made_up(text, heard, letters) and self._may_remove(path, holder, text):
                    self._remove(path, holder, text)
            labels = self.labels_of(tool, fields)
            # A reply with nothing in it may have declined, and of several calls none is known to be meant.
            if len(objects) == 1 and (any(labels) or self.values(tool, fields)):
                for phrase in self.phrases:
                    if phrase.labels == (tool, *labels):
                        self._place(phrase, fields)
        return objects

    def values(self, tool: str, fields: Object) -> list[tuple[FieldPath, Object, str]]:
        """The texts in its copied fields."""
        return [each for each in texts_in(tool, fields) if dotted(each[0]) in self.fields]

    def labels_of(self, tool: str, fields: Object) -> tuple[str, ...]:
        found = {dotted(path): text for path, _, text in texts_in(tool, fields)}
        return tuple(found.get(name, "") for name in self.labels)

    def _may_remove(self, path: FieldPath, holder: Object, text: str) -> bool:
        value = holder.get(path[-1])
        return self.fields[dotted(path)] != "never" or (
            isinstance(value, list) and value.count(text) < len(value)
        )

    def _remove(self, path: FieldPath, holder: Object, text: str) -> None:
        key, absence = path[-1], self.fields[dotted(path)]
        is_listed = isinstance(holder.get(key), list)
        if is_listed and (rest := [each for each in holder[key] if each != text]):
            holder[key] = rest
        elif absence == "omitted":
            holder.pop(key, None)
        else:
            holder[key] = None if absence == "null" else [] if is_listed else ""

    def _place(self, phrase: Phrase, fields: Object) -> None:
        """No value is overwritten, and a phrase that is part of a longer value stays there."""
        holder, key = dict(_objects_in(phrase.path[:1], fields)).get(phrase.path[:-1]), phrase.path[-1]
        if holder is None or (holder.get(key) and not (phrase.is_listed and isinstance(holder[key], list))):
            return
        own = terms(phrase.text)
        elsewhere = [each for each in self.values(phrase.path[0], fields) if own <= terms(each[2])]
        if all(
            each[0] != phrase.path and terms(each[2]) == own and self._may_remove(*each) for each in elsewhere
        ):
            for each in elsewhere:
                self._remove(*each)
            holder[key] = [*(holder.get(key) or ()), phrase.text] if phrase.is_listed else phrase.text


def objects_of(turns: Shown) -> Objects:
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


def absence_of(path: FieldPath, objects: Objects) -> Absence:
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


def _is_made_up(value: str, heard: frozenset[str], letters: str) -> bool:
    """A number may have been written in words, and a name with a typo."""
    if not any(map(str.isalpha, value)) or letters_of(value) in letters:
        return False
    return not any(word in heard or get_close_matches(word, heard, 1, _ALIKE) for word in terms(value))
