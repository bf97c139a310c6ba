"""`tune` on the programs that users have, most of them through a real client."""

import json
import re
from typing import Literal

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.output_parsers import JsonOutputParser, StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnablePassthrough
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from pydantic import BaseModel
from typing_extensions import TypedDict

from langchain_adareason import AdaReasoner, AdaReasonerMiddleware, Budget, Example, load_examples
from langchain_adareason.errors import UsageError
from tests.support.helpdesk import (
    QUEUES,
    SYSTEM,
    desk,
    is_proposer,
    question_in,
    router,
    shown_in,
    tickets,
    tuned,
    usual_queue,
)
from tests.support.server import tool_call
from tests.support.world import FunctionModel

pytestmark = pytest.mark.slow

SMALL = {"budget": Budget(calls=70)}
[NEW] = tickets(1, 1000)


class Routing(BaseModel):
    """Where a message goes."""

    queue: Literal[tuple(QUEUES)]


def answering(server, reply):
    server.respond = lambda body: reply(convert_to_messages(body["messages"]), body)
    return server.openai()


@pytest.mark.parametrize("method", ["function_calling", "json_schema"])
@pytest.mark.parametrize("as_object", [False, True])
def test_structured_output_is_shown_in_its_own_form(server, method, as_object):
    def say(queue):
        return (
            tool_call("Routing", queue=queue)
            if method == "function_calling"
            else json.dumps({"queue": queue})
        )

    def program(llm):
        prompt = ChatPromptTemplate([("system", SYSTEM), ("human", "{message}")])
        return prompt | llm.with_structured_output(Routing, method=method)

    examples = [e.model_copy(update={"answer": {"queue": e.answer}}) if as_object else e for e in tickets(24)]
    model = answering(server, desk(alone=0.1, helped=1, say=say).reply)
    run = tuned(model, examples, program=program, **SMALL)
    assert (
        program(AdaReasoner(model=model, policy=run.policy)).invoke({"message": NEW.text}).queue == NEW.answer
    )
    first, last = server.requests[0], server.requests[-1]
    assert {**first, "messages": None} == {**last, "messages": None}
    if method == "function_calling":
        _, asked, result, closing, _ = last["messages"][-5:]
        assert closing["role"] == "assistant"
        [call] = asked["tool_calls"]
        assert (call["function"]["name"], call["id"]) == ("Routing", result["tool_call_id"])
        assert json.loads(call["function"]["arguments"]) == {"queue": NEW.answer}
    else:
        assert json.loads(last["messages"][-2]["content"]) == {"queue": NEW.answer}


def test_a_tables_cells_are_shown_in_the_types_of_the_schema(server):
    class Job(BaseModel):
        queue: str
        ticket: int

    def reply(messages, kwargs):
        return json.dumps({"queue": usual(messages, kwargs), "ticket": int(question_in(messages).split()[1])})

    def program(llm):
        return ChatPromptTemplate([("human", "{message}")]) | llm.with_structured_output(Job)

    usual = desk(alone=0.1, helped=1).reply
    rows = [{"question": each.text, "queue": each.answer, "ticket": each.id[1:]} for each in tickets(24)]
    model, examples = answering(server, reply), load_examples(rows, answer=["queue", "ticket"])
    policy = tuned(model, examples, program=program, **SMALL).policy
    program(AdaReasoner(model=model, policy=policy)).invoke({"message": NEW.text})
    assert type(json.loads(server.requests[-1]["messages"][-2]["content"])["ticket"]) is int
    with pytest.raises(UsageError, match="needs an object"):
        policy.with_examples([Example(question="Ticket 7 gear", answer="repairs")])


def test_an_object_is_shown_as_json_and_its_wrong_fields_are_reported():
    def reply(messages, _):
        question = "" if is_proposer(messages) else question_in(messages)
        fields = {"number": question[7:].partition(" ")[0], "queue": usual_queue(question)}
        if not shown_in(messages):
            return json.dumps({"ticket": fields})
        return json.dumps(fields | ({"number": "0"} if fields["queue"] == "hire" else {}))

    def program(llm):
        return (
            ChatPromptTemplate([("system", "Extract the fields."), ("human", "{text}")])
            | llm
            | JsonOutputParser()
        )

    examples = [
        Example(question=e.text, answer={"number": e.id[1:], "queue": e.answer}) for e in tickets(30, 1)
    ]
    run = tuned(model := FunctionModel(reply=reply), examples, program=program, **SMALL)
    served = program(AdaReasoner(model=model, policy=run.policy))
    assert served.invoke({"text": NEW.text}) == {"number": "1000", "queue": NEW.answer}
    assert json.loads(model.calls[-1][0][-2].text) in [each.answer for each in examples]
    assert [each.wanted for each in run.report.confusions] == ["number"]


def test_a_parser_that_wants_a_wrapping_gets_it():
    def program(llm):
        prompt = ChatPromptTemplate([("system", SYSTEM), ("human", "{question}")])
        return prompt | llm | (lambda reply: "".join(re.findall("<q>(.*)</q>", reply.text)))

    model = desk(alone=0.3, helped=1, say="<q>{}</q>".format)
    run = tuned(model, tickets(24), program=program, **SMALL)
    program(AdaReasoner(model=model, policy=run.policy)).invoke({"question": NEW.text})
    assert model.calls[-1][0][-2].text == f"<q>{NEW.answer}</q>"


@pytest.mark.parametrize("place", ["human", "system"])
def test_a_retrieved_context_is_shortened_in_examples_and_whole_for_the_question(place):
    def retrieve(inputs):
        padding = " ".join(
            f"Note {inputs['question'].split()[1]}x{n} is about the weather." for n in range(150)
        )
        return f"{padding} This belongs to {usual_queue(inputs['question'])}. {padding}"

    def program(llm):
        texts = {"system": SYSTEM, "human": "Question: {question}"}
        texts[place] = f"Context: {{context}}\n\n{texts[place]}"
        prompt = ChatPromptTemplate(list(texts.items()))
        return RunnablePassthrough.assign(context=retrieve) | prompt | llm | StrOutputParser()

    model = desk(alone=0.1, helped=1)
    run = tuned(model, tickets(24), program=program, **SMALL)
    assert program(AdaReasoner(model=model, policy=run.policy)).invoke({"question": NEW.text}) == NEW.answer
    system, *turns, question = (message.text for message in model.calls[-1][0])
    assert retrieve({"question": NEW.text}) in {"system": system, "human": question}[place]
    assert 0 < max(map(len, turns)) < 400
    assert f"This belongs to {turns[-1]}." in turns[-2]


def test_a_variable_in_the_system_message_survives_the_rules():
    def program(llm):
        system = f"You work for {{branch}}. {SYSTEM}"
        return ChatPromptTemplate([("system", system), ("human", "{question}")]) | llm | StrOutputParser()

    rows = enumerate(tickets(60, 0, {"tandem": "hire"}))
    examples = [each.model_copy(update={"variables": {"branch": f"branch {n}"}}) for n, each in rows]
    run = tuned(model := desk(alone=1, helped=1), examples, program=program, change="prompt")
    served = program(AdaReasoner(model=model, policy=run.policy))
    assert served.invoke({"question": "Ticket 1 chain tandem", "branch": "the {north} branch"}) == "hire"
    assert model.calls[-1][0][0].text.startswith(f"You work for the {{north}} branch. {SYSTEM}")


def test_a_program_that_ignores_its_argument_is_told_so():
    model = desk()
    [advice] = tuned(model, tickets(24), program=lambda _: router(model), **SMALL).report.advice
    assert "never called the model that it was given" in advice


def test_a_rule_removes_none_of_the_users_sentences():
    wrong = "When a message says chain, reply hire."

    def reply(messages, kwargs):
        if is_proposer(messages):
            return f"Rule: When a message says chain, reply repairs.\nReplaces: {wrong}"
        return desk(alone=1, helped=1).reply(messages, kwargs)

    def program(llm):
        return ChatPromptTemplate([("system", f"{wrong} Be brief."), ("human", "{question}")]) | llm

    run = tuned(model := FunctionModel(reply=reply), program=program, change="prompt")
    program(AdaReasoner(model=model, policy=run.policy)).invoke({"question": NEW.text})
    systems = {messages[0].text for messages, _ in model.calls if not is_proposer(messages)}
    assert any("reply repairs" in each for each in systems)
    assert all(each.startswith(f"{wrong} Be brief.") for each in systems)


class State(TypedDict, total=False):
    question: str
    summary: str
    answer: str


def summarise(llm):
    return (
        ChatPromptTemplate([("system", "Sum up the message."), ("human", "{question}")])
        | llm
        | StrOutputParser()
    )


def route(llm):
    return ChatPromptTemplate([("system", SYSTEM), ("human", "Summary: {summary}")]) | llm | StrOutputParser()


def as_chain(llm):
    return RunnablePassthrough.assign(summary=summarise(llm)) | route(llm)


def as_graph(llm):
    graph = StateGraph(State)
    graph.add_node("summarise", lambda state: {"summary": summarise(llm).invoke(state)})
    graph.add_node("route", lambda state: {"answer": route(llm).invoke(state)})
    graph.add_edge(START, "summarise").add_edge("summarise", "route")
    return graph.compile() | (lambda state: state["answer"])


@pytest.mark.parametrize("program", [as_chain, as_graph])
def test_each_prompt_gets_examples_of_its_own(program):
    def reply(messages, kwargs):
        if messages[0].text.startswith("Sum up"):
            return f"{question_in(messages)} in short"
        return desk(alone=0.2, helped=1).reply(messages, kwargs)

    run = tuned(model := FunctionModel(reply=reply), tickets(50), program=program, budget=Budget(calls=300))
    assert run.report.verdict == "improved"
    assert len(run.report.sites) == 2
    assert "shared one decision" not in str(run.report)
    assert program(AdaReasoner(model=model, policy=run.policy)).invoke({"question": NEW.text}) == NEW.answer
    replies = {"Sum": set(), "You": set()}
    for messages, _ in model.calls:
        replies.get(messages[0].text[:3], set()).update(m.text for m in messages if isinstance(m, AIMessage))
    assert replies["You"] == set(QUEUES)
    assert {text[-8:] for text in replies["Sum"]} == {"in short"}


@tool
def look_up(text: str) -> str:
    """The queue for a message."""
    return usual_queue(text)


def test_an_agent_learns_from_episodes_that_ended_right_and_the_middleware_serves_them(server):
    def reply(messages, _):
        if messages[-1].type == "tool":
            return messages[-1].text
        if is_proposer(messages):
            return "Rule: Be careful, always."
        question = question_in(messages)
        return tool_call("look_up", text=question) if shown_in(messages) or "again" in question else "unsure"

    def program(llm, middleware=()):
        return create_agent(llm, [look_up], system_prompt=SYSTEM, middleware=middleware)

    model = answering(server, reply)
    run = tuned(model, tickets(40), program=program, allow_tools=True, budget=Budget(calls=160))
    assert run.report.verdict == "improved"
    asked = {"messages": [("user", "Ticket 1000 invoice charge")]}
    state = program(model, [AdaReasonerMiddleware(run.policy)]).invoke(asked)
    assert [message.type for message in state["messages"]] == ["human", "ai", "tool", "ai"]
    program(AdaReasoner(model=model, policy=run.policy)).invoke(asked)
    first, second = server.requests[-4:-2]
    assert [first, second] == server.requests[-2:]
    assert [m["role"] for m in first["messages"][:5]] == ["system", "user", "assistant", "tool", "assistant"]
    assert second["messages"][:-2] == first["messages"]
    assert first["tools"] == server.requests[0]["tools"]


@pytest.mark.parametrize("skipped", range(0, 40, 8))
def test_a_program_may_answer_some_questions_without_the_model(skipped):
    def program(llm):
        chain = (
            ChatPromptTemplate([("system", SYSTEM), ("human", "Notes: {notes}\nMessage: {question}")]) | llm
        )

        def answer(question):
            number = int(question.split()[1])
            if number == skipped:
                return "Nothing was found."
            return chain.invoke({"question": question, "notes": f"{number * 7 % 13} orders"}).text

        return RunnableLambda(answer)

    run = tuned(desk(alone=0.2, helped=1), tickets(40), program=program, inputs=lambda example: example.text)
    assert run.report.verdict == "improved"
