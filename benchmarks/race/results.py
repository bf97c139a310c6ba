"""What is kept of a heat: numbers and their origin, and none of the task's text."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from benchmarks.race.ledger import Tally
from benchmarks.race.tasks import Split
from langchain_adareason.atomic import write_atomically
from langchain_adareason.runs.statistics import Interval


class Claim(BaseModel, frozen=True):
    """What `tune` reported, before any test question was asked."""

    verdict: str
    gain: Interval | None
    sends: str
    """The kinds of change that were handed back."""


class Result(BaseModel, frozen=True, extra="forbid"):
    """Each list has one number for each question, in the order of the task's file."""

    task_fingerprint: str
    server: dict[str, Any]
    """The model, its settings, the processor, and the commit that served it."""
    commit: str
    """Of the entrant."""
    date: str
    learning: Tally
    scores: list[float]
    calls: list[int]
    input_tokens: list[int]
    output_tokens: list[int]
    cut_off: list[int]
    log_probability: list[float] | None = None
    claim: Claim | None = None

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls.model_validate_json(file.read_bytes())

    def save(self, file: Path) -> None:
        """One field a line."""
        lines = (f'"{name}": {json.dumps(value)}' for name, value in self.model_dump().items())
        write_atomically(file, "{\n" + ",\n".join(lines) + "\n}\n")


def results_folder(results: Path, model: str, split: Split) -> Path:
    """It holds TASK/ENTRANT.json."""
    return results / Path(model).name / split
