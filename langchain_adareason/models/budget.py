"""What a run may spend, and what it has spent."""

from typing import Self

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from pydantic import BaseModel, ConfigDict, Field, model_validator

_MINIMUM_DEFAULT_RETRIES = 100


class Prices(BaseModel):
    """Dollars per million tokens. Reasoning tokens are billed as output."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: float = Field(ge=0)
    output: float = Field(ge=0)

    def dollars(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


class Spend(BaseModel):
    """What was spent. Instances add up."""

    model_config = ConfigDict(frozen=True)

    calls: int = 0
    """Logical calls: one for each reply asked for, however often it had to be sent."""
    input_tokens: int = 0
    output_tokens: int = 0
    """Includes `reasoning_tokens`."""
    reasoning_tokens: int = 0
    dollars: float = 0.0
    """Zero unless the budget has prices."""
    retries: int = 0
    """Requests sent again after a provider's fault or a refused setting."""
    lost_calls: int = 0
    """Calls that were in flight when an earlier process died."""
    estimated_calls: int = 0
    """Calls whose provider reported no usage, so that their tokens are estimated from their length."""
    reused_calls: int = 0
    """Those of `calls` that another run in the same folder had paid for, so that they were not sent again."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def sentence(self) -> str:
        parts = [
            f"{self.calls:,} calls",
            f"{self.input_tokens:,} input tokens",
            f"{self.output_tokens:,} output tokens",
        ]
        parts += [f"${self.dollars:.4f}"] if self.dollars else []
        parts += [f"{self.retries} retries"] if self.retries else []
        parts += [f"{self.lost_calls} calls lost when a process died"] if self.lost_calls else []
        return f"Spent {', '.join(parts)}."

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(**{name: value + getattr(other, name) for name, value in self})

    def __mul__(self, times: int) -> "Spend":
        return Spend(**{name: value * times for name, value in self})

    def __floordiv__(self, parts: int) -> "Spend":
        return Spend(**{name: value / parts if name == "dollars" else value // parts for name, value in self})

    @classmethod
    def of_reply(cls, messages: list[BaseMessage], reply: AIMessage, prices: Prices | None) -> Self:
        """The cost of one finished call."""
        if usage := reply.usage_metadata:
            sent, received = usage["input_tokens"], usage["output_tokens"]
            reasoning = usage.get("output_token_details", {}).get("reasoning") or 0
        else:
            sent, received = count_tokens_approximately(messages), count_tokens_approximately([reply])
            reasoning = 0
        return cls(
            calls=1,
            input_tokens=sent,
            output_tokens=received,
            reasoning_tokens=reasoning,
            dollars=prices.dollars(sent, received) if prices else 0.0,
            estimated_calls=0 if usage else 1,
        )


class Budget(BaseModel):
    """Caps on a whole run, counted over every role and across restarts.

    `calls` is never passed. `tokens` and `dollars` are checked before each call, so they can be passed by
    the calls then in flight: `max_concurrency` at most.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    calls: int | None = Field(default=None, gt=0, description="Most model calls, judges and votes included.")
    tokens: int | None = Field(default=None, gt=0, description="Most input and output tokens.")
    dollars: float | None = Field(default=None, gt=0, description="Most dollars. Needs prices.")
    retries: int | None = Field(
        default=None, ge=0, description="Most retried and lost calls. By default `calls`, and at least 100."
    )
    prices: Prices | None = Field(default=None, description="The model's prices.")
    prices_by_role: dict[str, Prices] = Field(
        default_factory=dict, description="Prices of roles with a model of their own, such as 'judge'."
    )

    @model_validator(mode="after")
    def _is_enforceable(self) -> Self:
        if self.calls is None and self.tokens is None and self.dollars is None:
            raise ValueError("a Budget needs a cap: calls, tokens or dollars")
        if self.dollars is not None and not (self.prices and self.prices.dollars(1, 1)):
            raise ValueError("a cap on dollars needs prices, such as Prices(input=0.15, output=0.60)")
        return self

    @property
    def retry_cap(self) -> int:
        return self.retries if self.retries is not None else max(self.calls or 0, _MINIMUM_DEFAULT_RETRIES)

    @property
    def caps(self) -> dict[str, float]:
        """The caps that are set, by their name in `Spend`."""
        caps = {"calls": self.calls, "tokens": self.tokens, "dollars": self.dollars}
        return {name: cap for name, cap in caps.items() if cap is not None}

    def part(self, share: float) -> "Budget":
        """This budget with each cap scaled down, but the cap on retries."""
        caps = {
            name: cap * share if name == "dollars" else int(cap * share) for name, cap in self.caps.items()
        }
        return self.model_copy(update={**caps, "retries": self.retry_cap})

    def affordable(self, spent: Spend, cost: Spend, of: int = 1) -> int:
        """How many more pieces of work fit after `spent`, if `of` such pieces cost `cost`."""
        counts = [
            int((cap - getattr(spent, name)) * of // getattr(cost, name))
            for name, cap in self.caps.items()
            if getattr(cost, name)
        ]
        return max(0, min(counts, default=0))
