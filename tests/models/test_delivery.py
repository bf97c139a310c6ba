"""What a policy adds must arrive, beside the user's own settings, where a client would lose one of them."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from langchain_adareason import AdaReasoner, AdaReasonerMiddleware, Policy
from langchain_adareason.policy import middleware, runnable
from langchain_adareason.policy.layout import Layout
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.edit import Rule
from tests.support.providers import WAYS, ProviderServer, Sum, add, ask
from tests.support.server import tool_call


@pytest.fixture
def server():
    with ProviderServer() as running:
        yield running


def served(server, model, policy, messages="Hi"):
    """The requests of the wrapper and of the middleware."""
    AdaReasoner(model=model, policy=policy).invoke(messages)
    create_agent(model, middleware=[AdaReasonerMiddleware(policy)]).invoke({"messages": messages})
    return server.requests[-2:]


@pytest.mark.parametrize("provider", ["compatible", "anthropic"])
def test_a_policys_extra_body_is_merged_into_a_copy_of_the_users(server, provider):
    own = {"extra_body": {"top_k": 5, "nested": {"kept": 1, "changed": 1}}}
    model = server.model(provider, **own if provider == "compatible" else {"model_kwargs": own})
    policy = Policy.fixed(extra_body={"min_p": 0.1, "nested": {"changed": 2}}, thinking=False, max_tokens=20)
    for body in served(server, model, policy):
        assert (body["top_k"], body["min_p"], body["nested"]) == (5, 0.1, {"kept": 1, "changed": 2})
    model.invoke("Hi")
    assert server.requests[-1]["nested"] == {"kept": 1, "changed": 1}


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        *((name, 20) for name in ("deepseek-chat", "qwen3:8b", "gpt-oss:20b")),
        *((name, None) for name in ("gpt-5", "o3", "ft:gpt-4o-mini:mine", "gemini-3.5-flash")),
    ],
)
def test_a_server_that_reads_only_max_tokens_gets_it(server, name, limit):
    for body in served(server, server.openai(name, extra_body={"top_k": 5}), Policy.fixed(max_tokens=20)):
        assert (body.get("max_tokens"), body["max_completion_tokens"], body["top_k"]) == (limit, 20, 5)


@pytest.mark.filterwarnings("ignore:`cached_content` is set")
@pytest.mark.parametrize("system", [[], [SystemMessage("It is in the cache.")]])
def test_rules_reach_gemini_beside_cached_content(server, system):
    site = SitePolicy(Layout(site={}), Recipe(rules=[Rule(text="Be brief.")]))
    policy = Policy([site])
    model = server.model("gemini", cached_content="cachedContents/mine")
    for body in served(server, model, policy, [*system, HumanMessage("Hi")]):
        assert "Be brief." in json.dumps(body["contents"])
        assert "It is in the cache." not in json.dumps(body)
        assert body["cachedContent"] == "cachedContents/mine"


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("name", "thinks"), [("deepseek-v4-pro", True), ("deepseek-chat", False), ("gpt-4o", False)]
)
async def test_a_shown_tool_call_has_reasoning_while_deepseek_thinks(server, way, name, thinks):
    def turn(call_id):
        call = AIMessage("", tool_calls=[{"name": "add", "args": {"a": 1, "b": 1}, "id": call_id}])
        return [HumanMessage("1 + 1?"), call, ToolMessage("2", tool_call_id=call_id), AIMessage("2")]

    model, messages = server.openai(name), [*turn("ex0000001"), *turn("call_1"), HumanMessage("Hi")]
    agent = create_agent(model, [add], middleware=[AdaReasonerMiddleware(Policy.fixed())])
    await ask(AdaReasoner(model=model, policy=Policy.fixed()).bind_tools([add]), way, messages)
    agent.invoke({"messages": messages})
    model.invoke(messages)
    places = [
        [i for i, each in enumerate(body["messages"]) if each.get("reasoning_content")]
        for body in server.requests
    ]
    assert places == [[1, 3] * thinks] * 2 + [[]]


@pytest.mark.parametrize("provider", ["openai", "compatible", "anthropic", "bedrock"])
@pytest.mark.parametrize("form", [None, Sum, ToolStrategy(Sum), ProviderStrategy(Sum)])
def test_the_middleware_sees_an_agents_tools_as_the_wrapper_does_and_sends_them_once(
    server, monkeypatch, provider, form
):
    seen, questions_of = [], runnable.questions_of
    for module in (runnable, middleware):
        monkeypatch.setattr(
            module, "questions_of", lambda request: seen.append(request) or questions_of(request)
        )
    server.respond = lambda body: (
        tool_call("Sum", total=4)
        if '"Sum"' in json.dumps(body.get("tools") or body["toolConfig"])
        else '{"total": 4}'
    )
    model, policy = server.model(provider), Policy.fixed()
    for llm, used in [
        (model, []),
        (model, [AdaReasonerMiddleware(policy)]),
        (AdaReasoner(model=model, policy=policy), []),
    ]:
        create_agent(llm, [add], response_format=form, middleware=used).invoke({"messages": "Hi"})
    assert "Add two numbers." in seen[0].schemas
    assert seen[0].schemas == seen[1].schemas
    assert server.requests[0] == server.requests[1]
