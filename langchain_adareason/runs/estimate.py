"""What a run would cost, and what it could settle, before any model is called."""

from collections.abc import Sequence
from typing import Self

from langchain_core.runnables import Runnable
from pydantic import BaseModel, ConfigDict, Field

from langchain_adareason.errors import printable
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.models.introspect import reply_limit
from langchain_adareason.models.prices import ASSUMED_OUTPUT_TOKENS, Tokens, price_list
from langchain_adareason.models.structure import AnyRunnable, priced_model
from langchain_adareason.plural import counted
from langchain_adareason.runs.statistics import ALPHA, smallest_settled_gain
from langchain_adareason.runs.task import Task

PROMPT_TOKENS = 250
"""What a call for rating, grading or learning holds besides the question."""
_FEWEST_EXAMPLES = 12


class Estimate(BaseModel):
    """A forecast. It rests on the assumptions in `notes`."""

    model_config = ConfigDict(frozen=True)

    calls: int
    input_tokens: int
    output_tokens: int
    dollars: float | None
    """None where no prices are known."""
    verdict_examples: int
    smallest_gain: float
    """The smallest gain in accuracy that the verdict would likely show, from 0 to 1."""
    notes: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    """Reasons not to start this run."""

    @classmethod
    def of(
        cls,
        task: Task,
        total: Spend,
        verdict_examples: int,
        warnings: list[str],
        notes: Sequence[str] = (),
        *,
        alpha: float = ALPHA,
    ) -> Self:
        calls, budget = total.calls or 1, task.budget
        if 0 < len(task.training) < _FEWEST_EXAMPLES:
            warnings = [
                *warnings,
                f"{counted(len(task.training), 'example', 'is', 'are')} too few to learn from; about 100 are usual.",
            ]
        assumed = (
            f"Assumes {total.input_tokens // calls} input tokens a call (at four characters each) and "
            f"{total.output_tokens // calls} output tokens, and no cache. Reasoning models and agents use more."
        )
        assumed += f" Prices are from {price_list()}." if total.listed_calls else ""
        return cls(
            calls=total.calls,
            input_tokens=total.input_tokens,
            output_tokens=total.output_tokens,
            dollars=total.dollars if budget.prices or total.dollars else None,
            verdict_examples=verdict_examples,
            smallest_gain=smallest_settled_gain(verdict_examples, alpha),
            notes=[*task.notes, *notes, assumed],
            warnings=warnings,
        )

    @property
    def cost(self) -> str:
        """In one sentence."""
        price = "" if self.dollars is None else f", about ${self.dollars:,.4f}"
        return (
            f"{self.calls:,} calls, with about {self.input_tokens:,} input and "
            f"{self.output_tokens:,} output tokens{price}."
        )

    def __str__(self) -> str:
        reach = (
            f"The verdict would rest on about {self.verdict_examples} examples, which can settle a gain of "
            f"{100 * self.smallest_gain:.0f} points or more."
        )
        return printable(
            "\n".join(
                [
                    self.cost,
                    reach if self.verdict_examples else "There would be no verdict.",
                    *self.warnings,
                    *self.notes,
                ]
            )
        )


def typical_call(model: AnyRunnable, input_tokens: float, budget: Budget, role: str = "program") -> Spend:
    """The assumed cost of one call."""
    output_tokens = min(reply_limit(model) or ASSUMED_OUTPUT_TOKENS, ASSUMED_OUTPUT_TOKENS)
    return Spend.of_tokens(Tokens(round(input_tokens), output_tokens), priced_model(model), budget, role)


def typical_grading(task: Task, model: AnyRunnable, input_tokens: float) -> Spend:
    """The assumed cost of grading one output. A reward that names no model of its own is taken to use `model`."""
    judge = getattr(task.reward, "model", None)
    judge = judge if isinstance(judge, Runnable) else model
    return typical_call(judge, input_tokens, task.budget, "judge") * task.reward.calls_per_grade
