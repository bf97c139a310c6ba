"""Overriding an attribute of a library's class while trials run, where the library has no hook."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Override:
    """In place while any thread is inside `active`. Outside a trial, the replacement must act as the original."""

    def __init__(self, owner: type, name: str, replacement: Callable[[Any], Any]) -> None:
        self._owner, self._name, self._replacement = owner, name, replacement
        self._original: Any = None
        self._users = 0
        self._lock = threading.Lock()

    @contextmanager
    def active(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._original = vars(self._owner)[self._name]
                setattr(self._owner, self._name, self._replacement(self._original))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    setattr(self._owner, self._name, self._original)
