"""Nothing that varies by question goes before what a provider can cache."""

import json
from itertools import pairwise
from os.path import commonprefix

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableLambda

from langchain_adareason import AdaReasoner
from tests.support.shop import PICTURE, SHAPES, Shape, orders_in, prompt, question

TEXT = SHAPES["text"]
HANDBOOK = " ".join(f"Clause {n} asks the staff to be patient." for n in range(100)) + " The end."
MARK = {"cache_control": {"type": "ephemeral"}}


def text(words, **more):
    return {"type": "text", "text": words, **more}


PROMPTS = {
    "marked block": lambda asked: [HumanMessage([text("A short note. The end.", **MARK), text(asked)])],
    "cache point": lambda asked: [
        HumanMessage([text("The end."), {"cachePoint": {"type": "default"}}, text(asked)])
    ],
    "long text": lambda asked: [HumanMessage(f"{HANDBOOK}\n\nTicket: {asked}")],
    "earlier turn": lambda asked: [HumanMessage(HANDBOOK), AIMessage("The end."), HumanMessage(asked)],
    "file": lambda asked: [
        HumanMessage([{"type": "image_url", "image_url": f"{PICTURE}The end."}, text(asked)])
    ],
}


def wire(messages):
    return json.dumps([message.content for message in messages])


@pytest.mark.slow
@pytest.mark.parametrize("name", PROMPTS)
def test_examples_follow_the_fixed_part_and_do_not_repeat_it(name):
    def program(llm):
        return (
            RunnableLambda(lambda given: [SystemMessage("Be kind."), *PROMPTS[name](given["question"])]) | llm
        )

    shape = Shape(program, TEXT.example, TEXT.say, {"inputs": lambda example: {"question": example.text}})
    policy = shape.tuned().policy
    requests = [shape.served(policy, {"question": question(order)}) for order in (901, 902)]
    assert orders_in(requests[0])[:-1] != orders_in(requests[1])[:-1]
    assert "The end." in commonprefix(list(map(wire, requests)))
    assert wire(requests[0]).count("Clause 7 ") + wire(requests[0]).count(PICTURE) <= 1
    if name == "marked block":
        assert requests[0][-1].content[0] == PROMPTS[name]("")[0].content[0]


@pytest.mark.parametrize(
    "keep", [lambda reply: reply, lambda reply: AIMessage(reply.text)], ids=["whole", "text"]
)
def test_the_usual_chat_prompt_keeps_its_history_as_a_prefix(keep):
    template = prompt("Customer says: {question}", "Be kind.", ("placeholder", "{past}"))
    shape = Shape(lambda llm: template | llm, TEXT.example, TEXT.say)
    model, past = shape.model(), []
    chain = template | AdaReasoner(model=model, policy=shape.tuned().policy)
    for order in range(901, 906):
        past += [
            HumanMessage(question(order)),
            keep(chain.invoke({"past": past, "question": question(order)})),
        ]
    for before, after in pairwise(messages for messages, _ in model.calls[1:]):
        assert wire(after[: len(before) - 1]) == wire(before[:-1])
        assert len(orders_in(after[-1:])) > 1


def test_no_made_up_turn_follows_a_conversation_that_the_provider_keeps():
    model = TEXT.model()
    messages = prompt().invoke({"question": question(902)})
    AdaReasoner(model=model, policy=TEXT.tuned().policy).invoke(messages, previous_response_id="resp_1")
    [(sent, _)] = model.calls
    assert [message.type for message in sent] == ["system", "human"]
    assert len(orders_in(sent)) > 1
