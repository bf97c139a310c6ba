"""From an answer's cell to the references that it holds."""

import json
import re
from collections.abc import Mapping
from typing import Any

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.chats import LoggedCall, turns_of
from langchain_adareason.tasks.context import column_key
from langchain_adareason.tasks.files.cells import cell_text, structured
from langchain_adareason.tasks.reading.expressions import is_expression
from langchain_adareason.tasks.reading.reply import Reply, without_thinking
from langchain_adareason.tasks.reading.words import MAX_SHORT_WORDS

PLURAL = re.compile(r".*(?:answers|aliases|alternatives|truths)|references|targets")
# A list here may well be the very thing that the program must write.
_WHOLE = re.compile(r".*(?:output|response|completion|labels?|tags|categor(?:y|ies)|class|intents?)")
_BARRED = re.compile(r"[^|\n(){}\[\]\\]{1,60}(?:\|\|?[^|\n(){}\[\]\\]{1,60})+")
_ENDING_CHARS = 300
_ENDING = re.compile(
    r"(?:(?<!#)#### ?|<answer>|(?:^|(?<=[.!\n]))[ *]{0,4}(?:(?:so|thus|therefore|hence),? )?(?:the )?"
    r"(?:final |correct )?answer\*{0,2}(?: is:?| ?:)[*\s]{0,6})(?P<answer>[^\n#]+?)(?:</answer>|[.*]{0,3})$",
    re.IGNORECASE,
)


def listed_answers(value: Any, column: str, *, is_list: bool | None) -> list[Any]:
    """The answers that a cell accepts. `is_list` is None where only the column's name and the cell can tell."""
    held, key = structured(value), column_key(column)
    if (turns := turns_of(held)) and turns[-1].role == "assistant":
        return [reply_answer(turns[-1].text, turns[-1].calls, column)]
    is_list = bool(PLURAL.fullmatch(key)) or None if is_list is None else is_list
    if is_list is not False:
        held = _spans(held)
    if not isinstance(held, list | tuple):
        if isinstance(value, str) and is_list:
            return re.split(r"[;|\n]", value)
        is_barred = is_list is None and isinstance(value, str) and _BARRED.fullmatch(value)
        return value.split("|") if is_barred and not _WHOLE.fullmatch(key) else [value]
    are_texts = held and all(isinstance(each, str) for each in held)
    if is_list or (is_list is None and are_texts and not _WHOLE.fullmatch(key)):
        return list(held)
    if isinstance(value, str) or len(held) <= 1:
        return [value if isinstance(value, str) else held]
    if is_list is False:
        return [json.dumps(held, ensure_ascii=False, default=str)]
    raise UsageError(
        f"has several values in column {column!r}; if each is a right answer, set alternatives={column!r}, "
        "and if the answer is the whole list, set alternatives=[]."
    )


def reply_answer(text: str, calls: tuple[LoggedCall, ...], column: str) -> Any:
    """A turn's answer where calls are not graded: the arguments of its tool call, or else its text."""
    if len(calls) > 1:
        raise UsageError(
            f"ends in several tool calls in column {column!r}; keep one, or leave tool_calls= unset."
        )
    return structured(calls[0].args or {}) if calls else text


def worked_out(value: Any, column: str) -> tuple[str, str]:
    """The answer in which a worked solution ends, and the working. Any other text is all answer."""
    text = cell_text(value, column)
    if "</think>" in text and (after := without_thinking(text)):
        answer, working = worked_out(after, column) if after != text else (text, "")
        return answer, re.sub("</?think>", "", f"{text.rpartition('</think>')[0]}\n{working}").strip()
    start = max(len(text) - _ENDING_CHARS, 0)
    if "\\boxed" in text and (start or not re.fullmatch(r"\W*\\boxed\{.*\}\W*", text)):
        statement = Reply.parse(text[text.index("\\boxed") :]).raw
        answer, working = statement[1:-1] if re.fullmatch(r"\$[^$]+\$", statement) else "", text
    elif ending := _ENDING.search(text, start):
        answer, working = ending["answer"].strip(), text[: ending.start()].strip()
    else:
        return text, ""
    if not (answer and working) or not (len(answer.split()) <= MAX_SHORT_WORDS or is_expression(answer)):
        return text, ""
    return answer, re.sub(r"<<[^<>\n]{1,200}=[^<>\n]{1,50}>>", "", working)


def _spans(value: Any) -> Any:
    """The texts of answers that come with their places in a passage, or with their aliases."""
    match value:
        case {"text": list(texts), "answer_start": _}:
            return texts
        case {"value": str(first), "aliases": list(others)}:
            return [first, *others]
        case [{"text": _, "answer_start": _}, *_]:
            return [each.get("text") if isinstance(each, Mapping) else each for each in value]
    return value
