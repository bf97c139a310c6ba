"""Between LangGraph's state and the nodes: opening a run, and running one step of it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from langgraph.runtime import Runtime

from langchain_adareason.errors import BudgetExceededError, UsageError
from langchain_adareason.graph.folder import Folder
from langchain_adareason.graph.threads import GraphRuns, recorded_input, resumed_session, thread_name
from langchain_adareason.models.names import named_model
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import require_chat_model
from langchain_adareason.papers.adv_cot import nodes
from langchain_adareason.papers.adv_cot.objectives import OBJECTIVES
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.papers.adv_cot.run import PromptSetup
from langchain_adareason.papers.adv_cot.settings import (
    GraphInput,
    ModelNames,
    OptimizationOptions,
    PromptSettings,
    Role,
)
from langchain_adareason.papers.adv_cot.state import Node, Progress, State
from langchain_adareason.papers.adv_cot.workspace import Workspace
from langchain_adareason.prompting.template import NAME_IN_BRACES
from langchain_adareason.runs.migrations import upgrade_graph_run
from langchain_adareason.runs.program import Program
from langchain_adareason.runs.session import Session
from langchain_adareason.runs.task import Task, checked_budget
from langchain_adareason.tasks.rewards.judge import JudgeReward
from langchain_adareason.tasks.splits import Examples

_Runtime = Runtime[ModelNames]


def checked_run(model: AnyRunnable | str, examples: Examples, options: OptimizationOptions) -> PromptSetup:
    """Check everything that can be checked without a call."""
    values = {name: value for name, value in options.items() if name in PromptSettings.model_fields}
    values |= {"budget": checked_budget(options.get("budget")), "review": bool(options.get("review"))}
    settings, models = PromptSettings.checked(values), _models(model, options)
    placed = NAME_IN_BRACES.findall(settings.instruction or "")
    program = Program.around(
        models["generator"],
        options.get("program"),
        options.get("inputs"),
        models["discriminator"],
        placed=placed,
    )
    task = Task.prepare(program, examples, {**options, **dict(settings)})
    return PromptSetup(models, options, settings, OBJECTIVES[settings.objective], task)


@dataclass
class Steps:
    """The functions behind one compiled graph."""

    model: AnyRunnable | str
    options: OptimizationOptions
    checkpointer: Any = None
    given: tuple[PromptSetup, Session] | None = None
    """A run that the caller has opened, so that its examples never enter the state."""
    folder: Folder = field(default_factory=Folder)

    def __post_init__(self) -> None:
        self._runs = GraphRuns[tuple[PromptSetup, Session]](self.checkpointer)

    def prepare(self, state: dict[str, Any], runtime: _Runtime) -> dict[str, Any]:
        """Check the input, and move the examples from the state into the journal."""
        run, session = self.given or self._begin(state, runtime)
        for warning in run.estimate.warnings:
            warnings.warn(warning, stacklevel=1)
            runtime.stream_writer({"node": "prepare", "round": 0, "calls": 0, "warning": warning})
        progress = Progress(run_id=session.run_id, prompts=run.baseline)
        return {"progress": progress.stored(session.journal), "finished": False, "prompts": {}, "report": {}}

    def learning(self, node: Callable[[Workspace], Node]) -> Callable[[State, _Runtime], State]:
        """A graph node that runs `node` within the part of the budget that learning may use."""

        def step(state: State, runtime: _Runtime) -> State:
            work = self._workspace(state, runtime, node.__name__)
            progress = work.progress
            try:
                with work.phase("learning", work.run.budget_for_learning(progress.calls_per_episode)):
                    progress.next = node(work)
            except BudgetExceededError:
                progress.is_out_of_budget = True
                progress.next = "verifier" if node is nodes.discriminator else "discriminator"
            progress.step += 1
            work.announce({})
            return {"progress": progress.stored(work.session.journal)}

        return step

    def verifier(self, state: State, runtime: _Runtime) -> State:
        work = self._workspace(state, runtime, "verifier")
        report, learned, journal = nodes.verifier(work), work.progress.prompts, work.session.journal
        prompts = (
            work.baseline.model_copy(update={"history": learned.history}) if report.is_withheld else learned
        )
        journal.put("report", report)
        if path := journal.get("save to"):
            prompts.save(self._prompts_file(path))
        work.announce({"verdict": report.verdict})
        return {
            "progress": work.progress.model_dump(mode="json", exclude={"past"}),
            "prompts": prompts.model_dump(mode="json"),
            "report": {
                "summary": str(report),
                **report.model_dump(mode="json", exclude={"pairs", "history"}),
            },
            "finished": True,
        }

    def _workspace(self, state: State, runtime: _Runtime, node: str) -> Workspace:
        run_id = state["progress"]["run_id"]
        run, session = self.given or self._runs.get(run_id) or self._resume(run_id)
        progress = Progress.restored(state["progress"], session.journal)

        def announce(event: dict[str, object]) -> None:
            runtime.stream_writer(
                {"node": node, "round": progress.round, "calls": progress.spend.calls, **event}
            )

        return Workspace(run, session, progress, announce)

    def _begin(self, state: dict[str, Any], runtime: _Runtime) -> tuple[PromptSetup, Session]:
        form, examples, tests = GraphInput.read(state, self.folder, has_demo=isinstance(self.model, str))
        if form.save_to:
            self._prompts_file(form.save_to)
        settings = PromptSettings(**form.model_dump(include=set(PromptSettings.model_fields)))
        names = ModelNames.model_validate(runtime.context or {}).model_dump(exclude_none=True)
        record = {"settings": settings, "models": names, "reward": form.reward}
        run = self._run({**record, "training": examples, "held_out": tests})
        journal, thread = self._runs.journal(), thread_name()
        if earlier := state.get("progress"):
            upgrade_graph_run(journal, earlier["run_id"], thread)
        # The same input on the same thread finds its run again, and pays for nothing twice.
        run, session = run.opened(journal, thread)
        task = {"training": run.task.training, "held_out": run.task.held_out, "notes": run.task.notes}
        session.journal.put("run", record | task)
        session.journal.put("save to", form.save_to)
        return self._runs.keep_open(session.run_id, (run, session))

    def _resume(self, run_id: str) -> tuple[PromptSetup, Session]:
        journal = self._runs.journal()
        upgrade_graph_run(journal, run_id, thread_name())
        record = recorded_input(journal, run_id)
        run = self._run(record)
        task = replace(run.task, notes=record["notes"])
        session = resumed_session(task, journal, run_id, run.identity, run.baseline_trials)
        return self._runs.keep_open(run_id, (replace(run, task=session.task), session))

    def _prompts_file(self, name: str) -> Path:
        """A server's folder also holds its code and its settings, which no caller may replace."""
        path = self.folder.path(name)
        if self.folder.root is not None:
            if path.suffix != ".json":
                raise UsageError(f"`save_to` must end in .json, unlike {name!r:.200}.")
            try:
                if path.exists():
                    Prompts.load(path)
            except UsageError:
                raise UsageError(f"{name!r:.200} holds something other than prompts, so it stays.") from None
        return path

    def _run(self, record: dict[str, Any]) -> PromptSetup:
        names = {role: self.folder.model(name) for role, name in record["models"].items() if name}
        model, settings = names.pop("model", self.model), PromptSettings.model_validate(record["settings"])
        options: Any = self.options | names | dict(settings) | {"test_examples": record["held_out"] or None}
        if name := record["reward"]:
            options["reward"] = (
                JudgeReward(_models(model, options)["discriminator"]) if name == "judge" else name
            )
        return checked_run(model, record["training"], options)


def _models(model: AnyRunnable | str, options: OptimizationOptions) -> dict[Role, AnyRunnable]:
    """A role left out takes the generator's model; the modifier takes the proposer's first."""

    def loaded(given: AnyRunnable | str) -> AnyRunnable:
        require_chat_model(chat_model := named_model(given))
        return chat_model

    return {
        "generator": loaded(model),
        "discriminator": loaded(options.get("discriminator") or model),
        "proposer": loaded(options.get("proposer") or model),
        "modifier": loaded(options.get("modifier") or options.get("proposer") or model),
    }
