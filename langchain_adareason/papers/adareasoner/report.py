"""What policy training found."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from langchain_adareason.graph.report import PolicyReport
from langchain_adareason.graph.setup import Setup
from langchain_adareason.papers.adareasoner.schedule import Schedule
from langchain_adareason.policy.actions.selectors import RewardModelSelector, Selector
from langchain_adareason.policy.features.questions import KINDS, Questions
from langchain_adareason.runs.pair import Pair
from langchain_adareason.runs.views.plots import FrontierPoint

_COST_WEIGHTS = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0, 3.0)
_CURVE_POINTS = 10


def policy_report(setup: Setup, schedule: Schedule, selector: Selector) -> PolicyReport:
    """Judge the schedule's checks, and describe the final selector."""
    session, survey = schedule.waves.session, schedule.waves.survey
    task, baseline = session.task, survey.chooser.space.baseline_action
    questions = survey.questions[: len(task.training)]
    selections = selector.select(questions)
    choices: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for example, kind, selection in zip(task.training, questions.kinds, selections, strict=True):
        choices[example.task or KINDS[kind]][selection.action.name] += 1
    checks = [] if schedule.stopped else schedule.checks
    checked = [check.action.fingerprint != baseline.fingerprint for check in checks]
    served = np.mean([selection.action.fingerprint != baseline.fingerprint for selection in selections])
    notes = [schedule.stopped] if schedule.stopped else []
    if len(checks) < len(task.held_out) and not schedule.stopped:
        notes.append(f"The budget covered {len(checks)} of the {len(task.held_out)} test examples.")
    if keeps_baseline := all(selection.action == baseline for selection in selections):
        notes.append("No action showed itself better, so the policy keeps to the baseline.")
        if any(checked):
            notes.append("The figures are of earlier policies of this run, which tried other actions.")
    if survey.chooser.choosing_by(selector).examples.examples:
        notes.append("This policy shows worked examples, so it stores training questions and their answers.")
    # Early policies often keep to the baseline, which dilutes a loss. The margin shrinks to match.
    dilution = min(1.0, float(np.mean(checked) / served)) if checks and served and not task.held_out else 1.0
    report = PolicyReport.on(
        setup,
        session,
        [Pair.on(task.examples[check.question], check.before, check.after) for check in checks],
        notes,
        margin=task.options["margin"] * dilution,
        method="held_out" if task.held_out else "prequential",
        frontier=_frontier(selector, questions) if schedule.results else [],
        choices={group: dict(counts.most_common()) for group, counts in sorted(choices.items())},
        learning_curve=_curve(schedule),
    )
    if keeps_baseline and report.verdict in {"improved", "cheaper"}:
        # That was earned by earlier policies, and the one returned changes nothing.
        report.verdict = "no_evidence"
    report.is_withheld |= bool(schedule.stopped)
    if not keeps_baseline:
        report.guard(setup)
    if report.is_withheld and report.verdict not in {"worse", "not_measured"}:
        report.notes.append("What was learned did not earn its cost, so the baseline is handed back.")
    return report


def _frontier(selector: Selector, questions: Questions) -> list[FrontierPoint]:
    """A point for the selector's own weight, and for each other weight that chooses differently."""
    if not isinstance(selector, RewardModelSelector):
        return []
    forecast = selector.forecast(questions)
    points: dict[tuple[int, ...], FrontierPoint] = {}
    for weight in (selector.cost_weight, *_COST_WEIGHTS):
        best = replace(selector, cost_weight=weight).best(forecast)
        accuracy, sent, received = (
            float(values[range(len(best)), best].mean())
            for values in (forecast.accuracy.clip(0, 1), forecast.input_tokens, forecast.output_tokens)
        )
        dollars = selector.prices.dollars(sent, received) if selector.prices else None
        point = FrontierPoint(
            cost_weight=weight, accuracy=accuracy, input_tokens=sent, output_tokens=received, dollars=dollars
        )
        points.setdefault(tuple(best), point)
    return sorted(points.values(), key=lambda point: point.cost_weight)


def _curve(schedule: Schedule) -> list[tuple[int, float]]:
    scores = np.array([outcome.score for _, outcome in schedule.results if outcome.status != "failed"])
    stretches = np.array_split(np.arange(len(scores)), _CURVE_POINTS)
    return [(int(rows[-1]) + 1, float(scores[rows].mean())) for rows in stretches if len(rows)]
