"""From a row's turns to the messages that are asked, and the calls and the answer that are wanted."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic_core import to_jsonable_python

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.chats import LoggedCall, Turn, call_of, turns_of
from langchain_adareason.tasks.context import is_within
from langchain_adareason.tasks.example import ToolCall
from langchain_adareason.tasks.files.answers import worked_out
from langchain_adareason.tasks.files.cells import is_blank, structured
from langchain_adareason.tasks.reading.numbers import parse_number
from langchain_adareason.tasks.reading.words import MAX_SHORT_WORDS, words

_VALUE_WORDS = 2


def parted(turns: Sequence[Turn]) -> tuple[list[Turn], list[Turn]]:
    """The turns up to the user's last, and those that follow it."""
    end = max((place for place, turn in enumerate(turns, start=1) if turn.role == "user"), default=0)
    return list(turns[:end]), [turn for turn in turns[end:] if turn.role != "system"]


def reply_of(row: Mapping[str, Any], parts: Mapping[str, list[str]]) -> list[Turn]:
    """All that follows the user's last turn, where the answer's column holds an assistant's turns."""
    if len(parts.get("answer", ())) != 1:
        return []
    [column] = parts["answer"]
    asked, reply = parted(turns_of(structured(row.get(column))))
    if not any(turn.role == "assistant" for turn in reply):
        return []
    # A prompt may stop at a tool's result, from which the completion goes on.
    begun = [] if asked else parted(turns_of(structured(row.get(parts["question"][0]))))[1]
    return begun + reply if begun and begun[-1].role == "tool" else reply


def asked_in(turns: Sequence[Turn], column: str, *, keeps_reply: bool) -> dict[str, Any]:
    """An example's `question` and `variables`, and its `messages` where one text does not say it all."""
    asked, later = parted(turns)
    if not asked:
        return {"question": "", "variables": {}}
    earlier = [turn for turn in asked[:-1] if turn.role != "system"]
    variables = {
        "system_prompt": "\n\n".join(turn.text for turn in turns if turn.role == "system"),
        # A tool's result cannot be sent without its call's id.
        "history": [{"role": t.role.replace("tool", "user"), "content": t.text} for t in earlier if t.text],
        "tool_results": "\n".join(turn.text for turn in later if turn.role == "tool"),
        "response": later[-1].text if keeps_reply and later and later[-1].role == "assistant" else "",
    }
    is_plain = not asked[-1].blocks and not any(turn.text or turn.calls or turn.blocks for turn in earlier)
    messages = [] if is_plain else _messages(asked, column)
    return {
        "question": str(messages[-1].text) if messages else asked[-1].text,
        "messages": messages,
        "variables": {name: value for name, value in variables.items() if value},
    }


def listed_calls(value: Any, column: str) -> list[ToolCall]:
    """The calls in a cell: one, or a list of them, in any provider's form."""
    if is_blank(held := structured(value)):
        return []
    return wanted_calls(map(call_of, held if isinstance(held, list | tuple) else [held]), column)


def wanted_calls(calls: Iterable[LoggedCall], column: str) -> list[ToolCall]:
    """Each call's name and arguments."""
    wanted = []
    for name, given, _ in calls:
        args = {} if is_blank(given) else structured(given)
        if not name or not isinstance(args, Mapping):
            raise UsageError(
                f"has a tool call in column {column!r} without a name, or whose arguments are no JSON object "
                f'({given!r:.60}); write [{{"name": ..., "args": {{...}}}}], or pass tool_calls=[] to grade none.'
            )
        wanted.append(ToolCall(name=name, args=to_jsonable_python(dict(args), fallback=str)))
    return wanted


class Closings:
    """Which of the texts that end a file's replies are answers, beside their tool calls.

    A right agent words a sentence in its own way, so only a value is graded.
    """

    def __init__(self, replies: Iterable[Sequence[Turn]]) -> None:
        self._by_tools: defaultdict[frozenset[str], set[str]] = defaultdict(set)
        for reply in replies:
            self._by_tools[_tools(reply)] |= {_closing(reply).casefold()} - {""}

    @property
    def has_calls(self) -> bool:
        return any(self._by_tools)

    def answer(self, reply: Sequence[Turn]) -> str:
        """The reply's last text, or nothing."""
        text = _closing(reply)
        value = worked_out(text, "")[0]
        if parse_number(value) is not None or isinstance(structured(value), Mapping):
            return text
        is_found = any(is_within(value.casefold(), t.text.casefold()) for t in reply if t.role == "tool")
        # What always follows the same tools, such as "done", only acknowledges them.
        is_telling = not _tools(reply) or is_found or len(self._by_tools[_tools(reply)]) > 1
        return text if _is_name(value) and is_telling else ""


def _is_name(text: str) -> bool:
    """Whether a text is a word or two, in any script, that are no sentence."""
    is_short = 0 < len(text.split()) <= _VALUE_WORDS and len(words(text)) <= MAX_SHORT_WORDS
    return is_short and unicodedata.category(text[-1]) != "Po"


def _tools(reply: Sequence[Turn]) -> frozenset[str]:
    return frozenset(call.name for turn in reply for call in turn.calls)


def _closing(reply: Sequence[Turn]) -> str:
    return reply[-1].text if reply and reply[-1].role == "assistant" and not reply[-1].calls else ""


def as_dicts(turns: Sequence[Turn], column: str) -> list[dict[str, Any]]:
    """Turns as plain data, in the form that `convert_to_messages` reads."""
    roles = {"human": "user", "ai": "assistant"}
    return [
        {"role": roles.get(message.type, message.type), "content": message.content}
        | {name: held for name in ("tool_calls", "tool_call_id") if (held := getattr(message, name, None))}
        for message in _messages(turns, column)
    ]


def _messages(turns: Sequence[Turn], column: str) -> list[BaseMessage]:
    """LangChain's messages, in which each result has its call's id, though the file may have none."""
    messages: list[BaseMessage] = []
    waiting: list[tuple[str, str]] = []
    ids = (f"call{number:05}" for number in count(1))  # Mistral takes nine letters or digits
    for turn in turns:
        if turn.role == "assistant":
            wanted = zip(turn.calls, wanted_calls(turn.calls, column), strict=True)
            calls: list[Any] = [{**each, "id": call.id or next(ids)} for call, each in wanted]
            waiting += [(call["id"], call["name"]) for call in calls]
            # Some files give each of several parallel calls a turn of its own.
            if calls and not turn.text and messages and isinstance(before := messages[-1], AIMessage):
                messages[-1] = AIMessage(before.content, tool_calls=[*before.tool_calls, *calls])
            elif calls or turn.text:
                messages.append(AIMessage(turn.text, tool_calls=calls))
            continue
        content: Any = [_block(block, column) for block in turn.blocks] or turn.text
        if turn.role == "tool" and waiting:
            waiting.remove(call := next((each for each in waiting if turn.answers in each), waiting[0]))
            messages.append(ToolMessage(content, tool_call_id=call[0]))
        else:
            waiting.clear()
            messages.append(SystemMessage(content) if turn.role == "system" else HumanMessage(content))
    return messages


def _block(block: Mapping[str, Any], column: str) -> dict[str, Any]:
    """A text, picture, sound or file, in a form that each of LangChain's clients takes."""
    if block.get("type") in {"text", "image_url"}:
        return dict(block)
    held = next(
        (block[n] for n in ("inlineData", "inline_data", "fileData", "file_data") if n in block), None
    )
    if isinstance(held, Mapping):  # of Gemini
        kind = str(held.get("mimeType") or held.get("mime_type"))
        block = {
            "type": kind.partition("/")[0] if kind.startswith(("image/", "audio/", "video/")) else "file",
            "mime_type": kind,
            "base64": held.get("data"),
            "url": held.get("fileUri") or held.get("file_uri"),
        }
    [standard, *_] = HumanMessage([dict(block)]).content_blocks
    # An id that LangChain makes up would make it another example at each load.
    fields = {
        name: v for name, v in standard.items() if v and not (name == "id" and str(v).startswith("lc_"))
    }
    if not fields.keys() & {"base64", "url", "file_id", "text", "data", "id"}:
        raise UsageError(
            f"has a part of a message in column {column!r} that holds no text, picture or file "
            f"({json.dumps(block, default=str):.60}); give a picture as an `image_url` block."
        )
    return dict(to_jsonable_python(fields, bytes_mode="base64"))
