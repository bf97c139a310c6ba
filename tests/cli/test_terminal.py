"""No text from a reply, a question or a file can steer a terminal."""

import json
import traceback
from pathlib import Path

import pytest

from langchain_adareason import Budget, Policy, evaluate, train_policy
from langchain_adareason.errors import RunStoppedError
from tests.support.helpdesk import desk, tickets, tuned
from tests.support.server import error, prompt_of
from tests.support.world import WordEmbeddings, strategy_space, topic_examples

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STEERING = "\x1b]0;title\x07\x1b[2J\x9b2J\x0e"
MODEL = ["--model", "openai:test-model"]


def assert_harmless(printed):
    assert "0;title" in printed
    assert not set(printed) & set("\x1b\x07\x9b\x0e")


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_question_and_a_saved_policy(adareason, options):
    Policy.fixed("Be brief.").save("plain")
    Policy.fixed(STEERING).save("steering")
    assert_harmless(adareason("inspect", "plain", f"Why {STEERING}?", *options))
    assert_harmless(adareason("inspect", "steering", "Why?", *options))


def test_a_data_files_rows(adareason, server):
    rows = [
        {"question": each.question + STEERING, "answer": each.answer, "id": each.id + STEERING, "task": task}
        for each, task in zip(topic_examples(10), [STEERING, "plain"] * 5, strict=True)
    ]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    server.respond = lambda body: error(400, STEERING) if "Case 3:" in prompt_of(body) else STEERING
    assert_harmless(adareason("evaluate", "rows.jsonl", *MODEL, "--method", "bare", "--method", "cot"))


@pytest.mark.slow
def test_a_printed_report(server):
    server.respond = lambda body: error(400, STEERING) if "Case 3:" in prompt_of(body) else "Answer: 1"
    model, examples = server.openai(), topic_examples(10)
    options = {"space": strategy_space(2), "embeddings": WordEmbeddings(), "budget": Budget(calls=40)}
    assert_harmless(str(evaluate({STEERING: model}, examples)))
    assert_harmless(str(train_policy(model, examples, **options).report))
    report = tuned(desk(), tickets(20), budget=Budget(calls=60)).report
    assert_harmless(str(report.model_copy(update={"notes": [STEERING]})))


def test_a_traceback(server):
    server.respond = lambda body: error(401, STEERING)
    with pytest.raises(RunStoppedError) as stopped:
        evaluate({"m": server.openai()}, topic_examples(1))
    assert_harmless("".join(traceback.format_exception(stopped.value)))
