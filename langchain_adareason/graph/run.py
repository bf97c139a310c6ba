"""A run in progress: what a preset does at each of the five nodes."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from langchain_adareason.digest import digest
from langchain_adareason.errors import BudgetExceededError, RunInterrupted, RunStoppedError, UsageError
from langchain_adareason.graph.report import PolicyReport, Report
from langchain_adareason.graph.result import PolicyRun, StoredRun, save_result
from langchain_adareason.graph.setup import Setup
from langchain_adareason.graph.state import Node, Output, State
from langchain_adareason.graph.threads import ask_person
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.session import Session
from langchain_adareason.runs.views.page import has_report

Edges = Mapping[str, tuple[str, ...]]


class Result(Protocol):
    """What a preset's function returns."""

    @property
    def report(self) -> Report: ...


_Result = TypeVar("_Result", bound=Result)
_Report = TypeVar("_Report", bound=PolicyReport)


class Run(ABC, Generic[_Result]):
    """Each node does one step, and says which node is next."""

    edges: ClassVar[Edges]
    """The nodes that may follow each node, for the drawing."""
    no_output: ClassVar[Output]
    """Clears what an earlier run left in a thread's state."""
    lives_in_checkpoints: ClassVar[bool]

    next: Node = "generator"

    def __init__(self, setup: Setup, session: Session) -> None:
        self.setup = setup
        self.session = session
        self.announce: Callable[[dict[str, Any]], None] = lambda _: None

    @abstractmethod
    def generator(self) -> Node:
        """Run the program on examples."""

    @abstractmethod
    def discriminator(self) -> Node:
        """Judge what it gave."""

    @abstractmethod
    def proposer(self) -> Node:
        """Say what could be changed."""

    @abstractmethod
    def modifier(self) -> Node:
        """Make the change."""

    @abstractmethod
    def verifier(self) -> _Result:
        """Take the verdict, and decide what is handed back."""

    def review(self) -> Node:
        """Ask a person about a change. A preset that offers this routes here."""
        raise NotImplementedError

    @abstractmethod
    def take(self, node: Node) -> State:
        """Do one step before the verifier's, and return what it changed of the state."""

    @abstractmethod
    def go_to(self, progress: Mapping[str, Any]) -> bool:
        """Come to where a checkpoint stands. False if this object has gone elsewhere, and cannot."""

    @property
    @abstractmethod
    def progress(self) -> dict[str, Any]:
        """All that `go_to` needs."""

    @property
    @abstractmethod
    def round(self) -> int:
        """The number of the round under way."""

    @property
    def calls(self) -> int:
        return self.session.gate.spend.calls

    @property
    def has_result(self) -> bool:
        """Whether the verifier has only to look it up."""
        return False

    @abstractmethod
    def result(self) -> _Result:
        """What the verifier found."""

    @abstractmethod
    def output(self, result: _Result) -> Output:
        """What is handed back, as JSON."""

    @abstractmethod
    def save(self, result: _Result, folder: str | Path) -> None:
        """Leave the result and its report in a folder."""

    @abstractmethod
    def best(self) -> tuple[Any, str | None]:
        """The best so far, and its name in a run's folder if it is worth keeping there."""

    def stopped_by(self, error: BaseException, run_dir: str | Path | None = None) -> BaseException:
        """The error to raise for a stop or a Ctrl-C, with the best so far, of which `run_dir` gets a copy."""
        stop = error if isinstance(error, RunStoppedError) else RunInterrupted()
        # On a full disk, the reason for stopping matters more than this copy.
        with contextlib.suppress(UsageError):
            stop.best, name = self.best()
            if run_dir and name and not has_report(run_dir):
                stop.best.save(Path(run_dir, name))
        return stop


class PolicySearch(Run[PolicyRun[_Report]]):
    """A run that makes a policy. Its steps follow from the journal's facts and a person's answers.

    So another process comes to a checkpoint by taking the steps again, at no call.
    """

    no_output: ClassVar[Output] = {"policy": None}
    lives_in_checkpoints = False
    stored: type[StoredRun[_Report]]

    def __init__(self, setup: Setup, session: Session) -> None:
        super().__init__(setup, session)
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

    def out_of_budget(self) -> Node:
        return "verifier"

    def take(self, node: Node) -> State:
        # Small matrices gain nothing from threads, and one thread gives the same sums everywhere.
        with self._threads.limit(limits=1, user_api="blas"):
            try:
                self.next = getattr(self, node)()
            except BudgetExceededError:
                self.next = self.out_of_budget()
        self._steps += 1
        return self.view(node)

    def go_to(self, progress: Mapping[str, Any]) -> bool:
        steps, self._known_answers = progress.get("step", 0), progress.get("answers", {})
        if self._steps > steps or any(self._known_answers.get(k) != v for k, v in self._answers.items()):
            return False
        self.session.reopen()
        while self._steps < steps and self.next != "verifier":
            self.take(self.next)
        return True

    @property
    def progress(self) -> dict[str, Any]:
        return {"step": self._steps, "round": self.round, "answers": dict(self._answers)}

    @property
    def round(self) -> int:
        return self.rounds_begun

    def ask(self, question: dict[str, Any], objection: Callable[[Any], str | None]) -> Any:
        """A person's answer, which is asked for only once."""
        key = digest([self.round, question["candidate"], question["site"]])
        answer = self._known_answers[key] if key in self._known_answers else ask_person(question, objection)
        self._answers[key] = answer
        return answer

    def key(self, name: str) -> str:
        """Of a fact in the journal that a person's rejection or edit would make another."""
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
