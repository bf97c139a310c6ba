"""A gazetteer: the phrases that stored examples extract, each with its field.

It is read from the examples themselves, so it follows their corrections and their erasure.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from langchain_adareason.policy.features.hints import DENIAL
from langchain_adareason.policy.features.pool import Pool
from langchain_adareason.prompting.grounding import ITEM, FieldPath, Grounding, Phrase, objects_of
from langchain_adareason.tasks.reading.words import terms

_AGREEING = 0.8
"""Of the examples that have a phrase, so many must put it in one field."""
_RELIABLE = 0.7
"""How often the examples must agree on a field's phrases. They do not where a city may be "from" or "to"."""
_DOUBT = 0.5
"""The weight of the even odds that a field starts with."""
_LONGEST = 8
_NEARBY = 40
"""How many characters on each side of a phrase may deny it."""
_WITHDRAWAL = re.compile(r"(?i)\b(?:hold|skip|avoid|remove|cancel|scratch|exclud|allerg|leave out)")
_TOKEN = re.compile(r"\w+|[^\w\s]")

_Key = tuple[str, ...]
_Place = tuple[FieldPath, bool]
"""A field, and whether it is a list."""


class _Mention(NamedTuple):
    key: _Key
    start: int
    end: int
    before: str
    """The word or sign."""


class _Use(NamedTuple):
    row: int
    labels: tuple[str, ...]
    """The reply's tool, and its labels."""
    place: _Place | None
    """None where the reply leaves the phrase out."""


class Gazetteer:
    """Phrases are compared word for word, without case."""

    def __init__(self, pool: Pool, grounding: Grounding) -> None:
        replies = [
            (row, (tool, *grounding.labels_of(tool, fields)), _places(grounding, tool, fields))
            for row, each in enumerate(pool.examples)
            if len(objects := objects_of(each.shown)) == 1
            for tool, fields in objects
        ]
        self._uses: dict[_Key, list[_Use]] = {key: [] for *_, places in replies for key in places}
        self._rows_after: defaultdict[str, set[int]] = defaultdict(set)
        for row, labels, places in replies:
            found = list(self._mentions(pool.examples[row].question))
            taken = [each for each in found if each.key in places]
            for key in {each.key for each in found if not _is_inside(each, taken)}:
                self._uses[key].append(_Use(row, labels, places.get(key)))
            for each in taken:
                self._rows_after[each.before].add(row)
        self._record = sum(map(_agreement, self._uses.values()), Counter[tuple[_Place, bool]]())

    def find(self, pool: Pool, question: str, origin: str | None = None) -> Iterator[Phrase]:
        """While an example of `origin` is scored, neither its group nor its near copies have any say."""
        found, asked, record = list(self._mentions(question)), terms(question), self._record.copy()

        def counts(row: int) -> bool:
            return origin is None or not pool.is_own(row, asked, origin)

        uses = {each.key: [use for use in self._uses[each.key] if counts(use.row)] for each in found}
        for key, others in uses.items():
            if len(others) < len(self._uses[key]):
                record.subtract(_agreement(self._uses[key]))
                record.update(_agreement(others))
        known = [each for each in found if any(use.place for use in uses[each.key])]
        for each in known:
            # An unknown word before it, such as "via" or "ohne", may give it another role.
            is_usual = any(map(counts, self._rows_after.get(each.before, ())))
            if not is_usual or _is_inside(each, known) or _is_in_doubt(each, question):
                continue
            for labels, places in _by_labels(uses[each.key]).items():
                [(place, count)] = places.most_common(1)
                if place and count >= _AGREEING * places.total() and _is_reliable(place, record):
                    yield Phrase(
                        text=question[each.start : each.end], path=place[0], is_listed=place[1], labels=labels
                    )

    def _mentions(self, text: str) -> Iterator[_Mention]:
        tokens = list(_TOKEN.finditer(text))
        folded = ["", *(each[0].casefold() for each in tokens)]
        for first, token in enumerate(tokens):
            for last in range(first, min(first + _LONGEST, len(tokens))):
                if (key := tuple(folded[first + 1 : last + 2])) in self._uses:
                    yield _Mention(key, token.start(), tokens[last].end(), folded[first])


_built: WeakKeyDictionary[Pool, tuple[Grounding, Gazetteer]] = WeakKeyDictionary()


def phrases_in(question: str, pool: Pool, grounding: Grounding, origin: str | None) -> tuple[Phrase, ...]:
    """A gazetteer is built once, since a search tries many policies with one pool."""
    if (known := _built.get(pool)) is None or known[0] != grounding:
        known = _built[pool] = grounding, Gazetteer(pool, grounding)
    return tuple(known[1].find(pool, question, origin))


def _places(grounding: Grounding, tool: str, fields: dict[str, object]) -> dict[_Key, _Place | None]:
    """Nothing tells which of a list's objects a phrase belongs to."""
    return {
        tuple(_TOKEN.findall(text.casefold())): None
        if ITEM in path
        else (path, isinstance(holder[path[-1]], list))
        for path, holder, text in grounding.values(tool, fields)
    }


def _by_labels(uses: Sequence[_Use]) -> dict[tuple[str, ...], Counter[_Place | None]]:
    places = defaultdict[tuple[str, ...], Counter[_Place | None]](Counter)
    for each in uses:
        places[each.labels][each.place] += 1
    return places


def _agreement(uses: Sequence[_Use]) -> Counter[tuple[_Place, bool]]:
    """For each field of one phrase, how often another example with the phrase agrees, and how often not."""
    record: dict[tuple[_Place, bool], float] = defaultdict(float)
    for places in _by_labels(uses).values():
        for place, count in places.items():
            if place and (total := places.total()) > 1:
                record[place, True] += count / total * (count - 1) / (total - 1)
                record[place, False] += count / total * (total - count) / (total - 1)
    return Counter(record)


def _is_reliable(place: _Place, record: Counter[tuple[_Place, bool]]) -> bool:
    agreeing, others = record[place, True], record[place, False]
    return agreeing + _DOUBT / 2 >= _RELIABLE * (agreeing + others + _DOUBT)


def _is_inside(mention: _Mention, others: Sequence[_Mention]) -> bool:
    return any(each != mention and each.start <= mention.start and mention.end <= each.end for each in others)


def _is_in_doubt(mention: _Mention, question: str) -> bool:
    """Whether it may be denied, or be the start of a longer name."""
    before, after = question[: mention.start][-_NEARBY:], question[mention.end :][:_NEARBY]
    goes_on = question[mention.start].isupper() and re.match(" [A-Z][a-z]", after)
    return bool(goes_on or DENIAL.search(around := f"{before} {after}") or _WITHDRAWAL.search(around))
