"""Runs the heats that have no result yet."""

import json
import logging
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from multiprocessing.pool import ThreadPool
from pathlib import Path

from benchmarks.race.client import Server
from benchmarks.race.heat import Entrant, Heat
from benchmarks.race.provenance import commit
from benchmarks.race.results import Result
from benchmarks.race.tasks import Split, Task
from langchain_adareason.errors import UsageError

CALLS = 400
_HEATS_AT_ONCE = 3
"""Some entrants learn one call at a time, which alone would leave the model's batch nearly empty."""

_log = logging.getLogger(__name__)

Entry = tuple[str, Entrant, Task]


@dataclass(frozen=True, kw_only=True)
class Race:
    """One split and one budget, on one server."""

    server: Server
    split: Split
    calls: int
    results: Path
    """The folder of this model and split."""
    work: Path
    commit: str = field(default_factory=commit)
    _answering: threading.Lock = field(default_factory=threading.Lock)

    def run(self, entries: list[Entry], *, again: bool) -> list[str]:
        """Returns the heats that failed. One failure does not end the others."""
        waiting = [entry for entry in entries if again or not self._has_result(entry)]
        # Unlike an executor's, these threads do not outlive Ctrl-C.
        with ThreadPool(_HEATS_AT_ONCE) as pool:
            finished = pool.map(self._attempt, waiting, chunksize=1)
        return [self._name(entry) for entry, done in zip(waiting, finished, strict=True) if not done]

    def _name(self, entry: Entry) -> str:
        name, entrant, task = entry
        return f"{task.name}/{name}" + (
            f"@{self.calls}" if entrant.is_budgeted and self.calls != CALLS else ""
        )

    def _file(self, entry: Entry) -> Path:
        return self.results / f"{self._name(entry)}.json"

    def _has_result(self, entry: Entry) -> bool:
        if not (file := self._file(entry)).exists():
            return False
        if Result.load(file).task_fingerprint != entry[2].fingerprint:
            raise UsageError(f"{file} is of other questions or another grader. Give --again, or --results.")
        return True

    def _attempt(self, entry: Entry) -> bool:
        try:
            result = self._heat(entry)
            result.save(self._file(entry))
        except Exception:  # noqa: BLE001 - logged, and named at the end
            _log.exception("%s failed", self._name(entry))
            return False
        _log.info("%s scored %.1f", self._name(entry), 100 * sum(result.scores) / len(result.scores))
        return True

    def _heat(self, entry: Entry) -> Result:
        name, (_, entrant, task) = self._name(entry), entry
        heat = Heat(
            task=task,
            calls=self.calls,
            lane=self.server.open_lane(),
            folder=self.work / "heats" / self.split / name,
            environments=self.work / "environments",
        )
        heat.folder.mkdir(parents=True, exist_ok=True)
        _log.info("%s learns", name)
        answer = entrant.learn(heat)
        learning = heat.lane.tally()

        rows = task.questions[self.split]
        lanes = [self.server.open_lane() for _ in rows]
        # One heat fills the batch. A second would push its shared prompt out of the model's cache.
        with self._answering:
            _log.info("%s answers, after %d calls", name, learning.calls)
            replies = answer([(row.inputs, lane) for row, lane in zip(rows, lanes, strict=True)])
        (heat.folder / "replies.json").write_text(json.dumps(replies, indent=0), encoding="utf-8")

        tallies = [lane.tally() for lane in lanes]
        return Result(
            task_fingerprint=task.fingerprint,
            server=self.server.about,
            commit=self.commit,
            date=datetime.now(UTC).date().isoformat(),
            learning=learning,
            scores=[round(task.score(reply, row), 4) for reply, row in zip(replies, rows, strict=True)],
            calls=[tally.calls for tally in tallies],
            input_tokens=[tally.input_tokens for tally in tallies],
            output_tokens=[tally.output_tokens for tally in tallies],
            cut_off=[tally.cut_off for tally in tallies],
            log_probability=[round(tally.log_probability, 3) for tally in tallies],
            claim=next(iter(heat.claims), None),
        )
