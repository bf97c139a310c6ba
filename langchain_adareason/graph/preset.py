"""A preset: one method's way through the graph."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from langchain_adareason.graph.run import Run
from langchain_adareason.graph.setup import Setup
from langchain_adareason.graph.threads import resumed_session
from langchain_adareason.runs.estimate import Estimate
from langchain_adareason.runs.journal import Journal
from langchain_adareason.runs.session import Session

_Setup = TypeVar("_Setup", bound=Setup)


@dataclass(frozen=True, kw_only=True)
class Preset(Generic[_Setup]):
    """Opening a run and resuming one are the same for all."""

    name: str
    setup: type[_Setup]
    estimate: Callable[[_Setup], Estimate]
    begin: Callable[[_Setup, Session], Run[Any]]
    edges: Mapping[str, tuple[str, ...]]
    """The nodes that may follow each node, for the drawing."""

    def open(self, setup: _Setup, journal: Journal, thread: str = "run") -> Run[Any]:
        """An earlier run of these arguments whose trials still hold, or else a new one."""
        setup, identities = setup.as_in(journal, thread)
        return self._on(setup, Session.find(setup.task, journal, identities, setup.baseline_trials, thread))

    def resume(self, setup: _Setup, journal: Journal, run_id: str) -> Run[Any]:
        """The run that another process began."""
        setup, identities = setup.as_in(journal, journal.section(run_id).get("thread"))
        return self._on(
            setup, resumed_session(setup.task, journal, run_id, identities[0], setup.baseline_trials)
        )

    def _on(self, setup: _Setup, session: Session) -> Run[Any]:
        # The examples keep the order that they first had.
        return self.begin(replace(setup, task=session.task), session)
