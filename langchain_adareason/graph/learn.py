"""Running the graph to its end, for a function such as `tune`."""

import contextlib
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.types import Command

from langchain_adareason.errors import RunStoppedError, UsageError
from langchain_adareason.graph.build import build_graph
from langchain_adareason.graph.checkpoints import LatestOnly
from langchain_adareason.graph.preset import Preset
from langchain_adareason.graph.setup import Setup
from langchain_adareason.graph.sources import Given
from langchain_adareason.graph.threads import Graph
from langchain_adareason.runs.journal import connect_sqlite, naming_damage
from langchain_adareason.runs.session import open_folder


def learn(preset: Preset[Any], setup: Setup) -> Any:
    """The preset's result. With a `run_dir`, an earlier run goes on from where it stopped."""
    run_dir = setup.options.get("run_dir")
    with open_folder(run_dir) as journal, contextlib.ExitStack() as stack:
        run = preset.open(setup, journal)
        # Called from another graph's node, this run must not become its subgraph.
        stack.callback(var_child_runnable_config.reset, var_child_runnable_config.set(None))
        with naming_damage("file of checkpoints"):
            is_kept = run_dir and run.lives_in_checkpoints
            database = connect_sqlite(Path(str(run_dir), "checkpoints.sqlite") if is_kept else ":memory:")
        stack.callback(database.close)
        graph = build_graph(Given(preset, run), LatestOnly(database), journal.store)
        thread = run.session.journal.fact("checkpoints", str, lambda: run.session.run_id)
        try:
            progress = _run_to_end(graph, RunnableConfig(configurable={"thread_id": thread}), setup.options)
        except sqlite3.Error as error:
            stop = RunStoppedError(f"A checkpoint could not be written: {error}")
            raise run.stopped_by(stop, run_dir) from error.__cause__
        except (KeyboardInterrupt, RunStoppedError) as error:
            raise run.stopped_by(error, run_dir) from error.__cause__
        with naming_damage("file of checkpoints"):
            run.go_to(progress)
            result = run.result()
        if run_dir:
            run.save(result, run_dir)
    return result


def _run_to_end(graph: Graph, config: RunnableConfig, options: Mapping[str, Any]) -> dict[str, Any]:
    on_event, review = options.get("on_event"), options.get("review")
    input: Any = None if graph.get_state(config).values.get("progress") else {}
    last = None
    while True:
        for event in graph.stream(input, config, stream_mode="custom", durability="sync"):
            if on_event:
                on_event(event)
        snapshot = graph.get_state(config)
        if snapshot.values.get("finished"):
            return dict(snapshot.values["progress"])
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
