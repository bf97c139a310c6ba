"""The base of every chat model here that stands in for another."""

import json
from abc import abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.callbacks import Callbacks
from langchain_core.language_models import BaseChatModel, LanguageModelInput, ModelProfile
from langchain_core.language_models.base import LangSmithParams
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, LLMResult
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs
from pydantic import SkipValidation, model_validator

from langchain_adareason.errors import UsageError
from langchain_adareason.models.call import Call, Delegating, Plan, aanswer, answer
from langchain_adareason.models.leaf import SETTINGS_KEY, Settings
from langchain_adareason.models.scope import current_scope
from langchain_adareason.models.structure import (
    AnyRunnable,
    bare_model,
    bound_kwargs,
    branches,
    map_models,
    replace_model,
)


@dataclass(frozen=True, slots=True)
class Request:
    """What a wrapper was asked."""

    model: AnyRunnable
    messages: list[BaseMessage]
    config: RunnableConfig
    kwargs: Mapping[str, Any]
    outer: Settings
    """What a wrapper around this one chose. It wins over this one's own settings."""

    @property
    def named_question(self) -> str | None:
        """The question, if the caller named it in `configurable["adareason_question"]`."""
        return self.config.get("configurable", {}).get("adareason_question")

    @property
    def has_schema(self) -> bool:
        """Whether the caller asked for structured output."""
        kwargs = {**bound_kwargs(self.model), **self.kwargs}
        return any(kwargs.get(name) for name in ("ls_structured_output_format", "response_format", "format"))

    @property
    def has_tools(self) -> bool:
        """Whether the caller offers tools, other than as a way to structured output."""
        kwargs = {**bound_kwargs(self.model), **self.kwargs}
        return bool(kwargs.get("tools")) and "ls_structured_output_format" not in kwargs

    def call(
        self,
        messages: list[BaseMessage],
        settings: Mapping[str, Any] | None = None,
        *,
        fresh: bool = False,
        role: str = "program",
        notes: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> Call:
        """A call of the wrapped model that keeps the caller's tools, schema and other arguments."""
        values = {**(settings or {}), **self.outer.values}
        return Call(self.model, messages, values, self.kwargs, fresh or self.outer.fresh, role, notes or {})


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
        if isinstance(plan, Call) and self._can_stream(kwargs):
            yield from map(_as_chunk, plan.stream(request.config))
        else:
            yield _as_chunk(answer(plan, request.config))

    async def astream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessageChunk]:
        request = self._request(input, config, kwargs)
        plan = await self._aplan(request)
        if isinstance(plan, Call) and self._can_stream(kwargs):
            async for chunk in plan.astream(request.config):
                yield _as_chunk(chunk)
        else:
            yield _as_chunk(await aanswer(plan, request.config))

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

    # Only version 3 events reach these. LangChain has started a run by then, so the inner one is not traced.
    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,  # noqa: ARG002
    ) -> ChatResult:
        reply = self.invoke(messages, {"callbacks": []}, stop=stop, **kwargs)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,  # noqa: ARG002
    ) -> Iterator[ChatGenerationChunk]:
        for chunk in self.stream(messages, {"callbacks": []}, stop=stop, **kwargs):
            yield ChatGenerationChunk(message=chunk)

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[LanguageModelInput, AIMessage]:
        """Bind tools, each provider formatting them in its own way."""
        return self._around(map_models(self.model, lambda model: model.bind_tools(tools, **kwargs))).bind()

    def with_structured_output(self, schema: Any, **kwargs: Any) -> Runnable[LanguageModelInput, Any]:
        """The wrapped model's own structured output, with this wrapper in the model's place."""
        first, *fallbacks = (self._structured(branch, schema, kwargs) for branch in branches(self.model))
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
        config = ensure_config(config)
        if self.callbacks or self.tags or self.metadata:
            own = RunnableConfig(callbacks=self.callbacks, tags=self.tags or [], metadata=self.metadata or {})
            config = merge_configs(own, config)
        passed_on = {k: v for k, v in kwargs.items() if k != SETTINGS_KEY and (k, v) != ("stop", None)}
        messages = self._convert_input(input).to_messages()
        return Request(self.model, messages, config, passed_on, kwargs.get(SETTINGS_KEY) or Settings())

    def _can_stream(self, kwargs: dict[str, Any]) -> bool:
        # A run journals whole replies.
        return current_scope.get() is None and not self._streaming_disabled(**kwargs)

    def _resolve_model_profile(self) -> ModelProfile | None:
        return getattr(bare_model(self.model), "profile", None)

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        inner = bare_model(self.model)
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
        return str(self._get_ls_params().get("ls_model_name", ""))

    def get_num_tokens_from_messages(
        self, messages: list[BaseMessage], tools: Sequence[Any] | None = None
    ) -> int:
        return int(bare_model(self.model).get_num_tokens_from_messages(messages, tools))


def require_chat_model(model: Any) -> None:
    """Raise unless `model` can stand where a chat model stands."""
    if not isinstance(model, Runnable) or not hasattr(bare_model(model), "bind_tools"):
        raise UsageError(
            f"`model` must be a chat model, not {type(model).__name__}. Make one with init_chat_model(name); "
            "a chain around it belongs in `program`."
        )


def _as_chunk(message: AIMessage) -> AIMessageChunk:
    if isinstance(message, AIMessageChunk):
        return message
    calls = [
        tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=index)
        for index, call in enumerate(message.tool_calls)
    ]
    fields = {name: value for name, value in message if name not in {"type", "tool_calls"}}
    return AIMessageChunk(**fields, tool_call_chunks=calls, chunk_position="last")


def _config_of(callbacks: Callbacks, kwargs: dict[str, Any]) -> RunnableConfig:
    named: Any = {name: kwargs.pop(name, None) for name in ("tags", "metadata", "run_name", "run_id")}
    return merge_configs({"callbacks": callbacks}, named)


def _as_result(replies: list[AIMessage]) -> LLMResult:
    return LLMResult(generations=[[ChatGeneration(message=reply)] for reply in replies])
