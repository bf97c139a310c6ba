"""`tune` as a LangGraph, which can be stopped, resumed, and paused for a person's approval."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from langchain_adareason.graph.folder import Folder
from langchain_adareason.graph.threads import Graph, GraphRuns, next_node
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.runs.inputs import Inputs, ProgramFactory
from langchain_adareason.tasks.rewards.prepare import RewardLike
from langchain_adareason.tuning.form import Output, State, TuningInput, TuningModels
from langchain_adareason.tuning.nodes import Nodes

_State = TuningInput.added_to(State)


def create_tuning_graph(
    model: AnyRunnable | str,
    *,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    proposer: AnyRunnable | str | None = None,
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
        "proposer": proposer,
        "models": models,
        "program": program,
        "inputs": inputs,
        "reward": reward,
        "embeddings": embeddings,
        "allow_tools": allow_tools,
        "tool_results": tool_results,
        "redact": redact,
    }
    nodes = Nodes(model, options, Folder(folder), GraphRuns(checkpointer))
    context = TuningModels if isinstance(model, str) else None
    graph: Any = StateGraph(_State, context, input_schema=TuningInput, output_schema=Output)
    graph.add_node("prepare", _stoppable(nodes.prepare), input_schema=_State)
    for node in (nodes.confirm, nodes.search, nodes.verdict, nodes.review, nodes.deliver):
        graph.add_node(node.__name__, _stoppable(node), input_schema=State)

    graph.add_edge(START, "prepare")
    graph.add_conditional_edges("prepare", next_node, ["confirm", "search", "verdict"])
    graph.add_conditional_edges("confirm", next_node, ["search", END])
    graph.add_conditional_edges("search", next_node, ["search", "verdict"])
    graph.add_conditional_edges("verdict", next_node, ["review", "deliver"])
    graph.add_conditional_edges("review", next_node, ["deliver", END])
    graph.add_edge("deliver", END)
    compiled: Graph = graph.compile(checkpointer=checkpointer, store=store, name="tune")
    return compiled


def _stoppable(node: Callable[[Any], State]) -> RunnableLambda[Any, State]:
    """A stage may take a quarter of the budget. A plain node would go on spending it once cancelled."""

    async def for_async_caller(state: Any) -> State:
        return await run_for_async_caller(partial(node, state))

    return RunnableLambda(node, for_async_caller)
