"""`AdaReasonerMiddleware` in agents."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware, wrap_model_call
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import get_usage_metadata_callback
from langgraph.checkpoint.memory import InMemorySaver

from langchain_adareason import AdaReasoner, AdaReasonerMiddleware, Policy
from tests.support.providers import ProviderServer, Runs, Sum, add, ask, refusal
from tests.support.server import prompt_of, tool_call

POLICY = Policy.fixed(instruction="Be brief.", temperature=0.3)
ASKED = "What is 2 + 2?\n\nBe brief."
QUESTION = {"messages": [("user", "What is 2 + 2?")]}
both_ways = pytest.mark.parametrize("way", ["invoke", "ainvoke"])


@pytest.fixture
def server():
    with ProviderServer() as running:
        yield running


def agent_on(model, policy=POLICY, before=(), after=(), **options):
    return create_agent(model, [add], middleware=[*before, AdaReasonerMiddleware(policy), *after], **options)


def in_turn(server, *replies):
    server.respond = lambda body: replies[(len(server.requests) - 1) % len(replies)]


@both_ways
async def test_every_turn_gets_the_decision_and_the_history_does_not(server, way):
    in_turn(server, tool_call("add", a=2, b=2), "Answer: 4")
    agent, runs = (
        agent_on(server.model("openai"), system_prompt="Help.", checkpointer=InMemorySaver()),
        Runs(),
    )
    config = {"configurable": {"thread_id": "1"}, "callbacks": [runs]}
    with get_usage_metadata_callback() as usage:
        await ask(agent, way, QUESTION, config)
    messages = agent.get_state(config).values["messages"]
    assert [message.text for message in messages] == ["What is 2 + 2?", "", "4", "Answer: 4"]
    assert [(prompt_of(body), body["temperature"]) for body in server.requests] == [(ASKED, 0.3)] * 2
    assert all(body["messages"][0]["content"] == "Help." for body in server.requests)
    assert [run["metadata"]["adareason"]["instruction"] for run in runs.started] == ["Be brief."] * 2
    assert messages[-1].response_metadata["adareason"]["applied"] == {"temperature": 0.3}
    assert usage.usage_metadata["gpt-4o-mini"]["output_tokens"] == 1 + 3


@pytest.mark.parametrize("response_format", [None, Sum])
def test_it_sends_what_the_wrapper_sends(server, response_format):
    in_turn(server, tool_call("add", a=2, b=2), '{"total": 4}')
    model = server.model("openai")
    state = agent_on(model, response_format=response_format).invoke(QUESTION)
    create_agent(AdaReasoner(model=model, policy=POLICY), [add], response_format=response_format).invoke(
        QUESTION
    )
    assert state.get("structured_response") == (response_format and Sum(total=4))
    assert server.requests[:2] == server.requests[2:]


async def test_streams_hold_the_reply_once(server):
    agent = agent_on(server.model("openai"))
    chunks = [chunk.text for chunk, _ in agent.stream(QUESTION, stream_mode="messages")]
    assert [chunk for chunk in chunks if chunk] == ["Ans", "wer: 4"]
    events = [event async for event in agent.astream_events(QUESTION, version="v2")]
    chunks = [event["data"]["chunk"].text for event in events if event["event"] == "on_chat_model_stream"]
    assert "".join(chunks) == "Answer: 4"


@pytest.mark.parametrize("place", ["before", "after"])
def test_anthropics_prompt_caching_still_applies(server, place):
    caching = AnthropicPromptCachingMiddleware(unsupported_model_behavior="raise")
    agent_on(server.model("anthropic"), system_prompt="Help.", **{place: [caching]}).invoke(QUESTION)
    [body] = server.requests
    assert body["system"][-1]["cache_control"]["type"] == "ephemeral"
    assert (prompt_of(body), body["temperature"]) == (ASKED, 0.3)


def test_settings_of_earlier_middleware_are_kept(server):
    @wrap_model_call
    def larger_context(request, handler):
        return handler(request.override(model_settings={"options": {"num_ctx": 512}}))

    agent_on(server.model("ollama"), before=[larger_context]).invoke(QUESTION)
    assert server.requests[0]["options"] == {"num_ctx": 512, "temperature": 0.3}


def test_it_follows_a_model_that_earlier_middleware_swaps_in(server):
    with ProviderServer(lambda body: refusal(500)) as broken:
        agent_on(broken.model("openai"), before=[ModelFallbackMiddleware(server.model("ollama"))]).invoke(
            QUESTION
        )
    assert server.requests[0]["options"] == {"temperature": 0.3}


def test_samples_bypass_the_models_cache(server):
    agent = agent_on(server.model("openai", cache=InMemoryCache()))
    for _ in range(2):
        agent.invoke(QUESTION)
    assert len(server.requests) == 2


@both_ways
async def test_it_asks_again(server, way):
    in_turn(server, tool_call("add", a=2, b=2), "Hard to say.", "Answer: (A)")
    question = {"messages": [("user", "Which is 2 + 2?\n(A) four\n(B) five")]}
    state = await ask(agent_on(server.model("openai"), Policy.fixed(attempts=3)), way, question)
    assert [message.text for message in state["messages"][1:]] == ["", "4", "Answer: (A)"]
    assert state["messages"][-1].response_metadata["adareason"]["calls"] == 2


def test_only_the_winner_of_a_vote_is_streamed(server):
    in_turn(server, "5", "4", "4")
    agent = agent_on(server.model("openai"), Policy.fixed(samples=3))
    assert "".join(chunk.text for chunk, _ in agent.stream(QUESTION, stream_mode="messages")) == "4"
    assert len(server.requests) == 3


def test_a_response_format_is_not_voted_on(server):
    in_turn(server, '{"total": 4}')
    state = agent_on(server.model("openai"), Policy.fixed(samples=3), response_format=Sum).invoke(QUESTION)
    assert (state["structured_response"], len(server.requests)) == (Sum(total=4), 1)
