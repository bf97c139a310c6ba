"""What one cell holds."""

import ast
import json
import math
import re
from collections.abc import Mapping
from enum import Enum
from typing import Any

from langchain_adareason.errors import UsageError

_MAX_LITERAL_CHARS = 1_000_000
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""


def is_blank(value: Any) -> bool:
    """Whether a cell is empty, however its source says so."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def cell_text(value: Any, column: str) -> str:
    """The one text, number or boolean in a cell."""
    if isinstance(value, list | tuple) and len(value) <= 1:
        return cell_text(value[0], column) if value else ""
    if isinstance(value, list | tuple | Mapping):
        raise UsageError(f"has several values in column {column!r}; give one text or number.")
    if isinstance(value, Enum):
        return cell_text(value.value, column)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and math.isinf(value):
        return json.dumps(value)  # "Infinity", as the file has it
    return "" if is_blank(value) else str(value).strip()


def structured(value: Any) -> Any:
    """The list or object that a text spells, as JSON or as pandas writes it. Any other value as it is."""
    if getattr(value, "ndim", 0):  # a DataFrame's records hold arrays
        return value.tolist()
    if not isinstance(value, str) or not (text := value.strip()).startswith(("[", "{", "('", '("')):
        return value
    # An array is printed without commas, which Python would read as one text.
    if re.fullmatch(rf"\[(?:(?:{_QUOTED})\s*+)++\]", text):
        text = f"[{', '.join(re.findall(_QUOTED, text))}]"
    for parse in (json.loads, ast.literal_eval)[: 1 if len(text) > _MAX_LITERAL_CHARS else 2]:
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return value
