"""Writes the race's tables into the docs, so that no figure is copied by hand."""

from pathlib import Path

from benchmarks.race.entrants import ENTRANTS, RIVAL
from benchmarks.race.table import Standings, summary, tables
from langchain_adareason.errors import UsageError

_START, _END = "<!-- race -->", "<!-- /race -->"
_TASKS = ("tickets", "bookings", "passages")


def write_pages(checkout: Path, standings: Standings) -> None:
    """Whatever has no result is shown as not run. Neither page changes unless both can."""
    tasks = {task: standings.get(task, {}) for task in (*_TASKS, *standings)}
    blocks = {
        checkout / "README.md": summary(tasks, list(ENTRANTS)),
        checkout / "docs" / "benchmarks.md": _details(tasks),
    }
    filled = {page: _filled(page, block) for page, block in blocks.items()}
    for page, text in filled.items():
        page.write_text(text, encoding="utf-8")


def _details(tasks: Standings) -> str:
    started = {task: results for task, results in tasks.items() if results}
    named = "; ".join(result.server["processor"] for results in tasks.values() for result in results.values())
    notes = [f"- Processor: {processor}." for processor in sorted(set(named.split("; "))) if processor]
    for task, results in tasks.items():
        entered = [name for name, entrant in ENTRANTS.items() if entrant.enters(task)]
        if missing := [name for name in entered if name not in results]:
            notes.append(f"- On `{task}`, not run: {', '.join(missing)}.")
    return "\n\n".join([*([tables(started, RIVAL)] if started else []), "\n".join(notes)])


def _filled(page: Path, block: str) -> str:
    before, _, rest = page.read_text(encoding="utf-8").partition(_START)
    _, end, after = rest.partition(_END)
    if not end:
        raise UsageError(f"{page} has no part between {_START} and {_END}.")
    return f"{before}{_START}\n\n{block}\n\n{_END}{after}"
