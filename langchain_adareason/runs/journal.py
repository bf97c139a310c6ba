"""The durable record of runs, on a LangGraph store. See docs/architecture.md.

Records are JSON with a checksum, and are facts keyed by content, so a later release can change a learner and resume.

- `runs`: the runs' ids, by a digest of their examples, models, reward's name and options.
- A run's id: its split, its examples' ids, questions and groups, and its result. Below it, `waves` and `round N`
  say what was planned, `trials` has each outcome, and `ledger` each call's cost, from which the budget is counted.
- `texts`: each long text once, in pieces named by their digests.
- `embedders`: the vectors of a few questions, by which a user's own embedder is known again.
- `shared`: the replies, trials and edits that a folder's runs, or a graph thread's, can all reuse.
"""

import copy
import json
import re
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from langgraph.store.base import BaseStore, Item
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore
from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from langchain_adareason.digest import digest
from langchain_adareason.errors import RunStoppedError, UsageError

FORMAT = 3
_EVERYTHING = 2**31 - 1
_TEXTS = ("adareason", "texts")
_PIECES = "\0pieces"
"""The one key of an object that stands for a long text."""
_LONG = 500
_SENTENCES_A_PIECE = 64
_PARAGRAPH_END = re.compile(r"(?<=\n\n)")
_SENTENCE_END = re.compile(r"(?<=[.\n\u3002])")
_T = TypeVar("_T")


class Journal:
    """JSON records by key, in nested sections. The top one holds any number of runs."""

    def __init__(self, store: BaseStore) -> None:
        self.store = store
        self._namespace: tuple[str, ...] = ("adareason",)
        self._texts = _Texts(store)

    def section(self, name: str) -> "Journal":
        section = copy.copy(self)
        section._namespace = (*self._namespace, name)  # noqa: SLF001
        return section

    def get(self, key: str) -> Any:
        with naming_damage("journal"):
            item = self.store.get(self._namespace, key)
            return None if item is None else _read(item, self._texts.restored)

    def put(self, key: str, record: Any) -> None:
        _write(self.store, self._namespace, key, self._texts.set_aside(record))

    def delete(self, key: str) -> None:
        self.store.delete(self._namespace, key)

    def delete_unused_texts(self) -> None:
        """Those that no record holds any longer."""
        items = self.store.search(("adareason",), limit=_EVERYTHING)
        used: set[str] = set()
        for item in (item for item in items if item.namespace != _TEXTS):
            _read(item, lambda value: used.update(value.get(_PIECES, ())))
        for item in items:
            if item.namespace == _TEXTS and item.key not in used:
                self.store.delete(_TEXTS, item.key)

    def fact(self, key: str, kind: type[_T], make: Callable[[], _T]) -> _T:
        """What was recorded under `key`. The first time, that is what `make` gives."""
        if (record := self.get(key)) is None:
            self.put(key, made := make())
            return made
        with naming_damage("journal"):
            return TypeAdapter(kind).validate_python(record)

    def records(self) -> dict[str, Any]:
        """Every record of this section itself."""
        return {key: record for (below, key), record in self.records_below().items() if not below}

    def records_below(self) -> dict[tuple[str, str], Any]:
        """Every record, by its subsection, if any, and its key."""
        depth = len(self._namespace)
        with naming_damage("journal"):
            items = self.store.search(self._namespace, limit=_EVERYTHING)
            inside = (item for item in items if item.namespace[:depth] == self._namespace)
            return {
                (".".join(item.namespace[depth:]), item.key): _read(item, self._texts.restored)
                for item in inside
            }

    def runs(self, thread: str, identities: Sequence[Mapping[str, Any]]) -> list[str]:
        """The ids of the thread's runs that have any of these identities, the latest first."""
        lists = (self.section("runs").get(digest([thread, identity])) or () for identity in identities)
        return list(dict.fromkeys(run_id for ids in lists for run_id in ids))

    def add_run(self, thread: str, identities: Sequence[Mapping[str, Any]], run_id: str | None = None) -> str:
        """Begin a run, or list one, and return its id."""
        earlier = self.runs(thread, identities)
        run_id = run_id or digest([thread, identities, len(earlier)])
        self.section(run_id).put("thread", thread)
        for identity in identities:
            self.section("runs").put(digest([thread, identity]), [run_id, *earlier])
        self.section(run_id).put("identity", {"format": FORMAT, **identities[0]})
        return run_id

    def shared_by(self, run_id: str) -> "Journal":
        """The section that a run shares with the others of its thread."""
        return self.section("shared").section(digest(self.section(run_id).get("thread")))


class _Texts:
    """Keeps a long text once, in the store and in memory, however many records hold it or a part of it."""

    def __init__(self, store: BaseStore) -> None:
        self._store = store
        self._names: dict[str, tuple[str, ...]] = {}
        self._by_names: dict[tuple[str, ...], str] = {}
        self._written: set[str] = set()

    def set_aside(self, value: Any) -> Any:
        """`value` as JSON data, with the names of its pieces in place of each long text."""
        if isinstance(value, str) and len(value) >= _LONG:
            return {_PIECES: self._names.get(value) or self._keep(value)}
        if isinstance(value, dict):
            return {key: self.set_aside(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.set_aside, value))
        return value if isinstance(value, str | int | float | None) else self.set_aside(_plain(value))

    def restored(self, value: dict[str, Any]) -> Any:
        if _PIECES not in value:
            return value
        if (names := tuple(value[_PIECES])) not in self._by_names:
            items = [self._store.get(_TEXTS, name) for name in names]
            if None in items:
                raise ValueError(f"the text {names[items.index(None)]} is missing")
            self._by_names[names] = "".join(_read(item) for item in items if item)
        return self._by_names[names]

    def _keep(self, text: str) -> tuple[str, ...]:
        """Before the record that names them, so that a crash leaves no record without its pieces."""
        pieces = [(digest(piece), piece) for piece in _pieces(text)]
        for name, piece in pieces:
            if name not in self._written:
                _write(self._store, _TEXTS, name, piece)
                self._written.add(name)
        names = tuple(name for name, _ in pieces)
        self._names[self._by_names.setdefault(names, text)] = names
        return names


def _pieces(text: str) -> Iterator[str]:
    """Cut where the content says, so that a passage gives the same pieces whatever stands around it."""
    for passage in _joined(_PARAGRAPH_END.split(text), lambda _: True):
        yield from _joined(_SENTENCE_END.split(passage), _ends_a_piece)


def _joined(parts: Iterable[str], may_end: Callable[[str], bool]) -> Iterator[str]:
    piece = ""
    for part in parts:
        piece += part
        if len(piece) >= _LONG and may_end(part):
            yield piece
            piece = ""
    if piece:
        yield piece


def _ends_a_piece(sentence: str) -> bool:
    return zlib.crc32(sentence.encode(errors="replace")) % _SENTENCES_A_PIECE == 0


@contextmanager
def naming_damage(what: str) -> Iterator[None]:
    """Turn what reading a spoiled database raises into one error."""
    try:
        yield
    except (sqlite3.DatabaseError, ValueError, KeyError, TypeError) as error:
        raise UsageError(
            f"The run's {what} is damaged ({error!s:.120}). Restore it from a copy, or run in another folder."
        ) from error


def _write(store: BaseStore, namespace: tuple[str, ...], key: str, data: Any) -> None:
    # Stored as escaped text, since PostgreSQL's jsonb refuses the NUL that a reply may hold.
    text = json.dumps(data)
    try:
        store.put(namespace, key, {"json": text, "crc": zlib.crc32(text.encode())}, index=False)
    except Exception as error:
        cause = error.__context__ or error
        raise RunStoppedError(f"The journal could not be written, so the run stopped: {cause}") from error


def _read(item: Item, restored: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    text = item.value["json"]
    if item.value.get("crc", crc := zlib.crc32(text.encode())) != crc:
        raise ValueError(f"the record {item.key} does not match its checksum")
    return json.loads(text, object_hook=restored)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    return to_jsonable_python(value, bytes_mode="base64", fallback=str)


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
