import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.output_parsers import JsonOutputKeyToolsParser, JsonOutputToolsParser, PydanticToolsParser
from langchain_core.runnables import RunnableLambda
from pydantic import BaseModel
from typing_extensions import TypedDict

from langchain_adareason import Example
from langchain_adareason.rewards import RuleReward
from langchain_adareason.tasks.forms import infer_forms
from langchain_adareason.tasks.rewards.calls import calls_in
from langchain_adareason.tasks.rewards.fields import wrong_fields
from langchain_adareason.tasks.rewards.output import graded_text


class Lock(BaseModel):
    room: str
    minutes: int = 5


class Unlock(Lock):
    pass


class Summary(BaseModel):
    done: bool


class SummaryDict(TypedDict):
    done: bool


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


def call(name, **args):
    return {"name": name, "args": args}


def calling(*calls, text=""):
    return AIMessage(text, tool_calls=[{**each, "id": f"{each['name']}{n}"} for n, each in enumerate(calls)])


def wanting(*calls, **fields):
    return Example(question="Do it", tool_calls=list(calls), **fields)


def grade(output, example, *others):
    return RuleReward().prepare([example, *others]).grade(output, example)


SHED, HALL, OPEN = call("Lock", room="shed"), call("Lock", room="hall"), call("Unlock", room="shed")


@pytest.mark.parametrize(
    "parser",
    [
        RunnableLambda(lambda reply: reply),
        RunnableLambda(lambda reply: reply.tool_calls),
        RunnableLambda(lambda reply: [HumanMessage("Before"), calling(HALL), HumanMessage("Now"), reply]),
        RunnableLambda(lambda reply: {"messages": [HumanMessage("Now"), reply, AIMessage("Done.")]}),
        JsonOutputToolsParser(),
        JsonOutputToolsParser(return_id=True),
        JsonOutputKeyToolsParser(key_name="Lock"),
        PydanticToolsParser(tools=[Lock, Unlock]),
    ],
)
def test_every_call_is_graded_in_any_order(parser):
    replies = [(SHED, HALL), (HALL, SHED), (SHED,), (OPEN, HALL), (SHED, HALL, HALL), ()]
    grades = [grade(parser.invoke(calling(*calls)), wanting(SHED, HALL)) for calls in replies]
    assert [each.score for each in grades] == [1, 1, 0, 0, 0, 0]
    assert grades[0].answer == grades[1].answer != grades[2].answer
    assert [grade(parser.invoke(each), wanting()).score for each in (AIMessage("Hi."), calling(SHED))] == [
        1,
        0,
    ]


def test_feedback_names_each_fault():
    assert grade(calling(HALL, OPEN), wanting(SHED, call("heat"))).feedback == (
        'In Lock, "room" is wrong: it should be "shed", not "hall". The call heat({}) is missing. '
        'The call Unlock({"room": "shed"}) should not be made.'
    )
    assert grade(calling(SHED, SHED), wanting(SHED)).feedback.endswith("is repeated.")


@pytest.mark.parametrize(
    ("given", "wanted", "score"),
    [
        ({"order": 5120}, {"order": "5120"}, 1),
        ({"order_id": 5120}, {"order_id": "5120"}, 1),
        ({"amount": "12.50"}, {"amount": 12.5}, 1),
        ({"city": "new york."}, {"city": "New York"}, 1),
        ({"at": "2031-03-04T09:30:00"}, {"at": "2031-03-04 09:30"}, 1),
        ({"ids": [2, 1], "note": None}, {"ids": [1, 2]}, 1),
        ({"order": 7}, {"order": "007"}, 0),
        ({"order": "ab-12"}, {"order": "AB-12"}, 0),
        ({"order": "AB 12"}, {"order": "AB-12"}, 0),
        ({"to": "a_b@example.com"}, {"to": "a.b@example.com"}, 0),
        ({"file": "tmp/x"}, {"file": "/tmp/x"}, 0),
        ({"userId": "abcdef"}, {"userId": "aBcDeF"}, 0),
        ({"version": "3.1"}, {"version": "3.10"}, 0),
        ({"order": 1, "force": True}, {"order": 1}, 0),
        ({"order": 1, "note": "Please leave it at the door"}, {"order": 1}, 0),
    ],
)
def test_arguments_compare_by_value_and_identifiers_exactly(given, wanted, score):
    assert grade(calling(call("f", **given)), wanting(call("f", **wanted))).score == score


def test_an_invalid_call_is_wrong():
    broken = AIMessage("", invalid_tool_calls=[{"name": "heat", "args": '{"a', "id": "1", "error": None}])
    assert [grade(broken, example).score for example in (wanting(), wanting(call("heat")))] == [0, 0]


@pytest.mark.parametrize("schema", [Summary, SummaryDict])
@pytest.mark.parametrize("wording", [None, "Noted."])
def test_an_agents_structured_response_is_no_call(schema, wording):
    def lock(room: str) -> str:
        """Lock a room."""
        return f"Locked {room}"

    wanted, name = call("lock", room="shed"), schema.__name__
    replies = [calling(wanted), calling(call(name, done="maybe")), calling(call(name, done=True))]
    strategy = ToolStrategy(schema, tool_message_content=wording)
    agent = create_agent(Scripted(messages=iter(replies)), [lock], response_format=strategy)
    state = agent.invoke({"messages": "Lock the shed"})
    assert calls_in(state) == [wanted]
    assert [grade(state, wanting(wanted, answer={"done": done})).score for done in (True, False)] == [1, 0]


def test_calls_and_answer_must_both_hold():
    def run(made, said):
        return {"messages": [calling(made), ToolMessage("ok", tool_call_id="Lock0"), AIMessage(said)]}

    example = wanting(SHED, answer="42")
    runs = [run(SHED, "It is 42."), run(SHED, "It is 41."), run(OPEN, "It is 42.")]
    assert [grade(each, example).score for each in runs] == [1, 0, 0]
    assert graded_text(runs[0], example) == 'Lock({"room": "shed"})\nIt is 42.'


def test_a_parsed_object_is_graded_by_the_arguments_of_one_call():
    example = wanting(call("extract", room="shed"))
    with_raw = {"raw": AIMessage('{"room": "shed"}'), "parsed": Lock(room="shed"), "parsing_error": None}
    right = [{"room": "shed"}, Lock(room="shed"), Lock(room="shed", minutes=5), with_raw, '{"room": "shed"}']
    assert [grade(each, example).score for each in right] == [1] * len(right)
    wrong = [{"room": "hall"}, Lock(room="shed", minutes=9), None, AIMessage('{"room": "shed"}')]
    assert [grade(each, example).score for each in wrong] == [0] * len(wrong)
    assert grade(Unlock(room="shed"), wanting(SHED), wanting(OPEN)).score == 0


def test_several_calls_are_not_one_object():
    example = Example(question="Do it", answer=SHED["args"])
    assert [grade(calling(*calls), example).score for calls in ([SHED], [SHED, HALL])] == [1, 0]
    assert "hall" in graded_text(calling(SHED, HALL), example)


def test_calls_without_an_answer_are_no_labels():
    examples = [wanting(SHED), wanting(), *(Example(question="Q", answer=a) for a in ("red", "blue") * 4)]
    assert infer_forms(examples)[-1].options == ("blue", "red")
    assert wrong_fields(calling(HALL), examples[0]) == []
    assert graded_text(calling(HALL), examples[0]) == 'Lock({"room": "hall"})'
    assert RuleReward(labels=["red", "blue"]).prepare(examples).grade("Hello", examples[1]).score == 1
