"""A run's settings, which are also the graph's input and the form in Studio."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from langchain_adareason.graph.forms import RunSettings
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.runs.options import JudgedOptions

Role = Literal["generator", "discriminator", "proposer", "modifier"]
Reviewer = Callable[[dict[str, Any]], Any]
"""Is shown a winning change. Returns "accept", "reject", or an edit such as `{"instruction": "..."}`."""


class OptimizationOptions(JudgedOptions, total=False):
    """The keyword arguments of `optimize_prompt`. Those of `PromptSettings` are described there."""

    discriminator: AnyRunnable | str | None
    proposer: AnyRunnable | str | None
    modifier: AnyRunnable | str | None
    review: Reviewer | None
    stop_when: Callable[[Prompts], bool] | None
    on_event: Callable[[dict[str, Any]], None] | None
    """Gets the graph's custom stream: each step, round's J and settled proposal."""

    instruction: str | None
    objective: Literal["default", "paper", "adv-icl"]
    frozen: Sequence[str]
    max_length: int | None
    rounds: int
    batch_size: int | None
    candidates: int
    demonstrations: int | None
    paths: int
    parts: Literal["both", "instruction", "demonstrations"]
    feedback: bool
    verifier: bool
    proposer_temperature: float


class PromptSettings(RunSettings):
    """How to optimise a prompt."""

    instruction: str | None = Field(
        default=None,
        description="The instruction to start from. It may use {question} and the examples' variables. By "
        "default, step-by-step reasoning; with a program, nothing.",
    )
    objective: Literal["default", "paper", "adv-icl"] = Field(
        default="default",
        description="default: right against wrong, with candidates raced on fresh examples. paper: Algorithm 1 "
        "as published. adv-icl: that, with no feedback, no verifier and no reasons from the discriminator.",
    )
    review: bool = Field(
        default=False, description="Pause before a change is kept, to accept, edit or reject it."
    )
    frozen: list[str] = Field(
        default_factory=list,
        description="Parts of the instruction to keep word for word. With none, the default objective keeps all.",
    )
    max_length: int | None = Field(
        default=None,
        gt=0,
        description="Most characters in an instruction. By default 600 more than the first.",
    )
    rounds: int = Field(default=3, ge=1, description="Iterations of the two turns.")
    batch_size: int | None = Field(
        default=None, ge=1, description="Examples in a round. By default 10, and 5 as published."
    )
    candidates: int = Field(
        default=3, ge=1, description="Most candidates for one part of a prompt in a round."
    )
    demonstrations: int | None = Field(
        default=None, ge=0, description="Worked examples in the prompt. By default 3, and 5 as published."
    )
    paths: int = Field(default=3, ge=2, description="Answers that the verifier or a vote picks among.")
    parts: Literal["both", "instruction", "demonstrations"] = Field(
        default="both", description="The parts of the prompts that may change."
    )
    feedback: bool = Field(default=True, description="Have the proposer advise the modifier.")
    verifier: bool = Field(
        default=True, description="Measure the verifier, and use it where the objective says."
    )
    proposer_temperature: float = Field(default=0.6, ge=0, description="Of the proposer and the modifier.")

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.objective == "adv-icl":
            self.feedback = self.verifier = False
        if absent := [part for part in self.frozen if part not in (self.instruction or "")]:
            raise ValueError(f"the frozen part {absent[0]!r} is not in the instruction")
        if self.max_length and len(self.instruction or "") > self.max_length:
            raise ValueError(f"the instruction is already longer than max_length={self.max_length}")
        return self


class ModelNames(BaseModel):
    """Models by name: local, local:NAME, or what init_chat_model takes. Keys come from the environment."""

    model: str | None = Field(default=None, description="The generator, and each role left empty.")
    discriminator: str | None = Field(default=None, description="Judges answers, and becomes the verifier.")
    proposer: str | None = Field(
        default=None, description="Advises from the hard cases. A strong model helps."
    )
    modifier: str | None = Field(
        default=None, description="Rewrites prompts. By default the proposer's model."
    )
