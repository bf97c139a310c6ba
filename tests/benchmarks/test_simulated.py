"""The simulated benchmarks of `tune` still run, and their worlds still hold what they claim to."""

import re

import pytest

from benchmarks import house_rules, simulated, speed
from tests.support.helpdesk import desk, tickets


@pytest.mark.slow
def test_a_large_planted_gain_is_found_and_a_null_world_is_left_alone(capsys):
    simulated.tune_verdicts(["null", "examples:55"], runs=1)
    _, null, planted = capsys.readouterr().out.splitlines()
    assert null.startswith("| null | 0% | 0% | 100% |")
    assert planted.startswith("| examples:55 | 100% | 0% | 0% |")


def test_the_scripted_proposer_can_read_the_requests_of_tune():
    planted, model = house_rules.house_rules(3, seed=0), desk(alone=1, helped=1)
    answer, calls = house_rules.by_tune(
        model, tickets(100, 0, planted), next(iter(house_rules.WRITERS.values())), 0
    )
    assert all(answer(each) == each.answer for each in tickets(60, 100, planted))
    assert calls <= house_rules.CALLS


@pytest.mark.slow
def test_serving_is_timed_on_a_policy_that_searches_its_examples(capsys):
    speed.tuned_serving(stored=100)
    assert re.search(r"Serving \d+ nearest examples.* of 100,", capsys.readouterr().out)
