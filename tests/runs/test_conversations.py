"""An example's whole conversation reaches the model, or the run is refused."""

from operator import itemgetter

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder, PromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

from langchain_adareason import Example, estimate_tuning, evaluate
from langchain_adareason.errors import UsageError
from tests.support.world import FunctionModel, WordEmbeddings

TURNS = [HumanMessage("My lamp broke."), AIMessage("Shall I refund it?"), HumanMessage("Yes.")]
PICTURE = HumanMessage(
    [{"type": "text", "text": "This?"}, {"type": "image", "url": "https://example.com/a.png"}]
)
AS_MESSAGES = Example(messages=TURNS, answer="refund")
AS_VARIABLE = Example(
    question="Yes.",
    answer="refund",
    variables={
        "history": [
            {"role": role, "content": m.text} for role, m in zip(["user", "assistant"], TURNS, strict=False)
        ]
    },
)
FIRST_TURN = Example(question="Hello.", answer="none")
WITH_PICTURE = Example(messages=[*TURNS[:2], PICTURE], answer="refund")
QUESTION = ("human", "{question}")
AS_TEXT = PromptTemplate.from_template("{chat_history}|{question}")


def chat(*messages):
    return lambda llm: ChatPromptTemplate(list(messages)) | llm


class State(TypedDict):
    question: str
    history: list
    answer: str


def graph(llm):
    def reply(state):
        return {"answer": llm.invoke([*state["history"], state["question"]]).text}

    return StateGraph(State).add_node(reply).add_edge(START, "reply").compile()


WHOLE = [
    lambda llm: llm,
    create_agent,
    chat(MessagesPlaceholder("turns")),
    chat(("placeholder", "{messages}")),
]
APART = [
    chat(MessagesPlaceholder("history"), QUESTION),
    chat(MessagesPlaceholder("earlier"), ("human", "{ticket}")),
    chat(("placeholder", "{chat_history}"), ("human", "{input}"), ("placeholder", "{agent_scratchpad}")),
    lambda llm: RunnablePassthrough.assign(n=lambda _: 1) | chat(("placeholder", "{past}"), QUESTION)(llm),
    lambda llm: {"question": itemgetter("query"), "history": itemgetter("history")} | APART[0](llm),
    graph,
]


def sent(program, example):
    model = FunctionModel(reply=lambda *_: "refund")
    evaluate({"program": program(model)}, [example])
    return [(message.type, message.content) for message in model.calls[0][0]]


@pytest.mark.parametrize("program", [*WHOLE, *APART])
def test_the_history_reaches_the_model_as_turns(program):
    turns = [(message.type, message.content) for message in TURNS]
    assert sent(program, AS_MESSAGES) == sent(program, AS_VARIABLE) == turns
    assert sent(program, FIRST_TURN) == [("human", "Hello.")]


@pytest.mark.parametrize(
    "program",
    [
        lambda llm: AS_TEXT | llm,
        chat(("human", "{history}|{input}")),
        lambda llm: (
            {"question": itemgetter("question"), "chat_history": itemgetter("history")} | AS_TEXT | llm
        ),
    ],
)
def test_a_prompt_can_take_the_history_as_text(program):
    text = "Human: My lamp broke.\nAI: Shall I refund it?|Yes."
    assert sent(program, AS_MESSAGES) == sent(program, AS_VARIABLE) == [("human", text)]
    assert sent(program, FIRST_TURN) == [("human", "|Hello.")]


@pytest.mark.parametrize("program", WHOLE)
def test_a_picture_reaches_the_model(program):
    assert sent(program, WITH_PICTURE)[1:] == [("ai", TURNS[1].text), ("human", PICTURE.content)]


def test_a_bare_model_gets_the_examples_system_message_and_passage():
    example = Example(
        messages=[SystemMessage("Be brief."), *TURNS], answer="a", variables={"context": "Terms"}
    )
    first, *_, last = sent(lambda llm: llm, example)
    assert (first, last) == (("system", "Be brief."), ("human", "context: Terms\n\nYes."))


@pytest.mark.parametrize(
    ("program", "example", "what"),
    [
        (chat(QUESTION), AS_MESSAGES, "history"),
        (chat(QUESTION), AS_VARIABLE, "history"),
        (lambda llm: {"question": RunnablePassthrough()} | chat(QUESTION)(llm), AS_MESSAGES, "history"),
        (lambda llm: lambda text: llm.invoke(text).text, AS_MESSAGES, "history"),
        (APART[0], WITH_PICTURE, "picture"),
        (lambda llm: AS_TEXT | llm, Example(messages=[PICTURE, *TURNS[1:]], answer="a"), "picture"),
    ],
)
def test_a_program_that_would_lose_part_of_the_conversation_is_refused(program, example, what):
    model = FunctionModel(reply=lambda *_: "refund")
    with pytest.raises(UsageError, match=f"no input for the {what}"):
        evaluate({"program": program(model)}, [*[FIRST_TURN] * 80, example], max_concurrency=1)
    assert not model.calls


def test_repeats_are_told_apart_by_the_whole_conversation():
    def offer(order):
        call = {"name": "look_up", "args": {"order": order}, "id": "1"}
        return Example(messages=[TURNS[0], AIMessage("", tool_calls=[call]), TURNS[2]], answer="refund")

    examples = [
        AS_MESSAGES,
        AS_VARIABLE,
        WITH_PICTURE,
        offer(1),
        offer(2),
        Example(question="Yes.", answer="no"),
    ]
    estimate = estimate_tuning(FunctionModel(reply=str), examples, embeddings=WordEmbeddings())
    assert "1 example repeats" in str(estimate)
