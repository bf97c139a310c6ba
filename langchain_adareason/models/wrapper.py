"""The base of every chat model here that stands in for another."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator, Sequence
from contextvars import Context, copy_context
from typing import Any, Self

from langchain_core.callbacks import Callbacks
from langchain_core.language_models import BaseChatModel, LanguageModelInput, ModelProfile
from langchain_core.language_models.base import LangSmithParams
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, LLMResult
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.config import ensure_config, merge_configs
from langsmith import tracing_context
from pydantic import SkipValidation, model_validator

from langchain_adareason.errors import UsageError
from langchain_adareason.models.call import (
    Call,
    Delegating,
    Plan,
    aanswer,
    answer,
    arun_plan,
    run_plan,
    until_last_call,
)
from langchain_adareason.models.chunks import as_chunk
from langchain_adareason.models.delivery import noting_system
from langchain_adareason.models.leaf import SETTINGS_KEY, Settings
from langchain_adareason.models.request import Request
from langchain_adareason.models.scope import current_scope
from langchain_adareason.models.structure import (
    AnyRunnable,
    bare_model,
    branches,
    configured,
    is_configurable,
    map_models,
    model_name,
    replace_model,
)


class ChatModelWrapper(BaseChatModel, Delegating):
    """Hands each request, rewritten by `_plan`, to the wrapped model's public methods.

    The wrapper starts no run of its own, so the trace shows the real prompt and usage is counted once.
    """

    model: SkipValidation[Runnable[LanguageModelInput, Any]]
    """Any chat model, also after `bind`, `with_retry` or `with_fallbacks`."""

    @abstractmethod
    def _plan(self, request: Request) -> Call | Plan[AIMessage]:
        """One call, which can be streamed, or a plan of several."""

    async def _aplan(self, request: Request) -> Call | Plan[AIMessage]:
        return self._plan(request)

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        require_chat_model(self.model)
        for name in ("cache", "rate_limiter"):
            if getattr(self, name) is not None:
                raise UsageError(f"Set `{name}` on the wrapped model, which makes the calls.")
        return self

    def invoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AIMessage:
        request = self._request(input, config, kwargs)
        return answer(self._plan(request), request.config)

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AIMessage:
        request = self._request(input, config, kwargs)
        return await aanswer(await self._aplan(request), request.config)

    def stream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[AIMessageChunk]:
        request = self._request(input, config, kwargs)
        plan = self._plan(request)
        last = plan if isinstance(plan, Call) else run_plan(until_last_call(plan), request.config)
        if isinstance(last, Call) and self._can_stream(kwargs):
            yield from map(as_chunk, last.stream(request.config))
        else:
            yield as_chunk(last.invoke(request.config) if isinstance(last, Call) else last)

    async def astream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessageChunk]:
        request = self._request(input, config, kwargs)
        plan = await self._aplan(request)
        last = plan if isinstance(plan, Call) else await arun_plan(until_last_call(plan), request.config)
        if isinstance(last, Call) and self._can_stream(kwargs):
            async for chunk in last.astream(request.config):
                yield as_chunk(chunk)
        else:
            yield as_chunk(await last.ainvoke(request.config) if isinstance(last, Call) else last)

    def generate(
        self,
        messages: list[list[BaseMessage]],
        stop: list[str] | None = None,
        callbacks: Callbacks = None,
        **kwargs: Any,
    ) -> LLMResult:
        config = _config_of(callbacks, kwargs)
        return _as_result(self.batch(list(messages), config, stop=stop, **kwargs))

    async def agenerate(
        self,
        messages: list[list[BaseMessage]],
        stop: list[str] | None = None,
        callbacks: Callbacks = None,
        **kwargs: Any,
    ) -> LLMResult:
        config = _config_of(callbacks, kwargs)
        return _as_result(await self.abatch(list(messages), config, stop=stop, **kwargs))

    # Version 3 events skip `stream`: LangChain starts a run of its own around `_stream`. That run is hidden
    # from every handler, and the caller's config is carried past it to the real one.
    def stream_events(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Any:
        if kwargs.get("version") != "v3":
            return super().stream_events(input, config, **kwargs)
        context, silent, kwargs = self._unobserved(config, kwargs)
        return context.run(lambda: BaseChatModel.stream_events(silent, input, **kwargs))

    def astream_events(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Any:
        if kwargs.get("version") != "v3":
            return super().astream_events(input, config, **kwargs)
        context, silent, kwargs = self._unobserved(config, kwargs)

        async def start() -> Any:
            opening: Any = BaseChatModel.astream_events(silent, input, **kwargs)
            return await asyncio.create_task(opening, context=context)

        return start()

    def _unobserved(
        self, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> tuple[Context, Self, dict[str, Any]]:
        def untraced() -> Context:
            with tracing_context(enabled=False):
                return copy_context()

        silent = self.model_copy(update={"callbacks": None})
        return Context().run(untraced), silent, {**kwargs, "config_to_use": self._with_own(config)}

    def _generate(self, messages: list[BaseMessage], *_: Any, **kwargs: Any) -> ChatResult:
        reply = self.invoke(messages, _carried_config(kwargs), **kwargs)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(self, messages: list[BaseMessage], *_: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        for chunk in self.stream(messages, _carried_config(kwargs), **kwargs):
            yield ChatGenerationChunk(message=chunk)

    async def _astream(
        self, messages: list[BaseMessage], *_: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        async for chunk in self.astream(messages, _carried_config(kwargs), **kwargs):
            yield ChatGenerationChunk(message=chunk)

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[LanguageModelInput, AIMessage]:
        """Bind tools, each provider formatting them in its own way."""
        return self._around(map_models(self.model, lambda model: model.bind_tools(tools, **kwargs))).bind()

    def with_structured_output(self, schema: Any, **kwargs: Any) -> Runnable[LanguageModelInput, Any]:
        """The wrapped model's own structured output, with this wrapper in the model's place."""

        def structured(branch: AnyRunnable) -> AnyRunnable:
            def once_configured(_: Any, config: RunnableConfig) -> AnyRunnable:
                return self._structured(configured(branch, config), schema, kwargs)

            if is_configurable(bare_model(branch)):
                return RunnableLambda(once_configured)
            return self._structured(branch, schema, kwargs)

        first, *fallbacks = map(structured, branches(self.model))
        if not fallbacks:
            return first
        handled = getattr(self.model, "exceptions_to_handle", (Exception,))
        return first.with_fallbacks(fallbacks, exceptions_to_handle=handled)

    def _structured(self, branch: AnyRunnable, schema: Any, kwargs: dict[str, Any]) -> AnyRunnable:
        wrapped = []

        def wrap(bound: AnyRunnable) -> AnyRunnable:
            wrapped.append(self._around(map_models(branch, lambda _: bound)))
            return wrapped[-1]

        chain = replace_model(bare_model(branch).with_structured_output(schema, **kwargs), wrap)
        # Where the model cannot be found in its chain, tool calling is the way left to keep the wrapper.
        return (
            chain if wrapped else BaseChatModel.with_structured_output(self._around(branch), schema, **kwargs)
        )

    def _around(self, model: AnyRunnable) -> Self:
        return self.model_copy(update={"model": model})

    def _request(
        self, input: LanguageModelInput, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> Request:
        config = self._with_own(config)
        passed_on = {k: v for k, v in kwargs.items() if k != SETTINGS_KEY and (k, v) != ("stop", None)}
        messages = self._convert_input(input).to_messages()
        # Below another wrapper, the messages are no longer the caller's own.
        config = config if SETTINGS_KEY in kwargs else noting_system(config, messages)
        return Request(self.model, messages, config, passed_on, kwargs.get(SETTINGS_KEY) or Settings())

    def _with_own(self, config: RunnableConfig | None) -> RunnableConfig:
        if not (self.callbacks or self.tags or self.metadata):
            return ensure_config(config)
        own = RunnableConfig(
            callbacks=self.callbacks or [], tags=self.tags or [], metadata=self.metadata or {}
        )
        return merge_configs(own, ensure_config(config))

    def _can_stream(self, kwargs: dict[str, Any]) -> bool:
        # A run journals whole replies.
        return current_scope.get() is None and self._should_stream(
            async_api=False, **{"stream": True, **kwargs}
        )

    def _resolve_model_profile(self) -> ModelProfile | None:
        return getattr(bare_model(self.model), "profile", None)

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        inner = bare_model(configured(self.model))
        if not isinstance(inner, BaseChatModel):
            return super()._get_ls_params(stop, **kwargs)
        return inner._get_ls_params(stop, **kwargs)  # noqa: SLF001

    @property
    def _llm_type(self) -> str:
        # Other code tunes itself by this, as summarisation does its token counts.
        return str(getattr(bare_model(self.model), "_llm_type", "unknown"))

    @property
    def model_name(self) -> str:
        """The wrapped model's name, which agents read to choose a structured-output strategy."""
        # Given none, they would take the field `model` for a name.
        return model_name(self) or self._llm_type

    def get_num_tokens_from_messages(
        self, messages: list[BaseMessage], tools: Sequence[Any] | None = None
    ) -> int:
        return int(bare_model(self.model).get_num_tokens_from_messages(messages, tools))


def require_chat_model(model: Any, name: str = "model") -> None:
    """Raise unless `model` can stand where a chat model stands."""
    if not isinstance(model, Runnable) or not hasattr(bare_model(model), "bind_tools"):
        kind = "a class" if isinstance(model, type) else type(model).__name__
        raise UsageError(f"`{name}` must be a chat model, not {kind}. {_instead_of(model, name)}")


def _instead_of(model: Any, name: str) -> str:
    if isinstance(model, type):
        return f"Make one, as in {model.__name__}(...)."
    if name == "model" and isinstance(model, list | tuple):
        return "The model comes first, and then the examples."
    if name == "model" and (isinstance(model, Runnable) or callable(model)):
        return (
            "Give the model alone, and build the chain or agent around it. To tune a chain, that belongs in "
            "`program`, as in program=lambda llm: prompt | llm | parser."
        )
    given = f"{model!r:.60}" if isinstance(model, str) else "name"
    return f"Make one with init_chat_model({given}), from langchain.chat_models."


def _carried_config(kwargs: dict[str, Any]) -> RunnableConfig:
    kwargs.pop("run_manager", None)
    config: RunnableConfig = kwargs.pop("config_to_use", {"callbacks": []})
    return config


def _config_of(callbacks: Callbacks, kwargs: dict[str, Any]) -> RunnableConfig:
    named: Any = {name: kwargs.pop(name, None) for name in ("tags", "metadata", "run_name", "run_id")}
    return merge_configs({"callbacks": callbacks}, named)


def _as_result(replies: list[AIMessage]) -> LLMResult:
    return LLMResult(generations=[[ChatGeneration(message=reply)] for reply in replies])
