"""What adv-CoT learns: the generator's prompt, the verifier's, and how they came about."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from langchain_core.prompts import ChatPromptTemplate
from pydantic import Field

from langchain_adareason import stored
from langchain_adareason.errors import UsageError, takes_keywords
from langchain_adareason.papers.adv_cot import wording
from langchain_adareason.papers.adv_cot.wording import Part, Side
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.edit import Edit, Procedure
from langchain_adareason.prompting.judging import Judge
from langchain_adareason.prompting.shown import Shown, Value
from langchain_adareason.prompting.template import QUESTION, filled, followed_by, placeholders, quoted
from langchain_adareason.prompting.vote import Strategy
from langchain_adareason.tasks.forms import AnswerForm

FORMAT = 1


class Demonstration(Value):
    """A worked example. The discriminator's also have its reasoned decision."""

    input: str
    output: str
    decision: str | None = None
    source: int | None = None
    """The training example that it came from, by its place in the run."""


class Prompt(Value):
    """An instruction with demonstrations."""

    instruction: str = ""
    demonstrations: list[Demonstration] = Field(default_factory=list)


class Proposal(Value):
    """One attempt to change a prompt."""

    round: int
    side: Side
    part: Part
    feedback: str | None = None
    text: str
    """The new instruction or demonstrations, or the start of a reply that gave none."""
    loss: float | None = None
    incumbent_loss: float | None = None
    """J with the proposal and without it, on the same cases. None where J was not computed."""
    status: Literal["malformed", "dropped", "kept"] = "dropped"
    reason: str = ""


@takes_keywords("Prompts(generator=...). For saved ones, use Prompts.load(path)")
class Prompts(Value):
    """The result of `optimize_prompt`, for `AdvCoT` or, through `to_chat_prompt`, for any chain."""

    format: Literal[1] = 1
    generator: Prompt = Prompt(instruction=wording.STEP_BY_STEP)
    """The instruction follows the question, unless it has a `{question}` of its own."""
    discriminator: Prompt = Prompt(instruction=wording.DISCRIMINATOR)
    options: tuple[str, str] = wording.OPTIONS
    """What the discriminator's (A) and (B) mean."""
    discriminator_reasons: bool = True
    variables: list[str] = Field(default_factory=list)
    """The instruction's placeholders, other than `{question}`. Any other braces are plain text."""
    strategy: Strategy = "single"
    paths: int = Field(default=3, ge=1)
    temperature: float | None = None
    """Of a single path. None leaves the model's own."""
    path_temperature: float = 0.6
    answer_form: AnswerForm | None = None
    """How a vote reads answers, if the training examples all had one form."""
    history: list[Proposal] = Field(default_factory=list, repr=False)

    @property
    def instruction(self) -> str:
        return self.generator.instruction

    @property
    def judge(self) -> Judge:
        """The discriminator's prompt."""
        shown = tuple(
            (each.input, each.output, each.decision or "") for each in self.discriminator.demonstrations
        )
        instruction, reasons = self.discriminator.instruction, self.discriminator_reasons
        return Judge(instruction=instruction, options=self.options, gives_reasons=reasons, examples=shown)

    @property
    def procedure(self) -> Procedure:
        """How one of several paths is picked."""
        if self.strategy == "vote":
            return Procedure(samples=self.paths, at_once=2, form=self.answer_form)
        paths, form = self.paths, self.answer_form
        return Procedure(samples=paths, at_once=paths, strategy=self.strategy, judge=self.judge, form=form)

    def edit(self, variables: Mapping[str, Any]) -> Edit:
        """What these prompts do to a request."""
        if missing := [name for name in self.variables if name not in variables]:
            raise UsageError(
                f"The instruction needs {missing}. Pass AdvCoT(variables={{...}}), or set "
                'configurable["adv_cot_variables"] on each call.'
            )
        is_single = self.strategy == "single" or self.paths == 1
        temperature = self.temperature if is_single else self.path_temperature
        return Edit(
            examples=self._shown,
            question=filled(self._template, {name: variables[name] for name in self.variables}),
            settings={} if temperature is None else {"temperature": temperature},
            procedure=None if is_single else self.procedure,
        )

    def to_policy(self, /, **variables: Any) -> Policy:
        """A policy that does this to every request, with these values for the instruction's placeholders."""
        return Policy([SitePolicy(recipe=Recipe(edit=self.edit(variables)))])

    def to_chat_prompt(self) -> ChatPromptTemplate:
        """A plain template over `question` and `variables` that sends just what one path of `AdvCoT` does."""
        return ChatPromptTemplate([*Edit(examples=self._shown).rewrite([]), ("human", self._template)])

    def save(self, path: str | Path) -> None:
        """Write one JSON file."""
        stored.save("the prompts", path, json.dumps(self.model_dump(mode="json"), indent=2))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a saved file, or the one in a run's folder."""
        path = Path(path, "prompts.json") if Path(path).is_dir() else Path(path)
        with stored.opening("the prompts", path):
            return cls.model_validate(stored.read_json(path.read_bytes(), FORMAT))

    @property
    def _shown(self) -> tuple[Shown, ...]:
        return tuple(Shown(question=each.input, reply=each.output) for each in self.generator.demonstrations)

    @property
    def _template(self) -> str:
        template = quoted(self.instruction, {QUESTION, *self.variables})
        return template if QUESTION in placeholders(template) else followed_by(template)
