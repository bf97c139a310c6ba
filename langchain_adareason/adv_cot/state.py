"""The graph's state: plain JSON, with ids, prompts and scores. Examples and replies are in the journal."""

from typing import Any, Literal

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from langchain_adareason.adv_cot.prompts import Prompt, Prompts, Proposal
from langchain_adareason.adv_cot.wording import Part, Side
from langchain_adareason.models.budget import Spend

Node = Literal["generator", "discriminator", "proposer", "modifier", "review", "verifier"]


class Candidate(BaseModel):
    """A proposal under trial."""

    proposal: Proposal
    prompt: Prompt
    """The whole prompt of the proposal's side, with the change made."""
    stage: Literal["scoring", "racing", "raced"] = "scoring"
    differences: list[float] = Field(default_factory=list)
    """Its score less the incumbent's, on each example of the race so far."""
    raced: int = 0


class Progress(BaseModel):
    """Where a run stands. Nodes work on this, and it is stored as a plain dict."""

    run_id: str
    prompts: Prompts
    """The incumbents."""
    step: int = 0
    next: Node = "generator"
    round: int = 0
    batch: list[int] = Field(default_factory=list)
    cursor: int = 0
    """The next training example that no round has used."""
    is_scored: bool = False
    """Whether the discriminator has seen this round's batch."""
    turns: list[tuple[Side, Part]] = Field(default_factory=list)
    """What is left to do in this round. The first is under way."""
    attempts: int = 0
    feedback: str | None = None
    candidate: Candidate | None = None
    losses: list[float | None] = Field(default_factory=list)
    """J at the start of each round."""
    real_ratings: list[float] = Field(default_factory=list)
    fake_ratings: list[float] = Field(default_factory=list)
    """D on cases that the discriminator had not been tuned on."""
    shown: list[int] = Field(default_factory=list)
    """Training examples that the proposer has seen."""
    calls_per_episode: float = 1.0
    is_hopeless: bool = False
    is_out_of_budget: bool = False
    spend: Spend = Spend()
    notes: list[str] = Field(default_factory=list)

    @property
    def turn(self) -> tuple[Side, Part]:
        return self.turns[0]

    def with_candidate(self) -> Prompts:
        """The prompts as they would be if the candidate were kept."""
        if self.candidate is None:
            return self.prompts
        return self.prompts.model_copy(update={self.candidate.proposal.side: self.candidate.prompt})


class Output(TypedDict, total=False):
    """What a finished run returns."""

    finished: bool
    prompts: dict[str, Any]
    """For `AdvCoT(prompts=...)`."""
    report: dict[str, Any]


class State(Output, total=False):
    """Run settings are copied in, because a graph's context is not checkpointed."""

    progress: dict[str, Any]
