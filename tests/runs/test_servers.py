"""What each kind of run makes of a server's faults, through the real clients."""

import itertools
import json
import traceback
from functools import partial

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_core.messages import convert_to_messages
from langchain_core.runnables import RunnableLambda
from pydantic import Field, create_model

from langchain_adareason import Budget, Prices, aevaluate, evaluate, optimize_prompt, train_policy, tune
from langchain_adareason.baselines import cot
from langchain_adareason.errors import RunStoppedError
from tests.support.advice_world import role_of
from tests.support.providers import ProviderServer, refusal
from tests.support.runs import responder
from tests.support.server import Raw, completion, error, prompt_of
from tests.support.world import FunctionModel, WordEmbeddings, answer_with, strategy_space, topic_examples

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
EXAMPLES = topic_examples(20)
KEY = "4f9c1d7e-no-known-shape"
RUNS = {
    "train": lambda model, **options: (
        train_policy(model, EXAMPLES, space=strategy_space(2), embeddings=WordEmbeddings(), **options).report
    ),
    "optimize": lambda model, **options: optimize_prompt(model, EXAMPLES, batch_size=4, **options).report,
    "tune": lambda model, **options: tune(model, EXAMPLES, embeddings=WordEmbeddings(), **options).report,
    "evaluate": lambda model, **options: evaluate({"m": cot(model)}, EXAMPLES, **options),
    "evaluate-raw": lambda model, **options: evaluate({"m": model}, EXAMPLES, **options),
}
held_or_wrapped = pytest.mark.parametrize("wrap", [lambda model: model, cot], ids=["raw", "wrapped"])


@pytest.fixture(params=RUNS)
def run(request):
    return partial(RUNS[request.param], budget=Budget(calls=60), max_concurrency=1)


def right(body, usual=responder("optimize")):
    is_answer = role_of(convert_to_messages(body["messages"])) == "generator" and "Case " in prompt_of(body)
    return answer_with(1, prompt_of(body)) if is_answer else usual(body)


def for_every_fifth(fault):
    return lambda body: fault if any(f"Case {n}:" in prompt_of(body) for n in (0, 5, 10, 15)) else right(body)


def statuses(results):
    return sorted(row.outcomes["m"].status for row in results.rows)


def without_usage(server, count):
    """Returns the tokens that each reply really took, at four characters each."""
    tokens = []

    def respond(body):
        reply = json.loads(completion(body, right(body)).body)
        tokens.append(
            len(json.dumps([body["messages"], body.get("tools"), reply["choices"][0]["message"]])) / 4
        )
        return Raw(200, json.dumps({**reply, "usage": dict.fromkeys(reply["usage"], count)}))

    server.respond = respond
    return tokens


@pytest.mark.parametrize(("count", "cap"), [(0, {"tokens": 400}), (None, {"dollars": 400})])
def test_a_cap_holds_by_estimate_where_the_usage_is_empty(run, server, count, cap):
    tokens = without_usage(server, count)
    run(server.openai(), budget=Budget(calls=100, prices=Prices(input=1e6, output=1e6), **cap))
    assert 0 < sum(tokens) < 800


@held_or_wrapped
def test_that_estimate_counts_the_tools(server, wrap):
    tokens, tool = without_usage(server, 0), create_model("Tool", a=(int, Field(description="Long. " * 200)))
    results = evaluate({"m": wrap(server.openai().bind_tools([tool]))}, EXAMPLES[:2])
    assert results.spend.tokens == pytest.approx(sum(tokens), rel=0.2)


def test_an_empty_account_stops_the_run_at_once_and_credit_resumes_it(run, server, tmp_path):
    server.respond = lambda body: error(429, "You exceeded your current quota.", "insufficient_quota")
    with pytest.raises(RunStoppedError, match="quota"):
        run(server.openai(), run_dir=tmp_path)
    assert len(server.requests) == 1
    server.respond = right
    assert run(server.openai(), run_dir=tmp_path).spend.calls == len(server.requests) - 1


@pytest.mark.parametrize(("retries", "sends"), [(None, 9), (2, 3)])
def test_the_clients_retries_count_among_ours(run, server, retries, sends):
    server.respond = lambda body: error(500, retry_after_ms=1)
    with pytest.raises(RunStoppedError):
        run(server.openai(max_retries=2), budget=Budget(calls=60, retries=retries))
    assert len(server.requests) == sends


@held_or_wrapped
@pytest.mark.parametrize("retrier", ["anthropic", "gemini", "with_retry"])
async def test_so_do_those_of_other_clients_and_of_with_retry(wrap, retrier):
    with ProviderServer(lambda body: refusal(500, retry_after="0.001")) as server:
        if retrier == "with_retry":
            model = server.model("openai").with_retry(stop_after_attempt=2, wait_exponential_jitter=False)
        else:
            model = server.model(retrier).model_copy(update={"max_retries": 2 if retrier == "gemini" else 1})
        with pytest.raises(RunStoppedError, match="cap of 2 retries"):
            await aevaluate({"m": wrap(model)}, EXAMPLES[:1], budget=Budget(calls=9, retries=2))
    assert len(server.requests) == 2


def test_a_key_that_an_error_quotes_is_in_no_report_and_no_file(run, server, tmp_path):
    server.respond = for_every_fifth(error(400, f"The account of {KEY} may not ask this."))
    report = run(server.openai(api_key=KEY), run_dir=tmp_path)
    assert "The account of [key] may" in " ".join(report.notes)
    server.respond = lambda body: error(401, f"Incorrect API key provided: {KEY}.")
    with pytest.raises(RunStoppedError, match="Incorrect API key") as stopped:
        run(server.openai("another", api_key=KEY), run_dir=tmp_path)
    assert KEY not in str(report) + "".join(traceback.format_exception(stopped.value))
    assert [
        path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ] == []


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
async def test_keys_are_found_in_any_client_in_its_headers_and_in_the_environment(provider, monkeypatch):
    monkeypatch.setenv("PROXY_API_KEY", KEY)
    headers = {
        "additional_headers" if provider == "gemini" else "default_headers": {"X-Auth": "Bearer gateway-7"}
    }
    quoting = refusal(401, f"No: {KEY}, gateway-7, sk-{'a1' * 20}.")
    with ProviderServer(lambda body: quoting) as server, pytest.raises(RunStoppedError) as stopped:
        await aevaluate({"m": server.model(provider, **headers)}, EXAMPLES[:1])
    printed = "".join(traceback.format_exception(stopped.value))
    assert printed.count("No: [key], [key], [key].") == printed.count("No: ") > 1


def ended_by(reason, content=None):
    return {"content": content, "finish_reason": reason}


@pytest.mark.parametrize(
    "fault",
    [
        Raw(200, '{"error": {"code": 502, "message": "Upstream error"}}'),
        Raw(200, '{"choices": []}'),
        ended_by("content_filter"),
    ],
    ids=["error", "no choices", "filtered"],
)
def test_one_200_without_an_answer_does_not_end_the_run(run, server, fault):
    server.respond = lambda body: fault if len(server.requests) == 3 else right(body)
    report = run(server.openai())
    assert report.spend.retries == 1 or any(
        "1 run of the program failed and was not scored" in n for n in report.notes
    )


@held_or_wrapped
@pytest.mark.parametrize(
    "fault", [ended_by("content_filter"), ended_by("content_filter", "Ans"), Raw(200, '{"choices": []}')]
)
def test_a_withheld_reply_is_not_a_wrong_answer(server, wrap, fault):
    server.respond = for_every_fifth(fault)
    results = evaluate({"m": wrap(server.openai())}, EXAMPLES[:10], budget=Budget(calls=10))
    assert statuses(results) == ["failed"] * 2 + ["graded"] * 8
    assert results.spend.calls == len(server.requests)


@held_or_wrapped
def test_nor_is_a_prompt_that_gemini_blocks(wrap):
    with ProviderServer(lambda body: Raw(200, '{"promptFeedback": {"blockReason": "SAFETY"}}')) as server:
        assert statuses(evaluate({"m": wrap(server.model("gemini"))}, EXAMPLES[:1])) == ["failed"]


@held_or_wrapped
@pytest.mark.parametrize("reason", ["error", "insufficient_system_resource"])
def test_a_reply_that_the_provider_broke_off_is_paid_for_and_asked_for_again(server, wrap, reason):
    replies = iter([ended_by(reason, "word " * 500), "Answer: 0"])
    server.respond = lambda body: next(replies)
    results = evaluate({"m": wrap(server.openai())}, EXAMPLES[:1])
    assert (results.rows[0].outcomes["m"].score, results.spend.retries) == (1, 1)
    assert results.spend.output_tokens > 500


@held_or_wrapped
def test_a_failure_that_the_program_swallows_is_neither_scored_nor_quoted(server, wrap):
    server.respond = lambda body: error(400, f"Not for {KEY}.")
    lenient = ModelRetryMiddleware(max_retries=0, retry_on=(Exception,), on_failure="continue")
    results = evaluate(
        {"m": create_agent(wrap(server.openai(api_key=KEY)), middleware=[lenient])}, EXAMPLES[:1]
    )
    assert statuses(results) == ["failed"]
    assert KEY not in results.model_dump_json()


def test_a_fallback_that_answers_is_scored(server):
    server.respond = lambda body: error(400)
    spare = FunctionModel(reply=lambda *_: "Answer: 0")
    for fallback in (spare, cot(spare)):
        assert statuses(evaluate({"m": server.openai().with_fallbacks([fallback])}, EXAMPLES[:1])) == [
            "graded"
        ]


def test_a_reward_whose_own_model_fails_gives_no_score(server):
    faults = itertools.chain([ended_by("content_filter"), error(503, retry_after=0)], itertools.repeat("yes"))
    server.respond = lambda body: next(faults)
    judge = server.openai().with_fallbacks([RunnableLambda(lambda _: None)])
    results = evaluate(
        {"m": FunctionModel(reply=lambda *_: "Answer: 0")},
        EXAMPLES[:2],
        reward=lambda output, example: judge.invoke(output) is not None,
        max_concurrency=1,
    )
    assert sorted((row.outcomes["m"].status, row.outcomes["m"].score) for row in results.rows) == [
        ("failed", 0),
        ("graded", 1),
    ]
