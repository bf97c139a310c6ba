"""Conversations, as fine-tuning files, LangChain and LangSmith write them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

_ROLES = {
    name: role
    for role, names in {
        "system": "system developer",
        "user": "user human",
        "assistant": "assistant ai gpt model bot function_call",
        "tool": "tool function observation ipython function_call_output",
    }.items()
    for name in names.split()
}
_WRAPPERS = ("messages", "message", "choices", "generations")
_MAX_WRAPPING = 5
_TEXT_BLOCKS = {"text", "input_text", "output_text"}
_THOUGHT_BLOCKS = {"thinking", "reasoning", "redacted_thinking"}
_CONTENT = ("content", "value", "parts", "text", "output")
# What holds a call or a result: a block's type for some providers, and a key for others.
_CALLS = ("tool_use", "tool_call", "function", "function_call", "functionCall", "toolUse")
_RESULTS = ("tool_result", "function_response", "functionResponse", "toolResult")
_SHOWN = ("text", "image", "image_url", "input_image", "audio", "file", "document")
_WEIGHTS = ("weight", "train", "loss")
_IDS = ("tool_call_id", "tool_use_id", "toolUseId", "call_id")


class LoggedCall(NamedTuple):
    """A tool call, whose arguments may still be JSON text."""

    name: str
    args: Any
    id: str = ""


class Turn(NamedTuple):
    """One message."""

    role: str
    """system, user, assistant or tool."""
    text: str
    calls: tuple[LoggedCall, ...] = ()
    blocks: tuple[Mapping[str, Any], ...] = ()
    """The content in its order, where it holds more than text."""
    answers: str = ""
    """The id or else the name of the call whose result this is."""
    is_trained: bool = True
    """This is false where a fine-tuning file says not to learn from the turn."""


def turns_of(value: Any, depth: int = 0) -> list[Turn]:
    """The turns of a message, of a list of them, or of a provider's response. Empty for anything else."""
    if isinstance(value, BaseMessage):
        value = value.model_dump()
    if depth > _MAX_WRAPPING or not isinstance(value, Mapping | list | tuple):
        return []
    if isinstance(value, Mapping):
        return _turns(value) or turns_of(_first(value, _WRAPPERS), depth + 1)
    match value:
        case [str(role), str(text)] if depth and role in _ROLES:
            return [Turn(_ROLES[role], text.strip())]
    parts = [turns_of(item, depth + 1) for item in value]
    return [turn for part in parts for turn in part] if all(parts) else []


def unknown_role(value: Any) -> str:
    """The first role in a list of messages that is none of the known ones, if there is one."""
    messages = [each for each in value if isinstance(each, Mapping)] if isinstance(value, list) else []
    roles = (str(each.get("role") or each.get("from") or "") for each in messages)
    return next((role for role in roles if role and not _role(role)), "")


def call_of(given: Any) -> LoggedCall:
    """A call in any provider's form. It has no name if it is none."""
    if not isinstance(given, Mapping):
        return LoggedCall("", given)
    call = inner if isinstance(inner := _first(given, _CALLS), Mapping) else given
    args = _first(call, ("args", "arguments", "input", "parameters"))
    return LoggedCall(str(call.get("name") or ""), args, str(_first({**given, **call}, (*_IDS, "id")) or ""))


def _turns(message: Mapping[str, Any]) -> list[Turn]:
    """One turn, after one for each tool's result that the message holds."""
    name = message.get("role") or message.get("from") or message.get("type")
    if name == "constructor" and isinstance(path := message.get("id"), list) and path:
        name = path[-1]
    role = _role(name)
    fields = message.get("data") or message.get("kwargs") or message
    if role is None or not isinstance(fields, Mapping):
        return []
    content, calls = _first(fields, _CONTENT), fields.get("tool_calls") or fields.get("function_call")
    if name == "function_call":  # ShareGPT has the call as JSON text, and OpenAI's Responses as the item
        content, calls = None, content or fields
    elif not fields.keys() & {*_CONTENT, "tool_calls", "function_call"}:
        return []
    blocks = _blocks(content, role)
    results = [_result(block) for block in blocks if _is(block, _RESULTS)]
    calls = _listed(calls) or [block for block in blocks if _is(block, _CALLS)]
    said = [b for b in blocks if not (_is(b, (*_CALLS, *_RESULTS, *_THOUGHT_BLOCKS)) or b.get("thought"))]
    turn = Turn(
        role,
        "\n".join(block["text"] for block in said if block.get("type") == "text").strip(),
        tuple(map(call_of, calls)),
        tuple(said) if any(block.get("type") != "text" for block in said) else (),
        str(_first(fields, (*_IDS, "name")) or ""),
        not any(str(fields.get(mark)).lower() in {"0", "0.0", "false"} for mark in _WEIGHTS),
    )
    return [*results, turn] if said or not results else results


def _role(name: Any) -> str | None:
    return _ROLES.get(str(name).strip().lower().removesuffix("chunk").removesuffix("message"))


def _result(block: Mapping[str, Any]) -> Turn:
    result = inner if isinstance(inner := _first(block, _RESULTS), Mapping) else block
    content = _first(result, ("content", "response"))
    turn = _turns({"role": "tool", "content": content})[-1]
    return turn._replace(answers=str(_first(result, (*_IDS, "id", "name")) or ""))


def _blocks(content: Any, role: str) -> list[Mapping[str, Any]]:
    """The parts of a message's content. Data, such as the rows that a tool found, is one text of JSON."""
    given = content if isinstance(content, list) else [content]
    blocks = [_block(each) for each in given if each is not None]
    if isinstance(content, Mapping):
        is_data = role == "tool" or blocks[0].get("type") != "text"
    else:
        is_data = role == "tool" and not all(_is(b, _SHOWN) or _is(b, _RESULTS) for b in blocks)
    return [_block(json.dumps(content, ensure_ascii=False, default=str))] if is_data else blocks


def _block(given: Any) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        return {"type": "text", "text": str(given)}
    # Parquet, and the dumps of Gemini's client, fill in every key that any block has.
    block = {name: value for name, value in given.items() if value is not None}
    if "type" in block:
        block["type"] = str(block["type"])
    if "json" in block:
        return _block(json.dumps(block["json"], ensure_ascii=False, default=str))
    is_text = block.get("type", "text") in _TEXT_BLOCKS and not block.get("thought")
    if is_text and ("text" in block or "type" in block):
        return _block(str(block.get("text", "")))
    return block


def _is(block: Mapping[str, Any], kinds: tuple[str, ...]) -> bool:
    return block["type"] in kinds if "type" in block else any(kind in block for kind in kinds)


def _first(fields: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _listed(calls: Any) -> list[Any]:
    if isinstance(calls, str):
        with suppress(ValueError, RecursionError):
            calls = json.loads(calls)
    return list(calls) if isinstance(calls, list | tuple) else [calls] if calls else []
