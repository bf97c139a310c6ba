"""Dollars, from usage as the services report it."""

import json

import pytest

from langchain_adareason import Budget, Example, Prices, estimate_tuning, evaluate
from tests.support.providers import ProviderServer
from tests.support.server import Raw, completion

QUESTION = [Example(question="What is 2 + 2?", answer="4")]
OWN = Prices(input=10, output=100, cache_read=1, cache_creation=20, reasoning=50)
CACHED = {
    "prompt_tokens_details": {"cached_tokens": 800},
    "completion_tokens_details": {"reasoning_tokens": 60},
}


def results(name, budget=None, tier=None, **usage):
    def respond(body):
        counts = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100, **usage}
        reply = json.loads(completion(body, "Answer: 4").body)
        return Raw(200, json.dumps({**reply, "usage": counts, "service_tier": tier}))

    with ProviderServer(respond) as server:
        return evaluate({"m": server.openai(name)}, QUESTION, budget=budget)


@pytest.mark.parametrize("tier", [None, "flex", "priority"])
def test_cached_and_reasoning_tokens_have_their_own_prices(tier):
    spend = results("gpt-5", Budget(calls=1, prices=OWN), tier, **CACHED).spend
    assert (spend.cached_tokens, spend.reasoning_tokens, spend.listed_calls) == (800, 60, 0)
    assert 1e6 * spend.dollars == pytest.approx(200 * 10 + 800 * 1 + 40 * 100 + 60 * 50)


def test_reasoning_that_is_only_in_the_total_is_output():
    assert results("mine", total_tokens=1600).spend.output_tokens == 600


def test_a_known_model_is_priced_by_the_list_and_the_report_says_so():
    found = results("gpt-4o-2024-08-06", **CACHED)
    assert 1e6 * found.spend.dollars == pytest.approx(200 * 2.5 + 800 * 1.25 + 100 * 10)
    assert any("genai-prices" in note for note in found.notes)
    assert results("mine").spend.dollars == 0


def test_a_models_own_prices_win_over_the_list_and_the_general_ones():
    budget = Budget(calls=1, prices=OWN, prices_by_model={"gpt-4o": Prices(input=1, output=2)})
    found = results("gpt-4o-2024-08-06", budget)
    assert 1e6 * found.spend.dollars == pytest.approx(1200)
    assert not any("genai-prices" in note for note in found.notes)


def test_claudes_cache_writes_are_counted_once():
    usage = {
        "input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 500,
        "cache_creation": {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 300},
    }  # fmt: skip
    reply = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-6",
        "usage": usage,
    }
    reply |= {"content": [{"type": "text", "text": "4"}], "stop_reason": "end_turn"}
    with ProviderServer(lambda body: Raw(200, json.dumps(reply))) as server:
        own, listed = (
            1e6 * evaluate({"m": server.model("anthropic")}, QUESTION, budget=budget).spend.dollars
            for budget in (Budget(calls=1, prices=OWN), None)
        )
    assert own == pytest.approx(100 * 10 + 500 * 20 + 10 * 100)
    assert listed == pytest.approx(100 * 3 + 200 * 3.75 + 300 * 6 + 10 * 15)


def test_an_estimate_uses_the_list_but_not_for_a_model_of_ones_own():
    with ProviderServer() as server:
        hosted, own = (
            estimate_tuning(server.model(each, "gpt-oss-20b"), QUESTION) for each in ("openai", "ollama")
        )
    assert hosted.dollars > 0
    assert own.dollars is None


def test_prices_are_stored_as_earlier_releases_read_them():
    assert Prices(input=1, output=2).model_dump() == {"input": 1, "output": 2}
