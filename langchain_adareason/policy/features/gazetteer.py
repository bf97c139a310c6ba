"""A gazetteer: the phrases that stored examples extract, each with its field.

It is read from the examples themselves, so it follows their corrections and their erasure.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from langchain_adareason.policy.features.hints import DENIAL
from langchain_adareason.policy.features.pool import Pool, Stored
from langchain_adareason.prompting.grounding import ITEM, FieldPath, Grounding, Term, objects_of
from langchain_adareason.tasks.reading.words import mentions, words

_AGREEING = 0.8
"""Of the examples that have a phrase, so many must put it in one field."""
_WITHDRAWAL = re.compile(r"(?i)\b(?:hold|skip|minus|avoid|remove|drop|exclud|allerg|leave out|free\b)")
_NEARBY = 60
"""How many characters on each side of a phrase may deny it."""


class _Use(NamedTuple):
    origin: str
    kind: tuple[str, tuple[str, ...]]
    """The reply's tool and labels."""
    place: tuple[FieldPath, bool] | None
    """The field that has the phrase, and whether that is a list."""


class Gazetteer:
    """Phrases are compared word for word, without case."""

    def __init__(self, examples: Sequence[Stored], grounding: Grounding) -> None:
        replies = [
            (each, (tool, grounding.labels_of(tool, fields)), grounding.values(tool, fields))
            for each in examples
            for tool, fields in objects_of(each.shown)
        ]
        spellings = {words(text): text for *_, values in replies for _, _, text in values}
        self._phrases = tuple(spellings.values())
        self._uses: defaultdict[int, list[_Use]] = defaultdict(list)
        self._is_english, keys = grounding.is_english, list(spellings)
        for example, kind, values in replies:
            places = {
                words(text): (path, isinstance(holder[path[-1]], list))
                for path, holder, text in values
                if ITEM not in path
            }
            for phrase in {each.option for each in mentions(example.question, self._phrases)}:
                self._uses[phrase].append(_Use(example.origin, kind, places.get(keys[phrase])))

    def find(self, question: str, origin: str | None = None) -> Iterator[Term]:
        """Its terms in a question. The examples of `origin` have no say."""
        for phrase, start, end in mentions(question, self._phrases):
            uses = [each for each in self._uses.get(phrase, ()) if each.origin != origin]
            totals = Counter(each.kind for each in uses)
            around = f"{question[max(0, start - _NEARBY) : start]} {question[end : end + _NEARBY]}"
            is_in_doubt = not self._is_english or bool(DENIAL.search(around) or _WITHDRAWAL.search(around))
            for (kind, place), count in Counter((each.kind, each.place) for each in uses).items():
                if place and count >= _AGREEING * totals[kind]:
                    yield Term(
                        text=question[start:end],
                        path=place[0],
                        is_listed=place[1],
                        labels=kind[1],
                        may_be_denied=is_in_doubt,
                    )


_built: WeakKeyDictionary[Pool, tuple[Grounding, Gazetteer]] = WeakKeyDictionary()


def gazetteer_of(pool: Pool, grounding: Grounding) -> Gazetteer:
    """Built once, since a search tries many policies with one pool."""
    if (known := _built.get(pool)) is None or known[0] != grounding:
        known = _built[pool] = grounding, Gazetteer(pool.examples, grounding)
    return known[1]
