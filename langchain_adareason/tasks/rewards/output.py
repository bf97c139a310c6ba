"""The text of a program's output, which may be a structured object."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from langchain_adareason.errors import RewardError
from langchain_adareason.tasks.reading.reply import without_thinking

_ANSWER_FIELDS = ("answer", "final_answer", "label", "output", "result")


def output_text(output: Any, field: str | None = None) -> str:
    """The text to grade in an output. It is empty where the output holds no answer.

    Args:
        output: Text, a message, a scalar, a pydantic model, a dataclass or a dict.
        field: The field to take, dotted where it is nested; in a text, from its JSON object. By default
            the only field, or one named like an answer, or else the whole object as JSON.

    Raises:
        RewardError: A pydantic model or a dataclass has no such field.
    """
    return _text(_value(output, field, lambda fields: fields))


def answer_text(output: Any, field: str | None, choose: Callable[[dict[str, Any]], Any]) -> str:
    """Like `output_text`, but `choose` gives the value where no field stands out by its name."""
    return _text(_value(output, field, choose))


def _value(output: Any, field: str | None, choose: Callable[[dict[str, Any]], Any]) -> Any:
    if isinstance(output, BaseMessage):
        output = str(output.text)
    if isinstance(output, Mapping) and output.keys() == {"raw", "parsed", "parsing_error"}:
        output = output["parsed"]  # from with_structured_output(..., include_raw=True)
    if field is not None:
        return _named_field(_json_object(output) if isinstance(output, str) else output, field)
    fields = _fields(output)
    if not fields:
        return output if fields is None else None
    by_name = {name.casefold(): value for name, value in fields.items()}
    names = list(by_name) if len(fields) == 1 else [name for name in _ANSWER_FIELDS if name in by_name]
    return _value(by_name[names[0]], None, choose) if names else choose(fields)


def _named_field(output: Any, path: str) -> Any:
    fields = _fields(output) or {}
    if path in fields:
        return fields[path]
    name, _, rest = path.partition(".")
    if name in fields:
        return _named_field(fields[name], rest)
    # A model may leave a key out of a dict, but a class without the field is the caller's mistake.
    if fields and not isinstance(output, Mapping):
        raise RewardError(
            f"{type(output).__name__} has no field {name!r}; set field= to one of {list(fields)}."
        )
    return None


def _fields(output: Any) -> dict[str, Any] | None:
    if isinstance(output, Mapping):
        return {str(name): value for name, value in output.items()}
    if isinstance(output, BaseModel):
        return dict(output)
    if dataclasses.is_dataclass(output) and not isinstance(output, type):
        return {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    return None


def _json_object(text: str) -> Any:
    text = without_thinking(text)
    end = text.rfind("}") + 1
    # The whole object, or else the last flat one, where the prose before it has braces too.
    for start in (text.find("{"), text.rfind("{")):
        try:
            return json.loads(text[start:end])
        except (ValueError, RecursionError):
            continue
    return None


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, Enum):
        return _text(value.value)
    if isinstance(value, BaseMessage):
        return str(value.text)
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if (fields := _fields(value)) is not None:
        return json.dumps(fields, ensure_ascii=False, default=lambda inner: _fields(inner) or _text(inner))
    return str(value)
