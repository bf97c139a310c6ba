"""Erasing an example from a run's journal and checkpoints."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from langchain_adareason.erasure.traces import Traces
from langchain_adareason.policy.features.pool import hidden_id
from langchain_adareason.runs.journal import Journal, connect_sqlite, naming_damage

_DIGEST = re.compile(r"[0-9a-f]{20}")


def find_in(journal: Journal, traces: Traces) -> None:
    """Note what the runs know of the examples. One that a policy knows by its reference alone is found by its words."""
    for run_id in _run_ids(journal):
        for digest, (question, own, *repeats) in (journal.section(run_id).get("questions") or {}).items():
            names = {each for name in (own, *repeats) if name for each in (name, hidden_id(name))}
            for name in traces.ids & names:
                traces.note(name, question, digest)
            if own and traces.ids & names:
                traces.twins.add(own)
            elif own is None and traces.is_question(question):
                traces.questions.add(question)
                traces.digests.add(digest)


def erase_from(journal: Journal, traces: Traces, folder: Path) -> None:
    """Each run that had the examples ends. The replies to other examples stay, for later runs to reuse."""
    runs = {run_id: journal.section(run_id).get("questions") for run_id in _run_ids(journal)}
    # An earlier release did not list a run's questions, so any of its runs may hold these.
    ended = {run_id for run_id, own in runs.items() if own is None or not traces.digests.isdisjoint(own)}
    if not ended:
        return
    # First no run can find them, and last go the lists by which an interrupted erasure finds them again.
    for key, listed in journal.section("runs").records().items():
        journal.section("runs").put(key, [each for each in listed if each not in ended])
    _erase_checkpoints(folder, {journal.section(run_id).get("checkpoints") or run_id for run_id in ended})
    others = {digest for own in runs.values() for digest in own or ()} - traces.digests
    _erase_records(journal, traces, runs.keys() - ended, others)
    for run_id in ended:
        own = runs[run_id] or {}
        journal.section(run_id).put(
            "questions", {d: each for d, each in own.items() if d not in traces.digests}
        )


def _erase_records(journal: Journal, traces: Traces, runs: set[str], examples: set[str]) -> None:
    """All but those of these other `runs` and `examples`."""
    records, sections = journal.records_below(), {f"{each}.trials" for each in runs}
    trials = (record for (section, _), record in records.items() if section in sections)
    edits = {name for each in trials for name in (each.get("edit"), *(each.get("edits") or {}).values())}
    for (section, key), record in records.items():
        top, last = section.partition(".")[0], section.rpartition(".")[2]
        if top == "shared":
            is_kept = (
                key in edits
                if last == "edits"
                else key.partition("/")[0] in examples and not traces.is_in(record)
            )
        else:
            is_kept = (
                top in {*runs, "texts", "runs"} or key == "questions" or (section, key) == ("", "identity")
            )
        if not is_kept:
            _at(journal, section).delete(key)


def compact(folder: Path) -> None:
    """Write each database anew, since SQLite keeps deleted records in its free pages and its log."""
    for name in ("journal", "checkpoints"):
        if (path := folder / f"{name}.sqlite").exists():
            with naming_damage(name), closing(connect_sqlite(path)) as connection:
                connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")


def _erase_checkpoints(folder: Path, threads: set[str]) -> None:
    if (path := folder / "checkpoints.sqlite").exists():
        with naming_damage("file of checkpoints"), closing(sqlite3.connect(path)) as connection, connection:
            if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'writes'").fetchone():
                connection.executemany("DELETE FROM checkpoints WHERE thread_id = ?", [(t,) for t in threads])
                connection.executemany("DELETE FROM writes WHERE thread_id = ?", [(t,) for t in threads])


def _run_ids(journal: Journal) -> Iterator[str]:
    """Those that have ended too, which still list their other examples."""
    found = journal.store.list_namespaces(prefix=("adareason",), max_depth=2, limit=1_000_000)
    return (each[1] for each in found if len(each) > 1 and _DIGEST.fullmatch(each[1]))


def _at(journal: Journal, section: str) -> Journal:
    for name in filter(None, section.split(".")):
        journal = journal.section(name)
    return journal
