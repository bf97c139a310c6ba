"""What `tune` found, for the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from langchain_adareason.cli.output import SIGN_STYLES, table
from langchain_adareason.runs.views.changes import flips, line_diff, shorten
from langchain_adareason.tuning.report import TuningReport

_MOST_LISTED = 3
_LONGEST_LINE = 400
_LONGEST_CELL = 100


def tuning_parts(report: TuningReport) -> Iterator[RenderableType]:
    """The page's sections, shorter."""
    if report.is_withheld:
        yield Text(report.handed_back, "bold")
    if routing := report.routing:
        yield from map(Text, routing.sentences(report, is_withheld=report.is_withheld))
        yield from (
            table(["", *headers], rows, title) for title, headers, rows in routing.tables(report.frontier)
        )
    yield from _diffs(report)
    yield from _changes(report)
    yield from _flips(report)
    if report.confusions:
        rows = ([each.name, each.count] for each in report.confusions)
        yield table(["most often wrong", "times"], rows)
    if report.suspects:
        suspects = (
            [shorten(text, _LONGEST_CELL) for text in (each.question, each.reference, each.suggested)]
            for each in report.suspects[:_MOST_LISTED]
        )
        title = f"Labels that look wrong: {len(report.suspects)}. It may be the model that is."
        yield table(["question", "your label", "the model's answer"], suspects, title)
    if report.advice:
        yield Text("What to try next", "bold")
        yield from (Text(f"- {each}") for each in report.advice)


def _diffs(report: TuningReport) -> Iterator[Text]:
    for site in report.sites:
        subject = site.name if report.sites[1:] else "The prompt"
        if site.is_changed:
            yield Text(
                f"\n{subject}, {'as tried' if report.is_withheld else 'now'} with {site.recipe}", "bold"
            )
            for sign, line in line_diff(site.before, site.after):
                yield Text(f"{sign} {shorten(line, _LONGEST_LINE)}", SIGN_STYLES[sign])
        elif not report.is_withheld:
            yield Text(f"\n{subject}: untouched", "bold")


def _changes(report: TuningReport) -> Iterator[RenderableType]:
    if not report.changes:
        return
    rows = (
        [each.name, each.tried, each.kept]
        + ([f"{100 * each.gain:+z.1f}", f"{each.added_tokens:+z,.0f}"] if each.kept else ["-", "-"])
        for each in report.earnings
    )
    yield Text()
    title = "What each kind of change earned (leans high)"
    yield table(["change", "tried", "kept", "points", "tokens a question"], rows, title)


def _flips(report: TuningReport) -> Iterator[RenderableType]:
    found = flips(report.pairs)
    rows = [
        [name, *(shorten(text, _LONGEST_CELL) for text in (p.question, p.before.output, p.after.output))]
        for name, pairs in {"fixed": found.fixed, "broken": found.broken}.items()
        for p in pairs[:_MOST_LISTED]
    ]
    if rows:
        title = f"Questions: {len(found.fixed)} fixed, {len(found.broken)} broken"
        yield table(["such as", "question", "before", "after"], rows, title)
