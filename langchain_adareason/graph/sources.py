"""Where the graph gets a run: from its caller's input, or from a function that has opened it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from langgraph.errors import GraphInterrupt
from langgraph.runtime import get_runtime
from pydantic import BaseModel

from langchain_adareason.graph.folder import Folder
from langchain_adareason.graph.forms import RunForm
from langchain_adareason.graph.preset import Preset
from langchain_adareason.graph.run import Run
from langchain_adareason.graph.setup import Setup
from langchain_adareason.graph.threads import GraphRuns, recorded_input, thread_name
from langchain_adareason.runs.migrations import upgrade_graph_run
from langchain_adareason.tasks.splits import as_examples


class Opened(NamedTuple):
    """A run, with the form that began it, if one did."""

    run: Run[Any]
    form: RunForm | None = None


@dataclass
class Given:
    """The one run of a function such as `tune`, whose examples never enter the state."""

    preset: Preset[Any]
    run: Run[Any]
    folder: Folder = field(default_factory=Folder)

    def begin(self, _: Mapping[str, Any]) -> Opened:
        return Opened(self.run)

    @contextmanager
    def opened(self, progress: Mapping[str, Any]) -> Iterator[Opened]:
        self.run.go_to(progress)
        yield Opened(self.run)


@dataclass
class FromInput:
    """The runs that a graph's callers begin with a form, and that any process may go on with."""

    preset: Preset[Any]
    form: type[RunForm]
    context: type[BaseModel]
    """Names the models that a caller may choose."""
    options: Mapping[str, Any]
    """Those that the graph was built with, and its `model`."""
    folder: Folder
    runs: GraphRuns[Opened]

    def begin(self, state: Mapping[str, Any]) -> Opened:
        """Check the input, and move it from the state into the journal."""
        form, examples, tests = self.form.read(
            state, self.folder, has_demo=isinstance(self.options["model"], str)
        )
        form.destination(self.folder)
        record = {
            **form.recorded(self.folder),
            "models": self.context.model_validate(get_runtime().context or {}).model_dump(),
            "training": examples and as_examples(examples),
            "held_out": as_examples(tests, "test_examples") if tests else [],
        }
        setup, journal, thread = self._setup(form, record), self.runs.journal(), thread_name()
        if earlier := state.get("progress"):
            upgrade_graph_run(journal, earlier["run_id"], thread)
        # The same input on the same thread finds its run again, and pays for nothing twice.
        form.prepare(run := self.preset.open(setup, journal, thread))
        run.session.journal.put("run", record)
        self.runs.keep_open(run.session.run_id, opened := Opened(run, form))
        return opened

    @contextmanager
    def opened(self, progress: Mapping[str, Any]) -> Iterator[Opened]:
        """The run, as it stood at a checkpoint. One whose step fails is opened anew the next time."""
        opened = self.runs.take(run_id := progress["run_id"])
        if opened:
            opened.run.session.reopen()  # Another process may have taken steps in between.
        if opened is None or not opened.run.go_to(progress):
            opened = self._resume(run_id)
            opened.run.go_to(progress)
        try:
            yield opened
        except GraphInterrupt:
            self.runs.keep_open(run_id, opened)
            raise
        self.runs.keep_open(run_id, opened)

    def _resume(self, run_id: str) -> Opened:
        record = recorded_input(journal := self.runs.journal(), run_id)
        setup = self._setup(form := self.form.model_validate(record["form"]), record)
        # Earlier formats recorded the examples after any repeats were left out, and the note that said so.
        setup = replace(setup, task=replace(setup.task, notes=record.get("notes", setup.task.notes)))
        form.prepare(run := self.preset.resume(setup, journal, run_id))
        return Opened(run, form)

    def _setup(self, form: RunForm, record: Mapping[str, Any]) -> Setup:
        given = dict(self.options)
        for role, name in record["models"].items():
            if isinstance(name, dict):
                given[role] = {**(given[role] or {}), **self.folder.models(name)}
            elif name:
                given[role] = self.folder.model(name)
        options = form.arguments(given, record) | {"test_examples": record["held_out"] or None}
        setup: Setup = self.preset.setup.of(options.pop("model"), record["training"], options)
        return setup
