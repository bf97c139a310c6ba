"""Loading examples from a file or from rows."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.chats import Turn
from langchain_adareason.tasks.example import RATED_DOWN, Example, calls_text
from langchain_adareason.tasks.files.cells import is_blank, structured
from langchain_adareason.tasks.files.choices import with_letters
from langchain_adareason.tasks.files.columns import Columns, matching
from langchain_adareason.tasks.files.exchanges import Closings, reply_of
from langchain_adareason.tasks.files.exports import by_prefix
from langchain_adareason.tasks.files.feedback import by_feedback
from langchain_adareason.tasks.files.formats import read_file
from langchain_adareason.tasks.files.old_outputs import left_out, unreferenced, untrusted, without
from langchain_adareason.tasks.files.rows import RowReader
from langchain_adareason.tasks.files.table import Table, from_records

_ANNOTATOR = r"(?:annotator|rater|labell?er|worker)(?:id|name|email)?|(?:completed|labell?ed|annotated)by"
_OF_ANNOTATOR = (
    rf"{_ANNOTATOR}|(?:annotation|assignment)id|(?:created|updated|annotated)at|timestamp|leadtime"
    r"|agreement|confidence|notes?"
)


def load_examples(
    source: str | os.PathLike[str] | Iterable[Any],
    *,
    question: str | Sequence[str] | None = None,
    answer: str | Sequence[str] | None = None,
    tool_calls: str | Sequence[str] | None = None,
    alternatives: str | Sequence[str] | None = None,
    choices: str | Sequence[str] | None = None,
    first_choice: int | None = None,
    rationale: str | None = None,
    task: str | None = None,
    id: str | None = None,  # noqa: A002
    group: str | None = None,
    feedback: str | Iterable[Any] | None = None,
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
        tool_calls: The column of the calls that are wanted. `[]` grades no calls, not even a chat file's.
        alternatives: The columns of other right answers. The answer's own, where it lists them; `[]` for none.
        choices: A column that holds a list of choices, or one column for each choice.
        first_choice: The number of the first choice, 0 or 1, where answers are the choices' numbers.
        rationale: The column of worked reasoning.
        task: The column to group results by.
        id: The column that names each example.
        group: The column that names an incident, a customer or a document, whose rows give each other away.
        feedback: Read logs by this key or column of their feedback, or by a list of LangSmith's `Feedback`. An
            approved output is a reference, and so is a correction. Any other row is not `is_labelled`.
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
            "tool_calls": tool_calls,
            "alternatives": alternatives,
            "choices": choices,
            "rationale": rationale,
            "task": task,
            "id": id,
            "group": group,
        }
    )
    read = _examples if feedback is None else partial(_from_logs, feedback)
    if not isinstance(source, str | os.PathLike):
        try:
            return read(_read_iterable(source), columns, first_choice, "the examples")
        except UsageError as error:
            raise UsageError(f"Cannot load the examples: {error}") from None
    try:
        needed = columns if feedback is None else columns.of_questions
        table = read_file(
            Path(source).expanduser(), needed, encoding=encoding, delimiter=delimiter, sheet=sheet
        )
        return read(table, columns, first_choice, source)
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


def _from_logs(
    feedback: str | Iterable[Any], table: Table, columns: Columns, first_choice: int | None, source: object
) -> list[Example]:
    """Where approved outputs for one question differ, a correction settles it, or else a person must."""
    rated = by_feedback(_without_prefixes(table, columns), columns, feedback)
    found = _by_place(rated.questions, columns.of_questions, first_choice, source)
    for place in rated.rated_down & found.keys():
        found[place].source[RATED_DOWN] = True
    alike = defaultdict[tuple[str, ...], dict[str, Example]](dict)
    for place, each in (
        _by_place(rated.approved, columns, first_choice, source) if rated.approved.rows else {}
    ).items():
        alike[_all_asked(each)][place] = each
    for rivals in alike.values():
        best = {place: each for place, each in rivals.items() if place in rated.corrected} or rivals
        if not any(_disagreement(next(iter(best.values())), each) for each in best.values()):
            found |= best
    return list(found.values())


def _examples(table: Table, columns: Columns, first_choice: int | None, source: object) -> list[Example]:
    found = _by_place(table, columns, first_choice, source)
    _check_conflicts(found)
    return list(found.values())


def _by_place(table: Table, columns: Columns, first_choice: int | None, source: object) -> dict[str, Example]:
    if not table.rows:
        raise UsageError("it holds no examples; give at least one row with a question and an answer.")
    table = _without_prefixes(table, columns)
    faults = unreferenced(table, columns)
    referenced = without(table, faults)
    parts = columns.resolve(referenced) if referenced.names else {}
    replies = {place: reply_of(row, parts) for place, row in referenced.rows.items() if isinstance(row, dict)}
    faults |= untrusted(referenced, columns, parts, replies)
    table = without(table, faults)
    reader, examples = _reader(table, columns, parts, replies), []
    for place, row in table.rows.items():
        with _naming(place):
            examples.append(row if isinstance(row, Example) else reader.example(row, replies[place]))
    if parts.get("answer"):
        examples = with_letters(examples, parts["answer"][0], parts["choices"], first_choice)
    for (place, row), example in zip(table.rows.items(), examples, strict=True):
        if not isinstance(row, Example):
            with _naming(place):
                record = table.records.get(place)
                sides = record.source if record else reader.source(row, replies[place], example)
            example.source.update(to_jsonable_python(sides, bytes_mode="base64", fallback=str))
    if faults:
        warnings.warn(f"In {source}, left out {left_out(faults)}.", stacklevel=4)
    for guess in reader.guesses:
        warnings.warn(f"In {source}, {guess}", stacklevel=4)
    return dict(zip(table.rows, examples, strict=True))


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place} {error}") from None


def _reader(
    table: Table, columns: Columns, parts: dict[str, list[str]], replies: dict[str, list[Turn]]
) -> RowReader:
    rows = [row for row in table.rows.values() if isinstance(row, dict)]
    is_list = None
    if parts.get("answer") and columns.named["alternatives"] is not None:
        is_list = parts["answer"][0] in parts["alternatives"]
    closings = Closings(replies.get(place, []) for place in table.rows)
    are_offered = any(structured(row.get(name)) for row in rows for name in ("tools", "functions"))
    has_calls = any(not is_blank(row.get(name)) for row in rows for name in parts["tool_calls"])
    is_of_tools = columns.grades_calls and (closings.has_calls or has_calls or are_offered)
    return RowReader(parts, is_list, closings if is_of_tools else None, has_calls)


def _without_prefixes(table: Table, columns: Columns) -> Table:
    """A prefix marks a side only where the names say nothing as they stand, unlike input_tokens in a log."""
    questions = columns.candidates("question", table.names)
    is_whole = all(
        isinstance(structured(row.get(name)), Mapping) for name in questions for row in table.sample
    )
    is_answered = any(columns.candidates(part, table.names) for part in ("answer", "tool_calls"))
    if table.inputs or (questions and not is_whole and is_answered):
        return table
    sided = Table()
    for place, row in table.rows.items():
        if isinstance(row, Example) or (record := by_prefix(row)) is None:
            return table
        sided.add(place, record)
    named = (part for part, name in columns.named.items() if name)
    return sided if all(columns.candidates(part, sided.names) for part in named) else table


def _check_conflicts(examples: dict[str, Example]) -> None:
    first_places: dict[tuple[str, ...], str] = {}
    for place, example in examples.items():
        first_place = first_places.setdefault(_all_asked(example), place)
        first = examples[first_place]
        if first is not example and (found := _disagreement(first, example)):
            raise UsageError(
                f"{first_place} and {place} give the question {example.question[:60]!r} different answers, "
                f"{found[0][:100]!r} and {found[1][:100]!r}; correct or remove one."
            )


def _all_asked(example: Example) -> tuple[str, ...]:
    # What the tools returned is part of the reply, and a call's id is new each time.
    variables = {
        n: v for n, v in example.variables.items() if n != "tool_results" or example.tool_calls is None
    }
    # Each annotator's row has its own ids, times and remarks.
    if matching(_ANNOTATOR, variables):
        variables = {name: value for name, value in variables.items() if not matching(_OF_ANNOTATOR, [name])}
    turns = [
        (each.type, each.content, [(call["name"], call["args"]) for call in getattr(each, "tool_calls", ())])
        for each in example.messages
    ]
    return example.text, repr(sorted(variables.items())), digest(turns) if turns else ""


def _disagreement(one: Example, other: Example) -> tuple[str, str] | None:
    """The parts of two references that cannot both be right."""
    if one.tool_calls is not None and other.tool_calls is not None:
        if sorted(map(digest, one.tool_calls)) != sorted(map(digest, other.tool_calls)):
            return calls_text(one.tool_calls), calls_text(other.tool_calls)
        if one.variables.get("tool_results") != other.variables.get("tool_results"):
            return None
    is_same = one.answer == other.answer or one.answer_text.casefold() == other.answer_text.casefold()
    return (
        (one.answer_text, other.answer_text) if one.has_answer and other.has_answer and not is_same else None
    )
