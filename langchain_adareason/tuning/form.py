"""The tuning graph's input, context and state. The first two are also its forms in Studio."""

from typing import Any, Literal

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from langchain_adareason.errors import UsageError
from langchain_adareason.graph.folder import Folder
from langchain_adareason.graph.forms import RewardName, RunForm
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files import load_examples
from langchain_adareason.tasks.splits import as_unlabelled
from langchain_adareason.tuning.setup import Changeable

Node = Literal["confirm", "search", "verdict", "review", "deliver", "__end__"]


class TuningInput(RunForm):
    """Find the examples and rules that make a model right more often."""

    system: str | None = Field(
        default=None, description="The system message of the call to tune, unless the graph has a program."
    )
    reward: RewardName | None = Field(
        default=None,
        description="How answers are graded. By default by rule; judge uses the proposer's model.",
    )
    change: Changeable | list[Changeable] | None = Field(
        default=None, description="What may be changed. By default, all that applies."
    )
    cost_weight: float | None = Field(
        default=None,
        ge=0,
        description="The accuracy, from 0 to 1, that the cost of one untouched call is worth.",
    )
    max_loss: float | None = Field(
        default=None,
        ge=0,
        lt=1,
        description="The accuracy to give up at most for a smaller bill, such as 0.02.",
    )
    margin: float | None = Field(  # type: ignore[assignment]
        default=None,
        ge=0,
        lt=1,
        description='The loss that "cheaper" must rule out: 0.05, or a larger max_loss.',
    )
    unlabelled: list[str | dict[str, Any] | Example] = Field(
        default_factory=list, description="Questions without answers. With these, the examples may be empty."
    )
    unlabelled_file: str | None = Field(default=None, description="Or a file of them, in the graph's folder.")
    confirm: bool = Field(default=False, description="Pause before the first call, to approve the estimate.")
    review: bool = Field(
        default=False, description="Pause after the verdict, to accept or reject the policy."
    )
    save_to: str | None = Field(
        default=None, description="Also save the policy and its report in this folder, in the graph's own."
    )

    @property
    def needs_examples(self) -> bool:
        return not (self.unlabelled or self.unlabelled_file)

    def questions(self, folder: Folder) -> list[Example]:
        """The unlabelled ones."""
        if self.unlabelled and self.unlabelled_file:
            raise UsageError("Give `unlabelled` or `unlabelled_file`, not both.")
        file = self.unlabelled_file
        return as_unlabelled(load_examples(folder.path(file), answer=[]) if file else self.unlabelled)


class TuningModels(BaseModel):
    """Models by name: local, local:NAME, or what init_chat_model takes. Keys come from the environment."""

    model: str | None = Field(default=None, description="The model to tune.")
    proposer: str | None = Field(default=None, description="Writes the rules. A strong model helps.")
    models: dict[str, str] | None = Field(
        default=None, description='Others that may answer, by names of yours: {"mini": "openai:gpt-4o-mini"}.'
    )


class Progress(TypedDict):
    """Where a run stands. All else is in its journal."""

    run_id: str
    stages: int
    next: Node
    review: bool
    save_to: str | None


class Output(TypedDict, total=False):
    """What a run returns."""

    finished: bool
    policy: dict[str, str] | None
    """For `Policy.load`. None if a person rejected the estimate or the policy."""
    report: dict[str, Any]


class State(Output, total=False):
    """Plain JSON."""

    progress: Progress
