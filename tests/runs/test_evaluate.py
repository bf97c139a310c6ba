import asyncio
import csv
import json
import re
from collections import Counter

import pytest
from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from rich.console import Console

from langchain_adareason import Budget, Example, aevaluate, evaluate
from langchain_adareason.baselines import best_of_n, cot, self_consistency
from langchain_adareason.cli.views import evaluation_view
from langchain_adareason.errors import RunStoppedError, UsageError
from langchain_adareason.rewards import JudgeReward
from tests.support.server import error, prompt_of, tool_call
from tests.support.world import FunctionModel, topic_examples

EXAMPLES = topic_examples(12)


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        yield evaluate
        return
    with asyncio.Runner() as runner:
        yield lambda *args, **kwargs: runner.run(aevaluate(*args, **kwargs))


def case(text):
    return int(re.findall(r"Case (\d+)", text)[-1])


def knowing(is_right=lambda number: True, **fields):
    def reply(messages, kwargs):
        number = case(messages[-1].text)
        return f"Answer: {number if is_right(number) else 999}"

    return FunctionModel(reply=reply, **fields)


def chain(model, system="Count."):
    return ChatPromptTemplate([("system", system), ("human", "{question}")]) | model | StrOutputParser()


def look_up(number: int) -> str:
    """Find a case."""
    return str(number)


def agent_turn(body):
    number = case(prompt_of(body))
    return (
        f"Answer: {number}" if body["messages"][-1]["role"] == "tool" else tool_call("look_up", number=number)
    )


def shown(results, width=120):
    console = Console(width=width)
    with console.capture() as captured:
        console.print(evaluation_view(results))
    return captured.get()


def test_methods_are_scored_and_compared_with_the_first(run):
    weak, strong = knowing(lambda number: number % 4 == 0), knowing()
    results = run({"weak": chain(weak), "strong": strong, "twin": knowing()}, EXAMPLES)
    overall = results.methods["weak"].overall
    assert (overall.examples, overall.accuracy.value, overall.calls) == (12, 0.25, 1)
    assert (overall.input_tokens.value, overall.output_tokens.value) == (10, 2)
    assert (results.comparisons["strong"].verdict, results.comparisons["strong"].gain.value) == (
        "improved",
        0.75,
    )
    assert results.compare("strong", "weak").verdict == "worse"
    assert results.leaders == ["strong", "twin"]
    assert results.spend.calls == 36
    with pytest.raises(UsageError, match="'nobody'"):
        results.compare("weak", "nobody")


def test_results_by_task_and_label_and_failures_are_shown(server):
    examples = [
        Example(
            question=f"Ticket {n}", answer=["billing", "[bug]", "Billing", "[bug]"][n % 4], task=f"t{n // 8}"
        )
        for n in range(16)
    ]
    server.respond = lambda body: error(400) if body["model"] == "broken" else "Answer: billing"
    results = evaluate({"fine": server.openai(), "broken": server.openai("broken")}, examples)
    fine, broken = results.methods.values()
    by_label = {label.lower(): (s.examples, s.accuracy.value) for label, s in fine.by_label.items()}
    assert by_label == {"billing": (8, 1), "[bug]": (8, 0)}
    assert {task: s.accuracy.value for task, s in fine.by_task.items()} == {"t0": 0.5, "t1": 0.5}
    assert (broken.overall, broken.median_seconds, broken.failures) == (None, None, 16)
    assert results.comparisons["broken"].verdict == "not_measured"
    text = shown(results)
    assert re.search(rf"fine +50% .* {fine.median_seconds:.2f} +0\b", text)
    assert re.search(r"broken( +-){6} +16", text)
    assert re.search(r"accuracy by task.*t1 +50%.*accuracy by label.*\[bug\] +0%", text, re.DOTALL)


def test_many_methods_keep_their_names_whole_in_the_table_by_task():
    examples = [e.model_copy(update={"task": f"task-{n % 2}"}) for n, e in enumerate(EXAMPLES)]
    names = [f"tree_of_thought{n}" for n in range(7)]
    text = shown(evaluate({name: knowing() for name in names}, examples), width=80)
    headers = " ".join(re.findall("accuracy by task(.*)", text))
    assert headers.split() == names


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The verifier gave no readable verdict")
def test_replies_that_the_token_limit_cut_off_are_counted_by_method(run, server, tmp_path):
    def respond(body):
        prompt = prompt_of(body)
        is_rating = "Verdict: (A)" in body["messages"][0]["content"]
        is_long = is_rating or case(prompt) < {"raw": 2, "wrapped": 5}.get(body["model"], 0)
        return {"content": "First, 7", "finish_reason": "length"} if is_long else f"Answer: {case(prompt)}"

    server.respond = respond
    methods = {
        "raw": chain(server.openai("raw")),
        "cot": cot(server.openai("wrapped")),
        "rated": best_of_n(server.openai(), samples=2),
    }
    results = run(methods, EXAMPLES, run_dir=tmp_path)
    assert "cut a reply off on 2 of 12 examples for raw, 5 of 12 examples for cot. A" in results.notes[0]
    assert run(methods, EXAMPLES, run_dir=tmp_path).notes == results.notes
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        marked = Counter(row["method"] for row in csv.DictReader(file) if row["cut_off"] == "1")
    assert marked == {"raw": 2, "cot": 5}


@pytest.mark.parametrize("cap", [1, 7, 23])
def test_raw_chains_and_wrappers_share_one_exact_cap(run, cap):
    model = knowing()
    methods = {"raw": chain(model), "vote": chain(self_consistency(model, samples=3))}
    results = run(methods, EXAMPLES, budget=Budget(calls=cap))
    assert len(model.calls) == results.spend.calls == cap
    assert results.notes[0] == f"The budget covered {len(results.rows)} of the 12 examples."
    assert all(outcome.score == 1 for row in results.rows for outcome in row.outcomes.values())
    assert "Spent" in shown(results)


def test_an_agents_every_turn_is_counted_and_capped(run, server):
    server.respond = agent_turn
    methods = {"agent": create_agent(server.openai(), [look_up])}
    results = run(methods, EXAMPLES, budget=Budget(calls=9), max_concurrency=1)
    assert len(server.requests) == results.spend.calls == 9
    overall = results.methods["agent"].overall
    assert (overall.examples, overall.calls, overall.accuracy.value) == (4, 2, 1)


def test_a_program_that_swallows_the_cap_is_not_scored(run):
    model = knowing()
    forgiving = chain(model).with_fallbacks(
        [ChatPromptTemplate([("human", "?")]) | (lambda _: "Answer: 999")]
    )
    results = run({"forgiving": forgiving}, EXAMPLES, budget=Budget(calls=5))
    assert (len(model.calls), len(results.rows), results.methods["forgiving"].overall.accuracy.value) == (
        5,
        5,
        1,
    )


def test_a_judge_counts_against_the_cap_but_not_the_method(run):
    model, judge = knowing(), FunctionModel(reply=lambda messages, kwargs: "Verdict: correct")
    results = run(
        {"m": model}, EXAMPLES, reward=JudgeReward(judge), budget=Budget(calls=8), max_concurrency=1
    )
    assert (len(model.calls), len(judge.calls), results.spend.calls) == (4, 4, 8)
    assert results.methods["m"].overall.calls == 1


@pytest.mark.parametrize("wrap", [lambda model: model, cot], ids=["raw", "wrapped"])
def test_rate_limits_are_retried_and_never_scored(run, server, wrap):
    seen = Counter()

    def respond(body):
        seen[number := case(prompt_of(body))] += 1
        return error(429, retry_after=0) if number % 2 and seen[number] < 3 else f"Answer: {number}"

    server.respond = respond
    results = run({"m": chain(wrap(server.openai()))}, EXAMPLES, budget=Budget(calls=12))
    overall = results.methods["m"].overall
    assert (overall.examples, overall.accuracy.value, overall.calls, overall.failures) == (12, 1, 1, 0)
    assert (results.spend.calls, results.spend.retries, len(server.requests)) == (12, 12, 24)


def test_a_rejected_request_is_a_failure_and_no_answer_is_unreadable(run, server):
    replies = {0: error(400, "too long"), 1: "I would rather not say."}
    server.respond = lambda body: replies.get(number := case(prompt_of(body)), f"Answer: {number}")
    results = run({"m": server.openai()}, EXAMPLES)
    overall = results.methods["m"].overall
    assert (overall.examples, overall.failures) == (11, 1)
    assert (overall.accuracy.value, overall.unreadable.value) == pytest.approx((10 / 11, 1 / 11))
    assert "q0" in results.notes[0]


def test_a_stopped_run_resumes_without_paying_again(run, server, tmp_path):
    server.respond = lambda body: (
        error(401) if len(server.requests) > 5 else f"Answer: {case(prompt_of(body))}"
    )
    methods = {"raw": server.openai(), "cot": cot(server.openai())}
    with pytest.raises(RunStoppedError, match="401"):
        run(methods, EXAMPLES, run_dir=tmp_path, max_concurrency=1)
    server.respond = lambda body: f"Answer: {case(prompt_of(body))}"
    results = run(methods, EXAMPLES, run_dir=tmp_path)
    assert (results.spend.calls, len(server.requests)) == (24, 25)
    assert run(methods, EXAMPLES, run_dir=tmp_path) == results
    assert len(server.requests) == 25
    assert json.loads((tmp_path / "report.json").read_text())["spend"]["calls"] == 24


def test_resuming_may_add_budget_and_methods_and_reorder_examples(tmp_path):
    model = knowing()
    evaluate({"a": model}, EXAMPLES, budget=Budget(calls=5), run_dir=tmp_path)
    results = evaluate(
        {"b": cot(model), "a": model}, EXAMPLES[::-1], budget=Budget(calls=24), run_dir=tmp_path
    )
    assert len(model.calls) == results.spend.calls == 24
    assert sorted(int(row.outcomes["a"].answer) for row in results.rows) == list(range(12))
    assert all(row.outcomes["a"].answer == row.example.answer for row in results.rows)


def calling(model):
    return lambda question: model.invoke(question)  # noqa: PLW0108


@pytest.mark.parametrize(
    "build",
    [
        lambda change: chain(knowing(), system=change),
        lambda change: chain(knowing(model_name=change)),
        lambda change: self_consistency(knowing(), samples=len(change)),
        lambda change: create_agent(knowing(model_name=change)),
        lambda change: create_agent(knowing(), system_prompt=change),
        lambda change: calling(knowing(model_name=change)),
    ],
    ids=["prompt", "model", "setting", "agent's model", "agent's prompt", "function's model"],
)
@pytest.mark.filterwarnings("ignore:The requests or the score")
def test_a_changed_method_is_run_anew_beside_an_unchanged_one(build, tmp_path):
    other = knowing()
    first = evaluate({"mine": build("a"), "other": other}, EXAMPLES[:2], run_dir=tmp_path)
    assert first.methods["mine"].overall.accuracy.value == 1
    assert evaluate({"mine": build("a"), "other": other}, EXAMPLES[:2], run_dir=tmp_path) == first
    changed = evaluate({"mine": build("bb"), "other": other}, EXAMPLES[:2], run_dir=tmp_path)
    assert (changed.spend.reused_calls, len(other.calls)) == (2, 2)
    assert changed.spend.calls >= 4


def test_only_added_examples_are_paid_for(tmp_path):
    model = knowing()
    evaluate({"m": model}, EXAMPLES[:2], run_dir=tmp_path)
    results = evaluate({"m": model}, EXAMPLES[:3], run_dir=tmp_path)
    assert (len(results.rows), results.spend.calls, len(model.calls)) == (3, 3, 3)
    assert results.notes == ["2 calls were not sent again, since an earlier run had the replies."]


def test_an_example_that_is_given_twice_is_asked_twice():
    model = knowing()
    assert len(evaluate({"m": model}, EXAMPLES[:1] * 2).rows) == len(model.calls) == 2


@pytest.mark.parametrize("text", ["=1+1", " +SUM(A1)", "\t-2+3", "\r@cmd", "＝1+1"])
def test_exported_text_is_never_a_formula(text, tmp_path):
    model = FunctionModel(reply=lambda messages, kwargs: f'{text}\n"é",\nAnswer: 4')
    evaluate({text: model}, [Example(question=text, answer="4", id=text, task=text)], run_dir=tmp_path)
    assert (tmp_path / "rows.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    assert {row[column] for column in ("method", "id", "task", "question")} == {f"'{text}"}
    assert (row["output"], row["score"], row["calls"]) == (f'\'{text}\n"é",\nAnswer: 4', "1.0", "1")


def test_a_reply_with_a_null_character_is_kept(tmp_path):
    model = FunctionModel(reply=lambda messages, kwargs: "\x00\nAnswer: 0")
    results = evaluate({"m": model}, EXAMPLES[:1], run_dir=tmp_path)
    assert results.methods["m"].overall.accuracy.value == 1
    assert json.loads((tmp_path / "report.json").read_text())["rows"][0]["outcomes"]["m"]["answer"] == "0"


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        ({}, {}, "at least one"),
        ({1: str}, {}, "must name"),
        ({"m": 3}, {}, "method 'm'"),
        ({"m": str}, {"budget": 0}, "must be a Budget"),
        ({"m": str}, {"max_concurrency": 0}, "at least 1"),
    ],
)
def test_mistakes_are_named(methods, options, message):
    with pytest.raises(UsageError, match=message):
        evaluate(methods, EXAMPLES, **options)
