"""What a release stored opens in every later one. Never regenerate a fixture: add one for a new format."""

import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from langchain_adareason import ActionSpace, Policy, Prompts
from langchain_adareason.errors import UsageError
from tests.support.runs import CALLS, responder, run
from tests.support.stored_files import FILES, USES
from tests.support.stored_runs import RUNS, WRONG_HINT, WRONG_MODEL, User, digest, respond
from tests.support.world import WordEmbeddings, method_in, topic_examples

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
RELEASED = Path(__file__).parent / "fixtures" / "98084f2"
PAID_BEFORE_THE_STOP = 40
FIRST_WAVE = 6
THREADS = [name for name in RUNS if name.startswith("thread")]
FOLDERS = [name for name in RUNS if name not in THREADS]
CHANGES = {"partial": {"hint": WRONG_HINT}, "model": {"model_name": WRONG_MODEL}}

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture
def unpack(server, tmp_path):
    """Unpacks one of the release's archives, and returns its record of what the release did."""
    server.respond = respond

    def unpacked(name):
        shutil.unpack_archive(RELEASED / f"{name}.zip", tmp_path)
        return json.loads((tmp_path / "record.json").read_text())

    return unpacked


def counted(requests):
    return Counter(map(digest, requests))


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in ("policy", "prompts") for name in FILES[k]])
def test_a_saved_file_sends_the_requests_that_it_did(kind, name, unpack, server, tmp_path):
    expected = unpack("files")[f"{kind}-{name}"]
    assert USES[kind](server, tmp_path / f"{kind}-{name}") == expected


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("policy", "fixed-template"),
        ("policy", "examples"),
        ("policy", "own"),
        ("prompts", "variables"),
    ],
)
def test_it_still_does_once_saved_again(kind, name, unpack, server, tmp_path):
    expected, path = unpack("files")[f"{kind}-{name}"], tmp_path / f"{kind}-{name}"
    if kind == "policy":
        Policy.load(path, embeddings=WordEmbeddings()).save(tmp_path / "again")
    else:
        Prompts.load(path).save(tmp_path / "again")
    assert USES[kind](server, tmp_path / "again") == expected


@pytest.mark.parametrize("name", FILES["space"])
def test_a_saved_space_is_whole_and_its_first_wave_is_what_it_was(name, unpack, server, tmp_path):
    sent, path = unpack("files")[f"space-{name}"], tmp_path / f"space-{name}"
    ActionSpace.load(path).save(tmp_path / "again")
    assert (tmp_path / "again").read_text() == path.read_text()
    USES["space"](server, path)
    # What a learner asks later turns on ties among so few questions, which each processor rounds its own way.
    assert counted(server.requests[:FIRST_WAVE]) <= counted(sent)
    assert len(server.requests) > FIRST_WAVE


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_run_makes_no_call_and_gives_the_same_result(name, unpack, server, tmp_path):
    record = unpack(name)
    result = RUNS[name].run(User(server, tmp_path / "finished"))
    assert server.requests == []
    assert result == record["result"]


@pytest.mark.parametrize("name", ["train-prequential", "train-held-out"])
def test_a_finished_training_outlives_a_change_of_learner(name, unpack, server, tmp_path, monkeypatch):
    monkeypatch.setattr("langchain_adareason.papers.adareasoner.schedule._WAVE_UNIT", 10)
    record = unpack(name)
    assert RUNS[name].run(User(server, tmp_path / "finished")) == record["result"]
    assert server.requests == []


@pytest.mark.parametrize("name", FOLDERS)
def test_a_finished_run_is_the_same_with_its_rows_shuffled(name, unpack, server, tmp_path):
    record = unpack(name)
    result = RUNS[name].run(User(server, tmp_path / "finished", shuffles=True))
    assert server.requests == []
    assert result == record["result"]


@pytest.mark.parametrize(
    ("name", "rows"), [*((name, "in order") for name in RUNS), *((name, "shuffled") for name in FOLDERS)]
)
def test_a_half_finished_run_sends_exactly_the_rest(name, rows, unpack, server, tmp_path):
    record, user = unpack(name), User(server, tmp_path / "stopped", shuffles=rows == "shuffled")
    paid = Counter(record["paid_before_the_stop"])
    result = RUNS[name].run(user)
    assert paid + counted(server.requests) == counted(record["requests"])
    assert paid.total() + len(server.requests) == result["spend"]["calls"] <= RUNS[name].cap
    assert result == record["result"]

    server.requests.clear()
    assert RUNS[name].run(user) == result
    assert server.requests == []


@pytest.mark.parametrize(
    ("name", "state", "change"),
    [
        ("train-judged", "finished", "partial"),
        ("train-judged", "stopped", "partial"),
        ("train-prequential", "finished", "model"),
        ("optimize-in-verdict", "finished", "partial"),
        ("optimize-in-verdict", "stopped", "partial"),
        ("optimize-default", "finished", "model"),
        ("evaluate", "finished", "model"),
        ("evaluate-command", "finished", "model"),
    ],
)
def test_a_changed_run_does_not_get_the_old_scores(name, state, change, unpack, server, tmp_path):
    assert all(unpack(name)["result"]["accuracy"])
    result = RUNS[name].run(User(server, tmp_path / state, **CHANGES[change]))
    assert result["accuracy"] == [0, 0]
    assert 0 < len(server.requests) <= result["spend"]["calls"] <= RUNS[name].cap


@pytest.mark.parametrize("state", ["finished", "stopped"])
def test_an_old_evaluation_sees_a_changed_partial_only_in_a_wrapped_model(state, unpack, server, tmp_path):
    """The release kept no request of a model that a chain holds itself, so those scores stand."""
    assert all(unpack("evaluate")["result"]["accuracy"])
    raw, wrapped = RUNS["evaluate"].run(User(server, tmp_path / state, hint=WRONG_HINT))["accuracy"]
    assert (raw > 0, wrapped) == (True, 0)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", THREADS)
def test_a_thread_does_not_go_on_with_another_model_or_program(name, change, unpack, server, tmp_path):
    unpack(name)
    with pytest.raises(UsageError):
        RUNS[name].run(User(server, tmp_path / "stopped", **CHANGES[change]))
    assert server.requests == []


@pytest.mark.parametrize(("name", "file"), [("evaluate", "journal.sqlite"), ("thread", "thread.sqlite")])
def test_a_run_of_a_later_format_is_refused_and_left_alone(name, file, unpack, server, tmp_path):
    unpack(name)
    with closing(sqlite3.connect(tmp_path / "stopped" / file, isolation_level=None)) as database:
        later = json.dumps({"json": json.dumps({"format": 99})}).encode()
        database.execute("UPDATE store SET value = ? WHERE key = 'identity'", [later])
        before = database.execute("SELECT * FROM store").fetchall()
        with pytest.raises(UsageError, match="version 99; upgrade"):
            RUNS[name].run(User(server, tmp_path / "stopped"))
        assert (database.execute("SELECT * FROM store").fetchall(), server.requests) == (before, [])


def test_prompts_of_a_later_format_are_refused(tmp_path):
    (tmp_path / "prompts.json").write_text('{"format": 99}')
    with pytest.raises(UsageError, match="version 99; upgrade"):
        Prompts.load(tmp_path / "prompts.json")


@pytest.mark.parametrize("name", ["policy", "reinforce-policy"])
def test_a_format_1_policy_chooses_as_it_did(name):
    policy = Policy.load(FORMAT_1 / name, embeddings=WordEmbeddings())
    prompts = [policy.choose(example.text).prompt(example.text) for example in topic_examples(6, start=100)]
    assert [method_in(prompt) for prompt in prompts] == [1, 2] * 3


def test_format_1_prompts_send_what_they_did():
    prompts = Prompts.load(FORMAT_1 / "prompts.json")
    *shown, question = prompts.to_chat_prompt().invoke({"question": "Why?"}).to_messages()
    assert (len(shown), prompts.strategy) == (10, "best_of_n")
    assert question.text.startswith("Why?\n\nReason with care")
    assert {proposal.status for proposal in prompts.history} >= {"kept", "dropped"}


def test_a_format_1_action_space_is_whole():
    assert ActionSpace.load(FORMAT_1 / "space.json").size == 13


@pytest.mark.parametrize("optimiser", ["train", "optimize"])
def test_a_format_1_run_sends_only_what_an_unbroken_one_has_left(optimiser, server, tmp_path):
    server.respond = responder(optimiser)
    unbroken, requests = run(optimiser, server.url).report, counted(server.requests)
    server.requests.clear()
    shutil.unpack_archive(FORMAT_1 / f"{optimiser}-run.zip", tmp_path)
    report = run(optimiser, server.url, tmp_path).report
    # The cap cuts a step of this adv-CoT run short, and which of its calls get in depends on timing.
    assert optimiser == "optimize" or counted(server.requests) <= requests
    assert PAID_BEFORE_THE_STOP + len(server.requests) == report.spend.calls == requests.total() <= CALLS
    assert (report.verdict, report.gain) == (unbroken.verdict, unbroken.gain)
    assert report.verdict != "not_measured"
