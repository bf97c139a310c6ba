"""`optimize_prompt`: the graph, run to its end on a SQLite checkpointer."""

import contextlib
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.types import Command

from langchain_adareason.errors import RunInterrupted, RunStoppedError, UsageError, check_keywords
from langchain_adareason.graph.checkpoints import LatestOnly
from langchain_adareason.graph.threads import Graph
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adv_cot.graph import RECURSION_LIMIT, build_graph
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.papers.adv_cot.report import PromptReport
from langchain_adareason.papers.adv_cot.run import PromptSetup
from langchain_adareason.papers.adv_cot.settings import OptimizationOptions
from langchain_adareason.papers.adv_cot.state import Progress
from langchain_adareason.papers.adv_cot.steps import Steps, checked_run
from langchain_adareason.runs.estimate import Estimate
from langchain_adareason.runs.journal import connect_sqlite, naming_damage
from langchain_adareason.runs.session import Session, open_folder
from langchain_adareason.runs.views.page import has_report
from langchain_adareason.tasks.splits import Examples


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
    with open_folder(run_dir) as journal, contextlib.ExitStack() as stack:
        run, session = run.opened(journal)
        # Called from another graph's node, this run must not become its subgraph.
        stack.callback(var_child_runnable_config.reset, var_child_runnable_config.set(None))
        with naming_damage("file of checkpoints"):
            database = connect_sqlite(Path(run_dir, "checkpoints.sqlite") if run_dir else ":memory:")
        stack.callback(database.close)
        graph = build_graph(Steps(model, options, LatestOnly(database), (run, session)), journal.store)
        thread = session.journal.fact("checkpoints", str, lambda: session.run_id)
        config = RunnableConfig(configurable={"thread_id": thread}, recursion_limit=RECURSION_LIMIT)
        try:
            state = _run_to_end(graph, config, options)
        except (KeyboardInterrupt, RunStoppedError, sqlite3.Error) as error:
            raise _stopped(error, lambda: _best(graph, config, session), run_dir) from error.__cause__
        with naming_damage("file of checkpoints"):
            report = PromptReport(**session.journal.get("report"))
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
    return _prepare(model, examples, options).estimate


def _prepare(model: AnyRunnable, examples: Examples, options: OptimizationOptions) -> PromptSetup:
    check_keywords(options, OptimizationOptions)
    if (review := options.get("review")) and not callable(review):
        raise UsageError(
            f"`review` must be a function that is shown each winning change, not {review!r:.60}."
        )
    return checked_run(model, examples, options)


def _run_to_end(graph: Graph, config: RunnableConfig, options: OptimizationOptions) -> dict[str, Any]:
    on_event, review = options.get("on_event"), options.get("review")
    input: Any = None if graph.get_state(config).values.get("progress") else {}
    last = None
    while True:
        for event in graph.stream(input, config, stream_mode="custom", durability="sync"):
            if on_event:
                on_event(event)
        snapshot = graph.get_state(config)
        if snapshot.values.get("finished"):
            return dict(snapshot.values)
        if not snapshot.interrupts:
            raise RunStoppedError("The run ended before its verifier. Run it again to resume it.")
        pause = snapshot.interrupts[0]
        answer = review(pause.value) if review else "accept"
        if (pause.value, answer) == last:
            raise UsageError(
                f"`review` gave the same answer again. {pause.value['error']} {pause.value['how']}"
            )
        # By its id, since LangGraph takes a bare None or {} for no answer at all.
        input, last = Command(resume={pause.id: answer}), (pause.value, answer)


def _best(graph: Graph, config: RunnableConfig, session: Session) -> Prompts | None:
    progress = graph.get_state(config).values.get("progress")
    return progress and Progress.restored(progress, session.journal).prompts


def _stopped(
    error: BaseException, best: Callable[[], Prompts | None], run_dir: str | Path | None
) -> BaseException:
    """The error to raise, bearing the best prompts so far."""
    stop = error if isinstance(error, RunStoppedError) else RunInterrupted()
    if isinstance(error, sqlite3.Error):
        stop = RunStoppedError(f"A checkpoint could not be written: {error}")
    # On a full disk, the reason for stopping matters more than this copy.
    with contextlib.suppress(UsageError):
        stop.best = best()
        if stop.best and run_dir and not has_report(run_dir):
            stop.best.save(Path(run_dir, "prompts.json"))
    return stop
