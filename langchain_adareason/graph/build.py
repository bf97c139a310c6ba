"""The graph: the players of adv-CoT's Figure 2, and the places where a person has a say."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableLambda
from langgraph.channels import EphemeralValue
from langgraph.graph import END, START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer, Send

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
    graph.add_node("prepare", _stoppable(nodes.prepare), input_schema=state)
    graph.add_node("confirm", _stoppable(nodes.confirm), input_schema=State)
    for node in ("generator", "discriminator", "proposer", "modifier"):
        graph.add_node(node, _stoppable(partial(nodes.step, node)), input_schema=State)
    graph.add_node("review", _stoppable(nodes.review), input_schema=State)
    graph.add_node("verifier", _stoppable(nodes.verifier), input_schema=State)

    graph.add_edge(START, "prepare")
    for node, targets in {
        "prepare": ("confirm", "generator"),
        "confirm": ("generator", END),
        **source.preset.edges,
    }.items():
        graph.add_conditional_edges(node, _router(targets), list(targets))
    compiled: Graph = graph.compile(checkpointer=checkpointer, store=store, name=source.preset.name)
    for old, new in _RENAMED.items():
        compiled.channels[trigger := f"branch:to:{old}"] = EphemeralValue(Any, guard=False)
        compiled.nodes[new].triggers.append(trigger)
    return compiled.with_config(recursion_limit=RECURSION_LIMIT)


def _router(drawn: Collection[str]) -> Callable[[State], str | Send]:
    """Nodes decide, because after an error in a router a resumed run would end as if it had finished.

    A rare shortcut, such as to the verifier when the budget is gone, is left out of the drawing.
    """

    def next_node(state: State) -> str | Send:
        node: str = state["progress"]["next"]
        return node if node in drawn else Send(node, state)

    return next_node


def _stoppable(node: Callable[[Any], State]) -> RunnableLambda[Any, State]:
    """A step may take a quarter of the budget. A plain node would go on spending it once cancelled."""

    async def for_async_caller(state: Any) -> State:
        return await run_for_async_caller(partial(node, state))

    return RunnableLambda(lambda state: node(state), for_async_caller, name="step")  # noqa: PLW0108
