"""The embedder of a run: whether it is still the same, and what happens when it fails."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings
from langgraph.store.memory import InMemoryStore

from langchain_adareason.digest import digest
from langchain_adareason.models.gate import Gate, note_failure
from langchain_adareason.policy.features.embedding import (
    LocalEmbeddings,
    MultilingualEmbeddings,
    embedder_name,
    is_built_in,
)
from langchain_adareason.policy.features.question_rule import text_to_embed
from langchain_adareason.runs.journal import Journal
from langchain_adareason.runs.task import Task

_PROBES = 4
_TOLERANCE = 0.1
"""Of the vectors' length, which is a cosine of 0.995. Rounding and a hosted embedder's jitter stay within it."""
_FIRST_FORMAT_BY_LANGUAGE = 3
_Vectors = list[list[float]]


class Retried(Embeddings):
    """An embedder that is retried as a model is, and that stops the gate's run when it fails for good."""

    def __init__(self, embeddings: Embeddings, gate: Gate) -> None:
        self._embeddings = embeddings
        self._gate = gate

    def embed_documents(self, texts: list[str]) -> _Vectors:
        failures: list[Exception] = []

        def send() -> _Vectors:
            try:
                return self._embeddings.embed_documents(texts)
            except Exception as error:
                failures.append(error)
                note_failure(error, getattr(self._embeddings, "max_retries", None))
                raise

        try:
            return self._gate.retrying(send, "embedder")
        except Exception as error:  # noqa: BLE001
            stop = self._gate.stop(error)
        if stop.__cause__ in failures:
            # The gate raises this one error on every thread.
            stop.args = (f"The embedder {embedder_name(self._embeddings)} failed. {stop}",)
        raise stop

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


def with_embedder(
    identities: Sequence[Mapping[str, Any]],
    embeddings: Embeddings,
    task: Task,
    journal: Journal,
    thread: str = "run",
) -> tuple[list[dict[str, Any]], Embeddings]:
    """A run's `identities`, telling apart embedders of one name, and the embedder that it must go on with."""

    def named(name: str) -> list[dict[str, Any]]:
        return [{**identity, "embedder": name} for identity in identities]

    if isinstance(embeddings, MultilingualEmbeddings):
        earlier = journal.runs(thread, named(embeddings.instead_of))
        began = (journal.section(run_id).get("identity") or {} for run_id in earlier)
        formats = (each.get("first format", each.get("format")) for each in began)
        if any(each and each < _FIRST_FORMAT_BY_LANGUAGE for each in formats):
            embeddings = LocalEmbeddings(embeddings.instead_of)
    name = embedder_name(embeddings)
    if not is_built_in(embeddings) and (number := _version(embeddings, task, journal, thread)):
        name += f", version {number + 1}"
    return named(name), embeddings


def _version(embeddings: Embeddings, task: Task, journal: Journal, thread: str) -> int:
    """Its place among those of its name. The first also stands for that of a run which recorded no vectors."""
    # The run's own questions, since an embedder may know no other words.
    texts = sorted({text_to_embed(each.text) for each in task.examples}, key=digest)[:_PROBES]
    scratch = Journal(InMemoryStore())
    vectors = np.array(Retried(embeddings, Gate(None, scratch, scratch)).embed_documents(texts), float)
    section, key = journal.section("embedders"), digest([thread, embedder_name(embeddings), texts])
    known = section.get(key) or []
    for number, each in enumerate(map(np.array, known)):
        if each.shape == vectors.shape and np.linalg.norm(each - vectors) <= _TOLERANCE * np.linalg.norm(
            each
        ):
            return number
    section.put(key, [*known, vectors.tolist()])
    return len(known)
