"""A run in progress: what a preset does at each of the five nodes."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from langchain_adareason.errors import RunInterrupted, RunStoppedError, UsageError
from langchain_adareason.graph.report import Report
from langchain_adareason.graph.setup import Setup
from langchain_adareason.graph.state import Node, Output, State
from langchain_adareason.runs.session import Session
from langchain_adareason.runs.views.page import has_report


class Result(Protocol):
    """What a preset's function returns."""

    @property
    def report(self) -> Report: ...


_Result = TypeVar("_Result", bound=Result)


class Run(ABC, Generic[_Result]):
    """Each node does one step, and says which node is next."""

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
