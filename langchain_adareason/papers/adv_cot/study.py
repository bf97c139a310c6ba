"""Measuring the trained discriminator as a verifier, against a plain vote and one path."""

import contextlib
from itertools import groupby
from statistics import fmean

from pydantic import BaseModel, ConfigDict

from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.papers.adv_cot.loss import auc
from langchain_adareason.papers.adv_cot.workspace import Case, Workspace, ratings
from langchain_adareason.prompting.vote import Strategy, pick

_WAVE = 4
_PICKERS: tuple[Strategy, ...] = ("vote", "weighted_vote", "best_of_n")


class VerifierStudy(BaseModel):
    """The verifier against a plain vote, on examples that it was never tuned on."""

    model_config = ConfigDict(frozen=True)

    examples: int
    auc: float | None
    """The chance that it rates a right answer above a wrong one. None unless it rated both kinds."""
    accuracy: dict[Strategy, float]


def study_verifier(work: Workspace) -> tuple[VerifierStudy | None, dict[Strategy, list[float]]]:
    """The study, and every strategy's scores on the same sampled paths."""
    prompts, examples = work.progress.prompts, work.run.study_examples
    sampling = prompts.model_copy(update={"temperature": prompts.path_temperature})
    paths: list[Case] = []
    judgements = []
    with contextlib.suppress(BudgetExceededError):
        for start in range(0, len(examples), _WAVE):
            wave = work.answers(sampling, examples[start : start + _WAVE], prompts.paths)
            judgements += work.judge(prompts, wave)
            paths += wave
    scores: dict[Strategy, list[float]] = {name: [] for name in ("single", *_PICKERS)}
    for _, judged in groupby(zip(paths, judgements, strict=True), key=lambda path: path[0].example):
        cases, verdicts = zip(*judged, strict=True)
        answers = [prompts.procedure.read(case.question, case.answer) for case in cases]
        confidences = [verdict.probability if verdict else None for verdict in verdicts]
        scores["single"].append(fmean(case.score for case in cases))
        for name in _PICKERS:
            scores[name].append(cases[pick(name, answers, confidences)].score)
    if not paths:
        return None, scores
    accuracy = {name: fmean(values) for name, values in scores.items()}
    area = auc(*ratings(paths, judgements))
    return VerifierStudy(examples=len(scores["single"]), auc=area, accuracy=accuracy), scores
