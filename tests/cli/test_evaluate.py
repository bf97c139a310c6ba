import csv
import json
import re
import sys

import pytest

from langchain_adareason import Policy, Prompts
from langchain_adareason.cli import main
from tests.support.server import error, prompt_of
from tests.support.world import WordEmbeddings, topic_examples


def write(path, examples):
    path.write_text("\n".join(json.dumps({"question": e.question, "answer": e.answer}) for e in examples))


def respond(body):
    """Right only when asked to reason."""
    prompt = prompt_of(body)
    if "Verdict: (A)" in body["messages"][0]["content"] or not (cases := re.findall(r"Case (\d+)", prompt)):
        return "Verdict: (A)"
    return f"Answer: {cases[-1] if 'step by step' in prompt else 999}"


@pytest.fixture
def command(server, tmp_path, monkeypatch, capsys):
    """Runs `adareason evaluate data.jsonl`, and returns its exit code, output and errors."""
    server.respond = respond
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.setattr(
        "langchain_adareason.baselines.clustering.default_embeddings", lambda _: WordEmbeddings()
    )
    write(tmp_path / "data.jsonl", topic_examples(12))
    write(tmp_path / "train.jsonl", topic_examples(13, start=11))

    def run(options):
        arguments = f"adareason evaluate data.jsonl --model openai:test-model {options}"
        monkeypatch.setattr(sys, "argv", arguments.split())
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        return stopped.value.code, json.loads(out) if out and "--json" in options else out, err

    return run


def test_the_default_methods_are_ranked_on_examples_that_none_learned_from(command, server, tmp_path):
    code, out, err = command("")
    assert code == 0
    assert (
        "on these 8 examples: cot. Not clearly behind it: self_consistency. Fewest tokens among these: cot."
        in (" ".join(out.split()))
    )
    assert "get 4 examples" in err
    assert len(server.requests) == 8 * 9
    with (tmp_path / "runs/evaluate-data/rows.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["method"] for row in rows[:5]] == [
        "bare",
        "cot",
        "think_short",
        "few_shot",
        "self_consistency",
    ]
    shown = {m["content"] for body in server.requests for m in body["messages"][:-1] if m["role"] == "user"}
    assert len(shown) == 4
    assert shown.isdisjoint(row["question"] for row in rows)


def test_saved_policies_and_prompts_run_inside_the_program(command, server, tmp_path):
    Policy.fixed("Go step by step.").save(tmp_path / "run/policy")
    Prompts().save(tmp_path / "prompts.json")
    (tmp_path / "counting_app.py").write_text(
        "from langchain_core.prompts import ChatPromptTemplate\n"
        "def program(llm):\n"
        "    return ChatPromptTemplate([('system', 'Count.'), ('human', '{question}')]) | llm\n"
    )
    methods = "--method bare --method run --method prompts.json --method cot"
    code, result, _ = command(f"{methods} --program counting_app:program --json")
    assert (code, result["examples"], result["training_examples"]) == (0, 12, 0)
    accuracy = {name: each["overall"]["accuracy"]["value"] for name, each in result["methods"].items()}
    assert accuracy == {"bare": 0, "run": 1, "prompts.json": 1, "cot": 1}
    assert result["comparisons"]["run"]["verdict"] == "improved"
    assert {body["messages"][0]["content"] for body in server.requests} == {"Count."}
    assert not any("Answer:" in prompt_of(body) for body in server.requests)


def test_one_cap_covers_learning_and_evaluating_across_restarts(command, server):
    options = "--train-data train.jsonl --method auto_cot --method best_action --method adv_icl --json"
    code, first, err = command(f"{options} --max-calls 60")
    assert (code, first["training_examples"]) == (0, 12)
    assert "questions of DATA: 1 example." in err
    assert first["spend"]["calls"] == len(server.requests) == 60
    learning = {name: each["learning"]["calls"] for name, each in first["methods"].items()}
    assert (learning["auto_cot"], learning["best_action"]) == (8, 10)
    assert 0 < learning["adv_icl"] <= 10
    assert first["notes"][0].startswith("The budget covered")

    code, second, _ = command(f"{options} --max-calls 500")
    assert (code, second["examples"]) == (0, 12)
    assert second["spend"]["calls"] == len(server.requests) == sum(learning.values()) + 36


def test_a_stopped_learner_goes_on_after_another_method_was_tried(command, server):
    server.respond = lambda body: error(401) if len(server.requests) == 4 else respond(body)
    options = "--train-data train.jsonl --max-calls 12 --max-concurrency 1 --json"
    code, _, err = command(f"{options} --method best_action")
    assert code == 1
    assert "Run the same command again" in err
    _, result, _ = command(f"{options} --method bare")
    assert (result["spend"]["calls"], result["examples"], len(server.requests)) == (12, 12, 4 + 12)
    _, result, _ = command(f"{options} --method best_action")
    assert (result["spend"]["calls"], len(server.requests)) == (12, 12 + 12 + 1)


def test_a_changed_method_is_measured_as_it_now_is(command):
    results = [command(f"--method self_consistency --samples {n} --out run --json")[1] for n in (1, 2)]
    assert [result["methods"]["self_consistency"]["overall"]["calls"] for result in results] == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method best_action --method cott", "Unknown method 'cott'"),
        ("--method best_action --train-data data.jsonl", "none to learn from"),
        ("--method best_action --reward kind", "Unknown reward"),
        ("--method best_action --max-calls 1", "too small"),
        ("--method best_action --max-calls 10 --train-calls 11", "Raise --max-calls"),
        ("--program counting_agent:program", "--allow-tools"),
    ],
)
def test_mistakes_cost_nothing(command, server, tmp_path, options, message):
    (tmp_path / "counting_agent.py").write_text(
        "from langchain.agents import create_agent\n"
        "def send() -> str:\n    'Send it.'\n"
        "def program(llm):\n    return create_agent(llm, [send])\n"
    )
    code, _, err = command(options)
    assert (code, server.requests) == (2, [])
    assert message in err


def test_a_dry_run_calls_no_model_and_foretells_the_calls(command, server, tmp_path):
    methods = "--method cot --method few_shot --method best_of_n --method self_consistency --samples 3"
    _, forecast, _ = command(f"{methods} --prices 1 2 --dry-run --json")
    assert (server.requests, (tmp_path / "runs").exists()) == ([], False)
    assert forecast["dollars"] == pytest.approx(
        (forecast["input_tokens"] + 2 * forecast["output_tokens"]) / 1e6
    )
    command(methods)
    assert forecast["calls"] == len(server.requests) == 8 * 11


def test_a_dry_run_counts_shown_examples_and_learning_and_says_what_the_cap_leaves_out(command):
    cot, shown = (
        command(f"--method {name} --train-data train.jsonl --dry-run --json")[1]
        for name in ("cot", "few_shot")
    )
    assert shown["input_tokens"] > 3 * cot["input_tokens"]
    _, capped, _ = command("--method tree_of_thought --method best_action --max-calls 200 --dry-run --json")
    assert (capped["calls"], capped["warnings"]) == (
        100 + 5 * 20,
        ["The budget covers about 5 of the 8 examples."],
    )


def test_a_cap_that_leaves_nothing_to_compare_on_is_refused_before_any_call(command, server):
    code, _, err = command("--method bare --method best_action --train-calls 60 --max-calls 60")
    assert (code, server.requests) == (2, [])
    assert "Raise --max-calls to 76" in err


def test_the_advised_cap_covers_every_example_although_learning_grows_with_it(command):
    methods = "--method tree_of_thought --method best_action --method auto_cot"
    [advised] = re.findall(r"--max-calls to (\d+)", command(f"{methods} --max-calls 20")[2])
    assert command(f"{methods} --max-calls {advised} --dry-run --json")[1]["warnings"] == []


def test_auto_cot_is_allowed_no_more_than_it_can_use(command):
    options = "--train-data train.jsonl --method auto_cot --train-calls 400 --max-calls 30 --json"
    assert command(f"{options} --dry-run")[1]["calls"] == 12 + 12
    assert command(options)[1]["notes"] == ["auto_cot: it has demonstrations for 8 of its 8 clusters."]


@pytest.mark.slow
def test_the_notes_say_what_was_learned_and_that_a_higher_cap_does_not_learn_it_anew(
    command, server, tmp_path
):
    options = "--train-data train.jsonl --method cot --method best_action --method adv_icl --json"
    chosen, changed = command(f"{options} --train-calls 60")[1]["notes"]
    assert re.fullmatch(r"best_action: it chose '.*step.*'\.", chosen)
    assert re.fullmatch(r"adv_icl: none of its \d+ proposals changed the first prompt\.", changed)
    paid = len(server.requests)
    notes = command(f"{options} --max-calls 3000")[1]["notes"]
    assert "best_action keeps the 60 calls that it began with. --train-calls sets others." in notes
    assert len(server.requests) == paid
    page = (tmp_path / "runs/evaluate-data/report.html").read_text()
    assert page.index("Most accurate on these 12 examples: cot.") < page.index("best_action against cot")


def test_the_best_action_that_was_saved_is_served_as_it_was_evaluated(command, server):
    command("--train-data train.jsonl --method best_action --train-calls 60 --out first")
    evaluated = sorted(json.dumps(body) for body in server.requests[-12:])
    server.requests.clear()
    assert command("--method first/best_action --out second")[0] == 0
    assert sorted(json.dumps(body) for body in server.requests) == evaluated
    assert Policy.load("first/best_action").chooser.space.size == 1


def test_adding_the_first_method_that_learns_pays_for_no_other_again(command, server):
    command("--method bare")
    _, result, _ = command("--method bare --method few_shot --json")
    assert (result["examples"], result["spend"]["reused_calls"], len(server.requests)) == (8, 8, 12 + 8)


def test_a_bad_verdict_can_fail_ci(command, server):
    code, out, err = command("--method cot --method bare --fail-on worse --json")
    assert (code, out["comparisons"]["bare"]["verdict"]) == (3, "worse")
    assert "the verdict on bare against cot is worse" in err
    assert command("--method cot --method bare")[0] == 0
    assert command("--method bare --method cot --fail-on worse")[0] == 0
    assert command("--method bare --method think_short --fail-on worse --fail-on no_evidence")[0] == 3
    server.requests.clear()
    for mistake in ("--method few_shot --fail-on worse", "--fail-on bad"):
        code, _, err = command(mistake)
        assert (code, "--fail-on" in err, server.requests) == (2, True, [])
