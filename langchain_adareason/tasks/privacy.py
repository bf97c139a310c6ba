"""Keeping keys, addresses and personal numbers out of what is stored and shown to others."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, TypeVar, cast

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.detectors import DATA_URL, Kind, find
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.stand_ins import StandIns, identity

Redact = Callable[[str], str] | bool
_Json = TypeVar("_Json")

_NAMES_A_MEDIUM = {"mime_type", "mimeType", "media_type", "source_type", "format"}
_HEADERS = ("columns", "column_names", "headers", "header", "fields")
_ENCODED = re.compile(r"[\w+/\n-]*=*")
_SHORTEST_UNGUESSABLE = 16
_EXAMPLES_A_LABEL = 4


def private_values(text: str) -> list[str]:
    """The keys and tokens, e-mail and IP addresses, and phone, card and account numbers in `text`."""
    return list(dict.fromkeys(text[each.start : each.end] for each in find(text)))


def checked_redact(redact: object) -> Redact:
    """The option `redact`, if it is one."""
    if not (isinstance(redact, bool) or callable(redact)):
        raise UsageError(f"`redact` must be True, False or a function from text to text, not {redact!r:.60}.")
    return redact


def labels_of(examples: Sequence[Example]) -> frozenset[str]:
    """The answers, where they are a few that keep coming back. One that is always copied is no label."""
    counts = Counter(each.answer_text for each in examples)
    if _EXAMPLES_A_LABEL * len(counts) > len(examples):
        return frozenset()
    return frozenset(
        each.answer_text
        for each in examples
        if counts[each.answer_text] > 1
        and each.answer_text not in f"{each.text} {each.variables} {each.history}"
    )


def redacted(value: _Json, redact: Redact = True, *, keep: Collection[str] = ()) -> _Json:  # noqa: FBT002
    """One whole example, in which each private value but those in `keep` has one stand-in throughout."""
    if redact is False:
        return value
    if redact is not True:
        return _mapped(value, lambda text, _: text if text in keep else _applied(redact, text), numbers=False)
    values: dict[str, tuple[Kind, str]] = {}

    def without_values(text: str, name: str) -> str:
        # The name of a field tells what it holds, as the words before a number do.
        cue = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name) + '": "'
        text, pieces, done = cue + text, [], len(cue)
        for kind, start, end in find(text):
            if start >= done:
                values.setdefault(identity(kind, text[start:end]), (kind, text[start:end]))
                pieces.append(text[done:start])
                done = end
        rest.append(" ".join([*pieces, text[done:]]))
        return text[len(cue) :]

    rest: list[str] = []
    _mapped(value, without_values)
    if not values:
        return value
    kept = _identities(frozenset(keep))
    # A value may stand where it was not recognised, so the seed is taken from a text that has lost them all.
    blanks = StandIns(values, kept, rest, seed="")
    seed = digest([_mapped(value, lambda text, _: blanks.put_in(text)), _one_byte(values)])
    stand_ins = StandIns(values, kept, rest, seed)
    return _mapped(value, lambda text, _: stand_ins.put_in(text))


def _one_byte(values: dict[str, tuple[Kind, str]]) -> int:
    """Tells apart examples that differ only in their values, and fits one in 256 of all possible values."""
    told = [
        each for each, (kind, _) in values.items() if kind != "password" or len(each) >= _SHORTEST_UNGUESSABLE
    ]
    return zlib.crc32(digest(told).encode()) % 256


@lru_cache(maxsize=16)
def _identities(keep: frozenset[str]) -> frozenset[str]:
    found = {identity(kind, text[start:end]) for text in keep for kind, start, end in find(text)}
    return frozenset(
        found | {identity(kind, text) for text in keep for kind in ("email", "phone", "account")}
    )


def _applied(redact: Callable[[str], str], text: str) -> str:
    pieces = DATA_URL.split(text)
    pieces[::2] = [redact(each) if each else each for each in pieces[::2]]
    if not all(isinstance(each, str) for each in pieces):
        raise UsageError("The function given as `redact` must return a string for each string.")
    return "".join(pieces)


def _mapped(value: _Json, change: Callable[[str, str], str], *, numbers: bool = True) -> _Json:
    """`change` gets each text, and the name of its field."""
    return cast("_Json", _walked(value, change, "", numbers=numbers))


def _walked(
    value: Any, change: Callable[[str, str], str], name: str, columns: Sequence[str] = (), *, numbers: bool
) -> Any:
    if isinstance(value, str):
        return change(value, name)
    if isinstance(value, list):
        if len(value) == len(columns) and not all(isinstance(each, list | dict) for each in value):
            cells = zip(value, columns, strict=True)
            return [_walked(each, change, f"{name} {column}", numbers=numbers) for each, column in cells]
        columns = columns or (_column_names(value[0]) if value else ())
        return [_walked(each, change, name, columns, numbers=numbers) for each in value]
    if isinstance(value, dict):
        columns = next((_column_names(value[key]) for key in _HEADERS if key in value), ())
        return {
            # In {"account": {"number": ...}}, it is the outer name that tells.
            change(key, "") if numbers and isinstance(key, str) else key: each
            if _is_encoded(value, key)
            else _walked(
                each, change, f"{name} {key}" if key in {"number", "id"} else key, columns, numbers=numbers
            )
            for key, each in value.items()
        }
    if numbers and isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0:
        new = change(str(int(value)), name)
        return type(value)(new) if new.removeprefix("-").isdecimal() else value
    return value


def _column_names(header: Any) -> list[str]:
    cells = header if isinstance(header, list) else []
    names: list[Any] = [each.get("name") if isinstance(each, dict) else each for each in cells]
    return names if all(isinstance(each, str) for each in names) else []


def _is_encoded(block: dict[str, Any], key: str) -> bool:
    """Whether a field holds a picture, a sound, a file or a provider's signature."""
    has_data = bool(_NAMES_A_MEDIUM & block.keys()) or block.get("type") in ("base64", "redacted_thinking")
    is_named = key in {"base64", "bytes", "signature", "encrypted_content"} or (key == "data" and has_data)
    return is_named and isinstance(held := block[key], str) and bool(_ENCODED.fullmatch(held))
