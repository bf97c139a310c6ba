"""Nothing that was paid for is lost, with either optimiser."""

import itertools
import json
import os
import random
import resource
import signal
import threading
import time
from contextlib import contextmanager
from functools import cache

import pytest

from langchain_adareason import Budget, Policy, Prompts
from langchain_adareason.errors import RunInterrupted, RunStoppedError, UsageError
from tests.support.runs import CALLS, CONCURRENCY, responder, result_of, run, start
from tests.support.server import LoopbackServer, Raw, error, prompt_of

pytestmark = pytest.mark.slow


@pytest.fixture(params=["train", "optimize"])
def optimiser(request, server):
    server.respond = responder(request.param)
    return request.param


@cache
def clean_run(optimiser):
    with LoopbackServer(responder(optimiser)) as server:
        return result_of(run(optimiser, server.url)), len(server.requests)


def at_request(server, number, act):
    """Have `act` answer that request, and the usual responder all others, or this one if `act` gives nothing."""
    respond, count = server.respond, itertools.count(1)
    server.respond = lambda body: (next(count) == number and act()) or respond(body)


@contextmanager
def files_limited_to(size):
    """Writes past this size fail as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_after_real_kills_at_most_the_calls_in_flight_are_paid_for_again(optimiser, server, tmp_path):
    expected, requests = clean_run(optimiser)
    kills = (1, 30, 45)
    for number in kills:
        process = start(optimiser, server.url, tmp_path)
        server.respond = responder(optimiser)
        at_request(server, number, process.kill)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    finished = run(optimiser, server.url, tmp_path)
    spend = finished.report.spend
    assert result_of(finished) == expected
    assert len(kills) <= len(server.requests) - requests <= spend.lost_calls <= len(kills) * CONCURRENCY
    assert spend.calls <= CALLS

    server.requests.clear()
    assert result_of(run(optimiser, server.url, tmp_path, max_concurrency=9)) == expected
    assert server.requests == []


def test_ctrl_c_leaves_the_best_so_far_and_loses_no_call(optimiser, server, tmp_path, request):
    # A shell starts its background jobs with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    expected, requests = clean_run(optimiser)
    at_request(server, 50, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(RunInterrupted) as interrupted:
        run(optimiser, server.url, tmp_path)
    saved = (Policy if optimiser == "train" else Prompts).load(tmp_path)
    assert type(interrupted.value.best) is type(saved)
    assert len(server.requests) < requests
    assert result_of(run(optimiser, server.url, tmp_path)) == expected
    assert len(server.requests) == requests


def test_a_second_process_on_the_same_run_is_refused(server, tmp_path):
    has_begun, may_go_on = threading.Event(), threading.Event()
    server.respond = lambda body: (has_begun.set(), may_go_on.wait(60), error(401))[-1]
    process = start("train", server.url, tmp_path)
    assert has_begun.wait(60)
    for optimiser in ("train", "optimize"):
        with pytest.raises(UsageError, match="Another process"):
            run(optimiser, server.url, tmp_path)
    may_go_on.set()
    process.communicate()


def test_a_full_disk_stops_the_run_and_spoils_nothing(optimiser, server, tmp_path):
    expected, requests = clean_run(optimiser)
    with pytest.raises(RunStoppedError, match="could not be written"), files_limited_to(400_000):
        run(optimiser, server.url, tmp_path)
    finished = run(optimiser, server.url, tmp_path)
    assert result_of(finished) == expected
    assert len(server.requests) <= requests + CONCURRENCY

    target = tmp_path / ("policy" if optimiser == "train" else "prompts.json")
    other = Policy.fixed("Be brief. " * 99) if optimiser == "train" else Prompts()
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(UsageError, match="Cannot save"), files_limited_to(100):
        other.save(target)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_with_a_fifth_of_requests_failing_the_result_is_that_of_a_clean_run(optimiser, server):
    expected, requests = clean_run(optimiser)
    respond, rng = server.respond, random.Random(0)
    faults = [error(429, retry_after=0)] * 6 + [error(503, retry_after=0), error(500), Raw(0)]
    server.respond = lambda body: rng.choice(faults) if rng.random() < 0.2 else respond(body)
    finished = run(optimiser, server.url)
    assert result_of(finished) == expected
    assert finished.report.spend.retries == len(server.requests) - requests > 10


def test_a_time_out_is_retried(server):
    server.respond = responder("train")
    at_request(server, 3, lambda: time.sleep(2))
    finished = run("train", server.url, timeout=1)
    assert result_of(finished) == clean_run("train")[0]
    assert finished.report.spend.retries >= 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (error(429, retry_after=0), "RateLimit"),
        (error(401, "Bad key"), "Bad key"),
        (error(400, "Nothing passes"), "examples failed.*Nothing passes"),
    ],
)
def test_a_lasting_fault_is_a_resumable_stop_that_scores_nothing(optimiser, server, tmp_path, fault, message):
    server.respond = lambda body: fault
    with pytest.raises(RunStoppedError, match=message):
        run(optimiser, server.url, tmp_path)
    assert len(server.requests) <= (CONCURRENCY if fault.status == 401 else 8 * CONCURRENCY)
    server.respond = responder(optimiser)
    assert result_of(run(optimiser, server.url, tmp_path)) == clean_run(optimiser)[0]


def test_retries_have_a_cap_of_their_own_which_can_be_raised(optimiser, server, tmp_path):
    respond, count = server.respond, itertools.count()
    server.respond = lambda body: error(429, retry_after=0) if next(count) % 3 == 0 else respond(body)
    with pytest.raises(RunStoppedError, match="cap of 5 retries"):
        run(optimiser, server.url, tmp_path, budget=Budget(calls=CALLS, retries=5))
    finished = run(optimiser, server.url, tmp_path, budget=Budget(calls=CALLS, retries=500))
    assert result_of(finished) == clean_run(optimiser)[0]


def test_examples_that_overflow_or_are_refused_do_not_end_the_run(optimiser, server, tmp_path):
    def respond(body, usual=server.respond):
        if any(f"Case {n}:" in prompt_of(body) for n in range(0, 40, 8)):
            return error(400, "This model's maximum context length is 10 tokens.", "context_length_exceeded")
        return error(400, "Flagged.", "content_filter") if "Case 3:" in prompt_of(body) else usual(body)

    server.respond = respond
    report = run(optimiser, server.url, tmp_path).report
    assert any("failed and were not scored" in note for note in report.notes)
    assert report.spend.calls == len(server.requests)
    assert json.loads((tmp_path / "report.json").read_text())["notes"] == report.notes
    server.requests.clear()
    run(optimiser, server.url, tmp_path)
    assert server.requests == []
