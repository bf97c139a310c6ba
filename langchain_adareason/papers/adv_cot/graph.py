"""adv-CoT as a LangGraph. The edges are the arrows of the paper's Figure 2."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from langgraph.graph import END, START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from langchain_adareason.graph.folder import Folder
from langchain_adareason.graph.threads import Graph, next_node
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adv_cot.nodes import discriminator, generator, modifier, proposer
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.papers.adv_cot.review import review
from langchain_adareason.papers.adv_cot.settings import GraphInput, ModelNames, OptimizationOptions
from langchain_adareason.papers.adv_cot.state import Output, State
from langchain_adareason.papers.adv_cot.steps import Steps
from langchain_adareason.runs.inputs import Inputs, ProgramFactory
from langchain_adareason.tasks.rewards.prepare import RewardLike

RECURSION_LIMIT = 100_000
"""Rounds and the budget end a run. Pass this in the config when the graph is called inside a Runnable."""

_State = GraphInput.added_to(State)


def create_adv_cot_graph(
    model: AnyRunnable | str,
    *,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    discriminator: AnyRunnable | str | None = None,
    proposer: AnyRunnable | str | None = None,
    modifier: AnyRunnable | str | None = None,
    program: ProgramFactory | None = None,
    inputs: Inputs | None = None,
    reward: RewardLike = None,
    allow_tools: bool = False,
    tool_results: Mapping[str, Any] | None = None,
    redact: Callable[[str], str] | bool = True,
    stop_when: Callable[[Prompts], bool] | None = None,
    folder: str | Path | None = None,
) -> Graph:
    """The graph that `optimize_prompt` runs. Its input is `examples`, `budget`, `seed` and other `PromptSettings`.

    Args:
        model: The generator, and each role not given. With a name, the graph's context can name other models.
        checkpointer: Makes the run resumable, with `invoke(None, config)`.
        store: Keeps the examples and replies. By default, the checkpointer's own SQLite or Postgres database.
        discriminator: Judges answers, and becomes the verifier.
        proposer: Advises from the hard cases.
        modifier: Rewrites prompts. By default the proposer's model.
        program: Builds your chain or agent around a chat model.
        inputs: Makes the program's input from an example, where that cannot be inferred.
        reward: Grades the program's output. By rule, unless given.
        allow_tools: Consent to running the program's tools many times.
        tool_results: By a tool's name, a value or a function of the call's arguments. That tool does not run.
        redact: Rewrites each text of an example that is stored. By default private values get stand-ins.
        stop_when: Asked after each candidate. True ends the rounds.
        folder: Refuse any path outside this one. Give it wherever others can call the graph.
    """
    options = OptimizationOptions(
        discriminator=discriminator,
        proposer=proposer,
        modifier=modifier,
        program=program,
        inputs=inputs,
        reward=reward,
        allow_tools=allow_tools,
        tool_results=tool_results,
        redact=redact,
        stop_when=stop_when,
    )
    return build_graph(Steps(model, options, checkpointer, folder=Folder(folder)), store)


def build_graph(steps: Steps, store: BaseStore | None) -> Graph:
    """Wire the nodes. They are sync, so that servers run them in threads, where they may block."""
    context = ModelNames if isinstance(steps.model, str) else None
    graph: Any = StateGraph(_State, context, input_schema=GraphInput, output_schema=Output)
    graph.add_node("prepare", steps.prepare, input_schema=_State)
    for node in (generator, discriminator, proposer, modifier, review):
        graph.add_node(node.__name__, steps.learning(node))
    graph.add_node("verifier", steps.verifier)

    graph.add_edge(START, "prepare")
    graph.add_edge("prepare", "generator")
    graph.add_conditional_edges("generator", next_node, ["discriminator", "generator"])
    graph.add_conditional_edges(
        "discriminator", next_node, ["proposer", "modifier", "generator", "review", "verifier"]
    )
    graph.add_edge("proposer", "modifier")
    graph.add_conditional_edges("modifier", next_node, ["generator", "discriminator"])
    graph.add_edge("review", "discriminator")
    graph.add_edge("verifier", END)
    compiled: Graph = graph.compile(checkpointer=steps.checkpointer, store=store, name="adv-CoT")
    return compiled
