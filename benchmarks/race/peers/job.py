"""What the race hands to a peer's script. Peers run in environments of their own, without this package."""

import json
import runpy
import sys
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class Job:
    """Learn through `lane` and write `learned`; or read `learned` and answer `questions`."""

    task_file: str
    """For the grader alone."""
    reasons: bool
    system: str
    human: str
    max_tokens: int
    writing_tokens: int
    train: list[dict[str, Any]]
    """Each has the prompt's `inputs`, the reference `answer`, and that answer as a `reply`."""
    grader_file: str
    server: str
    model: str
    calls: int
    in_flight: int
    folder: str
    options: dict[str, Any]
    lane: str | None = None
    questions: list[tuple[dict[str, str], str]] | None = None
    """Inputs, each with its lane."""

    @classmethod
    def from_standard_input(cls) -> Self:
        return cls(**json.load(sys.stdin))

    @property
    def learned(self) -> Path:
        return Path(self.folder) / "learned.json"

    def score(self, reply: str, answer: Any) -> float:
        return self._grader(reply, answer)

    def embed(self, texts: list[str]) -> list[list[float]]:
        return _post(f"{self.server}/embed", texts=texts)

    def is_out_of_calls(self) -> bool:
        return _post(f"{self.lane}/tally")["calls"] >= self.calls

    def answer_with(self, answer: Callable[[dict[str, str], str], str]) -> None:
        with ThreadPoolExecutor(self.in_flight) as pool:
            replies = list(pool.map(lambda question: answer(*question), self.questions))
        (Path(self.folder) / "replies.json").write_text(json.dumps(replies), encoding="utf-8")

    @cached_property
    def _grader(self) -> Callable[[str, Any], float]:
        file = Path(self.task_file)
        task = {"grader": file.stem, **json.loads(file.read_bytes())}
        return partial(runpy.run_path(self.grader_file)["score"], task)


def _post(url: str, **body: Any) -> Any:
    with urllib.request.urlopen(url, json.dumps(body).encode()) as response:  # noqa: S310
        return json.load(response)
