import json
from datetime import date

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from pydantic import BaseModel, Field

from langchain_adareason import Example, Grade, evaluate, load_examples
from langchain_adareason.digest import digest
from langchain_adareason.rewards import JudgeReward, RuleReward
from langchain_adareason.tasks.rewards.fields import wrong_fields

FIELDS = {"city": "Évora", "nights": 3, "guest": {"name": "Ann"}}
STAY = Example(question="Three nights in Évora for Ann", answer=FIELDS)
CALL = {"name": "Stay", "args": FIELDS, "id": "1", "type": "tool_call"}


class Guest(BaseModel):
    name: str
    phone: str | None = None


class Stay(BaseModel):
    city: str
    nights: int
    guest: Guest
    wishes: list[str] = []


def grade(output, example=STAY, **settings):
    return RuleReward(**settings).prepare([example]).grade(output, example)


def outcomes(program, example=STAY, **options):
    return evaluate({"it": program}, [example], **options).rows[0].outcomes["it"]


@pytest.mark.parametrize(
    "output",
    [
        FIELDS,
        Stay(**FIELDS),
        [Stay(**FIELDS)],
        CALL,
        [{"type": "Stay", "args": FIELDS}],
        AIMessage("Booking it.", tool_calls=[CALL]),
        STAY.answer_text,
        f"From {{a, b}}:\n```json\n{STAY.answer_text}\n```\nI left out {{date}}, and {{}} is empty.",
        f'<think>{{"city": "Faro"}}</think>First {{"city": "Lagos"}}, or rather {STAY.answer_text}',
        "{'nights': '3.0', 'city': 'évora.', 'guest': {'name': 'Ann', 'age': None}, 'note': ' ',}",
    ],
)
def test_every_form_of_the_right_object_is_right(output):
    assert (grade(output).score, grade(output).feedback, wrong_fields(output, STAY)) == (1, "", [])
    assert grade(output).answer == grade(FIELDS).answer


def test_feedback_names_each_fault():
    output = {"city": "Faro", "nights": 3, "pets": False}
    assert wrong_fields(output, STAY) == ["city", "guest.name", "pets"]
    assert (grade(output).score, grade(output).readable) == (0, True)
    assert grade(output).feedback == (
        '"city" is wrong: it should be "Évora", not "Faro". "guest.name" is missing: it should be "Ann". '
        '"pets" is extra: it should be left out, not false.'
    )


@pytest.mark.parametrize(
    ("given", "wanted", "score"),
    [
        ("1,200.50", 1200.5, 1),
        ("True", True, 1),
        (date(2026, 2, 1), "2026-02-01", 1),
        ([{"n": "2", "x": None}], [{"n": 2}], 1),
        (7, "007", 0),
        (10, 100, 0),
        (-3, 3, 0),
        ("3 days", "3 weeks", 0),
        (None, 0, 0),
        ([1, 2], [2, 1], 0),
    ],
)
def test_values(given, wanted, score):
    assert grade({"v": given}, Example(question="Q", answer={"v": wanted})).score == score


@pytest.mark.parametrize("output", [None, "Évora", STAY.answer_text[:-1], '{"a":' * 50_000, 3])
def test_no_whole_object_is_unreadable(output):
    assert not grade(output).readable
    assert wrong_fields(output, STAY) == ["city", "nights", "guest.name"]


def test_the_empty_object_is_a_reference():
    nothing = Example(question="Hello", answer={})
    assert [grade(each, nothing).score for each in ("{}", {"city": None}, {"city": "Faro"})] == [1, 1, 0]


def test_aliases_and_a_named_field():
    class Trip(BaseModel):
        start: str = Field(alias="from")

    assert grade(Trip(**{"from": "Bern"}), Example(question="Q", answer={"from": "Bern"})).score == 1
    assert grade({"why": "Asked", "stay": FIELDS}, field="stay").score == 1


def test_objects_load_from_json_lines(tmp_path):
    rows = [{"question": STAY.question, "answer": FIELDS}, {"question": "Hello", "answer": {}}]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert load_examples(tmp_path / "a.jsonl") == [STAY, Example(question="Hello", answer={})]


def test_text_answers_keep_their_digest():
    assert digest(Example(question="Q", answer=4)) == digest({"question": "Q", "answer": "4"})


def test_an_outcome_keeps_the_whole_object_and_the_feedback():
    outcome = outcomes(RunnableLambda(lambda _: {"city": "Évora"}))
    assert wrong_fields(outcome.output, STAY) == ["nights", "guest.name"]
    assert outcome.feedback.startswith('"nights" is missing')


def test_a_tool_call_beside_text_is_graded():
    assert outcomes(RunnableLambda(lambda _: AIMessage("Booking it.", tool_calls=[CALL]))).score == 1


def test_a_function_and_a_judge_give_feedback():
    program = RunnableLambda(lambda _: "Faro")
    own = outcomes(program, reward=lambda _, example: Grade(score=0.5, feedback=example.answer["city"]))
    assert (own.score, own.feedback) == (0.5, "Évora")
    judge = JudgeReward(FakeListChatModel(responses=["Another city.\nVerdict: incorrect"]))
    assert outcomes(program, reward=judge).feedback == "Another city."
