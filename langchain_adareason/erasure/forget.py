"""`forget`: remove examples from a policy's or a run's folder, with no model call."""

import json
import warnings
from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path

from langchain_core.embeddings import Embeddings

from langchain_adareason.erasure import files, records
from langchain_adareason.erasure.traces import Traces
from langchain_adareason.errors import UsageError
from langchain_adareason.runs.journal import Journal
from langchain_adareason.runs.session import open_folder

_HALF_WRITTEN = ".*." + "[0-9a-f]" * 32
"""What a save that was killed leaves."""


def forget(folder: str | Path, *, ids: Collection[str], embeddings: Embeddings | None = None) -> None:
    """Erase the examples with these ids from the policy, the journal, the checkpoints and the reports in `folder`.

    The runs that had them can no longer be resumed. The replies to other examples stay, for later runs to reuse.
    If it is interrupted, call it again. `embeddings` is needed only where `Policy.load` needs it.

    Raises:
        UsageError: Nothing in the folder has one of the ids. Nothing is then erased.
    """
    if not (folder := Path(folder)).is_dir():
        raise UsageError(f"There is no folder {folder}. Give a run's, or a saved policy's.")
    if ((run := folder.resolve().parent) / "journal.sqlite").exists() and not (
        folder / "journal.sqlite"
    ).exists():
        raise UsageError(f"The run's records hold the example too, so give the run's folder, {run}.")
    traces = Traces({ids} if isinstance(ids, str) else set(map(str, ids)))
    with open_folder(folder) if (folder / "journal.sqlite").exists() else nullcontext() as journal:
        files.find_in(folder, traces, embeddings)
        if journal:
            records.find_in(journal, traces)
        if not (unknown := sorted(traces.ids - traces.found)):
            _erase(folder, journal, traces, embeddings)
        # Also after an unknown id, which may be that of an erasure that was interrupted just here.
        if journal:
            journal.delete_unused_texts()
        records.compact(folder)
    if unknown:
        raise UsageError(
            f"Nothing in {folder} has the id {unknown[0]!r:.60}. `policy.json` lists those of its examples."
        )
    _warn_of_leftovers(folder, traces)


def _erase(folder: Path, journal: Journal | None, traces: Traces, embeddings: Embeddings | None) -> None:
    """Whatever knows the ids goes last."""
    for path in [*folder.glob(_HALF_WRITTEN), *folder.glob(f"*/{_HALF_WRITTEN}")]:
        path.unlink()
    if journal and not traces.digests:
        records.erase_from(journal, traces, folder)
    files.erase_from(folder, traces, embeddings)
    if journal and traces.digests:
        records.erase_from(journal, traces, folder)


def _warn_of_leftovers(folder: Path, traces: Traces) -> None:
    """Such as in a data file, or in another example."""
    escaped = Traces(
        set(), questions={json.dumps(each)[1:-1] for each in traces.questions} | traces.questions
    )
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    if left := [str(path) for path in paths if escaped.is_in(path.read_bytes().decode(errors="replace"))]:
        warnings.warn(f"The question's text still stands in {', '.join(left)}.", stacklevel=3)
