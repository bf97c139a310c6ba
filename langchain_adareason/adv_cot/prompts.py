"""What adv-CoT learns: the generator's prompt, the verifier's, and how they came about."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.prompts import ChatPromptTemplate
from pydantic import BaseModel, ConfigDict, Field

from langchain_adareason.adv_cot import wording
from langchain_adareason.adv_cot.wording import Part, Side
from langchain_adareason.atomic import write_atomically
from langchain_adareason.errors import UsageError, check_format, first_problem
from langchain_adareason.models.messages import question_text, surround_question
from langchain_adareason.tasks.forms import AnswerForm, choice_form, read_any

Strategy = Literal["single", "best_of_n", "vote", "weighted_vote"]

PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)\}")
FORMAT = 1


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Demonstration(_Data):
    """A worked example. The discriminator's also have its reasoned decision."""

    input: str
    output: str
    decision: str | None = None
    source: int | None = None
    """The training example that it came from, by its place in the run."""


class Prompt(_Data):
    """An instruction with demonstrations."""

    instruction: str = ""
    demonstrations: list[Demonstration] = Field(default_factory=list)


class Proposal(_Data):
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


class Prompts(_Data):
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

    def messages(self, messages: Sequence[BaseMessage], variables: Mapping[str, Any]) -> list[BaseMessage]:
        """`messages` with the demonstrations after any system messages, and the instruction on the question."""
        if missing := [name for name in self.variables if name not in variables]:
            raise UsageError(
                f"The instruction needs {missing}. Pass AdvCoT(variables={{...}}), or set "
                'configurable["adv_cot_variables"] on each call.'
            )
        values = {**variables, "question": question_text(messages)}
        before, after = (
            "".join(str(values[t]) if is_name else t for t, is_name in side) for side in self._sides()
        )
        asked = surround_question(messages, before, after)
        start = next((index for index, message in enumerate(asked) if message.type != "system"), len(asked))
        return [*asked[:start], *self._demonstration_messages(), *asked[start:]]

    def to_chat_prompt(self) -> ChatPromptTemplate:
        """A plain template over `question` and `variables` that sends just what one path of `AdvCoT` does."""
        before, after = (
            "".join(f"{{{t}}}" if is_name else t.replace("{", "{{").replace("}", "}}") for t, is_name in side)
            for side in self._sides()
        )
        return ChatPromptTemplate(
            [*self._demonstration_messages(), ("human", f"{before}{{question}}{after}")]
        )

    def read(self, question: str, reply: str) -> str | None:
        """The answer in a reply, in a form that a vote can compare."""
        form = choice_form(question) or self.answer_form
        return form.read(reply) if form else read_any(reply)

    def save(self, path: str | Path) -> None:
        """Write one JSON file."""
        try:
            write_atomically(Path(path), json.dumps(self.model_dump(mode="json"), indent=2))
        except OSError as error:
            raise UsageError(f"Cannot save the prompts as {path}: {error}") from error

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a saved file, or the one in a run's folder."""
        path = Path(path, "prompts.json") if Path(path).is_dir() else Path(path)
        try:
            data = json.loads(path.read_bytes())
            check_format(data, FORMAT)
            return cls.model_validate(data)
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot open the prompts in {path}: {first_problem(error)}") from error

    def _demonstration_messages(self) -> list[BaseMessage]:
        shown = self.generator.demonstrations
        return [message for each in shown for message in (HumanMessage(each.input), AIMessage(each.output))]

    def _sides(self) -> tuple[list[tuple[str, bool]], list[tuple[str, bool]]]:
        """The pieces before the question and after it, each marked as a placeholder's name or as text."""
        names = {"question", *self.variables}
        pieces = [
            (f"{{{piece}}}", False) if index % 2 and piece not in names else (piece, bool(index % 2))
            for index, piece in enumerate(PLACEHOLDER.split(self.instruction))
        ]
        if ("question", True) in pieces:
            at = pieces.index(("question", True))
            return pieces[:at], pieces[at + 1 :]
        return [], [("\n\n", False), *pieces] if self.instruction else []
