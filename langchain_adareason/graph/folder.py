"""The files that a graph's callers may name."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from langchain_adareason.errors import UsageError
from langchain_adareason.models.names import cached_model
from langchain_adareason.models.structure import AnyRunnable

_READ_FROM_DISK = ("local", "huggingface")


@dataclass(frozen=True, slots=True)
class Folder:
    """Confines the paths in a graph's input and context to `root`. Without one, any path will do."""

    root: str | Path | None = None

    def path(self, given: str) -> Path:
        """`given`, from the root. An error says nothing of what is there."""
        if self.root is None:
            return Path(given)
        root = Path(self.root).resolve()
        try:
            path = (root / os.path.expanduser(given)).resolve()  # noqa: PTH111
            parts = path.relative_to(root).parts
        except (ValueError, OSError, RuntimeError):
            raise UsageError(f"{given!r:.200} is not inside the graph's folder.") from None
        # A server keeps its keys in .env, and its threads in .langgraph_api.
        if any(part.startswith(".") for part in parts):
            raise UsageError(f"{given!r:.200} is hidden, and the graph touches no hidden file.")
        return path

    def model(self, name: str) -> str:
        """A model's name, which may be a path."""
        provider, _, source = name.partition(":")
        if self.root is not None and provider in _READ_FROM_DISK and source:
            path = self.path(source)
            if path.exists():
                return f"{provider}:{path}"
        return name

    def models(self, names: Mapping[str, str] | None) -> dict[str, AnyRunnable]:
        """Each model, by the name that a policy knows it by."""
        return {alias: cached_model(self.model(name)) for alias, name in (names or {}).items()}


def served_folder() -> str:
    """The folder that `ADAREASON_FOLDER` names, or else the one that the server runs in."""
    return os.environ.get("ADAREASON_FOLDER") or "."
