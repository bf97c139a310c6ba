"""Conversations, as fine-tuning files, LangChain and LangSmith write them."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

_ROLES = {
    name: role
    for role, names in {
        "system": "system developer",
        "user": "user human",
        "assistant": "assistant ai gpt model bot",
        "tool": "tool function observation",
    }.items()
    for name in names.split()
}
_WRAPPERS = ("messages", "message", "choices", "generations")
_MAX_WRAPPING = 5
_TEXT_BLOCKS = {"text", "input_text", "output_text"}
_THOUGHT_BLOCKS = {"thinking", "reasoning", "redacted_thinking"}


class Turn(NamedTuple):
    """One message."""

    role: str
    """system, user, assistant or tool."""
    text: str
    calls: tuple[Any, ...] = ()
    """The arguments of each tool call."""
    has_media: bool = False


def turns_of(value: Any, depth: int = 0) -> list[Turn]:
    """The turns of a message, of a list of them, or of a provider's response. Empty for anything else."""
    if isinstance(value, BaseMessage):
        value = value.model_dump()
    if depth > _MAX_WRAPPING or not isinstance(value, Mapping | list | tuple):
        return []
    if isinstance(value, Mapping):
        inner = next((value[name] for name in _WRAPPERS if name in value), None)
        return [turn] if (turn := _turn(value)) else turns_of(inner, depth + 1)
    match value:
        case [str(role), str(text)] if depth and role in _ROLES:
            return [Turn(_ROLES[role], text.strip())]
    parts = [turns_of(item, depth + 1) for item in value]
    return [turn for part in parts for turn in part] if all(parts) else []


def _turn(message: Mapping[str, Any]) -> Turn | None:
    name = message.get("role") or message.get("from") or message.get("type")
    if name == "constructor" and isinstance(path := message.get("id"), list) and path:
        name = path[-1]
    role = _ROLES.get(str(name).strip().lower().removesuffix("chunk").removesuffix("message"))
    fields = message.get("data") or message.get("kwargs") or message
    if role is None or not isinstance(fields, Mapping):
        return None
    names = ("content", "value", "parts", "text", "tool_calls", "function_call")
    if not any(name in fields for name in names):
        return None
    content = next((fields[name] for name in names[:4] if fields.get(name) is not None), "")
    calls = fields.get("tool_calls") or fields.get("function_call") or []
    calls = list(calls) if isinstance(calls, list) else [calls]
    texts, has_media = [], False
    for block in content if isinstance(content, list) else [content]:
        if not isinstance(block, Mapping):
            texts.append(str(block))
        elif block.get("type", "text") in _TEXT_BLOCKS and "text" in block:
            texts.append(str(block["text"]))
        elif block.get("type") == "tool_use" or "functionCall" in block:
            calls = calls if fields.get("tool_calls") else [*calls, block]
        elif block.get("type") == "tool_result" or "functionResponse" in block:
            role = "tool"
            texts.append(str(block.get("content", block.get("functionResponse"))))
        elif block is content:
            texts.append(json.dumps(block, ensure_ascii=False, default=str))
        else:
            has_media |= block.get("type") not in _THOUGHT_BLOCKS
    return Turn(role, "\n".join(texts).strip(), tuple(map(_arguments, calls)), has_media)


def _arguments(call: Any) -> Any:
    if not isinstance(call, Mapping):
        return call
    call = call.get("function") or call.get("functionCall") or call
    return next((call[name] for name in ("args", "arguments", "input") if name in call), {})
