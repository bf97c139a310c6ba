"""The nodes of the tuning graph. Each opens the run, does one thing, and says who is next."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import SystemMessage
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langgraph.config import get_stream_writer
from langgraph.runtime import get_runtime

from langchain_adareason.errors import UsageError
from langchain_adareason.graph.embedder import with_embedder
from langchain_adareason.graph.folder import Folder
from langchain_adareason.graph.result import save_result
from langchain_adareason.graph.threads import (
    GraphRuns,
    ask_person,
    recorded_input,
    resumed_session,
    thread_name,
)
from langchain_adareason.models.names import named_model
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.tasks.example import Example, Unlabelled
from langchain_adareason.tasks.rewards.judge import JudgeReward
from langchain_adareason.tasks.splits import as_examples
from langchain_adareason.tuning.estimate import estimate_run
from langchain_adareason.tuning.form import Node, Progress, State, TuningInput, TuningModels
from langchain_adareason.tuning.run import Run
from langchain_adareason.tuning.setup import TuningOptions, TuningSetup

_HOW = 'Resume with "accept" or "reject".'


@dataclass(frozen=True)
class Nodes:
    """The functions behind one compiled graph."""

    model: AnyRunnable | str
    options: dict[str, Any]
    folder: Folder
    runs: GraphRuns[Run]

    def prepare(self, state: dict[str, Any]) -> State:
        """Check the input, and move it from the state into the journal."""
        form, examples, tests = TuningInput.read(state, self.folder, has_demo=isinstance(self.model, str))
        if form.save_to:
            self.folder.path(form.save_to)
        record = {
            "form": form.model_copy(update={"unlabelled": []}),
            "models": TuningModels.model_validate(get_runtime().context or {}),
            "training": examples and as_examples(examples),
            "held_out": as_examples(tests, "test_examples") if tests else [],
            "unlabelled": [each.model_dump() for each in form.questions(self.folder)],
        }
        # The same input on the same thread finds its run again, and pays for nothing twice.
        run = Run.find(self._setup(record), self.runs.journal(), thread_name())
        run.session.journal.put("run", record)
        self.runs.keep_open(run_id := run.session.run_id, run)
        first: Node = "verdict" if run.has_result else "confirm" if form.confirm else "search"
        progress = Progress(run_id=run_id, stages=0, next=first, review=form.review, save_to=form.save_to)
        return {"progress": progress, "finished": False, "policy": None, "report": {}}

    def confirm(self, state: State) -> State:
        """Show what the run would cost, before any call."""
        with self._opened(state) as run:
            estimate = estimate_run(run.setup)
        question = {"summary": str(estimate), "estimate": estimate.model_dump()}
        return _on_to("search", state) if _accepts(question) else _rejected(state)

    def search(self, state: State) -> State:
        """One stage: looking at the untouched program, scoring the best one, or improving on it."""
        done = state["progress"]["stages"]
        with self._opened(state, at_most=done) as run:
            while run.stages_done < done:
                run.advance()
            known = len(run.search.changes)
            if stage := run.advance():
                changes = [change.model_dump() for change in run.search.changes[known:]]
                _announce("search", run, stage=stage, changes=changes)
        return {
            "progress": {**state["progress"], "stages": done + 1, "next": "search" if stage else "verdict"}
        }

    def verdict(self, state: State) -> State:
        with self._opened(state) as run:
            report = run.result().report
        _announce("verdict", run, verdict=report.verdict)
        # An untouched call needs nobody's approval.
        is_reviewed = state["progress"]["review"] and not report.is_withheld
        return {
            **_on_to("review" if is_reviewed else "deliver", state),
            "report": {"summary": str(report), **report.model_dump(mode="json", exclude={"pairs"})},
        }

    def review(self, state: State) -> State:
        """No edit is offered, since the verdict would not cover it."""
        question = {name: state["report"][name] for name in ("summary", "verdict", "sites")}
        return _on_to("deliver", state) if _accepts(question) else _rejected(state)

    def deliver(self, state: State) -> State:
        with self._opened(state) as run:
            result = run.result()
        if name := state["progress"]["save_to"]:
            save_result(result, self.folder.path(name))
        return {**_on_to("__end__", state), "policy": result.policy.packed(), "finished": True}

    @contextmanager
    def _opened(self, state: State, at_most: float = float("inf")) -> Iterator[Run]:
        """The run, with `at_most` so many stages done. A fork from an earlier checkpoint starts it again."""
        run = self.runs.take(run_id := state["progress"]["run_id"])
        if run and run.stages_done <= at_most:
            run.session.reopen()
        else:
            journal = self.runs.journal()
            setup = self._setup(recorded_input(journal, run_id))
            thread = journal.section(run_id).get("thread")
            identities, embeddings = with_embedder(
                setup.identities, setup.embeddings, setup.task, journal, thread
            )
            session = resumed_session(setup.task, journal, run_id, identities[0])
            run = Run(replace(setup, embeddings=embeddings), session)
        yield run
        self.runs.keep_open(run_id, run)

    def _setup(self, record: dict[str, Any]) -> TuningSetup:
        form, names = (
            TuningInput.model_validate(record["form"]),
            TuningModels.model_validate(record["models"]),
        )
        roles = names.model_dump(exclude={"models"})
        given: Any = self.options | {role: self.folder.model(name) for role, name in roles.items() if name}
        model = named_model(given.pop("model", self.model))
        given["proposer"] = given["proposer"] and named_model(given["proposer"])
        others = {alias: named_model(each) for alias, each in (given["models"] or {}).items()}
        given["models"] = others | self.folder.models(names.models)
        if form.system and given["program"]:
            raise UsageError("This graph has a program of its own, so leave `system` empty.")
        if form.system:
            rows = [*record["training"], *record["held_out"], *record["unlabelled"]]
            is_chat = any(each.history or each.has_media for each in map(Example.model_validate, rows))
            turns: Any = MessagesPlaceholder("messages") if is_chat else ("human", "{question}")
            given["program"] = ChatPromptTemplate([SystemMessage(form.system), turns]).pipe
        given |= {
            name: value
            for name, value in form
            if name in TuningOptions.__optional_keys__ and value is not None
        }
        if form.reward == "judge":
            given["reward"] = JudgeReward(given["proposer"] or model)
        given["unlabelled"] = [Unlabelled(**row) for row in record["unlabelled"]]
        return TuningSetup.of(
            model, record["training"], given | {"test_examples": record["held_out"] or None}
        )


def _on_to(node: Node, state: State) -> State:
    return {"progress": {**state["progress"], "next": node}}


def _rejected(state: State) -> State:
    return {**_on_to("__end__", state), "finished": True}


def _accepts(question: dict[str, Any]) -> bool:
    def objection(answer: Any) -> str | None:
        return None if answer in ("accept", "reject") else f"{answer!r:.80} is no answer."

    return bool(ask_person({**question, "how": _HOW}, objection) == "accept")


def _announce(node: str, run: Run, **event: object) -> None:
    get_stream_writer()({"node": node, "calls": run.session.gate.spend.calls, **event})
