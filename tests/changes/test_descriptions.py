"""Descriptions of fields and tools are mended from failures, and reach every provider in its own form."""

import json
from typing import Literal

import pytest
from langchain.agents import create_agent
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from pydantic import BaseModel, Field

from langchain_adareason import AdaReasoner, AdaReasonerMiddleware, Budget, Example, Policy, tune
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.policy.site import SitePolicy
from tests.support.providers import ProviderServer
from tests.support.server import prompt_of, tool_call
from tests.support.world import FunctionModel, WordEmbeddings

MISLEADING, MEND = "The hour of leaving.", "Give the hour of arrival."


class Trip(BaseModel):
    """A journey."""

    hour: int = Field(description=MISLEADING)
    way: Literal["bus", "rail"] = Field(description="How they travel.")


@tool
def track(order: str) -> str:
    """Deals with an order."""
    raise AssertionError(order)


@tool
def cancel(order: str) -> str:
    """For anything about an order."""
    raise AssertionError(order)


def trips(count, start=0):
    return [
        Example(
            question=f"Trip {n}: leaves {n % 9 + 1}, arrives {n % 9 + 3}",
            answer={"hour": n % 9 + 3, "way": "bus"},
        )
        for n in range(start, start + count)
    ]


def extractor(llm):
    return ChatPromptTemplate(
        [("system", "Read the trip."), ("human", "{question}")]
    ) | llm.with_structured_output(Trip)


def by_the_schema(body):
    about = body["response_format"]["json_schema"]["schema"]["properties"]["hour"]["description"]
    leaves, arrives = (int(part.split()[-1]) for part in prompt_of(body).split(":")[-1].split(","))
    return json.dumps({"hour": arrives if "arrival" in about else leaves, "way": "bus"})


def proposer(says):
    def reply(messages, _):
        return says if "description of" in messages[-1].text else "Rule: Always take great care."

    return FunctionModel(reply=reply)


def options(says, **more):
    return {"proposer": proposer(says), "embeddings": WordEmbeddings(), "budget": Budget(calls=150), **more}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "says", "sent"),
    [
        (None, f"Description: {MEND}", f"{MISLEADING} {MEND}"),
        (None, f"{MISLEADING} {MEND}", f"{MISLEADING} {MEND}"),
        ("descriptions", json.dumps({"hour": {"description": MEND}}), MEND),
    ],
)
def test_a_misleading_field_is_added_to_by_default_and_replaced_on_request(server, change, says, sent):
    server.respond, given = by_the_schema, options(says, change=change)
    run = tune(server.openai(), trips(30), program=extractor, **given)
    assert (run.report.verdict, MEND in str(run.report), MEND in run.report.to_html()) == (
        "improved",
        True,
        True,
    )
    assert any(
        MISLEADING in messages[-1].text and "`hour`" in messages[-1].text
        for messages, _ in given["proposer"].calls
    )

    policy = Policy.load(run.policy.packed(), embeddings=WordEmbeddings())
    found = extractor(AdaReasoner(model=server.openai(), policy=policy)).invoke(
        {"question": trips(1, 99)[0].text}
    )
    assert found == Trip(hour=3, way="bus")
    before, after = (body["response_format"] for body in (server.requests[0], server.requests[-1]))
    assert json.dumps(after) == json.dumps(before).replace(MISLEADING, sent)


def test_a_field_in_a_list_of_objects_is_mended_by_a_short_description(server):
    class Trips(BaseModel):
        trips: list[Trip]

    def respond(body):
        leaves, arrives = (int(part.split()[-1]) for part in prompt_of(body).split(":")[-1].split(","))
        schema = body["response_format"]["json_schema"]["schema"]
        about = schema["$defs"]["Trip"]["properties"]["hour"]["description"]
        return json.dumps({"trips": [{"hour": arrives if "arrival" in about else leaves, "way": "bus"}]})

    server.respond = respond
    examples = [Example(question=each.text, answer={"trips": [each.answer]}) for each in trips(30)]
    given = options("Description: On arrival.", change="descriptions")
    run = tune(server.openai(), examples, program=lambda llm: llm.with_structured_output(Trips), **given)
    assert (run.report.verdict, run.report.changes[0].description) == ("improved", "hour: On arrival.")


@pytest.mark.parametrize(
    "says", ["Description: Write to kim.lee@corp.example about arrival.", "Description:", MISLEADING]
)
def test_what_is_private_empty_or_not_new_is_never_tried(server, says):
    server.respond = by_the_schema
    report = tune(
        server.openai(), trips(16), program=extractor, **options(says, change="descriptions")
    ).report
    assert (report.changes, report.is_withheld) == ([], True)


def test_the_tool_that_an_agent_misses_is_described_for_the_middleware_too(server):
    def respond(body):
        if body["messages"][-1]["role"] == "tool":
            return "Done."
        about = {each["function"]["name"]: each["function"]["description"] for each in body["tools"]}
        is_tracking = "whereabouts" in about["track"] and "Where" in prompt_of(body)
        return tool_call("track" if is_tracking else "cancel", order=prompt_of(body).split()[-1])

    def example(number):
        name, words = [("track", "Where is"), ("cancel", "Stop")][number % 2]
        return Example(
            question=f"{words} {number}", tool_calls=[{"name": name, "args": {"order": str(number)}}]
        )

    server.respond, results = respond, {"track": "On its way.", "cancel": "Stopped."}
    given = options(
        "Description: Tells the whereabouts of a parcel.", change="descriptions", tool_results=results
    )
    given["budget"] = Budget(calls=240)
    run = tune(
        server.openai(),
        list(map(example, range(24))),
        program=lambda llm: create_agent(llm, [track, cancel]),
        **given,
    )
    assert run.report.changes[0].description.startswith("track: ")
    middleware = [AdaReasonerMiddleware(run.policy)]
    agent = create_agent(server.openai(), [track, cancel], middleware=middleware, interrupt_before=["tools"])
    reply = agent.invoke({"messages": [("user", "Where is 77")]})["messages"][-1]
    assert reply.tool_calls[0]["name"] == "track"
    assert "whereabouts" not in json.dumps(reply.response_metadata, default=str)


def described(**description):
    return Policy([SitePolicy(recipe=Recipe().with_edit(descriptions=[{"text": MEND, **description}]))])


@pytest.mark.parametrize("method", ["function_calling", "json_schema"])
@pytest.mark.parametrize("provider", ["openai", "responses", "anthropic", "ollama", "gemini", "bedrock"])
def test_only_the_words_change_in_what_a_provider_gets(provider, method):
    def respond(body):
        trip = {"hour": 3, "way": "bus"}
        return tool_call("Trip", **trip) if body.get("tools") or body.get("toolConfig") else json.dumps(trip)

    with ProviderServer(respond) as server:
        model = server.model(provider)
        for llm in (model, AdaReasoner(model=model, policy=described(field="hour"))):
            assert llm.with_structured_output(Trip, method=method).invoke("When?") == Trip(hour=3, way="bus")
        for llm in (model, AdaReasoner(model=model, policy=described(tool="Trip", replaces=True))):
            llm.bind_tools([Trip, track]).invoke("When?")
    plain, by_field, with_tools, by_tool = (json.dumps(body, sort_keys=True) for body in server.requests)
    assert by_field == plain.replace(MISLEADING, f"{MISLEADING} {MEND}") != plain
    assert by_tool == with_tools.replace("A journey.", MEND) != with_tools


def test_a_field_of_the_same_name_elsewhere_keeps_its_description(server):
    class Leg(BaseModel):
        hour: int = Field(description="When it sets off.")

    class Tour(BaseModel):
        hour: int = Field(description=MISLEADING)
        first: Leg

    server.respond = lambda _: '{"hour": 0, "first": {"hour": 1}}'
    examples = [each.model_copy(update={"answer": {"hour": 5, "first": {"hour": 1}}}) for each in trips(16)]
    given = options(f"Description: {MEND}", change="descriptions")
    tune(server.openai(), examples, program=lambda llm: llm.with_structured_output(Tour), **given)
    tried = [text for body in server.requests if MEND in (text := json.dumps(body["response_format"]))]
    assert tried
    assert all("When it sets off." in text and MISLEADING not in text for text in tried)
