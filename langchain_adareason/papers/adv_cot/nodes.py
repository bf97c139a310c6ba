"""The players of the paper's Figure 2. Each does one step, and says who is next."""

import contextlib

from langchain_adareason.graph.state import Node
from langchain_adareason.models.messages import fenced
from langchain_adareason.papers.adv_cot import wording
from langchain_adareason.papers.adv_cot.checks import MalformedError, whole_text
from langchain_adareason.papers.adv_cot.drafts import Draft
from langchain_adareason.papers.adv_cot.loss import adversarial_loss
from langchain_adareason.papers.adv_cot.report import PromptReport, prompt_report
from langchain_adareason.papers.adv_cot.study import study_verifier
from langchain_adareason.papers.adv_cot.workspace import Workspace, ratings
from langchain_adareason.runs.health import hopeless

_LONGEST_FEEDBACK = 1000
_TWO_BATCHES = 20
_EARLY_CALLS = 500


def generator(work: Workspace) -> Node:
    """Answer under the candidate or, without one, start a round."""
    progress = work.progress
    if progress.candidate:
        return "generator" if work.objective.try_out(work, progress.candidate) else "discriminator"
    if progress.round == 0:
        work.objective.seed_generator(work)
    batch = work.take(work.run.batch_size)
    outcomes = work.session.play([work.trial(progress.prompts, index) for index in batch])
    progress.batch, progress.round, progress.is_scored = batch, progress.round + 1, False
    progress.calls_per_episode = max(1.0, sum(o.spend.calls for o in outcomes) / max(len(outcomes), 1))
    return "discriminator"


def discriminator(work: Workspace) -> Node:
    """Compute J for a new round, or decide a candidate's fate (section 4.3)."""
    progress, candidate = work.progress, work.progress.candidate
    if progress.is_out_of_budget:
        return "verifier"
    if not progress.is_scored:
        _score_round(work)
    elif candidate:
        result, reason = work.objective.assess(work, candidate)
        if result == "racing":
            candidate.stage = "racing"
            return "generator"
        if result == "kept" and work.settings.review and candidate.proposal.side == "generator":
            candidate.amend(reason=reason)
            return "review"
        work.settle(candidate, result, reason)
    return _next_in_play(work)


def proposer(work: Workspace) -> Node:
    """Say from the hard cases what should change (section 4.2). A reply that is cut off or empty says nothing."""
    progress = work.progress
    side, part = progress.turn
    sections = {"Instruction": getattr(progress.prompts, side).instruction or "(none)"}
    hard = work.objective.hard_cases(work)
    for number, (case, told) in enumerate(hard, 1):
        facts = work.run.redacted({"question": case.question, "answer given": case.answer, **told})
        sections |= {f"Case {number}, {title}": text for title, text in facts.items()}
    reply = work.write("proposer", f"{fenced(sections)}\n\n{wording.PROPOSER[side, part]}")
    with contextlib.suppress(MalformedError):
        progress.feedback = work.run.screened(whole_text(reply))[:_LONGEST_FEEDBACK]
    if side == "generator":
        progress.shown = sorted({*progress.shown, *(case.example for case, _ in hard)})
    return "modifier"


def modifier(work: Workspace) -> Node:
    """Turn the feedback into a candidate, which is checked before anything is spent on it."""
    work.progress.candidate = Draft(work).candidate()
    return work.progress.turn[0] if work.progress.candidate else "discriminator"


def verifier(work: Workspace) -> PromptReport:
    """Choose how answers are picked (section 4.4), then take the verdict on examples that taught nothing."""
    progress, run = work.progress, work.run
    if progress.candidate:
        work.settle(progress.candidate, "dropped", "the budget for learning ran out")
    if progress.is_hopeless:
        return prompt_report(work, None, [])
    with work.phase("study", run.budget_before_verdict(progress.calls_per_episode)):
        study, scores = study_verifier(work)
    strategy = work.objective.studied_strategy(scores) if study else run.strategy
    progress.prompts = progress.prompts.model_copy(update={"strategy": strategy})
    sides = [(work.trial(work.baseline, i), work.trial(progress.prompts, i)) for i in run.verdict_examples]
    with work.phase("verdict", run.budget):
        pairs = work.session.compare(sides, progress.spend)
    return prompt_report(work, study, pairs)


def _score_round(work: Workspace) -> None:
    progress = work.progress
    if progress.round == 1:
        work.objective.seed_discriminator(work)
    cases = work.objective.cases(work)
    real, fake = ratings(cases, work.judge(progress.prompts, cases))
    progress.is_scored = True
    progress.losses.append(adversarial_loss(real, fake) if real and fake else None)
    progress.real_ratings += real
    progress.fake_ratings += fake
    work.announce({"loss": progress.losses[-1]})
    progress.turns, progress.attempts = work.objective.turns(work, real, fake), 0


def _next_in_play(work: Workspace) -> Node:
    """The order of Algorithm 1: the next candidate, turn or round, or the verifier."""
    progress, settings, stop_when = work.progress, work.settings, work.run.options.get("stop_when")
    if progress.turns and progress.attempts >= work.objective.tries(work):
        progress.turns, progress.attempts, progress.feedback = progress.turns[1:], 0, None
    is_stopped = bool(stop_when and stop_when(progress.prompts))
    if progress.turns and not is_stopped:
        side, part = progress.turn
        has_something_to_revise = part == "instruction" or getattr(progress.prompts, side).demonstrations
        wants_feedback = settings.feedback and not progress.attempts and has_something_to_revise
        return "proposer" if wants_feedback and not work.objective.tries_bare_question(work) else "modifier"
    # Asked only at a round's end, since a better instruction may be just what makes replies readable.
    results = work.session.results() if progress.spend.calls < _EARLY_CALLS else []
    if reason := hopeless([outcome for _, outcome in results], at_least=_TWO_BATCHES):
        progress.notes.append(reason)
        progress.is_hopeless = True
    return "verifier" if is_stopped or reason or progress.round >= settings.rounds else "generator"
