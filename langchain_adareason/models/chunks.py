"""Streaming a reply that came whole."""

import json

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk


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
