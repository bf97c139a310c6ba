"""Results go to standard output; progress, warnings and errors to standard error."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from langchain_adareason.errors import printable
from langchain_adareason.models.budget import Spend

SIGN_STYLES = {"+": "green", "-": "red", " ": "dim"}


class _Console(Console):
    """Rich passes on escape sequences, which steer a terminal, and fails on half an emoji."""

    def render(self, *args: Any, **kwargs: Any) -> Iterator[Segment]:
        for part in super().render(*args, **kwargs):
            yield part if part.control else Segment(printable(part.text), part.style)


console = _Console(markup=False, emoji=False, highlight=False)
errors = _Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def show(view: RenderableType, data: Any, *, as_json: bool) -> None:
    """Print the view or, for scripts, the data."""
    if as_json:
        print(json.dumps(to_jsonable_python(data, fallback=str), indent=2))  # noqa: T201
    else:
        console.print(view, soft_wrap=isinstance(view, str))


def table(headers: Iterable[str], rows: Iterable[Iterable[object]], title: str | None = None) -> Table:
    """A plain table whose cells are all text."""
    result = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", pad_edge=False)
    for header in headers:
        result.add_column(Text(header), overflow="fold")
    for row in rows:
        # Replaced here too, since a cell is measured before it is printed, and an escape has no width.
        result.add_row(*(Text(printable(str(cell))) for cell in row))
    return result


@contextmanager
def progress(title: str, calls: int | None) -> Iterator[Callable[[Spend], None]]:
    """A bar of model calls, as an `on_progress` callback."""
    columns = (
        TextColumn(title, markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("calls"),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task(title, total=calls)
        try:
            yield lambda spend: bar.update(task, completed=spend.calls)
        except KeyboardInterrupt:
            errors.print("Interrupted. What was paid for is kept: run the same command again to resume.")
            raise
