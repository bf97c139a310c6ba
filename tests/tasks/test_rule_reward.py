from dataclasses import dataclass
from enum import Enum

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from langchain_adareason import Example
from langchain_adareason.errors import RewardError, UsageError
from langchain_adareason.rewards import Grade, RuleReward
from langchain_adareason.tasks.rewards.output import output_text

TICKETS = [
    Example(question=f"Ticket {i}", answer=a) for i, a in enumerate(["billing", "billing_dispute"] * 2)
]
UNREADABLE = Grade(score=0.0, readable=False)


class Team(Enum):
    BILLING = "billing"


class Ticket(BaseModel):
    reason: str
    team: Team
    confidence: float


@dataclass
class Total:
    total: int


TICKET = Ticket(reason="Not a billing_dispute at all", team=Team.BILLING, confidence=0.9)


def grade(output, answer, question="What is it?", **fields):
    example = Example(question=question, answer=answer, **fields)
    return RuleReward().prepare([example]).grade(output, example)


@pytest.mark.parametrize(
    ("output", "answer", "score"),
    [
        ("Answer: 1200.0", "$1,200", 1),
        ("Answer: 14", "4", 0),
        ("Answer: -4", "4", 0),
        ("5 kilometres", "5 km", 1),
        ("50%", "0.5", 1),
        ("0.5", "50%", 1),
        ("50", "0.5", 0),
        ("0.33", "1/3", 1),
        ("0.3", "1/3", 0),
        ("0.054", "0.05", 0),
        ("7", "007", 0),
        ("Yes, it is.", "True", 1),
        ("The capital of France is Paris.", "Paris", 1),
        ("Paris is the capital.", "paris", 1),
        ("It is not in Paris.", "Paris", 0),
        ("Paris or Lyon", "Paris", 0),
        ("It is New York.", "York", 0),
        (AIMessage("Answer: 3"), "3", 1),
        (0.1 + 0.2, "0.3", 1),
        (False, "no", 1),
        (Total(total=0), "0", 1),
        ({"steps": 2, "Answer": 5}, "5", 1),
        ({"why": "2 and 3 make it", "sum": 5}, "5", 1),
        ({"raw": AIMessage(""), "parsed": Total(total=5), "parsing_error": None}, "5", 1),
    ],
)
def test_scores(output, answer, score):
    result = grade(output, answer)
    assert (result.score, result.readable) == (score, True)


@pytest.mark.parametrize("output", [None, "", "I cannot say.", {}, {"answer": None}])
def test_unreadable_is_not_wrong(output):
    assert grade(output, "4") == UNREADABLE


def test_repeating_the_question_earns_nothing():
    assert grade("Mars is smaller.", "Mars", "Which is bigger, Earth or Mars?").score == 0


@pytest.mark.parametrize("answer", ["B", "b", "(B)", "Blue", "B. blue"])
def test_a_reference_names_its_choice_by_letter_or_text(answer):
    assert grade("Answer: blue", answer, choices=["red", "blue"]) == Grade(score=1.0, answer="B")
    assert grade("Answer: A", answer, choices=["red", "blue"]) == Grade(score=0.0, answer="A")


@pytest.mark.parametrize(
    ("field", "output"),
    [
        (None, TICKET),
        (None, Team.BILLING),
        ("team", TICKET),
        ("ticket.team", {"ticket": TICKET}),
        ("team", 'Here:\n```json\n{"why": "billing_dispute?", "team": "Billing"}\n```'),
        ("team", AIMessage('From {a, b}: {"team": "billing"}')),
    ],
)
def test_structured_labels(field, output):
    reward = RuleReward(field).prepare(TICKETS)
    assert reward.grade(output, TICKETS[0]) == Grade(score=1.0, answer="billing")
    assert reward.grade(output, TICKETS[1]) == Grade(score=0.0, answer="billing")


@pytest.mark.parametrize("output", ["billing", '{"team": "bil', {"other": "billing"}, "{" * 10_000 + "}"])
def test_a_reply_without_the_field_is_unreadable(output):
    assert RuleReward("team").prepare(TICKETS).grade(output, TICKETS[0]) == UNREADABLE


def test_an_unclear_or_misspelt_field_is_an_error():
    with pytest.raises(RewardError, match=r"\['low', 'high'\].*RuleReward\(field=\.\.\.\)"):
        grade({"low": 1, "high": 2}, "2")
    with pytest.raises(RewardError, match=r"no field 'taem'.*'team'"):
        RuleReward("taem").grade(TICKET, TICKETS[0])


def test_given_labels():
    reward = RuleReward(labels=["billing", "billing_dispute", "refund"])
    assert reward.prepare(TICKETS).grade("Refund.", TICKETS[0]) == Grade(score=0.0, answer="refund")
    assert reward.name == "RuleReward(labels=('billing', 'billing_dispute', 'refund'))"
    with pytest.raises(UsageError, match=r"'billing_dispute'.*none of its labels"):
        RuleReward(labels=["billing"]).prepare(TICKETS)


def test_preparing_leaves_the_reward_as_it_was():
    reward = RuleReward()
    assert reward.prepare(TICKETS).form(TICKETS[0]).kind == "label"
    assert reward.form(TICKETS[0]).kind == "text"


def test_free_text_is_refused_with_the_alternatives():
    example = Example(question="Why?", answer="Air scatters blue light more than it does red light.", id="q7")
    with pytest.raises(UsageError, match=r'q7.*"entailment".*"deberta".*JudgeReward\(model\).*function'):
        RuleReward().prepare([example])


def test_an_answer_outside_its_choices_is_refused():
    with pytest.raises(UsageError, match=r"'C'.*none of its choices \['red', 'blue'\]"):
        grade("A", "C", choices=["red", "blue"])


def test_output_text():
    assert output_text(TICKET, "confidence") == "0.9"
    assert output_text({"context": ["long"], "answer": "Paris"}) == "Paris"
    assert (
        output_text({"team": Team.BILLING, "n": Total(total=1)}) == '{"team": "billing", "n": {"total": 1}}'
    )


def test_a_short_reason_is_not_taken_for_the_answer():
    example = Example(question="Who mends a roof?", answer="a roofer")
    assert RuleReward().prepare([example]).grade({"reason": "because", "trade": "roofer"}, example).score == 1
