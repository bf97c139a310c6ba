"""From one row to an example."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

from pydantic_core import to_jsonable_python

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.chats import Turn, turns_of
from langchain_adareason.tasks.context import column_key, variable_text
from langchain_adareason.tasks.example import Example, Unlabelled
from langchain_adareason.tasks.files.answers import PLURAL, listed_answers, worked_out
from langchain_adareason.tasks.files.cells import cell_text, is_blank, structured
from langchain_adareason.tasks.files.choices import labelled_choices
from langchain_adareason.tasks.files.exports import ASSERTIONS, asserted_answers

_MAX_ANSWERS = 500


@dataclass
class RowReader:
    """Reads rows whose columns have been given their parts."""

    parts: dict[str, list[str]]
    is_list: bool | None
    """Whether a list in the answer's column is of accepted answers. None where the caller has not said."""
    guesses: dict[str, None] = field(default_factory=dict)
    """What the user should be warned of."""

    def example(self, row: dict[str, Any]) -> Example:
        """Raises `UsageError` with the rest of a sentence that starts with the row's place."""
        by_key = {column_key(name): value for name, value in row.items()}
        cells = {
            part: {name: by_key.get(column_key(name)) for name in names} for part, names in self.parts.items()
        }
        variables = self._variables(row)
        [(column, value), *others] = cells["question"].items()
        if not others and (turns := turns_of(structured(value))):
            question, around = _conversation(turns, column, keeps_reply=column not in cells["answer"])
            variables = {name: each for name, each in variables.items() if name != column} | around
        else:
            question = _joined(cells["question"])
        if not question:
            raise UsageError(f"has no question in column {column!r}; fill it in or remove the row.")
        choices = labelled_choices(cells["choices"])
        asked: dict[str, Any] = {
            "question": question,
            "choices": list(choices.values()),
            "variables": variables,
            "task": _joined(cells["task"]) or None,
            "id": _joined(cells["id"]) or None,
        }
        if not cells["answer"]:
            return Unlabelled(**asked)
        answers, working = self._answers(row, cells)
        if not answers:
            raise UsageError(
                f"has no answer in column {self.parts['answer'][0]!r}; fill it in or remove the row."
            )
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

    def _variables(self, row: dict[str, Any]) -> dict[str, Any]:
        # The question's own columns stay, for a prompt that has {subject} and {body}. So do numbered choices.
        kept = {"question", *["choices"] * any(name[-1].isdigit() for name in self.parts["choices"])}
        used = {
            "question",
            *(column_key(name) for part in self.parts.keys() - kept for name in self.parts[part]),
        }
        variables = {name: value for name, value in row.items() if column_key(name) not in used}
        if isinstance(variables.get("variables"), Mapping):  # a dumped Example
            variables.update(variables.pop("variables"))
        return variables

    def _answers(self, row: dict[str, Any], cells: dict[str, dict[str, Any]]) -> tuple[list[Any], str]:
        """The accepted answers, and the working that led to the first."""
        [(column, value), *others] = cells["answer"].items()
        if others:
            found = [{name: each for name, each in cells["answer"].items() if not is_blank(each)}]
        elif ASSERTIONS.fullmatch(column):
            found = self._asserted(row, column)
        elif column in cells["question"] and [t.role for t in turns_of(structured(value))][-1:] != [
            "assistant"
        ]:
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


def _conversation(turns: list[Turn], column: str, *, keeps_reply: bool) -> tuple[str, dict[str, Any]]:
    """The user's last turn, and the other turns as variables."""
    if any(turn.has_media for turn in turns):
        raise UsageError(f"has an image, audio or a file in column {column!r}; only text can be a question.")
    last = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=None)
    if last is None:
        return "", {}
    earlier = [turn for turn in turns[:last] if turn.role != "system" and turn.text]
    later = turns[last + 1 :]
    around = {
        "system_prompt": "\n\n".join(turn.text for turn in turns if turn.role == "system"),
        # A tool's result cannot be sent without its call's id.
        "history": [{"role": turn.role.replace("tool", "user"), "content": turn.text} for turn in earlier],
        "tool_results": "\n".join(turn.text for turn in later if turn.role == "tool"),
        "response": later[-1].text if keeps_reply and later and later[-1].role == "assistant" else "",
    }
    return turns[last].text, {name: value for name, value in around.items() if value}
