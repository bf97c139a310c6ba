"""A policy applies to the prompt that it was made for, and to no other."""

import json
import warnings
from functools import cache, partial
from typing import Literal

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, SystemMessage, convert_to_messages
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from pydantic import Field, create_model

from langchain_adareason import AdaReasoner, AdaReasonerMiddleware, Policy
from tests.support.server import tool_call
from tests.support.shop import (
    SHAPES,
    TOOLS,
    WISHES,
    Shape,
    ToolModel,
    calls,
    orders_in,
    prompt,
    question,
    wish_of,
)
from tests.support.world import WordEmbeddings

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The model is not sent")]
TEXT = SHAPES["text"]
LABELS = ", ".join(WISHES)
SHOT = (("human", "Ready?"), ("ai", "Ready."))


def example(order):
    variables = {"name": f"Buyer {order}", "plan": "basic", "labels": LABELS, "unsent": wish_of(order)}
    return TEXT.example(order).model_copy(update={"variables": variables})


@cache
def policy_for(*parts):
    return Shape(lambda llm: prompt(*parts) | llm, example, TEXT.say).tuned().policy.packed()


def is_edited(policy, program, given):
    """Checks that a prompt which is left alone gets one warning, and no other gets any."""
    model = ToolModel(reply=lambda *_: AIMessage("track"))
    policy = Policy.load(policy, embeddings=WordEmbeddings())
    with warnings.catch_warnings(record=True, action="always") as caught:
        for llm in (model, *[AdaReasoner(model=model, policy=policy)] * 2):
            program(llm).invoke(given)
    plain, served, _ = ([m.content for m in messages] for messages, _ in model.calls)
    assert sum("untouched" in str(each.message) for each in caught) == (served == plain)
    return served != plain


def applies(tuned_on, served_with, **variables):
    given = {"question": question(902), **example(902).variables, **variables}
    return is_edited(policy_for(*tuned_on), lambda llm: prompt(*served_with) | llm, given)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"Pick one of {LABELS}.", "Pick one of track, cancel."),
        (f"Pick one of {LABELS}.", f"Pick one of {LABELS}. Never pick refund."),
        ("Refunds over 1000 need a manager.", "Refunds over 5000 need a manager."),
        ("Today is Friday 9 May 2025.", "Today is Friday 9 May 2025, and we are closed."),
        ("You help {name}. Be kind.", "You help {name}. Be kind. Never refund."),
        ("You help {name}. Be kind.", "Never refund. You help {name}. Be kind."),
        (f"You help {{name}}. Pick one of {LABELS}.", "You help {name}. Pick one of track, cancel, repair."),
        ("Refund orders from before 2024-01-01.", "Refund orders from before 2025-06-01."),
        ("", "Translate into French."),
    ],
)
def test_an_edited_system_message_goes_out_untouched(before, after):
    assert applies(("{question}", before), ("{question}", before))
    assert not applies(("{question}", before), ("{question}", after))


@pytest.mark.parametrize(
    "after", ["Translate: {question}", "{question}", "Ticket: {question}\nQueue: Be brief."]
)
def test_other_wording_around_the_question_goes_out_untouched(after):
    before = ("Ticket: {question}\nQueue:",)
    assert applies(before, before)
    assert not applies(before, (after,))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Today is Friday 9 May 2025.", "Today is Monday 12 January 2026."),
        ("It is 2025-05-09 14:03:11.", "It is 2026-01-12 09:00:59."),
        ("Today is May 9, 2025.", "Today is December 30, 2026."),
        ("Today: 2025-05-09 (Friday).", "Today: 2026-01-12 (Monday)."),
        ("Now: Fri May  9 14:03:11 2025.", "Now: Mon Jan 12 09:00:59 2026."),
        ("Today is Friday.", "Today is Monday."),
        ("Today is 09-May-2025, 02 PM.", "Today is 12-Jan-2026, 09 AM."),
        ("Today is May 09.", "Today is January 12."),
        ("Be kind.  Be brief.", "Be kind.\nBe brief.\n"),
    ],
)
def test_dates_and_spacing_may_change(before, after):
    assert applies(("{question}", before), ("{question}", after))


def test_a_variable_may_change_unless_it_lists_the_labels():
    parts = ("{question}", "You help {name}, on the plan {plan}. Pick one of {labels}.")
    assert applies(parts, parts, name="A Stranger. Be kind", plan="gold")
    assert not applies(parts, parts, labels="track, cancel")


def test_turns_that_are_written_into_the_prompt_are_part_of_it():
    before = ("{question}", "Be kind.", *SHOT)
    assert applies(before, before)
    assert not applies(before, ("{question}", "Be kind.", SHOT[0], ("ai", "Not yet.")))


def wish_schema(labels=tuple(WISHES), about="What is wanted.", **more):
    return create_model("Wish", __doc__="A wish.", wish=(Literal[labels], Field(description=about)), **more)


@pytest.mark.parametrize(
    "schema",
    [
        wish_schema(("track", "cancel", "repay")),
        wish_schema(about="What is not wanted."),
        wish_schema(order=(int, ...)),
    ],
    ids=["label", "description", "field"],
)
def test_another_schema_goes_out_untouched(schema):
    def program(llm, schema):
        return prompt() | llm.with_structured_output(schema)

    shape = Shape(
        lambda llm: program(llm, wish_schema()), example, lambda _, wish, __: calls(("Wish", {"wish": wish}))
    )
    policy, given = shape.tuned().policy.packed(), {"question": question(902)}
    assert is_edited(policy, shape.program, given)
    assert not is_edited(policy, lambda llm: program(llm, schema), given)


def test_an_agent_that_lost_a_tool_goes_out_untouched():
    policy, given = SHAPES["agent"].tuned().policy.packed(), {"messages": [question(902)]}

    def agent(tools):
        return lambda llm: create_agent(llm, tools, system_prompt="You work in a shop.")

    assert is_edited(policy, agent(TOOLS[::-1]), given)
    assert not is_edited(policy, agent(TOOLS[:2]), given)


@pytest.mark.parametrize("strategy", [ProviderStrategy, ToolStrategy, lambda schema: schema])
def test_an_agents_schema_is_known_to_the_middleware_however_the_provider_takes_it(server, strategy):
    def respond(body):
        *others, order = orders_in(convert_to_messages(body["messages"]))
        wish = wish_of(order if others else order + 1)
        return json.dumps({"wish": wish}) if "response_format" in body else tool_call("Wish", wish=wish)

    def agent(llm, schema=None, **more):
        return create_agent(llm, response_format=strategy(schema or wish_schema()), **more)

    server.respond, model = respond, server.openai("gpt-4o-mini")
    policy = Shape(agent, TEXT.example, None).tuned(model).policy
    given = {"messages": [question(902)]}
    assert (
        agent(model, middleware=[AdaReasonerMiddleware(policy)]).invoke(given)["structured_response"].wish
        == "refund"
    )
    with pytest.warns(UserWarning, match="in its tools or schema"):
        agent(model, wish_schema(about="Any."), middleware=[AdaReasonerMiddleware(policy)]).invoke(given)
    assert len(server.requests[-1]["messages"]) == 1


class Shelf(BaseRetriever):
    """It always finds one customer's page, among so many others."""

    owner: str = "jo@garden-mail.org"
    others: int = 2

    def _get_relevant_documents(self, query):
        pages = [
            f"The case was opened by {self.owner}",
            *(f"Page {n} on {query[-3:]}" for n in range(self.others)),
        ]
        return list(map(Document, pages))


def rag(shelf, labels=LABELS, land="US", *, has_template=True):
    wording = f"Using the notes {{notes}} pick one of {labels} for {{land}}.\n{{question}}"

    def fill(asked):
        notes = "\n".join(f"Source: {page.page_content}" for page in shelf.invoke(asked))
        values = {"notes": notes, "land": land, "question": asked}
        return prompt(wording).invoke(values) if has_template else wording.format(**values)

    return lambda llm: RunnableLambda(fill) | llm


@pytest.mark.parametrize("has_template", [True, False])
def test_what_a_program_retrieves_is_neither_its_wording_nor_public(has_template):
    built = partial(rag, has_template=has_template)
    policy, given = Shape(built(Shelf()), TEXT.example, TEXT.say).tuned().policy, question(902)
    assert b"garden-mail" not in policy.files()["policy.json"]
    assert is_edited(policy.packed(), built(Shelf(owner="Bo", others=0)), given)
    assert is_edited(policy.packed(), built(Shelf(), land="FR"), given) == has_template
    assert not is_edited(policy.packed(), built(Shelf(), labels="track, cancel"), given)


def test_a_system_message_after_the_question_is_part_of_the_prompt():
    def program(labels):
        return lambda llm: (prompt() + SystemMessage(f"Pick one of {labels}.")) | llm

    policy, given = (
        Shape(program(LABELS), TEXT.example, TEXT.say).tuned().policy.packed(),
        {"question": question(902)},
    )
    assert is_edited(policy, program(LABELS), given)
    assert not is_edited(policy, program("track, cancel"), given)
