"""How many tokens messages hold, where no provider has counted them."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.messages.utils import count_tokens_approximately

_A_PICTURE, _A_PAGE = 1000, 2000
_MEDIA = {"image", "file", "audio", "video", "text-plain"}


def approximate_tokens(messages: Iterable[BaseMessage]) -> int:
    """Estimate text by its length. Pictures and files are billed by what they show, and not by their bytes."""
    return sum(map(_message_tokens, messages))


def _message_tokens(message: BaseMessage) -> int:
    media = [_media_tokens(block) for block in message.content] if isinstance(message.content, list) else []
    if not any(media):
        return count_tokens_approximately([message])
    rest = [block for block, tokens in zip(message.content, media, strict=True) if not tokens]
    return sum(media) + count_tokens_approximately([message.model_copy(update={"content": rest})])


def _media_tokens(given: Any) -> int:
    """Estimate the tokens of a picture or file. Any other block counts zero."""
    return sum(map(_standard_tokens, HumanMessage([given]).content_blocks))


def _standard_tokens(block: Mapping[str, Any]) -> int:
    if block["type"] == "non_standard":
        kind = str(block["value"].get("type") or next(iter(block["value"]), ""))
        return _A_PICTURE if "image" in kind else _A_PAGE * bool(re.search("file|media|audio|video", kind))
    if block["type"] not in _MEDIA:
        return 0
    kind = block.get("mime_type") or block["type"]
    if kind.startswith("image"):
        return _A_PICTURE
    try:
        data = base64.b64decode(block.get("base64") or "")
    except ValueError:
        data = b""
    if kind.startswith("text") or kind.endswith(("json", "xml")):
        return len(block.get("text") or data) // 4 or _A_PAGE
    return _A_PAGE * max(1, len(re.findall(rb"/Type\s*/Page\b", data)))
