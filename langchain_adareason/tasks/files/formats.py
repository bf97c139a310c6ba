"""One reader for each file format."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.chats import turns_of
from langchain_adareason.tasks.files.columns import Columns
from langchain_adareason.tasks.files.label_studio import is_task
from langchain_adareason.tasks.files.table import MAX_BYTES, Table, check_size, from_grid, from_records

# Unicode, and the code pages that Excel saves in. Among all encodings, a short file is often misjudged.
_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-32",
    "cp1252",
    "cp1250",
    "cp1251",
    "cp932",
    "cp949",
    "gb18030",
]
_DELIMITERS = ",;\t|"
_DIALECT_SAMPLE_CHARS = 50_000
_HEADER_ROWS = 50
_PARQUET_BATCH = 64


def read_file(
    path: Path, columns: Columns, *, encoding: str | None, delimiter: str | None, sheet: str | None
) -> Table:
    """Read a file in the format that its extension names."""
    check_size(size=path.stat().st_size)
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            text = decoded(path, encoding)
            return from_grid(
                _delimited_rows(text, delimiter or _delimiter(text, columns)),
                columns.is_header,
                delimited=True,
            )
        case ".json":
            return _read_document(_parsed(decoded(path, encoding)))
        case ".yaml" | ".yml":
            return _read_document(_parsed_yaml(decoded(path, encoding)))
        case ".jsonl" | ".ndjson":
            if (text := decoded(path, encoding)).startswith("["):
                return _read_document(_parsed(text))
            lines = enumerate(text.split("\n"), start=1)
            return from_records(((f"line {n}", _parsed(line, n)) for n, line in lines if line.strip()), {})
        case ".xlsx" | ".xlsm":
            return _read_workbook(path, columns, sheet)
        case ".parquet":
            return _read_parquet(path)
    raise UsageError(
        "its format is unknown; give a .csv, .tsv, .json, .jsonl, .yaml, .xlsx or .parquet file."
    )


def decoded(path: Path, encoding: str | None = None) -> str:
    """A text file's content, in whichever encoding it was saved."""
    import chardet

    guess = None
    if encoding is None:
        guess = chardet.detect(path.read_bytes(), include_encodings=_ENCODINGS, max_bytes=MAX_BYTES)[
            "encoding"
        ]
    try:
        text = path.read_text(encoding=encoding or guess or "utf-8")
    except (UnicodeError, LookupError) as error:
        raise UsageError(f"cannot decode it ({error}); save it as UTF-8, or set encoding=.") from error
    if guess and not guess.lower().startswith(("utf", "ascii")):
        warnings.warn(
            f"{path} is not UTF-8, and was read as {guess}, which is a guess. If its letters look wrong, "
            "set encoding= (--encoding), or save it as UTF-8.",
            stacklevel=2,
        )
    return text.removeprefix("\ufeff")


def _delimiter(text: str, columns: Columns) -> str:
    import clevercsv

    # The header is the best sample, since cells of prose are full of commas and semicolons.
    lines = text[:_DIALECT_SAMPLE_CHARS].replace("\0", "").splitlines()[:_HEADER_ROWS]
    headers = [line for line in lines if columns.is_header(re.split(f'["{_DELIMITERS}]', line))]
    dialect = clevercsv.Sniffer().sniff("\n".join(headers[:1] or lines), delimiters=list(_DELIMITERS))
    return dialect.delimiter if dialect and dialect.delimiter else ","


def _delimited_rows(text: str, delimiter: str) -> Iterator[list[str]]:
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise UsageError(f"delimiter= must be one character between cells, not {delimiter!r}.")
    # The limit is global, so it is only ever raised. A cell may hold a long context.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    rows = 0
    try:
        for cells in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True):
            rows += 1
            yield cells
    except csv.Error as error:
        raise UsageError(
            f"row {rows + 1} has a stray quote ({error}); put the cell in quotes and double those inside it."
        ) from error


def _parsed(text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        fix = "name a file of JSON Lines .jsonl" if error.msg == "Extra data" else "correct it"
        line = first_line + error.lineno - 1
        raise UsageError(
            f"line {line}, column {error.colno} is not valid JSON ({error.msg}); {fix}."
        ) from error
    except (RecursionError, ValueError) as error:
        raise UsageError(
            f"the JSON from line {first_line} is nested too deep or has a huge number."
        ) from error


def _parsed_yaml(text: str) -> Any:
    import yaml

    try:
        document = yaml.load(text, yaml.BaseLoader)  # noqa: S506  # builds only texts, so 007 and no stay as typed
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"it is not valid YAML ({' '.join(str(error).split())}); correct it.") from error
    # An alias repeats a whole branch in a few bytes.
    pending, cells, size = [document], 0, 0
    while pending:
        if isinstance(node := pending.pop(), dict | list):
            pending += [*node, *node.values()] if isinstance(node, dict) else node
            cells += len(node)
            check_size(cells=cells, size=size)
        else:
            size += len(node or "")
    check_size(size=size)
    return document or []


def _read_document(records: Any) -> Table:
    match records:
        case {"results": {"results": list(tests)}} | {"tests": [{"vars": _}, *_] as tests}:  # of promptfoo
            records = tests
    if isinstance(records, dict) and not (turns_of(records) or is_task(records)):
        lists = [
            name
            for name, value in records.items()
            if value and isinstance(value, list) and isinstance(value[0], dict)
        ]
        if len(lists) > 1:
            raise UsageError(
                f"any of {lists} could hold the examples; pass one of these lists to load_examples."
            )
        records = records[lists[0]] if lists else [records]
    elif isinstance(records, dict):
        records = [records]
    if not isinstance(records, list):
        raise UsageError("it holds a single value; give a list of objects, one for each example.")
    return from_records(((f"item {n}", record) for n, record in enumerate(records, start=1)), {})


def _read_workbook(path: Path, columns: Columns, sheet: str | None) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(size=sum(member.file_size for member in archive.infolist()))
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
            return from_grid(
                _sheet_rows(_choose_sheet(workbook, columns, sheet)), columns.is_header, delimited=False
            )
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:  # XML parsers raise SyntaxError
        raise UsageError(f"it is not a readable workbook ({error}); save it again as .xlsx.") from error


def _choose_sheet(workbook: Any, columns: Columns, name: str | None) -> Any:
    if name is not None:
        if name not in workbook.sheetnames:
            raise UsageError(f"there is no sheet {name!r}; set sheet= to one of {workbook.sheetnames}.")
        return workbook[name]
    fitting = [
        sheet
        for sheet in workbook.worksheets
        if sheet.sheet_state == "visible"
        and any(map(columns.is_header, islice(_sheet_rows(sheet), _HEADER_ROWS)))
    ]
    if len(fitting) > 1:
        raise UsageError(
            f"the sheets {[sheet.title for sheet in fitting]} all hold examples; choose with sheet=."
        )
    return (fitting or workbook.worksheets)[0]


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs record a wrong size
    return (["" if cell.value is None else _shown(cell) for cell in row] for row in sheet.iter_rows())


def _shown(cell: Any) -> str:
    """A cell as it was typed: Excel stores 007, 1,200 and 50% as plain numbers with a format."""
    value, pattern = cell.value, cell.number_format or ""
    if cell.data_type == "e":  # an error such as #N/A is no value
        return ""
    if isinstance(value, datetime | date | time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    return _formatted(value, pattern)


def _formatted(value: float, pattern: str) -> str:
    if pattern.endswith("%"):
        return f"{value * 100:.15g}%"
    if value != int(value):
        return f"{value:.15g}"
    if re.fullmatch("0+", pattern):
        return f"{int(value):0{len(pattern)}d}"
    return f"{int(value):,}" if pattern == "#,##0" else str(int(value))


def _read_parquet(path: Path) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        metadata = pq.read_metadata(path)
        check_size(rows=metadata.num_rows, cells=metadata.num_rows * metadata.num_columns)
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        check_size(size=sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks))
        # Left as dictionaries, repeated texts can be measured before they are copied.
        packed = list({chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page})
        batches, size = [], 0
        with pq.ParquetFile(path, read_dictionary=packed) as file:
            for index in range(len(groups)):
                for batch in file.iter_batches(_PARQUET_BATCH, row_groups=[index]):
                    check_size(size=(size := size + sum(map(_unpacked_size, batch.columns))))
                    batches.append(
                        to_jsonable_python(batch.to_pylist(), bytes_mode="base64", inf_nan_mode="null")
                    )
            notes = file.schema_arrow.metadata or {}
    except pa.ArrowException as error:
        raise UsageError(f"it is not a readable Parquet file ({error}); export it again.") from error
    # Hugging Face keeps the names of class numbers in the schema.
    info = json.loads(notes.get(b"huggingface", "{}")).get("info", {})
    class_names = {name: kind["names"] for name, kind in info.get("features", {}).items() if "names" in kind}
    records = enumerate(chain.from_iterable(batches), start=1)
    return from_records(((f"row {n}", record) for n, record in records), class_names)


def _unpacked_size(array: Any) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_dictionary(array.type) and not pa.types.is_primitive(array.type.value_type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_unpacked_size, array.flatten()))
    return _unpacked_size(array.values) if pa.types.is_nested(array.type) else int(array.nbytes)
