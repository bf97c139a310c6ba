"""An experiment's results as Markdown."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev

from scipy import stats

from benchmarks.common import points, print_row
from langchain_adareason import Example
from langchain_adareason.policy.actions.action import Action
from langchain_adareason.runs.across_datasets import compare_across_datasets
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.statistics import Interval, mean_interval, paired_gain


@dataclass(frozen=True)
class Answer:
    """One method's outcome on one test question."""

    seed: int
    example: Example
    outcome: Outcome
    action: Action | None = None


def print_accuracy(results: Mapping[str, Sequence[Answer]], unavailable: Mapping[str, str]) -> None:
    """Accuracy by set, and each row against the first."""
    if results:
        first = next(iter(results.values()))
        sets = list(_by_set(first))
        print_row(
            ["Method", *sets, "All", "Against the first, 90% interval", "Unreadable", "Calls", "Tokens out"]
        )
    for name, answers in results.items():
        outcomes = [answer.outcome for answer in answers]
        print_row(
            [
                name,
                *(f"{100 * accuracy:.1f}" for accuracy in _by_set(answers).values()),
                f"{100 * fmean(outcome.score for outcome in outcomes):.1f}",
                "" if answers is first else points(_gain(first, answers), "+"),
                f"{fmean(outcome.status == 'unreadable' for outcome in outcomes):.0%}",
                f"{fmean(outcome.spend.calls for outcome in outcomes):.1f}",
                f"{fmean(outcome.spend.output_tokens for outcome in outcomes):.0f}",
            ]
        )
    for name, reason in unavailable.items():
        print(f"Left out, {reason}: {name}")


def print_across_sets(results: Mapping[str, Sequence[Answer]]) -> None:
    """The adv-CoT paper's Table 2, with each set as one paired observation."""
    scores = {name: list(_by_set(answers).values()) for name, answers in results.items()}
    if len(scores) < 2 or len(first := scores.pop(next(iter(scores)))) < 2:
        return
    print()
    print_row(["Across sets", "Gain, 95% interval", "Cohen's d", "p", "Adjusted p"])
    for name, each in compare_across_datasets({name: (first, own) for name, own in scores.items()}).items():
        tests = (each.cohens_d, each.p_value, each.adjusted_p_value)
        print_row(
            [name, points(each.gain, "+"), *("" if value is None else f"{value:.3f}" for value in tests)]
        )


def print_settings(answers: Sequence[Answer]) -> None:
    """AdaReasoner's Figure 6. Each seed is another policy, so several seeds compare policies too."""
    print()
    print_row(["Set", "Setting", "On right answers", "On wrong answers", "Mann-Whitney p"])
    for task in _by_set(answers):
        for axis in ("steps", "temperature"):
            sides = [
                [
                    float(answer.action.cell[axis])
                    for answer in answers
                    if answer.action
                    and answer.example.task == task
                    and (answer.outcome.score == 1) == is_right
                ]
                for is_right in (True, False)
            ]
            if all(sides):
                spreads = (f"{fmean(side):.2f} ± {pstdev(side):.2f}" for side in sides)
                print_row([task, axis, *spreads, f"{stats.mannwhitneyu(*sides).pvalue:.3f}"])


def _by_set(answers: Sequence[Answer]) -> dict[str, float]:
    scores = defaultdict(list)
    for answer in answers:
        scores[answer.example.task].append(answer.outcome.score)
    return {task: fmean(scores[task]) for task in sorted(scores)}


def _gain(before: Sequence[Answer], after: Sequence[Answer]) -> Interval:
    """Seeds draw on the same questions, so the doubt over questions and that over seeds add up."""
    earlier = {(answer.seed, answer.example.text): answer.outcome.score for answer in before}
    by_seed, by_question = defaultdict(list), defaultdict(list)
    for answer in after:
        if (key := (answer.seed, answer.example.text)) in earlier:
            by_seed[answer.seed].append(answer.outcome.score - earlier[key])
            by_question[answer.example.text].append(answer.outcome.score - earlier[key])
    questions = paired_gain(list(map(fmean, by_question.values())))
    if len(by_seed) == 1:
        return questions
    seeds = mean_interval(list(map(fmean, by_seed.values())))
    half = math.hypot(questions.high - questions.low, seeds.high - seeds.low) / 2
    return Interval(value=seeds.value, low=seeds.value - half, high=seeds.value + half)
