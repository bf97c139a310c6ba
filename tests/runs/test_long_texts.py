"""A long text is kept once, in every kind of store."""

import json
import random
import sqlite3
from contextlib import closing

import pytest
from langchain_core.prompts import ChatPromptTemplate
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore

from langchain_adareason import Budget, tune
from langchain_adareason.errors import UsageError
from langchain_adareason.runs.journal import Journal
from tests.support.helpdesk import desk, tickets
from tests.support.world import WordEmbeddings


def prose(seed, sentences=400, end=". "):
    draw = random.Random(seed)
    return "".join(" ".join(f"w{draw.randrange(999)}" for _ in range(12)) + end for _ in range(sentences))


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request):
    if request.param == "memory":
        yield InMemoryStore()
        return
    kind, address = (
        (SqliteStore, ":memory:")
        if request.param == "sqlite"
        else (PostgresStore, request.getfixturevalue("database"))
    )
    with kind.from_conn_string(address) as opened:
        opened.setup()
        earlier = {(item.namespace, item.key) for item in items_in(opened)}
        yield opened
        for place in {(item.namespace, item.key) for item in items_in(opened)} - earlier:
            opened.delete(*place)


def items_in(store):
    return store.search(("adareason",), limit=100_000)


def size_of(store):
    return sum(len(json.dumps(item.value)) for item in items_in(store))


@pytest.mark.slow
@pytest.mark.parametrize("end", [". ", "\n", "\u3002"])
def test_a_document_is_kept_once_whatever_stands_around_it(store, end):
    document, before = prose(0, 2000, end), size_of(store)
    records = {str(number): {"asked": [f"Context: {document}Question {number}?"]} for number in range(20)}
    for key, record in records.items():
        Journal(store).section("trials").put(key, record)
    assert Journal(store).section("trials").records() == records
    # The piece that holds the question is each record's own.
    assert size_of(store) - before < 3 * len(document)


def test_retrieved_passages_are_kept_once_in_any_order(store):
    passages, journal, before = [prose(seed, 30) for seed in range(10)], Journal(store), size_of(store)
    for number in range(40):
        journal.put(str(number), "\n\n".join(random.Random(number).sample(passages, 5)) + "\n\nWhy?")
    assert size_of(store) - before < 2 * len("".join(passages))


def test_any_text_comes_back_whole_and_as_one_object(store):
    text = f"\x00 half \ud83d {prose(1)} 你好 \n\n\n" + "x" * 5000
    Journal(store).put("record", {"one": text, "more": (text, "short", None, 1.5)})
    journal = Journal(store)
    assert journal.get("record") == {"one": text, "more": [text, "short", None, 1.5]}
    assert journal.get("record")["one"] is journal.get("record")["more"][0]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["system", "human"])
def test_a_run_with_long_contexts_is_small_resumes_and_notices_damage(place, tmp_path):
    examples = [
        each.model_copy(update={"variables": {"context": prose(each.id, 800)}}) for each in tickets(16)
    ]
    texts = {"system": "Pick a queue.", "human": "Message: {question}"}
    prompt = ChatPromptTemplate(list((texts | {place: f"{{context}}\n\n{texts[place]}"}).items()))
    options = {"program": prompt.pipe, "embeddings": WordEmbeddings(), "budget": Budget(calls=40)}
    first = tune(desk(), examples, run_dir=tmp_path, **options)
    assert (tmp_path / "journal.sqlite").stat().st_size < 2.5 * sum(
        len(e.variables["context"]) for e in examples
    )
    again = tune(model := desk(), examples, run_dir=tmp_path, **options)
    assert (again.report, model.calls) == (first.report, [])

    for damage in ("UPDATE store SET value = replace(value, 'w1', 'w2')", "DELETE FROM store"):
        with closing(sqlite3.connect(tmp_path / "journal.sqlite", isolation_level=None)) as database:
            database.execute(f"{damage} WHERE prefix = 'adareason.texts'")
        with pytest.raises(UsageError, match="journal is damaged"):
            tune(model, examples, run_dir=tmp_path, **options)
