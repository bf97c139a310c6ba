"""The trained discriminator is measured as a verifier (section 4.4), and the whole result is judged."""

import contextlib
from statistics import fmean

from langchain_adareason.adv_cot import turns
from langchain_adareason.adv_cot.judging import STATED_CONFIDENCE
from langchain_adareason.adv_cot.loss import auc
from langchain_adareason.adv_cot.prompts import Prompts, Strategy
from langchain_adareason.adv_cot.report import PromptReport, VerifierStudy
from langchain_adareason.adv_cot.runnable import pick
from langchain_adareason.adv_cot.workspace import Case, Workspace
from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.evaluation.health import cut_off_notes, health_notes, sides
from langchain_adareason.evaluation.statistics import ALPHA, paired_gain
from langchain_adareason.evaluation.verdict import Pair
from langchain_adareason.models.budget import Spend
from langchain_adareason.tasks.rewards.base import RIGHT

_VERIFIER_EVIDENCE = 0.15
_STUDY_WAVE = 4
_PICKERS: tuple[Strategy, ...] = ("vote", "weighted_vote", "best_of_n")


def verifier(work: Workspace) -> PromptReport:
    """Choose how answers are picked, then take the verdict on examples that had no part in learning."""
    progress, settings = work.progress, work.settings
    if progress.candidate:
        turns.settle(work, progress.candidate, "dropped", "the budget for learning ran out")
    study, pairs = None, []
    strategy: Strategy = "best_of_n" if settings.as_published and settings.verifier else "single"
    if not progress.is_hopeless:
        with work.phase("study", work.run.budget_before_verdict(progress.calls_per_episode)):
            study, scores = _study(work)
        if study and not settings.as_published:
            strategy = _best_strategy(scores)
        progress.prompts = progress.prompts.model_copy(update={"strategy": strategy})
        with work.phase("verdict", work.run.budget):
            pairs = _verdict_pairs(work)
    return _report(work, study, pairs)


def _study(work: Workspace) -> tuple[VerifierStudy | None, dict[Strategy, list[float]]]:
    """Every strategy on the same sampled paths."""
    prompts = work.progress.prompts
    sampling = prompts.model_copy(update={"temperature": prompts.path_temperature})
    scores: dict[Strategy, list[float]] = {name: [] for name in ("single", *_PICKERS)}
    rated: dict[bool, list[float]] = {True: [], False: []}
    examples = work.run.study_examples
    with contextlib.suppress(BudgetExceededError):
        for start in range(0, len(examples), _STUDY_WAVE):
            keys = [
                (index, sample)
                for index in examples[start : start + _STUDY_WAVE]
                for sample in range(prompts.paths)
            ]
            outcomes = work.runner.run([work.episode(sampling, *key) for key in keys])
            paths = [
                (Case(index, *outcome.exchange, outcome.score >= RIGHT), outcome.score)
                for (index, _), outcome in zip(keys, outcomes, strict=True)
                if outcome.exchange and outcome.status != "failed"
            ]
            judgements = work.judge(prompts, [case for case, _ in paths])
            by_example: dict[int, list[tuple[str | None, float | None, float]]] = {}
            for (case, score), judgement in zip(paths, judgements, strict=True):
                confidence = judgement.probability if judgement else None
                by_example.setdefault(case.example, []).append(
                    (prompts.read(case.question, case.answer), confidence, score)
                )
                rated[case.is_real] += [] if confidence is None else [confidence]
            for rows in by_example.values():
                answers, confidences, path_scores = zip(*rows, strict=True)
                scores["single"].append(fmean(path_scores))
                for name in _PICKERS:
                    scores[name].append(path_scores[pick(name, answers, confidences)])
    if not scores["single"]:
        return None, scores
    accuracy = {name: fmean(values) for name, values in scores.items()}
    return VerifierStudy(
        examples=len(scores["single"]), auc=auc(rated[True], rated[False]), accuracy=accuracy
    ), scores


def _best_strategy(scores: dict[Strategy, list[float]]) -> Strategy:
    """Several paths cost several times the tokens, so each step up needs evidence."""

    def beats(one: Strategy, other: Strategy, level: float) -> bool:
        return paired_gain([a - b for a, b in zip(scores[one], scores[other], strict=True)]).p_value < level

    verified = max(_PICKERS[1:], key=lambda name: sum(scores[name]))
    if beats(verified, "vote", _VERIFIER_EVIDENCE) and beats(verified, "single", _VERIFIER_EVIDENCE):
        return verified
    return "vote" if beats("vote", "single", ALPHA) else "single"


def _verdict_pairs(work: Workspace) -> list[Pair]:
    """As many pairs as the budget covers. The first wave is small, and shows what a pair costs."""
    run = work.run
    sides = (run.baseline, work.progress.prompts)
    waiting, pairs, cost = list(run.verdict_examples), [], Spend()
    count = 2
    with contextlib.suppress(BudgetExceededError):
        while now := waiting[:count]:
            episodes = [work.episode(side, index) for index in now for side in sides]
            outcomes = work.runner.run_once_each(episodes)
            for index, before, after in zip(now, outcomes[::2], outcomes[1::2], strict=True):
                example = run.examples[index]
                pairs.append(
                    Pair(question=example.text, reference=example.answer, before=before, after=after)
                )
            distinct = {episode.key: outcome for episode, outcome in zip(episodes, outcomes, strict=True)}
            cost = sum((outcome.spend + outcome.grading for outcome in distinct.values()), cost)
            room = run.budget.affordable(work.progress.spend + cost, cost, len(pairs))
            waiting, count = waiting[count:], (room + 1) // 2
    return pairs


def _report(work: Workspace, study: VerifierStudy | None, pairs: list[Pair]) -> PromptReport:
    run, progress = work.run, work.progress
    prompts: Prompts = progress.prompts
    results = [(run.examples[index], outcome) for index, outcome in work.results()]
    judgements = work.journal.section("judgements").records().values()
    methods = sorted({judgement["method"] for judgement in judgements if judgement})
    notes = [*run.task.notes, *progress.notes, *health_notes(results, progress.spend)]
    if progress.is_out_of_budget:
        notes.append(
            f"The budget for learning ran out in round {max(progress.round, 1)} of {work.settings.rounds}."
        )
    if "stated_verdict" in methods:
        notes.append(
            "The discriminator's model gave no log-probabilities, so its stated verdict was used instead, "
            f"counted as {STATED_CONFIDENCE:.0%} sure."
        )
    if unread := sum(not judgement for judgement in judgements):
        notes.append(
            f"{unread} of {len(judgements)} judgements had no readable verdict, and were left out of J."
        )
    if len(pairs) < len(run.verdict_examples) and not progress.is_hopeless:
        notes.append(
            f"The budget covered {len(pairs)} of the {len(run.verdict_examples)} examples for the verdict."
        )
    if prompts.generator == run.baseline.generator and prompts.strategy == "single":
        notes.append("No change to the prompt was kept, so the result is the prompt that you started with.")
    report = PromptReport.of(
        pairs,
        work.settings.margin,
        spend=progress.spend,
        notes=[*notes, *cut_off_notes(sides(pairs))],
        proposals=len(prompts.history),
        valid_proposals=sum(proposal.status != "malformed" for proposal in prompts.history),
        kept_proposals=sum(proposal.status == "kept" for proposal in prompts.history),
        losses=progress.losses,
        confidence_from=methods,
        verifier=study,
        strategy=prompts.strategy,
        instruction_before=run.baseline.instruction,
        instruction_after=prompts.instruction,
        demonstrations=prompts.generator.demonstrations,
        history=prompts.history,
    )
    if report.is_withheld:
        report.notes.append(
            "What was learned did not hold up on these examples, so the result is the prompt that you "
            "started with."
        )
    return report
