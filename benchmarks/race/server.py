"""The loopback server through which every entrant reaches the model."""

import json
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel

from benchmarks.race.completions import as_asked, complete, read_request
from benchmarks.race.ledger import Json, Ledger
from benchmarks.race.provenance import commit, processor
from langchain_adareason.errors import UsageError

_IDENTITY = {"model", "thinking", "precision", "today"}


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False

    def __init__(
        self, port: int, model: BaseChatModel, embeddings: Embeddings, replies: Path, begun_on: Sequence[str]
    ) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        # The processor picks the kernels, whose rounding changes replies.
        here = processor()
        identity = {**model.model_dump(mode="json", include=_IDENTITY), "processor": here}
        # A result that was itself begun elsewhere names several.
        named = dict.fromkeys("; ".join([*begun_on, here]).split("; "))
        self._about = {**identity, "processor": "; ".join(named), "commit": commit()}
        twins = [{**identity, "processor": each} for each in named if each != here]
        self._ledger = Ledger(replies, identity, partial(complete, model), twins)
        self._embeddings = embeddings

    def answer(self, path: str, body: Json) -> Any:
        match path.strip("/").split("/"):
            case ["about"]:
                return self._about
            case ["embed"]:
                return self._embeddings.embed_documents(body["texts"])
            case ["lanes"]:
                return self._ledger.open_lane()
            case ["lanes", lane, "tally"]:
                return asdict(self._ledger.tally(lane))
            case ["lanes", lane, "chat", "completions"]:
                return as_asked(body, self._ledger.complete(lane, read_request(body)))
        raise UsageError(f"Nothing is served at {path}.")


class _Handler(BaseHTTPRequestHandler):
    server: _Listener

    def do_POST(self) -> None:
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            status, reply = HTTPStatus.OK, self.server.answer(self.path, body)
        except (UsageError, json.JSONDecodeError) as error:
            status, reply = HTTPStatus.BAD_REQUEST, {"error": {"message": str(error)}}
        except Exception as error:  # noqa: BLE001 - raised in the client
            traceback.print_exc()
            status, reply = HTTPStatus.INTERNAL_SERVER_ERROR, {"error": {"message": repr(error)}}
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def serving(
    model: BaseChatModel, embeddings: Embeddings, replies: Path, port: int = 0, begun_on: Sequence[str] = ()
) -> Iterator[str]:
    """Listen on loopback, and give the URL. `replies` is the file in which they are remembered.

    Those of the processors `begun_on` are used too, and every result then names these beside this one.
    """
    with _Listener(port, model, embeddings, replies, begun_on) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()
