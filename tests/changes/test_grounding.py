"""`tune` drops values that a model makes up, and puts known phrases in their fields, with real clients."""

import json
import random
import re

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.output_parsers import JsonOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from pydantic import BaseModel, Field

from langchain_adareason import AdaReasoner, AdaReasonerMiddleware, Budget, Example, Policy, tune
from langchain_adareason.errors import UsageError
from tests.support.server import LoopbackServer, Raw, prompt_of, tool_call
from tests.support.world import WordEmbeddings

SYSTEM = "Take down the order."
PROMPT = ChatPromptTemplate([("system", SYSTEM), ("human", "{question}")])
DRINKS, SIZES = ("latte", "mocha", "chai", "cortado"), ("tall", "small")
MILKS, TOPPINGS = ("oat", "soy", "almond"), ("cinnamon", "cocoa", "nutmeg")


def order(number):
    draw = random.Random(number)
    size, milk, topping = (draw.choice([*each, None, None]) for each in (SIZES, MILKS, TOPPINGS))
    fields = {"drink": draw.choice(DRINKS), "size": size, "milk": milk, "toppings": topping and [topping]}
    said = " ".join(filter(None, [size, milk, fields["drink"], topping]))
    return Example(
        question=f"Table {number}, seat {number + 5000}: {said}",
        answer={name: value for name, value in fields.items() if value},
        id=f"o{number}",
    )


def orders(count, start=0):
    return [order(number) for number in range(start, start + count)]


def sloppy(body):
    """Whatever it is shown, it makes up a size, and takes a milk for a topping."""
    heard = re.findall(r"\w+", prompt_of(body).lower())
    drink, size, toppings = ([w for w in heard if w in each] for each in (DRINKS, SIZES, MILKS + TOPPINGS))
    fields = {"drink": (drink or ["tea"])[-1], "size": (size or ["regular"])[-1]}
    return fields | ({"toppings": toppings} if toppings else {})


def as_text(body):
    return f"```json\n{json.dumps(sloppy(body))}\n```"


def text_chain(llm):
    return PROMPT | llm | JsonOutputParser()


def tuned(server, examples=None, **options):
    options = {"program": text_chain, "budget": Budget(calls=200), "embeddings": WordEmbeddings(), **options}
    return tune(server.openai(temperature=0), examples or orders(60), **options)


def served(server, policy):
    policy = Policy.load(policy.packed(), embeddings=WordEmbeddings())
    return AdaReasoner(model=server.openai(temperature=0), policy=policy)


def answer(server, policy, question):
    return text_chain(served(server, policy)).invoke({"question": question})


@pytest.fixture(scope="module")
def grounded():
    with LoopbackServer(as_text) as server:
        yield server, tuned(server, [*orders(59), RARE])


RARE = Example(question="For the window: hemp chai", answer={"drink": "chai", "milk": "hemp"}, id="rare")


def test_a_default_run_mends_what_examples_leave_with_no_further_call(grounded):
    server, run = grounded
    assert (run.report.verdict, "gazetteer" in str(run.report)) == ("improved", True)
    assert "leaves out milk, size, toppings where the request lacks" in str(run.report)
    server.requests.clear()
    fresh = orders(20, 500)
    outputs = text_chain(served(server, run.policy)).batch([{"question": each.question} for each in fresh])
    assert (outputs, len(server.requests)) == ([each.answer for each in fresh], 20)


async def test_listeners_get_only_the_mended_reply_which_keeps_what_was_said(grounded):
    server, run = grounded
    model = PROMPT | served(server, run.policy)
    events = [each async for each in model.astream_events({"question": "A mocha"})]
    streamed = "".join(e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream")
    assert streamed == '```json\n{"drink": "mocha"}\n```'
    note = model.invoke({"question": "A mocha"}).response_metadata["adareason_grounding"]
    assert note == {"said": [{"drink": "mocha", "size": "regular"}]}


@pytest.mark.parametrize(
    ("question", "said", "returned"),
    [
        ("Something warm", {"drink": "tea"}, {"drink": "tea"}),  # No example does without a drink.
        ("A mocha", {"drink": "mocha", "why": "asked for"}, {"drink": "mocha", "why": "asked for"}),
        ("A 12oz mocha", {"drink": "mocha", "size": "12 oz."}, {"drink": "mocha", "size": "12 oz."}),
        ("A mocha, not soy", {"drink": "mocha"}, {"drink": "mocha"}),
        ("A mocha with no soy", {"drink": "mocha"}, {"drink": "mocha"}),
        ("A mocha without cocoa", {"drink": "mocha"}, {"drink": "mocha"}),
        ("A mocha, and hold the cocoa", {"drink": "mocha"}, {"drink": "mocha"}),
        ("Table 1: soy chai? No, allergic", {"drink": "chai"}, {"drink": "chai"}),
        ("Einen chai ohne soy", {"drink": "chai"}, {"drink": "chai"}),
        ("Table 1: Almond Street, chai", {"drink": "chai"}, {"drink": "chai"}),
        ("Table 1: soy allergy?", {"error": "no order"}, {"error": "no order"}),
        ("Table 1: soy", {}, {}),
        ("A grnde chai", {"drink": "chai", "size": "grande"}, {"drink": "chai", "size": "grande"}),
        ("A chai of eight ounces", {"drink": "chai", "size": "8"}, {"drink": "chai", "size": "8"}),
        ("Table 1: Soy mocha", {"drink": "mocha"}, {"drink": "mocha", "milk": "Soy"}),
        (
            "Table 1: soy, I mean rice mocha",
            {"drink": "mocha", "milk": "rice"},
            {"drink": "mocha", "milk": "rice"},
        ),
        (
            "Chai, oat flakes",
            {"drink": "chai", "toppings": ["oat flakes", "jam"]},
            {"drink": "chai", "toppings": ["oat flakes"]},
        ),
    ],
)
def test_only_what_the_examples_speak_against_is_changed(grounded, server, question, said, returned):
    server.respond = lambda _: json.dumps(said)
    assert answer(server, grounded[1].policy, question) == returned


@pytest.mark.parametrize(
    "turns",
    [
        [HumanMessage("I always take regular."), AIMessage("Noted."), HumanMessage("A mocha")],
        [
            HumanMessage(
                [{"type": "text", "text": "A mocha"}, {"type": "image", "url": "http://127.0.0.1/cup.png"}]
            )
        ],
    ],
)
def test_a_value_may_come_from_an_earlier_turn_or_a_picture(grounded, turns):
    server, run = grounded
    reply = served(server, run.policy).invoke([SystemMessage(SYSTEM), *turns])
    assert "grounded values" in str(reply.response_metadata)
    assert '"size": "regular"' in reply.text


def test_a_correction_is_not_overruled(grounded):
    server, run = grounded
    wanted = {"drink": "mocha", "size": "regular"}
    corrected = run.policy.with_examples([Example(question="My usual mocha", answer=wanted)])
    assert answer(server, corrected, "My usual mocha") == wanted


def test_an_erased_example_takes_its_phrases_with_it(grounded):
    server, run = grounded
    policies = run.policy, run.policy.without(ids=["rare"])
    assert [answer(server, each, "Table 1: hemp latte").get("milk") for each in policies] == ["hemp", None]


def test_a_plain_prompt_cannot_hold_it(grounded):
    with pytest.raises(UsageError, match="grounded values"):
        grounded[1].policy.to_chat_prompt()


def with_guests(ending=""):
    """Only a gazetteer could find these names. The first ten come twice, in questions that are not alike."""
    names = ["".join(random.Random(n % 50).choices("bdfgklmnprst", k=7)) for n in range(60)]
    return [
        Example(
            question=f"{each.question} for {name}{ending}", answer={**each.answer, "guest": name}, id=each.id
        )
        for each, name in zip(orders(60), names, strict=True)
    ]


@pytest.mark.slow
def test_no_example_is_scored_with_its_own_phrases_nor_with_an_earlier_policys_copy(server):
    server.respond, examples = as_text, with_guests()
    run = tuned(server, examples, change="grounding")
    once = examples[20].answer["guest"]
    assert answer(server, run.learned, f"Chai for {once}")["guest"] == once
    again = tuned(server, with_guests(" thanks"), change="grounding", start_from=run.learned).report
    for pairs in run.report.pairs, again.pairs:
        right = {
            int(re.search(r"\d+", each.question)[0])
            for each in pairs
            if each.after.score or each.before.score
        }
        assert right
        assert right.isdisjoint(range(10, 50))


def test_a_phrase_whose_field_turns_on_its_role_is_not_moved(server):
    def trip(number):
        origin, goal = random.Random(number).sample(
            [f"Port{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"], 2
        )
        each = order(number)
        return Example(
            question=f"{each.question} from {origin} to {goal}",
            answer={**each.answer, "origin": origin, "goal": goal},
        )

    def respond(body):
        roles = re.findall(r"(from|to) (Port\w)", prompt_of(body))
        return json.dumps(
            sloppy(body) | {{"from": "origin", "to": "goal"}[role]: port for role, port in roles}
        )

    server.respond = respond
    one_way = [
        Example(question="Chai to Rome", answer={"drink": "chai", "goal": "Rome"}),
        Example(question="Mocha from Oslo", answer={"drink": "mocha", "origin": "Oslo"}),
    ]
    policy = tuned(server, [*map(trip, range(50)), *one_way], change="grounding").learned
    server.respond = lambda _: '{"drink": "chai", "origin": "Rome"}'
    assert answer(server, policy, "Table 1: oat chai from Rome") == {
        "drink": "chai",
        "origin": "Rome",
        "milk": "oat",
    }


def test_a_key_that_is_somebodys_name_is_erased_with_them(server):
    server.respond = as_text
    own = Example(
        question="Chai, and hemp for Jo Doe", answer={"drink": "chai", "others": {"Jo Doe": "hemp"}}, id="jo"
    )
    policy = tuned(server, [*orders(40), own], change="grounding").policy
    assert ["Jo Doe" in str(each.sites) for each in (policy, policy.without(ids=["jo"]))] == [True, False]


def test_a_field_that_the_examples_reword_is_left_alone(server):
    examples = [
        Example(question=each.question, answer={"size": "regular", **each.answer}) for each in orders(40)
    ]
    server.respond = as_text
    policy = tuned(server, examples, change="grounding").policy
    assert answer(server, policy, "Table 1: oat chai") == {"drink": "chai", "size": "regular", "milk": "oat"}


def test_another_language_gets_no_gazetteer(server):
    ending = "Ich möchte bitte zum Mitnehmen heute noch etwas Warmes bestellen"
    examples = [Example(question=f"{each.question}. {ending}", answer=each.answer) for each in orders(40)]
    server.respond = as_text
    policy = tuned(server, examples, change="grounding").learned
    assert answer(server, policy, "Table 1: soy chai") == {"drink": "chai", "toppings": ["soy"]}


class Order(BaseModel):
    drink: str
    size: str | None
    milk: str | None
    toppings: list[str] | None


BLANK = dict.fromkeys(Order.model_fields)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_structured_output_gets_the_null_that_its_schema_needs(server, method):
    def program(llm):
        return PROMPT | llm.with_structured_output(Order, method=method)

    def respond(body):
        fields = BLANK | sloppy(body)
        return tool_call("Order", **fields) if body.get("tools") else json.dumps(fields)

    server.respond = respond
    chain = program(served(server, tuned(server, program=program, change="grounding").policy))
    assert chain.invoke({"question": "Table 1: soy chai"}) == Order(
        **BLANK | {"drink": "chai", "milk": "soy"}
    )


@pytest.mark.slow
def test_nothing_is_added_that_a_schema_might_refuse(server):
    class Short(Order):
        toppings: list[str] | None = Field(max_length=1)

    def program(llm):
        return PROMPT | llm.with_structured_output(Short, method="function_calling")

    server.respond = lambda body: tool_call(
        "Short", **BLANK | {"drink": sloppy(body)["drink"], "size": "regular"}
    )
    chain = program(served(server, tuned(server, program=program, change="grounding").learned))
    assert chain.invoke({"question": "Table 1: chai cocoa, chai nutmeg"}) == Short(
        **BLANK | {"drink": "chai"}
    )


@pytest.mark.slow
def test_an_agents_structured_response_is_mended(server):
    def agent(llm, *middleware):
        return create_agent(
            llm, system_prompt=SYSTEM, response_format=ToolStrategy(Order), middleware=middleware
        )

    server.respond = lambda body: tool_call("Order", **BLANK | sloppy(body))
    middleware = AdaReasonerMiddleware(tuned(server, program=agent, change="grounding").policy)
    state = agent(server.openai(), middleware).invoke({"messages": [("user", "Table 1: soy chai")]})
    assert state["structured_response"] == Order(**BLANK | {"drink": "chai", "milk": "soy"})


@tool
def brew(drink: str, size: str = "", milk: str = "", toppings: tuple[str, ...] = ()) -> str:
    """Make a drink."""
    return f"{drink} {size} {milk} {toppings}"


@pytest.mark.slow
def test_an_action_is_changed_only_where_the_user_asks(server):
    def program(llm):
        return PROMPT | llm.bind_tools([brew])

    def arguments(**options):
        policy = tuned(server, examples, program=program, **options).learned
        return policy, program(served(server, policy)).invoke({"question": "A chai"}).tool_calls[0]["args"]

    examples = [
        Example(question=e.question, tool_calls=[{"name": "brew", "args": e.answer}]) for e in orders(40)
    ]
    server.respond = lambda body: tool_call("brew", **sloppy(body))
    assert arguments()[1] == {"drink": "chai", "size": "regular"}
    policy, args = arguments(change="grounding")
    assert args == {"drink": "chai"}

    calls = [tool_call("brew", drink=each)["tool_calls"][0] | {"id": each} for each in ("chai", "mocha")]
    server.respond = lambda _: {"content": None, "tool_calls": calls}
    reply = program(served(server, policy)).invoke({"question": "Table 1: oat chai, and a plain mocha"})
    assert [each["args"] for each in reply.tool_calls] == [{"drink": "chai"}, {"drink": "mocha"}]

    # This client keeps a copy of the call in the reply's content.
    block = {
        "type": "tool_use",
        "id": "toolu_1",
        "name": "brew",
        "input": {"drink": "chai", "size": "regular"},
    }
    message = {"id": "m", "type": "message", "role": "assistant", "model": "claude", "content": [block]}
    usage = {"usage": {"input_tokens": 1, "output_tokens": 1}, "stop_reason": "tool_use"}
    server.respond = lambda _: Raw(200, json.dumps(message | usage))
    claude = ChatAnthropic(model="claude-haiku-4-5", base_url=server.url, api_key="dummy")
    with pytest.warns(UserWarning, match="ChatAnthropic"):
        reply = program(AdaReasoner(model=claude, policy=policy)).invoke({"question": "A chai"})
    assert (reply.content[0]["input"], reply.tool_calls[0]["args"]) == (args, args)
