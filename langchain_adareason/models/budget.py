"""What a run may spend, and what it has spent."""

from typing import Self

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, model_validator

from langchain_adareason.errors import UsageError, takes_keywords
from langchain_adareason.models.prices import READ_SHARE, WRITE_SHARE, PricedModel, Tokens
from langchain_adareason.models.prices import Prices as Prices  # noqa: PLC0414
from langchain_adareason.models.structure import AnyRunnable, priced_model
from langchain_adareason.plural import counted

ROUTED = "program:"
"""This prefix and a name in `models` make the role of a call that a route sends to that model."""
_MINIMUM_DEFAULT_RETRIES = 100


class Spend(BaseModel):
    """What was spent. Instances add up."""

    model_config = ConfigDict(frozen=True)

    calls: int = 0
    """Each reply that was asked for counts once, however often its request had to be sent."""
    input_tokens: int = 0
    """These include `cached_tokens`, which were read from the provider's cache, and `cache_writes`."""
    output_tokens: int = 0
    """These include `reasoning_tokens`."""
    reasoning_tokens: int = 0
    cached_tokens: int = 0
    cache_writes: int = 0
    dollars: float = 0.0
    """The budget's prices apply, or else the listed ones. A model that has neither costs zero."""
    listed_calls: int = 0
    """These calls were priced by genai-prices."""
    retries: int = 0
    """These requests were sent again after a provider's fault or a refused setting."""
    lost_calls: int = 0
    """These calls were in flight when an earlier process died."""
    estimated_calls: int = 0
    """The provider reported no usage for these calls, so their tokens are estimated from their length."""
    reused_calls: int = 0
    """Another run in the same folder had paid for these `calls`, so they were not sent again."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def weighted_tokens(self) -> float:
        """Count cached tokens at their usual share of the price. This stands for the bill where there is none."""
        return self.tokens + (READ_SHARE - 1) * self.cached_tokens + (WRITE_SHARE - 1) * self.cache_writes

    @property
    def sentence(self) -> str:
        parts = [
            counted(self.calls, "call"),
            f"{self.input_tokens:,} input tokens",
            f"{self.output_tokens:,} output tokens",
        ]
        parts += [f"${self.dollars:.4f}"] if self.dollars else []
        parts += [counted(self.retries, "retry")] if self.retries else []
        parts += [f"{counted(self.lost_calls, 'call')} lost when a process died"] if self.lost_calls else []
        return f"Spent {', '.join(parts)}."

    def share_of(self, other: "Spend") -> float:
        """Divide by `other`: in dollars where it has a price, and else in weighted tokens."""
        if other.dollars:
            return self.dollars / other.dollars
        return self.weighted_tokens / (other.weighted_tokens or 1)

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(**{name: value + getattr(other, name) for name, value in self})

    def __mul__(self, times: int) -> "Spend":
        return Spend(**{name: value * times for name, value in self})

    def __floordiv__(self, parts: int) -> "Spend":
        return Spend(**{name: value / parts if name == "dollars" else value // parts for name, value in self})

    @classmethod
    def of_reply(
        cls, messages: list[BaseMessage], reply: AIMessage, budget: "Budget | None", role: str
    ) -> Self:
        """The cost of one finished call."""
        return cls.of_tokens(Tokens.of(messages, reply), PricedModel.of_reply(reply), budget, role)

    @classmethod
    def of_tokens(cls, tokens: Tokens, model: PricedModel, budget: "Budget | None", role: str) -> Self:
        """The cost of one call to `model`."""
        prices = budget.prices_of(role, model) if budget else None
        listed = model.listed_dollars(tokens) if prices is None else None
        if prices is None and listed is None and budget:
            prices = budget.prices  # A model of unknown price must not pass for free.
        return cls(
            calls=1,
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cached_tokens=tokens.cache_read,
            cache_writes=tokens.cache_creation,
            reasoning_tokens=tokens.reasoning,
            dollars=prices.of(tokens, model) if prices else listed or 0.0,
            estimated_calls=int(tokens.is_estimated),
            listed_calls=int(listed is not None),
        )


@takes_keywords("Budget(calls=400)")
class Budget(BaseModel):
    """Caps on a whole run, counted over every role and across restarts.

    `calls` is never passed. A call is sent only if `tokens` and `dollars` bear its expected cost, and that of the
    calls in flight.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    calls: int | None = Field(default=None, gt=0, description="Most model calls, judges and votes included.")
    tokens: int | None = Field(default=None, gt=0, description="Most input and output tokens.")
    dollars: float | None = Field(default=None, gt=0, description="Most dollars. Needs prices.")
    retries: int | None = Field(
        default=None, ge=0, description="Most retried and lost calls. By default `calls`, and at least 100."
    )
    prices: Prices | None = Field(default=None, description="The prices of the run's own model.")
    prices_by_role: dict[str, Prices] = Field(
        default_factory=dict, description="Prices of roles with a model of their own, such as 'judge'."
    )
    prices_by_model: dict[str, Prices] = Field(
        default_factory=dict, description="Prices of other models, by their name in `models` or their own."
    )
    _own_model: PricedModel | None = PrivateAttr(default=None)

    @model_validator(mode="after")
    def _is_enforceable(self) -> Self:
        if self.calls is None and self.tokens is None and self.dollars is None:
            raise UsageError("A Budget needs a cap on calls, tokens or dollars, as in Budget(calls=400).")
        if self.dollars is not None and not (self.prices and self.prices.dollars(1, 1)):
            raise UsageError("A cap on dollars needs prices, such as prices=Prices(input=0.15, output=0.60).")
        return self

    def for_model(self, model: AnyRunnable | None) -> Self:
        """This budget for a run on `model`, to which alone `prices` then belongs, in whichever role."""
        bound = self.model_copy()
        bound._own_model = None if model is None else priced_model(model)  # noqa: SLF001
        return bound

    def prices_of(self, role: str, model: PricedModel) -> Prices | None:
        """The user's prices for a call, if any."""
        by_name = next((self.prices_by_model[n] for n in model.names if n in self.prices_by_model), None)
        if role.startswith(ROUTED):
            return self.prices_by_model.get(role.removeprefix(ROUTED), by_name)
        own = self._own_model
        is_own = own.name in model.names if own and own.name else role == "program"
        return self.prices_by_role.get(role) or by_name or (self.prices if is_own else None)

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
