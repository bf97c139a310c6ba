"""Whether one candidate beats the policy so far, judged on few calls.

It is tried first on what is now wrong, and only if it mends enough there, on what is now right.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple, Self

from pydantic import BaseModel

from langchain_adareason.changes.priors import Prior
from langchain_adareason.evidence.trials import Episode, Episodes
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.tuning.scores import Scores

Recipes = tuple[Recipe, ...]
"""One for each site."""

_LEAST_GAIN = 0.005
_PRICE_OF_MENDING = 0.03
_BEYOND_LUCK = 2
_UNSEEN_SURPRISE = 0.5
"""Added to the squared differences, so that a few ties do not prove that nothing differs."""


class Change(BaseModel):
    """A change that was tried. Its gain helped to choose it, and so is likely a little too high."""

    site: str
    kind: str
    description: str
    gain: float
    """In accuracy or the `metric`, from 0 to 1, over the policy before it."""
    added_tokens: float
    examples: int
    is_kept: bool

    @classmethod
    def of(cls, after: Episodes, before: Episodes, **fields: object) -> Self:
        added = fmean(
            each.outcome.spend.tokens - before[row].outcome.spend.tokens for row, each in after.items()
        )
        return cls.model_validate({"added_tokens": added, "examples": len(after), **fields})


@dataclass(frozen=True, slots=True)
class Group:
    """Rows on which a change is expected to do alike."""

    rows: Sequence[int]
    prior: Prior

    def strata(self, incumbent: Episodes) -> tuple[list[int], list[int]]:
        """The rows that are now wrong, and those that are right."""
        wrong = [row for row in self.rows if not incumbent[row].is_right]
        return wrong, [row for row in self.rows if incumbent[row].is_right]

    def sample(self, incumbent: Episodes) -> tuple[list[int], list[int]]:
        wrong, right = self.strata(incumbent)
        return wrong[: self.prior.wrong_to_try], right[: self.prior.right_to_try]

    def believed_gain(self, incumbent: Episodes, gains: Mapping[int, float]) -> float:
        """The measured gain, drawn towards the expected one as far as it is in doubt."""
        mean, variance, expected = 0.0, 0.0, self.prior.expected
        for stratum in self.strata(incumbent):
            share = len(stratum) / len(self.rows)
            known = [gains[row] for row in stratum if row in gains] or [0.0]
            mean += share * (centre := fmean(known))
            variance += (
                share**2 * (sum((each - centre) ** 2 for each in known) + _UNSEEN_SURPRISE) / len(known) ** 2
            )
        # A result that luck cannot explain shows that the spread was guessed too narrow.
        spread = max(self.prior.spread**2, (mean - expected) ** 2 - _BEYOND_LUCK**2 * variance)
        return expected + (mean - expected) * spread / (spread + variance)


class Assessment(NamedTuple):
    """What a challenger's trials showed."""

    episodes: dict[int, Episode]
    gain: float
    wins: bool
    planned: int
    """How many trials it was allowed."""


@dataclass(frozen=True, slots=True)
class Challenger:
    """A candidate in its place among the sites, with the rows to try it on."""

    site: int
    kind: str
    description: str
    recipes: Recipes
    groups: Sequence[Group]
    """The first holds the rows that it is meant for."""
    cost_factor: float = 1.0
    """A guess, for deciding whether to try it at all."""
    also_bears_on: Sequence[int] = field(default_factory=list)
    """Rows beyond the first group that it may mend."""
    is_foreseen: bool = False
    """Whether the first group is known to hold every row that it changes."""

    def stages(self, incumbent: Episodes) -> list[list[int]]:
        """The rows to try, the wrong ones first. A stage is paid for only if the change is still ahead."""
        return [rows for group in self.groups for rows in group.sample(incumbent)]

    def assess(self, policy: Policy, scores: Scores, *, is_last_round: bool) -> Assessment:
        """Try `policy`, which has its recipes."""
        incumbent = scores.incumbent
        stages = self.stages(incumbent)
        if all(scores.log.has_played(policy, row) for row in incumbent):
            stages = [list(incumbent)]
        # Until they are tried, rows count as mended if they are wrong, and as unharmed if they are right.
        gains = {row: 0.0 for rows in stages for row in rows}
        gains |= {row: 1 - incumbent[row].outcome.score for row in stages[0]}
        is_ahead = self._wins(
            incumbent, gains, scores.price(incumbent, self.cost_factor) - scores.price(incumbent)
        )
        episodes: dict[int, Episode] = {}
        for rows in stages:
            if is_ahead and rows:
                episodes |= scores.play(policy, rows)
                scores.confirm_failures(
                    row for row, each in episodes.items() if each.outcome.score > incumbent[row].outcome.score
                )
                gains |= dict.fromkeys(rows, 0.0) | scores.differences(episodes, incumbent)
                added = scores.price(episodes) - scores.price({row: incumbent[row] for row in episodes})
                is_ahead = bool(episodes) and self._wins(incumbent, gains, added)
        if (rows := scores.protected_rows) and (is_ahead or scores.broken_rows):
            episodes |= scores.play(policy, rows)
            gains |= scores.differences(episodes, incumbent)
            flips = [episodes[row].is_right - incumbent[row].is_right for row in rows if row in episodes]
            # While one is broken the policy is lost, so at the last any mend will do.
            is_mended = 1 in flips and (
                is_last_round or self._believed_gain(incumbent, gains) > -_PRICE_OF_MENDING
            )
            is_ahead = -1 not in flips and (is_ahead or is_mended)
        return Assessment(
            episodes, self._believed_gain(incumbent, gains), is_ahead and bool(episodes), len(gains)
        )

    def _believed_gain(self, incumbent: Episodes, gains: Mapping[int, float]) -> float:
        each = (
            len(group.rows) * group.believed_gain(incumbent, gains) for group in self.groups if group.rows
        )
        return sum(each) / len(incumbent)

    def _wins(self, incumbent: Episodes, gains: Mapping[int, float], added_price: float) -> bool:
        first = self.groups[0]
        mends_enough = sum(gains.get(row, 0.0) for row in first.rows) >= first.prior.least_mended
        return mends_enough and self._believed_gain(incumbent, gains) - added_price > _LEAST_GAIN
