"""Comparing two objects: which fields count, which lists have an order, and what differs."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from langchain_adareason.tasks.reading.objects import MAX_DEPTH, leaves, normal_value
from langchain_adareason.tasks.reading.words import MAX_SHORT_WORDS, word_count

_MAX_SHOWN_CHARS = 200
_FEWEST_PROSE_WORDS = 4
_WORKING = re.compile(r"reasoning|rationale|explanation|thought|thinking|justification|analysis|scratchpad")
_REMARK = re.compile(r"\b(?:reason|why|note|comment|summary|confidence|evidence|critique|feedback|step)s?\b")
_SET = re.compile(r"\b(?:ids|labels|tags|categories|classes|set)$")
_SEQUENCE = re.compile(
    r"\b(?:sorted|ordered|ranked|top|priorit\w+|preferences?)\b"
    r"|\b(?:step|order|ordering|rank|ranking|sequence|route|path|stop|waypoint|leg|itinerary|direction|move"
    r"|action|instruction|plan|timeline|history|command|arg|argv|token|line|coordinate|pair|range|by)s?$"
)
_ASKS_FOR_ORDER = re.compile(
    r"(?:^|[.:] )(?:sort|rank|order|arrange|reverse) (?:the|these|by)\b|\b(?:ordered|sorted|ranked)(?: by\b|\W*$)"
    r"|\bin (?:\w+ )?order(?: of\b| they\b|[.,:?]|$)|\b(?:alphabetically|chronologically)\b",
    re.IGNORECASE,
)
_IDENTIFYING = re.compile(r"\b(?:id|uuid|key|token|password|code|sku|path|url|version)s?$")
_IDENTIFIER = re.compile(r"[^\W\d]\S{0,40}\d|\d[^\d.,]|\w[_/@.\\]\w|^[/~@#_.-]+\w", re.ASCII)


def spaced(name: str) -> str:
    """The words of a field's name, in lower case."""
    return " ".join(re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name)).lower().strip()


def as_fields(output: Any) -> dict[str, Any] | None:
    """Return the fields of a mapping, a pydantic model or a dataclass, as they are."""
    if isinstance(output, Mapping):
        return {str(name): value for name, value in output.items()}
    if isinstance(output, BaseModel):
        return dict(output)
    if dataclasses.is_dataclass(output) and not isinstance(output, type):
        return {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    return None


def jsonable(value: Any, *, by_alias: bool = True) -> Any:
    """Convert a value to JSON values."""
    return to_jsonable_python(value, by_alias=by_alias, bytes_mode="base64", fallback=str)


def members(value: Any, depth: int = 0) -> Iterator[tuple[Any, str, Any]]:
    """Each field at any depth: the object that has it, its name and its value."""
    if depth >= MAX_DEPTH:
        return
    for name, inner in (as_fields(value) or {}).items():
        yield value, name, inner
        yield from members(inner, depth + 1)
    for item in value if isinstance(value, list | tuple) else ():
        yield from members(item, depth + 1)


@dataclass(frozen=True, slots=True, kw_only=True)
class FieldComparison:
    """What is known about fields, by their names."""

    labelled: frozenset[str] = frozenset()
    """Some reference has these fields."""
    forced: frozenset[str] = frozenset()
    """The output's schema makes a model fill these fields."""
    defaults: frozenset[str] = frozenset()
    """These fields hold the schema's default, which says no more than leaving them out."""
    sets: frozenset[str] = frozenset()
    sequences: frozenset[str] = frozenset()
    keeps_order: bool = False
    """Whether the question asks for an order."""
    is_call: bool = False
    """A tool acts on its arguments, so identifiers are exact, and a remark is no free field."""

    def of(self, output: Any, question: str) -> Self:
        """Return a copy that also knows what the output's types and the question tell."""
        forced, defaults, chosen, sets, sequences = (set[str]() for _ in range(5))
        for owner, name, value in members(output):
            info = type(owner).model_fields.get(name) if isinstance(owner, BaseModel) else None
            names = {name, (info and info.serialization_alias) or name}
            if info and info.is_required() and type(None) not in get_args(info.annotation):
                forced |= names
            (defaults if info and value == info.default else chosen).update(names)
            if isinstance(value, tuple) or (info and _ASKS_FOR_ORDER.search(info.description or "")):
                sequences |= names
            elif isinstance(value, set | frozenset) or (
                info and _holds_labels(info.annotation) and not _SEQUENCE.search(spaced(name))
            ):
                sets |= names
        return dataclasses.replace(
            self,
            forced=frozenset(forced),
            defaults=frozenset(defaults - chosen),
            sets=frozenset(sets),
            sequences=frozenset(sequences),
            keeps_order=bool(_ASKS_FOR_ORDER.search(question)),
        )

    def graded(self, output: dict[str, Any], reference: dict[str, Any]) -> dict[str, Any]:
        """The output without the free fields that the reference lacks."""
        wanted = {name for _, name, _ in members(reference)}

        def kept(value: Any, depth: int) -> Any:
            if isinstance(value, list) and depth < MAX_DEPTH:
                return [kept(item, depth + 1) for item in value]
            if not isinstance(value, dict) or depth >= MAX_DEPTH:
                return value
            return {k: kept(v, depth + 1) for k, v in value.items() if k in wanted or not self._is_free(k, v)}

        return dict(kept(output, 0))

    def normal(self, value: Any, name: str = "", depth: int = 0) -> Any:
        """Normalise a value of the field `name`, so that values which mean the same are equal."""
        if isinstance(value, Mapping) and depth < MAX_DEPTH:
            paths = sorted(leaves(value).items())
            return {path: self.normal(leaf, path.rpartition(".")[2], depth + 1) for path, leaf in paths}
        if isinstance(value, list) and depth < MAX_DEPTH:
            # The lists in a list are pairs or rows.
            items = [
                self.normal(item, "pair" if isinstance(item, list) else name, depth + 1) for item in value
            ]
            if name in self.sets or _SET.search(spaced(name)):
                items = list({json.dumps(item): item for item in items}.values())
            return sorted(items, key=json.dumps) if self._is_set(name, value) else items
        if not (self.is_call and isinstance(value, str)):
            return normal_value(value, depth)
        if _IDENTIFYING.search(spaced(name)):
            return value.strip()
        return normal_value(value, exact=_IDENTIFIER)

    def faults(self, output: dict[str, Any], reference: dict[str, Any]) -> dict[str, str]:
        """What is wrong, by the dotted name of the field."""
        given, wanted = leaves(self.graded(output, reference)), leaves(reference)
        faults = {}
        for path in wanted | given:
            name, right, said = path.rpartition(".")[2], _shown(wanted.get(path)), _shown(given.get(path))
            if path not in given:
                faults[path] = f"{_shown(path)} is missing: it should be {right}."
            elif path not in wanted:
                faults[path] = f"{_shown(path)} is extra: it should be left out, not {said}."
            elif self.normal(given[path], name) != self.normal(wanted[path], name):
                faults[path] = f"{_shown(path)} is wrong: it should be {right}, not {said}."
        return faults

    def _is_free(self, name: str, value: Any) -> bool:
        if _WORKING.search(name.lower()):
            return True
        if self.is_call:
            return name in self.defaults or (name in self.forced and name not in self.labelled)
        if name in self.labelled:
            return False
        is_prose = isinstance(value, str) and word_count(value) >= _FEWEST_PROSE_WORDS
        return is_prose or name in self.forced or bool(_REMARK.search(spaced(name)))

    def _is_set(self, name: str, items: list[Any]) -> bool:
        """Names and objects that do not repeat are a set, unless something speaks of their order."""
        if name in self.sets:
            return True
        if name in self.sequences or self.keeps_order or _SEQUENCE.search(spaced(name)):
            return False
        if _SET.search(spaced(name)) or all(isinstance(item, Mapping) for item in items):
            return True
        are_names = all(
            isinstance(item, str) and re.search(r"[^\W\d]", item) and word_count(item) <= MAX_SHORT_WORDS
            for item in items
        )
        return are_names and len(set(items)) == len(items)


def _holds_labels(annotation: Any) -> bool:
    inner = get_args(annotation)
    if get_origin(annotation) is not list:
        return any(map(_holds_labels, inner))
    return any(get_origin(each) is Literal or isinstance(each, type(Enum)) for each in inner)


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_SHOWN_CHARS else f"{text[:_MAX_SHOWN_CHARS]}..."
