"""The order of play in Algorithm 1: what follows once a candidate is settled."""

from typing import Any, Literal

from langchain_adareason.adv_cot.prompts import Proposal
from langchain_adareason.adv_cot.state import Candidate
from langchain_adareason.adv_cot.workspace import Workspace

_INSTRUCTION_TURN = ("generator", "instruction")


def record(work: Workspace, proposal: Proposal) -> None:
    """Add a settled proposal to the history."""
    progress = work.progress
    progress.prompts = progress.prompts.model_copy(update={"history": [*progress.prompts.history, proposal]})
    work.announce({"proposal": proposal.model_dump()})


def amend(candidate: Candidate, **changes: Any) -> None:
    """Add to what is known of the candidate's proposal."""
    candidate.proposal = candidate.proposal.model_copy(update=changes)


def settle(work: Workspace, candidate: Candidate, status: Literal["kept", "dropped"], reason: str) -> None:
    """Keep or drop the candidate. The first one to be kept ends its turn."""
    progress = work.progress
    if status == "kept":
        progress.prompts = progress.with_candidate()
        progress.attempts = work.settings.candidates
    amend(candidate, status=status, reason=reason)
    record(work, candidate.proposal)
    progress.candidate = None


def is_bare_question_next(work: Workspace) -> bool:
    """Our own first instruction can do harm that no rewrite undoes, so the first candidate is to have none."""
    settings, prompts = work.settings, work.progress.prompts
    is_ours = settings.instruction is None and not settings.frozen and bool(prompts.instruction)
    is_first = all((each.side, each.part) != _INSTRUCTION_TURN for each in prompts.history)
    return is_ours and is_first and not settings.as_published and work.progress.turn == _INSTRUCTION_TURN


def advance(work: Workspace) -> None:
    """Go on to the next candidate, turn or round, or to the verifier."""
    progress, settings = work.progress, work.settings
    # The default objective spends little on the discriminator, which only screens.
    is_brief = bool(progress.turns) and progress.turn[0] == "discriminator" and not settings.as_published
    if progress.turns and progress.attempts >= (1 if is_brief else settings.candidates):
        progress.turns, progress.attempts, progress.feedback = progress.turns[1:], 0, None
    stop_when = work.run.resources.stop_when
    if stop_when and stop_when(progress.prompts):
        progress.next = "verifier"
    elif progress.turns:
        side, part = progress.turn
        has_something_to_revise = part == "instruction" or getattr(progress.prompts, side).demonstrations
        wants_feedback = settings.feedback and not progress.attempts and has_something_to_revise
        progress.next = "proposer" if wants_feedback and not is_bare_question_next(work) else "modifier"
    else:
        progress.next = "generator" if progress.round < settings.rounds else "verifier"
