"""What every reward offers."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from langchain_adareason.errors import takes_keywords
from langchain_adareason.tasks.example import Example

RIGHT = 0.9
"""The least score of a right answer."""


@takes_keywords('Grade(score=1.0, feedback="...")')
@dataclass(frozen=True, slots=True, kw_only=True)
class Grade:
    """A reward's judgement of one output."""

    score: float
    """The score runs from 0 (wrong) to 1 (right)."""
    readable: bool = True
    """This is false where no answer could be found in the output, which then scores 0."""
    answer: str | None = None
    """The answer that was read, in a form that can be compared between outputs."""
    feedback: str = ""
    """What is wrong with the output, in words. The model that rewrites a prompt reads it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Trajectory:
    """A whole run of a program. A reward function, or a `grade` method, gets it by having a `trajectory` argument."""

    output: Any
    """What the program returned, unchanged: an agent's state, with its `messages`."""
    context: Sequence[str] = ()
    """What it had to go on besides the example: retrieved passages, tools' results, and other text that it sent."""


class Reward(ABC):
    """Scores a program's output against an example. Called from several threads at once."""

    calls_per_grade: int = 0
    """Model calls that one grade takes from the budget."""

    @property
    def name(self) -> str:
        """Names the reward and its settings. A run is resumed only under the same name."""
        return type(self).__name__

    @property
    def reads_trajectory(self) -> bool:
        """Whether `grade` is to be given `trajectory=` too."""
        return "trajectory" in inspect.signature(self.grade).parameters

    def prepare(self, examples: Sequence[Example]) -> Self:  # noqa: ARG002
        """Return a reward ready for these examples, or raise `UsageError`, before any call is paid for."""
        return self

    @abstractmethod
    def grade(self, output: Any, example: Example) -> Grade:
        """Score `output`: text, or a structured object such as a pydantic model or a dict.

        Where the example has `tool_calls`, it is the program's whole output.
        """
