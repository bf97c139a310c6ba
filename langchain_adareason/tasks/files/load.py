"""From rows to examples."""

import ast
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from pydantic_core import to_jsonable_python

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.example import Example, Unlabelled
from langchain_adareason.tasks.files.columns import Columns, column_key
from langchain_adareason.tasks.files.formats import read_file
from langchain_adareason.tasks.files.table import Table, from_records


def load_examples(
    source: str | os.PathLike[str] | Iterable[Any],
    *,
    question: str | Sequence[str] | None = None,
    answer: str | Sequence[str] | None = None,
    choices: str | Sequence[str] | None = None,
    rationale: str | None = None,
    task: str | None = None,
    id: str | None = None,  # noqa: A002
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
) -> list[Example]:
    """Load labelled examples. Columns are found by their usual names, and the rest become `variables`.

    Args:
        source: A CSV, TSV, JSON, JSON Lines, xlsx or Parquet file; or an iterable of dicts or of `Example`,
            such as a Hugging Face dataset or LangSmith's examples.
        question: The question's column, or several, which are joined as "name: value" lines.
        answer: The reference answer's column. `[]` reads questions alone, for `tune`'s `unlabelled`.
        choices: A column that holds a list of choices, or one column for each choice.
        rationale: The column of worked reasoning.
        task: The column to group results by.
        id: The column that names each example.
        encoding: A text file's encoding. By default it is detected.
        delimiter: The character between a CSV file's cells. By default it is detected.
        sheet: The name of a workbook's sheet. By default, the one that has the columns.

    Raises:
        UsageError: The source is unreadable or ambiguous, a row lacks its question or answer, or two rows
            give one question different answers.
    """
    columns = Columns(
        {
            "question": question,
            "answer": answer,
            "choices": choices,
            "rationale": rationale,
            "task": task,
            "id": id,
        }
    )
    if not isinstance(source, str | os.PathLike):
        try:
            return _examples(_read_iterable(source), columns)
        except UsageError as error:
            raise UsageError(f"Cannot load the examples: {error}") from None
    try:
        table = read_file(
            Path(source).expanduser(), columns, encoding=encoding, delimiter=delimiter, sheet=sheet
        )
        return _examples(table, columns)
    except UsageError as error:
        raise UsageError(f"Cannot load {source}: {error}") from error.__cause__
    except OSError as error:
        raise UsageError(f"Cannot load {source}: {error.strerror or error}; check the path.") from error


def _read_iterable(source: Any) -> Table:
    if isinstance(source, Mapping):
        raise UsageError(
            f"got a mapping with the keys {list(source)[:10]}; give one split, or a list of rows."
        )
    if not isinstance(source, Iterable):
        raise UsageError(f"got an object of type {type(source).__name__}; give a path, or a list of rows.")
    if hasattr(source, "iloc"):  # iterating over a DataFrame gives its column names
        raise UsageError('got a DataFrame; give frame.to_dict("records").')
    features = getattr(source, "features", None) or {}
    class_names = {name: kind.names for name, kind in features.items() if hasattr(kind, "names")}
    return from_records(((f"item {n}", record) for n, record in enumerate(source, start=1)), class_names)


def _examples(table: Table, columns: Columns) -> list[Example]:
    rows = {place: row for place, row in table.rows.items() if not _is_empty(row)}
    if not rows:
        raise UsageError("it holds no examples; give at least one row with a question and an answer.")
    names = list(dict.fromkeys(name for row in rows.values() if isinstance(row, dict) for name in row))
    parts = columns.resolve(names, table.fallbacks) if names else {}
    examples = {}
    for place, row in rows.items():
        try:
            examples[place] = row if isinstance(row, Example) else _example(row, parts)
        except UsageError as error:
            raise UsageError(f"{place} {error}") from None
    _check_conflicts(examples)
    return list(examples.values())


def _example(row: dict[str, Any], parts: dict[str, list[str]]) -> Example:
    by_key = {column_key(name): value for name, value in row.items()}
    cells = {part: {name: by_key.get(column_key(name)) for name in names} for part, names in parts.items()}

    def text(part: str) -> str:
        texts = {name: _text(value, name) for name, value in cells[part].items()}
        if len(texts) > 1:
            return "\n".join(f"{name}: {value}" for name, value in texts.items() if value)
        return "".join(texts.values())

    fields = next((dict(value) for value in cells["answer"].values() if isinstance(value, Mapping)), None)
    for part in ("question", "answer") if parts["answer"] else ("question",):
        if not (part == "answer" and fields is not None) and not text(part):
            raise UsageError(f"has no {part} in column {parts[part][0]!r}; fill it in or remove the row.")
    choices = _choices(cells["choices"])
    # The question's own columns stay, for a prompt that has {subject} and {body}.
    used = {"question", *(column_key(name) for part in parts.keys() - {"question"} for name in parts[part])}
    variables = {name: value for name, value in row.items() if column_key(name) not in used}
    alternatives = []
    if isinstance(variables.get("variables"), Mapping):  # a dumped Example
        alternatives = variables.pop("alternatives", None) or []
        variables.update(variables.pop("variables"))
    if not parts["answer"]:
        return Unlabelled(
            question=text("question"),
            choices=list(choices.values()),
            variables=variables,
            id=text("id") or None,
        )
    answer = text("answer") if fields is None else ""
    return Example(
        question=text("question"),
        answer=dict(zip(choices, ascii_uppercase, strict=False)).get(answer, answer)
        or to_jsonable_python(fields),
        alternatives=alternatives,
        choices=list(choices.values()),
        rationale=text("rationale") or None,
        variables=variables,
        task=text("task") or None,
        id=text("id") or None,
    )


def _text(value: Any, column: str) -> str:
    if isinstance(value, list | tuple) and len(value) <= 1:
        return _text(value[0], column) if value else ""
    if isinstance(value, list | tuple | Mapping):
        raise UsageError(f"has several values in column {column!r}; give one text or number.")
    if isinstance(value, Enum):
        return _text(value.value, column)
    if isinstance(value, bool):
        return str(value).lower()
    return "" if _is_blank(value) else str(value).strip()


def _choices(cells: dict[str, Any]) -> dict[str, str]:
    """The choices, each under the label that the source gives it, or else under its letter."""
    if all(map(_is_blank, cells.values())):
        return {}
    column, value = next(iter(cells.items()))
    if len(cells) > 1:
        value = list(cells.values())
        while _is_blank(value[-1]):
            value.pop()
    elif isinstance(value, str):
        value = _literal(value)
    labels: Iterable[Any] = ascii_uppercase
    if isinstance(value, Mapping):
        is_parallel = isinstance(value.get("text"), list)
        labels, value = (
            (value.get("label", labels), value["text"]) if is_parallel else (value, list(value.values()))
        )
    if not isinstance(value, list | tuple) or len(value) == 1 or len(value) > len(ascii_uppercase):
        raise UsageError(
            f'has no list of 2 to 26 choices in column {column!r}; write it as ["a", "b"], '
            "or pass choices=[] if the column holds something else."
        )
    return {str(label): _text(choice, column) for label, choice in zip(labels, value, strict=False)}


def _literal(text: str) -> Any:
    """A list in a cell, as JSON or as pandas writes it."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def _is_empty(row: dict[str, Any] | Example) -> bool:
    return isinstance(row, dict) and all(map(_is_blank, row.values()))


def _check_conflicts(examples: dict[str, Example]) -> None:
    first_places: dict[tuple[str, str], str] = {}
    for place, example in examples.items():
        first_place = first_places.setdefault((example.text, repr(sorted(example.variables.items()))), place)
        first = examples[first_place]
        if first.answer != example.answer and first.answer_text.casefold() != example.answer_text.casefold():
            raise UsageError(
                f"{first_place} and {place} give the question {example.question[:60]!r} different answers, "
                f"{first.answer_text[:60]!r} and {example.answer_text[:60]!r}; correct or remove one."
            )
