"""Streaming a reply that came whole."""

import json
from collections.abc import Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_callback_manager_for_config
from langchain_core.tracers._streaming import _StreamingCallbackHandler


class KeptReply(BaseChatModel):
    """Gives listeners a reply that was held back while it might be thrown away. Its usage was counted then."""

    reply: AIMessage

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._unbilled)])

    def _stream(self, *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        yield ChatGenerationChunk(message=as_chunk(self._unbilled))

    @property
    def _unbilled(self) -> AIMessage:
        return self.reply.model_copy(update={"usage_metadata": None})

    @property
    def _llm_type(self) -> str:
        return "kept-reply"


def is_listened_to(config: RunnableConfig) -> bool:
    """Whether a model's tokens would be streamed as events, as under `astream_events`."""
    handlers = get_callback_manager_for_config(config).handlers
    return any(isinstance(handler, _StreamingCallbackHandler) for handler in handlers)


def as_chunk(message: AIMessage) -> AIMessageChunk:
    """A whole reply as the last chunk of a stream."""
    if isinstance(message, AIMessageChunk):
        return message
    valid = [(call["name"], json.dumps(call["args"]), call["id"]) for call in message.tool_calls]
    invalid = [(call["name"], call["args"], call["id"]) for call in message.invalid_tool_calls]
    calls = [
        tool_call_chunk(name=name, args=args, id=id_, index=index)
        for index, (name, args, id_) in enumerate([*valid, *invalid])
    ]
    fields = {name: value for name, value in message if name not in {"type", "tool_calls"}}
    return AIMessageChunk(**fields, tool_call_chunks=calls, chunk_position="last")
