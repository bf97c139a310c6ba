"""A run's folder gives back what was paid for, and never a result that no longer holds."""

import contextlib
import json
import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from pydantic import ValidationError

import langchain_adareason
from langchain_adareason import (
    ActionSpace,
    AdaReasonerMiddleware,
    Budget,
    Example,
    Policy,
    Prompts,
    create_adv_cot_graph,
    estimate_training,
    evaluate,
)
from langchain_adareason.errors import AdaReasonError, RunStoppedError, UsageError
from langchain_adareason.rewards import Grade, Reward
from tests.support.desk import CAPS, ROWS, WRONG, Desk, chain, evaluated, inputs, is_right, run
from tests.support.server import error, prompt_of, tool_call
from tests.support.stored_runs import command_line, digest, respond, write_rows
from tests.support.world import WordEmbeddings, topic_examples

FUNCTIONS = ["tune", "train", "optimize", "evaluate"]
KINDS = [*FUNCTIONS, "evaluate-raw"]
HALF_AN_EMOJI = "\ud83d"
pytestmark = pytest.mark.slow


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture(scope="module")
def earlier_runs():
    return {}


@pytest.fixture
def finish(earlier_runs, tmp_path_factory, tmp_path):
    """Puts a finished run in `tmp_path`. Each one is made once, and then copied."""

    def finished(kind, base="plain"):
        if (kind, base) not in earlier_runs:
            folder = tmp_path_factory.mktemp("finished")
            earlier_runs[kind, base] = folder, Desk().run(kind, folder, **BASES[base](kind))
        folder, first = earlier_runs[kind, base]
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
        return first

    return finished


def stop(desk, after, kind, folder, **options):
    """Ends a run with a 401, and returns what it had paid for."""
    desk.credit = after
    with pytest.raises(RunStoppedError):
        desk.run(kind, folder, **options)
    desk.credit = float("inf")
    return desk.paid


def shuffled(rows):
    return random.Random(1).sample(rows, len(rows))


def by_lambda(offset):
    return lambda output, example: is_right(output, example, offset)


def by_name(offset):
    def grade(output, example):
        return is_right(output, example, offset)

    return grade


def by_class(*, is_mended):
    class Checker(Reward):
        def grade(self, output, example):
            return Grade(score=is_right(output, example))

    def mended(self, output, example):
        return Grade(score=is_right(output, example, 1))

    Checker.grade = mended if is_mended else Checker.grade
    return Checker()


def two_steps(kind, second):
    return {"program": chain(second=second), "calls": 2 * CAPS[kind]}


def misread(text):
    return re.sub(r"\d+", "9999", text)


BASES = {
    "plain": lambda kind: {},
    "two steps": lambda kind: two_steps(kind, "Check it."),
    "partial reward": lambda kind: {"reward": partial(is_right, offset=0)},
    "lambda reward": lambda kind: {"reward": by_lambda(0)},
    "named reward": lambda kind: {"reward": by_name(0)},
}
# Each is the run to start from, and the options that it is then called with.
OTHER_REQUESTS = {
    "inputs": ("plain", lambda kind: {"inputs": inputs(WRONG)}),
    "partial": ("plain", lambda kind: {"program": chain(hint=WRONG)}),
    "few-shot examples": ("plain", lambda kind: {"program": chain(shown=WRONG)}),
    "bound stop": ("plain", lambda kind: {"program": chain(stop=WRONG)}),
    "model": ("plain", lambda kind: {"model_name": WRONG}),
    "second prompt": ("two steps", lambda kind: two_steps(kind, WRONG)),
}
OTHER_SCORES = {
    "parser": ("plain", lambda kind: {"program": chain(parser=misread)}),
    "keyword of a partial reward": ("partial reward", lambda kind: {"reward": partial(is_right, offset=1)}),
    "closure of a lambda reward": ("lambda reward", lambda kind: {"reward": by_lambda(1)}),
    "closure of a named reward": ("named reward", lambda kind: {"reward": by_name(1)}),
}
CHANGES = OTHER_REQUESTS | OTHER_SCORES


def assert_as_if_fresh(changed, fresh):
    assert changed.result == fresh.result
    assert changed.paid <= fresh.paid
    assert changed.paid.total() + changed.spend.reused_calls == changed.spend.calls == fresh.paid.total()


def assert_free(again, first):
    assert not again.paid
    assert again.result == first.result


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("kind", KINDS)
def test_an_unchanged_run_built_anew_makes_no_call_and_no_new_warning(kind, base, desk, finish, tmp_path):
    first = finish(kind, base)
    again = desk.run(kind, tmp_path, **BASES[base](kind))
    assert_free(again, first)
    assert again.warned <= first.warned


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_changed_run_ends_as_a_fresh_one_does(kind, change, desk, finish, tmp_path):
    base, options = CHANGES[change]
    first, fresh = finish(kind, base), desk.run(kind, **options(kind))
    assert fresh.result != first.result

    changed = desk.run(kind, tmp_path, **options(kind))
    assert_as_if_fresh(changed, fresh)
    # Another model, or another outline of a method, is plainly another run. Only a hidden change is warned of.
    is_plain = change == "model" or (change == "second prompt" and kind.startswith("evaluate"))
    assert len(changed.warned - fresh.warned) == (0 if is_plain else 1)
    if kind != "evaluate-raw" and not is_plain and change in {*OTHER_SCORES, "second prompt"}:
        assert changed.spend.reused_calls > 0
    if kind.startswith("evaluate") and "reward" in change:
        assert not changed.paid

    assert_free(desk.run(kind, tmp_path, **BASES[base](kind)), first)
    assert_free(desk.run(kind, tmp_path, **options(kind)), fresh)


@pytest.mark.parametrize("kind", KINDS)
def test_a_change_between_stopping_and_resuming_leaves_no_old_score(kind, desk, finish, tmp_path):
    first, folder = finish(kind), tmp_path / "stopped"
    paid = stop(desk, first.paid.total() // 2, kind, folder)
    fresh = desk.run(kind, program=chain(hint=WRONG))
    assert_as_if_fresh(desk.run(kind, folder, program=chain(hint=WRONG)), fresh)

    back = desk.run(kind, folder)
    assert (back.result, paid + back.paid) == (first.result, first.paid)


def test_a_reward_class_whose_code_changed_grades_again_with_no_call(desk, tmp_path):
    first = desk.run("evaluate", tmp_path, reward=by_class(is_mended=False))
    fresh = desk.run("evaluate", reward=by_class(is_mended=True))
    assert fresh.result != first.result
    assert_free(desk.run("evaluate", tmp_path, reward=by_class(is_mended=True)), fresh)


@pytest.mark.parametrize("kind", ["tune", "train", "optimize"])
def test_a_reward_that_changes_only_the_verdict_regrades_with_no_call(kind, desk, tmp_path):
    def options(offset):
        def grade(output, example):
            return is_right(output, example, offset if int(example.answer) >= 100 else 0)

        return {"reward": grade, "test_examples": topic_examples(8, 100)}

    first, fresh = desk.run(kind, tmp_path, **options(0)), desk.run(kind, **options(1))
    assert fresh.paid == first.paid
    assert fresh.result != first.result
    assert_free(desk.run(kind, tmp_path, **options(1)), fresh)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("tune", {"calls": 64}),
        ("train", {"seed": 1}),
        ("optimize", {"seed": 1}),
        ("train", {"calls": 64}),
        ("train", {"calls": 36}),
        ("optimize", {"calls": 200}),
        ("train", {"rows": topic_examples(20)}),
        ("optimize", {"rows": topic_examples(28)}),
        ("evaluate", {"rows": topic_examples(14)}),
    ],
    ids=lambda each: each if isinstance(each, str) else next(iter(each)),
)
def test_another_seed_budget_or_set_of_rows_reuses_what_it_can(kind, options, desk, finish, tmp_path):
    first, fresh = finish(kind), desk.run(kind, **options)
    changed = desk.run(kind, tmp_path, **options)
    assert_as_if_fresh(changed, fresh)
    assert 0 < changed.spend.reused_calls <= changed.spend.calls <= options.get("calls", CAPS[kind])
    assert_free(desk.run(kind, tmp_path), first)


def test_an_evaluation_goes_on_under_a_higher_cap_and_keeps_its_rows_under_a_lower(desk, finish, tmp_path):
    whole, folder = finish("evaluate"), tmp_path / "capped"
    short, longer = desk.run("evaluate", folder, calls=6), desk.run("evaluate", folder)
    assert len(short.result["rows"]) == short.paid.total() == 6
    assert (longer.result, short.paid + longer.paid) == (whole.result, whole.paid)
    assert_free(desk.run("evaluate", folder, calls=6), whole)


def test_all_functions_can_share_a_folder(desk, finish, tmp_path):
    alone = {kind: finish(kind) for kind in FUNCTIONS}
    for kind in FUNCTIONS:
        assert_as_if_fresh(desk.run(kind, tmp_path / "shared"), alone[kind])
    for kind in FUNCTIONS:
        assert_free(desk.run(kind, tmp_path / "shared"), alone[kind])


def test_the_command_takes_a_method_that_learns_after_one_that_does_not(server, tmp_path):
    def compare(method, folder):
        server.requests.clear()
        options = ["--model", "openai:test-model", "--out", tmp_path / folder, "--method", method]
        printed = command_line(server, "evaluate", data, *options)
        return printed["examples"], printed["methods"][method]["overall"], len(server.requests)

    server.respond, data = respond, write_rows(tmp_path / "data.jsonl", topic_examples(12))
    *first, _ = compare("cot", "run")
    assert compare("few_shot", "run") == compare("few_shot", "fresh")
    assert compare("cot", "run") == (*first, 0)


@pytest.mark.parametrize("kind", FUNCTIONS)
def test_rows_that_hold_messages_are_the_same_when_built_anew(kind, desk, tmp_path):
    def rows():
        examples = topic_examples(ROWS[kind])
        return [row.model_copy(update={"variables": {"history": [HumanMessage("Hi.")]}}) for row in examples]

    first = desk.run(kind, tmp_path, rows=rows())
    assert_free(desk.run(kind, tmp_path, rows=rows()), first)


def with_repeats(rows):
    """Some questions twice: under another id, or spaced differently."""
    twins = [row.model_copy(update={"id": f"{row.id}-again"}) for row in rows[:3]]
    respaced = [
        row.model_copy(update={"question": row.question.replace(" the ", "  the ")}) for row in rows[3:6]
    ]
    return [*rows, *twins, *respaced]


@pytest.mark.parametrize("repeats", [list, with_repeats], ids=["distinct", "with repeats"])
@pytest.mark.parametrize("kind", KINDS)
def test_shuffled_rows_change_nothing_in_a_finished_or_a_stopped_run(kind, repeats, desk, tmp_path):
    rows = repeats(topic_examples(ROWS[kind]))
    unbroken = desk.run(kind, tmp_path / "finished", rows=rows)
    for other_order in (shuffled(rows), rows[::-1]):
        assert_free(desk.run(kind, tmp_path / "finished", rows=other_order), unbroken)

    paid = stop(desk, unbroken.paid.total() // (10 if kind == "train" else 2), kind, tmp_path, rows=rows)
    resumed = desk.run(kind, tmp_path, rows=shuffled(rows[::-1]))
    assert (resumed.result, paid + resumed.paid) == (unbroken.result, unbroken.paid)


@pytest.fixture
def agent(server):
    """Builds an agent that looks each case up before it answers. `agent.lookups` is what its tool did."""

    def answer(body):
        if not body.get("tools"):
            return respond(body)
        case = re.findall(r"Case (\d+):", prompt_of(body))[-1]
        if body["messages"][-1]["role"] == "user":
            return tool_call("look_up", case=case)
        return f"Answer: {9999 if WRONG in json.dumps(body) else case}"

    def build(llm, **options):
        @tool
        def look_up(case: str) -> str:
            """Find the file of a case."""
            build.lookups.append(case)
            return f"File {case} is in order."

        return create_agent(llm, [look_up], **options)

    server.respond, build.lookups = answer, []
    return build


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_finished_run_of_an_unchanged_agent_runs_no_tool(kind, agent, server, tmp_path):
    def result():
        options = {"budget": Budget(calls=40), "run_dir": tmp_path}
        options |= {} if kind.startswith("evaluate") else {"allow_tools": True}
        return run(kind, server.openai(), topic_examples(8), program=agent, **options)[0]

    first, spent = result(), (len(server.requests), len(agent.lookups))
    assert agent.lookups
    assert result() == first
    assert (len(server.requests), len(agent.lookups)) == spent


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("change", ["code", "text"])
def test_a_change_beyond_a_model_that_the_chain_holds_itself_is_seen(change, desk, tmp_path):
    def program(parser=lambda text: text, second="Check it."):
        return lambda llm: chain(parser=parser)(llm) | (lambda draft: f"{second} Case 1: {draft}") | llm

    changed = program(parser=lambda text: text.upper()) if change == "code" else program(second=WRONG)
    desk.run("evaluate-raw", tmp_path, program=program())
    assert not desk.run("evaluate-raw", tmp_path, program=program()).paid
    assert desk.run("evaluate-raw", tmp_path, program=changed).paid.total() == 20


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_agents_verdict_rests_on_no_question_that_it_learned_from(agent, server):
    rows, tests = topic_examples(12), topic_examples(8, 8)
    options = {"program": agent, "allow_tools": True, "test_examples": tests}
    assert "4 examples repeat a question" in str(estimate_training(server.openai(), rows, **options))


def test_an_agent_with_the_middleware_is_resumed_until_its_policy_changes(agent, server, tmp_path):
    def result(instruction, run_dir=tmp_path):
        server.requests.clear()
        agent.lookups.clear()
        method = agent(server.openai(), middleware=[AdaReasonerMiddleware(Policy.fixed(instruction))])
        results = evaluate({"agent": method}, topic_examples(6), run_dir=run_dir, max_concurrency=1)
        return evaluated(results)[0]["rows"]

    first, requests = result("Use method-1.", None), Counter(map(digest, server.requests))
    answer, server.respond = (
        server.respond,
        lambda body: error(401) if len(server.requests) > 7 else answer(body),
    )
    with pytest.raises(RunStoppedError):
        result("Use method-1.")
    paid, server.respond = Counter(map(digest, server.requests[:7])), answer
    unfinished_turn = Counter([digest(server.requests[6])])
    assert result("Use method-1.") == first
    # The agent holds its model itself, so the trial that was cut short begins again.
    assert paid + Counter(map(digest, server.requests)) == requests + unfinished_turn

    fresh = result(WRONG, None)
    with pytest.warns(UserWarning):  # noqa: PT030
        assert result(WRONG) == fresh != first
    assert result("Use method-1.") == first
    assert (server.requests, agent.lookups) == ([], [])


@pytest.mark.parametrize(
    ("constant", "value"),
    [
        ("learners.bayesian._BOLDNESS", (6.0, 6.0)),
        ("learners.bayesian._SCREENING_ROUNDS", 1),
        ("schedule._WAVE_UNIT", 10),
    ],
)
def test_a_learner_may_change_between_stopping_and_resuming(constant, value, desk, tmp_path, monkeypatch):
    # At temperature 0 no learner asks the same twice, so any request that comes again was paid for twice.
    space = ActionSpace(
        template="{question}\n\n{strategy}",
        axes={"strategy": {f"s{n}": f"Use method-{n}." for n in range(6)}, "temperature": [0.0]},
        presets={"plain": {"template": "{question}", "temperature": 0.0}},
        baseline="plain",
    )
    options = {"space": space, "rows": topic_examples(30), "calls": 96}
    unbroken = desk.run("train", tmp_path / "finished", **options)
    paid = stop(desk, 41, "train", tmp_path / "stopped", **options)

    monkeypatch.setattr(f"langchain_adareason.papers.adareasoner.{constant}", value)
    assert not paid <= desk.run("train", **options).paid, "The constant must change what was asked."
    resumed = desk.run("train", tmp_path / "stopped", **options)
    assert set((paid + resumed.paid).values()) == {1}
    assert paid.total() + resumed.paid.total() == resumed.spend.calls <= 96
    assert resumed.result["verdict"] != "not_measured"
    assert_free(desk.run("train", tmp_path / "finished", **options), unbroken)
    assert_free(desk.run("train", tmp_path / "stopped", **options), resumed)


@pytest.mark.parametrize(
    ("constant", "value"),
    [("changes.examples.EXAMPLES_ROOM", 50), ("tuning.rounds._FEW_ROUNDS", (0, 0.3, 1))],
)
def test_tune_may_change_between_stopping_and_resuming(constant, value, desk, tmp_path, monkeypatch):
    options = {"rows": topic_examples(20), "calls": 100}
    unbroken = desk.run("tune", tmp_path / "finished", **options)
    paid = stop(desk, 30, "tune", tmp_path / "stopped", **options)

    monkeypatch.setattr(f"langchain_adareason.{constant}", value)
    assert not paid <= desk.run("tune", **options).paid, "The constant must change what was asked."
    resumed = desk.run("tune", tmp_path / "stopped", **options)
    assert not paid & resumed.paid
    assert paid.total() + resumed.paid.total() == resumed.spend.calls <= 100
    assert resumed.result["verdict"] != "not_measured"
    assert_free(desk.run("tune", tmp_path / "finished", **options), unbroken)


def test_a_finished_training_returns_the_policy_that_was_judged(desk, finish, tmp_path, monkeypatch):
    finish("train")
    saved = (tmp_path / "policy" / "policy.json").read_text()
    monkeypatch.setattr("langchain_adareason.papers.adareasoner.learners.bayesian._MOST_SERVED_ACTIONS", 1)
    desk.run("train", tmp_path / "fresh")
    desk.run("train", tmp_path)
    assert (tmp_path / "fresh" / "policy" / "policy.json").read_text() != saved
    assert (tmp_path / "policy" / "policy.json").read_text() == saved


def test_a_resumed_training_does_not_embed_its_questions_again(desk, tmp_path):
    stop(desk, 20, "train", tmp_path)
    desk.credit, embeddings = 1, WordEmbeddings()
    with pytest.raises(RunStoppedError):
        desk.run("train", tmp_path, embeddings=embeddings)
    assert list(map(len, embeddings.batches)) == [4]  # By these it knows the embedder again.


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("change", [{"name": WRONG}, {"hint": WRONG}], ids=["model", "program"])
def test_a_thread_goes_on_only_with_its_own_model_and_program(change, desk, tmp_path):
    def invoke(given, name="simulated", hint="Count."):
        with SqliteSaver.from_conn_string(str(tmp_path / "thread.sqlite")) as saver:
            graph = create_adv_cot_graph(
                desk.model(name), program=chain(hint=hint), inputs=inputs(), checkpointer=saver
            )
            return graph.invoke(given, {"configurable": {"thread_id": "1"}}, durability="sync")

    desk.credit = 20
    with pytest.raises(RunStoppedError):
        invoke({"examples": topic_examples(24), "budget": {"calls": 72}, "batch_size": 4})
    desk.credit = float("inf")
    with pytest.raises(UsageError):
        invoke(None, **change)
    assert desk.paid.total() == 20
    assert invoke(None)["report"]["spend"]["calls"] == desk.paid.total()


def test_a_folder_grows_about_as_its_calls_do(desk, tmp_path):
    def size(calls):
        folder = tmp_path / str(calls)
        finished = desk.run("optimize", folder, rows=topic_examples(60), calls=calls, rounds=1000)
        assert finished.spend.calls > 0.6 * calls
        return sum(path.stat().st_size for path in folder.rglob("*"))

    assert size(480) <= 6 * size(120)


def overwrite_pages(data):
    return data[:4096] + b"\xa5" * (len(data) - 4096)


def overwrite_the_middle(data):
    return data[: len(data) // 2] + b"\xa5" * 6000 + data[len(data) // 2 + 6000 :]


def overwrite_text(data):
    return data.replace(b"Answer: ", b'"}]{[,:\xff')


def overwrite_quoted_text(data):
    return data.replace(b"Answer: ", b'\\"}]{[,:')


def overwrite_scores(data):
    return data.replace(b'score\\": 1.0', b'score\\": 0.0')


@pytest.mark.parametrize(
    ("kind", "file", "damage"),
    [
        *(
            (kind, "journal.sqlite", damage)
            for kind in FUNCTIONS
            for damage in (overwrite_pages, overwrite_the_middle, overwrite_text, overwrite_quoted_text)
        ),
        ("evaluate", "journal.sqlite", overwrite_scores),
        ("optimize", "checkpoints.sqlite", overwrite_pages),
        ("optimize", "checkpoints.sqlite", overwrite_the_middle),
    ],
)
def test_a_damaged_file_gives_a_clear_error_unless_the_run_can_go_on(
    kind, file, damage, desk, finish, tmp_path
):
    first, folder = finish(kind), tmp_path / "stopped"
    stop(desk, first.paid.total() // 2, kind, folder)
    whole = (folder / file).read_bytes()
    assert damage(whole) != whole
    (folder / file).write_bytes(damage(whole))
    with contextlib.suppress(AdaReasonError):
        assert desk.run(kind, folder).result == first.result


@pytest.mark.parametrize("brackets", [("[", "]"), ('{"a":', "}")], ids=["lists", "objects"])
@pytest.mark.parametrize("saved", [Policy, Prompts, ActionSpace])
def test_json_nested_without_end_gives_a_clear_error(saved, brackets, tmp_path):
    (tmp_path / "policy.json").write_text(brackets[0] * 100_000 + "1" + brackets[1] * 100_000)
    with pytest.raises(AdaReasonError):
        saved.load(tmp_path if saved is Policy else tmp_path / "policy.json")


@pytest.mark.parametrize("kind", FUNCTIONS)
def test_half_an_emoji_in_a_question_is_saved_or_refused_before_any_call(kind, desk, tmp_path):
    try:
        rows = [
            Example(question=row.question + HALF_AN_EMOJI, answer=row.answer)
            for row in topic_examples(ROWS[kind])
        ]
        first = desk.run(kind, tmp_path, rows=rows)
    except (UsageError, ValidationError):
        assert not desk.paid
    else:
        assert (tmp_path / "report.html").exists()
        assert_free(desk.run(kind, tmp_path, rows=rows), first)


@pytest.mark.parametrize(
    ("kind", "role"),
    [
        *((kind, "generator") for kind in KINDS),
        *(("optimize", role) for role in ("discriminator", "proposer", "modifier")),
    ],
)
def test_half_an_emoji_in_a_reply_is_saved_whichever_role_wrote_it(kind, role, desk, tmp_path):
    desk.suffixes[role] = f" {HALF_AN_EMOJI}"
    first = desk.run(kind, tmp_path)
    assert json.loads((tmp_path / "report.json").read_text())["spend"]["calls"] == first.paid.total()
    if kind == "optimize":
        assert Prompts.load(tmp_path / "prompts.json").history
    assert_free(desk.run(kind, tmp_path), first)


# The first import loads the libraries, which have effects of their own. The second is of our modules alone.
IMPORT_TWICE = """
import importlib, logging, os, sys, warnings

def load():
    for name in ("", ".baselines", ".cli", ".errors", ".providers", ".results", ".rewards"):
        importlib.import_module("langchain_adareason" + name)

def loggers():
    return [logging.root, *(x for x in logging.root.manager.loggerDict.values() if isinstance(x, logging.Logger))]

load()
for name in [name for name in sys.modules if name.partition(".")[0] == "langchain_adareason"]:
    del sys.modules[name]
for logger in loggers():
    logger.filters, logger.handlers, logger.level = [], [], logging.NOTSET
warnings.resetwarnings()
os.environ.clear()
show = warnings.showwarning
load()
changed = [logger.name for logger in loggers() if logger.filters or logger.handlers or logger.level]
print([*changed, *warnings.filters, *os.environ, *({warnings.showwarning} - {show})])
"""


def test_importing_changes_no_global_state():
    root = Path(langchain_adareason.__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", IMPORT_TWICE], cwd=root, text=True) == "[]\n"
