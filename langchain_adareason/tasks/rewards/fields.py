"""Grading an output against an object, field by field."""

import json
from typing import Any

from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.reading.objects import leaves, normal_object, normal_value, whole_object
from langchain_adareason.tasks.rewards.base import Grade
from langchain_adareason.tasks.rewards.output import output_object

_MAX_SHOWN_CHARS = 200


def reference_object(example: Example) -> dict[str, Any] | None:
    """The reference, where it is an object or the JSON text of one."""
    return example.answer if isinstance(example.answer, dict) else whole_object(example.answer)


def grade_fields(output: Any, reference: dict[str, Any], field: str | None = None) -> Grade:
    """1 where the output has every field of the reference and no other, and otherwise 0."""
    given = output_object(output, reference, field)
    if given is None:
        return Grade(score=0.0, readable=False, feedback="The reply holds no complete JSON object.")
    faults = _faults(given, reference)
    return Grade(score=float(not faults), answer=normal_object(given), feedback=" ".join(faults.values()))


def wrong_fields(output: Any, example: Example) -> list[str]:
    """The dotted names of the fields that are wrong, missing or extra. Empty where the reference is no object."""
    reference = reference_object(example)
    return [] if reference is None else list(_faults(output_object(output, reference) or {}, reference))


def _faults(output: dict[str, Any], reference: dict[str, Any]) -> dict[str, str]:
    given, wanted = leaves(output), leaves(reference)
    faults = {}
    for path in wanted | given:
        if path not in given:
            faults[path] = f"{_shown(path)} is missing: it should be {_shown(wanted[path])}."
        elif path not in wanted:
            faults[path] = f"{_shown(path)} is extra: it should be left out, not {_shown(given[path])}."
        elif normal_value(given[path]) != normal_value(wanted[path]):
            faults[path] = (
                f"{_shown(path)} is wrong: it should be {_shown(wanted[path])}, not {_shown(given[path])}."
            )
    return faults


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_SHOWN_CHARS else f"{text[:_MAX_SHOWN_CHARS]}..."
