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

from langchain_adareason.adv_cot.estimate import estimate_run
from langchain_adareason.adv_cot.nodes.verifier import verifier
from langchain_adareason.adv_cot.resources import Resources
from langchain_adareason.adv_cot.run import Run
from langchain_adareason.adv_cot.settings import GraphInput, ModelNames, Settings
from langchain_adareason.adv_cot.state import Progress, State
from langchain_adareason.adv_cot.workspace import Workspace
from langchain_adareason.digest import digest
from langchain_adareason.errors import BudgetExceededError, UsageError
from langchain_adareason.evaluation.task import Task
from langchain_adareason.models.budget import Budget
from langchain_adareason.models.journal import Journal
from langchain_adareason.models.stores import store_beside
from langchain_adareason.tasks.demo import demo_examples
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files import load_examples
from langchain_adareason.tasks.rewards.judge import JudgeReward
from langchain_adareason.tasks.rewards.prepare import RewardLike, prepare_reward

_DEMO_EXAMPLES = 40
_DEMO_BUDGET = Budget(calls=120)
_DATASET_KEYS = ("examples", "test_examples")


@dataclass
class Steps:
    """The functions behind one compiled graph."""

    resources: Resources
    checkpointer: Any = None
    given: Run | None = None
    """A run that the caller has prepared, so that its examples never enter the state."""
    _memory: BaseStore = field(default_factory=InMemoryStore)
    _latest: tuple[str, Run] | None = None

    def prepare(self, state: dict[str, Any], runtime: Runtime[ModelNames]) -> dict[str, Any]:
        """Check the input, and move the examples from the state into the journal."""
        names = ModelNames.model_validate(runtime.context or {}).model_dump(exclude_none=True)
        given = {name: state[name] for name in GraphInput.model_fields if state.get(name) is not None}
        run = self.given or self._run_from_input(given, names)
        estimate = estimate_run(run)
        for warning in estimate.warnings:
            warnings.warn(warning, stacklevel=1)
            runtime.stream_writer({"node": "prepare", "round": 0, "calls": 0, "warning": warning})
        # The same input on the same thread finds its journal again, and pays for nothing twice.
        thread = get_config().get("configurable", {}).get("thread_id") or uuid4().hex
        run_id = digest([str(thread), run.identity])
        journal = self._journal(run_id, runtime)
        journal.claim(run.identity)
        task = {"training": run.task.training, "held_out": run.task.held_out, "notes": run.task.notes}
        journal.put("run", {"settings": run.settings, "models": names, "reward": given.get("reward"), **task})
        journal.put("save to", given.get("save_to"))
        self._latest = (run_id, run)
        progress = Progress(run_id=run_id, prompts=run.baseline)
        return {
            "progress": progress.model_dump(mode="json"),
            "finished": False,
            "prompts": {},
            "report": {},
        }

    def learning(self, node: Callable[[Workspace], None]) -> Callable[[State, Runtime[ModelNames]], State]:
        """A graph node that runs `node` within the part of the budget that learning may use."""

        def step(state: State, runtime: Runtime[ModelNames]) -> State:
            work = self._workspace(state, runtime, node.__name__)
            progress = work.progress
            try:
                with work.phase("learning", work.run.budget_for_learning(progress.calls_per_episode)):
                    node(work)
            except BudgetExceededError:
                progress.is_out_of_budget, progress.next = True, "discriminator"
                if node.__name__ == "discriminator":
                    progress.next = "verifier"
            progress.step += 1
            work.announce({})
            return {"progress": progress.model_dump(mode="json")}

        return step

    def verifier(self, state: State, runtime: Runtime[ModelNames]) -> State:
        work = self._workspace(state, runtime, "verifier")
        report = verifier(work)
        learned = work.progress.prompts
        first = work.run.baseline.model_copy(update={"history": learned.history})
        prompts = first if report.is_withheld else learned
        work.journal.put("report", report)
        if path := work.journal.get("save to"):
            prompts.save(path)
        work.announce({"verdict": report.verdict})
        return {
            "progress": work.progress.model_dump(mode="json"),
            "prompts": prompts.model_dump(mode="json"),
            "report": {
                "summary": str(report),
                **report.model_dump(mode="json", exclude={"pairs", "history"}),
            },
            "finished": True,
        }

    def _workspace(self, state: State, runtime: Runtime[ModelNames], node: str) -> Workspace:
        progress = Progress(**state["progress"])
        journal = self._journal(progress.run_id, runtime)

        def announce(event: dict[str, object]) -> None:
            runtime.stream_writer(
                {"node": node, "round": progress.round, "calls": progress.spend.calls, **event}
            )

        return Workspace(self._run(progress.run_id, journal), progress, journal, announce)

    def _journal(self, run_id: str, runtime: Runtime[ModelNames]) -> Journal:
        store = runtime.store or (store_beside(self.checkpointer) if self.checkpointer else self._memory)
        return Journal(store).section(run_id)

    def _run(self, run_id: str, journal: Journal) -> Run:
        """The run, rebuilt from its journal if another process began it."""
        latest = self._latest
        if latest and latest[0] == run_id:
            return latest[1]
        run = self.given
        if run is None:
            if (record := journal.get("run")) is None:
                raise UsageError(
                    "This run's journal is not in the graph's store. Resume it with the same store."
                )
            resources = self._named(record["models"])
            training, held_out = (
                [Example(**row) for row in record[name]] for name in ("training", "held_out")
            )
            reward = prepare_reward(_reward(resources, record["reward"]), [*training, *held_out])
            run = Run(
                resources, Settings(**record["settings"]), Task(training, held_out, reward, record["notes"])
            )
        journal.claim(run.identity)
        self._latest = (run_id, run)
        return run

    def _run_from_input(self, given: dict[str, Any], names: dict[str, str]) -> Run:
        resources = self._named(names)
        form = GraphInput.checked({name: value for name, value in given.items() if name not in _DATASET_KEYS})
        settings = Settings(**form.model_dump(include=set(Settings.model_fields)))
        if given.get("examples") and form.data_file:
            raise UsageError("Give `examples` or `data_file`, not both.")
        examples = load_examples(form.data_file) if form.data_file else given.get("examples")
        if not examples:
            if not isinstance(self.resources.models["generator"], str):
                raise UsageError("The graph's input needs `examples` or a `data_file`.")
            examples = demo_examples(_DEMO_EXAMPLES)
            settings.budget = settings.budget or _DEMO_BUDGET
        reward = _reward(resources, form.reward)
        task = Task.prepare(
            examples, given.get("test_examples") or None, reward, resources.example_input, form.seed
        )
        return Run(resources, settings, task)

    def _named(self, names: dict[str, str]) -> Resources:
        """The resources, with the models that the context names."""
        chosen: Any = {"generator" if role == "model" else role: name for role, name in names.items() if name}
        return (
            replace(self.resources, models={**self.resources.models, **chosen}) if chosen else self.resources
        )


def _reward(resources: Resources, name: str | None) -> RewardLike:
    return JudgeReward(resources.model("discriminator")) if name == "judge" else name or resources.reward
