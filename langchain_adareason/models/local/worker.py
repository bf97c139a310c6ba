"""The one thread that loads and runs a model, so that no caller's thread or event loop has to."""

import atexit
import os
import threading
from queue import SimpleQueue
from typing import TYPE_CHECKING

from langchain_adareason.errors import RunStoppedError
from langchain_adareason.models.local.job import Job, Precision
from langchain_adareason.models.local.lock import LOADING

if TYPE_CHECKING:
    from langchain_adareason.models.local.batch import Batch

_SECONDS_TO_FINISH_LOADING = 15


class Worker:
    """Serves every call to one model on one device."""

    def __init__(self, name: str, device: str | None, precision: Precision) -> None:
        self._name = name
        self._device = device
        self._precision = precision
        self._inbox: SimpleQueue[Job | None] = SimpleQueue()
        self._batch: Batch | None = None
        self._closed = False
        self._unstarted = threading.Lock()
        self._thread = threading.Thread(target=self._serve, name=f"local model {name}", daemon=True)

    def submit(self, call: Job) -> None:
        """Queue a call, without blocking."""
        if self._closed:
            raise RunStoppedError("The local model has stopped, because the process is exiting.")
        if self._unstarted.acquire(blocking=False):
            atexit.register(self._close)
            self._thread.start()
        self._inbox.put(call)

    def _close(self) -> None:
        # A thread that is inside torch when the interpreter shuts down aborts the process.
        self._closed = True
        self._inbox.put(None)
        if self._thread.is_alive():
            # A step is short, but a load may hold a download that is not worth waiting for.
            self._thread.join(None if self._batch else _SECONDS_TO_FINISH_LOADING)

    def _serve(self) -> None:
        while not self._closed:
            if self._batch and self._batch.busy and self._inbox.empty():
                self._batch.step()
            elif (call := self._inbox.get()) and not call.abandoned:
                try:
                    self._batch = self._batch or self._load()
                    self._batch.add(call)
                except Exception as error:  # noqa: BLE001 - raised in the caller
                    call.send(error)

    def _load(self) -> "Batch":
        with LOADING:
            from langchain_adareason.models.local.batch import Batch
            from langchain_adareason.models.local.loading import load

            return Batch(load(self._name, self._device, self._precision))


_workers: dict[tuple[int, str, str | None, Precision], Worker] = {}


def worker_for(name: str, device: str | None, precision: Precision) -> Worker:
    """This process's worker for a model. A forked child inherits no threads, so it gets its own."""
    key = (os.getpid(), name, device, precision)
    return _workers.get(key) or _workers.setdefault(key, Worker(name, device, precision))
