"""A run's durable record, on a LangGraph store."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore
from pydantic_core import to_jsonable_python

from langchain_adareason.errors import RunStoppedError, UsageError, check_format

JOURNAL_FORMAT = 1
_EVERYTHING = 2**31 - 1


def _plain(value: Any) -> Any:
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)


class Journal:
    """JSON records by key, in nested sections."""

    def __init__(self, store: BaseStore, namespace: tuple[str, ...] = ("adareason",)) -> None:
        self.store = store
        self._namespace = namespace

    def section(self, name: str) -> "Journal":
        return Journal(self.store, (*self._namespace, name))

    def get(self, key: str) -> Any:
        item = self.store.get(self._namespace, key)
        return None if item is None else json.loads(item.value["json"])

    def put(self, key: str, record: Any) -> None:
        # Stored as escaped text, since PostgreSQL's jsonb refuses the NUL that a reply may hold.
        text = json.dumps(record, default=_plain)
        try:
            self.store.put(self._namespace, key, {"json": text}, index=False)
        except Exception as error:
            cause = error.__context__ or error
            raise RunStoppedError(f"The journal could not be written, so the run stopped: {cause}") from error

    def records(self) -> dict[str, Any]:
        """Every record of this section itself."""
        items = self.store.search(self._namespace, limit=_EVERYTHING)
        return {i.key: json.loads(i.value["json"]) for i in items if i.namespace == self._namespace}

    def claim(self, identity: Mapping[str, Any]) -> None:
        """Record what this run is, or refuse, by name, whatever differs from the earlier claim."""
        now = json.loads(json.dumps(identity, default=_plain))
        before = self.get("identity") or {"format": JOURNAL_FORMAT}
        check_format(before, JOURNAL_FORMAT)
        if changed := [name for name in now if name in before and before[name] != now[name]]:
            details = "; ".join(
                f"{name} (was {before[name]!s:.200}, is {now[name]!s:.200})" for name in changed
            )
            raise UsageError(
                f"This run was started with a different {details}. "
                "Restore that to resume it, or start a new run in another folder."
            )
        if now.keys() - before.keys():
            self.put("identity", before | now)


def connect_sqlite(path: Path | str) -> sqlite3.Connection:
    """Open a database for use from several threads. Its commits survive a killed process."""
    connection = sqlite3.connect(path, check_same_thread=False, isolation_level=None, timeout=30)
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;")
    return connection


def sqlite_store(connection: sqlite3.Connection) -> SqliteStore:
    """A store on `connection`, with its tables made."""
    has_store = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'store'").fetchone()
    if not has_store:
        # LangGraph's set-up is not atomic, and a kill inside it leaves tables that never open again.
        with SqliteStore.from_conn_string(":memory:") as blank:
            blank.setup()
            connection.executescript("\n".join(blank.conn.iterdump()))
    return SqliteStore(connection)


@contextmanager
def open_journal(run_dir: str | Path | None) -> Iterator[Journal]:
    """The journal in `run_dir`, held by this process alone, or one in memory."""
    if run_dir is None:
        yield Journal(InMemoryStore())
        return
    folder = Path(run_dir)
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / "lock", timeout=0))
            connection = stack.enter_context(closing(connect_sqlite(folder / "journal.sqlite")))
            store = sqlite_store(connection)
        except Timeout:
            raise UsageError(f"Another process is running in {folder}. Wait for it, or stop it.") from None
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"Cannot keep a run in {folder}: {error}") from error
        yield Journal(store)
