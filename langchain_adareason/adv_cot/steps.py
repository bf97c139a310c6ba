"""Between LangGraph's state and the nodes: opening a run, and running one step of it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from langchain_adareason.adv_cot import nodes
from langchain_adareason.adv_cot.objectives import OBJECTIVES
from langchain_adareason.adv_cot.run import Run
from langchain_adareason.adv_cot.settings import GraphInput, ModelNames, OptimizationOptions, Role, Settings
from langchain_adareason.adv_cot.state import Node, Progress, State
from langchain_adareason.adv_cot.workspace import Workspace
from langchain_adareason.digest import digest
from langchain_adareason.errors import BudgetExceededError, UsageError
from langchain_adareason.models.budget import Budget
from langchain_adareason.models.names import cached_model
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import require_chat_model
from langchain_adareason.runs.journal import Journal
from langchain_adareason.runs.migrations import upgrade_graph_run
from langchain_adareason.runs.program import Program
from langchain_adareason.runs.session import Session
from langchain_adareason.runs.stores import store_beside
from langchain_adareason.runs.task import Task, checked_budget
from langchain_adareason.tasks.demo import demo_examples
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files import load_examples
from langchain_adareason.tasks.rewards.judge import JudgeReward
from langchain_adareason.tasks.splits import Examples

_DEMO_EXAMPLES = 40
_DEMO_BUDGET = Budget(calls=120)
_DATASET_KEYS = ("examples", "test_examples")
_OPEN_RUNS = 16
_Runtime = Runtime[ModelNames]


def checked_run(model: AnyRunnable | str, examples: Examples, options: OptimizationOptions) -> Run:
    """Check everything that can be checked without a call."""
    values = {name: value for name, value in options.items() if name in Settings.model_fields}
    values |= {"budget": checked_budget(options.get("budget")), "review": bool(options.get("review"))}
    settings, models = Settings.checked(values), _models(model, options)
    program = Program.around(
        models["generator"], options.get("program"), options.get("inputs"), models["discriminator"]
    )
    task = Task.prepare(program, examples, {**options, **dict(settings)})
    return Run(models, options, settings, OBJECTIVES[settings.objective], task)


@dataclass
class Steps:
    """The functions behind one compiled graph."""

    model: AnyRunnable | str
    options: OptimizationOptions
    checkpointer: Any = None
    given: tuple[Run, Session] | None = None
    """A run that the caller has opened, so that its examples never enter the state."""
    _memory: BaseStore = field(default_factory=InMemoryStore)
    _open: dict[str, tuple[Run, Session]] = field(default_factory=dict)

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
            prompts.save(path)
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
        run, session = self.given or self._open.get(run_id) or self._resume(run_id, self._journal(runtime))
        progress = Progress.restored(state["progress"], session.journal)

        def announce(event: dict[str, object]) -> None:
            runtime.stream_writer(
                {"node": node, "round": progress.round, "calls": progress.spend.calls, **event}
            )

        return Workspace(run, session, progress, announce)

    def _journal(self, runtime: _Runtime) -> Journal:
        return Journal(
            runtime.store or (store_beside(self.checkpointer) if self.checkpointer else self._memory)
        )

    def _begin(self, state: dict[str, Any], runtime: _Runtime) -> tuple[Run, Session]:
        given = {name: state[name] for name in GraphInput.model_fields if state.get(name) is not None}
        form = GraphInput.checked({name: value for name, value in given.items() if name not in _DATASET_KEYS})
        settings = Settings(**form.model_dump(include=set(Settings.model_fields)))
        if given.get("examples") and form.data_file:
            raise UsageError("Give `examples` or `data_file`, not both.")
        examples = load_examples(form.data_file) if form.data_file else given.get("examples")
        if not examples:
            if not isinstance(self.model, str):
                raise UsageError("The graph's input needs `examples` or a `data_file`.")
            examples, settings.budget = demo_examples(_DEMO_EXAMPLES), settings.budget or _DEMO_BUDGET
        names = ModelNames.model_validate(runtime.context or {}).model_dump(exclude_none=True)
        record = {"settings": settings, "models": names, "reward": form.reward}
        run = self._run({**record, "training": examples, "held_out": given.get("test_examples")})
        journal, thread = self._journal(runtime), _thread()
        if earlier := state.get("progress"):
            upgrade_graph_run(journal, earlier["run_id"], thread)
        # The same input on the same thread finds its run again, and pays for nothing twice.
        run, session = run.opened(journal, thread)
        task = {"training": run.task.training, "held_out": run.task.held_out, "notes": run.task.notes}
        session.journal.put("run", record | task)
        session.journal.put("save to", form.save_to)
        return self._keep_open(run, session)

    def _resume(self, run_id: str, journal: Journal) -> tuple[Run, Session]:
        """A run that another process began. Its checkpoints cannot follow a change, as a folder's run can."""
        upgrade_graph_run(journal, run_id, _thread())
        if (record := journal.section(run_id).get("run")) is None:
            raise UsageError("This run's journal is not in the graph's store. Resume it with the same store.")
        parts = {part: [Example(**row) for row in record[part]] for part in ("training", "held_out")}
        run, before = self._run(record | parts), journal.section(run_id).get("identity")
        changes = [
            name for name, value in run.identity.items() if digest(value) != digest(before.get(name, value))
        ]
        session = Session(replace(run.task, notes=record["notes"]), journal, run_id)
        if not changes and (example := session.first_change(run.baseline_trials)):
            changes = [f"program or reward, as example {example.label} shows"]
        if changes:
            raise UsageError(
                f"This run was started with a different {'; '.join(changes)}. Restore that to resume it, or give "
                "the thread its input again: that starts a new run, which reuses what it can."
            )
        return self._keep_open(replace(run, task=session.task), session)

    def _run(self, record: dict[str, Any]) -> Run:
        names = {role: name for role, name in record["models"].items() if name}
        model, settings = names.pop("model", self.model), Settings.model_validate(record["settings"])
        options: Any = self.options | names | dict(settings) | {"test_examples": record["held_out"] or None}
        if name := record["reward"]:
            options["reward"] = (
                JudgeReward(_models(model, options)["discriminator"]) if name == "judge" else name
            )
        return checked_run(model, record["training"], options)

    def _keep_open(self, run: Run, session: Session) -> tuple[Run, Session]:
        self._open = dict([*self._open.items(), (session.run_id, (run, session))][-_OPEN_RUNS:])
        return run, session


def _models(model: AnyRunnable | str, options: OptimizationOptions) -> dict[Role, AnyRunnable]:
    """A role left out takes the generator's model; the modifier takes the proposer's first."""

    def loaded(given: AnyRunnable | str) -> AnyRunnable:
        chat_model = cached_model(given) if isinstance(given, str) else given
        require_chat_model(chat_model)
        return chat_model

    return {
        "generator": loaded(model),
        "discriminator": loaded(options.get("discriminator") or model),
        "proposer": loaded(options.get("proposer") or model),
        "modifier": loaded(options.get("modifier") or options.get("proposer") or model),
    }


def _thread() -> str:
    return str(get_config().get("configurable", {}).get("thread_id") or uuid4().hex)
