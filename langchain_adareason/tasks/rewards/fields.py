"""Grading an output against an object, field by field."""

import json
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.reading.objects import leaves, whole_object
from langchain_adareason.tasks.rewards.base import Grade
from langchain_adareason.tasks.rewards.comparison import FieldComparison
from langchain_adareason.tasks.rewards.output import output_object, several_calls
from langchain_adareason.tasks.rewards.ratings import Scale


def reference_object(example: Example) -> dict[str, Any] | None:
    """The reference, where it is an object or the JSON text of one."""
    return example.answer if isinstance(example.answer, dict) else whole_object(example.answer)


def grade_fields(
    output: Any,
    reference: dict[str, Any],
    field: str | None,
    comparison: FieldComparison,
    ratings: Mapping[str, Scale],
) -> Grade:
    """1 where the output has every field of the reference and no other but free ones.

    Otherwise 0, unless only `ratings` are wrong.
    """
    if calls := several_calls(output):
        return Grade(score=0.0, answer=calls, feedback="The reply makes several calls, and one is wanted.")
    given = output_object(output, reference, field)
    if given is None:
        return Grade(score=0.0, readable=False, feedback="The reply holds no complete JSON object.")
    faults = comparison.faults(given, reference)
    answer = json.dumps(comparison.normal(comparison.graded(given, reference)), ensure_ascii=False)
    said, wanted = leaves(given), leaves(reference)
    scales = {path: ratings[name] for path in wanted if (name := path.rpartition(".")[2]) in ratings}
    score = float(not faults)
    if faults and faults.keys() <= scales.keys() & said.keys():
        score = fmean(scale.credit(said[path], wanted[path]) for path, scale in scales.items())
    return Grade(score=score, answer=answer, feedback=" ".join(faults.values()))


def wrong_fields(output: Any, example: Example) -> list[str]:
    """The dotted names of the fields that are wrong, missing or extra. Empty where the reference is no object."""
    if (reference := reference_object(example)) is None:
        return []
    comparison = FieldComparison().of(output, example.question)
    return list(comparison.faults(output_object(output, reference) or {}, reference))
