"""Fingerprints, by which a run knows its examples, settings and requests again."""

import hashlib
import json
import re
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel
from pydantic_core import to_jsonable_python


def _stable(value: Any) -> Any:
    """Without what would change between processes, or when a later release adds a field."""
    if isinstance(value, BaseMessage):
        return value.model_dump(exclude_defaults=True, exclude={"id"})
    if isinstance(value, BaseModel):
        dumped = value.model_dump(exclude_defaults=True, exclude=getattr(value, "undigested", None))
        # A dict may hold messages, as an example's variables do.
        return dumped | {name: held for name, held in value if name in dumped and type(held) is dict}
    return to_jsonable_python(
        value, bytes_mode="base64", fallback=lambda odd: re.sub(r"0x[0-9a-f]+", "", str(odd))
    )


def digest(value: Any) -> str:
    """A short, stable fingerprint of JSON-like data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_stable).encode()).hexdigest()[:20]
