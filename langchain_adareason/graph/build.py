"""The graph: the players of adv-CoT's Figure 2, and the places where a person has a say."""

from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableLambda
from langgraph.channels import EphemeralValue
from langgraph.graph import END, START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer, Command

from langchain_adareason.graph.nodes import Nodes
from langchain_adareason.graph.sources import FromInput, Given
from langchain_adareason.graph.state import Output, State
from langchain_adareason.graph.threads import Graph
from langchain_adareason.models.async_caller import run_for_async_caller

RECURSION_LIMIT = 100_000
"""The budget ends a run, so LangGraph's limit on steps should not."""
_RENAMED = {"search": "generator", "verdict": "verifier", "deliver": "verifier"}
"""The nodes that a checkpoint of run format 2 may be waiting for."""


def build_graph(source: Given | FromInput, checkpointer: Checkpointer, store: BaseStore | None) -> Graph:
    """Compile the graph, with the edges of the source's preset."""
    nodes, state, form, context = Nodes(source), State, None, None
    if isinstance(source, FromInput):
        state, form = source.form.added_to(State), source.form
        context = source.context if isinstance(source.options["model"], str) else None
    graph: Any = StateGraph(state, context, input_schema=form, output_schema=Output)
    steps: dict[str, Callable[[Any], State]] = {
        "prepare": nodes.prepare,
        "confirm": nodes.confirm,
        **{
            node: partial(nodes.step, node) for node in ("generator", "discriminator", "proposer", "modifier")
        },
        "review": nodes.review,
        "verifier": nodes.verifier,
    }
    # A rare shortcut, such as to the verifier when the budget is gone, is left out of the drawing.
    drawn = {"prepare": ("confirm", "generator"), "confirm": ("generator", END), **source.preset.edges}
    for node, step in steps.items():
        schema = state if node == "prepare" else State
        graph.add_node(node, _as_node(step), input_schema=schema, destinations=drawn.get(node))
        graph.add_conditional_edges(node, _next_node)  # For `update_state`, which runs no node.
    graph.add_edge(START, "prepare")
    compiled: Graph = graph.compile(checkpointer=checkpointer, store=store, name=source.preset.name)
    for old, new in _RENAMED.items():
        compiled.channels[trigger := f"branch:to:{old}"] = EphemeralValue(Any, guard=False)
        compiled.nodes[new].triggers.append(trigger)
    return compiled.with_config(recursion_limit=RECURSION_LIMIT)


def _next_node(state: State) -> str:
    return str(state["progress"]["next"])


def _as_node(step: Callable[[Any], State]) -> RunnableLambda[Any, Command[str]]:
    def take(state: Any) -> Command[str]:
        # In one write: a run cancelled between its update and a router would resume as if it had finished.
        return Command(update=(update := step(state)), goto=_next_node(update))

    async def for_async_caller(state: Any) -> Command[str]:
        # A step may take a quarter of the budget. A plain node would go on spending it once cancelled.
        return await run_for_async_caller(partial(take, state))

    return RunnableLambda(lambda state: take(state), for_async_caller, name="step")  # noqa: PLW0108
