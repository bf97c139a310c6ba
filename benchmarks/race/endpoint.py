"""The race's one endpoint. It counts every call, remembers every reply, and grades for the peers."""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx

from langchain_adareason.digest import digest
from langchain_adareason.models.budget import Spend

_TABLES = """
create table if not exists replies (request text, draw int, reply text, primary key (request, draw));
create table if not exists calls (lane text, request text, input_tokens int, output_tokens int);
"""
_CHAT_PATH = "/v1/chat/completions"


class Ledger:
    """Calls by lane, such as "gepa/learning". A remembered reply saves time, and still counts as a call."""

    def __init__(self, path: Path, upstream: httpx.Client) -> None:
        self._database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        self._database.executescript(_TABLES)
        self._lock = threading.Lock()
        self._upstream = upstream
        self.faults = 0
        """Requests of this process that the model's server could not take."""

    def complete(self, lane: str, body: dict[str, Any]) -> dict[str, Any]:
        request = digest(body)
        with self._lock:
            [(earlier,)] = self._database.execute(
                "select count(*) from calls where lane = ? and request = ?", (lane, request)
            )
            call = self._database.execute("insert into calls values (?, ?, 0, 0)", (lane, request)).lastrowid
        # A greedy request has one reply. A sampled one has another each time that a lane repeats it.
        key = (request, 0 if body.get("temperature") == 0 else earlier)
        if known := self._run("select reply from replies where request = ? and draw = ?", *key):
            reply = json.loads(known[0][0])
        else:
            try:
                reply = self._upstream.post("chat/completions", json=body).raise_for_status().json()
            except httpx.HTTPError as error:
                self.faults += isinstance(error, httpx.TransportError) or error.response.is_server_error
                self._run("delete from calls where rowid = ?", call)
                raise
            self._run("insert or ignore into replies values (?, ?, ?)", *key, json.dumps(reply))
        tokens = reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]
        self._run("update calls set input_tokens = ?, output_tokens = ? where rowid = ?", *tokens, call)
        return reply

    def spend(self, lane: str) -> Spend:
        [(calls, read, written)] = self._run(
            "select count(*), total(input_tokens), total(output_tokens) from calls where lane = ?", lane
        )
        return Spend(calls=calls, input_tokens=read, output_tokens=written)

    def restart(self, lane: str) -> None:
        """Count a lane from zero, for work that resumes by asking for all its replies again."""
        self._run("delete from calls where lane = ?", lane)

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._database.execute(statement, values).fetchall()


@dataclass(frozen=True)
class Endpoint:
    """Serves `/LANE/v1/chat/completions` as OpenAI does, `/LANE/calls`, and `/grade`."""

    ledger: Ledger
    grade: Callable[[str, str], float]
    """Scores an output, given its example's id."""

    @contextmanager
    def serving(self) -> Iterator[str]:
        """Listen on a free loopback port, and give its URL."""
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, reply = answer(self.path, body)
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            def log_message(self, *_: Any) -> None:
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()

    def _answer(self, path: str, body: dict[str, Any]) -> tuple[int, Any]:
        if path == "/grade":
            return HTTPStatus.OK, self.grade(body["id"], body["output"])
        if path.endswith("/calls"):
            return HTTPStatus.OK, self.ledger.spend(path[1:].removesuffix("/calls")).calls
        try:
            return HTTPStatus.OK, self.ledger.complete(path[1:].removesuffix(_CHAT_PATH), body)
        except httpx.HTTPStatusError as error:
            return error.response.status_code, {"error": {"message": error.response.text}}
        except httpx.TransportError as error:
            return HTTPStatus.BAD_GATEWAY, {"error": {"message": f"The model's server is down: {error}"}}
