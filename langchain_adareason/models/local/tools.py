"""Tool calls for a model that may never have been taught them: a prompt asks, and a grammar enforces."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from uuid import uuid4

from langchain_core.messages import AIMessage, InvalidToolCall, ToolCall

from langchain_adareason.errors import UsageError

_NAME = '{"name": '
_ARGUMENTS = ', "arguments": '
# Lenient: a keyword that no grammar can enforce, such as uniqueItems, is left to the caller's own validation.
_LAYOUT = {"lenient": True, "whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


@dataclass(frozen=True, slots=True)
class Tools:
    """The tools that one reply may call, at most one of them."""

    functions: Sequence[dict[str, Any]]
    is_required: bool

    @classmethod
    def offered(cls, tools: Sequence[dict[str, Any]] | None, choice: Any) -> Self | None:
        """Read `tools` and `tool_choice` in OpenAI's shapes. Return None where the reply must be text."""
        functions = [tool["function"] for tool in tools or ()]
        name = (
            choice.get("function", {}).get("name", choice.get("type")) if isinstance(choice, dict) else choice
        )
        if not functions or name == "none":
            return None
        if name in {None, False, "auto", True, "any", "required"}:
            return cls(functions, is_required=name in {True, "any", "required"})
        if named := [function for function in functions if function["name"] == name]:
            return cls(named, is_required=True)
        raise UsageError(f"tool_choice={name!r} is none of the tools {[each['name'] for each in functions]}.")

    @property
    def instruction(self) -> str:
        listed = "\n".join(json.dumps(function, ensure_ascii=False) for function in self.functions)
        how = "Reply" if self.is_required else "If you need one, reply"
        return f"Your tools:\n{listed}\n{how} with nothing but {_NAME}...{_ARGUMENTS}{{...}}}}."

    @property
    def grammar(self) -> str:
        """Write the grammar in llguidance's dialect of Lark. Text may not start with a brace, which marks a call."""
        calls = [
            f'{json.dumps(_head(function["name"]))} %json {json.dumps(_arguments_schema(function))} "}}"'
            for function in self.functions
        ]
        return "start: " + " | ".join(calls if self.is_required else [*calls, "/[^{](.|\\n)*/"])


def written(call: ToolCall) -> str:
    """An earlier call, as the model would have written it."""
    return f"{_head(call['name'])}{json.dumps(call['args'], ensure_ascii=False)}}}"


def read_call(text: str) -> AIMessage:
    """The call in a reply that followed the grammar. It is invalid if it was cut off before its end."""
    try:
        call = json.loads(text)
    except ValueError:
        # Not left as JSON, which a stream would repair into a call that was never made.
        cut = InvalidToolCall(
            type="invalid_tool_call",
            name=None,
            args=f"Cut off: {text}",
            id=uuid4().hex,
            error="It was cut off.",
        )
        return AIMessage("", invalid_tool_calls=[cut])
    return AIMessage("", tool_calls=[ToolCall(name=call["name"], args=call["arguments"], id=uuid4().hex)])


def _head(name: str) -> str:
    return f"{_NAME}{json.dumps(name)}{_ARGUMENTS}"


def _arguments_schema(function: dict[str, Any]) -> dict[str, Any]:
    # A small model that may add fields goes on adding them.
    return {
        "type": "object",
        "additionalProperties": False,
        **function.get("parameters", {}),
        "x-guidance": _LAYOUT,
    }
