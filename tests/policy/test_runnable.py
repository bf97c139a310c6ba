"""`AdaReasoner` wherever a chat model stood."""

import asyncio
import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_tests.unit_tests import ChatModelUnitTests
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from langchain_adareason import AdaReasoner, Policy
from langchain_adareason.errors import UsageError
from tests.support.providers import WAYS, ProviderServer, Runs, Sum, add, ask
from tests.support.server import prompt_of, tool_call
from tests.support.world import FunctionModel

pytestmark = pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")

POLICY = Policy.fixed(instruction="Be brief.", temperature=0.3)
ASKED = "What is 2 + 2?\n\nBe brief."
CHOICE = "Which is a fruit?\n(A) pear\n(B) wagon"
QUESTION = {"messages": [("user", "What is 2 + 2?")]}


@pytest.fixture
def server():
    with ProviderServer() as running:
        yield running


@pytest.fixture
def smart(server):
    return AdaReasoner(model=server.model("openai"), policy=POLICY)


@pytest.fixture
def cache():
    set_llm_cache(InMemoryCache())
    yield
    set_llm_cache(None)


def echo():
    return FunctionModel(reply=lambda messages, kwargs: f"{messages[-1].text} {kwargs}")


def in_turn(server, *replies):
    server.respond = lambda body: replies[len(server.requests) - 1]


async def v3_message(model, way, config=None):
    if way == "v3":
        return model.stream_events("What is 2 + 2?", config, version="v3").output
    return await (await model.astream_events("What is 2 + 2?", config, version="v3"))


@pytest.mark.parametrize("way", [*WAYS, "v3", "async v3"])
async def test_one_run_with_the_real_prompt_and_usage_counted_once(server, smart, way):
    runs = Runs()
    config = {"callbacks": [runs]}
    with get_usage_metadata_callback() as usage:
        reply = await (ask(smart, way, config=config) if way in WAYS else v3_message(smart, way, config))
    [run], [body] = runs.started, server.requests
    assert reply.text == "Answer: 4"
    assert run["messages"][0].text == prompt_of(body) == ASKED
    assert run["metadata"]["ls_temperature"] == body["temperature"] == 0.3
    assert run["metadata"]["adareason"]["instruction"] == "Be brief."
    decision = {**run["metadata"]["adareason"], "applied": {"temperature": 0.3}, "not_applied": {}}
    assert reply.response_metadata["adareason"] == decision
    assert usage.usage_metadata["gpt-4o-mini"]["output_tokens"] == reply.usage_metadata["output_tokens"] == 3


async def test_batches_and_generate():
    smart, runs = AdaReasoner(model=echo(), policy=POLICY), Runs()
    expected = [f"{text}\n\nBe brief. {{'temperature': 0.3}}" for text in "ab"]
    assert [reply.text for reply in smart.batch(["a", "b"])] == expected
    assert [reply.text for reply in await smart.abatch(["a", "b"])] == expected
    assert sorted(reply.text for _, reply in smart.batch_as_completed(["a", "b"])) == expected
    prompts = [[HumanMessage("a")], [HumanMessage("b")]]
    for result in (
        smart.generate(prompts, callbacks=[runs]),
        await smart.agenerate(prompts, callbacks=[runs]),
    ):
        assert [generation.text for [generation] in result.generations] == expected
    assert len(runs.started) == 4
    assert smart.batch([]) == []
    bad, good = smart.batch([42, "a"], return_exceptions=True)
    assert isinstance(bad, ValueError)
    assert good.text == expected[0]


def test_the_callers_arguments_and_config_pass_through(server, smart):
    runs, run_id = Runs(), "5a1d8a0e-0000-4000-8000-000000000001"
    config = {"callbacks": [runs], "tags": ["mine"], "metadata": {"user": 1}, "run_id": run_id}
    smart.bind(seed=7).bind_tools([add]).invoke("Hi", config, stop=["END"])
    smart.bind(seed=7).invoke("Hi")
    assert server.requests[0]["stop"] == ["END"]
    assert server.requests[1]["seed"] == 7
    assert (runs.started[0]["tags"], runs.started[0]["metadata"]["user"]) == (["mine"], 1)
    assert config["metadata"] == {"user": 1}


def test_binding_tools_again_replaces_them(server):
    smart = AdaReasoner(model=server.model("openai").bind_tools([add]).with_retry(), policy=POLICY)
    smart.bind_tools([Sum]).invoke("Hi")
    assert [each["function"]["name"] for each in server.requests[0]["tools"]] == ["Sum"]


@pytest.mark.parametrize("way", [*WAYS, "v3", "async v3", "in a chain"])
async def test_its_own_callbacks_tags_and_metadata(server, way):
    own, callers = Runs(), Runs()
    smart = AdaReasoner(
        model=server.model("openai"), policy=POLICY, callbacks=[own], tags=["own"], metadata={"k": 1}
    )
    config = {"callbacks": [callers]}
    if way == "in a chain":
        (RunnableLambda(str) | smart.bind_tools([add])).invoke("Hi", config)
    else:
        await (ask(smart, way, config=config) if way in WAYS else v3_message(smart, way, config))
    for [run] in (own.started, callers.started):
        assert "own" in run["tags"]
        assert run["metadata"]["k"] == 1


async def test_event_streams_hold_the_reply_once(server, smart):
    chain = ChatPromptTemplate([("user", "{q}")]) | smart | StrOutputParser()
    assert list(chain.stream({"q": "Hi"}))[:2] == ["Ans", "wer: 4"]
    for runnable, given in ((smart, "Hi"), (chain, {"q": "Hi"}), (create_agent(smart, [add]), QUESTION)):
        events = [event async for event in runnable.astream_events(given, version="v2")]
        chunks = [event["data"]["chunk"].text for event in events if event["event"] == "on_chat_model_stream"]
        assert "".join(chunks) == "Answer: 4"
        assert sum(event["event"] == "on_chat_model_start" for event in events) == 1


@pytest.mark.filterwarnings("ignore:.*(deprecated|v3)")
def test_an_agents_streams_hold_the_reply_once(smart):
    agent = create_agent(smart, [add])
    with get_usage_metadata_callback() as usage:
        chunks = [chunk.text for chunk, _ in agent.stream(QUESTION, stream_mode="messages")]
    assert [chunk for chunk in chunks if chunk] == ["Ans", "wer: 4"]
    assert usage.usage_metadata["gpt-4o-mini"]["output_tokens"] == 3
    streams = agent.stream_events(QUESTION, version="v3").messages
    assert ["".join(stream.text) for stream in streams] == ["Answer: 4"]


@pytest.mark.parametrize("name", ["gpt-4o-mini", "no-profile"])
def test_an_agent_with_tools_and_a_response_format(server, name):
    native = name == "gpt-4o-mini"
    in_turn(server, tool_call("add", a=2, b=2), '{"total": 4}' if native else tool_call("Sum", total=4))
    smart = AdaReasoner(model=server.model("openai", name), policy=POLICY)
    state = create_agent(smart, [add], response_format=Sum).invoke(QUESTION)
    assert state["structured_response"] == Sum(total=4)
    assert state["messages"][0].text == "What is 2 + 2?"
    found = [(prompt_of(body), body["temperature"], "response_format" in body) for body in server.requests]
    assert found == [(ASKED, 0.3, native)] * 2


def test_a_conversation_is_summarised_and_its_history_holds_no_edit(server, smart):
    summariser = SummarizationMiddleware(smart, trigger=("messages", 5), keep=("messages", 1))
    agent = create_agent(smart, middleware=[summariser], system_prompt="Help.", checkpointer=InMemorySaver())
    for text in ("one", "two", "three"):
        state = agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": "1"}})
    second = [message["content"] for message in server.requests[1]["messages"]]
    assert second == ["Help.", "one\n\nBe brief.", "Answer: 4", "two\n\nBe brief."]
    assert len(server.requests) == 4
    assert [message.text for message in state["messages"]][1:] == ["three", "Answer: 4"]


def test_multimodal_content_keeps_its_place_and_the_callers_messages_stay_unchanged(server, smart):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [SystemMessage("Help."), HumanMessage([{"type": "text", "text": "What is it?"}, image])]
    before = copy.deepcopy(messages)
    smart.invoke(messages)
    smart.invoke([HumanMessage([image])])
    with_text, without = (body["messages"][-1]["content"] for body in server.requests)
    assert with_text == [{"type": "text", "text": "What is it?\n\nBe brief."}, image]
    assert without == [image, {"type": "text", "text": "Be brief."}]
    assert messages == before


def test_a_request_with_no_question_goes_out_untouched(server, smart):
    reply = smart.invoke([SystemMessage("Greet me.")])
    assert reply.response_metadata["adareason"]["action"] == "untouched"
    assert "temperature" not in server.requests[0]


@pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama"])
def test_a_cache_does_not_turn_samples_into_copies(server, cache, provider):
    model = server.model(provider)
    model.invoke("Hi")
    for temperature in [1.0] * 5 + [0.2, 0.8]:
        AdaReasoner(model=model, policy=Policy.fixed(temperature=temperature)).invoke("Hi")
    create_agent(model).invoke({"messages": [("user", "Hi")]})
    assert len(server.requests) == 8


def test_greedy_replies_are_cached_without_their_decision(server, cache):
    model = server.model("openai")
    for limit in (10, 10, 20):
        AdaReasoner(model=model, policy=Policy.fixed(temperature=0.0, max_tokens=limit)).invoke("Hi")
    assert "adareason" not in model.invoke("Hi", temperature=0.0, max_tokens=10).response_metadata
    assert len(server.requests) == 2


@pytest.mark.parametrize("way", WAYS)
async def test_it_asks_again_only_while_the_reply_is_unreadable(server, cache, way):
    in_turn(server, "Hard to say.", "Hard to say.", "Answer: (A)", "Answer: (B)")
    smart = AdaReasoner(model=server.model("openai"), policy=Policy.fixed(temperature=0.0, attempts=4))
    with get_usage_metadata_callback() as usage:
        reply = await ask(smart, way, CHOICE)
    assert (reply.text, reply.response_metadata["adareason"]["calls"]) == ("Answer: (A)", 3)
    assert [body["temperature"] for body in server.requests] == [0.0, 0.7, 0.7]
    assert not any("attempts" in body for body in server.requests)
    assert reply.usage_metadata["output_tokens"] == usage.usage_metadata["gpt-4o-mini"]["output_tokens"] == 11


@pytest.mark.parametrize(
    ("replies", "winner"), [(["5", "4", "4"], "4"), (["4", "4"], "4"), (["3", "4", "5", "6"], "3")]
)
def test_a_vote_ends_when_two_agree(server, replies, winner):
    in_turn(server, *replies)
    reply = AdaReasoner(model=server.model("openai"), policy=Policy.fixed(samples=4)).invoke("2 + 2?")
    assert (reply.text, len(server.requests)) == (winner, len(replies))


def test_an_agent_streams_only_the_winner_of_a_vote(server):
    in_turn(server, "5", "4", "4")
    agent = create_agent(AdaReasoner(model=server.model("openai"), policy=Policy.fixed(samples=3)))
    assert "".join(chunk.text for chunk, _ in agent.stream(QUESTION, stream_mode="messages")) == "4"


async def test_tool_calls_and_schemas_are_not_voted_on(server):
    in_turn(server, tool_call("add", a=2, b=2), '{"total": 4}')
    smart = AdaReasoner(model=server.model("openai"), policy=Policy.fixed(samples=3))
    assert (await ask(smart.bind_tools([add]), "stream")).tool_calls[0]["args"] == {"a": 2, "b": 2}
    assert smart.with_structured_output(Sum).invoke("Hi") == Sum(total=4)
    assert len(server.requests) == 2


async def test_a_model_that_cannot_stream_keeps_its_broken_tool_calls():
    broken = {"name": "add", "args": "not json", "id": "2", "error": None}
    reply = AIMessage("", tool_calls=[{"name": "add", "args": {}, "id": "1"}], invalid_tool_calls=[broken])
    chunk = await ask(AdaReasoner(model=FunctionModel(reply=lambda *_: reply), policy=POLICY), "stream")
    assert [call["id"] for call in chunk.tool_calls + chunk.invalid_tool_calls] == ["1", "2"]


def test_one_wrapper_inside_another(server):
    server.respond = lambda body: '{"total": 4}'
    model = server.model("openai").with_fallbacks([server.model("azure")])
    inner = AdaReasoner(model=model, policy=Policy.fixed("Inner.", temperature=0.9, max_tokens=20))
    assert AdaReasoner(model=inner, policy=POLICY).with_structured_output(Sum).invoke("Hi") == Sum(total=4)
    [body] = server.requests
    assert prompt_of(body) == "Hi\n\nBe brief.\n\nInner."
    assert (body["temperature"], body["max_completion_tokens"], "response_format" in body) == (0.3, 20, True)


async def test_concurrent_calls_on_one_model_do_not_cross():
    model = echo()
    wrappers = [AdaReasoner(model=model, policy=Policy.fixed(max_tokens=n + 1)) for n in range(64)]
    expected = [f"{n} {{'max_tokens': {n + 1}}}" for n in range(64)]
    with ThreadPoolExecutor(64) as pool:
        assert list(pool.map(lambda n: wrappers[n].invoke(str(n)).text, range(64))) == expected
    replies = await asyncio.gather(*(each.ainvoke(str(n)) for n, each in enumerate(wrappers)))
    assert [reply.text for reply in replies] == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model": "openai:gpt-4o"}, "must be a chat model"),
        ({"model": echo() | StrOutputParser()}, "belongs in `program`"),
        ({"model": echo(), "cache": True}, "Set `cache` on the wrapped model"),
    ],
)
def test_mistakes_are_named(fields, message):
    with pytest.raises((UsageError, ValueError), match=message):
        AdaReasoner(policy=POLICY, **fields)


class TestStandardSuite(ChatModelUnitTests):
    @property
    def chat_model_class(self):
        return AdaReasoner

    @property
    def chat_model_params(self):
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model="gpt-4o-mini", api_key="dummy", base_url="http://127.0.0.1/v1")
        return {"model": model, "policy": POLICY}


def test_an_agent_with_a_schema_takes_a_model_that_has_no_name():
    class Hour(BaseModel):
        hour: int

    class Nameless(FakeMessagesListChatModel):
        def bind_tools(self, tools, **_):
            return self

    model = Nameless(responses=[AIMessage("", tool_calls=[{"name": "Hour", "args": {"hour": 3}, "id": "1"}])])
    agent = create_agent(AdaReasoner(model=model, policy=Policy.fixed("Be brief.")), response_format=Hour)
    assert agent.invoke({"messages": "When?"})["structured_response"] == Hour(hour=3)
