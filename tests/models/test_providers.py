"""What each provider's real client puts on the wire."""

import json

import pytest
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.runnables import ConfigurableField

from langchain_adareason import ActionSpace, AdaReasoner, AdaReasonerMiddleware, Policy
from langchain_adareason.providers import Translation, register_provider
from tests.support.providers import PROVIDERS, WAYS, ProviderServer, Sum, add, ask, settings_in
from tests.support.server import error, tool_call
from tests.support.world import FunctionModel

BRIEF = "Be brief."
SETTINGS = {"temperature": 0.3, "max_tokens": 20}
POLICY = Policy.fixed(instruction=BRIEF, **SETTINGS)
QUESTION = {"messages": [("user", "What is 2 + 2?")]}


@pytest.fixture
def server():
    with ProviderServer() as running:
        yield running


def smart(model, **settings):
    return AdaReasoner(
        model=model, policy=Policy.fixed(instruction=BRIEF, **settings) if settings else POLICY
    )


def assert_sent(bodies, settings=SETTINGS):
    assert bodies
    for body in bodies:
        assert settings_in(body) == settings
        assert json.dumps(body).count(BRIEF) == 1


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_settings_reach_the_wire_by_every_route(server, provider):
    model = server.model(provider)
    agent = create_agent(model, [add], middleware=[AdaReasonerMiddleware(POLICY)])
    replies = [await ask(smart(model), way) for way in WAYS]
    replies += [(await ask(agent, way, QUESTION))["messages"][-1] for way in ("invoke", "ainvoke")]
    replies.append(smart(model.bind(stop=["END"]).with_retry()).invoke("What is 2 + 2?"))
    assert len(server.requests) == len(replies)
    assert_sent(server.requests)
    for reply in replies:
        decision = reply.response_metadata["adareason"]
        assert (reply.text, decision["applied"], decision["not_applied"]) == ("Answer: 4", SETTINGS, {})


@pytest.mark.slow
@pytest.mark.parametrize("provider", PROVIDERS)
async def test_settings_survive_tools_and_structured_output(server, provider):
    model = smart(server.model(provider))
    server.respond = lambda body: tool_call("add", a=2, b=2)
    for way in ("invoke", "stream"):
        assert (await ask(model.bind_tools([add]), way)).tool_calls[0]["args"] == {"a": 2, "b": 2}
    server.respond = lambda body: tool_call("Sum", total=4) if "toolConfig" in body else '{"total": 4}'
    options = {"method": "json_schema"} if provider in {"anthropic", "hf"} else {}
    for way in ("invoke", "stream"):
        output = await ask(model.with_structured_output(Sum, include_raw=True, **options), way)
        assert Sum.model_validate(output["parsed"]).total == 4
        assert output["raw"].response_metadata["adareason"]["applied"] == SETTINGS
    assert len(server.requests) == 4
    assert_sent(server.requests)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_policy_wins_over_the_constructor_and_adds_nothing_unasked(server, provider):
    limit = "num_predict" if provider == "ollama" else "max_tokens"
    model = server.model(provider, temperature=0.9, **{limit: 500})
    smart(model, temperature=0.0, max_tokens=20).invoke("Hi")
    assert_sent(server.requests, {"temperature": 0.0, "max_tokens": 20})
    model.invoke("Hi")
    AdaReasoner(model=model, policy=Policy.fixed()).invoke("Hi")
    assert server.requests[1] == server.requests[2]


@pytest.mark.parametrize(
    ("provider", "name", "own", "bound"),
    [
        ("openai", "gpt-5", {"reasoning_effort": "high"}, {}),
        ("responses", "gpt-5", {}, {}),
        ("responses", "gpt-5", {"reasoning": {"effort": "high", "summary": "auto"}}, {}),
        ("azure", "o3", {}, {}),
        ("compatible", None, {}, {}),
        ("anthropic", None, {}, {}),
        ("anthropic", None, {}, {"effort": "high"}),
        ("ollama", "gpt-oss", {}, {}),
        ("gemini", None, {}, {}),
        ("gemini", None, {}, {"thinking_level": "high"}),
        ("bedrock", None, {}, {}),
    ],
)
def test_reasoning_effort_reaches_the_wire(server, provider, name, own, bound):
    model = server.model(provider, name, **own)
    policy = Policy.fixed(reasoning_effort="low")
    AdaReasoner(model=model.bind(**bound), policy=policy).invoke("Hi")
    create_agent(model, [add], middleware=[AdaReasonerMiddleware(policy)]).invoke(QUESTION)
    assert [settings_in(body)["reasoning_effort"] for body in server.requests] == ["low", "low"]
    if "reasoning" in own:
        assert server.requests[0]["reasoning"]["summary"] == "auto"


@pytest.mark.parametrize(
    ("provider", "bound"),
    [
        ("anthropic", {"temperature": 0.9}),
        ("openai", {"max_tokens": 500}),
        ("openai", {"max_completion_tokens": 500}),
        ("responses", {"max_completion_tokens": 500}),
        ("azure", {"max_tokens": 500}),
        ("gemini", {"generation_config": {"temperature": 0.9, "max_output_tokens": 500}}),
        ("ollama", {"options": {"temperature": 0.9}}),
    ],
)
def test_the_policy_wins_over_a_bound_setting_in_any_spelling(server, provider, bound):
    smart(server.model(provider).bind(**bound)).invoke("Hi")
    assert_sent(server.requests)


THINKING = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
CLAUDE_ON_BEDROCK = "anthropic.claude-sonnet-4-6"


@pytest.mark.filterwarnings("ignore:reasoning_effort is not supported")
@pytest.mark.parametrize(
    ("provider", "name", "own", "settings", "dropped"),
    [
        ("openai", "gpt-5", {}, {}, "temperature"),
        ("openai", "o3", {}, {}, "temperature"),
        ("responses", "gpt-5.2", {}, {}, "temperature"),
        ("responses", "gpt-5.2", {}, {"reasoning_effort": "none"}, None),
        ("anthropic", None, THINKING, {}, "temperature"),
        ("anthropic", "claude-opus-4-7", {}, {}, "temperature"),
        ("anthropic", "claude-mythos-5-2", {}, {"temperature": 1.0}, "temperature"),
        ("gemini", "gemini-3.6-flash", {}, {}, "temperature"),
        ("gemini", "gemini-2.5-flash", {}, {}, "temperature"),
        ("gemini", None, {}, {"reasoning_effort": "xhigh"}, "reasoning_effort"),
        ("bedrock", "anthropic.claude-opus-4-7", {}, {}, "temperature"),
        ("bedrock", CLAUDE_ON_BEDROCK, {"additional_model_request_fields": THINKING}, {}, "temperature"),
        ("bedrock", CLAUDE_ON_BEDROCK, {}, {"reasoning_effort": "low"}, "temperature"),
        ("bedrock", "amazon.nova-pro-v1:0", {}, {"reasoning_effort": "low"}, "reasoning_effort"),
        ("bedrock", "google.gemma-4-31b", {}, {"reasoning_effort": "high"}, "reasoning_effort"),
        ("bedrock", None, {}, {"reasoning_effort": "high"}, "max_tokens"),
        ("hf", None, {}, {"reasoning_effort": "low"}, "reasoning_effort"),
    ],
)
def test_the_decision_tells_what_was_really_sent(server, provider, name, *, own, settings, dropped):
    settings = SETTINGS | settings
    reply = smart(server.model(provider, name, **own), **settings).invoke("Hi")
    decision = reply.response_metadata["adareason"]
    assert list(decision["not_applied"]) == ([dropped] if dropped else [])
    assert decision["applied"] == {name: value for name, value in settings.items() if name != dropped}
    assert len(server.requests) == 1
    assert_sent(server.requests, decision["applied"])


def test_ollama_keeps_its_other_options(server):
    model = server.model("ollama", num_ctx=8192)
    smart(model, temperature=0.3, reasoning_effort="none").invoke("Hi", stop=["END"])
    create_agent(model, [add], middleware=[AdaReasonerMiddleware(Policy.fixed(temperature=0.3))]).invoke(
        QUESTION
    )
    wrapped, through_middleware = server.requests
    assert wrapped["options"] == {"num_ctx": 8192, "temperature": 0.3, "stop": ["END"]}
    assert wrapped["think"] is False
    assert through_middleware["options"] == {"num_ctx": 8192, "temperature": 0.3}


@pytest.mark.parametrize("fallback", ["ollama", "anthropic", "gemini"])
async def test_a_fallback_gets_settings_tools_and_schema_in_its_own_terms(server, fallback):
    with ProviderServer(lambda body: error(500)) as broken:
        first = broken.model("openai").bind(seed=7).with_retry(stop_after_attempt=1)
        model = first.with_fallbacks([server.model(fallback)])
        for way in WAYS:
            assert (await ask(smart(model), way)).response_metadata["adareason"]["applied"] == SETTINGS
        smart(model).bind_tools([add]).invoke("Hi")
        create_agent(model, [add], middleware=[AdaReasonerMiddleware(POLICY)]).invoke(QUESTION)
        assert all("Add two numbers" in json.dumps(body["tools"]) for body in server.requests[-2:])
        server.respond = lambda body: '{"total": 4}'
        assert smart(model).with_structured_output(Sum, method="json_schema").invoke("Hi") == Sum(total=4)
    assert len(broken.requests) == len(server.requests) == 7
    assert_sent(broken.requests + server.requests)
    assert all(body["seed"] == 7 for body in broken.requests)
    assert not any("seed" in json.dumps(body) for body in server.requests)


def test_with_retry_still_retries(server):
    server.respond = lambda body: error(500) if len(server.requests) == 1 else "4"
    model = server.model("openai").with_retry(wait_exponential_jitter=False)
    assert smart(model).bind_tools([add]).invoke("Hi").text == "4"
    assert server.requests[0] == server.requests[1]


@pytest.mark.slow
async def test_a_model_chosen_by_config_gets_its_own_providers_terms(server):
    model = init_chat_model("ollama:qwen3", base_url=server.url, num_ctx=8192, configurable_fields=["model"])
    config = {"configurable": {"model": "ollama:other"}}
    server.respond = lambda body: '{"total": 4}'
    for way in WAYS:
        assert (await ask(smart(model), way, config=config)).response_metadata["adareason"][
            "applied"
        ] == SETTINGS
    smart(model).bind_tools([add]).invoke("Hi", config)
    assert smart(model).with_structured_output(Sum).invoke("Hi", config) == Sum(total=4)
    create_agent(model, [add], middleware=[AdaReasonerMiddleware(POLICY)]).invoke(QUESTION, config)
    assert_sent(server.requests)
    assert {(body["model"], body["options"]["num_ctx"]) for body in server.requests} == {("other", 8192)}
    assert server.requests[4]["tools"]
    assert server.requests[5]["format"]["title"] == "Sum"


def test_a_configurable_model_needs_no_default(server):
    model = init_chat_model(configurable_fields=["model", "base_url"])
    smart(model).invoke("Hi", {"configurable": {"model": "ollama:qwen3", "base_url": server.url}})
    assert_sent(server.requests)


def test_configurable_fields_of_a_model(server):
    model = server.model("ollama").configurable_fields(num_ctx=ConfigurableField(id="context"))
    smart(model).invoke("Hi", {"configurable": {"context": 512}})
    assert server.requests[0]["options"] == {"num_ctx": 512, "temperature": 0.3, "num_predict": 20}


@pytest.mark.parametrize(
    ("provider", "name", "has_temperature", "efforts"),
    [
        ("openai", "gpt-4o-mini", True, None),
        ("openai", "gpt-5", False, ["low", "medium", "high"]),
        ("openai", "gpt-5-chat-latest", True, None),
        ("azure", None, True, None),
        ("anthropic", "claude-opus-4-7", False, ["low", "medium", "high"]),
        ("ollama", "gpt-oss:20b", True, ["low", "medium", "high"]),
        ("gemini", "gemini-3.6-flash", False, ["low", "medium", "high"]),
        ("bedrock", "amazon.nova-pro-v1:0", True, None),
    ],
)
def test_the_default_space_fits_the_model_without_a_call(server, provider, name, has_temperature, efforts):
    space = ActionSpace.default(server.model(provider, name).with_retry())
    assert ("temperature" in space.axes) == has_temperature
    assert ("temperature" in space.presets["brief"]) == has_temperature
    assert space.axes.get("reasoning_effort") == efforts
    assert not server.requests


def test_the_hook_covers_another_provider_and_its_subclasses():
    class Custom(FunctionModel):
        pass

    class Subclass(Custom):
        pass

    def translator(model, settings, kwargs):
        knobs = {**kwargs.get("knobs", {}), "heat": settings["temperature"]}
        return Translation({"knobs": knobs}, {"max_tokens": "it has no limit"})

    register_provider(Custom, translator)
    model = Subclass(reply=lambda messages, kwargs: "4")
    decision = smart(model.bind(knobs={"mine": 1})).invoke("Hi").response_metadata["adareason"]
    assert model.calls[0][1] == {"knobs": {"mine": 1, "heat": 0.3}}
    assert decision["applied"] == {"temperature": 0.3}
    assert decision["not_applied"] == {"max_tokens": "it has no limit"}


def test_a_local_hugging_face_pipeline(monkeypatch):
    from langchain_huggingface import ChatHuggingFace, HuggingFacePipeline
    from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    weights = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(name)
    generate, seen = weights.generate, []

    def spy(**kwargs):
        output = generate(**kwargs)
        assert BRIEF in tokenizer.decode(kwargs["input_ids"][0])
        new_tokens = output.shape[1] - kwargs["input_ids"].shape[1]
        seen.append((kwargs["do_sample"] and kwargs["temperature"], new_tokens))
        return output

    monkeypatch.setattr(weights, "generate", spy)
    llm = HuggingFacePipeline(
        pipeline=pipeline("text-generation", weights, tokenizer=tokenizer), model_id=name
    )
    model = ChatHuggingFace(llm=llm, tokenizer=tokenizer)
    reply = smart(model, temperature=0.3, max_tokens=2, reasoning_effort="low").invoke("Describe Paris.")
    assert list(reply.response_metadata["adareason"]["not_applied"]) == ["reasoning_effort"]
    greedy = Policy.fixed(instruction=BRIEF, temperature=0.0, max_tokens=1)
    create_agent(model, middleware=[AdaReasonerMiddleware(greedy)]).invoke(QUESTION)
    assert seen == [(0.3, 2), (False, 1)]
