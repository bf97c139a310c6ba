"""No tool runs without consent, and a result can stand in for any."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import BaseTool, InjectedToolCallId, Tool, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel

from langchain_adareason import (
    Budget,
    Example,
    aevaluate,
    atune,
    create_tuning_graph,
    estimate_tuning,
    evaluate,
    optimize_prompt,
    train_policy,
)
from langchain_adareason.errors import UsageError
from tests.support.orders import Shop, orders
from tests.support.server import error, tool_call
from tests.support.world import WordEmbeddings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RESULTS = {"cancel": "cancelled", "track": lambda order: f"{order} is in Oslo"}


@pytest.fixture
def shop(server):
    return Shop(server)


def graph_of(*nodes):
    named = [(f"step{place}", node) for place, node in enumerate(nodes)]
    return StateGraph(MessagesState).add_sequence(named).add_edge(START, "step0").compile()


def asking(llm):
    return lambda state: {"messages": [llm.invoke(state["messages"])]}


def named_tool_node(shop, llm):
    return graph_of(asking(llm.bind_tools(shop.tools)), ToolNode(shop.tools, name="act"))


def subgraph(shop, llm):
    return graph_of(lambda state: {"messages": []}, shop.agent(llm))


def agent_in_a_function(shop, llm):
    agent = shop.agent(llm, middleware=[ToolRetryMiddleware(initial_delay=30)])
    return graph_of(lambda state: {}, lambda state: agent.invoke(state))  # noqa: PLW0108


def looked_up_by_name(shop, llm):
    by_name = {each.name: each for each in shop.tools}

    def act(state):
        return {"messages": [by_name[call["name"]].invoke(call) for call in state["messages"][-1].tool_calls]}

    return graph_of(asking(llm.bind_tools(shop.tools)), act)


def step_after(shop, llm):
    return llm | (lambda _: {"order": 1}) | shop.cancel


def fallback(shop, llm):
    return llm | RunnableLambda(lambda _: 1 / 0).with_fallbacks([(lambda _: {"order": 1}) | shop.cancel])


def function_after(shop, llm):
    cancel = shop.cancel
    return llm | (lambda _: cancel.invoke({"order": 1}))


def swallowed(call):
    def step(given):
        for _ in range(2):
            with contextlib.suppress(Exception):
                call()
        return given

    return RunnableLambda(step)


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [named_tool_node, subgraph, agent_in_a_function, looked_up_by_name, step_after, fallback, function_after],
)
def test_a_tool_that_can_be_seen_is_refused_before_any_call_and_can_be_stood_in_for(build, shop):
    with pytest.raises(UsageError, match=r"cancel.*allow_tools.*tool_results"):
        shop.tune(lambda llm: build(shop, llm))
    assert not shop.server.requests
    results = RESULTS if build not in (step_after, fallback, function_after) else {"cancel": "cancelled"}
    examples = [Example(question=each.question, answer="cancelled") for each in orders()]
    shop.tune(lambda llm: build(shop, llm), examples, tool_results=results)
    assert shop.server.requests
    assert not shop.ran


@pytest.mark.parametrize("way", ["invoke", "run", "no callbacks"])
async def test_a_hidden_tool_is_stopped_though_the_program_swallows_errors(way, shop):
    step = swallowed(
        {
            "invoke": lambda: shop.tools[0].invoke({"order": 1}),
            "run": lambda: shop.tools[0].run({"order": 1}),
            "no callbacks": lambda: shop.tools[0].invoke({"order": 1}, {"callbacks": []}),
        }[way]
    )
    options = {"embeddings": WordEmbeddings(), "max_concurrency": 1}
    with pytest.raises(UsageError, match="allow_tools"):
        estimate_tuning(
            shop.model, orders(), program=lambda llm: RunnablePassthrough() | step | llm, **options
        )
    assert not shop.server.requests
    with pytest.raises(UsageError, match="allow_tools"):
        await atune(
            shop.model, orders(), program=lambda llm: llm | step | (lambda m: m.text) | llm, **options
        )
    assert (shop.ran, len(shop.server.requests)) == ([], 1)


def test_tools_that_are_only_offered_need_no_consent(shop):
    tools = shop.tools
    for program in (lambda llm: llm.bind_tools(tools), lambda llm: lambda q: llm.bind_tools(tools).invoke(q)):
        assert shop.tune(program).report.before.accuracy.value == 1


def test_an_agents_structured_output_needs_no_consent(shop):
    class Verdict(BaseModel):
        answer: str

    shop.server.respond = lambda body: tool_call("Verdict", answer="yes")
    examples = [Example(question=f"Is {number} a number?", answer="yes") for number in range(12)]
    run = shop.tune(lambda llm: create_agent(llm, response_format=ToolStrategy(Verdict)), examples)
    assert run.report.before.accuracy.value == 1


@pytest.mark.parametrize(
    "build",
    [
        lambda llm, _: llm.bind_tools([{"type": "web_search"}]),
        lambda llm, _: create_agent(llm, [{"type": "mcp", "server_label": "shop"}]),
        lambda llm, _: llm | (lambda m: m.text) | llm.bind(web_search_options={}),
        lambda llm, own: llm | (lambda m: m.text) | own.bind_tools([{"type": "web_search"}]),
    ],
)
def test_a_providers_own_tools_need_consent(build, shop):
    with pytest.raises(UsageError, match=r"provider would run (web_search|mcp)"):
        shop.tune(lambda llm: build(llm, shop.model))
    assert not shop.server.requests


@pytest.mark.slow
@pytest.mark.parametrize("learn", [train_policy, optimize_prompt])
def test_the_other_optimisers_take_stand_ins(learn, shop):
    options = {"embeddings": WordEmbeddings()} if learn is train_policy else {}
    learn(
        shop.model, orders(24), program=shop.agent, tool_results=RESULTS, budget=Budget(calls=200), **options
    )
    assert "1 is in Oslo" in str(shop.server.requests)
    assert not shop.ran


def test_the_graph_takes_stand_ins(shop):
    graph = create_tuning_graph(
        shop.model, program=shop.agent, tool_results=RESULTS, embeddings=WordEmbeddings()
    )
    assert graph.invoke({"examples": orders(), "budget": {"calls": 60}})["finished"]
    assert not shop.ran


def test_a_tool_without_a_stand_in_still_needs_consent(shop):
    agent, covered = {"agent": shop.agent(shop.model)}, {"cancel": "cancelled"}
    with pytest.raises(UsageError, match="would run track again"):
        evaluate(agent, orders(2), tool_results=covered)
    evaluate(agent, orders(2), tool_results=covered, allow_tools=True)
    assert shop.ran == [("track", 1)]
    evaluate(agent, orders(1))
    assert shop.ran[1:] == [("cancel", 0)]


@pytest.mark.parametrize(
    ("program", "results", "message"),
    [
        (Shop.agent, {"refund": "paid"}, "'refund', which is no tool.*cancel, track"),
        (named_tool_node, {"cancel_order": "done"}, "'cancel_order', which is no tool"),
        (lambda _, llm: llm, {"cancel": "done"}, "It has none"),
        (Shop.agent, ["cancel"], "maps the names"),
        (
            Shop.agent,
            {**RESULTS, "cancel": lambda a, b: "done"},
            r"must take the tool's arguments \['order'\]",
        ),
    ],
)
def test_mistakes_in_the_stand_ins_are_named(program, results, message, shop):
    with pytest.raises(UsageError, match=message):
        shop.tune(lambda llm: program(shop, llm), tool_results=results, allow_tools=True)
    assert not shop.ran


async def in_oslo(order):
    return f"{order} is in Oslo"


@pytest.mark.slow
@pytest.mark.parametrize(
    "result",
    [
        in_oslo,
        RESULTS["track"],
        lambda call: f"{call['order']} is in Oslo",
        lambda **call: "1 is in Oslo" * (call == {"order": 1}),
    ],
)
@pytest.mark.parametrize("kind", ["injected", "async", "class"])
async def test_a_stand_in_gets_the_calls_arguments_for_tools_of_any_kind(result, kind, shop):
    @tool("track", response_format="content_and_artifact")
    def injected(order: int, runtime: ToolRuntime, call_id: Annotated[str, InjectedToolCallId]):
        """Say where an order is."""
        shop.ran.append(order)

    @tool("track")
    async def later(order: int):
        """Say where an order is."""
        shop.ran.append(order)

    class Track(BaseTool):
        def _run(self, order: int):
            shop.ran.append(order)

    tools = {"injected": injected, "async": later, "class": Track(name="track", description="Where")}
    agent = {"agent": create_agent(shop.model, [tools[kind]])}
    results = await aevaluate(agent, orders(2)[1:], tool_results={"track": result})
    assert results.rows[0].outcomes["agent"].output == 'track({"order": 1})\n1 is in Oslo'
    assert not shop.ran


def test_a_tool_of_one_text_and_one_in_a_thread_have_stand_ins(shop):
    shout = Tool("shout", shop.ran.append, "Say it loudly.")

    def in_thread(text, config):
        with ThreadPoolExecutor() as pool:
            return pool.submit(shout.invoke, text, config).result()

    examples = [Example(question="hello", answer="HELLO")]
    results = evaluate(
        {"plain": shout, "thread": in_thread},
        examples,
        tool_results={"shout": lambda tool_input: tool_input.upper()},
    )
    assert [each.output for each in results.rows[0].outcomes.values()] == ["HELLO", "HELLO"]
    assert not shop.ran


def test_the_tool_is_itself_in_other_threads_and_after_the_run(shop):
    run, elsewhere = BaseTool.run, []

    def cancelled():
        thread = threading.Thread(target=lambda: elsewhere.append(shop.cancel.invoke({"order": 9})))
        thread.start()
        thread.join()
        return "cancelled"

    evaluate({"agent": shop.agent(shop.model)}, orders(1), tool_results={**RESULTS, "cancel": cancelled})
    assert elsewhere == [shop.cancel.invoke({"order": 9})] == ["really cancelled"]
    assert BaseTool.run is run


@pytest.mark.slow
@pytest.mark.parametrize("holds_its_model", [False, True])
def test_a_run_is_reused_until_a_stand_in_changes(holds_its_model, shop, tmp_path):
    def paid(cancelled):
        shop.server.requests.clear()
        options = {"tool_results": {**RESULTS, "cancel": cancelled}, "run_dir": tmp_path}
        if holds_its_model:
            evaluate({"agent": shop.agent(shop.model)}, orders(), **options)
        else:
            shop.tune(shop.agent, **options)
        return [" ".join(str(each["content"]) for each in body["messages"]) for body in shop.server.requests]

    assert "Cancel order 0 None cancelled" in paid("cancelled")
    assert not paid("cancelled")
    again = paid("too late")
    assert "Cancel order 0 None too late" in again
    assert holds_its_model or "Cancel order 0" not in again


@pytest.mark.parametrize(
    ("reference", "raised", "status"),
    [
        ({"tool_calls": [{"name": "track", "args": {"order": 2}}]}, RuntimeError, "graded"),
        ({"tool_calls": [{"name": "track", "args": {"order": 1}}]}, KeyError, "failed"),
        ({"answer": "Lyon"}, KeyError, "graded"),
        ({"answer": "Lyon"}, OSError, "failed"),
    ],
)
def test_an_error_that_the_models_call_caused_is_a_wrong_answer(reference, raised, status, shop):
    def track(order):
        raise raised("No such order")

    examples = [Example(question="Track order 1", **reference)]
    results = evaluate({"a": shop.agent(shop.model)}, examples, tool_results={**RESULTS, "track": track})
    outcome = results.rows[0].outcomes["a"]
    assert (outcome.status, outcome.score) == (status, 0)
    assert status == "failed" or outcome.output == 'track({"order": 1})'


@pytest.mark.slow
def test_a_call_that_the_provider_rejects_as_malformed_is_a_wrong_answer(shop, tmp_path):
    respond = shop.server.respond
    refusal = error(400, "Failed to call a function.", code="tool_use_failed")
    shop.server.respond = lambda body: (
        refusal if "Cancel order" in str(body["messages"][-1]) else respond(body)
    )
    options = {"tool_results": RESULTS, "budget": Budget(calls=300), "run_dir": tmp_path}
    before = shop.tune(shop.agent, orders(40), **options).report.before
    assert (before.failures, before.accuracy.value < 1) == (0, True)
    shop.server.requests.clear()
    assert shop.tune(shop.agent, orders(40), **options).report.before == before
    assert not shop.server.requests
