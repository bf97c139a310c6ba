"""One request to a model, and plans that make several. A plan serves sync and async callers alike."""

import asyncio
import warnings
from collections.abc import AsyncIterator, Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import add_usage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ContextThreadPoolExecutor, ensure_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp

from langchain_adareason.errors import AdaReasonError
from langchain_adareason.models.async_caller import in_thread, wait_for
from langchain_adareason.models.gate import addressee, gated_call
from langchain_adareason.models.leaf import SETTINGS_KEY, Leaf, Settings, annotated
from langchain_adareason.models.scope import CallScope, current_scope
from langchain_adareason.models.structure import (
    AnyRunnable,
    bare_model,
    bound_kwargs,
    map_models,
    own_arguments,
    priced_model,
)

_T = TypeVar("_T")


class Delegating:
    """Marks a chat model that makes `Call`s of its own, and passes settings on to them."""


@dataclass(frozen=True, slots=True)
class Call:
    """A request to the user's model, which may be bound, retried or have fallbacks."""

    model: AnyRunnable
    messages: list[BaseMessage]
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Portable model arguments. One that the model refuses is left out, and the reply says so."""
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    """The caller's own keyword arguments, passed on as they are."""
    fresh: bool = False
    """Bypass LangChain's cache. A call with a temperature above zero, or in a run, always does."""
    role: str = "program"
    notes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Added to the trace's metadata and, with the settings that were applied, to the reply's."""
    record: Mapping[str, Any] = field(default_factory=dict)
    """Added to the reply's metadata alone, for the later turns of its conversation."""
    is_draft: bool = False
    """Its reply may be thrown away, so no token of it is streamed, and a failure counts as an empty reply."""
    follows: Sequence[AIMessage] = ()
    """The drafts that were thrown away for this call. It ends its plan, is streamed, and bears their usage."""
    origin: Any = None
    """On a route, the user's own client, for which the messages were written."""

    def invoke(self, config: RunnableConfig | None = None) -> AIMessage:
        runnable, config, kwargs = self._prepare(config)
        send = partial(runnable.invoke, self.messages, config, **kwargs)
        scope = self._scope()
        return self._annotate(self._gated(scope, send) if scope else send())

    async def ainvoke(self, config: RunnableConfig | None = None) -> AIMessage:
        runnable, config, kwargs = self._prepare(config)
        send = partial(runnable.ainvoke, self.messages, config, **kwargs)
        if (scope := self._scope()) is None:
            return self._annotate(await send())
        loop = asyncio.get_running_loop()
        # The gate blocks, so it waits in a thread while the request itself runs on this loop.
        return self._annotate(await in_thread(partial(self._gated, scope, lambda: wait_for(send(), loop))))

    def stream(self, config: RunnableConfig | None = None) -> Iterator[AIMessage]:
        runnable, config, kwargs = self._prepare(config)
        for index, chunk in enumerate(runnable.stream(self.messages, config, **kwargs)):
            # Only once, since adding chunks up joins their metadata's strings.
            yield chunk if index else self._annotate(chunk)

    async def astream(self, config: RunnableConfig | None = None) -> AsyncIterator[AIMessage]:
        runnable, config, kwargs = self._prepare(config)
        first = True
        async for chunk in runnable.astream(self.messages, config, **kwargs):
            yield self._annotate(chunk) if first else chunk
            first = False

    def _gated(self, scope: CallScope, send: Callable[[], AIMessage]) -> AIMessage:
        arguments = {**bound_kwargs(self.model), **self.kwargs, **self.settings}
        token = addressee.set(priced_model(self.model))
        try:
            return scope.call(self.role, self.messages, arguments, own_arguments(self.model), send)
        finally:
            addressee.reset(token)

    def _scope(self) -> CallScope | None:
        passes_on = isinstance(bare_model(self.model), Delegating) or gated_call.get() is not None
        return None if passes_on else current_scope.get()

    def _prepare(self, config: RunnableConfig | None) -> tuple[AnyRunnable, RunnableConfig, dict[str, Any]]:
        config = ensure_config(config)
        config["metadata"] = {**config.get("metadata", {}), **self.notes}
        fresh = self.fresh or bool(self.settings.get("temperature")) or current_scope.get() is not None
        runnable = map_models(self.model, _taking_settings)
        settings = Settings(self.settings, fresh, self.is_draft, self.origin)
        return runnable, config, {**self.kwargs, SETTINGS_KEY: settings}

    def _annotate(self, reply: AIMessage) -> AIMessage:
        applied = reply.response_metadata.get(SETTINGS_KEY, {})
        if scope := current_scope.get():
            scope.not_applied.update(applied.get("not_applied", ()))
        notes = {name: {**note, **applied} for name, note in self.notes.items()}
        reply = annotated(reply, {**notes, **self.record})
        return with_total_usage(reply, [*self.follows, reply]) if self.follows else reply


Plan = Generator[Sequence[Call], list[AIMessage], _T]
"""Yields calls to make at once, is sent their replies, and returns its result."""


def run_plan(plan: Plan[_T], config: RunnableConfig | None = None) -> _T:
    """Make a plan's calls, in threads where it asks for several."""
    replies: Any = None
    while True:
        try:
            calls = plan.send(replies)
        except StopIteration as finished:
            result: _T = finished.value
            return result
        replies = _invoke_all(calls, config)


async def arun_plan(plan: Plan[_T], config: RunnableConfig | None = None) -> _T:
    """Make a plan's calls on the event loop."""
    replies: Any = None
    while True:
        try:
            calls = plan.send(replies)
        except StopIteration as finished:
            result: _T = finished.value
            return result
        # Siblings of a failed call are awaited, so that a run journals what it paid for.
        replies = await asyncio.gather(*(_ainvoke_one(c, config) for c in calls), return_exceptions=True)
        if failure := next((reply for reply in replies if isinstance(reply, BaseException)), None):
            raise failure


def answer(work: Call | Plan[AIMessage], config: RunnableConfig | None = None) -> AIMessage:
    """The reply that a call, or a plan, ends in."""
    return work.invoke(config) if isinstance(work, Call) else run_plan(work, config)


async def aanswer(work: Call | Plan[AIMessage], config: RunnableConfig | None = None) -> AIMessage:
    """The async twin of `answer`."""
    return await (work.ainvoke(config) if isinstance(work, Call) else arun_plan(work, config))


def until_last_call(plan: Plan[AIMessage]) -> Plan[AIMessage | Call]:
    """Ends before a call that `follows` drafts, and hands that back to be streamed."""
    replies: Any = None
    while True:
        try:
            calls = plan.send(replies)
        except StopIteration as finished:
            reply: AIMessage = finished.value
            return reply
        if calls and calls[0].follows:
            return calls[0]
        replies = yield calls


def as_plan(work: Call | Plan[AIMessage]) -> Plan[AIMessage]:
    """For use inside another plan."""
    return (yield [work])[0] if isinstance(work, Call) else (yield from work)


def with_total_usage(chosen: AIMessage, replies: Sequence[AIMessage]) -> AIMessage:
    """The chosen reply, bearing the usage of all the replies that it took."""
    usages = [reply.usage_metadata for reply in replies if reply.usage_metadata]
    return chosen.model_copy(update={"usage_metadata": reduce(add_usage, usages)}) if usages else chosen


def _invoke_all(calls: Sequence[Call], config: RunnableConfig | None) -> list[AIMessage]:
    def invoke(call: Call) -> AIMessage:
        try:
            return call.invoke(config if call.follows else _one_of_several(config))
        except Exception as error:  # noqa: BLE001
            return _in_place_of(call, error)

    if len(calls) <= 1:
        return list(map(invoke, calls))
    with ContextThreadPoolExecutor(max_workers=len(calls)) as executor:
        return list(executor.map(invoke, calls))


async def _ainvoke_one(call: Call, config: RunnableConfig | None) -> AIMessage:
    try:
        return await call.ainvoke(config if call.follows else _one_of_several(config))
    except Exception as error:  # noqa: BLE001
        return _in_place_of(call, error)


def _in_place_of(call: Call, error: Exception) -> AIMessage:
    if not call.is_draft or isinstance(error, AdaReasonError | GraphBubbleUp):
        raise error
    # The error's own text may hold a key.
    warnings.warn(
        f"A cheap model failed with {type(error).__name__}, so the next one is asked.", stacklevel=1
    )
    return AIMessage("")


def _taking_settings(model: AnyRunnable) -> AnyRunnable:
    return model if isinstance(model, Delegating | Leaf) else Leaf(model)


def _one_of_several(config: RunnableConfig | None) -> RunnableConfig:
    """Calls cannot share a run id, and a graph must not stream replies that may be thrown away."""
    config = ensure_config(config)
    config.pop("run_id", None)
    config["tags"] = [*config.get("tags", []), TAG_NOSTREAM]
    return config
