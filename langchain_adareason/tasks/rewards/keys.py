"""The keys that an evaluator is seen to read. They name a text that has no key of its own."""

import dis
import inspect
import re
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CodeType
from typing import Any, Self

_SIDES = {
    "inputs": r"inputs|\w+ \.inputs",
    "outputs": r"outputs|(?:root_)?run \.outputs",
    "reference": r"reference_outputs|example \.outputs",
}


@dataclass(frozen=True, slots=True)
class Keys:
    """Each side maps the keys that are read to whether the evaluator would raise without them."""

    inputs: dict[str, bool]
    outputs: dict[str, bool]
    reference: dict[str, bool]
    compares_whole: bool

    @classmethod
    def read_by(cls, evaluator: Any) -> Self:
        function = inspect.unwrap(evaluator.func if isinstance(evaluator, partial) else evaluator)
        code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
        words = f" {_words(code)} " if code else ""
        sides = {}
        for side, name in _SIDES.items():
            found = re.findall(rf"(?<= )(?:{name}) (\.get )?<([^>]*)>", words)
            needed = {key for is_optional, key in found if not is_optional}
            sides[side] = {key: key in needed for _, key in found}
        either = f"(?:{_SIDES['outputs']}|{_SIDES['reference']})"
        return cls(**sides, compares_whole=bool(re.search(f" {either} {either} [=!]= ", words)))


@lru_cache(maxsize=64)
def _words(code: CodeType) -> str:
    """A word for each instruction, such as `outputs .get <label>`. Source text is not always there."""
    words = []
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            words.append(_words(step.argval))
        elif step.opname == "LOAD_CONST" and isinstance(step.argval, str):
            words.append(f"<{step.argval}>")
        elif step.opname in {"LOAD_ATTR", "LOAD_METHOD"}:
            words.append(f".{step.argval}")
        else:
            words += map(str, step.argval if isinstance(step.argval, tuple) else [step.argval])
    return " ".join(words)
