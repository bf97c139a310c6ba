"""The errors that each real client raises, and what a run makes of them."""

import json
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from langchain_adareason import Budget, train_policy
from langchain_adareason.errors import RunStoppedError
from langchain_adareason.models.faults import Fault, classify, retry_after
from tests.support.providers import ProviderServer, Sum, ask, refusal
from tests.support.server import Raw, prompt_of
from tests.support.world import WordEmbeddings, answer_with, strategy_space, topic_examples

OVERFLOWS = {
    "openai": "This model's maximum context length is 8192 tokens.",
    "responses": "Your input exceeds the context window of this model.",
    "anthropic": "prompt is too long: 210000 tokens > 200000 maximum",
    "ollama": "the input length exceeds the context length",
    "gemini": "The input token count exceeds the maximum number of tokens allowed.",
    "bedrock": "Input is too long for requested model.",
    "hf": "`inputs` tokens + `max_new_tokens` must be <= 4096.",
}


@pytest.fixture
def server():
    with ProviderServer() as running:
        yield running


async def raised(server, model, response, way="invoke"):
    server.respond = lambda body: response
    with pytest.raises(Exception) as caught:  # noqa: PT011
        await ask(model, way)
    return caught.value


@pytest.mark.parametrize("provider", OVERFLOWS)
async def test_each_clients_errors(server, provider):
    model = server.model(provider)
    cases = {
        "429": (refusal(429, "Slow down.", retry_after="7"), Fault.TRANSIENT, 7),
        "500": (refusal(500, "Oops."), Fault.TRANSIENT, None),
        "401": (refusal(401, "Who are you?"), Fault.FATAL, None),
        "overflow": (refusal(400, OVERFLOWS[provider]), Fault.REJECTED, None),
        "dropped": (Raw(0), Fault.TRANSIENT, None),
    }
    for way in ("invoke", "ainvoke"):
        errors = {name: await raised(server, model, case[0], way) for name, case in cases.items()}
        found = {name: (classify(error), retry_after(error)) for name, error in errors.items()}
        assert found == {name: case[1:] for name, case in cases.items()}


@pytest.mark.parametrize("provider", OVERFLOWS)
def test_a_time_out_is_transient(server, provider):
    over = threading.Event()
    server.respond = lambda body: over.wait() and Raw(0)
    try:
        with pytest.raises(Exception, match=r"(?i)time") as caught:
            server.model(provider, timeout=0.05).invoke("Hi")
    finally:
        over.set()
    assert classify(caught.value) is Fault.TRANSIENT


@pytest.mark.parametrize(
    ("provider", "status", "message"),
    [
        ("gemini", 400, "API key not valid. Please pass a valid API key."),
        ("anthropic", 400, "Your credit balance is too low to access the Anthropic API."),
        ("openai", 429, "You exceeded your current quota: insufficient_quota"),
    ],
)
async def test_a_problem_with_the_account_is_fatal_whatever_its_status(server, provider, status, message):
    assert classify(await raised(server, server.model(provider), refusal(status, message))) is Fault.FATAL


def sent_as(status, headers=None, **fields):
    return Raw(status, json.dumps({"error": {"message": "Something went wrong.", **fields}}), headers or {})


FLAGGED = {"reasons": ["harassment"], "flagged_input": "..."}
TOO_LARGE = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000."
BAD_KEY = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}]


@pytest.mark.parametrize(
    ("provider", "response", "fault"),
    [
        ("openai", sent_as(498, code="capacity_exceeded"), Fault.TRANSIENT),
        ("openai", sent_as(402, {"retry-after": "1"}, code=402), Fault.TRANSIENT),
        ("openai", sent_as(402, code=402), Fault.FATAL),
        ("openai", sent_as(403, code=403, metadata=FLAGGED), Fault.REJECTED),
        ("openai", sent_as(403, code=403), Fault.FATAL),
        ("openai", sent_as(429, message=TOO_LARGE, code="rate_limit_exceeded"), Fault.REJECTED),
        ("openai", sent_as(429, code="rate_limit_exceeded"), Fault.TRANSIENT),
        ("openai", sent_as(429, code="insufficient_quota"), Fault.FATAL),
        ("gemini", sent_as(400, code=400, details=BAD_KEY), Fault.FATAL),
        (
            "openai",
            sent_as(400, message="Flagged: 'Help, API key not valid, insufficient_quota'"),
            Fault.REJECTED,
        ),
        ("responses", sent_as(200, code="server_error"), Fault.TRANSIENT),
    ],
)
async def test_a_fault_is_judged_by_its_code_body_and_headers(server, provider, response, fault):
    assert classify(await raised(server, server.model(provider), response)) is fault


@pytest.mark.parametrize(
    ("code", "fault"), [(502, Fault.TRANSIENT), (400, Fault.REJECTED), (401, Fault.FATAL)]
)
async def test_an_error_inside_a_200_is_judged_by_its_own_code(server, code, fault):
    model, whole = server.model("compatible"), sent_as(200, code=code)
    event = Raw(200, f"data: {whole.body}\n\n", {"content-type": "text/event-stream"})
    assert classify(await raised(server, model, whole)) is fault
    assert classify(await raised(server, model.with_structured_output(Sum), whole, "ainvoke")) is fault
    assert classify(await raised(server, model, event, "stream")) is fault


async def test_an_overloaded_claude_in_a_stream_is_transient(server):
    body = json.dumps({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    event = Raw(200, f"event: error\ndata: {body}\n\n", {"content-type": "text/event-stream"})
    assert classify(await raised(server, server.model("anthropic"), event, "stream")) is Fault.TRANSIENT


@pytest.mark.parametrize("body", ['{"choices": []}', '{"choices": null}', "{}", '{"choi'])
async def test_a_200_without_a_reply_fails_only_its_request(server, body):
    model = server.model("compatible")
    assert classify(await raised(server, model, Raw(200, body))) is Fault.REJECTED
    assert (
        classify(await raised(server, model.with_structured_output(Sum), Raw(200, body), "ainvoke"))
        is Fault.REJECTED
    )


async def test_other_ways_to_name_a_wait(server):
    date = format_datetime(datetime.now(UTC) + timedelta(days=1))
    model = server.model("openai")
    assert 80_000 < retry_after(await raised(server, model, refusal(429, retry_after=date))) <= 86_400
    assert retry_after(await raised(server, model, refusal(429, retry_after="soon"))) is None
    both = sent_as(429, {"retry-after-ms": "250", "retry-after": "1"})
    assert retry_after(await raised(server, model, both)) == 0.25
    in_body = Raw(429, '{"error": {"code": 429, "details": [{"retryDelay": "12s"}]}}')
    assert retry_after(await raised(server, server.model("gemini"), in_body)) == 12


@pytest.mark.parametrize("reply", ['{"total": "many"}', {"content": '{"to', "finish_reason": "length"}])
async def test_a_reply_that_fits_no_schema_is_not_the_providers_fault(server, reply):
    model = server.model("openai").with_structured_output(Sum)
    assert classify(await raised(server, model, reply)) is Fault.UNPARSABLE


def train(model):
    options = {"space": strategy_space(2), "embeddings": WordEmbeddings(), "max_concurrency": 1}
    return train_policy(model, topic_examples(12), budget=Budget(calls=40), **options)


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["anthropic", "ollama"])
def test_training_gives_the_same_result_through_rate_limits(server, provider):
    def healthy(body):
        return answer_with(0.5, prompt_of(body))

    server.respond = healthy
    clean = train(server.model(provider)).report
    calls = len(server.requests)
    limited = {calls + 3, calls + 4}
    server.respond = lambda body: (
        refusal(429, retry_after="0") if len(server.requests) in limited else healthy(body)
    )
    faulty = train(server.model(provider)).report
    assert len(server.requests) == 2 * calls + 2
    assert (faulty.verdict, faulty.spend.calls, faulty.spend.retries) == (clean.verdict, clean.spend.calls, 2)


@pytest.mark.parametrize(("provider", "status"), [("bedrock", 401), ("gemini", 400)])
def test_training_stops_at_once_on_a_bad_key(server, provider, status):
    server.respond = lambda body: refusal(status, "API key not valid." if status == 400 else "Who are you?")
    with pytest.raises(RunStoppedError):
        train(server.model(provider))
    assert len(server.requests) == 1
