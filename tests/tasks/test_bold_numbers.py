"""A remark on a number in bold does not hide it, and further work does."""

import pytest

from langchain_adareason import Example
from langchain_adareason.rewards import RuleReward


def score(reply, answer, question="What does she earn?"):
    example = Example(question=question, answer=answer)
    return RuleReward().prepare([example]).grade(reply, example).score


@pytest.mark.parametrize(
    "remark",
    [
        "That is 3 more than before.",
        "\n\nThat's $3 less than the 21 she hoped for!",
        "This is 2 times as much as her brother earns.",
        "That is a 20% increase.",
        "It is up from 15 last week.",
        "For comparison, her brother earns 15.",
        "This assumes 12 per box.",
        "Previously she earned 15.",
    ],
)
def test_a_remark_does_not_hide_the_bold_number(remark):
    assert score(f"She earns **18** dollars. {remark}", "18") == 1


@pytest.mark.parametrize(
    "reply",
    [
        "She earns **18** a day. That is 36 in two days.",
        "He earns **18**. That is 3 more than her, so she earns 15.",
        "He earns **18**. That is 3 more than her. She earns 15.",
        "He earns **18**. She earns 3 more than him.",
        "He earns **18**. Previously she earned 18 - 3 = 15.",
        "**Step 18**\nThat is 3 more than before.",
    ],
)
def test_a_bold_number_before_further_work_is_no_answer(reply):
    assert score(reply, "18") == 0


def test_a_comparison_that_was_asked_for_is_the_answer():
    assert score("She earns **18**. That is 3 more than before.", "3", "How much more does she earn?") == 1
    assert score("She earns **18**. Previously she earned 15.", "15", "What did she earn before?") == 1
