"""Reading and rewriting messages, and quoting text safely."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage


def last_human_index(messages: Sequence[BaseMessage]) -> int | None:
    """Where the question is. In an agent's later turns, tool results follow it."""
    humans = (
        index
        for index in reversed(range(len(messages)))
        if isinstance(messages[index], HumanMessage)
        or getattr(messages[index], "role", None) in {"user", "human"}
    )
    return next(humans, None)


def question_text(messages: Sequence[BaseMessage]) -> str:
    """The text of the last human message, or nothing if there is none."""
    index = last_human_index(messages)
    return "" if index is None else str(messages[index].text)


def surround_question(messages: Sequence[BaseMessage], before: str, after: str) -> list[BaseMessage]:
    """A copy with text around the last human message's own. Images and cache marks stay where they are."""
    index = last_human_index(messages)
    if index is None or not (before or after):
        return list(messages)
    content: Any = messages[index].content
    if isinstance(content, str):
        content = before + content + after
    else:
        content = [
            {"type": "text", "text": block} if isinstance(block, str) else dict(block) for block in content
        ]
        texts = [block for block in content if block.get("type") == "text"]
        if texts:
            texts[0]["text"] = before + texts[0]["text"]
            texts[-1]["text"] += after
        else:
            content.append({"type": "text", "text": (before + after).strip()})
    return [
        *messages[:index],
        messages[index].model_copy(update={"content": content}),
        *messages[index + 1 :],
    ]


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
