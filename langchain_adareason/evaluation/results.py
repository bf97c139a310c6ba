"""What `evaluate` returns."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from langchain_adareason.atomic import write_atomically
from langchain_adareason.evaluation.episodes import Outcome
from langchain_adareason.evaluation.verdict import Comparison, Pair, Summary
from langchain_adareason.evaluation.viewable import Viewable
from langchain_adareason.models.budget import Spend
from langchain_adareason.tasks.example import Example

_COLUMNS = (
    "method", "id", "task", "question", "reference", "status", "score", "answer", "output", "error",
    "calls", "input_tokens", "output_tokens", "seconds",
)  # fmt: skip


class Row(BaseModel):
    """Every method's outcome on one example."""

    model_config = ConfigDict(frozen=True)

    example: Example
    label: str | None
    """The reference, where it is one of a closed set."""
    outcomes: dict[str, Outcome]


class MethodResult(BaseModel):
    """One method's results. A summary is None where every episode failed."""

    model_config = ConfigDict(frozen=True)

    overall: Summary | None
    by_task: dict[str, Summary | None]
    by_label: dict[str, Summary | None]
    median_seconds: float | None
    """Of one episode, any wait for a free slot included."""


class Evaluation(Viewable):
    """Several methods on the same examples."""

    model_config = ConfigDict(frozen=True)

    methods: dict[str, MethodResult]
    comparisons: dict[str, Comparison]
    """Each later method against the first. No allowance is made for there being several."""
    spend: Spend
    notes: list[str]
    rows: list[Row] = Field(repr=False)

    @classmethod
    def of(cls, names: Sequence[str], rows: list[Row], spend: Spend, notes: list[str]) -> Self:
        methods = {
            name: MethodResult(
                overall=Summary.of([row.outcomes[name] for row in rows]),
                by_task=_grouped(rows, name, lambda row: row.example.task),
                by_label=_grouped(rows, name, lambda row: row.label),
                median_seconds=median(row.outcomes[name].seconds for row in rows) if rows else None,
            )
            for name in names
        }
        comparisons = {name: _compare(rows, names[0], name) for name in names[1:]}
        return cls(methods=methods, comparisons=comparisons, spend=spend, notes=notes, rows=rows)

    def compare(self, before: str, after: str) -> Comparison:
        """Any two of the methods, paired by example."""
        return _compare(self.rows, before, after)

    def to_csv(self, path: str | Path) -> None:
        """Every outcome, in a file that is safe to open in a spreadsheet."""
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(_COLUMNS)
        for row in self.rows:
            example = row.example
            for name, o in row.outcomes.items():
                score = None if o.status == "failed" else o.score
                cells = [
                    name,
                    example.id,
                    example.task,
                    example.text,
                    example.answer,
                    o.status,
                    score,
                    o.answer,
                ]
                cells += [
                    o.output,
                    o.error,
                    o.spend.calls,
                    o.spend.input_tokens,
                    o.spend.output_tokens,
                    o.seconds,
                ]
                writer.writerow(map(_inert, cells))
        # Excel reads UTF-8 only after a byte-order mark.
        write_atomically(Path(path), text.getvalue().encode("utf-8-sig", "replace"))


def _inert(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _compare(rows: Sequence[Row], before: str, after: str) -> Comparison:
    pairs = [
        Pair(
            question=r.example.text,
            reference=r.example.answer,
            before=r.outcomes[before],
            after=r.outcomes[after],
        )
        for r in rows
    ]
    return Comparison.of(pairs)


def _grouped(rows: Sequence[Row], name: str, key: Callable[[Row], str | None]) -> dict[str, Summary | None]:
    groups: defaultdict[str, list[Outcome]] = defaultdict(list)
    for row in rows:
        if (group := key(row)) is not None:
            groups[group].append(row.outcomes[name])
    return {group: Summary.of(outcomes) for group, outcomes in sorted(groups.items())}
