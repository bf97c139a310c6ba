"""Serving a policy that routes, with each provider's real client."""

import json
import math

import numpy as np
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk, HumanMessage, ToolMessage

from langchain_adareason import AdaReasoner, AdaReasonerMiddleware, Budget, Example, Policy, Prices, evaluate
from langchain_adareason.errors import UsageError
from langchain_adareason.policy.serving.router import Router
from langchain_adareason.policy.serving.tuned import Layout, Recipe, Tuned, TunedSite
from langchain_adareason.prompting.edit import Rule
from langchain_adareason.prompting.route import Arm, Route, Stage
from langchain_adareason.prompting.sites import Site
from tests.support.providers import WAYS, ProviderServer, Sum, add, ask
from tests.support.server import error, tool_call

MINI, NANO = Arm(model="mini"), Arm(model="nano")
AGREE = Route(stages=[Stage(arms=[MINI, NANO])])


def routing(route, recipe=Recipe()):
    sites = [
        TunedSite(Layout(site=Site(is_bound=each)), recipe, router=Router((route,))) for each in (False, True)
    ]
    return Policy(Policy.fixed().space, Tuned(tuple(sites), "no embedder", is_local=False))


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
    events = [e async for e in smart.astream_events("Hi") if e["event"] == "on_chat_model_stream"]
    assert "".join(e["data"]["chunk"].text for e in events) == ("" if nano == kept else kept)
    assert (len(list(smart.stream("Hi"))) > 1) == (kept == "Answer: 6")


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


@pytest.mark.parametrize(("first", "then"), [(MINI, NANO), (Arm(), MINI)])
def test_a_loop_stays_with_the_model_that_began_it_when_the_policy_changes(server, first, then):
    calling = dict.fromkeys(["big", "mini", "nano"], tool_call("add", a=2, b=2))
    messages = [HumanMessage("Hi")]
    for arm in (first, then):
        smart = AdaReasoner(
            model=server.openai("big"), **serving(server, Route(last=arm), **calling)
        ).bind_tools([add])
        messages += [smart.invoke(messages), ToolMessage("4", tool_call_id="call_1")]
    smart.invoke([*messages, HumanMessage("And now?")])
    assert [body["model"] for body in server.requests] == [first.model or "big"] * 2 + [then.model]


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
    site = TunedSite(Layout(site=Site()), router=Router((AGREE,), np.zeros((2, 4), np.float32)))
    Policy(Policy.fixed().space, Tuned((site,), "no embedder", is_local=False)).save(tmp_path)
    with pytest.raises(UsageError, match="routes no longer match"):
        Policy.load(tmp_path)
