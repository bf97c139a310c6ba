import json
import subprocess
import sys
from pathlib import Path

import pytest

from langchain_adareason import Prompts
from tests.support.runs import responder
from tests.support.server import error, prompt_of

pytestmark = pytest.mark.slow

MODEL = ["--model", "openai:test-model"]


def after_the_example(text):
    return [line for line in text.splitlines() if not line.startswith(("Examples in ", "  "))]


def test_train_then_inspect_then_ask(adareason, server):
    server.respond = responder("train")
    train = [
        "train",
        "data.csv",
        *MODEL,
        "--max-calls",
        "160",
        "--max-concurrency",
        "4",
        "--space",
        "space.json",
    ]
    report = json.loads(adareason(*train, "--out", "run", "--json"))
    assert (report["verdict"], report["spend"]["calls"], len(server.requests)) == ("improved", 160, 160)
    assert adareason(*train, "--out", "run").startswith("Improved.")
    assert len(server.requests) == 160

    assert "method-1" in adareason("inspect", "run")
    question = "Case 900: count the orchard [bold]apples[/] pears trees plums?"
    shown = json.loads(adareason("inspect", "run", question, "--json"))["prompt"]
    assert shown in adareason("inspect", "run", question)
    server.respond = lambda body: "[/red] :smile: {x}"
    assert adareason("ask", "run", question, *MODEL) == "[/red] :smile: {x}\n"
    assert prompt_of(server.requests[-1]) == shown == f"{question}\n\nUse method-1."


def test_a_reply_cannot_steer_the_terminal_or_break_the_output(adareason, server):
    Prompts().save("prompts.json")
    server.respond = lambda body: "\x1b[2J\x9b2J\x1b]0;title half \ud83d"
    printed = adareason("ask", "prompts.json", "Why?", *MODEL)
    assert printed == "?[2J?2J?]0;title half ?\n"


def test_optimize_inside_a_program_with_a_reward_of_ones_own(adareason, server):
    # No other test may use this name: an imported module outlives its folder.
    Path("graded.py").write_text(
        "from langchain_core.prompts import ChatPromptTemplate\n"
        "program = lambda llm: ChatPromptTemplate([('system', 'Mine.'), ('human', '{q}')]) | llm\n"
        "reward = lambda output, example: output.endswith(' ' + example.answer)\n"
    )
    server.respond = responder("optimize")
    output = adareason(
        "optimize", "data.csv", *MODEL, "--program", "graded:program", "--reward", "graded:reward"
    )
    assert "valid" in output
    assert server.requests[0]["messages"][0]["content"] == "Mine."
    assert (
        "Watch the units"
        in json.loads(adareason("inspect", "runs/optimize-data", "--json"))["messages"][-1]["content"]
    )
    assert "Answer: " in adareason("ask", "runs/optimize-data", "Case 5: how many?", *MODEL)


@pytest.mark.parametrize("command", ["tune", "train", "optimize"])
def test_a_dry_run_calls_no_model_and_writes_nothing(adareason, server, command):
    estimate = json.loads(adareason(command, "data.csv", *MODEL, "--dry-run", "--prices", "1", "2", "--json"))
    assert (estimate["calls"], estimate["dollars"] > 0, server.requests) == (400, True, [])
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "missing.csv"], "missing.csv"),
        (["train", "data.csv", "--answer", "label"], "label"),
        (["train", "data.csv", "--model", "nowhere:x"], "Cannot set up the model"),
        (["train", "data.csv", "--program", "no_such:thing"], "Cannot import no_such:thing"),
        (["train", "data.csv", "--max-dollars", "1"], "--prices"),
        (["train", "data.csv", "--space", "none.json"], "action space"),
        (["optimize", "data.csv", "--rounds", "0"], "rounds"),
        (["inspect", "nothing"], "Cannot open the policy"),
    ],
)
def test_a_mistake_gets_one_line(adareason, arguments, message):
    [line] = after_the_example(adareason(*arguments, code=2))
    assert line.startswith("Error: ")
    assert message in line


def test_a_bad_key_gets_one_line_that_says_how_to_go_on(adareason, server):
    server.respond = lambda body: error(401, "Incorrect API key")
    [line] = after_the_example(adareason("optimize", "data.csv", *MODEL, code=1))
    assert "Incorrect API key" in line
    assert line.endswith("Run the same command again to resume.")


@pytest.mark.parametrize(("method", "key"), [("adareasoner", "methods"), ("adv-cot", "history")])
def test_the_demos_run_from_start_to_end(adareason, server, method, key):
    server.respond = lambda body: "Answer: 9"
    result = json.loads(adareason("demo", method, *MODEL, "--json"))
    assert (result["answer"], key in result) == ("Answer: 9", True)


def test_the_installed_command_trains_on_a_real_local_model(tmp_path):
    rows = [f"Is {n} more than 6?,{'yes' if n > 6 else 'no'}" for n in range(12)]
    (tmp_path / "data.csv").write_text("\n".join(["question,answer", *rows]))
    model = ["--model", "local:HuggingFaceTB/SmolLM2-135M-Instruct", "--reply-tokens", "6"]
    command = [
        Path(sys.executable).with_name("adareason"),
        "train",
        "data.csv",
        *model,
        "--max-calls",
        "12",
        "--json",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    spend = json.loads(done.stdout)["spend"]
    assert (spend["calls"], spend["estimated_calls"], 0 < spend["output_tokens"] <= 72) == (12, 0, True)
    assert after_the_example(done.stderr)[0].startswith("Warning: The budget is too small")
