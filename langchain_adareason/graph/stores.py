"""Finding a store as durable as a graph's checkpointer, for a run's journal."""

import weakref
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from langchain_adareason.errors import UsageError
from langchain_adareason.models.async_caller import wait_for
from langchain_adareason.runs.journal import connect_sqlite, sqlite_store

_stores: "weakref.WeakKeyDictionary[Any, BaseStore]" = weakref.WeakKeyDictionary()
_DATABASES = "PRAGMA database_list"


def store_beside(checkpointer: Any) -> BaseStore:
    """A store in the checkpointer's own database. Blocks, so call it from a worker thread."""
    if checkpointer not in _stores:
        _stores[checkpointer] = _open(checkpointer)
    return _stores[checkpointer]


def _open(checkpointer: Any) -> BaseStore:
    if isinstance(checkpointer, InMemorySaver):
        return InMemoryStore()
    if isinstance(checkpointer, SqliteSaver):
        with checkpointer.cursor(transaction=False) as cursor:
            path = cursor.execute(_DATABASES).fetchall()[0][2]
    elif isinstance(checkpointer, AsyncSqliteSaver):
        path = next(iter(wait_for(checkpointer.conn.execute_fetchall(_DATABASES), checkpointer.loop)))[2]
    elif type(checkpointer).__module__.startswith("langgraph.checkpoint.postgres"):
        return _postgres_store(checkpointer)
    else:
        raise UsageError(
            f"Pass store= beside a {type(checkpointer).__name__}: the run's replies are kept there."
        )
    connection = connect_sqlite(path or ":memory:")
    weakref.finalize(checkpointer, connection.close)
    return sqlite_store(connection)


def _postgres_store(checkpointer: Any) -> BaseStore:
    from langgraph.store.postgres import PostgresStore
    from psycopg import Connection
    from psycopg.rows import dict_row

    # A connection of its own, since the checkpointer's may be async, or in the middle of a pipeline.
    source = checkpointer.conn
    if hasattr(source, "conninfo"):
        address, options = source.conninfo, source.kwargs or {}
    else:
        address, options = source.info.dsn, {"password": source.info.password or None}
    connection: Any = Connection.connect(address, **{**options, "autocommit": True, "row_factory": dict_row})
    weakref.finalize(checkpointer, connection.close)
    store = PostgresStore(connection)
    store.setup()
    return store
