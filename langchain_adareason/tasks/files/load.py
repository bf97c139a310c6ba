"""Loading examples from a file or from rows."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files.cells import structured
from langchain_adareason.tasks.files.choices import with_letters
from langchain_adareason.tasks.files.columns import Columns
from langchain_adareason.tasks.files.exports import by_prefix
from langchain_adareason.tasks.files.formats import read_file
from langchain_adareason.tasks.files.rows import RowReader
from langchain_adareason.tasks.files.table import Table, from_records


def load_examples(
    source: str | os.PathLike[str] | Iterable[Any],
    *,
    question: str | Sequence[str] | None = None,
    answer: str | Sequence[str] | None = None,
    alternatives: str | Sequence[str] | None = None,
    choices: str | Sequence[str] | None = None,
    first_choice: int | None = None,
    rationale: str | None = None,
    task: str | None = None,
    id: str | None = None,  # noqa: A002
    encoding: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
) -> list[Example]:
    """Load labelled examples. Columns are found by their usual names, and the rest become `variables`.

    Args:
        source: A CSV, TSV, JSON, JSON Lines, YAML, xlsx or Parquet file; or an iterable of dicts or of
            `Example`, such as a Hugging Face dataset or LangSmith's examples.
        question: The question's column, or several, which are joined as "name: value" lines.
        answer: The reference answer's column, or several, which are the fields of one object. `[]` reads
            questions alone, for `tune`'s `unlabelled`.
        alternatives: The columns of other right answers. The answer's own, where it lists them; `[]` for none.
        choices: A column that holds a list of choices, or one column for each choice.
        first_choice: The number of the first choice, 0 or 1, where answers are the choices' numbers.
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
            "alternatives": alternatives,
            "choices": choices,
            "rationale": rationale,
            "task": task,
            "id": id,
        }
    )
    if not isinstance(source, str | os.PathLike):
        try:
            return _examples(_read_iterable(source), columns, first_choice, "the examples")
        except UsageError as error:
            raise UsageError(f"Cannot load the examples: {error}") from None
    try:
        table = read_file(
            Path(source).expanduser(), columns, encoding=encoding, delimiter=delimiter, sheet=sheet
        )
        return _examples(table, columns, first_choice, source)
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


def _examples(table: Table, columns: Columns, first_choice: int | None, source: object) -> list[Example]:
    if not table.rows:
        raise UsageError("it holds no examples; give at least one row with a question and an answer.")
    table = _without_prefixes(table, columns)
    parts = columns.resolve(table) if table.names else {}
    is_list = None
    if parts.get("answer") and columns.named["alternatives"] is not None:
        is_list = parts["answer"][0] in parts["alternatives"]
    reader, examples = RowReader(parts, is_list), []
    for place, row in table.rows.items():
        try:
            examples.append(row if isinstance(row, Example) else reader.example(row))
        except UsageError as error:
            raise UsageError(f"{place} {error}") from None
    if parts.get("answer"):
        examples = with_letters(examples, parts["answer"][0], parts["choices"], first_choice)
    _check_conflicts(dict(zip(table.rows, examples, strict=True)))
    for guess in reader.guesses:
        warnings.warn(f"In {source}, {guess}", stacklevel=3)
    return examples


def _without_prefixes(table: Table, columns: Columns) -> Table:
    """A prefix marks a side only where the names say nothing as they stand, unlike input_tokens in a log."""
    questions = columns.candidates("question", table.names)
    is_whole = all(
        isinstance(structured(row.get(name)), Mapping) for name in questions for row in table.sample
    )
    if table.inputs or (questions and not is_whole and columns.candidates("answer", table.names)):
        return table
    sided = Table()
    for place, row in table.rows.items():
        if isinstance(row, Example) or (record := by_prefix(row)) is None:
            return table
        sided.add(place, record)
    named = (part for part, name in columns.named.items() if name)
    return sided if all(columns.candidates(part, sided.names) for part in named) else table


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
