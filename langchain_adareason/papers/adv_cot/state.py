"""What a checkpoint holds of a run: ids, prompts and scores. Examples and replies are in the journal."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, Field, PrivateAttr

from langchain_adareason.digest import digest
from langchain_adareason.graph.state import Node
from langchain_adareason.models.budget import Spend
from langchain_adareason.papers.adv_cot.prompts import Prompt, Prompts, Proposal
from langchain_adareason.papers.adv_cot.wording import Part, Side
from langchain_adareason.runs.journal import Journal

Turn = tuple[Side, Part]
_GROWING = ("history", "losses", "real_ratings", "fake_ratings")


class PromptCandidate(BaseModel):
    """A proposal under trial."""

    proposal: Proposal
    prompt: Prompt
    """The whole prompt of the proposal's side, with the change made."""
    stage: Literal["scoring", "racing", "raced"] = "scoring"
    differences: list[float] = Field(default_factory=list)
    """Its score less the incumbent's, on each example of the race so far."""
    raced: int = 0

    def amend(self, **changes: Any) -> None:
        """Add to what is known of the proposal."""
        self.proposal = self.proposal.model_copy(update=changes)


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
    turns: list[Turn] = Field(default_factory=list)
    """What is left to do in this round. The first is under way."""
    attempts: int = 0
    feedback: str | None = None
    candidate: PromptCandidate | None = None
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
    past: str | None = None
    """The journal's latest addition to the lists that only grow, which would swell every checkpoint."""
    _in_past: dict[str, int] = PrivateAttr(default_factory=dict)

    @classmethod
    def restored(cls, state: Mapping[str, Any], journal: Journal) -> Self:
        additions = [{**state, "history": state["prompts"]["history"]}]
        while past := additions[-1].get("past"):
            additions.append(journal.section("past").get(past))
        lists = {name: [item for each in reversed(additions) for item in each[name]] for name in _GROWING}
        progress = cls(
            **{
                **state,
                **lists,
                "next": state["next"] if state["next"] in get_args(Node) else "generator",
                "prompts": {**state["prompts"], "history": lists["history"]},
            }
        )
        progress._in_past = {name: len(lists[name]) - len(additions[0][name]) for name in _GROWING}
        return progress

    def stored(self, journal: Journal) -> dict[str, Any]:
        state = self.model_dump(mode="json")
        holders = {name: state["prompts"] if name == "history" else state for name in _GROWING}
        addition = {name: holder[name][self._in_past.get(name, 0) :] for name, holder in holders.items()}
        if any(addition.values()):
            state["past"] = digest([self.past, addition])
            journal.section("past").put(state["past"], {**addition, "past": self.past})
        for name, holder in holders.items():
            holder[name] = []
        return state

    @property
    def turn(self) -> Turn:
        return self.turns[0]

    def with_candidate(self) -> Prompts:
        """The prompts as they would be if the candidate were kept."""
        if self.candidate is None:
            return self.prompts
        return self.prompts.model_copy(update={self.candidate.proposal.side: self.candidate.prompt})
