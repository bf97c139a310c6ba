"""What every request of a prompt has in common, by which a policy knows the prompt that it was made for."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache
from itertools import filterfalse, takewhile
from typing import Any, Self

from langchain_adareason.digest import digest
from langchain_adareason.prompting.shown import Value, history_of
from langchain_adareason.prompting.sites import Asked, Sighting, sentences, split_at
from langchain_adareason.tasks.reading.words import terms

FixedText = tuple[str, ...]
"""The fixed pieces of a text, between any two of which something varies."""

_GAP = "\0"
_MONTH = r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b\.?"
_DAY = r"\d\d?(?!\d)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b"
_PART = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d|\d{{4}}年\d\d?月\d\d?日"
    rf"|\b20\d\d[01]\d[0-3]\d\b|{_DAY}[ -](?:of |de )?(?:[^\W\d]+,?[ -](?:de )?20\d\d|{_MONTH})"
    rf"|{_MONTH} +(?:20\d\d|{_DAY})|T?\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?:Z|[+-]\d\d:?\d\d)?|\d\d? ?[ap]m\b"
)
_MOMENT = re.compile(
    rf"(?:(?<=is ){_WEEKDAY}|(?<=: ){_WEEKDAY}|(?:{_WEEKDAY},? )?(?<![\d.])(?:{_PART}))"
    rf"(?:,? ?\(?(?:at )?(?:{_PART}|{_WEEKDAY}|20\d\d))*",
    re.IGNORECASE,
)
"""A date or a time is the same throughout one run, and yet is not fixed."""
_LIMIT = re.compile(
    r"(?i)\b(?:before|after|until|till|since|from|to|by|between|and|or|ends|expires|opens?|closes?) $"
)
"""What stands before a date that is part of a rule."""
_ABOUT = {"type", "description"}


class Wording(Value):
    """A request that departs from any of this is another prompt's."""

    system: FixedText
    human: FixedText
    after: FixedText = ("", "")
    """Of any system message after the question."""
    turns: tuple[str, ...] = ()
    """A digest of each exchange that is written into the prompt, before any history."""
    media: tuple[str, ...] = ()
    """A digest of each picture or file that goes with every question."""
    schemas: tuple[tuple[str, ...], tuple[str, ...]] | None = None
    """Digests of the tools or schemas that every request had, and of those that any had."""

    @classmethod
    def of(cls, sightings: Sequence[Sighting], schemas: Collection[str], labels: Collection[str]) -> Self:
        """`schemas` are those of all its requests. A variable that always lists the `labels` counts as fixed text."""
        first = sightings[0].asked
        written = min(len(e.asked.history) - len(history_of(e.example.conversation)) for e in sightings)
        turns = takewhile(
            lambda place: (
                len(sightings) > 1 and all(e.asked.history[place] == first.history[place] for e in sightings)
            ),
            range(written),
        )
        media = [
            each
            for each in first.media
            if len(sightings) > 1 and all(each in e.asked.media for e in sightings)
        ]
        offered = list(map(_offered, schemas))
        return cls(
            system=_fixed_text(sightings, [each.asked.system for each in sightings], labels),
            human=_fixed_text(sightings, [each.asked.message for each in sightings], labels),
            after=_fixed_text(sightings, [each.asked.after for each in sightings], labels),
            turns=tuple(digest(first.history[place]) for place in turns),
            media=tuple(map(digest, media)),
            schemas=(
                tuple(sorted(frozenset.intersection(*offered))),
                tuple(sorted(frozenset().union(*offered))),
            ),
        )

    def holds(self, text: str) -> bool:
        return any(_squeezed(text) in piece for piece in self.system + self.human)

    def change_in(self, asked: Asked) -> str:
        """The part of `asked` that differs, in words. Empty if none does."""
        always, ever = self.schemas or ((), ())
        holds = {
            "system message": _fits(self.system, asked.system) and _fits(self.after, asked.after),
            "wording around the question": _fits(self.human, asked.message),
            "opening turns": tuple(map(digest, asked.history[: len(self.turns)])) == self.turns,
            "files": not self.media or set(self.media) <= set(map(digest, asked.media)),
            "tools or schema": not self.schemas or set(always) <= _offered(asked.schema) <= set(ever),
        }
        return next((name for name, is_same in holds.items() if not is_same), "")


def fixed_text(*pieces: str) -> FixedText:
    """Pieces that are known to be fixed, in the form in which they are compared."""
    return tuple(map(_comparable, pieces))


def tools_in(schema: str) -> dict[str, tuple[str, ...]]:
    """The name of each tool, or of the output's schema, with those of its fields. It takes any provider's form."""
    return {name: tuple(_properties(each)) for each in _entries(schema) if (name := _name(each))}


def _fixed_text(sightings: Sequence[Sighting], texts: Sequence[str], labels: Collection[str]) -> FixedText:
    """Of one text of each request."""
    values = [each.values for each in sightings]

    @cache
    def is_wording(value: str) -> bool:
        if not all(_without(value, text) != text for text in texts):
            return False
        # A value that only some examples have, and that stands in every request, stands there by chance.
        return not all(value in each for each in values) or sum(label in value for label in labels) > 1

    masked = []
    for text, own in zip(texts, values, strict=True):
        for value in filterfalse(is_wording, own):
            text = _without(value, text)  # noqa: PLW2901
        masked.append(_comparable(text, keeps_lines=True))
    if len(set(masked)) == 1 and (len(masked) > 1 or not masked[0]):
        return fixed_text(*masked[0].split(_GAP))
    # One request cannot show which of its sentences are fixed.
    pieces = [
        _squeezed(p) for part in masked[0].split(_GAP) for p in sentences(part) if terms(p) and masked[1:]
    ]
    rests, fixed = list(map(_squeezed, masked)), [""]
    for piece in pieces:
        splits = [rest.partition(piece) for rest in rests]
        if all(found for _, found, _ in splits):
            fixed += [""] * any(before for before, _, _ in splits)
            fixed[-1] += piece
            rests = [after for _, _, after in splits]
    return (*fixed, "") if any(rests) else tuple(fixed)


def _without(value: str, text: str) -> str:
    return _GAP.join(split_at(value, text)) if value in text else text


def _fits(fixed: FixedText, text: str) -> bool:
    if fixed == ("", ""):
        return True
    text, (first, *others) = _comparable(text), fixed
    if not others or not text.startswith(first):
        return text == first
    place = len(first)
    for piece in others[:-1]:
        if (place := text.find(piece, place)) < 0:
            return False
        place += len(piece)
    return text[place:].endswith(others[-1])


def _comparable(text: str, *, keeps_lines: bool = False) -> str:
    """With all dates and times alike, and without spacing."""
    undated = _MOMENT.sub(_unless_a_limit, text) if re.search(r"\d|day\b", text) else text
    return undated if keeps_lines else _squeezed(undated)


def _unless_a_limit(moment: re.Match[str]) -> str:
    return (
        moment[0] if _LIMIT.search(moment.string, max(0, moment.start() - 12), moment.start()) else "<date>"
    )


def _squeezed(text: str) -> str:
    return "".join(text.split())


@lru_cache(maxsize=64)
def _offered(schema: str) -> frozenset[str]:
    """Providers wrap a schema differently, so only what it says of its name and its fields counts."""
    return frozenset(
        digest([_name(each), _description(each), sorted(set(_fields(each)))]) for each in _entries(schema)
    )


def _entries(schema: str) -> list[dict[str, Any]]:
    parsed = json.loads(schema or "[]")
    entries = [each for each in (parsed if isinstance(parsed, list) else [parsed]) if isinstance(each, dict)]
    unwrapped = [
        each.get("function") or each.get("toolSpec") or each.get("json_schema") or each for each in entries
    ]
    return [tool for each in unwrapped for tool in each.get("function_declarations") or [each]]


def _name(entry: dict[str, Any]) -> str:
    return str(entry.get("name") or entry.get("title") or "")


def _properties(node: dict[str, Any]) -> list[str]:
    inner = (_properties(each) for each in node.values() if isinstance(each, dict))
    return list(node["properties"]) if "properties" in node else next(filter(None, inner), [])


def _description(entry: dict[str, Any]) -> str:
    return _squeezed(str(entry.get("description") or entry.get("schema", {}).get("description") or ""))


def _fields(node: Any, field: str = "") -> Iterator[str]:
    """What a schema says of each field. A nested model may be inlined, or stand apart in `$defs`."""
    if isinstance(node, list):
        for each in node:
            yield from _fields(each, field)
    elif isinstance(node, dict):
        for key, value in node.items():
            if key == "properties" and isinstance(value, dict):
                for name, about in value.items():
                    yield name
                    yield from _fields(about, name)
            elif key in {"enum", "const"}:
                yield from (json.dumps(each) for each in (value if isinstance(value, list) else [value]))
            elif key in _ABOUT and field and isinstance(value, str) and value not in {"object", "null"}:
                yield f"{field} {key} {value}"
            else:
                yield from _fields(value, field)
