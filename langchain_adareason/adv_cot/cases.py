"""The real and the fake answers of a round, which is where the two objectives differ most."""

from collections.abc import Sequence

from langchain_adareason.adv_cot.judging import Judgement
from langchain_adareason.adv_cot.loss import adversarial_loss
from langchain_adareason.adv_cot.prompts import Prompts
from langchain_adareason.adv_cot.workspace import Case, Workspace
from langchain_adareason.evaluation.outcome import Outcome
from langchain_adareason.tasks.rewards.base import RIGHT

_CASES_A_SIDE = 4
_FEWEST_RIGHT = 2


def generated(work: Workspace, prompts: Prompts, indices: Sequence[int]) -> list[tuple[Case, Outcome]]:
    """The generator's answers. As published all are fake; by default the right ones are real."""
    return [
        (Case(index, *outcome.exchange, not work.settings.as_published and outcome.score >= RIGHT), outcome)
        for index, outcome in zip(indices, work.generate(prompts, indices), strict=True)
        if outcome.exchange and outcome.status != "failed"
    ]


def round_cases(work: Workspace, prompts: Prompts) -> list[Case]:
    """What J is computed on, for this round's batch and the generator in `prompts`."""
    answers = [case for case, _ in generated(work, prompts, work.progress.batch)]
    if work.settings.as_published:
        return [reference_case(work, case) for case in answers] + answers
    real = [case for case in answers if case.is_real]
    fake = [case for case in answers if not case.is_real]
    if len(real) < _FEWEST_RIGHT:
        real += [reference_case(work, case) for case in fake if work.run.examples[case.example].rationale]
    return real[:_CASES_A_SIDE] + fake[:_CASES_A_SIDE]


def reference_case(work: Workspace, beside: Case) -> Case:
    """The labelled answer to the same question."""
    return Case(
        beside.example, beside.question, work.run.examples[beside.example].worked_answer, is_real=True
    )


def ratings(cases: Sequence[Case], judgements: Sequence[Judgement | None]) -> tuple[list[float], list[float]]:
    """D on the real cases and on the fake ones. A case with no readable verdict is left out."""
    rated = [(case.is_real, j.probability) for case, j in zip(cases, judgements, strict=True) if j]
    return [p for is_real, p in rated if is_real], [p for is_real, p in rated if not is_real]


def paired_losses(
    cases: Sequence[Case], before: Sequence[Judgement | None], after: Sequence[Judgement | None]
) -> tuple[float, float] | None:
    """J before and after, on the cases that were judged both times. None if those are under half, or no fake."""
    both = [row for row in zip(cases, before, after, strict=True) if row[1] and row[2]]
    if 2 * len(both) < len(cases) or all(case.is_real for case, _, _ in both):
        return None
    kept, old, new = zip(*both, strict=True)
    return adversarial_loss(*ratings(kept, old)), adversarial_loss(*ratings(kept, new))
