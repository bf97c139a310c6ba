"""What tells that a record or a text is of an example that is to be erased."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from langchain_adareason.policy.features.pool import public_terms

ERASED = "(erased)"
_TELLING = 12
"""In characters. A shorter question, such as "Yes", also stands in texts that have nothing to do with it."""


@dataclass
class Traces:
    """Of the examples with these `ids`."""

    ids: set[str]
    found: set[str] = field(default_factory=set)
    """The ids that something in the folder has."""
    twins: set[str] = field(default_factory=set)
    """The ids under which they are stored, where a run took them for repeats of those."""
    digests: set[str] = field(default_factory=set)
    questions: set[str] = field(default_factory=set)
    """As they were given, and as they are stored."""

    @property
    def names(self) -> set[str]:
        return self.ids | self.twins

    def note(self, name: str, question: str, digest: str | None = None) -> None:
        self.found.add(name)
        self.questions.add(question)
        self.digests |= {digest} if digest else set()

    def is_question(self, text: str) -> bool:
        """Also where its private values have stand-ins."""
        words = public_terms(text)
        return any(text == each or (words and words == public_terms(each)) for each in self.questions)

    def is_in(self, value: Any) -> bool:
        """Whether any text in this JSON value holds one of the questions."""
        return any(map(self._holds, _texts(value)))

    def scrubbed(self, value: Any) -> Any:
        """This JSON value, with each such text erased."""
        if isinstance(value, dict):
            return {key: self.scrubbed(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self.scrubbed, value))
        return ERASED if isinstance(value, str) and self._holds(value) else value

    def _holds(self, text: str) -> bool:
        telling = [each for each in self.questions if len(each) >= _TELLING]
        return any(
            each in text and re.search(rf"(?<![0-9A-Za-z]){re.escape(each)}(?![0-9A-Za-z])", text)
            for each in telling
        )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
