"""Showing and saving a result."""

from pathlib import Path

from pydantic import BaseModel

from langchain_adareason.atomic import write_atomically
from langchain_adareason.errors import UsageError


class Viewable(BaseModel):
    """A result with an HTML page, which notebooks show too."""

    def to_html(self, path: str | Path | None = None) -> str:
        """One page that needs no script and no network. With a `path`, it is also written there."""
        page = self._render(standalone=True)
        if path is not None:
            _write(Path(path), page)
        return page

    def save(self, folder: str | Path) -> None:
        """Write `report.json` and `report.html`."""
        _write(Path(folder, "report.json"), self.model_dump_json(indent=2, fallback=str))
        self.to_html(Path(folder, "report.html"))

    def _repr_html_(self) -> str:
        return self._render(standalone=False)

    def _render(self, *, standalone: bool) -> str:
        # The one import that points up: views know every kind of result.
        from langchain_adareason.reports.page import render

        return render(self, standalone=standalone)


def _write(path: Path, text: str) -> None:
    try:
        write_atomically(path, text)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot save the report as {path}: {error}") from error
