"""Results as HTML. The templates escape every value, and nothing is ever marked safe."""

from abc import abstractmethod
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError

from langchain_adareason import stored
from langchain_adareason.runs.verdict import explain
from langchain_adareason.runs.views import changes, plots

if TYPE_CHECKING:
    from jinja2 import Environment

_REPORT = "report.json"


def has_report(folder: str | Path) -> bool:
    """Then what is saved beside it was judged, and no unjudged work may take its place."""
    return Path(folder, _REPORT).exists()


class Viewable(BaseModel):
    """A result with an HTML page, which notebooks show too."""

    def to_html(self, path: str | Path | None = None) -> str:
        """One page that needs no script and no network. With a `path`, it is also written there."""
        page = self._render(standalone=True)
        if path is not None:
            stored.save("the report", path, page)
        return page

    def save(self, folder: str | Path) -> None:
        """Write `report.json` and `report.html`."""
        stored.save("the report", Path(folder, _REPORT), self.model_dump_json(indent=2, fallback=str))
        self.to_html(Path(folder, "report.html"))

    def is_saved_in(self, folder: str | Path) -> bool:
        with suppress(OSError, ValidationError):
            saved = self.model_validate_json(Path(folder, _REPORT).read_bytes())
            return saved.model_dump_json(fallback=str) == self.model_dump_json(fallback=str)
        return False

    @abstractmethod
    def _page(self) -> tuple[str, dict[str, Any]]:
        """The name of its template, and the values that this needs."""

    def _repr_html_(self) -> str:
        return self._render(standalone=False)

    def _render(self, *, standalone: bool) -> str:
        name, values = self._page()
        template = _templates().get_template(f"{name}.html")
        return stored.whole_characters(template.render(values, result=self, standalone=standalone))


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("langchain_adareason.runs.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        diff=changes.word_diff,
        explain=explain,
        flips=changes.flips,
        gain_axis=plots.gain_axis,
        percent="{:.0%}".format,
        points=lambda share: _signed(100 * share, 1),
        shorten=changes.shorten,
        signed=_signed,
    )
    return environment


def _signed(value: float, digits: int = 0) -> str:
    return f"{value:+z,.{digits}f}".replace("-", "\N{MINUS SIGN}")
