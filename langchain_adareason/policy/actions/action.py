"""One way of asking a question."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from langchain_adareason.digest import digest
from langchain_adareason.prompting.edit import Edit, Procedure
from langchain_adareason.prompting.template import BARE, filled, placeholders, quoted
from langchain_adareason.tasks.forms import AnswerForm

ANSWER_FORM = "answer_form"
PROCEDURES = {"attempts": 1, "samples": 1, "worked_examples": 0}
"""Settings that the wrapper carries out itself, each with the value that turns it off."""


@dataclass(frozen=True)
class Action:
    """A template for the last human message, with settings."""

    template: str = BARE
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
        return self.preset or ", ".join(f"{axis}={label}" for axis, label in self.cell.items()) or "template"

    @cached_property
    def fingerprint(self) -> str:
        """Equal for actions that send the same requests."""
        return digest([self.template, dict(self.settings)])

    @property
    def reference(self) -> str | dict[str, str]:
        """What `ActionSpace.action` finds it by."""
        return self.preset or dict(self.cell)

    @property
    def model_arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if name not in PROCEDURES}

    def procedure(self, name: str) -> int:
        return int(self.settings.get(name, PROCEDURES[name]))

    @property
    def repeats(self) -> bool:
        return self.procedure("attempts") > 1 or self.procedure("samples") > 1

    @property
    def needs_form(self) -> bool:
        """Whether it names the answer's form, or reads replies."""
        return self.repeats or ANSWER_FORM in placeholders(self.template)

    @property
    def needs_reader(self) -> bool:
        """Whether carrying it out takes anything that training learns."""
        return self.needs_form or self.procedure("worked_examples") > 0

    def edit(self, form: AnswerForm | None = None, preamble: str = "") -> Edit:
        """This action for a question whose answer has this `form`, with any text to go first."""
        procedure = None
        if self.repeats:
            samples, attempts = self.procedure("samples"), self.procedure("attempts")
            procedure = Procedure(samples=samples, attempts=attempts, form=form, skips_schemas=True)
        template = filled(self.template, {ANSWER_FORM: form.description if form else "your final answer"})
        return Edit(
            question=quoted(preamble) + template,
            settings=self.model_arguments,
            procedure=procedure,
            needs_question=True,
        )
