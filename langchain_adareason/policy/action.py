"""One way of asking a question."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from string import Formatter
from typing import Any

from langchain_adareason.digest import digest

QUESTION = "question"
ANSWER_FORM = "answer_form"
PROCEDURES = {"attempts": 1, "samples": 1, "worked_examples": 0}
"""Settings that the wrapper carries out itself, each with the value that turns it off."""


@dataclass(frozen=True)
class Action:
    """A template for the last human message, with settings."""

    template: str = "{question}"
    """A format string over `question` and, optionally, `answer_form`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Model arguments and `PROCEDURES`."""
    preset: str | None = None
    """Its name, if it stands alone in its space."""
    cell: Mapping[str, str] = field(default_factory=dict)
    """Otherwise, the label of its value on each axis."""

    @cached_property
    def name(self) -> str:
        """Unique within its space."""
        return self.preset or ", ".join(f"{axis}={label}" for axis, label in self.cell.items())

    @cached_property
    def fingerprint(self) -> str:
        """Equal for actions that send the same requests."""
        return digest([self.template, dict(self.settings)])

    @property
    def model_arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if name not in PROCEDURES}

    def procedure(self, name: str) -> int:
        return int(self.settings.get(name, PROCEDURES[name]))

    @property
    def needs_form(self) -> bool:
        """Whether it names the answer's form, or reads replies."""
        reads = self.procedure("attempts") > 1 or self.procedure("samples") > 1
        return reads or ANSWER_FORM in placeholders(self.template)

    def around(self, question: str, answer_form: str) -> tuple[str, str]:
        """The text that goes before the question, and the text that goes after it."""
        sides = [""]
        for literal, name, _, _ in Formatter().parse(self.template):
            sides[-1] += literal
            if name == QUESTION and len(sides) == 1:
                sides.append("")
            elif name:
                sides[-1] += question if name == QUESTION else answer_form
        return sides[0], sides[1]


def placeholders(template: str) -> set[str]:
    """The names in a format string. Raises `ValueError` unless each is a plain name."""
    fields = [(name, spec, kind) for _, name, spec, kind in Formatter().parse(template) if name is not None]
    if any(spec or kind or not name.isidentifier() for name, spec, kind in fields):
        raise ValueError("placeholders must be plain names; write a literal brace twice, as in {{ and }}")
    return {name for name, _, _ in fields}


def escaped(text: str) -> str:
    """`text` as a format string that gives it back unchanged."""
    return text.replace("{", "{{").replace("}", "}}")
