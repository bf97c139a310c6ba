"""What a reply's tokens cost: at the user's prices, or else at those that genai-prices lists."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import product
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel, ConfigDict, Field

from langchain_adareason.errors import takes_keywords
from langchain_adareason.models.length import approximate_tokens

ASKED_KEY = "adareason_asked"
"""In a run, a reply's metadata holds the model, as its client named it, under this key."""
ASSUMED_OUTPUT_TOKENS, _ASSUMED_WITH_REASONING = 200, 2000
READ_SHARE, WRITE_SHARE, _HOUR_SHARE = 0.1, 1.25, 2.0
"""Claude's cache costs these shares of the input price. Most other caches are read for about as little."""
_SELF_HOSTED = {"ollama", "huggingface"}


@dataclass(frozen=True, slots=True)
class Tokens:
    """The tokens of a call. `input` includes the cached ones, and `output` the reasoning."""

    input: int
    output: int
    cache_read: int = 0
    cache_creation: int = 0
    cache_creation_for_an_hour: int = 0
    """These are counted in `cache_creation` too."""
    reasoning: int = 0
    is_estimated: bool = False

    @classmethod
    def of(cls, messages: list[BaseMessage], reply: AIMessage) -> Self:
        """Take the provider's counts, or else estimate them from the length."""
        usage = reply.usage_metadata
        if not usage or not (usage["input_tokens"] or usage["output_tokens"]):
            return cls(approximate_tokens(messages), approximate_tokens([reply]), is_estimated=True)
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


@takes_keywords("Prices(input=0.15, output=0.60)")
class Prices(BaseModel):
    """Prices are in dollars per million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_creation: float | None = Field(default=None, ge=0)
    """These two price input that is read from the provider's cache, and written to it. Each defaults to the share of
    `input` that is listed for the model."""
    reasoning: float | None = Field(default=None, ge=0)
    """This defaults to the price of `output`."""

    def dollars(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6

    def of(self, tokens: Tokens, model: "PricedModel | None" = None) -> float:
        """Return the cost in dollars, with each kind of token at its own price."""
        is_cached = tokens.cache_read or tokens.cache_creation
        read, write, hour = (
            self.input * s for s in (model.cache_shares() if model and is_cached else [1] * 3)
        )
        lasting = tokens.cache_creation_for_an_hour
        apart = [
            (tokens.cache_read, self.cache_read, read, self.input),
            (tokens.cache_creation - lasting, self.cache_creation, write, self.input),
            (lasting, self.cache_creation, hour, self.input),
            (tokens.reasoning, self.reasoning, self.output, self.output),
        ]
        added = sum(count * ((known if own is None else own) - usual) for count, own, known, usual in apart)
        return self.dollars(tokens.input, tokens.output) + added / 1e6


@dataclass(frozen=True, slots=True)
class PricedModel:
    """What is known of a model that bears on its price."""

    name: str = ""
    """The client asks for the model by this name."""
    provider: str | None = None
    served_as: str = ""
    """A reply names the model so. The name may be dated, or that of the model behind an alias."""
    tier: str | None = None
    reply_tokens: int = ASSUMED_OUTPUT_TOKENS
    """A cautious guess, until a reply has been seen."""

    @classmethod
    def of_client(
        cls, traced: Mapping[str, Any], address: str | None = None, *, reasons: bool = False
    ) -> Self:
        """Read the `ls_` parameters that every chat model states."""
        usual = _ASSUMED_WITH_REASONING if reasons else ASSUMED_OUTPUT_TOKENS
        return cls(
            traced.get("ls_model_name") or "",
            _provider_at(address) or traced.get("ls_provider"),
            reply_tokens=min(traced.get("ls_max_tokens") or usual, usual),
        )

    @classmethod
    def of_reply(cls, reply: AIMessage) -> Self:
        about = reply.response_metadata
        served_as = str(about.get("model_name") or about.get("model") or "")
        name, provider = about.get(ASKED_KEY) or (served_as, about.get("model_provider"))
        # OpenRouter's ids give it away behind a proxy too.
        is_openrouter = provider == "openai" and str(about.get("id")).startswith("gen-")
        provider = "openrouter" if is_openrouter else provider
        return cls(name or served_as, provider, served_as, about.get("service_tier"))

    @property
    def names(self) -> list[str]:
        """A dated name also stands for its base."""
        names = [self.served_as, self.name]
        return [
            *filter(None, dict.fromkeys([*names, *(re.sub(r"-\d{4}-?\d\d-?\d\d$", "", n) for n in names)]))
        ]

    def listed_dollars(self, tokens: Tokens) -> float | None:
        """Price a call by the list that comes with genai-prices, never a fetched one. An unlisted model gets None."""
        if not self.names or self.provider in _SELF_HOSTED:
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
        context: Any = {"service_tier": self.tier} if self.tier else None
        # OpenAI's client also speaks to other providers, which the name then tells. A hub's names have capitals.
        others: list[str | None] = [None]
        if self.provider == "openai" and self.name.islower():
            others = ["groq", "openrouter", None] if "/" in self.name else [None, "groq"]
        for name, provider in product(self.names, [self.provider, *others]):
            try:
                return float(calc_price(usage, name, provider_id=provider, price_context=context).total_price)
            except LookupError:
                continue
        return None

    def cache_shares(self) -> list[float]:
        """Return the shares of the input price for a read, a write, and a write for an hour. Unknown ones are 1."""
        plain = Tokens(1000, 0)
        if not (whole := self.listed_dollars(plain)):
            is_claude = self.provider == "anthropic" or "claude" in self.name
            return [READ_SHARE, WRITE_SHARE, _HOUR_SHARE] if is_claude else [1.0] * 3
        written = replace(plain, cache_creation=plain.input)
        kinds = (
            replace(plain, cache_read=plain.input),
            written,
            replace(written, cache_creation_for_an_hour=plain.input),
        )
        return [(self.listed_dollars(each) or 0.0) / whole for each in kinds]


def _provider_at(address: str | None) -> str | None:
    if not address:
        return None
    from genai_prices.data import providers

    return next((each.id for each in providers if re.match(each.api_pattern, address)), None)


def price_list() -> str:
    """The source of listed prices, for a report."""
    return f"genai-prices {version('genai-prices')}"
