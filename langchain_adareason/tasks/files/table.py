"""Rows of named values, whatever their source."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any

from pydantic import ValidationError

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.context import column_key
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files.cells import is_blank
from langchain_adareason.tasks.files.exports import Record, unpacked
from langchain_adareason.tasks.files.label_studio import annotated, is_task

MAX_ROWS = 200_000
MAX_CELLS = 5_000_000
MAX_BYTES = 200 * 2**20
_MAX_TITLE_ROWS = 30
_MAX_ROW_NUMBER = 2**20  # as in Excel
_SAMPLE_ROWS = 200


@dataclass
class Table:
    """A table keeps each row under its place in the source, such as "row 3"."""

    rows: dict[str, dict[str, Any] | Example] = field(default_factory=dict)
    inputs: dict[str, None] = field(default_factory=dict)
    outputs: dict[str, None] = field(default_factory=dict)
    """The columns on each side, where the source tells them apart."""
    records: dict[str, Record] = field(default_factory=dict)
    """These are the records of the rows that have such sides."""

    def add(self, place: str, record: Record) -> None:
        """Add a row, unless it is empty."""
        if not all(map(is_blank, record.values.values())):
            self.rows[place] = record.values
            self.inputs |= dict.fromkeys(record.inputs)
            self.outputs |= dict.fromkeys(record.outputs)
            if record.source:
                self.records[place] = record

    @cached_property
    def names(self) -> list[str]:
        """Return the names of the columns, in one spelling each."""
        names = dict.fromkeys(chain.from_iterable(row for row in self.rows.values() if isinstance(row, dict)))
        return list({column_key(name): name for name in names}.values())

    @cached_property
    def sample(self) -> list[dict[str, Any]]:
        """The rows by which a column is judged."""
        return list(islice((row for row in self.rows.values() if isinstance(row, dict)), _SAMPLE_ROWS))

    def is_boolean(self, name: str) -> bool:
        """Whether a column holds only true and false."""
        return set(self.texts(name)) <= {"true", "false"}

    def texts(self, name: str) -> list[str]:
        """A column of the sample, in lower case."""
        return ["" if is_blank(row.get(name)) else str(row[name]).strip().casefold() for row in self.sample]


def check_size(*, rows: int = 0, cells: int = 0, size: int = 0) -> None:
    """Refuse a source that is past the limits."""
    for count, limit, text in (
        (rows, MAX_ROWS, f"{MAX_ROWS:,} rows"),
        (cells, MAX_CELLS, f"{MAX_CELLS:,} cells"),
        (size, MAX_BYTES, f"{MAX_BYTES // 2**20} MB"),
    ):
        if count > limit:
            raise UsageError(
                f"it holds more than {text}, unpacked; load a sample, since a run uses a few hundred examples."
            )


def from_records(records: Iterable[tuple[str, Any]], class_names: Mapping[str, Sequence[str]]) -> Table:
    """A table of dicts, examples or exported records. Class numbers become their names."""
    table, tasks = Table(), {}
    for count, (place, given) in enumerate(records, start=1):
        check_size(rows=count)
        if example := _example(given):
            table.rows[place] = example
            continue
        if is_task(given):
            tasks[place] = given
            continue
        if (record := unpacked(given)) is None:
            raise UsageError(
                f"{place} is of type {type(given).__name__}; give a dict or an Example for each, "
                'such as {"question": ..., "answer": ...}.'
            )
        for column, names in class_names.items():
            if isinstance(index := record.values.get(column), int):  # -1 marks an unlabelled row
                record.values[column] = names[index] if 0 <= index < len(names) else None
        table.add(place, record)
    for place, record in annotated(tasks).items():
        table.add(place, record)
    return table


def _example(given: Any) -> Example | None:
    """An example, or the one that a dict is the dump of."""
    if isinstance(given, Mapping) and given.keys() <= Example.model_fields.keys():
        source = given.get("source")
        is_dump = {"question", "messages"} <= given.keys() or (
            isinstance(source, dict) and "inputs" in source
        )
        with suppress(ValidationError):
            return Example.model_validate(given) if is_dump else None
    return given if isinstance(given, Example) else None


def from_grid(
    grid: Iterable[Sequence[str]], is_header: Callable[[Sequence[str]], bool], *, delimited: bool
) -> Table:
    """A table of the cells under a header, which may have a title above it."""
    rows = _filled_rows(grid)
    top = rows[:_MAX_TITLE_ROWS]
    if not top:
        return Table()
    headers = [index for index, (_, cells) in enumerate(top) if is_header(cells)]
    # Failing that, the widest row lets the error list the columns.
    start = headers[0] if headers else max(range(len(top)), key=lambda index: sum(map(bool, top[index][1])))
    header = top[start][1]
    _check_distinct([name for name in header if name], top[start][0])
    width = max(index for index, name in enumerate(header) if name) + 1
    check_size(cells=width * len(rows))
    if _is_total(rows[-1][1]) and len(rows) > start + 2:
        warnings.warn(f"Row {rows.pop()[0]} of the examples holds totals, and was left out.", stacklevel=2)
    records = []
    for number, cells in rows[start + 1 :]:
        if delimited and any(cells[width:]):
            raise UsageError(
                f"row {number} has more cells than the header's {width}; "
                "put quotes around a cell that holds the delimiter, or set delimiter=."
            )
        if cells != header:  # files that were joined repeat it
            padded = zip(header, chain(cells, [""] * width), strict=False)
            records.append((f"row {number}", {name: cell for name, cell in padded if name}))
    return from_records(records, {})


def _filled_rows(grid: Iterable[Sequence[str]]) -> list[tuple[int, list[str]]]:
    rows: list[tuple[int, list[str]]] = []
    count = size = 0
    for number, cells in enumerate(grid, start=1):
        if number > _MAX_ROW_NUMBER:
            raise UsageError(f"it goes on past row {_MAX_ROW_NUMBER:,}; delete what is below the examples.")
        if cells:
            count, size = count + len(cells), size + sum(map(len, cells))
            check_size(rows=len(rows), cells=count, size=size)
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append((number, stripped))
    return rows


def _is_total(cells: list[str]) -> bool:
    name, *numbers = filter(None, cells)
    is_named = re.fullmatch(r"(?:grand )?totals?:?|sum", name, re.IGNORECASE)
    return bool(is_named) and all(re.fullmatch(r"[^\w\s]*\d[\d\W]*", cell) for cell in numbers)


def _check_distinct(names: Sequence[str], row: int) -> None:
    seen = set()
    for name in names:
        if column_key(name) in seen:
            raise UsageError(f"the header in row {row} has two columns named {name[:40]!r}; rename one.")
        seen.add(column_key(name))
