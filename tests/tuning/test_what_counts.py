"""The search and the verdict count what the user counts, and the report is of the policy that is handed back."""

import random
import time

import pytest
from sklearn.metrics import cohen_kappa_score, f1_score

from langchain_adareason import AdaReasoner, Budget, Example
from langchain_adareason.errors import UsageError
from langchain_adareason.results import TuningReport
from tests.support.helpdesk import (
    desk,
    is_proposer,
    question_in,
    router,
    shown_in,
    tickets,
    tuned,
    usual_queue,
)
from tests.support.world import FunctionModel

pytestmark = pytest.mark.slow

RULE = "When smoke is reported, reply urgent."


def alarms(shape=str):
    """One in eight is urgent."""
    return [
        Example(
            question=f"Ticket {n} query",
            answer=shape("urgent" if n % 8 == 0 else "routine"),
            id=f"t{n}",
        )
        for n in range(96)
    ]


def number_in(messages):
    return int(question_in(messages).split()[1])


def pulled_by_examples(*, obeys=False, say=str):
    """Alone it catches all that is urgent, among many false alarms. Examples end those, and two catches in three."""

    def reply(messages, _):
        if is_proposer(messages):
            return f"Rule: {RULE}"
        number = number_in(messages)
        if not shown_in(messages):
            return say("urgent" if number % 8 in (0, 1, 2, 3) else "routine")
        is_told = obeys and RULE in messages[0].text
        return say("urgent" if number % (8 if is_told else 24) == 0 else "routine")

    return FunctionModel(reply=reply)


def served(model, run, examples):
    return router(AdaReasoner(model=model, policy=run.policy)).batch([{"question": e.text} for e in examples])


@pytest.mark.parametrize(
    ("shape", "say", "label"),
    [(str, str, "urgent"), (lambda x: {"level": x}, '{{"level": "{}"}}'.format, "level=urgent")],
)
def test_a_policy_that_wipes_out_a_label_is_not_handed_back(shape, say, label):
    run = tuned(model := pulled_by_examples(say=say), alarms(shape))
    report = TuningReport.model_validate_json(run.report.model_dump_json())
    assert (report.verdict, report.gain.low > 0) == ("worse", True)
    assert str(report).startswith(
        f"Worse where it may not be: {label} is caught 4 times of 12, down from 12."
    )
    assert (report.recall[0].label, report.recall[0].before, report.recall[0].after) == (label, 12, 4)
    assert "4 times of 12" in report.to_html()
    assert served(model, run, alarms()[::8]) == [say("urgent")] * 12


def test_labels_of_one_example_do_not_crowd_a_real_loss_out_of_the_report():
    rare = {number: f"queue{letter}" for number, letter in zip(range(7, 96, 8), "abcdefghijkl", strict=True)}
    examples = [e.model_copy(update={"answer": rare.get(n, e.answer)}) for n, e in enumerate(alarms())]
    usual = pulled_by_examples().reply

    def reply(messages, kwargs):
        return (not shown_in(messages) and rare.get(number_in(messages))) or usual(messages, kwargs)

    report = tuned(FunctionModel(reply=reply), examples, change="examples", metric="accuracy").report
    assert "Recall before and after: urgent 12 and 4 of 12, queuea 1 and 0 of 1," in str(report)


def test_a_label_that_is_wiped_out_on_the_test_examples_alone_counts():
    def reply(messages, kwargs):
        return (
            alarms()[number_in(messages) - 100].answer
            if number_in(messages) >= 100 and shown_in(messages)
            else usual(messages, kwargs)
        )

    usual = pulled_by_examples().reply
    known = [
        each.model_copy(update={"question": f"Ticket {100 + n} query"}) for n, each in enumerate(alarms())
    ]
    report = tuned(FunctionModel(reply=reply), known, test_examples=alarms(), change="examples").report
    assert report.broken == ["urgent is caught 4 times of 12, down from 12"]


def test_it_is_handed_back_where_only_accuracy_counts():
    report = tuned(pulled_by_examples(), alarms(), metric="accuracy").report
    assert (report.verdict, report.is_withheld) == ("improved", False)


def test_a_label_that_a_later_rule_brings_back_is_not_held_against_the_policy():
    run = tuned(model := pulled_by_examples(obeys=True), alarms())
    assert (run.report.verdict, run.report.recall[0].after) == ("improved", 12)
    assert served(model, run, alarms()) == [each.answer for each in alarms()]


def test_a_label_that_the_last_change_wipes_out_is_noticed():
    def reply(messages, _):
        number = number_in(messages)
        is_warm = _.get("temperature", 1) > 0
        return "urgent" if is_warm and number % 8 < 5 else "routine"

    report = tuned(FunctionModel(reply=reply), alarms()[:48], change="settings").report
    assert report.broken == ["urgent is caught 0 times of 6, down from 6"]


def test_a_call_that_gave_one_label_to_everything_may_lose_some_of_it():
    def reply(messages, _):
        number = number_in(messages)
        return "odd" if shown_in(messages) and (number % 2 or number % 10 > 2) else "even"

    examples = [Example(question=f"Ticket {n} query", answer=["even", "odd"][n % 2]) for n in range(100)]
    report = tuned(FunctionModel(reply=reply), examples, change="examples").report
    assert (report.verdict, report.recall[0].before, report.recall[0].after) == ("improved", 50, 20)


def macro_f1(outputs, examples):
    wanted = [each.answer for each in examples]
    return f1_score(wanted, outputs, labels=sorted(set(wanted)), average="macro", zero_division=0)


@pytest.mark.parametrize(
    ("metric", "truth"),
    [
        ("macro_f1", macro_f1),
        ("kappa", lambda said, examples: cohen_kappa_score([e.answer for e in examples], said)),
    ],
)
def test_the_verdict_is_on_the_metric(metric, truth):
    report = tuned(desk(), tickets(60), metric=metric, budget=Budget(calls=160)).report
    examples = [Example(question=pair.question, answer=pair.reference) for pair in report.pairs]
    before, after = (
        truth([getattr(p, side).output for p in report.pairs], examples) for side in ("before", "after")
    )
    assert [report.metric.before, report.metric.after] == pytest.approx([before, after])
    assert (report.verdict, report.gain.value) == ("improved", pytest.approx(after - before))
    assert f"{report.metric.name} changed by".casefold() in str(report).casefold()


def urgent_recall(outputs, examples):
    caught = [
        said == "urgent" for said, each in zip(outputs, examples, strict=True) if each.answer == "urgent"
    ]
    return sum(caught) / len(caught)


@pytest.mark.parametrize(("metric", "is_kept"), [(None, False), ("macro_f1", True), (urgent_recall, True)])
def test_the_metric_decides_which_change_is_kept(metric, is_kept):
    def reply(messages, _):
        if is_proposer(messages):
            return f"Rule: {RULE}"
        number = number_in(messages)
        return "urgent" if RULE in messages[0].text and (number % 8 == 0 or number % 6 == 1) else "routine"

    run = tuned(FunctionModel(reply=reply), alarms(), change="prompt", metric=metric)
    assert (RULE in run.report.sites[0].rules and not run.report.is_withheld) == is_kept


def test_three_rare_cases_do_not_prove_a_gain_in_macro_f1():
    def reply(messages, _):
        return "urgent" if shown_in(messages) and number_in(messages) % 8 == 0 else "routine"

    examples = [each for n, each in enumerate(alarms()) if n % 8 or n < 24]
    report = tuned(FunctionModel(reply=reply), examples, metric="macro_f1", change="examples").report
    assert (report.gain.value > 0.45, report.verdict) == (True, "no_evidence")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"metric": "f1"}, "macro_f1"),
        ({"metric": lambda outputs, _: outputs[0].label}, "outputs as text"),
        ({"metric": lambda *_: 87.5}, "from -1 to 1"),
        (
            {"metric": "kappa", "examples": [Example(question=f"{n}+1", answer=n + 1) for n in range(30)]},
            "labels",
        ),
        ({"must_keep": ["t3", "row3"]}, "names 'row3'"),
        ({"must_keep": 3}, "list of examples' ids"),
    ],
)
def test_a_bad_option_is_named_before_any_call(options, error):
    with pytest.raises(UsageError, match=error):
        tuned(model := desk(), **options)
    assert not model.calls


def trips_on(number, *, mended_by=None):
    """Examples make it right everywhere, but for one ticket that it alone gets right."""

    def reply(messages, _):
        if is_proposer(messages):
            return "Rule: Mind the odd one out."
        own, right = number_in(messages), usual_queue(question_in(messages))
        if own == number:
            return right if not shown_in(messages) or str(mended_by) in messages[0].text else "nowhere"
        return right if shown_in(messages) or random.Random(own).random() < 0.4 else "nowhere"

    return FunctionModel(reply=reply)


@pytest.mark.parametrize("calls", [60, 400])
def test_a_case_that_must_be_kept_is_never_broken(calls):
    model, case = trips_on(77), tickets(1, 77)
    assert served(model, tuned(model, budget=Budget(calls=calls)), case) == ["nowhere"]
    run = tuned(model, must_keep=["t77"], budget=Budget(calls=calls))
    assert (served(model, run, case), run.report.verdict == "improved") == ([case[0].answer], False)


def test_a_case_that_must_be_kept_is_checked_among_the_test_examples_too():
    report = tuned(trips_on(130), tickets(40), test_examples=tickets(40, 100), must_keep="t130").report
    assert (report.broken, report.is_withheld) == (["the example t130 is now wrong"], True)


def test_the_gain_stays_where_a_rule_mends_the_case_that_must_be_kept():
    run = tuned(model := trips_on(77, mended_by="odd one"), must_keep=["t77"])
    assert run.report.verdict == "improved"
    assert served(model, run, tickets(30, 70)) == [each.answer for each in tickets(30, 70)]


def test_the_cost_and_the_latency_are_those_of_the_last_policy():
    def reply(messages, kwargs):
        is_cool = kwargs.get("temperature") == 0
        time.sleep(0.5 * is_cool)
        return usual_queue(question_in(messages)) + "." * 400 if is_cool else "hire"

    report = tuned(FunctionModel(reply=reply), tickets(30), change=["prompt", "settings"]).report
    final = [
        pair.after.spend.tokens - pair.before.spend.tokens
        for pair in report.pairs
        if len(pair.after.output) > 9
    ]
    assert 0 < len(final) < len(report.pairs) / 2
    assert -report.token_saving.value == pytest.approx(sum(final) / len(final))
    assert report.after.tokens - report.before.tokens == pytest.approx(sum(final) / len(final))
    assert (report.median_seconds[1] >= 0.5, f"took {report.median_seconds[1]:.1f} s" in str(report)) == (
        True,
        True,
    )
