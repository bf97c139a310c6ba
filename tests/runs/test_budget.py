"""What a run counts against its budget, and where it stops."""

import shutil
import time

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.store.sqlite import SqliteStore

from langchain_adareason import Budget, Prices, evaluate
from langchain_adareason.baselines import cot, self_consistency
from langchain_adareason.errors import RunStoppedError
from langchain_adareason.rewards import JudgeReward
from tests.support.server import error
from tests.support.world import FunctionModel, topic_examples

EXAMPLES = topic_examples(6)
DOLLAR_A_TOKEN = Prices(input=1e6, output=1e6)


def saying(text="Answer: 1"):
    return FunctionModel(reply=lambda *_: text)


def test_calls_in_flight_count_against_the_cap():
    model = FunctionModel(reply=lambda *_: time.sleep(0.05) or "Answer: 1")
    results = evaluate({"m": cot(model)}, EXAMPLES, budget=Budget(calls=2), max_concurrency=6)
    assert len(model.calls) == results.spend.calls == 2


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
