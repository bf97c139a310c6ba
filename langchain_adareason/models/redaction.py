"""Keeping API keys out of errors, which some providers and proxies make quote them."""

import os
import re
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import SecretStr

from langchain_adareason.errors import printable

_HIDDEN = "[key]"
_SHORTEST_KEY = 6
_NAMES_A_KEY = re.compile(r"((api|access|subscription)[-_]?key|secret|token|password|auth|authorization)$")
_LOOKS_LIKE_A_KEY = r"\b(?:sk-|xai-|gsk_|AIza)[\w*-]{16,}"


def redacted(text: str, error: BaseException) -> str:
    """`text`, without the keys that `error` might quote."""
    return _keys_near(error).sub(_HIDDEN, text)


def scrub(error: BaseException) -> None:
    """Take keys and escape sequences out of `error` and all that it wraps, since a traceback prints each of them."""
    keys = _keys_near(error)

    def clean(value: Any) -> Any:
        if type(value) is dict:
            return {name: clean(inner) for name, inner in value.items()}
        cleaned = printable(keys.sub(_HIDDEN, str(value)))
        return value if cleaned == str(value) else cleaned

    for each in _chain(error):
        each.args = tuple(map(clean, each.args))
        vars(each).update(
            {name: clean(held) for name, held in vars(each).items() if type(held) in {str, dict}}
        )


def _keys_near(error: BaseException) -> re.Pattern[str]:
    """Match the keys in the environment, and in each model and client that the error passed through.

    A program may hold models that the library is never given, so the traceback is the one place to find them.
    """
    frames = (frame for each in _chain(error) for frame, _ in traceback.walk_tb(each.__traceback__))
    holders = [os.environ, *(getattr(frame.f_locals.get("self"), "__dict__", {}) for frame in frames)]
    keys = {key for holder in holders for key in _keys_in(holder) if len(key) >= _SHORTEST_KEY}
    return re.compile("|".join([*map(re.escape, sorted(keys, key=len, reverse=True)), _LOOKS_LIKE_A_KEY]))


def _keys_in(holder: Mapping[str, Any]) -> Iterator[str]:
    for name, value in list(holder.items()):
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, str) and _NAMES_A_KEY.search(name.lower()):
            yield value.removeprefix("Bearer ")
        elif isinstance(value, Mapping) and name.endswith("headers"):
            yield from _keys_in(value)


def _chain(error: BaseException) -> list[BaseException]:
    found: dict[int, BaseException] = {}
    waiting: list[BaseException | None] = [error]
    while waiting:
        if (each := waiting.pop()) is not None and id(each) not in found:
            found[id(each)] = each
            waiting += [each.__cause__, each.__context__]
    return list(found.values())
