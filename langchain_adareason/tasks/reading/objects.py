"""Finding a JSON object in a reply, and comparing objects field by field."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from typing import Any

from langchain_adareason.tasks.reading.moments import normal_moment
from langchain_adareason.tasks.reading.reply import closing_brace, without_thinking
from langchain_adareason.tasks.reading.words import normal_text

_OPENING = re.compile(r"\{\s*(?:\}|(?://.*\s*)?[\"'\u201c]?[^{}\n:]{1,200}:)")
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30}|[1-9]\d{0,2}(?:,\d{3}){1,9})(?:\.\d{1,30})?")
_MAX_REPAIRED_CHARS = 20_000
MAX_DEPTH = 50


def read_object(text: str, names: Collection[str] = ()) -> dict[str, Any] | None:
    """The last JSON object in a reply, preferring one that has any of `names`. One that is cut off is none."""
    found = list(_objects(without_thinking(text)))
    fitting = [each for each in found if not each.keys().isdisjoint(names)]
    return next(reversed(fitting or found), None)


def whole_object(text: str) -> dict[str, Any] | None:
    """The object that a text is, in valid JSON and with nothing around it."""
    try:
        return json.loads(text) if text.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        return None


def leaves(fields: Mapping[str, Any], prefix: str = "", depth: int = 0) -> dict[str, Any]:
    """The values by their dotted paths. A null or empty value is left out, as if it were absent."""
    found: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, Mapping) and depth < MAX_DEPTH:
            found |= leaves(value, f"{prefix}{name}.", depth + 1)
        elif (value.strip() if isinstance(value, str) else value) not in (None, "", []):
            found[f"{prefix}{name}"] = value
    return found


def normal_value(value: Any, depth: int = 0, exact: re.Pattern[str] | None = None) -> Any:
    """Normalise a value's case and punctuation, and the way in which a number, date or time is written.

    Words in which `exact` is found keep their spelling.
    """
    if isinstance(value, Mapping | list) and depth >= MAX_DEPTH:
        return "..."
    if isinstance(value, Mapping):
        return {path: normal_value(leaf, depth + 1) for path, leaf in sorted(leaves(value).items())}
    if isinstance(value, list):
        return [normal_value(item, depth + 1) for item in value]
    text = f"{Decimal(f'{value:.15g}'):f}" if isinstance(value, float) else str(value).strip()
    if _PLAIN_NUMBER.fullmatch(text):
        return (text.rstrip("0").rstrip(".") if "." in text else text).replace(",", "")
    if moment := normal_moment(text):
        return moment
    if exact is None or not any(map(exact.search, text.split())):
        return normal_text(text)
    return " ".join(
        word.rstrip(".,;!?") if exact.search(word) else normal_text(word) for word in text.split()
    )


def normal_object(fields: Mapping[str, Any]) -> str:
    """One spelling for all objects with the same fields."""
    return json.dumps(normal_value(fields), ensure_ascii=False)


def _objects(text: str) -> Iterator[dict[str, Any]]:
    end, allowance = 0, _MAX_REPAIRED_CHARS
    while opening := _OPENING.search(text, end):
        start = opening.start()
        try:
            found, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            if (length := closing_brace(text[start + 1 : start + max(allowance, 0)])) is None:
                return
            end, allowance = start + length + 2, allowance - length - 2
            found = _repaired(text[start:end])
        if isinstance(found, dict):
            yield found


def _repaired(text: str) -> Any:
    import json_repair

    try:
        return json_repair.loads(text, skip_json_loads=True)
    except ValueError:  # nested too deep
        return None
