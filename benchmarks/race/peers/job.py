"""What the race hands to a peer's script. Peers run in environments of their own, without this package."""

import json
import sys
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True)
class Job:
    """Learn from `training` and write `learned`, or read `learned` and answer `questions` into `outputs`."""

    url: str
    lane: str
    model: str
    max_tokens: int
    concurrency: int
    learned: str
    instruction: str = ""
    calls: int = 0
    training: list[dict[str, str]] | None = None
    questions: list[str] | None = None
    outputs: str = ""

    @classmethod
    def from_standard_input(cls) -> Self:
        return cls(**json.load(sys.stdin))

    @property
    def base_url(self) -> str:
        return f"{self.url}/{self.lane}/v1"

    def grade(self, example_id: str, output: str) -> float:
        """By the grader that all entrants share."""
        return self._post("grade", {"id": example_id, "output": output})

    def is_out_of_calls(self) -> bool:
        return self._post(f"{self.lane}/calls", {}) >= self.calls

    def hand_in(self, outputs: list[str]) -> None:
        Path(self.outputs).write_text(json.dumps(outputs), encoding="utf-8")

    def _post(self, path: str, body: dict[str, str]) -> Any:
        with urllib.request.urlopen(f"{self.url}/{path}", json.dumps(body).encode()) as response:  # noqa: S310
            return json.load(response)
