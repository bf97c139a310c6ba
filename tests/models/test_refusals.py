"""A model that refuses a setting still answers."""

import json

import pytest
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model

from langchain_adareason import ActionSpace, AdaReasoner, AdaReasonerMiddleware, Policy
from tests.support.providers import PROVIDERS, WAYS, ProviderServer, add, ask, refusal, settings_in
from tests.support.server import Raw
from tests.support.world import FunctionModel

BRIEF = "Be brief."
ONLY_ONE = "Unsupported value: 'temperature' does not support 0.3 with this model. Only the default (1) is."
QUESTION = {"messages": [("user", "What is 2 + 2?")]}


def only_temperature_one(body):
    return "4" if settings_in(body).get("temperature", 1) == 1 else refusal(400, ONLY_ONE)


@pytest.fixture
def server():
    with ProviderServer(only_temperature_one) as running:
        yield running


def smart(model, **settings):
    return AdaReasoner(model=model, policy=Policy.fixed(instruction=BRIEF, **settings))


def decision_of(model, **settings):
    return smart(model, **settings).invoke("Hi").response_metadata["adareason"]


def sent(server, name):
    return [settings_in(body).get(name) for body in server.requests]


@pytest.mark.parametrize(
    ("provider", "way"),
    [*(("openai", way) for way in WAYS), *zip(PROVIDERS[1:-1], WAYS * 2, strict=False)],
)
async def test_a_refused_temperature_is_dropped_reported_and_remembered(server, provider, way):
    model = server.model(provider)
    for _ in range(2):
        reply = await ask(smart(model.bind_tools([add]), temperature=0.3, max_tokens=20), way)
        decision = reply.response_metadata["adareason"]
        assert (reply.text, decision["applied"]) == ("4", {"max_tokens": 20})
        assert "does not support 0.3" in decision["not_applied"]["temperature"]
    assert sent(server, "temperature") == [0.3, None, None]
    assert all(BRIEF in json.dumps(body) and "Add two" in json.dumps(body) for body in server.requests)
    assert "temperature" not in ActionSpace.default(model).axes


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
async def test_the_middleware_copes_and_shares_the_memory(server, way):
    model = server.model("openai")
    agent = create_agent(
        model, [add], middleware=[AdaReasonerMiddleware(Policy.fixed(BRIEF, temperature=0.3))]
    )
    reply = (await ask(agent, way, QUESTION))["messages"][-1]
    assert list(reply.response_metadata["adareason"]["not_applied"]) == ["temperature"]
    assert list(decision_of(model, temperature=0.6)["not_applied"]) == ["temperature"]
    assert sent(server, "temperature") == [0.3, None, None]


def test_a_model_built_for_each_call_is_remembered_by_name(server):
    model = init_chat_model("openai:a", base_url=server.url, api_key="dummy", configurable_fields=["model"])
    wrapped = smart(model, temperature=0.3)
    wrapped.invoke("Hi")
    wrapped.bind_tools([add]).invoke("Hi")
    wrapped.invoke("Hi", {"configurable": {"model": "openai:b"}})
    assert sent(server, "temperature") == [0.3, None, None, 0.3, None]


def test_a_refusal_comes_before_the_users_retries_and_fallbacks(server):
    spare = FunctionModel(reply=lambda messages, kwargs: "spare")
    model = server.model("openai").with_retry().with_fallbacks([spare])
    assert smart(model, temperature=0.3).invoke("Hi").text == "4"
    assert sent(server, "temperature") == [0.3, None]


def test_the_users_own_setting_returns_when_ours_is_refused(server):
    decision_of(server.model("openai").bind(temperature=1, seed=7), temperature=0.3)
    assert [(body["temperature"], body["seed"]) for body in server.requests] == [(0.3, 7), (1, 7)]


def test_the_users_own_refused_setting_raises(server):
    with pytest.raises(Exception, match="Unsupported value"):
        decision_of(server.model("openai").bind(temperature=0.3), max_tokens=20)
    assert sent(server, "temperature") == [0.3]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "message",
    [
        "Invalid image.",
        "max_tokens is too large for this model's maximum context length.",
        "`inputs` tokens + `max_new_tokens` must be <= 4096.",
    ],
)
async def test_an_unrelated_400_raises(server, message, way):
    server.respond = lambda body: refusal(400, message)
    with pytest.raises(Exception, match="400"):
        await ask(smart(server.model("openai"), temperature=0.3, max_tokens=20), way)
    assert len(server.requests) == 1


def test_an_error_that_only_quotes_a_setting_teaches_nothing(server):
    model = server.model("openai")
    server.respond = lambda body: refusal(400, "Invalid schema for function 'get_temperature'.")
    with pytest.raises(Exception, match="Invalid schema"):
        decision_of(model, temperature=0.3)
    server.respond = lambda body: "4"
    assert decision_of(model, temperature=0.3)["applied"] == {"temperature": 0.3}


def test_a_setting_may_be_named_only_as_the_errors_param(server):
    named = Raw(
        400, json.dumps({"error": {"message": "Unsupported value: 'low'.", "param": "reasoning.effort"}})
    )
    server.respond = lambda body: named if "reasoning_effort" in body else "4"
    assert decision_of(server.model("openai"), reasoning_effort="low", max_tokens=9)["applied"] == {
        "max_tokens": 9
    }


def test_an_account_that_may_not_have_logprobs_is_asked_without(server):
    forbidden = refusal(403, "You are not allowed to request logprobs from this model")
    server.respond = lambda body: forbidden if "logprobs" in json.dumps(body) else "4"
    decision = decision_of(server.model("openai"), logprobs=True, top_logprobs=5)
    assert (list(decision["not_applied"]), len(server.requests)) == (["logprobs", "top_logprobs"], 2)


def test_a_value_out_of_range_rules_out_no_other(server):
    def respond(body):
        return refusal(400, "temperature: range: 0..1") if body.get("temperature", 0) > 1 else "4"

    server.respond, model = respond, server.model("anthropic")
    for temperature in (1.5, 0.3, 1.5):
        decision_of(model, temperature=temperature)
    assert sent(server, "temperature") == [1.5, None, 0.3, None]


def test_a_refusal_while_reasoning_leaves_the_temperature_to_calls_without(server):
    def respond(body):
        clash = "temperature" in body and body["reasoning_effort"] != "none"
        return refusal(400, "With this reasoning_effort, temperature is not supported.") if clash else "4"

    server.respond, model = respond, server.model("azure")
    for effort in ("low", "high", "none"):
        decision_of(model, temperature=0.3, reasoning_effort=effort)
    assert sent(server, "temperature") == [0.3, None, None, 0.3]
    assert sent(server, "reasoning_effort") == ["low", "low", "high", "none"]


def test_a_refusal_with_tools_leaves_the_setting_to_calls_without(server):
    def respond(body):
        clash = "tools" in body and "reasoning_effort" in body
        return refusal(400, "Function tools with reasoning_effort are not supported.") if clash else "4"

    server.respond, model = respond, server.model("openai")
    for each in (model.bind_tools([add]), model.bind_tools([add]), model):
        decision_of(each, reasoning_effort="low")
    assert sent(server, "reasoning_effort") == ["low", None, None, "low"]


def test_an_error_that_names_two_settings_costs_only_the_first(server):
    message = "`max_tokens` must be greater than `thinking.budget_tokens`."
    server.respond = lambda body: refusal(400, message) if body["max_tokens"] == 20 else "4"
    decision = decision_of(server.model("anthropic"), max_tokens=20, reasoning_effort="low")
    assert decision["applied"] == {"reasoning_effort": "low"}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", [TypeError, ValueError])
async def test_a_client_may_refuse_several_settings_before_sending(kind, way):
    def reply(messages, kwargs):
        if kwargs:
            raise kind(f"got an unexpected keyword argument {next(iter(kwargs))!r}")
        return "4"

    model = FunctionModel(reply=reply)
    for _ in range(2):
        answer = await ask(smart(model, temperature=0.3, max_tokens=20), way)
        assert set(answer.response_metadata["adareason"]["not_applied"]) == {"temperature", "max_tokens"}
    assert [len(kwargs) for _, kwargs in model.calls] == [2, 1, 0, 0]


@pytest.mark.parametrize("provider", ["responses", "anthropic", "ollama", "gemini", "bedrock", "hf"])
def test_real_clients_refuse_an_unknown_setting(server, provider):
    server.respond = lambda body: "4"
    assert list(decision_of(server.model(provider), min_p=0.1)["not_applied"]) == ["min_p"]
    assert len(server.requests) == 1
