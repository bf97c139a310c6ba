"""Label Studio's JSON export: tasks, each with its annotators' results."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.files.exports import Record, two_sides

_REMARK = re.compile("comment|note|remark|reason|explanation|rationale", re.IGNORECASE)
_Results = dict[str, list[Any]]
"""What was chosen, marked or written in each control."""


def is_task(given: Any) -> bool:
    """Whether a record is one of Label Studio's."""
    has_data = isinstance(given, Mapping) and isinstance(given.get("data"), Mapping)
    return has_data and any(isinstance(given.get(name), list) for name in ("annotations", "predictions"))


def annotated(tasks: Mapping[str, Mapping[str, Any]]) -> dict[str, Record]:
    """A row for each task, by its place. Predictions are a model's, and are not read."""
    results = {place: _agreed(place, task) for place, task in tasks.items()}
    # Where one task has several choices or any span, every task's answer is a list.
    lists = {
        control
        for found in results.values()
        for control, values in found.items()
        if len(values) > 1 or isinstance(values[0], Mapping)
    }
    controls = {control for found in results.values() for control in found}
    records = {}
    for place, found in results.items():
        outputs = {control: values if control in lists else values[0] for control, values in found.items()}
        record = two_sides(tasks[place]["data"], outputs, tasks[place])._replace(has_reference=bool(found))
        if len(controls) == 1 and lists and found:  # a bare list would be read as alternatives
            record.values[next(iter(record.outputs))] = outputs
        records[place] = record
    return records


def _agreed(place: str, task: Mapping[str, Any]) -> _Results:
    """The results that are marked as ground truth, or else those of most annotators."""
    try:
        done = [each for each in task.get("annotations") or () if not each.get("was_cancelled")]
        votes = list(filter(None, map(_results, [each for each in done if each.get("ground_truth")] or done)))
    except (AttributeError, KeyError, TypeError) as error:
        raise UsageError(
            f"{place} has annotations that are not Label Studio's; export it as JSON."
        ) from error
    agreed = {}
    for control in dict.fromkeys(control for vote in votes for control in vote):
        given = [vote[control] for vote in votes if control in vote]
        [(most, count)] = Counter(map(digest, given)).most_common(1)
        if 2 * count <= len(given):
            raise UsageError(
                f"the annotators of {place} (task {task.get('id')}) disagree on {control!r}, {given!s:.100}; "
                "mark one annotation as ground truth, or remove the task."
            )
        agreed[control] = next(values for values in given if digest(values) == most)
    return agreed


def _results(annotation: Mapping[str, Any]) -> _Results:
    found: _Results = defaultdict(list)
    for result in annotation.get("result") or ():
        if "from_name" not in result:  # a relation between two other results
            continue
        value, kind = result["value"], result["type"]
        if kind == "textarea" and _REMARK.search(result["from_name"]) and len(annotation["result"]) > 1:
            continue
        held = value.get("text" if kind == "textarea" else kind, value)
        for each in held if isinstance(held, list) else [held]:
            if kind.endswith("labels"):
                found[result["from_name"]].append({"text": value.get("text"), "label": each})
            else:
                found[result["from_name"]].append(" > ".join(each) if kind == "taxonomy" else each)
    return {str(control): sorted(values, key=str) for control, values in found.items()}
