"""Dollars, from usage as the services report it."""

import base64
import json

import pytest
from genai_prices import Usage, calc_price
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI

from langchain_adareason import Budget, Example, Prices, estimate_tuning, evaluate, tune
from langchain_adareason.rewards import JudgeReward
from tests.support.providers import ProviderServer
from tests.support.server import Raw, completion
from tests.support.world import WordEmbeddings, topic_examples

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


CLAUDE_CACHED = {
    "input_tokens": 1000, "output_tokens": 0, "total_tokens": 1000,
    "input_token_details": {"cache_read": 600, "cache_creation": 300},
}  # fmt: skip


def spent_on(name, usage, budget=None):
    reply = AIMessage("4", usage_metadata=usage, response_metadata={"model_name": name})
    return evaluate({"m": GenericFakeChatModel(messages=iter([reply]))}, QUESTION, budget=budget).spend


@pytest.mark.parametrize(
    ("name", "tokens"),
    [("claude-sonnet-4-6", 535), ("claude-of-next-year", 535), ("gpt-4o", 700), ("mine", 1000)],
)
def test_prices_without_a_cache_take_the_models_known_share_for_it(name, tokens):
    budget = Budget(calls=1, prices=Prices(input=1e6, output=0))
    assert spent_on(name, CLAUDE_CACHED, budget).dollars == pytest.approx(tokens)


def test_without_any_price_a_missed_cache_still_counts_as_dearer():
    read, written = (
        spent_on("mine", CLAUDE_CACHED | {"input_token_details": {kind: 1000}})
        for kind in ("cache_read", "cache_creation")
    )
    assert written.share_of(read) == pytest.approx(12.5)


@pytest.mark.parametrize(
    ("name", "seller"),
    [
        ("anthropic/claude-sonnet-4.6", "openrouter"),
        ("deepseek/deepseek-v4-pro", "openrouter"),
        ("meta-llama/llama-3.3-70b-instruct", "openrouter"),
        ("llama-3.3-70b-versatile", "groq"),
    ],
)
def test_a_resellers_model_is_priced_through_openais_client(name, seller):
    listed = calc_price(Usage(input_tokens=1000, output_tokens=100), name, provider_id=seller)
    assert results(name).spend.dollars == pytest.approx(float(listed.total_price))


def test_a_name_that_two_sell_is_priced_by_the_address_and_a_hubs_name_not_at_all():
    def estimated(name, address):
        return estimate_tuning(ChatOpenAI(model=name, base_url=address, api_key="dummy"), QUESTION).dollars

    # An estimate sends nothing.
    groq, openrouter = (
        estimated("qwen/qwen3-32b", each)
        for each in ("https://api.groq.com/openai/v1", "https://openrouter.ai/api/v1")
    )
    assert groq > openrouter > 0
    assert results("Qwen/Qwen3-32B").spend.dollars == 0


def test_a_judge_is_priced_as_its_own_model_in_a_run_and_in_an_estimate():
    budget = Budget(calls=100, prices=Prices(input=0, output=0))
    with ProviderServer(lambda body: "Verdict: correct") as server:
        model, reward = server.openai("mine"), JudgeReward(server.openai("gpt-4o"))
        [row] = evaluate({"m": model}, QUESTION, reward=reward, budget=budget).rows
        estimate = estimate_tuning(model, QUESTION, reward=reward, budget=budget)
    judging = row.outcomes["m"].grading
    assert 1e6 * judging.dollars == pytest.approx(2.5 * judging.input_tokens + 10 * judging.output_tokens)
    assert estimate.dollars > 50 * 200 * 10 / 1e6


def encoded(data):
    return base64.b64encode(data).decode()


NOISE = encoded(bytes(600_000))
PAGES = encoded(b"<< /Type /Pages >>" + b"<< /Type /Page >>" * 3 + bytes(600_000))


@pytest.mark.parametrize(
    ("block", "tokens"),
    [
        ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{NOISE}"}}, 1000),
        ({"type": "input_image", "image_url": f"data:image/png;base64,{NOISE}"}, 1000),
        ({"image": {"format": "png", "source": {"bytes": bytes(600_000)}}}, 1000),
        ({"type": "media", "mime_type": "audio/wav", "data": NOISE}, 2000),
        ({"type": "input_audio", "input_audio": {"data": NOISE, "format": "wav"}}, 2000),
        ({"type": "file", "base64": PAGES, "mime_type": "application/pdf"}, 6000),
        (
            {
                "type": "file",
                "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PAGES}"},
            },
            6000,
        ),
        (
            {
                "type": "document",
                "source": {"type": "base64", "media_type": "application/pdf", "data": PAGES},
            },
            6000,
        ),
        ({"type": "file", "base64": encoded(b"word" * 500), "mime_type": "text/csv"}, 500),
    ],
    ids=lambda each: each if isinstance(each, int) else each.get("type"),
)
def test_pictures_and_files_are_estimated_by_what_they_show(block, tokens):
    model = GenericFakeChatModel(messages=iter(["4"]))
    program = RunnableLambda(lambda _: [HumanMessage([{"type": "text", "text": "Look."}, block])]) | model
    assert tokens < evaluate({"m": program}, QUESTION).spend.input_tokens < tokens + 20


def test_a_file_is_estimated_by_its_pages_before_a_run_too():
    file = {"type": "file", "base64": PAGES, "mime_type": "application/pdf"}

    def program(llm):
        return RunnableLambda(lambda _: [HumanMessage([{"type": "text", "text": "Look."}, file])]) | llm

    with ProviderServer() as server:
        found = estimate_tuning(server.openai(), QUESTION, program=program, change="prompt")
    assert 6000 < found.input_tokens / found.calls < 6100


def test_prices_belong_to_the_runs_own_model_in_any_role_and_to_no_other_that_the_program_holds():
    budget = Budget(calls=100, prices=Prices(input=0, output=0))
    with ProviderServer(lambda body: "Verdict: correct") as server:
        own, held = server.openai("gpt-4o-mini"), server.openai("gpt-4o")
        methods = {"own": own, "both": held | StrOutputParser() | own}
        [row] = evaluate(methods, QUESTION, reward=JudgeReward(own), budget=budget).rows
        run = tune(
            own,
            topic_examples(12),
            program=lambda llm: held | StrOutputParser() | llm,
            budget=budget,
            embeddings=WordEmbeddings(),
        )
    assert row.outcomes["own"].spend.dollars == row.outcomes["own"].grading.dollars == 0
    assert row.outcomes["both"].spend.listed_calls == 1
    assert 0 < run.report.spend.listed_calls < run.report.spend.calls
