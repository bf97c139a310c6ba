"""A run that makes a policy."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from threadpoolctl import ThreadpoolController

from langchain_adareason.digest import digest
from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.graph.report import PolicyReport
from langchain_adareason.graph.result import PolicyRun, StoredRun, save_result
from langchain_adareason.graph.run import Run
from langchain_adareason.graph.setup import Setup
from langchain_adareason.graph.state import Node, Output, State
from langchain_adareason.graph.threads import ask_person
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.session import Session

_Report = TypeVar("_Report", bound=PolicyReport)


class PolicySearch(Run[PolicyRun[_Report]]):
    """Its steps follow from the journal's facts and a person's answers.

    So another process comes to a checkpoint by taking the steps again, at no call.
    """

    no_output: ClassVar[Output] = {"policy": None}
    lives_in_checkpoints = False
    stored: type[StoredRun[_Report]]

    def __init__(self, setup: Setup, session: Session) -> None:
        super().__init__(setup, session)
        if (
            not (held := setup.further_questions).keys()
            <= (listed := session.journal.get("questions")).keys()
        ):
            session.journal.put("questions", held | listed)
        self.rounds_begun = 0
        self.reviews_changes = False
        self._steps = 0
        self._answers: dict[str, Any] = {}
        self._known_answers: Mapping[str, Any] = {}

    @abstractmethod
    def conclude(self) -> tuple[_Report, Policy]:
        """The report, and what was learned."""

    def view(self, node: Node) -> State:  # noqa: ARG002
        """What a person who watches should see after this node."""
        return {}

    def out_of_budget(self, error: BudgetExceededError) -> Node:  # noqa: ARG002
        return "verifier"

    def take(self, node: Node) -> State:
        # Small matrices gain nothing from threads, and one thread gives the same sums everywhere.
        with self._threads.limit(limits=1, user_api="blas"):
            try:
                self.next = getattr(self, node)()
            except BudgetExceededError as error:
                self.next = self.out_of_budget(error)
        self._steps += 1
        return self.view(node)

    def go_to(self, progress: Mapping[str, Any]) -> bool:
        steps, self._known_answers = progress.get("step", 0), progress.get("answers", {})
        if self._steps > steps or any(self._known_answers.get(k) != v for k, v in self._answers.items()):
            return False
        while self._steps < steps and self.next != "verifier":
            self.take(self.next)
        return True

    @property
    def progress(self) -> dict[str, Any]:
        return {"step": self._steps, "round": self.round, "answers": dict(self._answers)}

    @property
    def round(self) -> int:
        return self.rounds_begun

    def ask(self, about: object, question: dict[str, Any], objection: Callable[[Any], str | None]) -> Any:
        """Pause for a person's answer `about` a change, unless the checkpoint holds it."""
        key = digest([self.round, about])
        answer = self._known_answers[key] if key in self._known_answers else ask_person(question, objection)
        self._answers[key] = answer
        return answer

    def key(self, name: str) -> str:
        """Name a fact in the journal that would be another after a person's rejection or edit."""
        changed = {key: answer for key, answer in self._answers.items() if answer != "accept"}
        return f"{name} after {digest(changed)}" if changed else name

    @property
    def has_result(self) -> bool:
        return self.session.journal.get(self._result_key) is not None

    def verifier(self) -> PolicyRun[_Report]:
        def conclude() -> StoredRun[_Report]:
            while self.next != "verifier":
                self.take(self.next)
            with self._threads.limit(limits=1, user_api="blas"):
                report, learned = self.conclude()
            return self.stored(report=report, learned=learned.packed())

        found = self.session.journal.fact(self._result_key, self.stored, conclude)
        learned = Policy.load(found.learned, embeddings=self.setup.embeddings)
        found.report.is_withheld |= found.is_hopeless
        return PolicyRun(
            self.baseline_of(learned) if found.report.is_withheld else learned, found.report, learned
        )

    @abstractmethod
    def baseline_of(self, learned: Policy) -> Policy:
        """What is handed back in place of a policy that is withheld."""

    def result(self) -> PolicyRun[_Report]:
        return self.verifier()

    def output(self, result: PolicyRun[_Report]) -> Output:
        return {"policy": result.policy.packed()}

    def save(self, result: PolicyRun[_Report], folder: str | Path) -> None:
        save_result(result, folder)

    @property
    def _result_key(self) -> str:
        """Another margin takes the verdict anew, on the same trials."""
        return self.key(f"result at {float(self.setup.task.options['margin'])}")

    @cached_property
    def _threads(self) -> ThreadpoolController:
        return ThreadpoolController()
