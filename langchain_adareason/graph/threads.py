"""The steps of a checkpointed run, which different processes may take."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar
from uuid import uuid4

from langgraph.config import get_config
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import get_runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.graph.stores import store_beside
from langchain_adareason.runs.journal import Journal
from langchain_adareason.runs.migrations import upgrade_graph_run
from langchain_adareason.runs.program import Trial
from langchain_adareason.runs.session import Session
from langchain_adareason.runs.task import Task
from langchain_adareason.tasks.example import Example

Graph = CompiledStateGraph[Any, Any, Any, Any]
_Run = TypeVar("_Run")
_MOST_OPEN = 16


class GraphRuns(Generic[_Run]):
    """Where one graph keeps its runs, and the latest few that this process has open."""

    def __init__(self, checkpointer: Any) -> None:
        self._checkpointer = checkpointer
        self._memory = InMemoryStore()
        self._open: dict[str, _Run] = {}
        self._lock = threading.Lock()

    def journal(self) -> Journal:
        """In the running graph's store, or else beside its checkpoints."""
        beside = self._checkpointer
        return Journal(get_runtime().store or (store_beside(beside) if beside else self._memory))

    def take(self, run_id: str) -> _Run | None:
        """Remove the run, for a step that would leave it unusable if it failed."""
        with self._lock:
            return self._open.pop(run_id, None)

    def keep_open(self, run_id: str, run: _Run) -> None:
        with self._lock:
            self._open = dict([*self._open.items(), (run_id, run)][-_MOST_OPEN:])


def thread_name() -> str:
    """The running graph's thread. Without one, a name that no other run has."""
    return str(get_config().get("configurable", {}).get("thread_id") or uuid4().hex)


def ask_person(question: dict[str, Any], apply: Callable[[Any], str | None]) -> Any:
    """Pause until `apply` has no objection to the answer. An error would be replayed on every resume."""
    while problem := apply(answer := interrupt(question)):
        question = {**question, "error": problem}
    return answer


def recorded_input(journal: Journal, run_id: str) -> dict[str, Any]:
    """What a graph's first node recorded as "run", with its `training` and `held_out` examples."""
    upgrade_graph_run(journal, run_id, thread_name())
    if (record := journal.section(run_id).get("run")) is None:
        raise UsageError("This run's journal is not in the graph's store. Resume it with the same store.")
    if "settings" in record:  # As adv-CoT's graph wrote it in formats 1 and 2.
        saving = {"reward": record["reward"], "save_to": journal.section(run_id).get("save to")}
        record["form"] = record["settings"] | saving
    return {**record, **{part: [Example(**row) for row in record[part]] for part in ("training", "held_out")}}


def resumed_session(
    task: Task, journal: Journal, run_id: str, identity: Mapping[str, Any], baseline: Sequence[Trial] = ()
) -> Session:
    """Open a run that another process began. Its checkpoints cannot follow a change, as a folder's run can."""
    before = journal.section(run_id).get("identity")
    changes = [name for name, value in identity.items() if digest(value) != digest(before.get(name, value))]
    session = Session(task, journal, run_id)
    if not changes and (example := session.first_change(baseline)):
        changes = [f"program or reward, as example {example.label} shows"]
    if changes:
        raise UsageError(
            f"This run was started with a different {'; '.join(changes)}. Restore that to resume it, or give "
            "the thread its input again: that starts a new run, which reuses what it can."
        )
    return session
