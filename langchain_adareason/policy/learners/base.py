"""The ask/tell interface between training and a learner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from langchain_adareason.evaluation.outcome import Outcome
from langchain_adareason.policy.action import Action
from langchain_adareason.policy.selectors import Selector


@dataclass(frozen=True, slots=True)
class Trial:
    """An action to try on a training question."""

    question: int
    """An index into the learner's `Questions`."""
    action: Action


class Learner(Protocol):
    """Proposes trials and learns from their outcomes. Its choices depend only on its seed and what it is told."""

    def ask(self, count: int, available: Sequence[int], progress: float) -> list[Trial]:
        """Up to `count` trials on the `available` questions, `progress` of the way through the budget."""

    def tell(self, asked: Sequence[tuple[Trial, Outcome]], checked: Sequence[tuple[Trial, Outcome]]) -> None:
        """Learn from the trials last asked for, and perhaps from those that were run for the verdict."""

    def selector(self) -> Selector:
        """What has been learned so far, frozen."""
