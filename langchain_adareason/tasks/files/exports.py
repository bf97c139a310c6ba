"""The records of LangSmith and promptfoo, which say what is input and what is reference."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.chats import turns_of
from langchain_adareason.tasks.context import column_key, is_answering, is_context
from langchain_adareason.tasks.files.cells import cell_text, is_blank, structured

ASSERTIONS = re.compile(r"__expected\d*|assert")
"""The names of the columns that hold promptfoo's assertions."""

_SIDE = re.compile(r"(input|reference|output)(?:[ _]?output)?s?(?:_json|[._](.+))?", re.IGNORECASE)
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


def unpacked(record: Any) -> Record | None:
    """One flat row of a dict or of a LangSmith example. None for anything else."""
    if not isinstance(record, Mapping):
        record = {name: getattr(record, name, None) for name in ("inputs", "outputs", "id", "metadata")}
        if not isinstance(record["inputs"], Mapping):
            return None
    if isinstance(record.get("testCase"), Mapping):  # a result of promptfoo holds its test
        record = record["testCase"]
    if isinstance(inputs := structured(record.get("inputs")), Mapping):
        # Beside a reference, `outputs` are those of an earlier run.
        names = ("reference_outputs", "reference", "outputs")
        outputs = structured(next((record[name] for name in names if name in record), None))
        if outputs is not None or "outputs" in record or inputs is record["inputs"]:
            return two_sides(inputs, outputs, record)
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


def by_prefix(values: Mapping[str, Any]) -> Record | None:
    """A row of a table that LangSmith wrote, with columns such as input_question or outputs.answer."""
    sides: dict[str, dict[str, Any]] = {"input": {}, "reference": {}, "output": {}}
    for name, value in values.items():
        if match := _SIDE.fullmatch(name):
            inner = structured(value) if match[2] is None else None
            sides[match[1].lower()] |= inner if isinstance(inner, Mapping) else {match[2] or name: value}
    if not sides["input"] or not (outputs := sides["reference"] or sides["output"]):
        return None
    return two_sides(sides["input"], outputs, values)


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
