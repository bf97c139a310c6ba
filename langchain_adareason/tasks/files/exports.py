"""The records of LangSmith, MLflow and promptfoo, which say what is input and what is reference."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.chats import turns_of
from langchain_adareason.tasks.context import column_key, is_answering, is_context
from langchain_adareason.tasks.files.cells import cell_text, is_blank, structured

ASSERTIONS = re.compile(r"__expected\d*|assert")
"""The names of the columns that hold promptfoo's assertions."""

TRUTH = (
    r"(?:expected|correct|corrected|gold|golden|true|ideal|best|right|verified|groundtruth|gt|reference|target)"
    r"(?:answer|output|response|label|result|category|class|intent)"
    r"|expected|groundtruths?|truth|gt|gold|ideal|answerkey"
)
"""The names that only a reference has."""
CRITERIA = {"expected_facts", "guidelines", "expected_retrieved_context"}
"""MLflow's expectations that are for a judge, and are no answer."""

_REFERENCES = ("expectations", "reference_outputs", "reference")
OF_FEEDBACK = ("feedback", "feedbacks", "correction")
"""Where an exported run may hold its feedback, besides `feedback_stats`."""
_RUN_MARKS = ("run_type", "feedback_stats")
_LOG_MARKS = (*_RUN_MARKS, "trace_id", "dataset_record_id", "error")
_SIDE = re.compile(
    r"(input|reference|expectation|output)(?:[ _]?output)?s?(?:_json|[._](.+))?", re.IGNORECASE
)
_ASSERTION = re.compile(r"([a-z][a-z-]*)(?:\([\d.]+\))?(?::(.*))?", re.DOTALL)
_WITH_REFERENCE = re.compile(
    r"equals|i?contains(?:-any|-all)?|starts-with|similar|factuality|model-graded-factuality|levenshtein"
    r"|rouge-n|bleu|gleu|meteor"
)
# Any other text is what the output must equal.
_WITHOUT_REFERENCE = re.compile(
    r"(?:not|is|contains|context|llm|model-graded|trace)-.+|regex|javascript|python|ruby|fn|eval|file|grade"
    r"|webhook|latency|perplexity(?:-score)?|classifier|moderation|guardrails|g-eval|answer-relevance"
    r"|select-best|max-score|assert-set|finish-reason|word-count|cost"
)
_VARIABLE = re.compile(r"\{\{ ?(\w+) ?\}\}")


class Record(NamedTuple):
    """A row's values, and the names on each side where the source tells them apart."""

    values: dict[str, Any]
    inputs: Iterable[str] = ()
    outputs: Iterable[str] = ()
    source: dict[str, Any] | None = None
    """The sides under their own names, for `Example.source`."""
    has_reference: bool | None = None
    """This is None where the source has no place for references apart from its outputs."""
    run: Mapping[str, Any] | None = None
    """What is known of the run, where the outputs are a model's."""


def unpacked(record: Any) -> Record | None:
    """One flat row of a dict or of a LangSmith example. None for anything else."""
    if not isinstance(record, Mapping):
        names = ("inputs", "outputs", "id", "metadata", *_REFERENCES, *_LOG_MARKS, *OF_FEEDBACK)
        record = {name: getattr(record, name) for name in names if hasattr(record, name)}
        if not isinstance(record.get("inputs"), Mapping):
            return None
    if isinstance(record.get("testCase"), Mapping):  # a result of promptfoo holds its test
        record = record["testCase"]
    if sided := _by_keys(record):
        return sided
    if isinstance(record.get("vars"), Mapping) or {"vars", "assert"} <= record.keys():
        if not isinstance(record["vars"], Mapping):
            raise UsageError(
                f"the vars {record['vars']!r:.60} of a test are no mapping; give names and values."
            )
        record = {**record["vars"], "assert": record.get("assert")}
    values = {str(name).strip(): value for name, value in record.items()}
    if "assert" not in values and "__expected" not in values and "__expected1" not in values:
        return Record(values)
    asserted = _VARIABLE.findall(str([value for name, value in values.items() if ASSERTIONS.fullmatch(name)]))
    return Record(
        values, [name for name in values if not (name[:2] == "__" or name in asserted or is_answering(name))]
    )


def _by_keys(record: Mapping[str, Any]) -> Record | None:
    """A record with `inputs`. Beside a reference, its `outputs` are those of an earlier run."""
    inputs, outputs = structured(record.get("inputs")), structured(record.get("outputs"))
    if "inputs" in record and "expectations" in record and not isinstance(inputs, Mapping):
        inputs = {"inputs": record["inputs"]}
    if not isinstance(inputs, Mapping):
        return None
    names = [name for name in record if name in _REFERENCES or re.fullmatch(TRUTH, column_key(str(name)))]
    for name in names:
        if is_blank(given := structured(record[name])) or given == {}:
            continue
        if not isinstance(given, Mapping):
            given = {"output" if name in _REFERENCES else name: record[name]}
        has_answer = any(key not in CRITERIA and not is_blank(value) for key, value in given.items())
        return two_sides(inputs, given, record)._replace(has_reference=has_answer)
    if not (names or "outputs" in record or inputs is record["inputs"]):
        return None
    # LangSmith's references are always a dict.
    is_logged = names or not (is_blank(outputs) or isinstance(outputs, Mapping))
    run = run_marks(record) or (
        {name: record.get(name) for name in ("error", *OF_FEEDBACK)} if is_logged else None
    )
    return two_sides(inputs, outputs, record)._replace(has_reference=False if names else None, run=run)


def run_marks(record: Mapping[str, Any], *, is_flat: bool = False) -> dict[str, Any]:
    """The fields that show a record to be a run's. In a flat row, an `error` or an id may be anything."""
    is_run = any(name in record for name in (_RUN_MARKS if is_flat else _LOG_MARKS))
    return (
        {name: record.get(name) for name in ("error", "status", "feedback_stats", *OF_FEEDBACK)}
        if is_run
        else {}
    )


def by_prefix(values: Mapping[str, Any]) -> Record | None:
    """A row of a table that LangSmith wrote, with columns such as input_question or outputs.answer."""
    sides: dict[str, dict[str, Any]] = {"input": {}, "reference": {}, "output": {}}
    for name, value in values.items():
        if match := _SIDE.fullmatch(name):
            inner = structured(value) if match[2] is None else None
            side = match[1].lower().replace("expectation", "reference")
            sides[side] |= inner if isinstance(inner, Mapping) else {match[2] or name: value}
    if not sides["input"] or not (outputs := sides["reference"] or sides["output"]):
        return None
    return two_sides(sides["input"], outputs, values)._replace(
        run=None if sides["reference"] else run_marks(values)
    )


def asserted_answers(row: Mapping[str, Any], column: str) -> tuple[list[Any], set[str]]:
    """The answers that a row's assertions accept, and the kinds of assertion that give none."""
    found: list[list[Any]] = []
    skipped = set()
    for kind, value in _assertions(row):
        texts = value if isinstance(value, list) else [value]
        if not _WITH_REFERENCE.fullmatch(kind) or str(value).startswith("file://"):
            skipped.add(kind)
        elif isinstance(value, Mapping):
            found.append([value])
        else:
            texts = [_VARIABLE.sub(lambda m: str(row.get(m[1], m[0])), cell_text(t, column)) for t in texts]
            found += [[text] for text in texts] if kind.endswith("-all") else [texts]
    if len({str(each).casefold() for each in found}) > 1 or _VARIABLE.search(str(found)):
        raise UsageError(
            f"has assertions in column {column!r} that are not one answer, {found!s:.100}; "
            "put the reference in a column of its own, and name it with answer=."
        )
    return next(iter(found), []), skipped


def _assertions(row: Mapping[str, Any]) -> Iterable[tuple[str, Any]]:
    for name, cell in row.items():
        if not ASSERTIONS.fullmatch(name) or is_blank(cell):
            continue
        if isinstance(cell, list):
            yield from (
                (str(each.get("type")).strip().lower(), each.get("value"))
                for each in cell
                if isinstance(each, Mapping)
            )
            continue
        match = _ASSERTION.fullmatch(text := cell_text(cell, name))
        kind, value = match.groups() if match else ("", None)
        is_known = _WITH_REFERENCE.fullmatch(kind) or _WITHOUT_REFERENCE.fullmatch(kind)
        if not is_known or (value is None and not kind.startswith(("is-", "contains-", "not-is-"))):
            kind, value = "equals", text
        yield kind, (value or "").split(",") if kind.endswith(("-any", "-all")) else value


def two_sides(inputs: Mapping[str, Any], outputs: Any, record: Mapping[str, Any]) -> Record:
    """One flat row of a record's inputs and references."""
    metadata = structured(record.get("metadata"))
    source = {
        "inputs": inputs,
        "outputs": outputs
        if isinstance(outputs, Mapping)
        else {}
        if outputs is None
        else {"output": outputs},
        "metadata": metadata if isinstance(metadata, Mapping) else {},
    }
    is_reply = isinstance(outputs, Mapping) and "answer" not in outputs and turns_of(outputs)
    outputs = {"output": outputs} if is_reply else source["outputs"]
    # An output must not pass for an input of the same name, nor for a passage to send.
    taken = set(map(column_key, inputs))
    outputs = {
        f"outputs.{name}" if column_key(name) in taken or is_context(name) else name: value
        for name, value in outputs.items()
    }
    return Record({"id": record.get("id"), **inputs, **outputs}, inputs, outputs, source)
