"""The user's own prompt on the command line: as code, as a system message, or as a tuned policy recorded it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from langchain_core.messages import SystemMessage
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder

from langchain_adareason import stored
from langchain_adareason.errors import UsageError
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.policy.description import unknown_parts
from langchain_adareason.policy.policy import Policy
from langchain_adareason.prompting.template import BARE
from langchain_adareason.runs.inputs import WITH_CONTEXT, ProgramFactory
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files.formats import decoded


@dataclass(frozen=True, slots=True)
class ChatProgram:
    """A system message, sent as it is, and a template for the question's message."""

    system: str
    template: str = BARE
    takes_turns: bool = False

    def __call__(self, llm: AnyRunnable) -> AnyRunnable:
        system = [SystemMessage(self.system)] if self.system else []
        tags = [WITH_CONTEXT] if self.template == BARE else None
        turns: list[Any] = [("human", self.template)]
        if self.takes_turns:
            turns = [MessagesPlaceholder("messages")] if tags else [MessagesPlaceholder("history"), *turns]
        return ChatPromptTemplate([*system, *turns], tags=tags) | llm

    @classmethod
    def read(cls, path: Path) -> Self:
        """With the system message in a text file."""
        with stored.opening("the system message", path):
            if not (text := decoded(path).strip()):
                raise UsageError("it is empty.")
        return cls(text)

    @classmethod
    def recorded_in(cls, policies: Mapping[str, Policy]) -> Self | None:
        """The prompt that these named policies were tuned on. None for the bare question."""
        programs = set()
        for name, tuned in policies.items():
            layout, *others = (site.layout for site in tuned.sites)
            if obstacles := [f"it has {len(tuned.sites)} prompts"] if others else unknown_parts(layout):
                raise UsageError(
                    f"{name} needs the program that it was tuned on, since {' and '.join(obstacles)}. "
                    "Give it as --program MODULE:NAME."
                )
            programs.add(cls(layout.system or "", layout.template or BARE))
        if len(programs) > 1:
            raise UsageError(
                f"{' and '.join(policies)} were tuned on different prompts. Give the one to compare them on, "
                "as --program, --system or --system-file."
            )
        return next(iter(programs - {cls("")}), None)


def fitted(program: ProgramFactory | None, examples: Iterable[Example]) -> ProgramFactory | None:
    """A `ChatProgram` that takes whole conversations, if the examples are such. Any other program as it is."""
    if isinstance(program, ChatProgram) and any(each.history or each.has_media for each in examples):
        return replace(program, takes_turns=True)
    return program


def assigned(assignments: Sequence[str] | None, usage: str) -> dict[str, str]:
    """The values of an option that is given as NAME=VALUE."""
    if malformed := [each for each in assignments or () if "=" not in each]:
        raise UsageError(f"Give {usage}, not {malformed[0]!r:.60}.")
    return dict(each.split("=", 1) for each in assignments or ())
