"""Serving async callers from code that is written once, as sync code.

An async entry point runs its sync twin in a thread. That thread hands the user's programs and rewards back
to the caller's event loop, so that async clients and tools run where they were made.
"""

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from langchain_core.runnables.config import ContextThreadPoolExecutor

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class AsyncCaller:
    """The coroutine on whose behalf the current thread works."""

    loop: asyncio.AbstractEventLoop
    cancelled: threading.Event = field(default_factory=threading.Event)


async_caller: ContextVar[AsyncCaller | None] = ContextVar("adareason_async_caller", default=None)


async def in_thread(function: Callable[[], _T]) -> _T:
    """Run `function` in a thread of its own: the loop's few shared threads would cap the concurrency."""
    executor = ContextThreadPoolExecutor(max_workers=1)
    try:
        return await asyncio.wrap_future(executor.submit(function))
    finally:
        executor.shutdown(wait=False)


async def run_for_async_caller(function: Callable[[], _T]) -> _T:
    """Run a whole sync run. If cancelled, stop it and wait until its calls in flight are journaled."""
    caller = AsyncCaller(asyncio.get_running_loop())
    token = async_caller.set(caller)
    task = asyncio.create_task(in_thread(function))
    async_caller.reset(token)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        caller.cancelled.set()
        with contextlib.suppress(Exception):
            await task
        raise


def wait_for(awaitable: Awaitable[_T], loop: asyncio.AbstractEventLoop | None = None) -> _T:
    """Block this worker thread on `awaitable`, which runs on the caller's loop if there is one."""

    async def result() -> _T:
        return await awaitable

    if loop is None and (caller := async_caller.get()):
        loop = caller.loop
    return asyncio.run_coroutine_threadsafe(result(), loop).result() if loop else asyncio.run(result())
