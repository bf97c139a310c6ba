"""Free fields, sets, moments and ratings."""

from datetime import UTC, date, datetime, time
from typing import Literal

import pytest
from pydantic import BaseModel, Field, create_model

from langchain_adareason import Example
from langchain_adareason.errors import UsageError
from langchain_adareason.rewards import RuleReward
from langchain_adareason.runs.identity import value_digest
from langchain_adareason.tasks.rewards.base import RIGHT

FIVE = [3, 1, 2, 4, 5]


def grade(output, *answers, question="Case", **settings):
    """Against the first of the answers."""
    examples = [Example(question=f"{question} {n}", answer=answer) for n, answer in enumerate(answers)]
    return RuleReward(**settings).prepare(examples).grade(output, examples[0])


def typed(name, annotation, value, **field):
    return create_model("Output", **{name: (annotation, Field(**field))})(**{name: value})


class Rating(BaseModel):
    reasoning: str = "It names 2 of the 3 causes."
    score: int


@pytest.mark.parametrize(
    ("extra", "score"),
    [
        ({"reasoning": "Stated."}, 1),
        ({"confidence": 0.9}, 1),
        ({"begründung": "Die Stadt steht im ersten Satz."}, 1),
        ({"pets": True}, 0),
        ({"notes": "A cot for the baby, please."}, 0),
    ],
)
def test_a_free_field_is_not_graded_but_an_invented_value_is(extra, score):
    others = {"city": "Bern", "notes": "Late arrival"}, {"city": "Faro", "reasoning": "Said so."}
    assert grade({"city": "Oslo", **extra}, {"city": "Oslo"}, *others).score == score


def test_free_fields_are_nested_required_or_in_the_reference():
    class Stay(BaseModel):
        mood: str
        city: str

    assert grade(Stay(mood="calm", city="Oslo"), {"city": "Oslo"}).answer == '{"city": "oslo"}'
    assert grade({"rooms": [{"beds": 2, "thought": "Two."}]}, {"rooms": [{"beds": 2}]}).score == 1
    assert grade({"city": "Oslo", "reasoning": "A guess"}, {"city": "Oslo", "reasoning": "Said"}).score == 0


@pytest.mark.parametrize(
    ("name", "items", "score"),
    [
        ("toppings", ["ham", "olives"], 1),
        ("entities", [{"name": "Bern"}, {"name": "Oslo"}], 1),
        ("order_ids", [1, 2], 1),
        ("steps", ["wash", "dry"], 0),
        ("rankedCities", ["Bern", "Oslo"], 0),
        ("size", [3, 4], 0),
        ("beats", ["ta", "ta", "dum"], 0),
    ],
)
def test_order_counts_only_in_a_sequence(name, items, score):
    forwards, backwards, short = (
        grade({name: each}, {name: items}) for each in (items, items[::-1], items[1:])
    )
    assert (forwards.score, backwards.score, short.score) == (1, score, 0)
    assert (forwards.answer == backwards.answer) == score


def test_types_and_wording_tell_a_set_from_a_sequence():
    assert grade(typed("v", set[int], {1, 2}), {"v": [2, 1]}).score == 1
    assert grade(typed("v", list[Literal[1, 2]] | None, [1, 2]), {"v": [2, 1]}).score == 1
    wanted = {"v": ["b", "a"]}
    assert grade(typed("v", tuple[str, str], ("a", "b")), wanted).score == 0
    assert grade(typed("v", list[str], ["a", "b"], description="In order of arrival"), wanted).score == 0
    assert grade({"v": ["a", "b"]}, wanted, question="Sort these letters:").score == 0


@pytest.mark.parametrize(
    ("output", "score"),
    [
        ("Damage, billing.", 1),
        (["damage", "billing"], 1),
        ({"billing", "damage"}, 1),
        ({"reasoning": "Both.", "tags": ["damage", "billing"]}, 1),
        ("billing", 0),
        (["billing", "damage", "delivery"], 0),
    ],
)
def test_a_reference_that_lists_labels_is_a_set(output, score):
    assert grade(output, "billing, damage", "billing", "damage", "delivery").score == score


def test_a_list_matches_a_reference_without_commas_in_its_order():
    assert [grade(each, "ant bee").score for each in (["ant", "bee"], ["bee", "ant"])] == [1, 0]


def test_a_rating_in_a_call_of_its_schema_is_graded_by_its_distance():
    example = Example(question="Q", tool_calls=[{"name": "Rating", "args": {"score": 3}}])
    reward = RuleReward().prepare([example])
    assert [reward.grade(Rating(score=n), example).score for n in (3, 4)] == [1, 0.375]


def test_a_text_with_commas_is_no_set():
    assert grade("Ann, Bo", "Bo, Ann", "Cy, Di", "Ann, Cy").score == 0


@pytest.mark.parametrize(
    ("given", "wanted", "score"),
    [
        (datetime(2031, 3, 4, 9, 30), "2031-03-04 09:30", 1),  # noqa: DTZ001
        (datetime(2031, 3, 4, 9, 30, tzinfo=UTC), "2031-03-04T10:30+01:00", 1),
        (datetime(2031, 3, 4, 9, 30, tzinfo=UTC), "2031-03-04T09:30-01:00", 0),
        (date(2031, 3, 4), "March 4th, 2031", 1),
        (date(2031, 3, 4), "2031-04-03", 0),
        (time(21, 30), "9:30 p.m.", 1),
        (time(9, 30), "9:30", 1),
        (time(9, 30), "9:30 pm", 0),
        ("9:00-10:00", "19:00", 0),
        ("2031-02-30", "2031-03-02", 0),
    ],
)
def test_moments_compare_by_value(given, wanted, score):
    assert grade({"at": given}, {"at": wanted}).score == grade(given, wanted).score == score


@pytest.mark.parametrize(
    ("reply", "answers", "options"),
    [
        (lambda n: Rating(score=n), FIVE, {}),
        (lambda n: Rating(score=n).model_dump_json(), FIVE, {}),
        (lambda n: Rating(score=n), FIVE, {"field": "score"}),
        (lambda n: Rating(score=n), [{"score": n} for n in FIVE], {}),
        (lambda n: {"score": n, "confidence": 1}, [3], {}),
        (lambda n: typed("value", int, n, description="Rating from 1 to 5"), FIVE, {}),
        (lambda n: f"Rating: {n}/5\nIt names 2 causes.", FIVE, {"question": "Rate this reply."}),
        (str, FIVE, {"scale": (1, 5)}),
    ],
)
def test_a_rating_is_graded_by_its_distance(reply, answers, options):
    assert [grade(reply(n), *answers, **options).score for n in (3, 4, 2, 5)] == [1, 0.375, 0.375, 0.25]


def test_a_near_rating_is_never_right_and_does_not_excuse_another_field():
    answers = [{"clarity": n, "fluency": n, "topic": "tax"} for n in (9, 1, 10)]
    assert 0 < grade({"clarity": 9, "fluency": 10, "topic": "tax"}, *answers).score < RIGHT
    assert grade({"clarity": 9, "fluency": 10, "topic": "law"}, *answers).score == 0


@pytest.mark.parametrize(
    ("output", "answers", "question"),
    [
        ("4", FIVE, "How many apples are left?"),
        ("4", FIVE, "It fills at a rate of 2 an hour. What is the mean rating?"),
        ({"reasoning": "So.", "answer": 4}, FIVE, "Case"),
        ({"class_id": 4}, FIVE, "Case"),
        ({"nights": 4}, [{"nights": n} for n in FIVE], "Case"),
        ({"home_score": 4}, [{"home_score": n} for n in FIVE], "Case"),
        ({"score": 0}, [1, 0], "Case"),
        ({"score": 71}, [70, 95], "Case"),
    ],
)
def test_other_numbers_get_no_partial_credit(output, answers, question):
    assert grade(output, *answers, question=question).score == 0


def test_a_scale_must_rise():
    with pytest.raises(UsageError, match="scale="):
        RuleReward(scale=(5, 1))


def test_stored_runs_know_the_reward_again():
    reward = RuleReward().prepare([Example(question="Q", answer={"score": 3})])
    assert value_digest(reward) == "2b72d259f027f5bc0d3b"
