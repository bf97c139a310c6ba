"""The input and the context of `tune`'s graph, which are also its forms in Studio."""

from collections.abc import Mapping
from typing import Any, Literal

from langchain_core.messages import SystemMessage
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from pydantic import BaseModel, Field

from langchain_adareason.errors import UsageError
from langchain_adareason.graph.folder import Folder
from langchain_adareason.graph.forms import RewardName, RunForm
from langchain_adareason.graph.run import Run
from langchain_adareason.graph.search import PolicySearch
from langchain_adareason.models.names import named_model
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.metrics import MetricName
from langchain_adareason.tasks.example import Example, Unlabelled
from langchain_adareason.tasks.files import load_examples
from langchain_adareason.tasks.rewards.judge import JudgeReward
from langchain_adareason.tasks.splits import as_unlabelled
from langchain_adareason.tuning.setup import CHANGEABLE, TuningOptions

Changeable = Literal[CHANGEABLE]  # type: ignore[valid-type]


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
    metric: MetricName | None = Field(
        default=None, description="What counts. By default accuracy, with no label wiped out."
    )
    must_keep: list[str] | None = Field(default=None, description="The ids of examples that may not break.")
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
    portable: bool | None = Field(default=None, description="Find only what a plain prompt can hold.")
    start_from: str | None = Field(
        default=None, description="A saved policy to go on from, in the graph's folder."
    )
    review: bool = Field(
        default=False, description="Pause after the verdict, to accept or reject the policy."
    )
    review_changes: bool = Field(
        default=False, description="Pause before each change is kept, to accept, edit or reject it."
    )
    save_to: str | None = Field(
        default=None, description="Also save the policy and its report in this folder, in the graph's own."
    )

    @property
    def needs_examples(self) -> bool:
        return not (self.unlabelled or self.unlabelled_file)

    @property
    def reviews_result(self) -> bool:
        return self.review

    def recorded(self, folder: Folder) -> dict[str, Any]:
        if self.unlabelled and self.unlabelled_file:
            raise UsageError("Give `unlabelled` or `unlabelled_file`, not both.")
        file = self.unlabelled_file
        questions = as_unlabelled(load_examples(folder.path(file), answer=[]) if file else self.unlabelled)
        return {
            "form": self.model_copy(update={"unlabelled": []}),
            "unlabelled": [q.model_dump() for q in questions],
            "start_from": self.start_from and Policy.load(folder.path(self.start_from)).packed(),
        }

    def arguments(self, given: dict[str, Any], record: Mapping[str, Any]) -> dict[str, Any]:
        given |= {role: named_model(given[role]) for role in ("model", "proposer", "teacher") if given[role]}
        given["models"] = {alias: named_model(each) for alias, each in (given["models"] or {}).items()}
        if self.system and given["program"]:
            raise UsageError("This graph has a program of its own, so leave `system` empty.")
        if self.system:
            rows = [*record["training"], *record["held_out"], *record["unlabelled"]]
            is_chat = any(each.history or each.has_media for each in map(Example.model_validate, rows))
            turns: Any = MessagesPlaceholder("messages") if is_chat else ("human", "{question}")
            given["program"] = ChatPromptTemplate([SystemMessage(self.system), turns]).pipe
        given |= {
            name: value
            for name, value in self
            if name in TuningOptions.__optional_keys__ and value is not None
        }
        if self.reward == "judge":
            given["reward"] = JudgeReward(given["proposer"] or given["model"])
        start = record.get("start_from")
        given["start_from"] = Policy.load(start, embeddings=given["embeddings"]) if start else None
        return given | {"unlabelled": [Unlabelled(**row) for row in record["unlabelled"]]}

    def prepare(self, run: Run[Any]) -> None:
        if isinstance(run, PolicySearch):
            run.reviews_changes = self.review_changes


class TuningModels(BaseModel):
    """Models by name: local, local:NAME, or what init_chat_model takes. Keys come from the environment."""

    model: str | None = Field(default=None, description="The model to tune.")
    proposer: str | None = Field(default=None, description="Writes the rules. A strong model helps.")
    teacher: str | None = Field(default=None, description="Writes references for the unlabelled questions.")
    models: dict[str, str] | None = Field(
        default=None, description='Others that may answer, by names of yours: {"mini": "openai:gpt-4o-mini"}.'
    )
