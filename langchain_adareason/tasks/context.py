"""Which of an example's variables its question needs, where no prompt says so."""

import json
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.chats import turns_of
from langchain_adareason.tasks.example import Example

HEADING = r"(?:ticket|email|issue)?(?:subject(?:line)?|title|headline)"
_PASSAGE = r"context|passage|excerpt|snippet|paragraph|article|transcript|document|history"
_CONTEXT = re.compile(
    rf".*(?:{_PASSAGE})s?(?:text|content|body)?\d*"
    r"|(?:retrieved|relevant|supporting|source|full|input|customer|user|ticket|email|page|db|database)*"
    r"(?:ctx|doc|chunk|story|background|evidence|support|premise|scenario|narrative|abstract|knowledge"
    r"|table|schema|dialog|dialogue|toolresult|searchresult|body|text|content|message(?!s)|sentence|input"
    r"|instruction|prompt)s?(?:text|content|body)?\d*"
)
_ANSWERING = re.compile(
    r"answer|output|expect|target|label|solution|response|repl[yi]|completion|predict|generat|correct|rewrit"
    r"|translat|explan|reason|rational|justif|thought|working|hint|rubric|criteri|assert|chosen|reject"
)
_REMARK = re.compile(r"note|comment|remark|feedback|source|quote|citation|reference|truth|test|messages")
_BOOKKEEPING = re.compile(
    r"(?:.*[ _.-]|.*(?-i:[a-z](?=[A-Z])))?(?:ids?|uuid|idx|index|url|split|metadata|at|timestamp|created|updated)"
    r"|unnamed.*|__(?!prefix|suffix).*|outputs\..*",
    re.IGNORECASE,
)
_PROSE_WORDS = 4
_ENDING_CHARS = 30


@lru_cache(maxsize=2**16)
def column_key(name: str) -> str:
    """A column's name without case, spaces, hyphens or underscores."""
    return re.sub(r"[\s_\-\ufeff]", "", name).casefold()


def is_context(name: str) -> bool:
    """Whether a name is that of material for the question, such as a passage."""
    return bool(_CONTEXT.fullmatch(column_key(name)[-100:])) and not is_answering(name)


def is_answering(name: str) -> bool:
    """Whether a name is that of an answer, or of what leads to one."""
    return bool(_ANSWERING.search(column_key(name)))


def system_prompt(example: Example) -> str:
    """The system message that came with an example, if any did."""
    for name, value in example.variables.items():
        kind = re.fullmatch("system(prompt|message|instructions?)?", column_key(name))
        if kind and isinstance(value, str) and (kind[1] or len(value.split()) > 2):  # noqa: PLR2004
            return value.strip()
    return ""


def with_context(example: Example, placed: Collection[str] = ()) -> str:
    """The question's text, after the passages that go with it. Those that are `placed` elsewhere are left out."""
    placed = {*placed, *_held_elsewhere(example)}
    texts = {name: text for name, value in example.variables.items() if (text := variable_text(value))}
    own = [name for name, text in texts.items() if is_within(text, example.question)]
    parts = [example.question, *(texts[name] for name in own)]
    texts = {
        name: text
        for name, text in texts.items()
        if name not in {*own, *placed}
        and text != system_prompt(example)
        and not _answers(text, parts, example)
    }
    needed = {name for name in texts if is_context(name)}
    # Beside a lone question, a subject is its field of study.
    if needed or any(map(is_context, own)):
        needed |= {name for name in texts if re.fullmatch(HEADING, column_key(name))}
    lines = [f"{name}: {text}\n\n" for name, text in texts.items() if name in needed]
    return "".join([*lines, example.text])


def check_unsent(
    examples: Sequence[Example], unsent: Callable[[Example], list[str]], *, is_bare: bool
) -> None:
    """Warn of variables that a program is not given, or raise where one may be a passage or a solution."""
    names: dict[str, None] = {}
    revealing: Counter[str] = Counter()
    for example in examples:
        held = _held_elsewhere(example) - (set() if is_bare else {"history"})
        for name in (name for name in unsent(example) if name not in held):
            if (text := variable_text(example.variables[name])) and not _BOOKKEEPING.fullmatch(name[-100:]):
                names[name] = None
                is_prose = (
                    text != system_prompt(example) and len(text.split(maxsplit=_PROSE_WORDS)) > _PROSE_WORDS
                )
                revealing[name] += is_prose and is_within(example.answer_text.casefold(), text.casefold())
    fix = "list it in question= with the question's own column, or use it in your program's prompt"
    for name, count in revealing.items():
        is_known = is_answering(name) or is_context(name) or _REMARK.search(column_key(name))
        if is_bare and 2 * count > len(examples) and not is_known:
            raise UsageError(
                f"The column {name!r} holds the answers, as a passage would, or a worked solution. To send it, "
                f"{fix}. To keep it back, set rationale={name!r}."
            )
    if names:
        warnings.warn(
            f"The model is not sent the columns {[name[:40] for name in names][:30]}. "
            f"If a question needs one, {fix}.",
            stacklevel=2,
        )


def variable_text(value: Any) -> str:
    """A value as a model is shown it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, dict | list | tuple):
        return str(getattr(value, "page_content", value)).strip()
    if turns := turns_of(value):
        return "\n".join(f"{turn.role}: {turn.text}" for turn in turns if turn.text)
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str) if value else ""
    return "\n\n".join(map(variable_text, value))


def is_within(part: str, text: str) -> bool:
    """Whether a text holds another as whole words."""
    start = text.find(part)
    while start >= 0:
        end = start + len(part)
        if not re.search("[0-9A-Za-z]", text[start - 1 : start] + text[end : end + 1]):
            return True
        start = text.find(part, end + 1)
    return False


def _held_elsewhere(example: Example) -> set[str]:
    """The variables that are sent as turns, or that go with tools. A result must not come before its call."""
    of_tools = {"tool_results", "tools", "functions", "tool_choice", "parallel_tool_calls", "toolConfig"}
    return ({"history"} if example.messages else set()) | (set() if example.tool_calls is None else of_tools)


def _answers(text: str, parts: list[str], example: Example) -> bool:
    """Whether a text is the answer, or the question and then its answer, as a fine-tuning file has them."""
    answer = example.answer_text
    is_transcript = any(part in text and len(part.split()) > 2 for part in parts)  # noqa: PLR2004
    return text == answer or (is_transcript and answer in text[-len(answer) - _ENDING_CHARS :])
