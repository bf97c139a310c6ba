"""What prompt optimisation found."""

from pydantic import BaseModel, ConfigDict, Field, computed_field

from langchain_adareason.adv_cot.prompts import Demonstration, Proposal, Strategy
from langchain_adareason.evaluation.verdict import Report


class VerifierStudy(BaseModel):
    """The verifier against a plain vote, on examples that it was never tuned on."""

    model_config = ConfigDict(frozen=True)

    examples: int
    auc: float | None
    """The chance that it rates a right answer above a wrong one. None unless it rated both kinds."""
    accuracy: dict[Strategy, float]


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

    @computed_field  # type: ignore[prop-decorator]
    @property
    def is_withheld(self) -> bool:
        """Whether the run hands back its first prompt, since a race keeps some changes by luck."""
        saving = self.dollar_saving or self.token_saving
        is_futile = bool(self.gain and saving and self.gain.value <= 0 and saving.value < 0)
        return self.verdict == "worse" or is_futile
