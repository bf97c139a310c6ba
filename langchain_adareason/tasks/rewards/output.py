"""The text of a program's output, which may be a structured object."""

import json
from collections.abc import Callable, Collection, Mapping
from enum import Enum
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langchain_adareason.errors import RewardError
from langchain_adareason.tasks.example import Example, calls_text
from langchain_adareason.tasks.reading.objects import read_object, whole_object
from langchain_adareason.tasks.rewards.calls import CALL_KEYS, calls_in, final_answer, is_with_raw
from langchain_adareason.tasks.rewards.comparison import as_fields, jsonable

ANSWER_FIELDS = ("answer", "final_answer", "label", "output", "result")


def output_text(output: Any, field: str | None = None) -> str:
    """The text to grade in an output. It is empty where the output holds no answer.

    Args:
        output: Text, a message, a scalar, a pydantic model, a dataclass or a dict.
        field: The field to take, dotted where it is nested; in a text, from its JSON object. By default
            the only field, or one named like an answer, or else the whole object as JSON.

    Raises:
        RewardError: A pydantic model or a dataclass has no such field.
    """
    return value_text(answer_field(output, field, lambda _: "")[1])


def answer_field(output: Any, field: str | None, choose: Callable[[dict[str, Any]], str]) -> tuple[str, Any]:
    """The name and the value of what `output_text` takes. `choose` names it where no field stands out."""
    output = _unwrapped(output)
    if field is not None:
        return field.rpartition(".")[2], _named_field(output, field)
    fields = as_fields(output)
    if not fields:
        return "", output if fields is None else None
    by_name = {name.casefold(): name for name in fields}
    names = list(fields) if len(fields) == 1 else [by_name[name] for name in ANSWER_FIELDS if name in by_name]
    if names:
        inner, value = answer_field(fields[names[0]], None, choose)
        return inner or names[0], value
    name = choose(fields)
    return name, fields.get(name, fields)


def value_text(value: Any) -> str:
    """A value as a model would write it. Empty for None."""
    if value is None:
        return ""
    if isinstance(value, Enum):
        return value_text(value.value)
    if isinstance(value, BaseMessage):
        return str(value.text)
    if isinstance(value, set | frozenset):
        return ", ".join(sorted(map(value_text, value)))
    if isinstance(value, list | tuple):
        return ", ".join(map(value_text, value))
    if (fields := as_fields(value)) is not None:
        return json.dumps(
            fields, ensure_ascii=False, default=lambda inner: as_fields(inner) or value_text(inner)
        )
    return str(value)


def graded_text(output: Any, example: Example, field: str | None = None) -> str:
    """Return `output_text`, but keep tool calls whole, and an object too where the reference is one."""
    if example.tool_calls is not None:
        calls = calls_in(output)
        if calls and not example.has_answer:
            return calls_text(calls)
        said = graded_text(final_answer(output), example.model_copy(update={"tool_calls": None}), field)
        return f"{calls_text(calls)}\n{said}" if calls else said or calls_text([])
    reference = None if isinstance(output, str) else whole_object(example.answer_text)
    fields = None if reference is None else output_object(output, reference, field)
    if fields is None:
        return output_text(output, field) or several_calls(output)
    return json.dumps(fields, ensure_ascii=False)


def several_calls(output: Any) -> str:
    """The calls of a reply that makes more than one, none of which is its answer. Otherwise nothing."""
    calls = calls_in(output) if isinstance(output, AIMessage) else []
    return calls_text(calls) if len(calls) > 1 else ""


def output_object(output: Any, names: Collection[str], field: str | None = None) -> dict[str, Any] | None:
    """The object that an output is or holds, as JSON values. `names` are the fields that are looked for."""
    if not (isinstance(output, Mapping) and "args" in names):  # the reference may itself be a tool call
        output = _unwrapped(output, prefers_call=True)
    if field is not None:
        output = _named_field(output, field)
    if isinstance(output, str):
        return read_object(output, names)
    if as_fields(output) is None:
        return None
    spellings = (jsonable(output, by_alias=by_alias) for by_alias in (False, True))
    fields = max(spellings, key=lambda spelling: sum(name in spelling for name in names))
    return fields if isinstance(fields, dict) else None


def _unwrapped(output: Any, *, prefers_call: bool = False) -> Any:
    """An output without the message, the tool call or the list of one call that carries it."""
    if isinstance(output, AIMessage) and output.tool_calls and (prefers_call or not output.text):
        return None if several_calls(output) else output.tool_calls[0]["args"]
    if isinstance(output, BaseMessage):
        return str(output.text)
    if isinstance(output, list) and len(output) == 1 and as_fields(output[0]) is not None:
        return _unwrapped(output[0])
    if is_with_raw(output):
        return output["parsed"]
    is_call = isinstance(output, Mapping) and len(output) > 1 and output.keys() <= CALL_KEYS
    return output["args"] if is_call and isinstance(output.get("args"), Mapping) else output


def _named_field(output: Any, path: str) -> Any:
    name, _, rest = path.partition(".")
    fields = as_fields(read_object(output, {path, name}) if isinstance(output, str) else output) or {}
    if path in fields:
        return fields[path]
    if name in fields:
        return _named_field(fields[name], rest)
    # A model may leave a key out of a dict, but a class without the field is the caller's mistake.
    if fields and not isinstance(output, Mapping | str):
        raise RewardError(
            f"{type(output).__name__} has no field {name!r}; set field= to one of {list(fields)}."
        )
    return None
