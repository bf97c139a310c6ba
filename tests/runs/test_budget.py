"""What a run counts against its budget, and where it stops."""

import json
import re
import shutil
import threading
import time

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.store.sqlite import SqliteStore

from langchain_adareason import Budget, Prices, aevaluate, evaluate, tune
from langchain_adareason.baselines import cot, self_consistency
from langchain_adareason.errors import RunStoppedError
from langchain_adareason.rewards import JudgeReward
from tests.support.server import completion, error
from tests.support.world import FunctionModel, WordEmbeddings, topic_examples

EXAMPLES = topic_examples(6)
DOLLAR_A_TOKEN = Prices(input=1e6, output=1e6)


def saying(text="Answer: 1"):
    return FunctionModel(reply=lambda *_: text)


def test_calls_in_flight_count_against_the_cap():
    model = FunctionModel(reply=lambda *_: time.sleep(0.05) or "Answer: 1")
    results = evaluate({"m": cot(model)}, EXAMPLES, budget=Budget(calls=2), max_concurrency=6)
    assert len(model.calls) == results.spend.calls == 2


@pytest.mark.parametrize("wrap", [lambda model: model, cot], ids=["raw", "wrapped"])
@pytest.mark.parametrize("cap", ["dollars", "tokens"])
def test_they_count_against_a_cap_on_dollars_or_tokens_too_which_is_used_up_but_not_passed(wrap, cap):
    model = FunctionModel(reply=lambda *_: time.sleep(0.02) or "word " * 300)
    budget = Budget(**{cap: 1700}, prices=DOLLAR_A_TOKEN)
    spend = evaluate({"m": wrap(model)}, topic_examples(20), budget=budget, max_concurrency=8).spend
    assert len(model.calls) == 5
    assert spend.tokens == spend.dollars <= 1700


async def test_on_an_event_loop_too_a_plain_chains_calls_in_flight_count_against_a_cap_on_dollars():
    model = FunctionModel(reply=lambda *_: time.sleep(0.1) or "word " * 150)
    spend = (
        await aevaluate({"m": model}, topic_examples(20), budget=Budget(dollars=700, prices=DOLLAR_A_TOKEN))
    ).spend
    assert 0 < spend.dollars <= 700


def test_far_from_the_cap_calls_still_go_side_by_side():
    together = threading.Barrier(4, timeout=10)

    def reply(*_):
        if len(model.calls) > 1:
            together.wait()
        return "Answer: 1"

    model = FunctionModel(reply=reply)
    assert len(evaluate({"m": cot(model)}, EXAMPLES[:5], budget=Budget(tokens=10**6)).rows) == 5


def test_a_run_that_its_dollars_ended_makes_no_call_when_it_is_repeated(tmp_path):
    model, budget = saying("word " * 300), Budget(dollars=1200, prices=DOLLAR_A_TOKEN)
    for _ in range(2):
        evaluate({"m": cot(model)}, EXAMPLES, budget=budget, run_dir=tmp_path)
        assert len(model.calls) == 3


@pytest.mark.parametrize(("cap", "is_asked"), [(0.01, False), (1.0, True)])
def test_a_dear_proposer_is_asked_only_if_the_cap_bears_it(server, cap, is_asked):
    rates, bill = {"gpt-4o-mini": (0.15, 0.6), "o1": (15, 60)}, []

    def respond(body):
        number = int(re.findall(r"Case (\d+)", json.dumps(body))[-1])
        raw = completion(
            body, "Rule: Count. " * 200 if body["model"] == "o1" else f"Answer: {number // 2 * 2}"
        )
        usage, (sent, received) = json.loads(raw.body)["usage"], rates[body["model"]]
        bill.append((usage["prompt_tokens"] * sent + usage["completion_tokens"] * received) / 1e6)
        return raw

    server.respond = respond
    budget = Budget(calls=150, dollars=cap, prices=Prices(input=0.15, output=0.6))
    options = {"proposer": server.openai("o1"), "change": "prompt", "embeddings": WordEmbeddings()}
    run = tune(server.openai("gpt-4o-mini"), topic_examples(32), budget=budget, **options)
    assert run.report.spend.dollars == pytest.approx(sum(bill))
    assert sum(bill) <= cap
    assert any(body["model"] == "o1" for body in server.requests) == is_asked


@pytest.mark.parametrize("prices", [None, Prices(input=0, output=0)])
def test_a_cap_on_dollars_needs_prices_that_can_reach_it(prices):
    with pytest.raises(ValueError, match="needs prices"):
        Budget(dollars=1, prices=prices)


def test_a_judge_is_billed_at_its_own_prices():
    budget = Budget(calls=12, prices=DOLLAR_A_TOKEN, prices_by_role={"judge": Prices(input=0, output=0)})
    results = evaluate(
        {"m": saying()}, EXAMPLES, reward=JudgeReward(saying("Verdict: correct")), budget=budget
    )
    answering = sum(row.outcomes["m"].spend.tokens for row in results.rows)
    assert results.spend.dollars == answering < results.spend.tokens


def test_reused_trials_count_whole_against_a_new_runs_cap_and_at_its_prices(tmp_path):
    model = saying()
    methods = {"vote": self_consistency(model, samples=3)}
    evaluate(methods, EXAMPLES, run_dir=tmp_path)
    model.calls.clear()
    results = evaluate(methods, EXAMPLES[:5], run_dir=tmp_path, budget=Budget(calls=7, prices=DOLLAR_A_TOKEN))
    assert (len(results.rows), results.spend.calls, results.spend.reused_calls, model.calls) == (2, 6, 6, [])
    assert results.spend.dollars == results.spend.tokens > 0


def test_a_reply_stored_just_before_a_crash_is_neither_lost_nor_another_runs(tmp_path, monkeypatch):
    model, put = saying(), SqliteStore.put

    def fail_to_count(store, namespace, key, value, **options):
        if '"state": "answered"' in value["json"]:
            raise OSError("No space left on device")
        put(store, namespace, key, value, **options)

    with monkeypatch.context() as patch:
        patch.setattr(SqliteStore, "put", fail_to_count)
        with pytest.raises(RunStoppedError, match="No space left"):
            evaluate({"m": cot(model)}, EXAMPLES[:1], run_dir=tmp_path)
    spend = evaluate({"m": cot(model)}, EXAMPLES[:1], run_dir=tmp_path).spend
    assert (len(model.calls), spend.calls, spend.lost_calls, spend.reused_calls) == (1, 1, 0, 0)


@pytest.mark.parametrize("wrap", [lambda model: model, cot], ids=["raw", "wrapped"])
def test_a_program_that_loops_is_ended_as_unreadable(wrap):
    model = saying()
    asked = wrap(model)
    looping = RunnableLambda(lambda question: [asked.invoke(question) for _ in range(100)][-1])
    [row] = evaluate({"m": looping}, EXAMPLES[:1]).rows
    assert (row.outcomes["m"].status, len(model.calls)) == ("unreadable", 64)


@pytest.mark.parametrize(("wait", "sends"), [(0, 8), (301, 1)])
def test_a_request_is_sent_at_most_eight_times_and_no_long_wait_is_sat_out(wait, sends, server):
    server.respond = lambda body: error(429, retry_after=wait)
    with pytest.raises(RunStoppedError):
        evaluate({"m": cot(server.openai())}, EXAMPLES[:1])
    assert len(server.requests) == sends


def test_a_call_that_was_lost_in_a_kill_counts_as_a_retry(tmp_path):
    def run(model, folder, retries):
        budget = Budget(calls=1, retries=retries)
        return evaluate({"m": cot(model)}, EXAMPLES[:1], run_dir=tmp_path / folder, budget=budget)

    def leave_what_a_kill_would(*_):
        shutil.copytree(tmp_path / "run", tmp_path / "killed")
        return "Answer: 1"

    run(FunctionModel(reply=leave_what_a_kill_would), "run", retries=0)
    model = saying()
    with pytest.raises(RunStoppedError, match="cap of 0 retries"):
        run(model, "killed", retries=0)
    assert model.calls == []
    assert run(model, "killed", retries=1).spend.lost_calls == len(model.calls) == 1


def test_a_budget_needs_a_cap():
    with pytest.raises(ValueError, match="needs a cap"):
        Budget(retries=3)


def test_a_rejected_request_counts_against_the_cap(server):
    server.respond = lambda body: error(400, "too long")
    results = evaluate({"m": cot(server.openai())}, EXAMPLES, budget=Budget(calls=2), max_concurrency=1)
    assert len(server.requests) == results.spend.calls == 2


def test_a_rejected_request_counts_once_when_it_is_sent_again(server, tmp_path):
    def run():
        return evaluate({"m": cot(server.openai())}, EXAMPLES, budget=Budget(calls=12), run_dir=tmp_path)

    server.respond = lambda body: error(400, "too long")
    with pytest.raises(RunStoppedError, match="examples failed"):
        run()
    server.respond = lambda body: "Answer: 1"
    results = run()
    assert results.spend.calls == len(results.rows) == 6
