"""What 9b9c607 stored opens, serves and resumes: policies and runs of format 2, chats, and paused graphs."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from langchain_core.messages import messages_from_dict

from langchain_adareason import Policy
from tests.support.stored_runs import User, digest
from tests.support.stored_tuning import (
    CHATS,
    OTHER_SYSTEM,
    POLICIES,
    QUESTIONS,
    RUNS,
    chat,
    requests_of,
    respond,
    served,
    use_policy,
)
from tests.support.world import WordEmbeddings

RELEASED = Path(__file__).parent / "fixtures" / "9b9c607"
FOLDERS = [name for name in RUNS if not name.startswith("graph")]

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture
def unpack(server, tmp_path):
    """Unpacks one of the release's archives, and returns its record of what the release did."""
    server.respond = respond

    def unpacked(name):
        shutil.unpack_archive(RELEASED / f"{name}.zip", tmp_path)
        return json.loads((tmp_path / "record.json").read_text())

    return unpacked


def comparable(value):
    """Without what may differ: the made-up result of a structured reply's call, and a turn that closes it."""
    if isinstance(value, dict):
        return {name: comparable(each) for name, each in value.items()}
    if not isinstance(value, list):
        return value
    kept, placeholders = [], set()
    for earlier, each in zip([{}, *value], value, strict=False):
        if isinstance(each, dict) and "role" in each:
            calls = each.get("tool_calls") or ()
            placeholders |= {call["id"] for call in calls if call["function"]["name"] == "Sorted"}
            if each.get("tool_call_id") in placeholders:
                kept.append({**each, "content": ""})
                continue
            if earlier.get("tool_call_id") in placeholders and each["role"] == "assistant" and not calls:
                continue
        kept.append(comparable(each))
    return kept


def opening_length(body):
    """Up to the reply to the first question."""
    return 2 + next(place for place, turn in enumerate(body["messages"]) if QUESTIONS[0] in turn["content"])


def counted(requests):
    return Counter(digest(comparable(body)) for body in requests)


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_sends_what_it_did_also_once_saved_again(name, unpack, server, tmp_path):
    expected = comparable(unpack("files")["policies"][name])
    assert comparable(use_policy(server, name, tmp_path / name)) == expected
    Policy.load(tmp_path / name, embeddings=WordEmbeddings()).save(tmp_path / "again")
    assert comparable(use_policy(server, name, tmp_path / "again")) == expected


@pytest.mark.parametrize("name", POLICIES)
def test_an_edited_prompt_goes_out_as_it_did_or_untouched(name, unpack, server, tmp_path):
    then = unpack("files")["other prompt"][name]
    llm, program = served(server, name, tmp_path / name), POLICIES[name][0]
    now, untouched = (requests_of(server, program(each, OTHER_SYSTEM)) for each in (llm, llm.model))
    for sent, released, plain in zip(now, then, untouched, strict=True):
        assert sent
        assert counted(sent) <= counted([*released, *plain])


@pytest.mark.parametrize("name", CHATS)
def test_a_stored_chat_goes_on_as_it_did(name, unpack, server, tmp_path):
    record = unpack("files")["chats"][name]
    chat(served(server, name, tmp_path / name), QUESTIONS[3:], messages_from_dict(record["history"]))
    [now], then = server.requests, record["next"]
    if name == "hints":
        # A hint that was fitted on lone questions is no longer given after a history.
        now, then = (body["messages"][: opening_length(body)] for body in (now, then))
    assert now == then


@pytest.mark.parametrize(
    ("name", "rows"), [*((name, "in order") for name in RUNS), *((name, "shuffled") for name in FOLDERS)]
)
def test_a_finished_run_makes_no_call_and_gives_the_same_result(name, rows, unpack, server, tmp_path):
    record = unpack(name)
    result = RUNS[name].run(User(server, tmp_path / "finished", shuffles=rows == "shuffled"))
    assert server.requests == []
    assert comparable(result) == comparable(record["result"])


@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_pays_for_the_rest_alone(name, unpack, server, tmp_path):
    """A later `tune` may choose otherwise from there on, so what it asks next is free."""
    record, user = unpack(name), User(server, tmp_path / "stopped")
    by_digest = {digest(body): body for body in record["requests"]}
    paid = counted(by_digest[each] for each in record["paid_before_the_stop"])
    result = RUNS[name].run(user)
    unpaid = counted(record["requests"]) - paid
    assert not (counted(server.requests) - unpaid) & paid
    assert paid.total() + len(server.requests) == result["spend"]["calls"] <= RUNS[name].cap
    if "serves" in result:
        assert result["verdict"] in {record["result"]["verdict"], "no_evidence"}
    else:
        assert result == record["result"]

    server.requests.clear()
    assert RUNS[name].run(user) == result
    assert server.requests == []
