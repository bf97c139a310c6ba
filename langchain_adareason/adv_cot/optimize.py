"""`optimize_prompt`: the graph, run to its end on a SQLite checkpointer."""

import contextlib
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from langchain_adareason.adv_cot.estimate import estimate_run
from langchain_adareason.adv_cot.graph import RECURSION_LIMIT, Graph, build_graph
from langchain_adareason.adv_cot.prompts import Prompts
from langchain_adareason.adv_cot.report import PromptReport
from langchain_adareason.adv_cot.resources import Resources
from langchain_adareason.adv_cot.run import Run
from langchain_adareason.adv_cot.settings import Settings
from langchain_adareason.adv_cot.steps import Steps
from langchain_adareason.errors import RunInterrupted, RunStoppedError, UsageError, check_keywords
from langchain_adareason.evaluation.estimate import Estimate
from langchain_adareason.evaluation.program import Inputs, ProgramFactory
from langchain_adareason.evaluation.task import Examples, Task, checked_budget
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.models.journal import connect_sqlite, open_journal
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.tasks.rewards.prepare import RewardLike

Reviewer = Callable[[dict[str, Any]], Any]
"""Is shown a winning change. Returns "accept", "reject", or an edit such as `{"instruction": "..."}`."""

_CONFIG = RunnableConfig(configurable={"thread_id": "run"}, recursion_limit=RECURSION_LIMIT)


class OptimizationOptions(TypedDict, total=False):
    """The keyword arguments of `optimize_prompt`. Those of `Settings` are described there, and in the docs."""

    program: ProgramFactory | None
    inputs: Inputs | None
    reward: RewardLike
    test_examples: Examples | None
    run_dir: str | Path | None
    """Keep the journal, the checkpoints, the prompts and the report here. The same call resumes the run."""
    allow_tools: bool
    discriminator: AnyRunnable | None
    proposer: AnyRunnable | None
    modifier: AnyRunnable | None
    review: Reviewer | None
    stop_when: Callable[[Prompts], bool] | None
    on_progress: Callable[[Spend], None] | None
    on_event: Callable[[dict[str, Any]], None] | None
    """Gets the graph's custom stream: each step, round's J and settled proposal."""

    instruction: str | None
    budget: Budget | None
    seed: int
    objective: Literal["default", "paper", "adv-icl"]
    frozen: Sequence[str]
    max_length: int | None
    rounds: int
    batch_size: int | None
    candidates: int
    demonstrations: int | None
    paths: int
    parts: Literal["both", "instruction", "demonstrations"]
    feedback: bool
    verifier: bool
    proposer_temperature: float
    margin: float
    max_concurrency: int


@dataclass(frozen=True, slots=True)
class PromptRun:
    """The result of `optimize_prompt`."""

    prompts: Prompts
    """What was learned or, if `report.is_withheld`, what the run started with."""
    report: PromptReport
    learned: Prompts = field(repr=False)
    """What was learned, whatever the verdict."""

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


def optimize_prompt(
    model: AnyRunnable, examples: Examples, **options: Unpack[OptimizationOptions]
) -> PromptRun:
    """Improve a prompt by adv-CoT, and judge the result, all within one budget.

    Args:
        model: Any chat model. It plays each role that is not given a model of its own.
        examples: About 100 labelled examples.
        **options: See `OptimizationOptions`.

    Raises:
        UsageError: Before any call, for a mistake in the arguments.
        RunStoppedError: The provider failed for good. With a `run_dir`, the same call resumes the run.
    """
    run, run_dir = _prepare(model, examples, options), options.get("run_dir")
    with open_journal(run_dir) as journal, contextlib.ExitStack() as stack:
        journal.claim(run.identity)
        # Called from another graph's node, this run must not become its subgraph.
        stack.callback(var_child_runnable_config.reset, var_child_runnable_config.set(None))
        database = connect_sqlite(Path(run_dir, "checkpoints.sqlite") if run_dir else ":memory:")
        stack.callback(database.close)
        graph = build_graph(Steps(run.resources, SqliteSaver(database), given=run), journal.store)
        try:
            state = _run_to_end(graph, options)
        except (KeyboardInterrupt, RunStoppedError, sqlite3.Error) as error:
            raise _stopped(error, graph, run_dir) from error.__cause__
        report = PromptReport(**journal.section(state["progress"]["run_id"]).get("report"))
        result = PromptRun(Prompts(**state["prompts"]), report, Prompts(**state["progress"]["prompts"]))
        if run_dir:
            result.prompts.save(Path(run_dir, "prompts.json"))
            report.save(run_dir)
    return result


async def aoptimize_prompt(
    model: AnyRunnable, examples: Examples, **options: Unpack[OptimizationOptions]
) -> PromptRun:
    """The async twin of `optimize_prompt`. The program runs through `ainvoke`, on the caller's event loop."""
    return await run_for_async_caller(partial(optimize_prompt, model, examples, **options))


def estimate_optimization(
    model: AnyRunnable, examples: Examples, **options: Unpack[OptimizationOptions]
) -> Estimate:
    """What `optimize_prompt` would spend with these arguments, and what it could settle. Calls no model."""
    return estimate_run(_prepare(model, examples, options))


def _prepare(model: AnyRunnable, examples: Examples, options: OptimizationOptions) -> Run:
    check_keywords(options, OptimizationOptions)
    values = {name: value for name, value in options.items() if name in Settings.model_fields}
    budget = checked_budget(options.get("budget"))
    settings = Settings.checked({**values, "budget": budget, "review": options.get("review") is not None})
    resources = Resources(
        models={
            "generator": model,
            "discriminator": options.get("discriminator"),
            "proposer": options.get("proposer"),
            "modifier": options.get("modifier"),
        },
        program=options.get("program"),
        inputs=options.get("inputs"),
        allow_tools=options.get("allow_tools", False),
        stop_when=options.get("stop_when"),
        on_progress=options.get("on_progress"),
    )
    tests, reward = options.get("test_examples"), options.get("reward")
    return Run(
        resources, settings, Task.prepare(examples, tests, reward, resources.example_input, settings.seed)
    )


def _run_to_end(graph: Graph, options: OptimizationOptions) -> dict[str, Any]:
    on_event, review = options.get("on_event"), options.get("review")
    input: Any = None if graph.get_state(_CONFIG).values.get("progress") else {}
    while True:
        for event in graph.stream(input, _CONFIG, stream_mode="custom", durability="sync"):
            if on_event:
                on_event(event)
        snapshot = graph.get_state(_CONFIG)
        if snapshot.values.get("finished"):
            return dict(snapshot.values)
        if not snapshot.interrupts:
            raise RunStoppedError("The run ended before its verifier. Run it again to resume it.")
        input = Command(resume=review(snapshot.interrupts[0].value) if review else "accept")


def _stopped(error: BaseException, graph: Graph, run_dir: str | Path | None) -> BaseException:
    """The error to raise, bearing the best prompts so far."""
    stop: RunStoppedError | RunInterrupted = RunInterrupted()
    if isinstance(error, Exception):
        stop = (
            error
            if isinstance(error, RunStoppedError)
            else RunStoppedError(f"A checkpoint could not be written: {error}")
        )
    # On a full disk, the reason for stopping matters more than this copy.
    with contextlib.suppress(UsageError, sqlite3.Error):
        if progress := graph.get_state(_CONFIG).values.get("progress"):
            stop.best = Prompts(**progress["prompts"])
            if run_dir:
                stop.best.save(Path(run_dir, "prompts.json"))
    return stop
