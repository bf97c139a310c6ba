"""Saving and opening what users keep: policies, prompts, action spaces and reports."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from langchain_adareason.atomic import write_atomically
from langchain_adareason.errors import UsageError, first_problem


def save(what: str, path: str | Path, data: bytes | str) -> None:
    """Write one file, or raise an error that names `what` it is."""
    try:
        write_atomically(Path(path), data)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot save {what} as {path}: {error}") from error


@contextmanager
def opening(what: str, path: str | Path) -> Iterator[None]:
    """Turn whatever a missing or spoiled file raises into one error that names it."""
    try:
        yield
    except (OSError, ValueError, KeyError, RecursionError) as error:
        raise UsageError(f"Cannot open {what} in {path}: {first_problem(error)}") from error


def read_json(data: bytes, newest: int) -> Any:
    """Parsed, unless its format is later than `newest`."""
    parsed = json.loads(data)
    check_format(parsed, newest)
    return parsed


def check_format(data: Any, newest: int) -> None:
    """Raise if stored `data` comes from a later release."""
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > newest:
        raise UsageError(f"The format is version {data['format']}; upgrade langchain-adareason.")


def whole_characters(text: str) -> str:
    """Text that was cut inside an emoji holds half of it, which no file or request can take."""
    return re.sub(r"[\ud800-\udfff]", "?", text)
