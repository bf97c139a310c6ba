"""The race's commands."""

import logging
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.common import remembered_embeddings
from benchmarks.race.client import Server
from benchmarks.race.entrants import ENTRANTS, RIVAL
from benchmarks.race.pages import write_pages
from benchmarks.race.race import CALLS, Race
from benchmarks.race.results import results_folder
from benchmarks.race.server import serving
from benchmarks.race.table import load_standings, tables
from benchmarks.race.tasks import Split, load_tasks
from langchain_adareason import LocalChatModel
from langchain_adareason.errors import AdaReasonError, RunStoppedError, UsageError

_MODEL = "HuggingFaceTB/SmolLM3-3B"
_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_RESULTS = Path(__file__).with_name("results")
_CHECKOUT = Path(__file__).parents[2]

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def run(
    data: Path,
    work: Path,
    *,
    split: Split = "test",
    task: list[str] | None = None,
    entrant: list[str] | None = None,
    calls: Annotated[int, typer.Option(min=1)] = CALLS,
    again: Annotated[bool, typer.Option(help="Also run the entrants that have a result.")] = False,
    url: Annotated[str | None, typer.Option(help="Of a running `serve`, whose model is then used.")] = None,
    model: str = _MODEL,
    results: Path = _RESULTS,
) -> None:
    """Run each entrant that has no result, and print the tables. The same command resumes.

    DATA holds the tasks and their grader. WORK keeps the replies, the peers' environments and what was learned.
    """
    if unknown := set(entrant or ()) - set(ENTRANTS):
        raise UsageError(f"No entrant is called {unknown.pop()!r}. They are {list(ENTRANTS)}.")
    tasks = load_tasks(data, task or [])
    entries = [
        (name, ENTRANTS[name], each)
        for name in dict.fromkeys(entrant or ENTRANTS)
        for each in tasks
        if (entrant and task) or ENTRANTS[name].enters(each.name)
    ]
    with nullcontext(url) if url else _local_server(model, work) as address:
        server = Server(address)
        folder = results_folder(results, server.about["model"], split)
        race = Race(server=server, split=split, calls=calls, results=folder, work=work)
        failed = race.run(entries, again=again)
    if failed:
        raise RunStoppedError(f"{', '.join(failed)} failed. The other results are in {folder}.")
    print(tables(load_standings(folder), RIVAL))


@app.command()
def serve(
    work: Path,
    *,
    model: str = _MODEL,
    port: int = 8931,
    begun_on: Annotated[
        list[str] | None, typer.Option(help="A processor, as a result names it, whose replies will do too.")
    ] = None,
) -> None:
    """Keep the model loaded, for any number of `run --url` commands. WORK keeps the replies."""
    with _local_server(model, work, port, begun_on or ()) as url:
        print(f"Serving {model} at {url}", flush=True)
        threading.Event().wait()


@app.command()
def table(
    *, split: Split = "test", against: str = RIVAL, model: str = _MODEL, results: Path = _RESULTS
) -> None:
    """Print the tables of the results so far. Needs neither the model nor the tasks."""
    folder = results_folder(results, model, split)
    if not (standings := load_standings(folder)):
        raise UsageError(f"There are no results in {folder}.")
    print(tables(standings, against))


@app.command()
def publish(*, model: str = _MODEL, results: Path = _RESULTS, checkout: Path = _CHECKOUT) -> None:
    """Write the results on the test split into README.md and docs/benchmarks.md."""
    write_pages(checkout, load_standings(results_folder(results, model, "test")))


def _local_server(
    model: str, work: Path, port: int = 0, begun_on: Sequence[str] = ()
) -> AbstractContextManager[str]:
    chat_model = LocalChatModel(model=model, thinking=False)
    return serving(chat_model, remembered_embeddings(_EMBEDDER), work / "replies.sqlite", port, begun_on)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("benchmarks").setLevel(logging.INFO)
    try:
        app()
    except AdaReasonError as problem:
        sys.exit(f"Error: {problem}")
