"""Telling whether a written instruction quotes an example, whose text is one user's and may be hostile."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from langchain_adareason.prompting.sites import sentences
from langchain_adareason.tasks.detectors import DATE_OR_AMOUNT
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.privacy import private_values, redacted
from langchain_adareason.tasks.reading.words import words

_LONG_RUN = 6
_WHOLE_SENTENCE = 3
_REWORDED = 0.8
"""Of a sentence's words, in any order."""
_FIRST_UNSPACED_LETTER = "\u0e00"
_LINK = re.compile(r"(?i)(?:https?://|www\.)[^\s\"'<>)]*\w|[\w-]+\.(?:example|test)\b")
_LONG_NUMBER = re.compile(r"(?<![\d.])\d(?:-?\d){5,}(?<!00)(?!\d)")


def texts_of(examples: Iterable[Example]) -> list[str]:
    """All that the people behind the examples wrote, or that was filled in about them."""
    return [
        text
        for each in examples
        for text in (each.text, *(turn.text for turn in each.history), *map(str, each.variables.values()))
    ]


class Quotable:
    """One text of an example, which is read at most once however many instructions are checked against it."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def is_private(self) -> bool:
        return bool(private_values(self.text))

    @cached_property
    def spaced(self) -> str:
        return _spaced(words(self.text))

    @cached_property
    def runs(self) -> dict[str, set[str]]:
        """Its whole sentences, each with its words."""
        found = map(words, sentences(self.text))
        return {_spaced(each): set(each) for each in found if _length(each) >= _WHOLE_SENTENCE}


class Quotes:
    """What may not be taken from `examples`. All that stands in `own`, the user's text and labels, may."""

    def __init__(self, examples: Sequence[str | Quotable], own: Collection[str]) -> None:
        self._examples = [Quotable(each) if isinstance(each, str) else each for each in examples]
        self._own = "\n".join(own)
        self._keep = [*own]
        self._own_words = _spaced(words(self._own))

    def fault(self, text: str) -> str | None:
        """What `text` takes from an example, if anything."""
        if self._has_private_value(text):
            return "it holds a private value"
        return "it quotes a training question" if self._has_words(text) else None

    def _has_private_value(self, text: str) -> bool:
        # A stand-in is in no example, and a number that several share is a code.
        numbers = (each for each in _LONG_NUMBER.findall(text) if not DATE_OR_AMOUNT.match(each))
        rare = [each for each in numbers if sum(each in example.text for example in self._examples) <= 1]
        if any(each not in self._own for each in [*rare, *_LINK.findall(text)]):
            return True
        # Beside the examples, a value is known in any format, and so are its parts.
        keep = [*self._keep, *re.findall(r"\w[\w.-]*\w", self._own)]
        return redacted({"examples": [*self._private], "text": text}, keep=keep)["text"] != text

    def _has_words(self, text: str) -> bool:
        written = words(text)
        ours = [each for each in map(words, sentences(text)) if _spaced(each) not in self._own_words]
        runs = [*_long_runs(written), *(each for each in ours if _length(each) >= _WHOLE_SENTENCE)]
        if any(run in self._all_words and run not in self._own_words for run in map(_spaced, runs)):
            return True
        whole, bags = _spaced(written), list(map(set, ours))
        return any(
            run in whole
            or (_length(bag) >= _LONG_RUN and any(len(bag & each) >= _REWORDED * len(bag) for each in bags))
            for run, bag in self._sentences.items()
        )

    @cached_property
    def _private(self) -> list[str]:
        return list(dict.fromkeys(each.text for each in self._examples if each.is_private))

    @cached_property
    def _all_words(self) -> str:
        return "\n".join(dict.fromkeys(each.spaced for each in self._examples))

    @cached_property
    def _sentences(self) -> dict[str, set[str]]:
        found = (item for each in self._examples for item in each.runs.items())
        return {run: bag for run, bag in found if run not in self._own_words}


def _long_runs(written: Sequence[str]) -> Iterator[Sequence[str]]:
    for start in range(len(written)):
        runs = (written[start:end] for end in range(start + _LONG_RUN, len(written) + 1))
        if run := next((each for each in runs if _length(each) >= _LONG_RUN), None):
            yield run


def _length(found: Collection[str]) -> float:
    """In a script without spaces each character comes as a word, and counts as half of one."""
    return sum(0.5 if len(each) == 1 and each >= _FIRST_UNSPACED_LETTER else 1 for each in found)


def _spaced(found: Sequence[str]) -> str:
    return f" {' '.join(found)} "
