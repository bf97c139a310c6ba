"""Applying settings to one bare chat model, and coping when it refuses them."""

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig

from langchain_adareason.models.crossing import messages_for
from langchain_adareason.models.delivery import past_gemini_cache, with_reasoning_sent
from langchain_adareason.models.descriptions import DESCRIPTIONS, with_descriptions
from langchain_adareason.models.faults import is_bad_argument
from langchain_adareason.models.gate import gated_call, note_failure
from langchain_adareason.models.prices import ASKED_KEY
from langchain_adareason.models.providers import translate
from langchain_adareason.models.refusals import Refusals, blame, refusals_of, refused_in
from langchain_adareason.models.structure import (
    bare_model,
    bound_kwargs,
    configured,
    map_models,
    priced_model,
)

SETTINGS_KEY = "adareason_settings"
"""The keyword argument that carries `Settings` down, and the reply's metadata key for what was applied."""

_MessageT = TypeVar("_MessageT", bound=BaseMessage)


@dataclass(frozen=True, slots=True)
class Settings:
    """Model arguments in portable terms."""

    values: Mapping[str, Any] = field(default_factory=dict)
    fresh: bool = False
    """Bypass LangChain's cache, which would turn samples into copies of one reply."""
    is_whole: bool = False
    """Stream to no listener, since the reply may be thrown away."""
    origin: Any = None
    """On a route, the user's own client, for which the messages were written."""


def annotated(message: _MessageT, metadata: Mapping[str, Any]) -> _MessageT:
    """A copy with more response metadata. The original may live on in a cache."""
    return message.model_copy(update={"response_metadata": {**message.response_metadata, **metadata}})


@dataclass(frozen=True, slots=True)
class _Attempt:
    model: Any
    to_call: Any
    """`model`, or a copy that has no cache."""
    kwargs: dict[str, Any]
    applied: dict[str, Any]
    not_applied: dict[str, str]
    suspects: Refusals
    """What earlier attempts at this call were refused for."""
    origin: Any

    def parts(
        self, messages: list[BaseMessage], config: RunnableConfig | None
    ) -> tuple[Any, list[BaseMessage]]:
        """The model to call, and the messages as its provider takes them."""
        client, given = bare_model(self.model), bound_kwargs(self.model) | self.kwargs
        if is_routed := self.origin is not None and isinstance(client, BaseChatModel):
            messages = messages_for(client, self.origin, messages)
        model = map_models(
            self.to_call, lambda each: with_reasoning_sent(each, messages, given, is_routed=is_routed)
        )
        return model, past_gemini_cache(client, messages, given, config)

    def succeeded(self, message: _MessageT) -> _MessageT:
        # Only now is it sure that the settings were at fault, and not something that the error also quoted.
        refusals_of(bare_model(self.model)).update(self.suspects)
        notes: dict[str, Any] = {SETTINGS_KEY: {"applied": self.applied, "not_applied": self.not_applied}}
        if gated_call.get():
            asked = priced_model(self.model)
            notes[ASKED_KEY] = [asked.name, asked.provider]
        return annotated(message, notes)


class Leaf(Runnable[Any, AIMessage]):
    """Stands where a bare model stood, below the user's bindings and fallbacks. It adds no traced run."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        return str(self.model.get_name(suffix, name=name))

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        attempt = self.prepare(kwargs, config)
        while True:
            try:
                return attempt.succeeded(self._send(*attempt.parts(input, config), config, attempt.kwargs))
            except Exception as error:  # noqa: BLE001
                attempt = self._after(error, attempt, kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> AIMessage:
        attempt = self.prepare(kwargs, config)
        while True:
            try:
                return attempt.succeeded(
                    await self._asend(*attempt.parts(input, config), config, attempt.kwargs)
                )
            except Exception as error:  # noqa: BLE001
                attempt = self._after(error, attempt, kwargs)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[AIMessage]:
        attempt = self.prepare(kwargs, config)
        while True:
            try:
                model, messages = attempt.parts(input, config)
                chunks = iter(model.stream(messages, config, **attempt.kwargs))
                first = next(chunks)
                break
            except Exception as error:  # noqa: BLE001
                attempt = self._after(error, attempt, kwargs)
        yield attempt.succeeded(first)
        yield from chunks

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessage]:
        attempt = self.prepare(kwargs, config)
        while True:
            try:
                model, messages = attempt.parts(input, config)
                chunks = model.astream(messages, config, **attempt.kwargs)
                first = await anext(chunks)
                break
            except Exception as error:  # noqa: BLE001
                attempt = self._after(error, attempt, kwargs)
        yield attempt.succeeded(first)
        async for chunk in chunks:
            yield chunk

    def prepare(self, kwargs: Mapping[str, Any], config: RunnableConfig | None = None) -> _Attempt:
        """What would be sent for a call with these keyword arguments."""
        return _attempt(configured(self.model, config), kwargs, {})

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

    def _after(self, error: Exception, failed: _Attempt, kwargs: Mapping[str, Any]) -> _Attempt:
        """The next attempt, less the setting of ours that `error` blames. Raises it if it blames none."""
        if not (refusal := blame(error, failed.applied, {**bound_kwargs(failed.model), **kwargs})):
            if gated_call.get():
                note_failure(error, getattr(bare_model(failed.model), "max_retries", None))
            raise error
        if not is_bad_argument(error) and (call := gated_call.get()):
            gate, key = call
            gate.count_retry(key, error)
        return _attempt(failed.model, kwargs, failed.suspects | refusal)


def _attempt(model: Any, kwargs: Mapping[str, Any], suspects: Refusals) -> _Attempt:
    own = dict(kwargs)
    settings: Settings = own.pop(SETTINGS_KEY, None) or Settings()
    # Some clients would send None as JSON null.
    values = {name: value for name, value in settings.values.items() if value is not None}
    bare, given = bare_model(model), bound_kwargs(model) | own
    if descriptions := values.pop(DESCRIPTIONS, None):
        own |= with_descriptions(given, descriptions)
    refused = refused_in(refusals_of(bare), values, given) | {r.setting: why for r, why in suspects.items()}
    translation = translate(bare, {name: values[name] for name in values if name not in refused}, given)
    refused |= translation.not_applied
    applied = {name: value for name, value in values.items() if name not in refused}
    to_call = map_models(model, _uncached) if settings.fresh else model
    to_call = map_models(to_call, unstreamed) if settings.is_whole else to_call
    return _Attempt(model, to_call, own | translation.kwargs, applied, refused, suspects, settings.origin)


def unstreamed(model: Any) -> Any:
    """A copy that streams to no listener. Some clients lose the log-probabilities when they stream."""
    if not isinstance(model, BaseChatModel):
        return model
    # ChatOpenAI(streaming=True) would still ask its server for a stream, and then fail to read it.
    own = {"streaming": False} if getattr(model, "streaming", False) else {}
    return model.model_copy(update={"disable_streaming": True, **own})


def _uncached(model: Any) -> Any:
    if not isinstance(model, BaseChatModel) or model.cache is False:
        return model
    cached = model.cache is not None or get_llm_cache() is not None
    return model.model_copy(update={"cache": False}) if cached else model
