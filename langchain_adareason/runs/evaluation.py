"""What `evaluate` returns."""

import csv
import io
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from langchain_adareason.atomic import write_atomically
from langchain_adareason.errors import UsageError, printable
from langchain_adareason.models.budget import Spend
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.pair import Pair
from langchain_adareason.runs.verdict import FEWEST_PAIRS, Comparison, Summary, explain
from langchain_adareason.runs.views import plots
from langchain_adareason.runs.views.page import Viewable
from langchain_adareason.tasks.example import Example

_COLUMNS = (
    "method", "id", "task", "question", "reference", "status", "score", "answer", "output", "error",
    "calls", "input_tokens", "output_tokens", "seconds", "cut_off",
)  # fmt: skip


class Row(BaseModel):
    """Every method's outcome on one example."""

    model_config = ConfigDict(frozen=True)

    example: Example
    label: str | None
    """The reference, where it is one of a closed set."""
    outcomes: dict[str, Outcome]


class MethodResult(BaseModel):
    """One method's results. A summary is None where it failed on every example."""

    model_config = ConfigDict(frozen=True)

    overall: Summary | None
    by_task: dict[str, Summary | None]
    by_label: dict[str, Summary | None]
    median_seconds: float | None
    """Of one scored example, any wait for a free slot included."""
    failures: int = 0
    learning: Spend = Spend()
    """What it cost to learn the method, where that came out of the same budget."""


class Evaluation(Viewable):
    """Several methods on the same examples."""

    model_config = ConfigDict(frozen=True)

    methods: dict[str, MethodResult]
    comparisons: dict[str, Comparison]
    """Each later method against the first. No allowance is made for there being several."""
    leaders: list[str] = Field(default_factory=list)
    """The most accurate method, then those not clearly behind it. Empty if too few examples were scored."""
    spend: Spend
    notes: list[str]
    rows: list[Row] = Field(repr=False)

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        rows: list[Row],
        spend: Spend,
        notes: list[str],
        learning: Mapping[str, Spend] | None = None,
    ) -> Self:
        methods = {name: _result(rows, name, (learning or {}).get(name, Spend())) for name in names}
        comparisons = {name: _compare(rows, names[0], name) for name in names[1:]}
        ranked = _ranked(methods)
        leaders = [name for name in ranked if _compare(rows, name, next(iter(ranked))).verdict != "improved"]
        return cls(
            methods=methods, comparisons=comparisons, leaders=leaders, spend=spend, notes=notes, rows=rows
        )

    def __str__(self) -> str:
        lines = [
            f"{name}: {s.accuracy.value:.1%} right, {s.tokens:.0f} tokens each"
            for name, result in self.methods.items()
            if (s := result.overall)
        ]
        lines += [f"{name} against the first: {explain(each)}" for name, each in self.comparisons.items()]
        return printable("\n".join([*lines, *self.notes]))

    @property
    def ranking(self) -> list[str]:
        """Which method is best, in a few sentences."""
        if len(self.methods) == 1 or not self.leaders:
            return []
        best, *close = self.leaders
        sentences = [f"Most accurate on these {len(self.rows)} examples: {best}."]
        ranked = _ranked(self.methods)
        if close:
            cheapest = min(self.leaders, key=lambda name: ranked[name].tokens)
            sentences.append(f"Not clearly behind it: {', '.join(close)}.")
            sentences.append(f"Fewest tokens among these: {cheapest}.")
        if behind := [name for name in self.methods if name in ranked and name not in self.leaders]:
            sentences.append(f"Clearly behind: {', '.join(behind)}.")
        return sentences

    def _page(self) -> tuple[str, dict[str, Any]]:
        summaries = {name: method.overall for name, method in self.methods.items()}
        cost = plots.accuracy_against_cost(
            {name: [row.outcomes[name] for row in self.rows] for name in summaries}
        )
        return "evaluation", {"ranking": self.ranking, "summaries": summaries, "cost": cost}

    def compare(self, before: str, after: str) -> Comparison:
        """Any two of the methods, paired by example."""
        if unknown := [name for name in (before, after) if name not in self.methods]:
            raise UsageError(f"No method is called {unknown[0]!r}. They are {list(self.methods)}.")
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
                cells = [name, example.id, example.task, example.text, example.answer_text, o.status, score]
                cells += [o.answer, o.output, o.error, o.spend.calls, o.spend.input_tokens]
                cells += [o.spend.output_tokens, o.seconds, int(o.was_cut_off)]
                writer.writerow(map(_inert, cells))
        # Excel reads UTF-8 only after a byte-order mark.
        write_atomically(Path(path), text.getvalue().encode("utf-8-sig", "replace"))


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run it. Some also take the full-width signs."""
    return unicodedata.normalize("NFKC", text.lstrip()[:1]) in {"=", "+", "-", "@"}


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and is_formula(cell) else cell


def _result(rows: Sequence[Row], name: str, learning: Spend) -> MethodResult:
    outcomes = [row.outcomes[name] for row in rows]
    seconds = [outcome.seconds for outcome in outcomes if outcome.status != "failed"]
    return MethodResult(
        overall=Summary.of(outcomes),
        by_task=_grouped(outcomes, [row.example.task for row in rows]),
        by_label=_grouped(outcomes, [row.label for row in rows]),
        median_seconds=median(seconds) if seconds else None,
        failures=len(outcomes) - len(seconds),
        learning=learning,
    )


def _ranked(methods: Mapping[str, MethodResult]) -> dict[str, Summary]:
    """Those with enough scored examples, the most accurate first."""
    scored = [
        (name, s) for name, each in methods.items() if (s := each.overall) and s.examples >= FEWEST_PAIRS
    ]
    return dict(sorted(scored, key=lambda named: -named[1].accuracy.value))


def _compare(rows: Sequence[Row], before: str, after: str) -> Comparison:
    return Comparison.of([Pair.on(row.example, row.outcomes[before], row.outcomes[after]) for row in rows])


def _grouped(outcomes: Sequence[Outcome], names: Sequence[str | None]) -> dict[str, Summary | None]:
    groups: defaultdict[str, list[Outcome]] = defaultdict(list)
    for outcome, name in zip(outcomes, names, strict=True):
        if name is not None:
            groups[name].append(outcome)
    return {name: Summary.of(group) for name, group in sorted(groups.items())}
