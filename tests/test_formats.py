"""What a release stored opens in every later one. Never regenerate a fixture: add one for a new format."""

import shutil
from pathlib import Path

import pytest

from langchain_adareason import ActionSpace, Policy, Prompts
from tests.support.runs import CALLS, responder, run
from tests.support.world import WordEmbeddings, method_in, topic_examples

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"
PAID_BEFORE_THE_STOP = 40


@pytest.mark.parametrize("name", ["policy", "reinforce-policy"])
def test_a_policy_chooses_as_it_did(name):
    policy = Policy.load(FIXTURES / name, embeddings=WordEmbeddings())
    prompts = [policy.choose(example.text).prompt(example.text) for example in topic_examples(6, start=100)]
    assert [method_in(prompt) for prompt in prompts] == [1, 2] * 3


def test_prompts_send_what_they_did():
    prompts = Prompts.load(FIXTURES / "prompts.json")
    *shown, question = prompts.to_chat_prompt().invoke({"question": "Why?"}).to_messages()
    assert (len(shown), prompts.strategy) == (10, "best_of_n")
    assert question.text.startswith("Why?\n\nReason with care")
    assert {proposal.status for proposal in prompts.history} >= {"kept", "dropped"}


def test_an_action_space_is_whole():
    assert ActionSpace.load(FIXTURES / "space.json").size == 13


@pytest.mark.parametrize("optimiser", ["train", "optimize"])
def test_a_half_finished_run_is_resumed_and_pays_for_nothing_twice(optimiser, server, tmp_path):
    shutil.unpack_archive(FIXTURES / f"{optimiser}-run.zip", tmp_path)
    server.respond = responder(optimiser)
    report = run(optimiser, server.url, tmp_path).report
    assert PAID_BEFORE_THE_STOP + len(server.requests) == report.spend.calls <= CALLS
    assert report.verdict != "not_measured"
