"""What a reply's tokens cost: at the user's prices, or else at those that genai-prices lists."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from pydantic import BaseModel, ConfigDict, Field

_SELF_HOSTED = {"ollama", "huggingface"}


def _optional_price() -> Any:
    # Left out of a file when unset, so that earlier releases still open it.
    return Field(default=None, ge=0, exclude_if=lambda price: price is None)


@dataclass(frozen=True, slots=True)
class Tokens:
    """The tokens of a call. `input` includes the cached ones, and `output` the reasoning."""

    input: int
    output: int
    cache_read: int = 0
    cache_creation: int = 0
    cache_creation_for_an_hour: int = 0
    """Among `cache_creation`."""
    reasoning: int = 0
    is_estimated: bool = False

    @classmethod
    def of(cls, messages: list[BaseMessage], reply: AIMessage) -> Self:
        """As the provider counted them, or else by their length."""
        usage = reply.usage_metadata
        if not usage or not (usage["input_tokens"] or usage["output_tokens"]):
            return cls(
                count_tokens_approximately(messages), count_tokens_approximately([reply]), is_estimated=True
            )
        inputs, outputs = usage.get("input_token_details", {}), usage.get("output_token_details", {})
        sent = usage["input_tokens"]
        read = min(_count(inputs, "cache_read"), sent)
        written = min(_count(inputs, "cache_creation") or _count(inputs, "_input_tokens"), sent - read)
        # xAI counts reasoning in the total alone.
        received = max(usage["output_tokens"], usage["total_tokens"] - sent)
        lasting = min(_count(inputs, "1h_input_tokens"), written)
        return cls(sent, received, read, written, lasting, min(_count(outputs, "reasoning"), received))


def _count(details: Mapping[str, Any], ending: str) -> int:
    """A service tier goes before a key, as in `flex_reasoning`, and Claude's writes are keyed by their life."""
    return sum(count or 0 for name, count in details.items() if name.endswith(ending))


class Prices(BaseModel):
    """Dollars per million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = _optional_price()
    cache_creation: float | None = _optional_price()
    """Of input that is read from the provider's cache, and written to it. By default as `input`."""
    reasoning: float | None = _optional_price()
    """By default as `output`."""

    def dollars(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6

    def of(self, tokens: Tokens) -> float:
        """In dollars, with each kind of token at its own price."""
        apart = [
            (tokens.cache_read, self.cache_read, self.input),
            (tokens.cache_creation, self.cache_creation, self.input),
            (tokens.reasoning, self.reasoning, self.output),
        ]
        added = sum(count * (price - usual) for count, price, usual in apart if price is not None)
        return self.dollars(tokens.input, tokens.output) + added / 1e6


def listed_dollars(
    tokens: Tokens, name: str, provider: str | None = None, tier: str | None = None
) -> float | None:
    """By the list that comes with genai-prices, which is never fetched. None for a model that it lacks."""
    if not name or provider in _SELF_HOSTED:
        return None
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_creation,
        cache_write_1h_tokens=tokens.cache_creation_for_an_hour,
        output_reasoning_tokens=tokens.reasoning,
    )
    context: Any = {"service_tier": tier} if tier else None
    # OpenAI's client also speaks to other providers, which the name then tells.
    for each in dict.fromkeys([provider, None]):
        try:
            return float(calc_price(usage, name, provider_id=each, price_context=context).total_price)
        except LookupError:
            continue
    return None


def price_list() -> str:
    """The source of listed prices, for a report."""
    return f"genai-prices {version('genai-prices')}"
