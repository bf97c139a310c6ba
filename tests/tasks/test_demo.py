import re
from collections import Counter

import pytest

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.demo import demo_examples


def test_questions_are_distinct_and_mixed_evenly():
    examples = demo_examples(300)
    assert len({example.question for example in examples}) == 300
    for part in examples[:30], examples[100:130]:
        assert Counter(e.task for e in part) == {"arithmetic": 10, "multiple_choice": 10, "yes_no": 10}


def test_answers_are_balanced():
    answers = Counter(example.answer for example in demo_examples(288))
    assert [answers[answer] for answer in ["yes", "no", *"ABC"]] == [48, 48, 32, 32, 32]


def test_the_letter_points_at_the_fact():
    examples = {example.question: example for example in demo_examples(315)}
    peru = examples["What is the capital of Peru?"]
    assert f"({peru.answer}) Lima" in peru.text
    assert all(len(set(e.choices)) == 3 for e in examples.values() if e.task == "multiple_choice")


def test_sums_follow_from_the_stories():
    for example in demo_examples(300)[::3]:
        a, b, c = map(int, re.findall(r"\d+", example.question))
        first = (
            a * b
            if "in each" in example.question
            else a - b
            if re.search("loses|sells", example.question)
            else a + b
        )
        last = -c if re.search("then (gives|loses)", example.question) else c
        assert int(example.answer) == first + last > 0


def test_a_larger_count_extends_a_smaller_one():
    assert demo_examples(20) == demo_examples(50)[:20]


@pytest.mark.parametrize("count", [-1, 10_000])
def test_an_impossible_count_is_refused(count):
    with pytest.raises(UsageError, match=f"not {count}"):
        demo_examples(count)
