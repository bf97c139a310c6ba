"""From one row to an example."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

from pydantic_core import to_jsonable_python

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.chats import Turn, turns_of
from langchain_adareason.tasks.context import column_key, variable_text
from langchain_adareason.tasks.example import Example, ToolCall, Unlabelled
from langchain_adareason.tasks.files.answers import PLURAL, listed_answers, worked_out
from langchain_adareason.tasks.files.cells import cell_text, is_blank, structured
from langchain_adareason.tasks.files.choices import labelled_choices
from langchain_adareason.tasks.files.exchanges import (
    Closings,
    as_dicts,
    asked_in,
    listed_calls,
    parted,
    wanted_calls,
)
from langchain_adareason.tasks.files.exports import ASSERTIONS, asserted_answers

_MAX_ANSWERS = 500
_Cells = dict[str, dict[str, Any]]
"""A row's values by part, and then by column."""


@dataclass
class RowReader:
    """Reads rows whose columns have been given their parts."""

    parts: dict[str, list[str]]
    is_list: bool | None
    """Whether a list in the answer's column is of accepted answers. None where the caller has not said."""
    closings: Closings | None
    """This is set where the file's replies are graded by their tool calls."""
    has_calls: bool
    """Whether any row fills the column of tool calls, so that a blank there means none."""
    guesses: dict[str, None] = field(default_factory=dict)
    """What the user should be warned of."""

    def example(self, row: dict[str, Any], reply: list[Turn]) -> Example:
        """Read one row. A `UsageError` continues a sentence that starts with the row's place."""
        by_key = {column_key(name): value for name, value in row.items()}
        cells = {
            part: {name: by_key.get(column_key(name)) for name in names} for part, names in self.parts.items()
        }
        choices = labelled_choices(cells["choices"])
        asked = self._asked(row, cells) | {
            "choices": list(choices.values()),
            "task": _joined(cells["task"]) or None,
            "id": _joined(cells["id"]) or None,
            "group": _joined(cells["group"]) or None,
        }
        if not (columns := [*cells["answer"], *cells["tool_calls"]]):
            return Unlabelled(**asked)
        asked["tool_calls"] = self._tool_calls(row, cells, reply)
        answers, working = self._answers(row, cells, reply) if cells["answer"] else ([], "")
        if not answers:
            is_empty = all(map(is_blank, (cells["answer"] | cells["tool_calls"]).values()))
            if is_empty or asked["tool_calls"] is None:
                none = ", with [] for no tool call," * bool(cells["tool_calls"])
                raise UsageError(
                    f"has no answer in column {columns[0]!r}; fill it in{none} or remove the row."
                )
            return Example(**asked, rationale=_joined(cells["rationale"]) or None)
        if choices and len(answers) > 1 and self.is_list is None and not cells["alternatives"]:
            raise UsageError(
                f"names several choices in column {self.parts['answer'][0]!r}; if any one of them is right, "
                f"set alternatives={self.parts['answer'][0]!r}."
            )
        letters = dict(zip(choices, ascii_uppercase, strict=False))
        headers = dict(zip(map(column_key, cells["choices"]), choices, strict=False))
        if len(headers) > 1 and isinstance(answers[0], str) and answers[0] not in choices.values():
            answers[0] = headers.get(column_key(answers[0]), answers[0])  # such as "Option 2"
        answer, *alternatives = (
            letters.get(each, each) if isinstance(each, str) else each for each in answers
        )
        rationale = _joined(cells["rationale"]) or working or None
        return Example(**asked, answer=answer, alternatives=alternatives, rationale=rationale)

    def source(self, row: dict[str, Any], reply: list[Turn], example: Example) -> dict[str, Any]:
        """The sides of a flat row, under the names of its columns."""
        inputs = {name: row.get(name) for name in self.parts["question"]}
        outputs = {name: row.get(name) for name in self.parts["answer"]}
        for name in outputs if len(outputs) == 1 else ():
            if reply and (self.closings or not any(turn.calls for turn in reply)):
                outputs[name] = as_dicts(reply, name)
            elif example.has_answer:
                outputs[name] = example.answer
            if name in inputs:
                inputs[name] = as_dicts(parted(turns_of(structured(row.get(name))))[0], name)
        return {
            "inputs": inputs,
            "outputs": outputs | dict.fromkeys(self.parts["tool_calls"], example.tool_calls),
        }

    def _asked(self, row: dict[str, Any], cells: _Cells) -> dict[str, Any]:
        variables = self._variables(row)
        [(column, value), *others] = cells["question"].items()
        if not others and (turns := turns_of(structured(value))):
            asked = asked_in(turns, column, keeps_reply=column not in cells["answer"])
            variables.pop(column, None)
            variables |= asked["variables"]
            is_picture = bool(asked.get("messages") and isinstance(asked["messages"][-1].content, list))
        else:
            asked, is_picture = {"question": _joined(cells["question"])}, False
        if not (asked["question"] or is_picture):
            raise UsageError(f"has no question in column {column!r}; fill it in or remove the row.")
        return asked | {"variables": variables}

    def _tool_calls(self, row: dict[str, Any], cells: _Cells, reply: list[Turn]) -> list[ToolCall] | None:
        for column, value in cells["tool_calls"].items():
            is_ungraded = value is None and column in row  # as in an Example
            return listed_calls(value, column) if self.has_calls and not is_ungraded else None
        if self.closings and reply:
            return wanted_calls((call for turn in reply for call in turn.calls), self.parts["answer"][0])
        return None

    def _variables(self, row: dict[str, Any]) -> dict[str, Any]:
        # The question's own columns stay, for a prompt that has {subject} and {body}. So do numbered choices.
        kept = {"question", *["choices"] * any(name[-1].isdigit() for name in self.parts["choices"])}
        kept |= set() if "variables" in row else {"group"}
        used = {
            "question",
            *(column_key(name) for part in self.parts.keys() - kept for name in self.parts[part]),
        }
        variables = {name: value for name, value in row.items() if column_key(name) not in used}
        if isinstance(variables.get("variables"), Mapping):  # a dumped Example
            variables.update(variables.pop("variables"))
        return variables

    def _answers(self, row: dict[str, Any], cells: _Cells, reply: list[Turn]) -> tuple[list[Any], str]:
        """The accepted answers, and the working that led to the first."""
        [(column, value), *others] = cells["answer"].items()
        found: list[Any]
        if others:
            found = [{name: each for name, each in cells["answer"].items() if not is_blank(each)}]
        elif ASSERTIONS.fullmatch(column):
            found = self._asserted(row, column)
        elif self.closings and reply:
            found = [self.closings.answer(reply)]
        elif column in cells["question"] and not (reply and reply[-1].role == "assistant"):
            found = []
        else:
            found = listed_answers(value, column, is_list=self.is_list)
            if len(found) > 1 and self.is_list is None and not PLURAL.fullmatch(column_key(column)):
                self._guess(
                    f"each item of a list in column {column!r} is taken as a right answer. If the answer is the "
                    f"whole list, set alternatives=[]; to confirm, alternatives={column!r}."
                )
        if found and isinstance(found[0], Mapping):
            return [to_jsonable_python(dict(found[0]))], ""
        for name, more in cells["alternatives"].items():
            found += listed_answers(more, name, is_list=True) if name != column else []
        if len(found) > _MAX_ANSWERS:
            raise UsageError(f"has over {_MAX_ANSWERS} right answers, each of which is graded; keep fewer.")
        solved = [worked_out(each, column) for each in found]
        return list(dict.fromkeys(answer for answer, _ in solved if answer)), solved[0][1] if solved else ""

    def _asserted(self, row: dict[str, Any], column: str) -> list[Any]:
        found, skipped = asserted_answers(row, column)
        if skipped and not found:
            raise UsageError(
                f"has only assertions that give no reference ({', '.join(sorted(skipped))}) in column {column!r}; "
                "put the reference in a column of its own, and name it with answer=."
            )
        for kind in sorted(skipped):
            self._guess(f"the assertion {kind!r} gives no reference, and is not checked.")
        return found

    def _guess(self, text: str) -> None:
        self.guesses[text] = None


def _joined(cells: dict[str, Any]) -> str:
    if len(cells) <= 1:
        return "".join(cell_text(value, name) for name, value in cells.items())
    texts = {
        name: variable_text(value) if isinstance(value, list | dict) else cell_text(value, name)
        for name, value in cells.items()
    }
    return "\n".join(f"{name}: {text}" for name, text in texts.items() if text)
