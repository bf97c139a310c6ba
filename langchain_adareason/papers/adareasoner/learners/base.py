"""The ask/tell interface between training and a learner."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from langchain_adareason.policy.actions.action import Action
from langchain_adareason.policy.actions.selectors import Selector
from langchain_adareason.runs.outcome import Outcome


class Suggestion(NamedTuple):
    """An action to try on a training question."""

    question: int
    """An index into the learner's `Questions`."""
    action: Action


Results = Sequence[tuple[Suggestion, Outcome]]


class Learner(Protocol):
    """Proposes trials and learns from their outcomes. Its choices depend only on its seed and what it is told."""

    def ask(self, count: int, available: Sequence[int], progress: float) -> list[Suggestion]:
        """Up to `count` trials on the `available` questions, `progress` of the way through the budget."""

    def tell(self, asked: Results, checked: Results) -> None:
        """Learn from a wave, which may not be the one last asked for, and perhaps from the verdict's trials."""

    def selector(self) -> Selector:
        """What has been learned so far, frozen."""
