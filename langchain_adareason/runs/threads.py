"""Keeping trials out of the user's checkpointers.

A fresh `thread_id` would not do: a program may name its own thread, and would then carry one trial into the next.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel

from langchain_adareason.runs.override import Override

_blank_savers: ContextVar[dict[int, InMemorySaver] | None] = ContextVar("adareason_savers", default=None)


def _checkpointer(graph: Any) -> Any:
    own, blank = vars(graph).get("checkpointer"), _blank_savers.get()
    if blank is None or not isinstance(own, BaseCheckpointSaver):
        return own
    return blank.setdefault(id(own), InMemorySaver(serde=own.serde))


def _set_checkpointer(graph: Any, saver: Any) -> None:
    vars(graph)["checkpointer"] = saver


_CHECKPOINTER = Override(Pregel, "checkpointer", lambda _: property(_checkpointer, _set_checkpointer))


@contextmanager
def blank_checkpointers() -> Iterator[None]:
    """In this context alone, each graph that has a checkpointer uses an empty one in memory."""
    token = _blank_savers.set({})
    try:
        with _CHECKPOINTER.active():
            yield
    finally:
        _blank_savers.reset(token)
