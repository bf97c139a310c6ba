"""Rows of named values, whatever their source."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TypeVar

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files.columns import Columns, column_key

T = TypeVar("T")

MAX_ROWS = 200_000
MAX_BYTES = 200 * 2**20
_MAX_TITLE_ROWS = 30


@dataclass(slots=True)
class Table:
    """Rows by their place in the source, such as "row 3"."""

    rows: dict[str, dict[str, Any] | Example] = field(default_factory=dict)
    fallbacks: dict[str, str] = field(default_factory=dict)
    """The column for a part where none has a usual name."""


def check_size(*, rows: int = 0, size: int = 0) -> None:
    """Refuse a source that is past the limits."""
    if rows > MAX_ROWS or size > MAX_BYTES:
        limit = f"{MAX_ROWS:,} rows" if rows > MAX_ROWS else f"{MAX_BYTES // 2**20} MB"
        raise UsageError(
            f"it holds more than {limit}; load a sample, since a run uses a few hundred examples."
        )


def from_records(records: Iterable[tuple[str, Any]], class_names: Mapping[str, Sequence[str]]) -> Table:
    """A table of dicts, examples or LangSmith examples. Class numbers become their names."""
    table = Table()
    for place, record in _limited(records):
        if isinstance(record, Example):
            table.rows[place] = record
            continue
        row = _flattened(record, table.fallbacks)
        if row is None:
            raise UsageError(
                f"{place} is of type {type(record).__name__}; give a dict or an Example for each."
            )
        for column, names in class_names.items():
            if isinstance(index := row.get(column), int):
                row[column] = names[index] if 0 <= index < len(names) else None  # -1 marks an unlabelled row
        table.rows[place] = row
    return table


def from_grid(grid: Iterable[Sequence[str]], columns: Columns, *, delimited: bool) -> Table:
    """A table of the cells under a header, which may have a title above it."""
    numbered = ((number, [cell.strip() for cell in cells]) for number, cells in enumerate(grid, start=1))
    rows = _limited((number, cells) for number, cells in numbered if any(cells))
    top = list(islice(rows, _MAX_TITLE_ROWS))
    if not top:
        return Table()
    headers = [index for index, (_, cells) in enumerate(top) if columns.is_header(cells)]
    # Failing that, the widest row lets the error list the columns.
    start = headers[0] if headers else max(range(len(top)), key=lambda index: sum(map(bool, top[index][1])))
    header = top[start][1]
    _check_distinct([name for name in header if name], top[start][0])
    columns.resolve([name for name in header if name], {})

    table = Table()
    width = max(index for index, name in enumerate(header) if name) + 1
    for number, cells in chain(top[start + 1 :], rows):
        if delimited and any(cells[width:]):
            raise UsageError(
                f"row {number} has more cells than the header's {width}; "
                "put quotes around a cell that holds the delimiter, or set delimiter=."
            )
        if cells != header:  # files that were joined repeat it
            padded = chain(cells, [""] * len(header))
            table.rows[f"row {number}"] = {
                name: cell for name, cell in zip(header, padded, strict=False) if name
            }
    return table


def _check_distinct(names: Sequence[str], row: int) -> None:
    seen = set()
    for name in names:
        if column_key(name) in seen:
            raise UsageError(f"the header in row {row} has two columns named {name[:40]!r}; rename one.")
        seen.add(column_key(name))


def _limited(rows: Iterable[T]) -> Iterator[T]:
    for count, row in enumerate(rows, start=1):
        check_size(rows=count)
        yield row


def _flattened(record: Any, fallbacks: dict[str, str]) -> dict[str, Any] | None:
    fields = (
        record
        if isinstance(record, Mapping)
        else {k: getattr(record, k, None) for k in ("inputs", "outputs", "id")}
    )
    if not isinstance(inputs := fields.get("inputs"), Mapping):
        return {str(name).strip(): value for name, value in record.items()} if fields is record else None
    outputs = fields.get("outputs") or {}
    if not isinstance(outputs, Mapping):
        outputs = {"output": outputs}
    outputs = {f"outputs.{name}" if name in inputs else name: value for name, value in outputs.items()}
    for part, side in (("question", inputs), ("answer", outputs)):
        if len(side) == 1:
            fallbacks.setdefault(part, *side)
    return {"id": fields.get("id"), **inputs, **outputs}
