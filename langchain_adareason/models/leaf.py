"""Applying settings to one bare chat model, and coping when it refuses them."""

import re
import weakref
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig

from langchain_adareason.models.faults import Fault, classify, describe
from langchain_adareason.models.providers import SAMPLING_SETTINGS, translate
from langchain_adareason.models.scope import gated_call

SETTINGS_KEY = "adareason_settings"
"""The keyword argument that carries `Settings` down, and the reply's metadata key for what was applied."""

_MessageT = TypeVar("_MessageT", bound=BaseMessage)
_OTHER_SPELLINGS = {
    "max_tokens": "max_?(completion_|output_|new_)?tokens",
    "reasoning_effort": "effort|think",
    "top_logprobs": "logprobs",
}
# Kept by the model's identity, so that training, serving and every bound copy share one memory.
_refusals: dict[int, dict[str, str]] = {}


@dataclass(frozen=True, slots=True)
class Settings:
    """Model arguments in portable terms."""

    values: Mapping[str, Any] = field(default_factory=dict)
    fresh: bool = False
    """Bypass LangChain's cache, which would turn samples into copies of one reply."""


def annotated(message: _MessageT, metadata: Mapping[str, Any]) -> _MessageT:
    """A copy with more response metadata. The original may live on in a cache."""
    return message.model_copy(update={"response_metadata": {**message.response_metadata, **metadata}})


@dataclass(frozen=True, slots=True)
class _Attempt:
    model: Any
    kwargs: dict[str, Any]
    applied: dict[str, Any]
    not_applied: dict[str, str]

    def annotate(self, message: _MessageT) -> _MessageT:
        return annotated(message, {SETTINGS_KEY: {"applied": self.applied, "not_applied": self.not_applied}})


class Leaf(Runnable[Any, AIMessage]):
    """Stands where a bare model stood, below the user's bindings and fallbacks. It adds no traced run."""

    def __init__(self, model: Any) -> None:
        self.model = model
        if id(model) not in _refusals:
            _refusals[id(model)] = {}
            weakref.finalize(model, _refusals.pop, id(model), None)
        self._refused = _refusals[id(model)]

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        while True:
            attempt = self.prepare(kwargs)
            try:
                return attempt.annotate(self._send(attempt.model, input, config, attempt.kwargs))
            except Exception as error:
                if not self._learn_refusal(attempt, error):
                    raise

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        while True:
            attempt = self.prepare(kwargs)
            try:
                return attempt.annotate(await self._asend(attempt.model, input, config, attempt.kwargs))
            except Exception as error:
                if not self._learn_refusal(attempt, error):
                    raise

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[AIMessage]:
        while True:
            attempt = self.prepare(kwargs)
            try:
                chunks = iter(attempt.model.stream(input, config, **attempt.kwargs))
                first = next(chunks)
                break
            except Exception as error:
                if not self._learn_refusal(attempt, error):
                    raise
        yield attempt.annotate(first)
        yield from chunks

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessage]:
        while True:
            attempt = self.prepare(kwargs)
            try:
                chunks = attempt.model.astream(input, config, **attempt.kwargs)
                first = await anext(chunks)
                break
            except Exception as error:
                if not self._learn_refusal(attempt, error):
                    raise
        yield attempt.annotate(first)
        async for chunk in chunks:
            yield chunk

    def prepare(self, kwargs: Mapping[str, Any]) -> _Attempt:
        """What would be sent for a call with these keyword arguments."""
        own = dict(kwargs)
        settings: Settings = own.pop(SETTINGS_KEY, None) or Settings()
        known = {
            name: reason
            for name, value in settings.values.items()
            if (reason := self._refused.get(name) or self._refused.get(f"{name}={value}"))
        }
        wanted = {name: value for name, value in settings.values.items() if name not in known}
        translation = translate(self.model, wanted, own)
        model = self.model
        if settings.fresh and isinstance(model, BaseChatModel) and _uses_cache(model):
            model = model.model_copy(update={"cache": False})
        applied = {name: value for name, value in wanted.items() if name not in translation.not_applied}
        return _Attempt(model, own | translation.kwargs, applied, known | translation.not_applied)

    def _send(
        self, model: Any, input: Any, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> AIMessage:
        reply: AIMessage = model.invoke(input, config, **kwargs)
        return reply

    async def _asend(
        self, model: Any, input: Any, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> AIMessage:
        reply: AIMessage = await model.ainvoke(input, config, **kwargs)
        return reply

    def _learn_refusal(self, attempt: _Attempt, error: Exception) -> bool:
        """If `error` blames a setting that we added, remember not to send it again."""
        in_client = type(error) in {TypeError, ValueError}
        text = str(error).lower()
        if not (in_client or classify(error) is Fault.REJECTED) or re.search(r"context|too long", text):
            return False
        blamed = [
            name for name in attempt.applied if re.search(_OTHER_SPELLINGS.get(name, re.escape(name)), text)
        ]
        if not blamed:
            return False
        # "temperature is not supported with reasoning effort" names two, and blames the first.
        for name in [name for name in blamed if name in SAMPLING_SETTINGS] or blamed:
            any_value = name in SAMPLING_SETTINGS or isinstance(error, TypeError)
            self._refused[name if any_value else f"{name}={attempt.applied[name]}"] = describe(error)
        if not in_client and (call := gated_call.get()):
            gate, key = call
            gate.count_retry(key, error)
        return True


def _uses_cache(model: BaseChatModel) -> bool:
    return model.cache is not False and (model.cache is not None or get_llm_cache() is not None)
