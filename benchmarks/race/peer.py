"""Runs a script of `peers/` in an environment of its own."""

import json
import subprocess
import venv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from benchmarks.race.client import Lane
from benchmarks.race.heat import IN_FLIGHT, WRITING_TOKENS, Answerer, Heat
from benchmarks.race.tasks import Inputs
from langchain_adareason.digest import digest
from langchain_adareason.errors import RunStoppedError


@dataclass(frozen=True)
class Peer:
    """Another project's package."""

    script: Path
    requirements: tuple[str, ...]

    def learn(self, heat: Heat, **options: Any) -> Answerer:
        """The script runs twice, and gets `options` both times. See `peers/job.py`."""
        log = heat.folder / "peer.log"
        log.write_bytes(b"")
        self._run(heat, log, options=options, lane=heat.lane.url)

        def answer(questions: Sequence[tuple[Inputs, Lane]]) -> list[str]:
            self._run(heat, log, options=options, questions=[(each, lane.url) for each, lane in questions])
            return json.loads((heat.folder / "replies.json").read_bytes())

        return answer

    def _run(self, heat: Heat, log: Path, **job: Any) -> None:
        task, server = heat.task, heat.lane.server
        job |= {
            "task_file": str(task.file),
            "reasons": task.reasons,
            "system": task.system,
            "human": task.human,
            "max_tokens": task.max_tokens,
            "writing_tokens": WRITING_TOKENS,
            "train": [{"inputs": row.inputs, "answer": row.answer, "reply": row.reply} for row in task.train],
            "grader_file": str(task.grader_file),
            "server": server.url,
            "model": server.about["model"],
            "calls": heat.calls,
            "in_flight": IN_FLIGHT,
            "folder": str(heat.folder),
        }
        _logged([self._python(heat.environments, log), self.script], log, json.dumps(job))

    def _python(self, environments: Path, log: Path) -> Path:
        environment = environments / f"{self.script.stem}-{digest(self.requirements)[:8]}"
        python, ready = environment / "bin" / "python", environment / "ready"
        with FileLock(environment.with_suffix(".lock")):
            if not ready.exists():
                venv.create(environment, with_pip=bool(self.requirements), symlinks=True)
                if self.requirements:
                    _logged([python, "-m", "pip", "install", *self.requirements], log)
                ready.touch()
        return python


def _logged(command: list[str | Path], log: Path, given: str = "") -> None:
    with log.open("ab") as output:
        done = subprocess.run(command, input=given.encode(), stdout=output, stderr=output, check=False)
    if done.returncode:
        raise RunStoppedError(f"The peer ended with status {done.returncode}. See {log}.")
