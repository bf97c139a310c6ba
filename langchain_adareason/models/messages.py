"""Reading and rewriting messages, and quoting text safely."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

_CACHE_MARKS = {"cache_control", "cachePoint"}


def is_human(message: BaseMessage) -> bool:
    """Whether a message is the user's, by its class or by its role."""
    return isinstance(message, HumanMessage) or getattr(message, "role", None) in {"user", "human"}


def last_human_index(messages: Sequence[BaseMessage]) -> int | None:
    """Find the index of the question. In an agent's later turns, tool results follow it."""
    return next((index for index in reversed(range(len(messages))) if is_human(messages[index])), None)


def question_text(messages: Sequence[BaseMessage]) -> str:
    """The text of the last human message, or nothing if there is none."""
    index = last_human_index(messages)
    return "" if index is None else str(messages[index].text)


def leading_system(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The system messages that a request begins with."""
    return list(takewhile(lambda each: getattr(each, "role", each.type) in {"system", "developer"}, messages))


def system_text(messages: Sequence[BaseMessage]) -> str:
    """The text of the leading system messages."""
    return "\n\n".join(message.text for message in leading_system(messages))


def media_of(message: BaseMessage) -> list[dict[str, Any]]:
    """Return a message's pictures and files, without their cache marks."""
    blocks = (block for block in _blocks(message) if block.get("type", "text") != "text")
    return [{key: block[key] for key in block.keys() - _CACHE_MARKS} for block in blocks]


def cached_length(message: BaseMessage) -> int:
    """How much of its text stands before its last cache mark that more text follows."""
    length, marked, cached = 0, 0, 0
    for block in _blocks(message):
        if block.get("type") == "text":
            cached, length = marked, length + len(block["text"])
        if _CACHE_MARKS & (block.keys() | (block.get("extras") or {}).keys()):
            marked = length
    return cached


def surround_question(
    messages: Sequence[BaseMessage], before: str, after: str, place: int = 0
) -> list[BaseMessage]:
    """A copy with text around the last human message's own, less its first `place` characters."""
    index = last_human_index(messages)
    if index is None or not (before or after):
        return list(messages)

    def change(text: str, _: bool, is_last: bool) -> str:  # noqa: FBT001
        nonlocal place
        cut, place = place, place - len(text)
        # Between two blocks, it joins the second.
        is_here = cut >= 0 and (place < 0 or is_last)
        return (text[:cut] + before + text[cut:] if is_here else text) + after * is_last

    return [*messages[:index], with_text(messages[index], change), *messages[index + 1 :]]


def with_text(message: BaseMessage, change: Callable[[str, bool, bool], str]) -> BaseMessage:
    """A copy with each text changed, given whether it is the first and the last. Images and cache marks stay."""
    if isinstance(message.content, str):
        return message.model_copy(update={"content": change(message.content, True, True)})  # noqa: FBT003
    content = _blocks(message)
    texts = [block for block in content if block.get("type") == "text"]
    for block in texts:
        block["text"] = change(block["text"], block is texts[0], block is texts[-1])
    if not texts and (text := change("", True, True).strip()):  # noqa: FBT003
        content.append({"type": "text", "text": text})
    return message.model_copy(update={"content": content})


def _blocks(message: BaseMessage) -> list[dict[str, Any]]:
    content = message.content if isinstance(message.content, list) else [message.content]
    return [{"type": "text", "text": block} if isinstance(block, str) else dict(block) for block in content]


def reply_text(reply: AIMessage) -> str:
    """A reply's text or, where a tool call carries structured output, its arguments."""
    if reply.tool_calls and not reply.text:
        return json.dumps(reply.tool_calls[0]["args"], ensure_ascii=False)
    return str(reply.text)


def was_cut_off(reply: AIMessage) -> bool:
    """Whether the reply ended at the token limit."""
    keys = ("normalized_finish_reason", "finish_reason", "done_reason", "stop_reason", "stopReason")
    return any(str(reply.response_metadata.get(key)).lower() in {"length", "max_tokens"} for key in keys)


def fenced(sections: Mapping[str, str]) -> str:
    """Titled texts, each unchanged inside a fence longer than any that it holds, so none can close it."""
    runs = (len(run) for text in sections.values() for run in re.findall("`+", text))
    fence = "`" * max(3, max(runs, default=0) + 1)
    return "\n\n".join(f"{title}:\n{fence}\n{text}\n{fence}" for title, text in sections.items())
