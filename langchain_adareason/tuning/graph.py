"""`tune` as a LangGraph, which can be stopped, resumed, and paused for a person's approval."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from langchain_adareason.graph.build import build_graph
from langchain_adareason.graph.folder import Folder
from langchain_adareason.graph.sources import FromInput
from langchain_adareason.graph.threads import Graph, GraphRuns
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.runs.inputs import Inputs, ProgramFactory
from langchain_adareason.tasks.rewards.prepare import RewardLike
from langchain_adareason.tuning.form import TuningInput, TuningModels
from langchain_adareason.tuning.preset import TUNE


def create_tuning_graph(
    model: AnyRunnable | str,
    *,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    proposer: AnyRunnable | str | None = None,
    teacher: AnyRunnable | str | None = None,
    models: Mapping[str, AnyRunnable | str] | None = None,
    program: ProgramFactory | None = None,
    inputs: Inputs | None = None,
    reward: RewardLike = None,
    embeddings: Embeddings | None = None,
    allow_tools: bool = False,
    tool_results: Mapping[str, Any] | None = None,
    redact: Callable[[str], str] | bool = True,
    folder: str | Path | None = None,
) -> Graph:
    """A graph that does what `tune` does. Its input is `examples`, `budget` and the rest of `TuningInput`.

    Args:
        model: The model to tune. With a name, the graph's context can name others.
        checkpointer: Makes the run resumable, with `invoke(None, config)`, and lets it pause.
        store: Keeps the examples and replies. By default, the checkpointer's own SQLite or Postgres database.
        proposer: A stronger model, to write the rules.
        teacher: A stronger model, to write references for the unlabelled questions.
        models: Other models that may answer, by the names that the policy will know them by.
        program: Builds your chain or agent around a chat model.
        inputs: Makes the program's input from an example, where that cannot be inferred.
        reward: Grades the program's output. By rule, unless given.
        embeddings: Finds the nearest examples. all-MiniLM-L6-v2 by default.
        allow_tools: Consent to running the program's tools many times.
        tool_results: By a tool's name, a value or a function of the call's arguments. That tool does not run.
        redact: Rewrites each text of an example that is stored. By default private values get stand-ins.
        folder: Refuse any path outside this one. Give it wherever others can call the graph.
    """
    options = {
        "model": model,
        "proposer": proposer,
        "teacher": teacher,
        "models": models,
        "program": program,
        "inputs": inputs,
        "reward": reward,
        "embeddings": embeddings,
        "allow_tools": allow_tools,
        "tool_results": tool_results,
        "redact": redact,
    }
    source = FromInput(TUNE, TuningInput, TuningModels, options, Folder(folder), GraphRuns(checkpointer))
    return build_graph(source, checkpointer, store)
