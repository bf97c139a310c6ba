"""Serving a policy that routes, with each provider's real client."""

import json
import math

import numpy as np
import pytest
from langchain.agents import create_agent
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, SystemMessage, ToolMessage

from langchain_adareason import AdaReasoner, AdaReasonerMiddleware, Budget, Example, Policy, Prices, evaluate
from langchain_adareason.errors import UsageError
from langchain_adareason.policy.layout import Layout
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.policy.router import Router
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.edit import Rule
from langchain_adareason.prompting.route import Arm, Route, Stage
from tests.support.providers import WAYS, ProviderServer, Sum, add, ask, settings_in
from tests.support.server import error, tool_call

MINI, NANO = Arm(model="mini"), Arm(model="nano")
AGREE = Route(stages=[Stage(arms=[MINI, NANO])])
CALL = {"name": "add", "args": {"a": 2, "b": 2}, "id": "call_1"}


def routing(route, recipe=Recipe()):
    sites = [
        SitePolicy(Layout(site={"is_bound": each}), recipe, router=Router((route,))) for each in (False, True)
    ]
    return Policy(sites)


@pytest.fixture
def server():
    with ProviderServer() as running:
        yield running


def serving(server, route, **replies):
    server.respond = lambda body: replies[body["model"]]
    models = {name: server.openai(name) for name in ("mini", "nano")}
    return {"models": models, "policy": routing(route)}


def asked(server):
    return sorted(body["model"] for body in server.requests)


async def streamed_events(runnable, given):
    events = [
        each async for each in runnable.astream_events(given) if each["event"] == "on_chat_model_stream"
    ]
    return "".join(each["data"]["chunk"].text for each in events)


def test_a_missing_name_is_an_error_before_any_call(server, tmp_path):
    routing(AGREE).save(tmp_path)
    policy, models = Policy.load(tmp_path), {"mini": server.openai()}
    assert policy.models == {"mini", "nano"}
    with pytest.raises((UsageError, ValueError), match="'nano', and was given only 'mini'"):
        AdaReasoner(model=server.openai(), models=models, policy=policy)
    with pytest.raises(UsageError, match="'mini', 'nano'"):
        AdaReasonerMiddleware(policy)
    with pytest.raises(UsageError, match="must be a chat model"):
        AdaReasonerMiddleware(policy, models={"mini": "gpt-4o-mini"})


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("nano", "kept", "calls"),
    [("So it is 4.", "Answer: 4", 2), ("Answer: 5", "Answer: 6", 3), ("", "Answer: 6", 3)],
)
async def test_a_cheap_answer_is_kept_only_when_two_agree(server, way, nano, kept, calls):
    smart = AdaReasoner(
        model=server.openai("big"), **serving(server, AGREE, mini="Answer: 4", nano=nano, big="Answer: 6")
    )
    reply = await ask(smart, way)
    assert (reply.text, len(server.requests)) == (kept, calls)
    assert reply.response_metadata["adareason"]["calls"] == calls
    assert reply.usage_metadata["input_tokens"] == calls * len(
        json.dumps(server.requests[0]["messages"]).split()
    )


@pytest.mark.parametrize(
    ("probability", "models"), [(0.95, ["mini"]), (0.6, ["big", "mini"]), (None, ["big", "mini"])]
)
def test_or_when_the_answers_own_probability_is_high(server, probability, models):
    tokens = [("Hmm", 0.1), (".\nAnswer:", 1), (" 4", probability)] if probability else []
    logprobs = {"content": [{"token": t, "logprob": math.log(p), "top_logprobs": []} for t, p in tokens]}
    route = Route(stages=[Stage(arms=[MINI], probability=0.9)])
    options = serving(
        server, route, mini={"content": "Hmm.\nAnswer: 4", "logprobs": logprobs}, big="Answer: 6"
    )
    AdaReasoner(model=server.openai("big"), **options).invoke("Hi")
    assert asked(server) == models
    assert [body.get("logprobs") for body in server.requests] == [True, None][: len(models)]


def test_a_cheap_model_that_is_down_costs_no_answer(server):
    options = serving(server, AGREE, mini=error(500), nano="Answer: 4", big="Answer: 6")
    with pytest.warns(UserWarning, match="cheap model failed"):
        assert AdaReasoner(model=server.openai("big"), **options).invoke("Hi").text == "Answer: 6"


@pytest.mark.parametrize(("nano", "kept"), [("Answer: 4", "Answer: 4"), ("Answer: 5", "Answer: 6")])
async def test_only_the_kept_reply_is_streamed(server, nano, kept):
    options, big = serving(server, AGREE, mini="Answer: 4", nano=nano, big="Answer: 6"), server.openai("big")
    smart = AdaReasoner(model=big, **options)
    for agent in (create_agent(smart), create_agent(big, middleware=[AdaReasonerMiddleware(**options)])):
        pieces = [piece for piece, _ in agent.stream({"messages": "Hi"}, stream_mode="messages")]
        assert "".join(piece.text for piece in pieces) == kept
        assert isinstance(pieces[0], AIMessageChunk) == (kept == "Answer: 6")
        assert await streamed_events(agent, {"messages": "Hi"}) == kept
    server.requests.clear()
    with get_usage_metadata_callback() as counted:
        assert await streamed_events(smart, "Hi") == kept
    sent = sum(len(json.dumps(body["messages"]).split()) for body in server.requests)
    assert sum(usage["input_tokens"] for usage in counted.usage_metadata.values()) == sent
    assert (len(list(smart.stream("Hi"))) > 1) == (kept == "Answer: 6")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("include_raw", [False, True])
@pytest.mark.parametrize(("nano", "total"), [(4, 4), (5, 6)])
async def test_a_schema_binds_to_each_provider_and_its_parser_reads_the_reply(
    server, way, include_raw, nano, total
):
    totals = {"claude-sonnet-4-6": 4, "qwen3": nano, "gpt-4o": 6}
    server.respond = lambda body: (
        tool_call("Sum", total=totals[body["model"]])
        if body.get("tools")
        else json.dumps({"total": totals[body["model"]]})
    )
    models = {"mini": server.model("anthropic"), "nano": server.model("ollama")}
    smart = AdaReasoner(model=server.openai("gpt-4o"), models=models, policy=routing(AGREE))
    chain = smart.with_structured_output(Sum, include_raw=include_raw)
    if "stream" in way and not include_raw:
        output = (
            [*chain.stream("Hi")][-1] if way == "stream" else [each async for each in chain.astream("Hi")][-1]
        )
    else:
        output = await ask(chain, way)
    assert (output["parsed"] if include_raw else output) == Sum(total=total)
    assert all("total" in json.dumps(body) for body in server.requests)


def test_a_routed_models_fallback_gets_the_schema_too(server):
    def structured(fallback):
        models = {"mini": server.openai("gpt-4o-mini").with_fallbacks([fallback])}
        smart = AdaReasoner(model=server.openai("big"), models=models, policy=routing(Route(last=MINI)))
        return smart.with_structured_output(Sum)

    server.respond = lambda body: '{"total": 4}' if body["model"] == "gpt-4o" else error(404, "No such model")
    assert structured(server.openai("gpt-4o")).invoke("Hi") == Sum(total=4)
    with pytest.raises(UsageError, match="must be of its provider"):
        structured(server.model("anthropic"))


@pytest.mark.parametrize("how", ["wrapper", "middleware", "bound below"])
def test_an_agents_whole_loop_goes_to_the_routed_provider(server, how):
    server.respond = lambda body: (
        "Answer: 4" if "tool_result" in json.dumps(body) else tool_call("add", a=2, b=2)
    )
    big, options = (
        server.openai("big"),
        {"models": {"mini": server.model("anthropic")}, "policy": routing(Route(last=MINI))},
    )
    if how == "bound below":
        assert AdaReasoner(model=big.bind_tools([add]), **options).invoke("Hi").tool_calls
    else:
        middleware = [AdaReasonerMiddleware(**options)] * (how == "middleware")
        agent = create_agent(
            big if middleware else AdaReasoner(model=big, **options), [add], middleware=middleware
        )
        assert agent.invoke({"messages": "Hi"})["messages"][-1].text == "Answer: 4"
    assert set(asked(server)) == {"claude-sonnet-4-6"}
    assert all("input_schema" in body["tools"][0] for body in server.requests)


@pytest.mark.parametrize(
    ("note", "answers"),
    [
        ({"arm": {"model": "mini"}}, "mini"),
        ({"arm": {"model": "other"}}, "big"),
        ({"arm": {"model": "mini", "is_resampled": True}}, "big"),
        ({"arm": {"model": ["mini"], "nonsense": 1}}, "big"),
        ({"arm": "mini"}, "big"),
        ("mini", "big"),
    ],
)
def test_a_tools_result_goes_back_to_the_arm_that_asked_only_if_it_is_the_routes(server, note, answers):
    models = {name: server.openai(name) for name in ("mini", "nano", "other")}
    smart = AdaReasoner(model=server.openai("big"), models=models, policy=routing(AGREE)).bind_tools([add])
    call = AIMessage("", tool_calls=[CALL], response_metadata={"adareason": note})
    smart.invoke([HumanMessage("Hi"), call, ToolMessage("4", tool_call_id="call_1")])
    [body] = server.requests
    assert (body["model"], body.get("temperature")) == (answers, None)


def routed(server, own, other, arm=MINI):
    return AdaReasoner(
        model=server.model(own), models={"mini": server.model(other)}, policy=routing(Route(last=arm))
    )


@pytest.mark.parametrize("other", ["openai", "responses", "ollama", "gemini", "bedrock", "anthropic"])
def test_claudes_cache_marks_go_to_no_model_that_lacks_them(server, other):
    middleware = AdaReasonerMiddleware(routing(Route(last=MINI)), {"mini": server.model(other)})
    agent = create_agent(
        server.model("anthropic"),
        [add],
        system_prompt="Add.",
        middleware=[AnthropicPromptCachingMiddleware(), middleware],
    )
    assert agent.invoke({"messages": "Hi"})["messages"][-1].text == "Answer: 4"
    [sent] = map(json.dumps, server.requests)
    assert ("cache_control" in sent) == (other == "anthropic")
    assert sent.count("Add.") == sent.count("Add two numbers.") == 1


@pytest.mark.parametrize("other", ["openai", "ollama", "gemini", "anthropic"])
def test_a_prompt_in_bedrocks_blocks_keeps_its_picture_and_loses_its_cache_point(server, other):
    picture = {"image": {"format": "png", "source": {"bytes": b"pixels"}}}
    asking = HumanMessage([{"type": "text", "text": "Hi"}, picture, {"cachePoint": {"type": "default"}}])
    routed(server, "bedrock", other).invoke([asking])
    [sent] = map(json.dumps, server.requests)
    assert "cGl4ZWxz" in sent
    assert "cachePoint" not in sent


@pytest.mark.parametrize("other", ["anthropic", "ollama", "gemini", "bedrock"])
@pytest.mark.parametrize("with_tools", [False, True])
def test_a_callers_arguments_are_translated_for_another_provider_or_left_out(server, other, with_tools):
    smart = routed(server, "openai", other)
    given = {"temperature": 0.2, "max_completion_tokens": 30, "logit_bias": {"7": 1}, "prompt_cache_key": "k"}
    (smart.bind_tools([add], **given) if with_tools else smart.bind(**given)).invoke("Hi")
    [body] = server.requests
    assert settings_in(body) == {"temperature": 0.2, "max_tokens": 30}
    assert not {"logit_bias", "prompt_cache_key"} & body.keys()


def test_a_conversation_that_its_provider_keeps_is_not_sent_to_another(server):
    routed(server, "responses", "anthropic").invoke("Hi", previous_response_id="resp_1")
    assert [body.get("previous_response_id") for body in server.requests] == ["resp_1"]


REASONING = {
    "anthropic": ("anthropic", {"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"}),
    "bedrock": (
        "bedrock_converse", {"type": "reasoning_content", "reasoning_content": {"text": "Hm.", "signature": "c2lnbmVk"}}
    ),
    "responses": ("openai", {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2lnbmVk"}),
    "gemini": ("google_genai", {"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"}),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("writer", REASONING)
@pytest.mark.parametrize("reader", ["anthropic", "responses", "gemini", "ollama"])
def test_reasoning_in_a_history_goes_only_to_the_provider_that_wrote_it(server, writer, reader):
    provider, block = REASONING[writer]
    reply = AIMessage(
        [block, {"type": "text", "text": "I will add."}],
        tool_calls=[CALL],
        response_metadata={"model_provider": provider},
    )
    history = [SystemMessage("Add."), HumanMessage("Hi"), reply, ToolMessage("4", tool_call_id="call_1")]
    history += [AIMessage("It is 4."), HumanMessage("Sure?")]
    routed(server, writer, reader).bind_tools([add]).invoke(history)
    routed(server, reader, writer, Arm()).bind_tools([add]).invoke(history)
    for sent in map(json.dumps, server.requests):
        assert ("c2lnbmVk" in sent) == (writer == reader)
        assert "I will add." in sent
        assert sent.count('"add"') >= 2  # The tool, and its call.


def test_also_where_the_history_was_stored_as_bare_content(server):
    history = [
        ("user", "Hi"),
        ("ai", [REASONING["anthropic"][1], {"type": "text", "text": "4"}]),
        ("user", "Sure?"),
    ]
    for arm in (MINI, Arm()):
        routed(server, "ollama", "anthropic", Arm()).invoke(history)
        routed(server, "anthropic", "ollama", arm).invoke(history)
    assert ["c2lnbmVk" in json.dumps(body) for body in server.requests] == [False, False, False, True]


def test_each_arm_gets_the_tuned_prompt_or_the_users_own(server):
    route = Route(stages=[Stage(arms=[MINI, NANO])], last=Arm(is_plain=True))
    options = serving(server, route, mini="Answer: 4", nano="Answer: 5", big="Answer: 6")
    options["policy"] = routing(route, Recipe(rules=[Rule(text="Be brief.")]))
    AdaReasoner(model=server.openai("big"), **options).invoke("Hi")
    assert {body["model"] for body in server.requests if "Be brief." in json.dumps(body)} == {"mini", "nano"}


def test_every_call_of_a_cascade_is_billed_at_its_models_prices(server):
    smart = AdaReasoner(model=server.openai("big"), **serving(server, AGREE, mini="4", nano="5", big="6"))
    big, mini, nano = (Prices(input=0, output=each * 1e6) for each in (100, 10, 1))
    budget = Budget(calls=3, prices=big, prices_by_model={"mini": mini, "nano": nano})
    spend = evaluate({"routed": smart}, [Example(question="Hi", answer="6")], budget=budget).spend
    assert (spend.calls, spend.dollars) == (3, 2 * 111)


def test_a_routed_model_of_unknown_price_is_billed_as_the_users_own(server):
    smart = AdaReasoner(model=server.openai("big"), **serving(server, AGREE, mini="4", nano="4"))
    budget = Budget(calls=3, prices=Prices(input=0, output=1e6))
    spend = evaluate({"routed": smart}, [Example(question="Hi", answer="4")], budget=budget).spend
    assert spend.dollars == spend.output_tokens > 0


def test_routes_that_no_longer_match_their_weights_are_refused(tmp_path):
    site = SitePolicy(Layout(site={}), router=Router((AGREE,), np.zeros((2, 4), np.float32)))
    Policy([site]).save(tmp_path)
    with pytest.raises(UsageError, match="routes no longer match"):
        Policy.load(tmp_path)
