"""A person accepts, edits or rejects a winning change to the generator's prompt."""

from functools import partial
from typing import Any

from pydantic import ValidationError

from langchain_adareason.graph.state import Node
from langchain_adareason.graph.threads import ask_person
from langchain_adareason.papers.adv_cot.checks import MalformedError, check_placeholders
from langchain_adareason.papers.adv_cot.prompts import Prompt
from langchain_adareason.papers.adv_cot.state import PromptCandidate
from langchain_adareason.papers.adv_cot.workspace import Workspace

_HOW = 'Resume with "accept", "reject", or an edit: {"instruction": "..."} or {"demonstrations": [...]}.'


def review(work: Workspace) -> Node:
    """Pause the graph until the candidate is settled."""
    progress, candidate = work.progress, work.progress.candidate
    if candidate is None:
        return "discriminator"
    question = {
        "proposal": candidate.proposal.model_dump(exclude={"status"}),
        "current": progress.prompts.generator.model_dump(),
        "candidate": candidate.prompt.model_dump(),
        "how": _HOW,
    }
    ask_person(question, partial(_apply, work, candidate))
    return "discriminator"


def _apply(work: Workspace, candidate: PromptCandidate, answer: Any) -> str | None:
    """Carry out the person's answer, or say what is wrong with it."""
    reason = candidate.proposal.reason
    if answer == "accept":
        work.settle(candidate, "kept", f"{reason}; accepted in review")
    elif answer == "reject":
        work.settle(candidate, "dropped", f"{reason}; rejected in review")
    elif isinstance(answer, dict):
        try:
            edited = Prompt.model_validate({**candidate.prompt.model_dump(), **answer})
            check_placeholders(edited.instruction, work.baseline.instruction)
        except (ValidationError, MalformedError) as error:
            return f"That edit cannot be used: {error}"
        if lost := [part for part in work.settings.frozen if part not in edited.instruction]:
            return f"That edit lacks the frozen part {lost[0]!r}."
        candidate.prompt = edited
        if "instruction" in answer:
            candidate.amend(text=edited.instruction)
        work.settle(candidate, "kept", f"{reason}; then edited in review")
    else:
        return f"{answer!r:.80} is no answer."
    return None
