"""What prompt optimisation found."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from langchain_adareason.graph.report import Report
from langchain_adareason.papers.adv_cot.loss import adversarial_loss
from langchain_adareason.papers.adv_cot.prompts import Demonstration, Proposal
from langchain_adareason.papers.adv_cot.study import VerifierStudy
from langchain_adareason.papers.adv_cot.workspace import Workspace
from langchain_adareason.prompting.judging import STATED_CONFIDENCE
from langchain_adareason.prompting.vote import Strategy
from langchain_adareason.runs.pair import Pair
from langchain_adareason.runs.views import plots


class PromptReport(Report):
    """The verdict, with what became of the proposals and of the verifier."""

    proposals: int = 0
    valid_proposals: int = 0
    kept_proposals: int = 0
    losses: list[float | None] = Field(default_factory=list)
    """J at the start of each round. None where real or fake answers had no readable verdict."""
    confidence_from: list[str] = Field(default_factory=list)
    """"logprobs", or "stated_verdict" where the discriminator's model gave none."""
    verifier: VerifierStudy | None = None
    strategy: Strategy = "single"
    instruction_before: str = ""
    instruction_after: str = ""
    demonstrations: list[Demonstration] = Field(default_factory=list, repr=False)
    """Those that the generator ended with. It starts with none."""
    history: list[Proposal] = Field(default_factory=list, repr=False)

    def _page(self) -> tuple[str, dict[str, Any]]:
        losses = plots.losses(self.losses, guessing=adversarial_loss([0.5], [0.5]))
        return "prompt", {"cost": plots.report_cost(self), "losses": losses}


def prompt_report(work: Workspace, study: VerifierStudy | None, pairs: Sequence[Pair]) -> PromptReport:
    """The verdict on `pairs`, and the story of the run."""
    progress, prompts, planned = work.progress, work.progress.prompts, len(work.run.verdict_examples)
    judgements = work.session.journal.section("judgements").records().values()
    methods = sorted({judgement["method"] for judgement in judgements if judgement})
    notes = list(progress.notes)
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
    if len(pairs) < planned and not progress.is_hopeless:
        notes.append(f"The budget covered {len(pairs)} of the {planned} examples for the verdict.")
    is_changed = prompts.generator != work.baseline.generator or prompts.strategy != "single"
    if not is_changed:
        notes.append("No change to the prompt was kept, so the result is the prompt that you started with.")
    report = PromptReport.on(
        work.run,
        work.session,
        pairs,
        notes,
        spend=progress.spend,
        proposals=len(prompts.history),
        valid_proposals=sum(proposal.status != "malformed" for proposal in prompts.history),
        kept_proposals=sum(proposal.status == "kept" for proposal in prompts.history),
        losses=progress.losses,
        confidence_from=methods,
        verifier=study,
        strategy=prompts.strategy,
        instruction_before=work.baseline.instruction,
        instruction_after=prompts.instruction,
        demonstrations=prompts.generator.demonstrations,
        history=prompts.history,
    )
    report.is_withheld &= is_changed
    report.guard(work.run)
    if report.is_withheld and not report.broken:
        report.notes.append(
            "What was learned did not earn its cost, so the result is the prompt that you started with."
        )
    return report
