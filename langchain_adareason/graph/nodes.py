"""The graph's nodes. Each opens the run, has it take one step, and says which node is next."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from langgraph.config import get_stream_writer
from langgraph.constants import END

from langchain_adareason.errors import RunStoppedError
from langchain_adareason.graph.run import Run
from langchain_adareason.graph.sources import FromInput, Given, Opened
from langchain_adareason.graph.state import Node, State
from langchain_adareason.graph.threads import ask_person


@dataclass(frozen=True)
class Nodes:
    """The functions behind one compiled graph."""

    source: Given | FromInput

    def prepare(self, state: dict[str, Any]) -> State:
        """Check the input, and find its run or begin one."""
        run, form = self.source.begin(state)
        for warning in () if run.has_result else self.source.preset.estimate(run.setup).warnings:
            warnings.warn(warning, stacklevel=1)
            get_stream_writer()({"node": "prepare", "round": 0, "calls": 0, "warning": warning})
        first = "verifier" if run.has_result else "confirm" if form and form.confirm else run.next
        progress = {**run.progress, "run_id": run.session.run_id, "next": first}
        cleared: Any = {name: [] for name in ("failures", "candidates", "changes") if state.get(name)}
        return {**cleared, **run.no_output, "progress": progress, "finished": False, "report": {}}  # type: ignore[typeddict-item]

    def confirm(self, state: State) -> State:
        """Show what the run would cost, before any call."""
        with self._opened(state, "confirm") as (run, _):
            estimate = self.source.preset.estimate(run.setup)
        is_accepted = _accepts({"summary": str(estimate), "estimate": estimate.model_dump()})
        return _on_to("generator", state) if is_accepted else _ended(state)

    def step(self, node: Node, state: State) -> State:
        """The generator, the discriminator, the proposer, the modifier, or the review of a change."""
        with self._opened(state, node) as (run, _):
            # Steps that another release or processor takes again may end elsewhere. The run knows where.
            changed = run.take(node) if run.next == node else {}
            run.announce({"changes": changed.get("changes", [])[len(state.get("changes", [])) :]})
            return {**changed, "progress": _progress(run, state, run.next)}

    def verifier(self, state: State) -> State:
        with self._opened(state, "verifier") as opened:
            run, form = opened
            report = (result := run.verifier()).report
            run.announce({"verdict": report.verdict})
            found: State = {
                "progress": _progress(run, state, "review"),
                "report": {
                    "summary": str(report),
                    **report.model_dump(mode="json", exclude={"pairs", "history"}),
                },
            }
            # An untouched call needs nobody's approval.
            is_reviewed = form and form.reviews_result and not report.is_withheld
            return found if is_reviewed else found | self._deliver(opened, result, found)

    def review(self, state: State) -> State:
        """Of one change or, after the verdict, of the result. That takes no edit, which no verdict would cover."""
        if not (report := state.get("report")):
            return self.step("review", state)
        if not _accepts({name: report[name] for name in ("summary", "verdict", "sites")}):
            return _ended(state)
        with self._opened(state, "review") as opened:
            return self._deliver(opened, opened.run.result(), state)

    def _deliver(self, opened: Opened, result: Any, state: State) -> State:
        run, form = opened
        if form and (path := form.destination(self.source.folder)):
            form.save(run, result, path)
        return {**run.output(result), **_ended(state)}

    @contextmanager
    def _opened(self, state: State, node: str) -> Iterator[Opened]:
        with self.source.opened(state["progress"]) as opened:
            run, write = opened.run, get_stream_writer()
            run.announce = lambda event: write(
                {"node": node, "round": run.round, "calls": run.calls, **event}
            )
            try:
                yield opened
            except RunStoppedError as error:
                raise run.stopped_by(error) from error.__cause__


def _progress(run: Run[Any], state: State, node: str) -> dict[str, Any]:
    return {**run.progress, "run_id": state["progress"]["run_id"], "next": node}


def _on_to(node: str, state: State) -> State:
    return {"progress": {**state["progress"], "next": node}}


def _ended(state: State) -> State:
    return {**_on_to(END, state), "finished": True}


def _accepts(question: dict[str, Any]) -> bool:
    def objection(answer: Any) -> str | None:
        return None if answer in ("accept", "reject") else f"{answer!r:.80} is no answer."

    return bool(ask_person({**question, "how": 'Resume with "accept" or "reject".'}, objection) == "accept")
