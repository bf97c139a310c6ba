"""Counts every call, and remembers every reply."""

import json
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError

Json = dict[str, Any]


@dataclass(slots=True)
class Tally:
    """What one lane has asked for."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cut_off: int = 0
    """Replies that the token limit ended."""
    faults: int = 0
    """Requests on which the model failed. They are not calls."""
    log_probability: float = 0
    """Of all the replies' tokens."""


@dataclass(slots=True)
class _Lane:
    tally: Tally = field(default_factory=Tally)
    asked: Counter[str] = field(default_factory=Counter)


class Ledger:
    """Calls by lane: one entrant's learning, or its answer to one question.

    A remembered reply saves time and still counts as a call, so stopped work goes on by starting again in a
    new lane.
    """

    def __init__(
        self, path: Path, model: Json, complete: Callable[[Json], Json], twins: Sequence[Json] = ()
    ) -> None:
        """`model` is whatever decides the replies of `complete`, beside the request.

        What is remembered of its `twins` will do as well.
        """
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        self._database.execute("create table if not exists replies (request text primary key, reply text)")
        self._models = [*twins, model]
        self._complete = complete
        self._lanes: dict[str, _Lane] = {}
        self._lock = threading.Lock()

    def open_lane(self) -> str:
        name = uuid4().hex
        self._lanes[name] = _Lane()
        return name

    def tally(self, name: str) -> Tally:
        with self._lock:
            return replace(self._lane(name).tally)

    def complete(self, name: str, request: Json) -> Json:
        lane = self._lane(name)
        if request.get("temperature") and "seed" not in request:
            request = {**request, "seed": self._next_seed(lane, request)}
        try:
            reply = self._reply(request)
        except UsageError:
            raise
        except Exception:
            with self._lock:
                lane.tally.faults += 1
            raise
        with self._lock:
            lane.tally.calls += 1
            lane.tally.input_tokens += reply["usage"]["prompt_tokens"]
            lane.tally.output_tokens += reply["usage"]["completion_tokens"]
            lane.tally.cut_off += reply["choices"][0]["finish_reason"] == "length"
            tokens = (reply["choices"][0]["logprobs"] or {}).get("content", ())
            lane.tally.log_probability += sum(token["logprob"] for token in tokens)
        return reply

    def _lane(self, name: str) -> _Lane:
        if name not in self._lanes:
            raise UsageError(f"There is no lane {name!r}. A server that was restarted has lost its counts.")
        return self._lanes[name]

    def _next_seed(self, lane: _Lane, request: Json) -> int:
        """A lane gets another sample each time that it repeats a request, and every lane the same ones."""
        key = digest(request)
        with self._lock:
            lane.asked[key] += 1
            return int(digest([key, lane.asked[key]])[:8], 16)

    def _reply(self, request: Json) -> Json:
        lookup = "select reply from replies where request = ?"
        for model in self._models:
            if self._run(lookup, key := digest([model, request])):
                break
        else:
            # Of two like requests in flight, both get the first reply: it is what a rerun will see.
            self._run("insert or ignore into replies values (?, ?)", key, json.dumps(self._complete(request)))
        return json.loads(self._run(lookup, key)[0][0])

    def _run(self, statement: str, *values: str) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()
