"""Results as short tables. Users' text goes in as `Text`, so it is never read as console markup."""

from collections.abc import Iterable, Iterator, Mapping

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from langchain_adareason.cli.output import table
from langchain_adareason.cli.tuning_view import tuning_parts
from langchain_adareason.graph.report import PolicyReport, Report
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.papers.adv_cot.report import PromptReport
from langchain_adareason.runs.evaluation import Evaluation
from langchain_adareason.runs.statistics import Interval
from langchain_adareason.runs.verdict import Summary, explain
from langchain_adareason.tuning.report import TuningReport

_HEADERS = ("", "accuracy", "unreadable", "tokens in", "out", "calls")
_LONGEST_WHOLE_NAME = 16
"""A longer one, such as a path, would leave the figures no room."""
_METHODS_ABREAST = 3
"""More would not fit 80 columns with their names whole."""
_MOST_LABELS = 12
_STYLES = {"improved": "bold green", "cheaper": "bold green", "worse": "bold red"}


def percent(interval: Interval) -> str:
    """A share with its interval."""
    return f"{interval.value:.0%} ({100 * interval.low:.0f}-{100 * interval.high:.0f})"


def report_view(report: Report) -> RenderableType:
    """A run that learned, verdict first."""
    parts: list[RenderableType] = [Text(report.headline, _STYLES.get(report.verdict, "bold"))]
    if report.before and report.after:
        sides = {"before": report.before, "after": report.after}
        timed = zip(sides.items(), report.median_seconds, strict=True)
        rows = ([name, *_cells(side), f"{seconds:.1f}", side.failures] for (name, side), seconds in timed)
        parts.append(table([*_HEADERS, "seconds", "failed"], rows))
    if metric := report.metric:
        parts.append(Text(f"By {metric.name}, from {metric.before:.3f} to {metric.after:.3f}."))
    if shown := report.recall[:_MOST_LABELS]:
        caught = ([each.label, each.before, each.after, each.examples] for each in shown)
        more = f"The {len(shown)} of {len(report.recall)} labels that gained least" * (shown != report.recall)
        parts.append(table(["recall", "before", "after", "of"], caught, more or None))
    if (gain := report.gain_when_readable) and gain != report.gain:
        change = f"{100 * gain.value:+.1f} points ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})"
        parts.append(Text(f"Where both replies were readable, {report.measure} changed by {change}."))
    if isinstance(report, TuningReport):
        parts += tuning_parts(report)
    elif isinstance(report, PolicyReport):
        parts += _policy_parts(report)
    if isinstance(report, PromptReport):
        parts += _prompt_parts(report)
    return Group(*parts, Text(report.spend.sentence), *_notes(report.notes))


def evaluation_view(evaluation: Evaluation) -> RenderableType:
    """The leaders, each method, and each later one against the first."""
    methods = evaluation.methods
    overall = (
        [name, *_cells(r.overall), "-" if r.median_seconds is None else f"{r.median_seconds:.2f}", r.failures]
        for name, r in methods.items()
    )
    summary = table([*_HEADERS, "seconds", "failed"], overall)
    summary.padding = 0  # to fit 80 columns
    summary.columns[0].no_wrap = max(map(len, methods)) <= _LONGEST_WHOLE_NAME
    parts: list[RenderableType] = [Text(line, "bold")] if (line := " ".join(evaluation.ranking)) else []
    parts.append(summary)
    parts += _accuracy_by("task", {name: result.by_task for name, result in methods.items()})
    parts += _accuracy_by("label", {name: result.by_label for name, result in methods.items()})
    first = next(iter(methods))
    parts += [
        Text(f"{name} against {first}: {explain(each)}") for name, each in evaluation.comparisons.items()
    ]
    parts.append(Text(evaluation.spend.sentence))
    if learning := [f"{name} {r.learning.calls:,}" for name, r in methods.items() if r.learning.calls]:
        parts.append(Text(f"Of those calls, spent on learning: {', '.join(learning)}."))
    return Group(*parts, *_notes(evaluation.notes))


def history_view(prompts: Prompts) -> RenderableType:
    """Every proposal, and why it was kept or dropped."""
    rows = ([p.round, f"{p.side} {p.part}", p.status, p.reason] for p in prompts.history)
    return table(["round", "proposal", "result", "why"], rows)


def _accuracy_by(title: str, methods: Mapping[str, Mapping[str, Summary | None]]) -> Iterator[Table]:
    names, groups = list(methods), next(iter(methods.values()))
    for start in range(0, len(names) if len(groups) > 1 else 0, _METHODS_ABREAST):
        shown = names[start : start + _METHODS_ABREAST]
        rows = (
            [group, *(percent(s.accuracy) if (s := methods[name][group]) else "-" for name in shown)]
            for group in groups
        )
        yield table([f"accuracy by {title}", *shown], rows)


def _cells(summary: Summary | None) -> list[str]:
    if summary is None:
        return ["-"] * len(_HEADERS[1:])
    tokens = (f"{each.value:.0f}" for each in (summary.input_tokens, summary.output_tokens))
    return [percent(summary.accuracy), percent(summary.unreadable), *tokens, f"{summary.calls:.2f}"]


def _policy_parts(report: PolicyReport) -> list[RenderableType]:
    choices = (
        [group, action, f"{count / sum(counts.values()):.0%}"]
        for group, counts in report.choices.items()
        for action, count in list(counts.items())[:2]
    )
    parts: list[RenderableType] = [table(["questions", "mostly get", "share"], choices)]
    if len(report.frontier) > 1:
        rows = (
            [f"{p.cost_weight:g}", f"{p.accuracy:.0%}", f"{p.input_tokens:.0f}", f"{p.output_tokens:.0f}"]
            for p in report.frontier
        )
        title = "Forecast on the training questions (leans high)"
        parts.append(table(["cost weight", "accuracy", "tokens in", "tokens out"], rows, title))
    return parts


def _prompt_parts(report: PromptReport) -> list[RenderableType]:
    losses = ", ".join("none" if loss is None else f"{loss:.2f}" for loss in report.losses)
    lines = [
        f"Proposals: {report.proposals} made, {report.valid_proposals} valid, {report.kept_proposals} kept.",
        f"J by round: {losses or 'none'}. Confidence from: {', '.join(report.confidence_from) or 'nothing'}.",
    ]
    if study := report.verifier:
        accuracies = ", ".join(f"{name} {accuracy:.0%}" for name, accuracy in study.accuracy.items())
        area = "unknown" if study.auc is None else f"{study.auc:.2f}"
        lines.append(f"Verifier on {study.examples} unseen examples: AUC {area}; {accuracies}.")
    if report.is_withheld:
        lines.append("The run returned your first prompt. What it learned follows.")
    lines += [
        f"Answers are picked by: {report.strategy}.",
        f"Instruction: {report.instruction_after or '(none)'}",
    ]
    return [Text(line) for line in lines]


def _notes(notes: Iterable[str]) -> list[Text]:
    return [Text(f"Note: {note}", "yellow") for note in notes]
