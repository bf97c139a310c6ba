import json
import random
import string
from collections import Counter

import httpx
import pytest
import typer

from benchmarks.race.__main__ import main
from benchmarks.race.endpoint import Endpoint, Ledger
from benchmarks.race.questions import race_splits
from tests.support.server import error


@pytest.fixture
def endpoint(server, tmp_path):
    server.respond = lambda body: f"reply {len(server.requests)}"
    ledger = Ledger(tmp_path / "ledger.sqlite", httpx.Client(base_url=f"{server.url}/v1"))
    with (
        Endpoint(ledger, lambda id_, output: float(id_ == output)).serving() as url,
        httpx.Client(base_url=url) as client,
    ):
        yield ledger, client


def ask(client, lane, temperature):
    body = {"messages": [{"role": "user", "content": "Why?"}], "temperature": temperature}
    reply = client.post(f"/{lane}/v1/chat/completions", json=body).raise_for_status().json()
    return reply["choices"][0]["message"]["content"]


def test_a_remembered_reply_still_counts_and_samples_stay_apart(endpoint, server):
    ledger, client = endpoint
    assert [ask(client, lane, 0) for lane in ("a/x", "a/x", "b/x")] == ["reply 1"] * 3
    samples = [ask(client, "a/x", 1) for _ in range(2)]
    assert (samples, client.post("/a/x/calls", json={}).json()) == (["reply 2", "reply 3"], 4)
    ledger.restart("a/x")
    assert [ask(client, "a/x", 1) for _ in range(2)] == samples
    assert (ledger.spend("a/x").calls, ledger.spend("b/x").calls, len(server.requests)) == (2, 1, 3)


def test_a_failed_request_is_passed_on_and_not_counted(endpoint, server):
    ledger, client = endpoint
    server.respond = lambda body: error(503)
    with pytest.raises(httpx.HTTPStatusError, match="503"):
        ask(client, "a/x", 0)
    assert (ledger.spend("a/x").calls, ledger.faults) == (0, 1)


def test_no_test_question_retells_an_earlier_story_with_another_name_and_number(tmp_path):
    rng = random.Random(0)

    def word():
        return "".join(rng.choices(string.ascii_lowercase, k=8))

    for name in ("multiarith", "svamp"):
        stories = [" ".join(word() for _ in range(8)) for _ in range(300)]
        rows = (
            {"question": f"{word()} had {number} {story}", "answer": str(number)}
            for number, story in enumerate(stories * 2)
        )
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    splits = race_splits(tmp_path)
    training, development, test = ({e.text.split(maxsplit=3)[3] for e in each} for each in splits.values())
    assert not test & (training | development)
    assert Counter(e.task for e in splits["test"]) == {"multiarith": 150, "svamp": 150}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"entrant": ["stepbystep"]}, "'step-by-step'"), ({"entrant": ["adv-cot"], "calls": 0}, "no calls")],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(server, tmp_path, options, message):
    with pytest.raises(typer.BadParameter, match=message):
        main(tmp_path, server.url, "test-model", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_an_entrant_keeps_to_the_budget_and_answers_a_split_once(datasets, provider, tmp_path, capsys):
    arguments = (datasets(["multiarith", "svamp"], 400), f"{provider.url}/v1", "test-model", tmp_path / "out")
    main(*arguments, entrant=["step-by-step", "adv-cot"])
    table, paid = capsys.readouterr().out, len(provider.requests)
    [row] = [line.split(" | ") for line in table.splitlines() if line.startswith("| adv-cot")]
    assert 0 < int(row[1]) <= 400
    assert float(row[3].split()[0]) > 30
    main(*arguments, entrant=["step-by-step", "adv-cot"])
    assert (capsys.readouterr().out, len(provider.requests)) == (table, paid)
    with pytest.raises(typer.BadParameter, match="another model"):
        main(*arguments[:2], "other-model", arguments[3])
