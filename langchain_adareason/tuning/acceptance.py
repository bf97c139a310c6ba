"""Whether one change beats the best program so far, judged on few calls.

A change is tried first on what is now wrong, and only if it mends enough there, on what is now right.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from langchain_adareason.evidence.bank import Recipes
from langchain_adareason.evidence.trials import Episode

Episodes = Mapping[int, Episode]
"""For each row, the latest episode of the best program or of one that it grew from."""
Kind = Literal["examples", "rule", "reasoning"]

_DOUBT = 0.005
_BEYOND_LUCK = 2
_UNSEEN_SURPRISE = 0.5
"""Added to the squared differences, so that a few ties do not prove that nothing differs."""


@dataclass(frozen=True, slots=True)
class Group:
    """Rows on which a change is expected to do alike."""

    rows: Sequence[int]
    expected: float
    spread: float
    """The gain to expect before any trial, and its standard deviation."""
    wrong_to_try: int = 16
    right_to_try: int = 20

    def strata(self, incumbent: Episodes) -> tuple[list[int], list[int]]:
        """The rows that are now wrong, and those that are right."""
        return [r for r in self.rows if not incumbent[r].is_good], [
            r for r in self.rows if incumbent[r].is_good
        ]

    def sample(self, incumbent: Episodes) -> tuple[list[int], list[int]]:
        wrong, right = self.strata(incumbent)
        return wrong[: self.wrong_to_try], right[: self.right_to_try]

    def believed_gain(self, incumbent: Episodes, differences: Mapping[int, float]) -> float:
        """The measured gain, drawn towards the expected one as far as it is in doubt."""
        mean, variance = 0.0, 0.0
        for stratum in self.strata(incumbent):
            share = len(stratum) / len(self.rows)
            known = [differences[row] for row in stratum if row in differences] or [0.0]
            mean += share * (centre := fmean(known))
            variance += (
                share**2 * (sum((each - centre) ** 2 for each in known) + _UNSEEN_SURPRISE) / len(known) ** 2
            )
        # A result that luck cannot explain shows that the spread was guessed too narrow.
        spread = max(self.spread**2, (mean - self.expected) ** 2 - _BEYOND_LUCK**2 * variance)
        return self.expected + (mean - self.expected) * spread / (spread + variance)


@dataclass(frozen=True, slots=True)
class Move:
    """One change to try."""

    site: int
    kind: Kind
    description: str
    recipes: Recipes
    groups: Sequence[Group]
    """The first holds the rows that it is meant for."""
    cost_factor: float = 1.0
    """A guess, for deciding whether to try it at all."""
    least_mended: float = float("-inf")
    also_bears_on: Sequence[int] = field(default_factory=list)
    """Rows beyond the first group that it may mend."""

    def stages(self, incumbent: Episodes) -> list[list[int]]:
        """The rows to try, the wrong ones first. A stage is paid for only if the change is still ahead."""
        return [rows for group in self.groups for rows in group.sample(incumbent)]

    def believed_gain(self, incumbent: Episodes, differences: Mapping[int, float]) -> float:
        gains = (
            len(each.rows) * each.believed_gain(incumbent, differences) for each in self.groups if each.rows
        )
        return sum(gains) / len(incumbent)

    def wins(self, incumbent: Episodes, differences: Mapping[int, float], added_price: float) -> bool:
        mended = sum(differences.get(row, 0.0) for row in self.groups[0].rows)
        return (
            mended >= self.least_mended and self.believed_gain(incumbent, differences) - added_price > _DOUBT
        )
