"""The LangChain face of the local model."""

import asyncio
import hashlib
import threading
import warnings
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from queue import SimpleQueue
from typing import Any, ClassVar

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig, get_config_list
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import AliasChoices, Field, PrivateAttr, ValidationError

from langchain_adareason.errors import UsageError, takes_keywords
from langchain_adareason.models.chunks import as_chunk
from langchain_adareason.models.local.job import (
    Completion,
    Event,
    Job,
    Piece,
    Precision,
    Sampling,
    Temperature,
    TopP,
)
from langchain_adareason.models.local.tools import Tools, read_call, written
from langchain_adareason.models.local.worker import worker_for

_ROLES = {SystemMessage: "system", HumanMessage: "user", AIMessage: "assistant", ToolMessage: "user"}
_REPEATS_LOCK = threading.Lock()
_MAX_TOKENS = 256
_THINKING_MAX_TOKENS = 2048
# Where LangChain's own integrations keep reasoning: `content_blocks` has it as a block, and `content` stays a string.
_REASONING = "reasoning_content"


@takes_keywords('LocalChatModel(model="HuggingFaceTB/SmolLM2-360M-Instruct")')
class LocalChatModel(BaseChatModel):
    """A chat model on transformers that batches concurrent calls. Weights load on the first call.

    A call may set `thinking`, `temperature`, `max_tokens`, `top_p`, `seed`, `stop`, `logprobs` and `top_logprobs`.

    Example:
        ```python
        model = LocalChatModel()
        model.invoke("Name a colour.", temperature=0.7, seed=1).text
        ```
    """

    gives_logprobs: ClassVar[bool] = True

    model: str = Field(
        default="HuggingFaceTB/SmolLM2-360M-Instruct",
        validation_alias=AliasChoices("model", "model_name", "model_id"),
    )
    """A name on the Hugging Face hub, or a folder."""
    temperature: Temperature = 0.0
    max_tokens: int = Field(default=_MAX_TOKENS, ge=1)
    """Reasoning counts too. Left unset, it is 2,048 for a call with `thinking=True`."""
    top_p: TopP = 1.0
    stop: list[str] | None = None
    seed: int | None = None
    """Makes a whole run repeatable. Identical calls still differ, unless they pass a `seed` themselves."""
    thinking: bool | None = None
    """Whether the model reasons before it answers. By default it does not, unless it has no switch."""
    today: date = date(2025, 7, 8)
    """The date that a chat template tells the model. It stands still, so that replies repeat from day to day."""
    precision: Precision = "auto"
    """`"full"` never rounds the weights. `"auto"` is `"int8"` for a large model, where the processor is fast at it."""
    device: str | None = None
    """A torch device. The default is torch's accelerator, such as CUDA or MPS, or else the CPU."""
    max_batch_size: int = Field(default=32, ge=1)
    """The most calls that run at once. Further calls wait their turn."""

    _repeats: Counter[bytes] = PrivateAttr(default_factory=Counter)

    @property
    def _llm_type(self) -> str:
        return "adareason-local"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        fields = self.model_dump(include={"model", "temperature", "max_tokens", "top_p", "seed"})
        fields |= self.model_dump(
            mode="json", include={"thinking", "today", "precision"}, exclude_defaults=True
        )
        if self.max_tokens == _MAX_TOKENS and "max_tokens" in self.model_fields_set:
            fields["max_tokens_when_thinking"] = self.max_tokens  # unset, it looks the same and is more
        # LangChain overwrites "stop" with the call's own, which would drop ours from the cache key.
        return {**fields, "default_stop": self.stop}

    def batch(
        self,
        inputs: list[LanguageModelInput],
        config: RunnableConfig | list[RunnableConfig] | None = None,
        *,
        return_exceptions: bool = False,
        **kwargs: Any,
    ) -> list[AIMessage]:
        """Run the inputs with enough threads to fill a batch, unless `max_concurrency` is set."""
        configs: list[RunnableConfig] = [
            {**each, "max_concurrency": each.get("max_concurrency") or self.max_batch_size}
            for each in get_config_list(config, len(inputs))
        ]
        return super().batch(inputs, configs, return_exceptions=return_exceptions, **kwargs)

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Offer tools. A reply is text or one call, whose arguments are held to the tool's schema."""
        for always_so in ("strict", "parallel_tool_calls"):
            kwargs.pop(always_so, None)
        return self.bind(tools=list(map(convert_to_openai_tool, tools)), tool_choice=tool_choice, **kwargs)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,  # noqa: ARG002
        **kwargs: Any,
    ) -> ChatResult:
        events: SimpleQueue[Event] = SimpleQueue()
        with self._running(messages, {**kwargs, "stop": stop}, events.put):
            while isinstance(event := events.get(), Piece):
                pass
        return ChatResult(generations=[ChatGeneration(message=self._message(event))])

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,  # noqa: ARG002
        **kwargs: Any,
    ) -> ChatResult:
        events: asyncio.Queue[Event] = asyncio.Queue()
        with self._running(messages, {**kwargs, "stop": stop}, _sender(events)):
            while isinstance(event := await events.get(), Piece):
                pass
        return ChatResult(generations=[ChatGeneration(message=self._message(event))])

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,  # noqa: ARG002
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        events: SimpleQueue[Event] = SimpleQueue()
        with self._running(messages, {**kwargs, "stop": stop}, events.put):
            while isinstance(event := events.get(), Piece):
                yield _chunk(event)
        yield _last_chunk(self._message(event))

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,  # noqa: ARG002
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        events: asyncio.Queue[Event] = asyncio.Queue()
        with self._running(messages, {**kwargs, "stop": stop}, _sender(events)):
            while isinstance(event := await events.get(), Piece):
                yield _chunk(event)
        yield _last_chunk(self._message(event))

    @contextmanager
    def _running(
        self, messages: list[BaseMessage], arguments: dict[str, Any], send: Callable[[Event], None]
    ) -> Iterator[None]:
        """Hand a call to the worker, and take it back when the caller leaves, however that happens."""
        tools = Tools.offered(arguments.pop("tools", None), arguments.pop("tool_choice", None))
        thinking = self._thinking(arguments.pop("thinking", None))
        settings = self._settings(arguments, thinking=thinking)
        turns = [_turn(message) for message in messages]
        if tools:
            own = [turns.pop(0)["content"]] if turns and turns[0]["role"] == "system" else []
            turns.insert(0, {"role": "system", "content": "\n\n".join([*own, tools.instruction])})
        if self.seed is not None and settings.seed is None and settings.temperature:
            settings = settings.model_copy(update={"seed": self._next_seed(turns, settings)})
        call = Job(
            messages=turns,
            settings=settings,
            thinking=thinking,
            today=self.today,
            max_batch_size=self.max_batch_size,
            send=send,
            grammar=tools.grammar if tools else None,
        )
        try:
            worker_for(self.model, self.device, self.precision).submit(call)
            yield
        finally:
            call.abandoned = True

    def _thinking(self, given: object) -> bool | None:
        if not isinstance(given, bool | None):
            raise UsageError(f"Bad thinking {given!r}: it is True or False.")
        return self.thinking if given is None else given

    def _settings(self, arguments: dict[str, Any], *, thinking: bool | None) -> Sampling:
        # `stream` is BaseChatModel's own switch, which it passes on.
        if unknown := sorted(arguments.keys() - {*Sampling.model_fields, "stream"}):
            raise TypeError(f"LocalChatModel got an unexpected keyword argument {unknown[0]!r}")
        defaults = self.model_dump(include={"temperature", "max_tokens", "top_p", "stop"}, exclude_none=True)
        if thinking and "max_tokens" not in self.model_fields_set:
            defaults["max_tokens"] = _THINKING_MAX_TOKENS
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            return Sampling(**defaults | given)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UsageError(f"Bad {problem['loc'][0]} {problem['input']!r}: {problem['msg']}.") from None

    def _next_seed(self, turns: list[dict[str, str]], settings: Sampling) -> int:
        """A seed for the nth repeat of this call, whatever other calls arrived in between."""
        key = hashlib.sha256(ascii((self.seed, turns, settings)).encode()).digest()
        with _REPEATS_LOCK:
            self._repeats[key] += 1
            return int.from_bytes(key) + self._repeats[key]

    def _message(self, outcome: Completion | Exception) -> AIMessage:
        if isinstance(outcome, Exception):
            raise outcome
        metadata: dict[str, Any] = {"model_name": self.model, "finish_reason": outcome.finish_reason}
        if outcome.logprobs is not None:
            metadata["logprobs"] = {"content": outcome.logprobs}
        message = read_call(outcome.text) if outcome.is_tool_call else AIMessage(outcome.text)
        if message.invalid_tool_calls:
            # LangChain's parsers turn such a reply into None, and give no reason.
            warnings.warn("A tool call or structured output was cut off. Raise max_tokens.", stacklevel=2)
        if outcome.was_cut_off_thinking:
            warnings.warn(
                "A reply was cut off while thinking, and has no answer. Raise max_tokens.", stacklevel=2
            )
        message.response_metadata = metadata
        message.usage_metadata = {
            "input_tokens": outcome.input_tokens,
            "output_tokens": outcome.output_tokens,
            "total_tokens": outcome.input_tokens + outcome.output_tokens,
        }
        if outcome.reasoning:
            message.additional_kwargs[_REASONING] = outcome.reasoning
        if outcome.reasoning_tokens:
            message.usage_metadata["output_token_details"] = {"reasoning": outcome.reasoning_tokens}
        return message


def _turn(message: BaseMessage) -> dict[str, str]:
    """A message as chat templates take it."""
    for block in message.content_blocks:
        if block["type"] in {"image", "audio", "video", "file", "text-plain"}:
            raise UsageError(f"The local model reads only text, and was sent a {block['type']!r} block.")
    role = next((role for kind, role in _ROLES.items() if isinstance(message, kind)), message.type)
    parts = [str(message.text), *map(written, getattr(message, "tool_calls", ()))]
    if isinstance(message, ToolMessage):
        # Few chat templates have a role for tools.
        parts.insert(0, "The tool returned:")
    return {
        "role": message.role if isinstance(message, ChatMessage) else role,
        "content": "\n".join(filter(None, parts)),
    }


def _sender(events: asyncio.Queue[Event]) -> Callable[[Event], None]:
    """A way for the worker thread to reach a queue of the running loop."""
    loop = asyncio.get_running_loop()

    def send(event: Event) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(events.put_nowait, event)

    return send


def _chunk(piece: Piece) -> ChatGenerationChunk:
    extras = {_REASONING: piece.reasoning} if piece.reasoning else {}
    return ChatGenerationChunk(message=AIMessageChunk(content=piece.text, additional_kwargs=extras))


def _last_chunk(message: AIMessage) -> ChatGenerationChunk:
    return ChatGenerationChunk(
        message=as_chunk(message.model_copy(update={"content": "", "additional_kwargs": {}}))
    )
