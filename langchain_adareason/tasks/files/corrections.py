"""A person's correction of a logged run, put into the shape of that run's outputs."""

from collections.abc import Mapping
from typing import Any

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.chats import turns_of
from langchain_adareason.tasks.files.cells import structured
from langchain_adareason.tasks.files.columns import SAID, matching

_WHOLE = f"{SAID}|answer|content|text"


def corrected(outputs: dict[str, Any], usual: dict[str, Any], correction: Any, place: str) -> dict[str, Any]:
    """It may give some fields by name, or the whole answer. A run that failed takes the `usual` shape."""
    shape, given = outputs or usual, structured(correction)
    if isinstance(given, Mapping) and isinstance(given.get("outputs"), Mapping):
        given = given["outputs"]
    if "answer" not in shape and turns_of(shape):
        return _as_reply(given)
    if isinstance(given, Mapping) and given.keys() <= shape.keys():
        return outputs | {name: _merged(outputs.get(name), value) for name, value in given.items()}
    if len(main := [*shape] if len(shape) == 1 else matching(_WHOLE, shape)) != 1:
        raise UsageError(f"{place} has a correction that names none of its outputs, {list(shape)[:10]}.")
    if isinstance(given, Mapping) and len(given) == 1 and not isinstance(structured(shape[main[0]]), Mapping):
        [given] = given.values()
    return outputs | {main[0]: _merged(outputs.get(main[0]), given)}


def _as_reply(given: Any) -> dict[str, Any]:
    if turns_of(given):
        return dict(given) if isinstance(given, Mapping) else {"messages": given}
    if not isinstance(given, Mapping):
        given = {"tool_calls": given} if isinstance(given, list) else {"output": given}
    text = next((str(given[name]) for name in matching(_WHOLE, given)), "")
    return {"messages": [{"role": "assistant", "content": text, "tool_calls": given.get("tool_calls") or []}]}


def _merged(output: Any, correction: Any) -> Any:
    """The fields that a correction leaves out were right."""
    if isinstance(fields := structured(output), Mapping) and isinstance(correction, Mapping):
        return {**fields, **correction}
    return correction
