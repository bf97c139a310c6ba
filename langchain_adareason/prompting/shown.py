"""An example as a model is shown it: a whole exchange, as turns or as text."""

import json
from collections.abc import Iterator, Sequence
from itertools import count, pairwise, takewhile
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from pydantic import BaseModel, ConfigDict

from langchain_adareason.models.messages import is_human, last_human_index, leading_system, media_of
from langchain_adareason.stored import whole_characters

ACKNOWLEDGED = "OK"
"""Answers a call that only carries structured output. It reads alike in most languages."""

_WORDS = {
    "opening": "Worked examples:\n\n",
    "question": "Question: ",
    "call": "Tool call: ",
    "result": "Tool result: ",
    "reply": "Reply: ",
    "closing": "Now the question:\n\n",
}
_SIGNS = {"opening": "", "question": "> ", "call": "→ ", "result": "← ", "reply": "→ ", "closing": "---\n\n"}
"""In place of the words, for a prompt that is not in English."""


class Value(BaseModel):
    """Frozen, and strict about its fields when it is read from a file."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class ToolUse(Value):
    """A call of a tool, with its result."""

    name: str
    args: dict[str, Any]
    result: str = ACKNOWLEDGED
    is_parallel: bool = False
    """Whether it was made in one turn with the call before it."""


class Shown(Value):
    """A human turn, the turns that it depends on, and those that answer it."""

    question: str
    calls: tuple[ToolUse, ...] = ()
    reply: str = ""
    history: tuple["Shown", ...] = ()
    media: tuple[dict[str, Any], ...] = ()
    """The question's pictures and files, as content blocks."""
    closing: str = ""
    """The assistant's last turn, where the calls are the whole reply."""

    @classmethod
    def of(cls, messages: Sequence[BaseMessage]) -> Self:
        """The last question of a conversation, and all that followed it."""
        index = last_human_index(messages)
        asked, turns = HumanMessage("") if index is None else messages[index], messages[(index or 0) :]
        results = {
            turn.tool_call_id: {"result": turn.text} for turn in turns if isinstance(turn, ToolMessage)
        }
        replies = [turn for turn in turns if isinstance(turn, AIMessage)]
        calls = [
            ToolUse(
                name=call["name"],
                args=call["args"],
                is_parallel=place > 0,
                **results.get(call["id"] or "", {}),
            )
            for turn in replies
            for place, call in enumerate(turn.tool_calls)
        ]
        last = list(takewhile(lambda turn: not turn.tool_calls, reversed(replies)))
        reply = whole_characters("\n\n".join(turn.text for turn in reversed(last)))
        return cls(question=asked.text, calls=tuple(calls), reply=reply, media=tuple(media_of(asked)))

    @property
    def exchanges(self) -> tuple["Shown", ...]:
        """Those of its history, and its own."""
        return *self.history, self

    @property
    def has_media(self) -> bool:
        return any(each.media for each in self.exchanges)

    def closed(self) -> Self:
        """Ending in the assistant's turn, since several providers refuse a question after a tool's result."""
        return self.model_copy(
            update={
                "history": tuple(each.closed() for each in self.history),
                "closing": ACKNOWLEDGED if self.calls and not self.reply else "",
            }
        )

    def as_text(self, *, is_english: bool = True) -> str:
        marks, lines = _WORDS if is_english else _SIGNS, []
        for each in self.exchanges:
            lines += [marks["question"] + each.question] * bool(each.question)
            for call in each.calls:
                lines.append(f"{marks['call']}{call.name}({json.dumps(call.args, ensure_ascii=False)})")
                lines += [marks["result"] + call.result] * bool(each.reply)
            lines += [marks["reply"] + each.reply] * bool(each.reply)
        return "\n".join(lines) + "\n\n"

    def messages(self, number: int) -> list[BaseMessage]:
        """Turns that alternate. `number` keeps the ids of its calls apart from those of other examples."""
        # Mistral takes nine letters and digits, and nothing else.
        ids = (f"ex{number:04}{place:03}" for place in count())
        turns: list[BaseMessage] = []
        texts: list[str] = []
        media: list[dict[str, Any]] = []
        for each in self.exchanges:
            # A greeting before the first question, or a question without a reply, joins the next question.
            texts.append(each.question if each.question or each.media or each is self else f"> {each.reply}")
            media += each.media
            if each is self or ((each.question or each.media) and (each.calls or each.reply)):
                text = "\n\n".join(filter(None, texts))
                blocks: list[str | dict[str, Any]] = [*[{"type": "text", "text": text}] * bool(text), *media]
                turns += [HumanMessage(blocks if media else text), *each.replies(ids)]
                texts, media = [], []
        return turns

    def replies(self, ids: Iterator[str]) -> list[BaseMessage]:
        """The turns that answer its own question. `ids` yields one for each call."""
        starts = [place for place, call in enumerate(self.calls) if not (place and call.is_parallel)]
        turns: list[BaseMessage] = []
        for start, stop in pairwise([*starts, len(self.calls)]):
            calls = {next(ids): call for call in self.calls[start:stop]}
            made = [{"name": call.name, "args": call.args, "id": key} for key, call in calls.items()]
            turns.append(AIMessage("", tool_calls=made))
            turns += [
                ToolMessage(call.result, tool_call_id=key, name=call.name) for key, call in calls.items()
            ]
        last = self.reply or self.closing
        return [*turns, AIMessage(last)] if last or not turns else turns


def history_of(messages: Sequence[BaseMessage]) -> tuple[Shown, ...]:
    """The exchanges between the system messages and the last question."""
    first, last = len(leading_system(messages)), last_human_index(messages) or 0
    starts = [index for index in range(first, last) if index == first or is_human(messages[index])]
    return tuple(Shown.of(messages[start:stop]) for start, stop in pairwise([*starts, last]))


def examples_as_text(examples: Sequence[Shown], *, is_english: bool = True) -> str:
    """To go before a question, in its own message. Text cannot hold a picture, so such examples are left out."""
    marks = _WORDS if is_english else _SIGNS
    shown = "".join(each.as_text(is_english=is_english) for each in examples if not each.has_media)
    return marks["opening"] + shown + marks["closing"] if shown else ""
