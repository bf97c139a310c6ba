"""What policy training found."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from langchain_adareason.evaluation.health import cut_off_notes, health_notes, sides
from langchain_adareason.evaluation.verdict import Pair, Report
from langchain_adareason.models.budget import Spend
from langchain_adareason.policy.questions import KINDS, Questions
from langchain_adareason.policy.schedule import Schedule
from langchain_adareason.policy.selectors import RewardModelSelector, Selector
from langchain_adareason.policy.setup import Setup

_COST_WEIGHTS = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0, 3.0)
_CURVE_POINTS = 10


class FrontierPoint(BaseModel):
    """What the policy is expected to do at one `cost_weight`, per question.

    These are the reward model's forecasts on its own training questions, so they lean high.
    """

    model_config = ConfigDict(frozen=True)

    cost_weight: float
    accuracy: float
    input_tokens: float
    output_tokens: float
    dollars: float | None


class PolicyReport(Report):
    """The verdict, with what the policy chooses and what it could trade."""

    frontier: list[FrontierPoint] = Field(default_factory=list)
    choices: dict[str, dict[str, int]] = Field(default_factory=dict)
    """How many training questions get each action, by task or else by kind of answer."""
    learning_curve: list[tuple[int, float]] = Field(default_factory=list)
    """Episodes so far, and the mean score of the latest stretch of them, exploration included."""


def policy_report(setup: Setup, schedule: Schedule, selector: Selector, spend: Spend) -> PolicyReport:
    """Judge the schedule's checks, and describe the final selector."""
    examples = setup.examples
    questions = schedule.questions[schedule.training]
    selections = selector.select(questions)
    choices: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for example, kind, selection in zip(setup.task.training, questions.kinds, selections, strict=True):
        choices[example.task or KINDS[kind]][selection.action.name] += 1
    results = [(examples[trial.question], outcome) for trial, outcome in schedule.results]
    notes = [*setup.task.notes, *filter(None, [schedule.stopped]), *health_notes(results, spend)]
    if setup.task.held_out and len(schedule.checks) < len(setup.task.held_out) and not schedule.stopped:
        notes.append(
            f"The budget covered {len(schedule.checks)} of the {len(setup.task.held_out)} test examples."
        )
    if keeps_baseline := all(selection.action == schedule.baseline for selection in selections):
        notes.append("No action showed itself better, so the policy keeps to the baseline.")
        if any(check.action.fingerprint != schedule.baseline.fingerprint for check in schedule.checks):
            notes.append("The figures are of earlier policies of this run, which tried other actions.")
    if setup.space.offers("worked_examples"):
        notes.append("This policy shows worked examples, so it stores training questions and their answers.")
    pairs = [
        Pair(
            question=examples[c.question].text,
            reference=examples[c.question].answer,
            before=c.before,
            after=c.after,
        )
        for c in ([] if schedule.stopped else schedule.checks)
    ]
    baseline = schedule.baseline.fingerprint
    margin = setup.margin
    if pairs and not setup.task.held_out:
        # Early policies often keep to the baseline, which dilutes a loss. The margin shrinks to match.
        checked = np.mean([check.action.fingerprint != baseline for check in schedule.checks])
        served = np.mean([selection.action.fingerprint != baseline for selection in selections])
        margin *= min(1.0, float(checked / served)) if served else 1.0
    report = PolicyReport.of(
        pairs,
        margin,
        method="held_out" if setup.task.held_out else "prequential",
        spend=spend,
        notes=[*notes, *cut_off_notes(sides(pairs))],
        frontier=frontier(selector, questions)
        if isinstance(selector, RewardModelSelector) and results
        else [],
        choices={group: dict(counts.most_common()) for group, counts in sorted(choices.items())},
        learning_curve=_curve([outcome.score for _, outcome in results if outcome.status != "failed"]),
    )
    if keeps_baseline and report.verdict in {"improved", "cheaper"}:
        # That was earned by earlier policies, and the one returned changes nothing.
        report.verdict = "no_evidence"
    return report


def frontier(selector: RewardModelSelector, questions: Questions) -> list[FrontierPoint]:
    """A point for the selector's own weight, and for each other weight that chooses differently."""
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


def _curve(scores: Sequence[float]) -> list[tuple[int, float]]:
    stretches = np.array_split(np.arange(len(scores)), _CURVE_POINTS)
    return [
        (int(rows[-1]) + 1, float(np.mean([scores[row] for row in rows]))) for rows in stretches if len(rows)
    ]
