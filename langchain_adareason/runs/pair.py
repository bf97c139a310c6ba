"""One example, answered both ways."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict

from langchain_adareason.digest import digest
from langchain_adareason.models.budget import Spend
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.statistics import ALPHA, PairedGain, paired_gain
from langchain_adareason.tasks.example import Example


class Pair(BaseModel):
    """The baseline and what was learned, on one example."""

    model_config = ConfigDict(frozen=True)

    question: str
    reference: str
    before: Outcome
    after: Outcome
    example: str = ""
    """A digest of it."""
    group: str | None = None
    share_of_metric: float | None = None
    """Where the verdict is not on accuracy: this example's part in the metric's change, which is the mean of all."""
    is_final: bool = True
    """False where `after` is of an earlier policy than the one that the run ended with."""

    @classmethod
    def on(cls, example: Example, before: Outcome, after: Outcome) -> Self:
        before, after = (each.model_copy(update={"exchange": None}) for each in (before, after))
        texts = {"question": example.text, "reference": example.answer_text, "example": digest(example)}
        return cls(**texts, group=example.group, before=before, after=after)

    @property
    def is_scored(self) -> bool:
        return "failed" not in {self.before.status, self.after.status}

    @property
    def difference(self) -> float:
        return self.after.score - self.before.score if self.share_of_metric is None else self.share_of_metric


def gain_of(pairs: Sequence[Pair], alpha: float = ALPHA, *, less: float = 0.0) -> PairedGain:
    """The mean difference, `less` a price."""
    return paired_gain([pair.difference - less for pair in pairs], alpha, [pair.group for pair in pairs])


def billed(pairs: Sequence[Pair]) -> list[Pair]:
    """Those that tell what the final policy costs."""
    scored = [pair for pair in pairs if pair.is_scored]
    return [pair for pair in scored if pair.is_final] or scored


def bills(pairs: Sequence[Pair]) -> tuple[Spend, Spend]:
    """What the baseline and the final policy cost, on the same examples."""
    final = billed(pairs)
    return sum((p.before.spend for p in final), Spend()), sum((p.after.spend for p in final), Spend())
