"""`forget` leaves no byte of an example in a folder, and loses nothing else."""

import shutil
from pathlib import Path

import pytest

from langchain_adareason import (
    AdaReasoner,
    Budget,
    Example,
    Policy,
    Prompts,
    evaluate,
    forget,
    load_examples,
    optimize_prompt,
    train_policy,
)
from langchain_adareason.errors import UsageError
from langchain_adareason.runs.journal import Journal
from tests.support.helpdesk import accuracy, desk, router, shown_in, tickets, tuned, usual_queue
from tests.support.world import FunctionModel, WordEmbeddings

MARKS = ("Quillfeather", "zanzibar", "48215937")
BUDGET = Budget(calls=120)


def rows(*, is_long=False, has_id=True):
    """Every fifth is one that may be forgotten, so that some are scored, and some only shown."""
    padding = " ".join(f"Then zanzibar came {n} times." for n in range(40 * is_long))
    return [
        Example(
            question=f"{each.text} for Quillfeather{n} at zanzibar, account 48215937. {padding}".strip(),
            answer=each.answer,
            id=each.id if has_id else None,
        )
        if n % 6 == 0
        else each
        for n, each in enumerate(tickets(60))
    ]


IDS = [f"t{n}" for n in range(0, 60, 6)]


def holders(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.name for path in files if any(mark.encode() in path.read_bytes() for mark in MARKS))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    tuned(desk(), rows(is_long=True), run_dir=folder, budget=BUDGET)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return Path(shutil.copytree(finished, tmp_path / "run"))


def check_the_rest_is_whole(folder):
    policy = Policy.load(folder, embeddings=WordEmbeddings())
    assert sorted(each.id for each in policy.sites[0].stored) == sorted({e.id for e in rows()} - set(IDS))
    assert accuracy(router(AdaReasoner(model=desk(), policy=policy)), tickets(30, 100)) > 0.8


@pytest.mark.slow
def test_no_byte_is_left_and_the_other_replies_are_not_paid_for_again(folder):
    assert holders(folder) == ["journal.sqlite", "policy.json", "report.html", "report.json"]
    asked = {messages[-1].text for messages, _ in untouched_calls(rows(is_long=True))}
    forget(folder, ids=IDS)
    assert (holders(folder), "Improved" in (folder / "report.html").read_text()) == ([], True)
    check_the_rest_is_whole(folder)
    again = untouched_calls([each for each in rows() if each.id not in IDS], run_dir=folder)
    assert (asked.isdisjoint(messages[-1].text for messages, _ in again), holders(folder)) == (True, [])


def untouched_calls(examples, **options):
    tuned(model := desk(), examples, budget=BUDGET, **options)
    return [
        call
        for call in model.calls
        if len(call[0]) == 2 and not shown_in(call[0]) and "Rules" not in call[0][0].text and not call[1]
    ]


def test_an_example_that_comes_back_can_be_forgotten_again(folder):
    forget(folder, ids=IDS)
    assert tuned(desk(), rows(is_long=True), run_dir=folder, budget=BUDGET).report.verdict == "improved"
    forget(folder, ids=IDS)
    assert holders(folder) == []


def test_a_logged_question_and_a_repeat_are_forgotten_and_other_peoples_labels_stay(tmp_path):
    asked = "Where is Quillfeather?"
    logs = [{"id": "c1", "question": asked, "output": "?", "thumb": "down"}]
    logs += [
        {"id": each.id, "question": each.text, "output": each.answer, "thumb": "up"} for each in tickets(30)
    ]
    logs += [
        {"id": name, "question": "Ticket 99 zanzibar brake", "output": "repairs", "thumb": "up"}
        for name in "ab"
    ]
    logs += [{"id": "c2", "question": "Ticket 98 unrated", "output": "?"}]
    tuned(desk(), load_examples(logs, feedback="thumb"), run_dir=tmp_path, budget=BUDGET)
    forget(tmp_path, ids=["c1", "b"])
    assert holders(tmp_path) == []
    file = tmp_path / "to-label.csv"
    file.write_text(file.read_text() + (own := "c3,Bob here. Ticket 98 unrated,hire\n"))
    with pytest.warns(UserWarning, match="to-label.csv"):
        forget(tmp_path, ids=["c2"])
    assert file.read_text().splitlines()[1:] == [own.strip()]


def test_an_answer_that_no_other_example_has_is_erased_too(tmp_path):
    own = Example(question="Ticket 99 brake", answer="Quillfeather", id="own")
    tuned(desk(), [own, *tickets(20)], run_dir=tmp_path, budget=BUDGET)
    forget(tmp_path, ids=["own"])
    assert holders(tmp_path) == []


def test_a_runs_policy_alone_is_refused(folder):
    with pytest.raises(UsageError, match="give the run's folder"):
        forget(folder / "policy", ids=IDS)


def test_an_unknown_id_erases_nothing(folder):
    with pytest.raises(UsageError, match="has the id 'row3'"):
        forget(folder, ids=["t0", "row3"])
    assert Policy.load(folder).named("t0")


@pytest.mark.parametrize(
    ("owner", "name", "after"),
    [(Policy, "save", 0), (Journal, "delete", 90), (Journal, "delete_unused_texts", 0)],
)
def test_an_interrupted_erasure_loses_nothing_else_and_is_finished_by_another(
    folder, monkeypatch, owner, name, after
):
    real, calls = getattr(owner, name), iter(range(after))

    def failing(*args):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return real(*args)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(owner, name, failing)
        forget(folder, ids=IDS)
    assert holders(folder)
    with pytest.raises(UsageError) if name == "delete_unused_texts" else monkeypatch.context():
        forget(folder, ids=IDS)
    assert holders(folder) == []
    check_the_rest_is_whole(folder)


def test_an_example_without_an_id_goes_by_the_name_that_its_policy_gives_it(tmp_path):
    policy = tuned(desk(), rows(has_id=False), run_dir=tmp_path, budget=BUDGET).policy
    forget(tmp_path, ids=[each.name for each in policy.sites[0].stored if "Quill" in each.question])
    assert holders(tmp_path) == []


def answering():
    def reply(messages, _):
        text = messages[-1].text
        is_shown = len(messages) > 2 or "Worked examples" in text
        return f"Answer: {usual_queue(text.rpartition('Ticket')[2]) if is_shown else 'hire'}"

    return FunctionModel(reply=reply)


RUNS = {
    "go on": lambda **o: tuned(
        desk(), tickets(30, 100), start_from=tuned(desk(), rows(), budget=BUDGET).policy, budget=BUDGET, **o
    ),
    "train": lambda **o: train_policy(
        answering(), rows(), space="extended", embeddings=WordEmbeddings(), budget=BUDGET, **o
    ),
    "optimize": lambda **o: optimize_prompt(
        answering(), rows(), objective="paper", rounds=1, budget=Budget(calls=200), **o
    ),
    "evaluate": lambda **o: evaluate({"a": router(desk()), "b": router(desk(seed=1))}, rows(), **o),
    "teach": lambda **o: tuned(desk(), [], unlabelled=rows(), teacher=desk(alone=1), budget=BUDGET, **o),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The verifier gave")
@pytest.mark.parametrize("kind", RUNS)
def test_every_kind_of_run_forgets(kind, tmp_path):
    RUNS[kind](run_dir=tmp_path)
    assert holders(tmp_path)
    forget(tmp_path, ids=IDS)
    assert holders(tmp_path) == []
    if kind == "optimize":
        assert Prompts.load(tmp_path).instruction


def test_a_copy_that_is_not_the_runs_own_is_pointed_out(folder):
    (folder / "data.txt").write_text(rows(is_long=True)[0].text)
    with pytest.warns(UserWarning, match=r"still stands in \S*data.txt\.$"):
        forget(folder, ids="t0")
