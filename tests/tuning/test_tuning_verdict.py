"""What stands between a change that `tune` found and the user's call."""

import re

import pytest

from langchain_adareason import Budget, Example, Policy, Prices
from langchain_adareason.changes import examples as few_shot
from langchain_adareason.changes import priors
from langchain_adareason.errors import RunStoppedError
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.pair import Pair
from langchain_adareason.tuning.rounds import is_plain
from langchain_adareason.tuning.setup import TuningSetup
from tests.support.helpdesk import (
    SYSTEM,
    desk,
    is_proposer,
    question_in,
    router,
    shown_in,
    tickets,
    tuned,
    usual_queue,
)
from tests.support.world import FunctionModel, WordEmbeddings

pytestmark = pytest.mark.slow

BLIND = WordEmbeddings(size=1)
"""All questions are alike to it, so a run opens with 8 fixed examples."""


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
    run = tuned(model, tickets(16), change="examples", embeddings=BLIND, **options)
    assert run.learned.is_edited
    assert (run.report.verdict, not run.policy.is_edited) == (verdict, is_withheld)


def test_examples_that_harmed_and_were_dropped_do_not_count_against_a_rule():
    def reply(messages, kwargs):
        return "unsure" if not is_proposer(messages) and shown_in(messages) else usual(messages, kwargs)

    usual = desk(alone=1).reply
    examples = [each for number, each in enumerate(tickets(120, 0, {"tandem": "hire"})) if number % 6 != 3]
    report = tuned(FunctionModel(reply=reply), examples).report
    assert (report.verdict, report.is_withheld, len(report.pairs)) == ("improved", False, 70)
    assert "The verdict leaves out 30 examples" in str(report)


def test_an_unlucky_start_gets_no_second_chance():
    def reply(messages, kwargs):
        is_harmed = not is_proposer(messages) and shown_in(messages) and next(harms, False)
        return "unsure" if is_harmed else usual(messages, kwargs)

    usual, harms = desk(alone=1, helped=1).reply, iter([True] * 3)
    examples = [each for number, each in enumerate(tickets(120, 0, {"tandem": "hire"})) if number % 6 != 3]
    run = tuned(FunctionModel(reply=reply), examples, max_concurrency=1)
    recipe = run.learned.sites[0].recipe
    assert (recipe.count, bool(recipe.rules), len(run.report.pairs)) == (0, True, 100)


def test_the_search_leaves_the_verdict_its_calls():
    report = tuned(desk(alone=0.5, helped=0.5), tickets(30), budget=Budget(calls=100)).report
    assert len(report.changes) > 1
    assert len(report.pairs) == 30


def test_unreadable_replies_stop_the_run():
    model = FunctionModel(reply=lambda *_: "")
    with pytest.warns(UserWarning, match="Stopped early"):
        report = tuned(model).report
    assert (len(model.calls), report.is_withheld) == (60, True)


def test_a_large_measured_gain_is_not_dropped_for_a_smaller_price():
    runs = [tuned(desk(seed=seed), tickets(40), change="examples", cost_weight=0.06) for seed in range(4)]
    assert all(run.learned.sites[0].recipe.count for run in runs)


def test_the_gain_of_examples_that_were_dropped_is_not_put_down_to_a_rule():
    def is_right(number, messages):
        return len(shown_in(messages)) > 4 or ("great care" in messages[0].text and number % 4 > 0)

    def reply(messages, kwargs):
        return "Rule: Always take great care." if is_proposer(messages) else model(messages, kwargs)

    model = right_when(is_right).reply
    run = tuned(FunctionModel(reply=reply), cost_weight=0.3, embeddings=BLIND)
    recipe = run.learned.sites[0].recipe
    assert (recipe.count, bool(recipe.rules)) == (0, True)
    assert run.report.gain.value < 0.8
    assert len(run.report.pairs) == 70


def test_a_run_that_stops_early_claims_no_test_examples():
    with pytest.warns(UserWarning, match="Stopped early"):
        report = tuned(FunctionModel(reply=lambda *_: ""), test_examples=tickets(50, 500)).report
    assert report.verdict == "not_measured"
    assert not any("test examples" in note for note in report.notes)


def test_a_cap_on_tokens_is_planned_by_what_trials_really_cost():
    report = tuned(desk(), budget=Budget(tokens=9000)).report
    assert report.spend.tokens > 4500
    assert len(report.pairs) > 30


def test_a_release_that_would_choose_otherwise_keeps_the_rounds_of_a_stopped_run(tmp_path, monkeypatch):
    def reply(messages, kwargs):
        if len(model.calls) == 260:
            raise PermissionError("No credit.")
        return usual(messages, kwargs)

    usual, model = desk().reply, FunctionModel(reply=reply)
    options = {"examples": tickets(100, 0, {"vintage": "hire", "urgent": "billing"}), "run_dir": tmp_path}
    with pytest.raises(RunStoppedError) as stop:
        tuned(model, **options)
    assert Policy.load(tmp_path).fingerprint == stop.value.best.fingerprint

    monkeypatch.setitem(few_shot._FIRST_COUNTS, "answer", 6)  # noqa: SLF001
    monkeypatch.setattr(priors, "WRITTEN_ELSEWHERE", priors.WRITTEN_ELSEWHERE._replace(right_to_try=7))
    report = tuned(model, **options).report
    assert len(report.pairs) == 100
    assert report.changes[0].description.startswith("8 nearest")
    assert len(model.calls) <= 401


def test_a_user_who_wants_a_smaller_bill_never_gets_a_larger_one():
    prices = {"prices": Prices(input=9, output=9), "prices_by_model": {"mini": Prices(input=1, output=1)}}
    options = {"models": {"mini": desk(alone=0.1, helped=0.2, seed=1)}, "budget": Budget(calls=500, **prices)}
    run = tuned(desk(alone=0.6), tickets(40), max_loss=0.02, **options)
    assert (run.report.verdict, not run.policy.is_edited) == ("improved", True)
    assert "raises the bill" in str(run.report)

    report = tuned(desk(alone=0.6), tickets(40), **options).report
    assert report.routing.bill_after > 2 * report.routing.bill_before
    assert "of the bill" in str(report)


@pytest.mark.parametrize(
    ("is_right", "ends_early"),
    [
        pytest.param(lambda number, is_shown: is_shown and number % 7, True, id="a plain gain"),
        pytest.param(
            lambda number, is_shown: number % 2 or (is_shown and number % 12 == 0), False, id="a small gain"
        ),
        pytest.param(
            lambda number, is_shown: (number % 5 > 0 or number % 15 > 0) if is_shown else number % 5 == 0,
            False,
            id="a plain gain that costs a label some catches",
        ),
    ],
)
def test_a_run_ends_early_only_where_more_examples_could_not_change_its_verdict(is_right, ends_early):
    model = right_when(lambda number, messages: is_right(number, len(shown_in(messages)) > 4))
    report = tuned(model, change="examples", embeddings=BLIND).report
    assert (len(report.pairs), "ended early" in str(report)) == (55 if ends_early else 100, ends_early)


def test_a_run_does_not_end_before_it_has_met_a_rare_label():
    examples = [each.model_copy(update={"answer": {"queue": each.answer}}) for each in tickets(100)]
    setup = TuningSetup.of(desk(), examples, {"program": router, "embeddings": BLIND})
    wrong, right = Outcome(status="graded"), Outcome(status="graded", score=1)
    pairs = [Pair.on(each, wrong, right) for each in examples]
    without_hire = [pair for pair in pairs if "hire" not in pair.reference]
    assert [is_plain(each[:60], setup.task) for each in (pairs, without_hire)] == [True, False]


def test_more_examples_are_not_advised_for_a_change_that_was_dropped():
    def reply(messages, _):
        question = question_in(messages)
        number = int(question.split()[1])
        is_flipped = bool(shown_in(messages)) and number % 10 in {0, 1, 2, 4}
        return usual_queue(question) if number % 2 != is_flipped else "other"

    run = tuned(FunctionModel(reply=reply), change="examples", cost_weight=0.5)
    assert (run.learned.is_edited, run.report.gain.value > 0) == (False, True)
    assert "changes that were later dropped" in str(run.report)
    assert "would likely decide" not in str(run.report)
    assert "may be real" not in str(run.report)


def spoiled_by_any_change(requests, answer):
    def reply(messages, _):
        requests.append(messages)
        is_untouched = [each.text for each in messages[:-1]] == [SYSTEM]
        return re.search(answer, messages[-1].text)[0] if is_untouched else "(C) flawed"

    return FunctionModel(reply=reply)


def test_a_multiple_choice_question_does_not_open_with_a_rule_to_copy_the_answer():
    quiz = [
        Example(question=f"Ticket {n} query\n(A) flawed {n}\n(B) sound {n}", answer=f"(B) sound {n}")
        for n in range(100)
    ]
    tuned(spoiled_by_any_change(requests := [], r"\(B\).*"), quiz, budget=Budget(calls=60))
    first = next(messages for messages in requests if shown_in(messages))
    assert first[0].text == SYSTEM


def test_an_opening_of_several_changes_that_harm_is_dropped_whole():
    parts = [
        Example(question=f"Ticket {n} wants a part{n} wheel", answer=f"part{n} wheel") for n in range(100)
    ]
    run = tuned(spoiled_by_any_change([], r"part.*"), parts)
    assert re.fullmatch(r"8 \w+ examples, 1 rule", run.report.changes[0].description)
    assert not run.learned.is_edited
    assert run.report.spend.calls < 150


@pytest.mark.parametrize(("distinct", "apart", "are_labels"), [(4, 7, True), (65, 7, False), (65, 1, True)])
def test_numbers_that_happen_to_repeat_are_not_taken_for_labels(distinct, apart, are_labels):
    sums = [Example(question=f"Ticket {n} query", answer=str(500 + n % distinct * apart)) for n in range(100)]
    run = tuned(FunctionModel(reply=lambda *_: "500"), sums, change="prompt")
    assert any("one of these" in each.description for each in run.report.changes) == are_labels
    assert bool(run.report.recall) == are_labels
