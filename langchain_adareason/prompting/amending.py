"""Changing a reply before anyone sees it."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage
from pydantic import BaseModel, ValidationError

from langchain_adareason.models.messages import with_text

Object = dict[str, Any]


def with_object(reply: AIMessage, fields: Object) -> AIMessage:
    """With `fields` for the object in its text, unless a schema that has parsed the text refuses them."""
    others, text = dict(reply.additional_kwargs), str(reply.text)
    if isinstance(parsed := others.get("parsed"), BaseModel):
        try:
            others["parsed"] = type(parsed).model_validate(fields)
        except ValidationError:
            return reply
    elif parsed:
        others["parsed"] = fields
    new = text[: text.index("{")] + json.dumps(fields, ensure_ascii=False) + text[text.rindex("}") + 1 :]
    changed = with_text(reply, lambda _, is_first, __: new * is_first)
    return reply.model_copy(update={"content": changed.content, "additional_kwargs": others})


def with_arguments(reply: AIMessage, arguments: Sequence[Object]) -> AIMessage:
    """With these for each of its tool calls, also in the copies that clients keep and send back."""
    calls = [{**call, "args": args} for call, args in zip(reply.tool_calls, arguments, strict=True)]
    by_id = {call["id"]: call["args"] for call in calls if call["id"]}

    def updated(block: Any) -> Any:
        args = by_id.get(block.get("call_id") or block.get("id")) if isinstance(block, dict) else None
        text = json.dumps(args, ensure_ascii=False)
        copies = {"args": args, "input": args, "arguments": text, "partial_json": text}
        return block if args is None else block | {name: copies[name] for name in copies.keys() & block}

    content = reply.content if isinstance(reply.content, str) else list(map(updated, reply.content))
    others = {name: value for name, value in reply.additional_kwargs.items() if name != "tool_calls"}
    return reply.model_copy(update={"content": content, "tool_calls": calls, "additional_kwargs": others})
