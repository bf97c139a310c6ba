"""Programs of every shape for one invented shop, with a model that is right once it has seen an example."""

import json
import random
import re
from dataclasses import dataclass, field
from typing import Literal

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from langchain_adareason import AdaReasoner, Budget, Example, tune
from langchain_adareason.rewards import RuleReward
from tests.support.helpdesk import is_proposer
from tests.support.world import FunctionModel, WordEmbeddings

WISHES = {"track": "Where is", "cancel": "Please stop", "refund": "Pay me back for"}
PICTURE = "data:image/png;base64,iVBORw0KGgo"


class ToolModel(FunctionModel):
    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=[convert_to_openai_tool(each) for each in tools], **kwargs)


@tool
def track(order: int) -> str:
    """Find a parcel."""
    raise AssertionError


@tool
def cancel(order: int) -> str:
    """Call an order off."""
    raise AssertionError


@tool
def refund(order: int) -> str:
    """Pay an order back."""
    raise AssertionError


TOOLS = [track, cancel, refund]
RESULTS = {each.name: lambda order, name=each.name: f"{name} of {order} went through" for each in TOOLS}


class Triage(BaseModel):
    """What the customer wants."""

    reasoning: str
    wish: Literal[tuple(WISHES)]
    is_urgent: bool


class Rating(BaseModel):
    """How rude a message is."""

    reasoning: str
    score: int


def wish_of(order):
    return list(WISHES)[order % 3]


def orders_in(messages):
    """Every order that a human turn names, the one that is asked about last."""
    asked = "\n".join(m.text for m in messages if m.type == "human")
    return [int(each) for each in re.findall(r"order (\d+)", asked.partition("The right answer is known")[0])]


def question(order):
    return f"{WISHES[wish_of(order)]} order {order}"


def calls(*made):
    return AIMessage(
        "", tool_calls=[{"name": n, "args": a, "id": f"c{i}{n}"} for i, (n, a) in enumerate(made)]
    )


def prompt(human="{question}", system="You work in a shop.", *turns):
    return ChatPromptTemplate([("system", system), *turns, ("human", human)])


@dataclass
class Shape:
    """`say(order, wish, messages)` is the model's reply where it takes `wish` for the customer's."""

    program: object
    example: object
    say: object
    options: dict = field(default_factory=dict)

    def model(self, seed=0):
        """Alone, it never finds a refund, and often misses the rest."""

        def reply(messages, _):
            if is_proposer(messages):
                return "?"
            *others, order = orders_in(messages)
            is_helped = set(others) - {order} or "The right answer is known" in messages[-1].text
            is_lucky = wish_of(order) != "refund" and random.Random(f"{seed}/{order}").random() < 0.6
            return self.say(order, wish_of(order if is_helped or is_lucky else order + 1), messages)

        return ToolModel(reply=reply)

    def examples(self, count=30, seed=0):
        return [self.example(order) for order in random.Random(seed).sample(range(100, 900), count)]

    def tuned(self, model=None, examples=None, **options):
        options = {"budget": Budget(calls=170), "change": "examples", **self.options, **options}
        examples = examples or self.examples()
        return tune(
            model or self.model(), examples, program=self.program, embeddings=WordEmbeddings(), **options
        )

    def served(self, policy, given):
        """The first request that a stranger's input makes."""
        model = ToolModel(reply=lambda messages, _: self.say(999, "track", messages))
        self.program(AdaReasoner(model=model, policy=policy)).invoke(given)
        return model.calls[0][0]


def _labelled(order, **more):
    return Example(question=question(order), answer=wish_of(order), **more)


def _called(order):
    return Example(question=question(order), tool_calls=[{"name": wish_of(order), "args": {"order": order}}])


def _called_twice(order):
    wanted = [{"name": wish_of(order), "args": {"order": each}} for each in (order, -order)]
    return Example(question=question(order), tool_calls=wanted)


def _agreed(order):
    offer = AIMessage(f"Shall I {wish_of(order)} it?")
    return Example(
        messages=[HumanMessage(f"About order {order}"), offer, "Yes, please."], answer=wish_of(order)
    )


def _agent_says(order, wish, messages):
    return f"Done: {messages[-1].text}." if messages[-1].type == "tool" else calls((wish, {"order": order}))


def _rating_says(order, wish, _):
    score = 1 + list(WISHES).index(wish)
    return calls(("Rating", {"reasoning": f"It earns {score}.", "score": score}))


def _with_picture(llm):
    human = [{"type": "text", "text": "{question}"}, {"type": "image_url", "image_url": {"url": "{photo}"}}]
    return prompt(human) | llm | StrOutputParser()


SHAPES = {
    "text": Shape(lambda llm: prompt() | llm | StrOutputParser(), _labelled, lambda _, wish, __: wish),
    "agent": Shape(
        lambda llm, **more: create_agent(llm, TOOLS, system_prompt="You work in a shop.", **more),
        _called,
        _agent_says,
        {"tool_results": RESULTS},
    ),
    "parallel calls": Shape(
        lambda llm: prompt() | llm.bind_tools(TOOLS),
        _called_twice,
        lambda order, wish, _: calls((wish, {"order": -order}), (wish, {"order": order})),
    ),
    "chat": Shape(
        lambda llm: (
            prompt("{question}", "Name the action.", MessagesPlaceholder("past")) | llm | StrOutputParser()
        ),
        _agreed,
        lambda _, wish, __: wish,
    ),
    "chat as text": Shape(
        lambda llm: prompt("So far:\n{history}\nCustomer: {question}") | llm | StrOutputParser(),
        _agreed,
        lambda _, wish, __: wish,
    ),
    "free fields": Shape(
        lambda llm: prompt() | llm.with_structured_output(Triage),
        _labelled,
        lambda _, wish, __: calls(
            ("Triage", {"reasoning": f"A {wish}.", "wish": wish, "is_urgent": wish == "cancel"})
        ),
        {"reward": RuleReward(field="wish")},
    ),
    "rating": Shape(
        lambda llm: prompt() | llm.with_structured_output(Rating),
        lambda order: Example(question=question(order), answer=1 + order % 3),
        _rating_says,
        {"reward": lambda output, example: 1 - abs(output.score - int(example.answer)) / 4},
    ),
    "json": Shape(
        lambda llm: (
            prompt("{question}", "Give why, wish and order.") | llm | (lambda reply: json.loads(reply.text))
        ),
        lambda order: Example(question=question(order), answer={"wish": wish_of(order), "order": order}),
        lambda order, wish, _: json.dumps({"why": f"A {wish}.", "wish": wish, "order": order}),
    ),
    "picture": Shape(
        _with_picture,
        lambda order: _labelled(order, variables={"photo": f"{PICTURE}{order}"}),
        lambda _, wish, __: wish,
        {"redact": False},
    ),
}
