"""The verdict of a training run, in worlds where the truth is known."""

import math
import re
from collections import Counter

import pytest
from langchain_core.exceptions import ContextOverflowError

from langchain_adareason import Budget, Example, Prices, evaluate, train_policy
from langchain_adareason.papers.adareasoner.learners.bayesian import BayesianLearner
from langchain_adareason.policy.actions.selectors import RewardModelSelector, Selection
from langchain_adareason.runs.statistics import paired_gain, proportion
from tests.support.world import (
    FunctionModel,
    WordEmbeddings,
    method_in,
    opposite_needs,
    strategy_space,
    topic_examples,
    world,
)


def train(model, examples=None, **options):
    options = {"space": strategy_space(4), "embeddings": WordEmbeddings(), "max_concurrency": 1, **options}
    return train_policy(model, examples or topic_examples(100), **options)


def test_intervals_equal_values_worked_by_hand():
    # 12 wins and 4 losses in 48 pairs, with the two made-up pairs: a mean of 8/50 and a mean square of 17/50.
    gain = paired_gain([1] * 12 + [-1] * 4 + [0] * 32)
    half = 1.6766 * math.sqrt((17 / 50 - 0.16**2) / 50)
    assert (gain.value, gain.low, gain.high) == pytest.approx((1 / 6, 0.16 - half, 0.16 + half), abs=1e-4)
    wilson = proportion([1] * 5 + [0] * 5)
    assert (wilson.low, wilson.high) == pytest.approx((0.2693, 0.7307), abs=1e-4)


def test_a_few_ties_prove_nothing():
    assert paired_gain([0] * 10).low < -0.1


def compared(count, before, after, **options):
    """Each side gives, for the number of a case, whether its reply is right and how many words it has."""

    def model(side):
        def reply(messages, _):
            number = int(re.search(r"\d+", messages[-1].text)[0])
            is_right, words = side(number)
            return "well " * words + f"\nAnswer: {number if is_right else -1}"

        return FunctionModel(reply=reply)

    methods = {"before": model(before), "after": model(after)}
    return evaluate(methods, topic_examples(count), **options).comparisons["after"]


@pytest.mark.parametrize(
    ("count", "before", "after", "verdict"),
    [
        pytest.param(8, lambda n: (False, 9), lambda n: (True, 9), "improved", id="8 wins"),
        pytest.param(7, lambda n: (False, 9), lambda n: (True, 9), "not_measured", id="7 wins"),
        pytest.param(40, lambda n: (n > 1, 9), lambda n: (True, 9), "no_evidence", id="2 wins in 40"),
        pytest.param(40, lambda n: (True, 9), lambda n: (n > 1, 9), "no_evidence", id="2 losses in 40"),
        pytest.param(40, lambda n: (True, 9), lambda n: (n > 7, 9), "worse", id="8 losses in 40"),
        pytest.param(40, lambda n: (True, 9), lambda n: (True, 1), "cheaper", id="40 shorter ties"),
        pytest.param(20, lambda n: (True, 9), lambda n: (True, 1), "no_evidence", id="20 shorter ties"),
        pytest.param(40, lambda n: (True, 9), lambda n: (n > 0, 1), "no_evidence", id="shorter, and 1 loss"),
        pytest.param(
            40, lambda n: (True, 9), lambda n: (True, n % 2 * 17), "no_evidence", id="shorter by chance"
        ),
    ],
)
def test_a_verdict_needs_its_whole_interval_and_enough_pairs(count, before, after, verdict):
    assert compared(count, before, after).verdict == verdict


def test_where_there_are_prices_cheaper_means_fewer_dollars():
    budget = Budget(calls=80, prices=Prices(input=1, output=0))
    comparison = compared(40, lambda n: (True, 9), lambda n: (True, 1), budget=budget)
    assert (comparison.token_saving.low > 0, comparison.verdict) == (True, "no_evidence")


def test_no_more_examples_are_asked_for_to_tell_a_method_from_its_twin():
    comparison = compared(10, lambda n: (n % 2, 9), lambda n: (n % 2, 9))
    assert (comparison.verdict, comparison.examples_to_decide) == ("no_evidence", None)


def test_no_gain_rests_on_the_baselines_failures():
    def refusing(question):
        if (number := int(re.search(r"\d+", question)[0])) % 2:
            raise ContextOverflowError("Too long.")
        return str(number)

    results = evaluate({"before": refusing, "after": world(lambda _: 1.0)}, topic_examples(40))
    comparison = results.comparisons["after"]
    assert (comparison.verdict, comparison.gain.value, comparison.before.failures) == ("no_evidence", 0, 20)


def test_a_costlier_method_with_no_gain_is_not_held_out_as_undecided():
    terse, wordy = (world(lambda _: 0.5, length=lambda _, words=words: words) for words in (5, 50))
    summary = str(evaluate({"terse": terse, "wordy": wordy}, topic_examples(20)))
    assert summary.endswith("It costs more, and nothing here speaks for it.")


@pytest.mark.slow
def test_noise_is_seldom_called_a_gain():
    budget = Budget(calls=160)
    reports = [
        train(world(lambda _: 0.4, seed), topic_examples(50), seed=seed, budget=budget).report
        for seed in range(12)
    ]
    assert Counter(report.verdict for report in reports)["no_evidence"] >= 10
    report = next(report for report in reports if report.examples_to_decide)
    assert report.gain.low < 0 < report.gain.high
    assert f"About {report.examples_to_decide:,} examples" in str(report)


def test_an_example_is_scored_before_the_learner_has_seen_it():
    model = world(opposite_needs)
    report = train(model).report
    assert (report.method, len(report.pairs)) == ("prequential", 70)
    for pair in report.pairs:
        first = next(
            messages[-1].text for messages, _ in model.calls if messages[-1].text.startswith(pair.question)
        )
        assert first == pair.question


@pytest.mark.slow
def test_the_same_answers_for_fewer_tokens_are_cheaper():
    model = world(lambda _: 1.0, length=lambda prompt: 5 if method_in(prompt) == 3 else 200)
    report = train(model, cost_weight=0.1).report
    assert report.verdict == "cheaper"
    assert report.token_saving.low > 150


def test_shorter_replies_behind_a_longer_prompt_are_not_cheaper():
    space = strategy_space(1).model_copy(update={"template": "{question}\n\n{strategy}" + " Really." * 300})
    model = world(lambda _: 1.0, length=lambda prompt: 200 if method_in(prompt) is None else 5)
    assert train(model, space=space).report.verdict == "no_evidence"


def test_a_policy_that_is_worse_on_the_test_examples_gives_way_to_the_baseline():
    def accuracy(prompt):
        is_test = int(re.search(r"Case (\d+)", prompt)[1]) >= 100
        return 0.9 if (method_in(prompt) == 1) != is_test else 0.1

    model = world(accuracy)
    run = train(model, test_examples=topic_examples(40, start=100))
    assert (run.report.verdict, run.report.method, run.report.before.examples) == ("worse", "held_out", 40)
    question = topic_examples(1)[0].text
    assert (run.policy.choose(question).action.name, run.learned.choose(question).action.name) == (
        "untouched",
        "strategy=s1",
    )
    assert len(model.calls) <= 400


def test_no_gain_rests_on_leaving_out_the_new_sides_own_failures():
    def method(fails):
        def answer(question):
            number = int(re.search(r"\d+", question)[0])
            if fails and number % 2:
                raise ContextOverflowError("Too long.")
            return str(number if fails or number % 4 else -1)

        return answer

    comparison = evaluate({"before": method(False), "after": method(True)}, topic_examples(60)).comparisons[
        "after"
    ]
    assert (comparison.gain.low > 0, comparison.after.failures, comparison.verdict) == (
        True,
        30,
        "no_evidence",
    )


@pytest.mark.slow
def test_a_gain_in_format_is_not_taken_for_a_gain_in_reasoning():
    def reply(messages, _):
        number = int(re.search(r"\d+", messages[-1].text)[0])
        is_readable = method_in(messages[-1].text) is not None or number % 4 < 2
        return f"Answer: {number}" if is_readable else "Hard to say."

    report = train(FunctionModel(reply=reply)).report
    assert report.verdict == "improved"
    assert report.before.unreadable.low > report.after.unreadable.high
    assert report.gain_when_readable.value == 0


@pytest.mark.slow
def test_the_verdicts_examples_hold_each_label_in_its_share():
    examples = [
        Example(question=f"Ticket {n} of case", answer="rare" if n < 10 else "usual") for n in range(100)
    ]
    for seed in range(3):
        report = train(FunctionModel(reply=lambda *_: "usual"), examples, seed=seed).report
        assert sum(pair.reference == "rare" for pair in report.pairs) in {6, 7, 8}


def test_a_repeated_question_never_sits_on_both_sides():
    model, examples = world(opposite_needs), topic_examples(40)
    shouted = [
        example.model_copy(update={"question": example.question.replace("count", " COUNT")})
        for example in examples
    ]
    report = train(model, examples + examples, test_examples=shouted[:10]).report
    assert "50 examples repeat a question" in report.notes[0]
    assert not any(messages[-1].text.startswith(examples[0].text) for messages, _ in model.calls)


def train_by_script(monkeypatch, model, choice):
    """Trains a learner whose policy, after so many waves, takes the action `choice(waves)` everywhere."""
    waves, tell = [], BayesianLearner.tell

    def select(selector, questions):
        action = strategy_space(4).action(choice(len(waves)))
        return [Selection(action)] * len(questions)

    monkeypatch.setattr(BayesianLearner, "tell", lambda *told: waves.append(tell(*told)))
    monkeypatch.setattr(RewardModelSelector, "select", select)
    return train(model, budget=Budget(calls=256)).report


def test_a_policy_that_ends_on_the_baseline_gets_no_credit_for_earlier_ones(monkeypatch):
    model = world(lambda prompt: method_in(prompt) == 1)
    report = train_by_script(
        monkeypatch, model, lambda waves: {"strategy": "s1"} if waves < 14 else "untouched"
    )
    assert (report.gain.low > 0, report.verdict) == (True, "no_evidence")


def test_cheaper_is_not_earned_by_pairs_in_which_the_policy_was_still_the_baseline(monkeypatch):
    model = world(lambda _: 1.0, length=lambda prompt: 200 if method_in(prompt) is None else 5)
    report = train_by_script(
        monkeypatch, model, lambda waves: "untouched" if waves < 13 else {"strategy": "s1"}
    )
    changed = sum(pair.before.output != pair.after.output for pair in report.pairs) / len(report.pairs)
    assert report.margin == pytest.approx(0.05 * changed)
    assert (report.token_saving.low > 0, report.gain.low > -0.05, report.verdict) == (
        True,
        True,
        "no_evidence",
    )
