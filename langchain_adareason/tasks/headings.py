"""Finding the column or the tag under which each number of a text stands."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

_QUOTED = r"(?<![^\s,;\[(])(?:\"[^\"\n]{0,200}\"|'[^'\n]{0,200}')(?=\s{0,20}(?:[,;\t]|$))|\{[^{}]*\}"
# A table in a JSON string starts in the middle of a line.
_LINE = re.compile(r'^(?:.*": ")?(.+)', re.MULTILINE)
_LAYOUTS = [
    (_LINE, re.compile(r"(\|)")),
    *((_LINE, re.compile(rf"{_QUOTED}|({each})")) for each in ",;\t"),
    (re.compile(r"\[([^\[\]]+)\]"), re.compile(rf"{_QUOTED}|(,)")),
    (re.compile(r"\(([^()]+)\)"), re.compile(rf"{_QUOTED}|(,)")),
    (re.compile(r"<tr\b((?:[^<]|<(?!/?tr\b))*+)"), re.compile(r"(</t[dh]>)")),
]
_VALUE = re.compile(r"(?:[^\w<$]|<[^<>]*>|[A-Z]{1,5}[_-]?(?=\d))*+(?=\d)")
_ELEMENT = re.compile(r"<([\w:.-]++)[^<>]*>(?:\s*<(?:number|id)>)?([^<>]*\d)", re.IGNORECASE)
_NAME = re.compile(r"""["'](?:name|title|label|field)["']: ?["']([^"']*)""")
_BREAK = re.compile(r"\w{3}|\n\r?\n")
_LONGEST_HEADING = 200


def headings(text: str, tells: Callable[[str], bool]) -> dict[int, str]:
    """Map where each cell's number starts to the name of its column, row or tag, if that `tells` what it is."""
    found = {}
    cells = [(each[1], each.span(2)) for each in _ELEMENT.finditer(text)]
    for row, separator in _LAYOUTS:
        rows = [spans for each in row.finditer(text) if len(spans := _cells(each, separator)) > 1]
        cells += _named(text, rows, tells)
    for name, span in cells:
        if (value := _VALUE.match(text, *span)) and tells(words := _words(name)):
            found[value.end()] = words
    return found


def _cells(row: re.Match[str], separator: re.Pattern[str]) -> list[tuple[int, int]]:
    start, end = row.span(1)
    cuts = [each.span() for each in separator.finditer(row.string, start, end) if each[1]]
    return [(left[1], right[0]) for left, right in pairwise([(start, start), *cuts, (end, end)])]


def _named(
    text: str, rows: list[list[tuple[int, int]]], tells: Callable[[str], bool]
) -> Iterator[tuple[str, tuple[int, int]]]:
    """A header holds for the rows of its width. Within one table, the row that names most columns is it."""
    headers: dict[int, list[str]] = {}
    waiting, end = [], 0
    for row in rows:
        cells = [text[slice(*span)] for span in row]
        is_apart, end = _BREAK.search(text, end, row[0][0]), row[-1][1]
        if not any(re.search(r"\d(?:[ ()-]{0,2}\d){5}", cell) for cell in cells):
            names = [cell if tells(_words(cell)) else "" for cell in cells]
            known = [] if is_apart else headers.get(len(row), [])
            if sum(map(bool, names)) > sum(map(bool, known)):
                headers[len(row)] = names
        else:
            waiting.append((row, cells, headers.get(len(row))))
    for row, cells, header in waiting:
        # In JSON, the columns may come after the rows.
        names = header or headers.get(len(row)) or [""] * len(row)
        for name, left, span in zip(names, ["", *cells], row, strict=False):
            is_label = re.fullmatch(r"(?i)\w+(?: number| no| id)?", _words(left))
            yield name or (left if is_label else ""), span


def _words(heading: str) -> str:
    heading = heading[-_LONGEST_HEADING:]
    heading = named[1] if (named := _NAME.search(heading)) else heading
    return " ".join(re.sub(r"<[^<>]*>|\([^()]*\)|[^a-zA-Z/]|(?<=[a-z])(?=[A-Z])", " ", heading).split())
