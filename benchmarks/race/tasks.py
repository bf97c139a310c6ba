"""The race's tasks. They and their grader are read from a folder outside this repository."""

import json
import runpy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError

QUESTIONS = 100
"""The first so many rows of a split are asked."""
_ROOM_TO_REASON = 400

Split = Literal["dev", "test"]
Reference = str | dict[str, Any]
Inputs = dict[str, str]
"""The variables of a task's prompt: `question`, and perhaps a `context`."""


@dataclass(frozen=True, kw_only=True)
class Row:
    """A question with its reference answer."""

    question: str
    answer: Reference
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def inputs(self) -> Inputs:
        return {**self.variables, "question": self.question}

    @property
    def reply(self) -> str:
        """The reference, as the model should write it."""
        return self.answer if isinstance(self.answer, str) else json.dumps(self.answer, ensure_ascii=False)


@dataclass(frozen=True, kw_only=True)
class Task:
    """A user's first prompt, and the rows to improve and judge it on."""

    name: str
    system: str
    human: str
    max_tokens: int
    train: list[Row]
    questions: dict[Split, list[Row]]
    file: Path
    grader_file: Path
    grader: Callable[[str, Reference], float]
    fingerprint: str
    """Of the task's file and the grader's. Scores are paired only where it is the same."""

    @property
    def reasons(self) -> bool:
        """Whether the user left the model room to work the answer out."""
        return self.max_tokens >= _ROOM_TO_REASON

    def score(self, reply: str, row: Row) -> float:
        return self.grader(reply, row.answer)


def load_tasks(data: Path, names: list[str]) -> list[Task]:
    """The named tasks of `data`, or all of them, quickest first."""
    files = {file.stem: file for file in (data / "tasks").glob("*.json")}
    grader_file = (data / "tools" / "graders.py").resolve()
    if not files or not grader_file.exists():
        raise UsageError(f"{data} must hold tasks/*.json and their grader, tools/graders.py.")
    if unknown := set(names) - set(files):
        raise UsageError(f"No task is called {unknown.pop()!r}. They are {sorted(files)}.")
    chosen = sorted({files[name] for name in names or files}, key=lambda file: file.stat().st_size)
    return [_load(file, grader_file) for file in chosen]


def _load(file: Path, grader_file: Path) -> Task:
    stored: dict[str, Any] = json.loads(file.read_bytes())
    train, dev, test = ([Row(**row) for row in stored[split]] for split in ("train", "dev", "test"))
    return Task(
        name=file.stem,
        system=stored["system"],
        human=stored["human"],
        max_tokens=stored["max_tokens"],
        train=train,
        questions={"dev": dev[:QUESTIONS], "test": test[:QUESTIONS]},
        file=file.resolve(),
        grader_file=grader_file,
        grader=partial(runpy.run_path(str(grader_file))["score"], {"grader": file.stem, **stored}),
        fingerprint=digest([stored, grader_file.read_text(encoding="utf-8")]),
    )
