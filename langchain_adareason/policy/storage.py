"""A policy's folder, which several processes may save and load at once."""

import warnings
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from langchain_adareason import stored
from langchain_adareason.errors import UsageError
from langchain_adareason.policy.encoding import MANIFEST, Decoded, Embedder, decode


def save(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the weights under a name of their own, then switch the manifest to them in one rename."""
    if _is_run(folder):
        warnings.warn(
            f"{folder} is a run's folder. Loading it will now give this policy, and not that of a later run. "
            "Save to a folder of its own.",
            stacklevel=3,
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Or one save could delete the weights that another is about to name.
        with FileLock(folder / ".lock"):
            for name, data in files.items():
                stored.save("the policy", folder / name, data)
            for stale in folder.glob("weights-*.safetensors"):
                if stale.name not in files:
                    stale.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot save the policy in {folder}: {error}") from error


def load(folder: Path, embed: Embedder) -> Decoded:
    """Takes no lock, since the folder may be read-only. A save in between makes it start again."""
    if not (folder / MANIFEST).exists():
        raise UsageError(
            f"No such file: {MANIFEST}. Give the `run_dir` of a finished run, or the folder of `policy.save(folder)`."
        )
    while True:
        saved = (folder / MANIFEST).stat()
        try:
            return decode(lambda name: (folder / name).read_bytes(), embed)
        except FileNotFoundError:
            now = (folder / MANIFEST).stat()
            if (now.st_ino, now.st_mtime_ns) == (saved.st_ino, saved.st_mtime_ns):
                raise


def folder_of(path: Path) -> Path:
    """A policy's manifest, or a run's folder, stands for the policy's folder."""
    folder = path.parent if path.name == MANIFEST else path
    return folder / "policy" if not (folder / MANIFEST).exists() and _is_run(folder) else folder


def _is_run(folder: Path) -> bool:
    return (folder / "policy" / MANIFEST).exists()
