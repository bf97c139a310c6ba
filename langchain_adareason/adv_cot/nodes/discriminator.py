"""The discriminator judges answers, computes J, and so decides a candidate's fate (section 4.3)."""

from langchain_adareason.adv_cot import turns
from langchain_adareason.adv_cot.cases import generated, paired_losses, ratings, round_cases
from langchain_adareason.adv_cot.loss import adversarial_loss
from langchain_adareason.adv_cot.nodes.generator import has_won, screening_examples
from langchain_adareason.adv_cot.prompts import Demonstration
from langchain_adareason.adv_cot.state import Candidate
from langchain_adareason.adv_cot.workspace import Case, Workspace
from langchain_adareason.evaluation.health import hopeless

_TWO_BATCHES = 20
_CLEAR_RISE = 0.1
"""Of J, which the default objective asks of a discriminator's candidate."""


def discriminator(work: Workspace) -> None:
    """Score a new round or a candidate, then move on."""
    progress, candidate = work.progress, work.progress.candidate
    if progress.is_out_of_budget:
        progress.next = "verifier"
        return
    if not progress.is_scored:
        _score_round(work)
    elif candidate is not None:
        reason, has_passed = _try(work, candidate)
        if has_passed and candidate.stage == "scoring" and _must_race(work, candidate):
            candidate.stage, progress.next = "racing", "generator"
            return
        if has_passed and work.settings.review and candidate.proposal.side == "generator":
            turns.amend(candidate, reason=reason)
            progress.next = "review"
            return
        turns.settle(work, candidate, "kept" if has_passed else "dropped", reason)
    turns.advance(work)
    _stop_if_hopeless(work)


def zero_shot_demonstrations(work: Workspace, cases: list[Case]) -> list[Demonstration]:
    """The discriminator's own judgements, of one real case and one fake, that reached the right verdict."""
    shown: dict[bool, Demonstration] = {}
    for case, judgement in zip(cases, work.judge(work.progress.prompts, cases), strict=True):
        if judgement and (judgement.probability > 0.5) == case.is_real:  # noqa: PLR2004
            made = Demonstration(
                input=case.question, output=case.answer, decision=judgement.text, source=case.example
            )
            shown.setdefault(case.is_real, made)
    return list(shown.values())


def _score_round(work: Workspace) -> None:
    progress, settings = work.progress, work.settings
    if settings.as_published and progress.round == 1:
        _seed_demonstrations(work)
    cases = round_cases(work, progress.prompts)
    real, fake = ratings(cases, work.judge(progress.prompts, cases))
    progress.is_scored = True
    progress.losses.append(adversarial_loss(real, fake) if real and fake else None)
    progress.real_ratings += real
    progress.fake_ratings += fake
    work.announce({"loss": progress.losses[-1]})
    # As published J alone decides, so where it cannot be computed no candidate could win.
    parts = [] if settings.as_published and not (real and fake) else settings.changing_parts
    judge_parts = parts
    if not settings.as_published:
        is_mistaken = bool(real and fake) and (min(real) < 0.5 or max(fake) > 0.5)  # noqa: PLR2004
        judge_parts = [parts[(progress.round - 1) % len(parts)]] if is_mistaken and parts else []
        parts = parts if any(not case.is_real for case in cases) else []
    progress.turns = [("discriminator", part) for part in judge_parts] + [
        ("generator", part) for part in parts
    ]
    progress.attempts = 0


def _seed_demonstrations(work: Workspace) -> None:
    """Section 5.5: the discriminator's first demonstrations are written zero-shot, on the generator's."""
    progress = work.progress
    real = [
        Case(d.source or 0, d.input, d.output, is_real=True)
        for d in progress.prompts.generator.demonstrations[:2]
    ]
    fake = [case for case, _ in generated(work, work.run.baseline, [case.example for case in real])]
    shown = zero_shot_demonstrations(work, real + fake)
    seeded = progress.prompts.discriminator.model_copy(update={"demonstrations": shown})
    progress.prompts = progress.prompts.model_copy(update={"discriminator": seeded})


def _must_race(work: Workspace, candidate: Candidate) -> bool:
    return not work.settings.as_published and candidate.proposal.side == "generator"


def _try(work: Workspace, candidate: Candidate) -> tuple[str, bool]:
    """Why the candidate passes its present stage or not, and whether it does."""
    if candidate.stage == "raced":
        wins, losses = sum(d > 0 for d in candidate.differences), sum(d < 0 for d in candidate.differences)
        return f"won {wins} and lost {losses} of {len(candidate.differences)} fresh examples", has_won(
            candidate
        )
    is_judge = candidate.proposal.side == "discriminator"
    scores = _judge_losses(work, candidate) if is_judge else _generator_losses(work)
    if scores is None:
        return "J could not be computed, for lack of readable verdicts", _must_race(work, candidate)
    before, after = scores
    turns.amend(candidate, incumbent_loss=before, loss=after)
    needed = 0.0 if work.settings.as_published else _CLEAR_RISE
    return f"J went from {before:.3f} to {after:.3f}", after > before + needed if is_judge else after < before


def _judge_losses(work: Workspace, candidate: Candidate) -> tuple[float, float] | None:
    """Both discriminators on the same replies, less those that the candidate's demonstrations give away."""
    progress = work.progress
    shown = {(each.input, each.output) for each in candidate.prompt.demonstrations}
    cases = [
        case for case in round_cases(work, progress.prompts) if (case.question, case.answer) not in shown
    ]
    return paired_losses(
        cases, work.judge(progress.prompts, cases), work.judge(progress.with_candidate(), cases)
    )


def _generator_losses(work: Workspace) -> tuple[float, float] | None:
    """Both generators' answers to the same questions, each taken as fake, beside the same real answers."""
    progress = work.progress
    indices = progress.batch if work.settings.as_published else screening_examples(work)
    real = [case for case in round_cases(work, progress.prompts) if case.is_real]
    old, new = (
        {
            case.example: Case(case.example, case.question, case.answer, is_real=False)
            for case, _ in generated(work, side, indices)
        }
        for side in (progress.prompts, progress.with_candidate())
    )
    both = [index for index in old if index in new]
    before, after = real + [old[index] for index in both], real + [new[index] for index in both]
    return paired_losses(before, work.judge(progress.prompts, before), work.judge(progress.prompts, after))


def _stop_if_hopeless(work: Workspace) -> None:
    """Asked at the end of a round, since a better instruction may be just what makes replies readable."""
    progress = work.progress
    is_round_over = progress.next in {"generator", "verifier"}
    if is_round_over and (
        reason := hopeless([outcome for _, outcome in work.results()], at_least=_TWO_BATCHES)
    ):
        progress.notes.append(reason)
        progress.is_hopeless, progress.next = True, "verifier"
