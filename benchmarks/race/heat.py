"""One entrant on one task: what it is given, and what it hands back."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from benchmarks.race.client import Lane
from benchmarks.race.results import Claim
from benchmarks.race.tasks import Inputs, Task

IN_FLIGHT = 32
"""Calls at once. Writing a token costs little more for a full batch than for one call."""
WRITING_TOKENS = 1024
"""The limit on a reply that writes a prompt or judges one. A task's own limit fits only its answers."""

Answerer = Callable[[Sequence[tuple[Inputs, Lane]]], list[str]]
"""Answers each question through its own lane."""


@dataclass(frozen=True, kw_only=True)
class Heat:
    """What an entrant may learn from."""

    task: Task
    calls: int
    lane: Lane
    """For learning."""
    folder: Path
    """For what was learned. It holds the task's text, and so stays outside the repository."""
    environments: Path
    claims: list[Claim] = field(default_factory=list)
    """An entrant that takes a verdict adds it."""

    def answering_with(self, chain: Callable[[BaseChatModel], Runnable[Inputs, str]]) -> Answerer:
        def answer_one(question: tuple[Inputs, Lane]) -> str:
            inputs, lane = question
            return chain(lane.chat_model(self.task.max_tokens)).invoke(inputs)

        def answer(questions: Sequence[tuple[Inputs, Lane]]) -> list[str]:
            with ThreadPoolExecutor(IN_FLIGHT) as pool:
                return list(pool.map(answer_one, questions))

        return answer


@dataclass(frozen=True)
class Entrant:
    """A way to spend the training rows."""

    learn: Callable[[Heat], Answerer]
    is_budgeted: bool = False
    """Whether `Heat.calls` bears on it. If not, one result stands for every budget."""
    only_on: Collection[str] | None = None
    """The tasks that it enters, unless both are asked for by name."""

    def enters(self, task: str) -> bool:
        return self.only_on is None or task in self.only_on
