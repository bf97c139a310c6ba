"""What holds for a whole policy: where it comes from, and what it was measured to earn."""

from typing import Literal, Self, SupportsFloat

from langchain_core.embeddings import Embeddings

from langchain_adareason.errors import UsageError
from langchain_adareason.models.budget import Prices, Spend
from langchain_adareason.policy.features.embedding import LocalEmbeddings, embedder_name
from langchain_adareason.prompting.shown import Value
from langchain_adareason.tasks.privacy import Redact


class Tradeoff(Value):
    """What a policy's recipes gained over the untouched call, and what each side cost."""

    gain: float
    before: Spend
    after: Spend
    cost_weight: float | None = None
    prices: Prices | None = None

    @property
    def pays(self) -> bool:
        """Whether the gain is worth the cost at the user's own weight, if they gave one."""
        share = self.after.share_of(self.before)
        if self.prices:
            before, after = (
                self.prices.dollars(s.input_tokens, s.output_tokens) for s in (self.before, self.after)
            )
            share = after / before if before else 1.0
        return self.cost_weight is None or self.gain >= self.cost_weight * (share - 1)


class About(Value):
    """All of it is saved with the policy."""

    model: str | None = None
    """The model that it was made with."""
    embedder: str | None = None
    embedder_is_local: bool = False
    """Whether the embedder can be loaded by its name."""
    redaction: Literal["default", "function", "none"] = "default"
    """What its examples went through, and so what its corrections must."""
    tradeoff: Tradeoff | None = None

    @classmethod
    def of(cls, model: str | None, embeddings: Embeddings, redact: Redact) -> Self:
        return cls(
            model=model,
            embedder=embedder_name(embeddings),
            embedder_is_local=isinstance(embeddings, LocalEmbeddings),
            redaction="function" if callable(redact) else "default" if redact else "none",
        )


def check_cost_weight(cost_weight: float) -> None:
    """Raise unless it is a weight."""
    if not isinstance(cost_weight, SupportsFloat) or not 0 <= cost_weight < float("inf"):
        raise UsageError(f"`cost_weight` must be a number from 0 up, not {cost_weight!r}.")
