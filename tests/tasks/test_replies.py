"""Replies as models write them when no one asks for a format."""

import pytest

from langchain_adareason import Example
from langchain_adareason.errors import CallFailedError
from langchain_adareason.rewards import JudgeReward, RuleReward
from tests.support.world import FunctionModel

TRIPS = "A van carries 12 crates. How many trips does it take to move 96 crates?"


def read(reply, answer="1", field=None, **fields):
    example = Example(**{"question": TRIPS, "answer": answer, **fields})
    return RuleReward(field).prepare([example]).grade(reply, example)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("96 / 12 = 8\nIt takes 8 trips to move 96 crates.", "8"),
        ("Therefore, the van needs 8 trips for all 96 crates, 12 at a time.", "8"),
        ("So it makes 8 trips.\n\nLet me know if you would like more detail!", "8"),
        ("It makes **8** trips.\n\nI hope this helps.", "8"),
        ("So it makes 8 trips. That is a long day.", "8"),
        ("Each trip moves 12, so 8 trips in all\n#### 8", "8"),
        ("First, 96 / 12 = 8 loads. Next we add the ones that", None),
    ],
)
def test_a_number_without_a_marker(reply, expected):
    assert read(reply).answer == expected


def test_a_choice_or_a_name_without_a_marker():
    reply = "The others are insulators.\n\nSo I would go with copper.\n\nHope that helps!"
    assert read(reply, "B", choices=["rubber", "copper"]).score == 1
    assert read("The capital is Canberra. It lies inland, far from Sydney.", "Canberra").score == 1
    assert read("The capital is Canberra. It lies inland, far from Sydney.", "Sydney").score == 0


def test_any_accepted_answer_is_right():
    scores = [read(reply, "lighthouse", alternatives=["beacon"]).score for reply in ("A beacon.", "A buoy.")]
    assert scores == [1, 0]


@pytest.mark.parametrize(
    "reply",
    [
        '```json\n{\n  "team": "billing",\n  "urgent": false,\n}\n```',
        "{'team': 'billing', 'urgent': True}",
        '{"why": "Paid twice.\nTwo lines.", "team": "billing"}\nI left out {priority}.',
    ],
)
def test_a_field_of_untidy_json(reply):
    assert read(reply, "billing", "team").score == 1


def judged(judgement):
    judge = JudgeReward(FunctionModel(reply=lambda *_: judgement))
    return judge.grade("Prime it.", Example(question="First step?", answer="Prime the pump."))


@pytest.mark.parametrize(
    ("judgement", "score"),
    [
        ("Verdict: correct\nThe reply gives the same first step.", 1),
        ("It skips a step.\n\n**Verdict: incorrect**\n\nAsk if you need a fuller review.", 0),
        ("Same step.\n```\nVerdict: correct\n```", 1),
        ("Verdict: incorrect - the correct step is priming.", 0),
        ('```json\n{"reason": "Same step.", "verdict": "correct"}\n```', 1),
        ('It ends with "Verdict: correct", but names the wrong step.\nVerdict: incorrect', 0),
    ],
)
def test_a_judges_verdict_is_found(judgement, score):
    assert judged(judgement).score == score


@pytest.mark.parametrize("judgement", ['The reply says "Verdict: correct". I am unsure.', "Hard to say."])
def test_no_verdict_is_no_grade(judgement):
    with pytest.raises(CallFailedError, match="no verdict"):
        judged(judgement)
