"""`thinking=True` and `False`, as each provider's real client puts them on the wire."""

import pytest
from langchain.agents import create_agent

from langchain_adareason import AdaReasoner, AdaReasonerMiddleware, Policy
from tests.support.providers import ProviderServer, Sum
from tests.support.server import error, tool_call

EFFORT, TEMPLATE, FIELDS = "reasoning_effort", "chat_template_kwargs", "additionalModelRequestFields"
GEMINI = "generationConfig.thinkingConfig"
OFF, ADAPTIVE, BUDGET = {"type": "disabled"}, {"type": "adaptive"}, {"type": "enabled", "budget_tokens": 2000}
OWN_BODY = {"extra_body": {"top_k": 5, TEMPLATE: {"enable_thinking": True, "other": 1}}}
OWN_FIELDS = {"additional_model_request_fields": {"thinking": BUDGET, "other": 1}}


@pytest.fixture
def server():
    with ProviderServer() as running:
        yield running


def at(body, path):
    for name in path.split("."):
        body = (body or {}).get(name)
    return body


def decision(model, **settings):
    reply = AdaReasoner(model=model, policy=Policy.fixed(**settings)).invoke("Hi")
    assert reply.text == "Answer: 4"
    return reply.response_metadata["adareason"]


@pytest.mark.parametrize(
    ("provider", "name", "own", "thinking", "sent"),
    [
        ("openai", "gpt-5.1-2025-11-13", {EFFORT: "high"}, False, {EFFORT: "none"}),
        ("openai", "gpt-5.1", {}, True, {EFFORT: "medium"}),
        ("openai", "o3", {EFFORT: "high"}, True, {EFFORT: "high"}),
        ("azure", "gpt-5.2", {}, False, {EFFORT: "none"}),
        ("responses", "gpt-5.5", {"reasoning": {"effort": "high"}}, False, {"reasoning.effort": "none"}),
        ("compatible", "Qwen/Qwen3-8B", OWN_BODY, False,
            {TEMPLATE: {"enable_thinking": False, "other": 1}, "top_k": 5, EFFORT: None}),
        ("compatible", "Qwen/Qwen3-8B", {}, True, {TEMPLATE: {"enable_thinking": True}}),
        ("compatible", "deepseek-ai/DeepSeek-V3.1", {}, False, {TEMPLATE: {"thinking": False}}),
        ("compatible", "qwen3:8b", {}, False, {EFFORT: "none"}),
        ("compatible", "qwen3", {}, True, {EFFORT: "medium", f"{TEMPLATE}.enable_thinking": True}),
        ("compatible", "deepseek-v4-pro", {}, False, {"thinking": OFF, EFFORT: None}),
        ("compatible", "deepseek-chat", {}, True, {"thinking": {"type": "enabled"}}),
        ("ollama", "qwen3", {"reasoning": True}, False, {"think": False}),
        ("ollama", "qwen3", {"reasoning": False}, True, {"think": True}),
        ("ollama", "gpt-oss:20b", {}, True, {"think": "medium"}),
        ("anthropic", "claude-sonnet-4-6", {"thinking": BUDGET}, False, {"thinking": OFF}),
        ("anthropic", "claude-sonnet-4-6", {"thinking": OFF, "temperature": 0}, True,
            {"thinking": ADAPTIVE, "temperature": None}),
        ("anthropic", "claude-opus-4-7", {"effort": "low"}, False, {"thinking": OFF}),
        ("anthropic", "claude-sonnet-5-5", {}, False, {"thinking": {"type": "between_tools"}}),
        ("anthropic", "claude-haiku-4-5-20251001", {"max_tokens": 4000}, True, {"thinking": BUDGET}),
        ("anthropic", "claude-sonnet-4-20250514", {"max_tokens": 4000}, True, {"thinking": BUDGET}),
        ("gemini", "gemini-3.5-flash", {"thinking_level": "high"}, False, {GEMINI: {"thinking_level": "MINIMAL"}}),
        ("gemini", "gemini-2.5-flash", {"thinking_budget": 500}, False, {GEMINI: {"thinking_level": "MINIMAL"}}),
        ("gemini", "gemini-3.5-flash-lite", {}, True, {GEMINI: {"thinking_level": "HIGH"}}),
        ("bedrock", "anthropic.claude-sonnet-4-6", OWN_FIELDS, False, {FIELDS: {"thinking": OFF, "other": 1}}),
        ("bedrock", "us.anthropic.claude-opus-4-7", {}, True, {f"{FIELDS}.thinking": ADAPTIVE}),
        ("bedrock", None, {EFFORT: "low"}, False, {f"{FIELDS}.reasoningConfig": OFF}),
    ],
)  # fmt: skip
def test_the_switch_reaches_the_wire_over_the_models_own(server, provider, name, own, thinking, sent):
    model = server.model(provider, name, **own)
    model.invoke("Hi")
    assert decision(model, thinking=thinking)["applied"] == {"thinking": thinking}
    middleware = AdaReasonerMiddleware(Policy.fixed(thinking=thinking))
    create_agent(model, middleware=[middleware]).invoke({"messages": "Hi"})
    model.invoke("Hi")
    before, wrapped, from_agent, after = server.requests
    assert {path: at(wrapped, path) for path in sent} == sent == {path: at(from_agent, path) for path in sent}
    assert before == after


@pytest.mark.parametrize(("thinking", "budget"), [(False, 0), (True, -1)])
def test_gemini_on_vertex_gets_a_budget(server, thinking, budget):
    model = server.model("gemini", "gemini-2.5-flash")
    object.__setattr__(model, "_use_vertexai", True)  # The real thing would look for credentials.
    decision(model, thinking=thinking)
    assert at(server.requests[0], GEMINI) == {"thinking_budget": budget}


@pytest.mark.parametrize(
    ("provider", "name", "own", "thinking"),
    [
        *(("openai", name, {}, False) for name in ("gpt-4o", "o3", "gpt-5", "gpt-6-astra", "gpt-6.1-sol-2026-11-01")),
        ("openai", "gpt-4o-mini", {}, True),
        ("compatible", "deepseek-ai/DeepSeek-R1", {}, False),
        ("ollama", "gpt-oss", {}, False),
        *(("anthropic", f"claude-{name}", {}, False) for name in ("opus-5-5", "sonnet-5-6", "fable-5")),
        ("anthropic", "claude-opus-5", {"effort": "max"}, False),
        ("anthropic", "claude-haiku-4-5", {"max_tokens": 1000}, True),
        ("gemini", "gemini-3.1-pro-preview", {}, False),
        ("gemini", "gemini-4-argon", {}, False),
        ("bedrock", "anthropic.claude-opus-5-5", {}, False),
    ],
)  # fmt: skip
def test_where_it_is_impossible_the_model_answers_as_it_would(server, provider, name, own, thinking):
    model = server.model(provider, name, **own)
    assert list(decision(model, thinking=thinking)["not_applied"]) == ["thinking"]
    model.invoke("Hi")
    assert server.requests[0] == server.requests[1]


@pytest.mark.parametrize(
    ("provider", "name", "effort", "path", "off"),
    [
        ("openai", "gpt-5.2", "high", EFFORT, "none"),
        ("ollama", "qwen3", "high", "think", False),
        ("anthropic", "claude-opus-4-7", "low", "thinking", OFF),
        ("anthropic", "claude-opus-5", "max", "thinking", OFF),
        ("gemini", None, "high", GEMINI, {"thinking_level": "MINIMAL"}),
        ("bedrock", "anthropic.claude-sonnet-4-6", "low", f"{FIELDS}.thinking", OFF),
        ("bedrock", None, "low", f"{FIELDS}.reasoningConfig", OFF),
    ],
)
def test_an_effort_never_turns_thinking_back_on(server, provider, name, effort, path, off):
    assert (
        decision(server.model(provider, name), thinking=False, reasoning_effort=effort)["applied"]["thinking"]
        is False
    )
    assert at(server.requests[0], path) == off


@pytest.mark.parametrize(
    ("provider", "name", "own"),
    [
        ("openai", "gpt-5.2", {}),
        ("compatible", "deepseek-v4-pro", {}),
        ("anthropic", None, {"thinking": BUDGET}),
    ],
)
def test_a_temperature_applies_only_while_thinking_is_off(server, provider, name, own):
    model = server.model(provider, name, **own)
    assert list(decision(model, thinking=True, temperature=0.3)["not_applied"]) == ["temperature"]
    assert decision(model, thinking=False, temperature=0.3)["not_applied"] == {}
    assert [body.get("temperature") for body in server.requests] == [None, 0.3]


def test_claude_is_not_made_to_think_under_a_forced_tool(server):
    server.respond = lambda body: tool_call("Sum", total=4)
    smart = AdaReasoner(model=server.model("anthropic"), policy=Policy.fixed(thinking=True))
    assert smart.with_structured_output(Sum, method="function_calling").invoke("Hi") == Sum(total=4)
    assert "thinking" not in server.requests[0]


def test_a_server_that_refuses_the_switch_is_asked_without_it(server):
    server.respond = lambda body: (
        error(400, f"property '{TEMPLATE}' is unsupported") if TEMPLATE in body else "Answer: 4"
    )
    assert list(decision(server.model("compatible"), thinking=False)["not_applied"]) == ["thinking"]


@pytest.mark.parametrize("name", ["qwen/qwen3-32b", "anthropic/claude-sonnet-4.6", "openai/gpt-5.1"])
@pytest.mark.parametrize(
    ("own", "thinking", "sent"),
    [
        ({"effort": "high", "exclude": True}, False, {"enabled": False, "exclude": True}),
        ({"max_tokens": 2000}, False, {"enabled": False}),
        ({"effort": "none"}, True, {"enabled": True}),
        ({"effort": "low", "enabled": False}, True, {"effort": "low", "enabled": True}),
    ],
)
def test_openrouters_switch_wins_over_the_users_own(server, name, own, thinking, sent):
    model = server.openai(name, extra_body={"reasoning": own, "top_k": 5})
    assert decision(model, thinking=thinking)["applied"] == {"thinking": thinking}
    [body] = server.requests
    assert (body["reasoning"], body["top_k"], body.get(EFFORT)) == (sent, 5, None)


def test_openrouter_is_known_by_its_names_behind_a_proxy(server):
    for name in ("z-ai/glm-4.6", "zai-org/GLM-4.6"):
        decision(server.openai(name), thinking=False)
    assert [body.get("reasoning") for body in server.requests] == [{"enabled": False}, None]
