"""Measuring the trained discriminator as a verifier, against a plain vote and one path."""

import contextlib
from statistics import fmean

from pydantic import BaseModel, ConfigDict

from langchain_adareason.adv_cot.loss import auc
from langchain_adareason.adv_cot.workspace import Case, Workspace, ratings
from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.prompting.vote import Strategy, pick
from langchain_adareason.tasks.rewards.base import RIGHT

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
    paths: list[tuple[Case, float]] = []
    judgements = []
    with contextlib.suppress(BudgetExceededError):
        for start in range(0, len(examples), _WAVE):
            keys = [
                (index, sample)
                for index in examples[start : start + _WAVE]
                for sample in range(prompts.paths)
            ]
            outcomes = work.session.play([work.trial(sampling, *key) for key in keys])
            wave = [
                (Case(index, *outcome.exchange, outcome.score >= RIGHT), outcome.score)
                for (index, _), outcome in zip(keys, outcomes, strict=True)
                if outcome.exchange and outcome.status != "failed"
            ]
            judgements += work.judge(prompts, [case for case, _ in wave])
            paths += wave
    by_example: dict[int, list[tuple[str | None, float | None, float]]] = {}
    for (case, score), judgement in zip(paths, judgements, strict=True):
        answer = prompts.procedure.read(case.question, case.answer)
        by_example.setdefault(case.example, []).append(
            (answer, judgement.probability if judgement else None, score)
        )
    scores: dict[Strategy, list[float]] = {name: [] for name in ("single", *_PICKERS)}
    for rows in by_example.values():
        answers, confidences, path_scores = zip(*rows, strict=True)
        scores["single"].append(fmean(path_scores))
        for name in _PICKERS:
            scores[name].append(path_scores[pick(name, answers, confidences)])
    if not paths:
        return None, scores
    area = auc(*ratings([case for case, _ in paths], judgements))
    accuracy = {name: fmean(values) for name, values in scores.items()}
    return VerifierStudy(examples=len(by_example), auc=area, accuracy=accuracy), scores
