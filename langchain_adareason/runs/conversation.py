"""Giving an example's question, its history and its pictures to the inputs that can take them."""

import re
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, get_buffer_string

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.example import Example

QUESTION_NAMES = ("question", "input", "query")
_HISTORY_NAME = re.compile(r"(?:\w*_|chat)?history|conversation|messages", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Slots:
    """The named inputs of a program, as far as its structure tells."""

    names: list[str]
    """Those that it reads."""
    optional: list[str]
    """Those that take messages, and may be left out."""
    for_messages: frozenset[str] = frozenset()
    for_text: frozenset[str] = frozenset()
    are_required: bool = False
    """It is a prompt, which takes these names and no others."""

    def filled(self, example: Example) -> dict[str, Any]:
        """The program's input."""
        values = dict(example.variables)
        by_case = {name.casefold(): value for name, value in values.items()}
        values |= {
            n: by_case[n.casefold()] for n in self.names if n not in values and n.casefold() in by_case
        }
        missing = [name for name in self.names if name not in values]
        slots = [name for name in [*self.names, *self.optional] if self._takes_turns(name, example, values)]
        question = self._question(missing, [name for name in slots if name not in values])
        history = next((name for name in slots if name != question), None)
        if question in slots and (example.history or example.has_media or question not in self.for_text):
            turns = example.conversation[-1:] if history in self.for_messages else example.conversation
            values[question] = self._shaped(question, turns, example)
        else:
            # A function of which nothing is known gets the variables, the history among them.
            is_passed_on = not self.names and "history" in example.variables
            require_text_alone(example, has_history=bool(history) or is_passed_on)
            values[question] = example.text
        if history:
            values |= self._history(history, example, values)
        if self.are_required:
            self._check(example, values)
        is_exact = self.are_required or self.names == ["messages"]
        return {n: values[n] for n in [*self.names, *self.optional] if n in values} if is_exact else values

    def _takes_turns(self, name: str, example: Example, values: dict[str, Any]) -> bool:
        if name in values:
            return name.casefold() == "history" and bool(example.history)
        return name != "agent_scratchpad" and (name in self.for_messages or is_history_name(name))

    def _question(self, missing: list[str], slots: list[str]) -> str:
        """The one input that no variable supplies is the question, whatever the program calls it."""
        named = [name for name in missing if name in QUESTION_NAMES]
        others = [name for name in missing if name not in slots]
        if named or len(others) == 1:
            return (named or others)[0]
        return slots[-1] if slots and not others else "question"

    def _history(self, name: str, example: Example, values: dict[str, Any]) -> dict[str, Any]:
        is_given = name in values and name not in self.for_text
        is_needed = name in self.names and name in self.for_messages | self.for_text
        if is_given or not (example.history or example.messages or is_needed):
            return {}
        return {name: self._shaped(name, example.history, example)}

    def _shaped(self, name: str, turns: list[BaseMessage], example: Example) -> Any:
        if name not in self.for_text:
            return turns
        if any(map(_has_picture, turns)):
            raise _no_place_for("picture or file", example)
        return get_buffer_string(turns)

    def _check(self, example: Example, values: dict[str, Any]) -> None:
        if not (absent := [name for name in self.names if name not in values]):
            return
        if braces := [name for name in absent if name.strip().startswith(('"', "'"))]:
            raise UsageError(
                f"The prompt takes {braces[0]} for a variable. Write braces that are text as {{{{ }}}}."
            )
        raise UsageError(
            f"The program needs {absent}, which example {example.label} lacks; it has {list(example.variables)}. "
            "Add them to the example's `variables` (as columns of its file), or pass inputs=lambda example: {...}."
        )


def is_history_name(name: str) -> bool:
    """Whether an input is named like the earlier turns."""
    return bool(_HISTORY_NAME.fullmatch(name))


def require_text_alone(example: Example, *, has_history: bool = False) -> None:
    """Raise where the question's text would go to a program without what it depends on."""
    if example.has_media:
        raise _no_place_for("picture or file", example)
    if example.history and not has_history:
        raise _no_place_for("history", example)


def _has_picture(message: BaseMessage) -> bool:
    return any(block["type"] in {"image", "audio", "video", "file"} for block in message.content_blocks)


def _no_place_for(what: str, example: Example) -> UsageError:
    place = 'MessagesPlaceholder("history")'
    if what != "history":
        place = 'MessagesPlaceholder("messages") in place of its question and history'
    return UsageError(
        f"The program has no input for the {what} of example {example.label}. Give its prompt a {place}, "
        "or pass inputs=lambda example: ..., which can use example.conversation."
    )
