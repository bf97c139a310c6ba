import asyncio
import itertools
import random
import re
import threading
import time
import warnings
from dataclasses import replace
from statistics import fmean

import pytest
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate

from langchain_adareason import (
    ActionSpace,
    AdaReasoner,
    Budget,
    Example,
    Prices,
    atrain_policy,
    estimate_training,
    train_policy,
)
from langchain_adareason.errors import UsageError
from tests.support.world import (
    FunctionModel,
    WordEmbeddings,
    answer_with,
    method_in,
    opposite_needs,
    strategy_space,
    topic_examples,
    with_context,
    world,
)

pytestmark = pytest.mark.slow

UNSEEN = topic_examples(40, start=100)


def train(model, examples=None, **options):
    options = {"space": strategy_space(6), "embeddings": WordEmbeddings(), **options}
    return train_policy(model, examples or topic_examples(100), **options)


def true_accuracy(policy, accuracy=opposite_needs):
    return fmean(accuracy(policy.choose(example.text).prompt(example.text)) for example in UNSEEN)


def second_is_best(prompt):
    return 0.9 if method_in(prompt) == 2 else 0.3


def test_two_kinds_of_question_get_their_opposite_actions():
    model = world(opposite_needs)
    run = train(model)
    assert true_accuracy(run.policy) > 0.85
    assert run.report.verdict == "improved"
    assert run.report.spend.calls == len(model.calls) == 400


def test_questions_are_told_apart_behind_a_long_context():
    prompt = ChatPromptTemplate([("human", "Context: {context}\n\nQuestion: {question}\nBe helpful.")])
    model, embeddings = world(opposite_needs), WordEmbeddings()
    run = train(
        model, with_context(topic_examples(100)), program=lambda llm: prompt | llm, embeddings=embeddings
    )
    model.calls.clear()
    chain = prompt | AdaReasoner(model=model, policy=run.policy)
    chain.batch([{"question": example.text, **example.variables} for example in with_context(UNSEEN)])
    assert fmean(opposite_needs(messages[-1].text) for messages, _ in model.calls) > 0.85
    assert embeddings.batches[2:] == [[example.text for example in UNSEEN]]


@pytest.mark.parametrize(
    "layout", ["{context}\n\n{question}", "{context} {question}", "{question}\n\n{context}"]
)
def test_a_long_question_is_embedded_by_both_ends_and_a_caller_can_name_it(layout):
    def long(examples):
        return [
            e.model_copy(update={"question": layout.format(question=e.question, **e.variables)})
            for e in with_context(examples)
        ]

    model, embeddings = world(opposite_needs), WordEmbeddings()
    policy = train(model, long(topic_examples(100)), embeddings=embeddings).policy
    assert fmean(opposite_needs(policy.choose(e.text).prompt(e.text)) for e in long(UNSEEN)) > 0.8
    config = {"configurable": {"adareason_question": "the real question"}}
    AdaReasoner(model=model, policy=policy).invoke("Case 1", config)
    assert embeddings.batches[-1] == ["the real question"]


def test_reinforce_learns_the_opposite_actions_given_more_calls():
    run = train(
        world(opposite_needs), learner="reinforce", space=strategy_space(3), budget=Budget(calls=1200)
    )
    assert true_accuracy(run.learned) > 0.8


def test_reinforce_tries_each_question_four_times_in_a_row():
    model = world(opposite_needs)
    train(model, learner="reinforce", measure=False, max_concurrency=1)
    questions = (messages[-1].text.partition(":")[0] for messages, _ in model.calls)
    assert [len(list(group)) for _, group in itertools.groupby(questions)] == [4] * 100


async def test_a_seed_fixes_the_result_at_any_concurrency_sync_or_async():
    def jittery(prompt):
        time.sleep(random.random() / 2000)
        return opposite_needs(prompt)

    options = {"space": strategy_space(6), "embeddings": WordEmbeddings(), "budget": Budget(calls=150)}
    runs = [train_policy(world(jittery), topic_examples(50), max_concurrency=n, **options) for n in (1, 16)]
    runs.append(await atrain_policy(world(jittery), topic_examples(50), **options))
    other = train_policy(world(jittery), topic_examples(50), seed=1, **options)
    assert len({(run.learned.fingerprint, run.report.gain.value) for run in runs}) == 1
    assert other.learned.fingerprint != runs[0].learned.fingerprint


@pytest.mark.parametrize("limit", [3, 16])
def test_concurrency_is_reached_and_never_passed(limit):
    running, peaks, lock = set(), [], threading.Lock()
    together = threading.Barrier(limit)

    def accuracy(prompt):
        with lock:
            running.add(threading.get_ident())
            peaks.append(len(running))
            is_among_first = len(peaks) <= limit
        if is_among_first:
            together.wait(10)
        with lock:
            running.remove(threading.get_ident())
        return 0.5

    train(world(accuracy), max_concurrency=limit, budget=Budget(calls=100))
    assert max(peaks) == limit


async def test_cancelling_an_async_run_stops_its_calls():
    started = threading.Event()

    def accuracy(prompt):
        started.set()
        time.sleep(0.01)
        return 0.5

    model = world(accuracy)
    task = asyncio.create_task(
        atrain_policy(model, topic_examples(100), embeddings=WordEmbeddings(), max_concurrency=1)
    )
    await asyncio.to_thread(started.wait)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert len(model.calls) < 100


@pytest.mark.filterwarnings("ignore:The budget is too small")
@pytest.mark.parametrize("calls", [1, 2, 7, 33, 101])
def test_the_cap_on_calls_is_never_passed_even_by_actions_of_several_calls(calls):
    model = FunctionModel(reply=lambda messages, _: random.choice(["No idea.", "Answer: 1"]))
    run = train(
        model, space=ActionSpace(axes={"attempts": [1, 3], "samples": [1, 3]}), budget=Budget(calls=calls)
    )
    assert 0 < run.report.spend.calls == len(model.calls) <= calls


@pytest.mark.parametrize(
    ("budget", "measure", "cap"),
    [
        (Budget(tokens=4000), "tokens", 4000),
        (Budget(dollars=4, prices=Prices(input=1e3, output=1e3)), "dollars", 4),
    ],
)
@pytest.mark.filterwarnings("ignore:The budget is too small")
def test_tokens_and_dollars_are_capped_to_within_the_calls_in_flight(budget, measure, cap):
    report = train(world(opposite_needs), budget=budget, max_concurrency=4).report
    spent = getattr(report.spend, measure)
    assert 0.9 * cap < spent <= cap + 4 * spent / report.spend.calls
    assert report.verdict != "not_measured"


@pytest.mark.filterwarnings("ignore:The budget is too small")
def test_a_huge_space_is_never_listed():
    axes = {**strategy_space(4).axes, **{f"knob{n}": list(range(1000)) for n in range(5)}}
    space = ActionSpace(template="{question}\n\n{strategy}", axes=axes)
    assert space.size == 4 * 10**15 + 1
    assert true_accuracy(train(world(second_is_best), space=space).policy, second_is_best) > 0.85


def test_the_cost_weight_can_be_turned_without_a_call():
    model = world(second_is_best, length=lambda prompt: 300 if method_in(prompt) == 2 else 3)
    run = train(model, cost_weight=0.0)
    calls = len(model.calls)
    assert true_accuracy(run.policy, second_is_best) == pytest.approx(0.9)
    assert true_accuracy(run.policy.with_cost_weight(3.0), second_is_best) == pytest.approx(0.3)
    # Where output is free, the long action costs no more.
    assert true_accuracy(run.policy.with_cost_weight(1.0, Prices(input=1, output=0)), second_is_best) > 0.8
    assert len(model.calls) == calls
    first, *_, last = run.report.frontier
    assert first.accuracy > last.accuracy + 0.3
    assert first.output_tokens > 10 * last.output_tokens


def test_a_question_unlike_any_in_training_gets_the_safest_action():
    stranger = "Quelle heure est-il dans la lune, selon vous?"
    decision = train(world(opposite_needs)).policy.choose(stranger)
    assert (decision.unfamiliar, decision.action.name) == (True, "untouched")
    assert train(world(second_is_best)).policy.choose(stranger).action.name == "strategy=s2"


def test_training_goes_on_from_a_policy_and_judges_only_on_new_examples():
    first = train(world(opposite_needs)).policy
    model = world(opposite_needs, seed=1)
    with pytest.warns(UserWarning, match="too small"):
        more = train(model, topic_examples(30, start=200), start_from=first, budget=Budget(calls=40))
    assert true_accuracy(more.learned) > 0.85
    assert train(model, start_from=first).report.verdict == "not_measured"


def test_a_policy_adapts_to_a_new_model_that_disagrees_with_the_old():
    first = train(world(opposite_needs)).policy
    new = world(lambda prompt: 0.9 if method_in(prompt) == 4 else 0.3)
    new.model_name = "another"
    policy = train(new, topic_examples(100, start=200), start_from=first).policy
    assert true_accuracy(policy, lambda prompt: method_in(prompt) == 4) > 0.9
    assert policy.about.model == "FunctionModel:another"


def test_the_default_space_names_each_answers_form():
    numbers = topic_examples(30)
    verdicts = [
        Example(question=f"Is statement {n} about whales true?", answer="yes" if n % 2 else "no")
        for n in range(30)
    ]
    model = FunctionModel(
        reply=lambda messages, _: "Answer: yes, 1" if "End your" in messages[-1].text else "Hmm"
    )
    train(model, numbers + verdicts, space=None, budget=Budget(calls=120))
    asked = [messages[-1].text for messages, _ in model.calls if "End your" in messages[-1].text]
    assert {("whales" in text, text.rpartition("followed by ")[2]) for text in asked} == {
        (True, "yes or no."),
        (False, "a number."),
    }


def test_worked_examples_are_near_and_never_the_question_being_scored():
    def reply(messages, _):
        text = messages[-1].text
        return answer_with(0.9 if "Worked examples" in text else 0.2, text)

    model = FunctionModel(reply=reply)
    run = train(model, space="extended")
    for messages, _ in model.calls:
        shown, _, question = messages[-1].text.partition("Now the question:\n\n")
        if question:
            assert question.partition(":")[0] + ":" not in shown
            assert shown.count("Answer: ") == 3
            assert ("orchard" in shown) == ("orchard" in question)
    assert run.policy.choose(UNSEEN[0].text).examples_as_text
    assert any("stores training questions" in note for note in run.report.notes)


def test_a_refused_temperature_teaches_nothing_and_the_other_axis_is_still_learned():
    def reply(messages, kwargs):
        if "temperature" in kwargs:
            raise TypeError("create() got an unexpected keyword argument 'temperature'")
        return answer_with(second_is_best(messages[-1].text), messages[-1].text)

    space = ActionSpace(
        template="{question} {strategy}", axes={**strategy_space(4).axes, "temperature": [0.0, 1.0]}
    )
    run = train(FunctionModel(reply=reply), space=space)
    assert true_accuracy(run.policy, second_is_best) > 0.85
    assert any("refused temperature" in note for note in run.report.notes)


def test_a_dry_run_calls_no_model_and_prices_the_run():
    model = world(opposite_needs)
    budget = Budget(calls=400, prices=Prices(input=1.0, output=2.0))
    estimate = estimate_training(model, topic_examples(100), budget=budget)
    assert not model.calls
    assert (estimate.calls, estimate.verdict_examples, estimate.warnings) == (400, 70, [])
    assert estimate.dollars == pytest.approx((estimate.input_tokens + 2 * estimate.output_tokens) / 1e6)
    assert estimate.smallest_gain == pytest.approx(0.163, abs=0.001)


def test_a_small_budget_is_said_to_be_so_before_it_is_spent():
    model = world(opposite_needs)
    with pytest.raises(UserWarning, match="too small"), warnings.catch_warnings(action="error"):
        train(model, budget=Budget(calls=20))
    assert not model.calls


def test_a_run_stops_early_when_nearly_every_reply_is_unreadable():
    model = FunctionModel(reply=lambda *_: "I would rather not say.")
    with pytest.warns(UserWarning, match="unreadable.*rather not say"):
        run = train(model)
    assert len(model.calls) < 64
    assert run.report.verdict == "not_measured"
    assert run.policy.choose("Case 1").action.name == "untouched"


@pytest.mark.filterwarnings("ignore:The budget is too small")
def test_the_one_readable_action_of_many_is_found():
    model = FunctionModel(
        reply=lambda m, _: answer_with(1, m[-1].text) if method_in(m[-1].text) == 7 else "Hmm."
    )
    policy = train(model, space=strategy_space(41), budget=Budget(calls=200)).policy
    assert true_accuracy(policy, lambda prompt: method_in(prompt) == 7) == 1


def test_a_custom_models_plain_errors_are_told_apart():
    faults = [RuntimeError("Error code: 429 - slow down")]

    def accuracy(prompt):
        if "Case 3:" in prompt:
            raise ValueError("This model's maximum context length is 4096 tokens")
        if faults:
            raise faults.pop()
        return 1

    report = train(world(accuracy), max_concurrency=1).report
    assert (report.spend.retries, "on 1 example: q3" in str(report)) == (1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 400}, "must be a Budget"),
        ({"learner": "ppo"}, "Unknown learner"),
        ({"space": "huge"}, "Unknown space"),
        ({"reward": "vibes"}, "Unknown reward"),
        ({"reward": lambda output: 1}, "two arguments"),
        ({"max_concurrency": 0}, "at least 1"),
        ({"cost_weight": -1}, "cost_weight"),
        ({"margin": 5}, "0.05 for 5 points"),
        ({"test_examples": []}, "`test_examples` is empty"),
        ({"test_examples": topic_examples(100)}, "none to learn from"),
    ],
)
def test_a_mistake_is_named_before_any_call(options, message):
    model = world(opposite_needs)
    with pytest.raises(UsageError, match=message):
        train(model, **options)
    assert not model.calls


def test_the_report_says_whose_answers_were_cut_off():
    def reply(messages, _):
        if method_in(prompt := messages[-1].text) is None:
            return AIMessage("To begin with, 999", response_metadata={"finish_reason": "length"})
        return answer_with(1, prompt)

    report = train(FunctionModel(reply=reply), test_examples=UNSEEN).report
    assert "cut a reply off on 40 of 40 examples for the baseline. A higher" in str(report)


def senders(count=20):
    return [
        Example(
            question=f"Who wrote of {'pears ' * n}? It is from buyer{n}@corp.example",
            answer=f"buyer{n}@corp.example",
        )
        for n in range(count)
    ]


def with_worked_examples(**options):
    def reply(messages, _):
        text = messages[-1].text
        return f"Answer: {text.split()[-1] if 'Worked examples' in text else 'nobody'}"

    space = ActionSpace(template="{question}", axes={"worked_examples": [0, 2]})
    options = {"space": space, "budget": Budget(calls=40), "measure": False, **options}
    return train(FunctionModel(reply=reply), senders(), **options)


def test_worked_examples_get_stand_ins_and_stay_right(tmp_path):
    policy = with_worked_examples().policy
    policy.save(tmp_path)
    assert "corp.example" not in (tmp_path / "policy.json").read_text()
    shown = policy.choose(senders(21)[-1].text).examples_as_text[0]
    assert len(set(re.findall(r"from (\S+@\S+)\nAnswer: \1\n", shown))) == 2


def test_another_redact_makes_another_training(tmp_path):
    def shown(**options):
        return (
            with_worked_examples(run_dir=tmp_path, **options)
            .policy.choose(senders(21)[-1].text)
            .examples_as_text[0]
        )

    assert "corp.example" not in shown()
    assert "corp.example" in shown(redact=False)
    with pytest.raises(UsageError, match="`redact` must be"):
        shown(redact="emails")


def test_a_policy_that_can_show_no_examples_stores_none(tmp_path):
    space = ActionSpace(template="{question} Give {answer_form}.", axes={"worked_examples": [0, 2]})
    [site] = (policy := with_worked_examples(space=space).learned).sites
    assert site.chooser.examples.examples
    policy.but([replace(site, chooser=site.chooser.choosing_by(None))]).save(tmp_path)
    assert "It is from" not in (tmp_path / "policy.json").read_text()
