"""What stands between a change that `tune` found and the user's call."""

import re

import pytest

from langchain_adareason import Budget
from tests.support.helpdesk import desk, is_proposer, question_in, shown_in, tickets, tuned, usual_queue
from tests.support.world import FunctionModel


def right_when(is_right):
    """`is_right` gets a ticket's number and the request."""

    def reply(messages, _):
        question = question_in(messages)
        return usual_queue(question) if is_right(int(question.split()[1]), messages) else "unsure"

    return FunctionModel(reply=reply)


def test_rules_that_only_memorise_their_cases_earn_nothing():
    def memorise(messages, _):
        return f"Rule: Take care over {' '.join(re.findall(r'Ticket ([0-9]+)', messages[-1].text))} always."

    model = right_when(lambda number, messages: f" {number} " in messages[0].text)
    proposer = FunctionModel(reply=memorise)
    report = tuned(model, tickets(16), proposer=proposer, change="prompt", budget=Budget(calls=80)).report
    assert any(change.is_kept and change.gain > 0 for change in report.changes)
    assert (len(report.pairs), report.gain.value, report.is_withheld) == (16, 0, True)


@pytest.mark.parametrize(
    ("mended", "cost_weight", "verdict", "is_withheld"),
    [
        pytest.param(1, 0, "no_evidence", True, id="luck"),
        pytest.param(5, 0, "improved", False, id="a gain"),
        pytest.param(5, 0.07, "improved", True, id="a gain below its price"),
    ],
)
def test_a_change_is_handed_back_only_if_it_likely_earns_its_price(mended, cost_weight, verdict, is_withheld):
    model = right_when(lambda number, messages: len(shown_in(messages)) > 4 and number < 100 + mended)
    options = {"test_examples": tickets(20, 100), "cost_weight": cost_weight, "budget": Budget(calls=90)}
    run = tuned(model, tickets(16), change="examples", **options)
    assert not run.learned.learned.is_untouched
    assert (run.report.verdict, run.policy.learned.is_untouched) == (verdict, is_withheld)


def test_a_run_that_was_worse_overall_is_withheld_however_it_ended():
    def reply(messages, kwargs):
        return "unsure" if not is_proposer(messages) and shown_in(messages) else usual(messages, kwargs)

    usual = desk(alone=1).reply
    examples = [each for number, each in enumerate(tickets(120, 0, {"tandem": "hire"})) if number % 6 != 3]
    report = tuned(FunctionModel(reply=reply), examples).report
    assert sum(pair.after.score - pair.before.score for pair in report.pairs[50:]) >= 5
    assert (report.verdict, report.is_withheld) == ("worse", True)


def test_the_search_leaves_the_verdict_its_calls():
    report = tuned(desk(alone=0.5, helped=0.5), tickets(30), budget=Budget(calls=100)).report
    assert len(report.changes) > 1
    assert len(report.pairs) == 30


def test_a_last_round_that_does_not_fit_is_scored_as_far_as_it_does():
    def reply(messages, _):
        """Cheap at first, so that more pairs are planned than the budget covers."""
        return usual_queue(question_in(messages)) + " ." * 330 * (len(model.calls) > 2)

    model = FunctionModel(reply=reply)
    report = tuned(
        model, tickets(20), change="prompt", budget=Budget(tokens=11_000), max_concurrency=1
    ).report
    assert 11 < len(report.pairs) < 20


def test_unreadable_replies_stop_the_run():
    model = FunctionModel(reply=lambda *_: "")
    with pytest.warns(UserWarning, match="Stopped early"):
        report = tuned(model).report
    assert (len(model.calls), report.is_withheld) == (60, True)
