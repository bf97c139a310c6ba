"""How the untouched call and the policy so far have done, and what the budget still allows."""

from collections.abc import Iterable, Sequence

from langchain_adareason.evidence.trials import UNTOUCHED, Episode, Episodes, TrialLog, total
from langchain_adareason.models.budget import Spend
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.pair import Pair, gain_of
from langchain_adareason.runs.verdict import FEWEST_PAIRS
from langchain_adareason.tuning.setup import TuningSetup

_SURE_LOSS = 0.995


class Scores:
    """Rows are those of the `log`."""

    def __init__(self, setup: TuningSetup, log: TrialLog) -> None:
        self.log = log
        self.untouched: dict[int, Episode] = {}
        """Those of the baseline, which with `start_from` is that policy."""
        self.incumbent: dict[int, Episode] = {}
        """For each row, the latest episode of the policy so far, or of one that it grew from."""
        self.pairs: list[Pair] = []
        self._setup = setup
        self._held, self._outdated = UNTOUCHED, set[int]()
        self._must_keep = [row for row, each in enumerate(log.examples) if each in setup.must_keep]

    @property
    def wrong_rows(self) -> list[int]:
        return [row for row, each in self.incumbent.items() if not each.is_right]

    @property
    def protected_rows(self) -> list[int]:
        """Those that must be kept, and that the untouched call gets right."""
        return [row for row in self._must_keep if row in self.incumbent and self.untouched[row].is_right]

    @property
    def broken_rows(self) -> list[int]:
        return [row for row in self.protected_rows if not self.incumbent[row].is_right]

    def differences(self, after: Episodes, before: Episodes) -> dict[int, float]:
        """What each row of `after` adds to the metric over the rows of `before`, times their number."""
        if (metric := self._setup.metric) is None:
            return {row: each.outcome.score - before[row].outcome.score for row, each in after.items()}
        cases = [
            (self.log.examples[r], each.outcome, after.get(r, each).outcome) for r, each in before.items()
        ]
        return {row: share for row, share in zip(before, metric.shares(cases), strict=True) if row in after}

    def play(self, policy: Policy, rows: Sequence[int]) -> dict[int, Episode]:
        return self.scored(self.log.play(policy, rows))

    def move_to(self, policy: Policy, episodes: Episodes) -> None:
        """Go on from `policy`, which has played these `episodes`. It may have mended other failures unseen."""
        self.incumbent |= episodes
        self._held, self._outdated = policy, set(self.wrong_rows) - episodes.keys()

    def confirm_failures(self, rows: Iterable[int]) -> None:
        """Play again those that failed under an earlier policy, so that no change is credited with another's work."""
        outdated = [row for row in rows if row in self._outdated]
        self._outdated -= set(outdated)
        self.incumbent |= self.play(self._held, outdated)

    def scored(self, episodes: Episodes) -> dict[int, Episode]:
        """Without those that a provider failed, on either side."""
        return {
            row: each
            for row, each in episodes.items()
            if "failed" not in {each.outcome.status, self.untouched[row].outcome.status}
        }

    def price(self, episodes: Episodes, factor: float = 1.0) -> float:
        """The accuracy that these must earn for what they cost, times `factor`."""
        cost = total(list(episodes.values())) * round(100 * factor)
        return self._setup.price(cost, total([self.untouched[row] for row in episodes]) * 100)

    def spare_trials(self, pairs_to_come: int) -> int:
        """How many trials of the policy so far fit beside the pairs that the verdict still needs."""
        rows = list(self.incumbent)
        before, after = (
            total([side[r] for r in rows], with_grading=True) for side in (self.untouched, self.incumbent)
        )
        reserve = (before + after) * (pairs_to_come + len(self._setup.must_keep)) // len(rows)
        return self._setup.task.budget.affordable(self.log.spent + reserve, after, len(rows))

    def affordable_pairs(self, reserved: int = 0, *, sides: int = 1) -> int:
        """How many more fit beside so many `reserved` ones. With two `sides`, they are counted as single trials."""
        cost = sum((o.spend + o.grading for pair in self.pairs for o in (pair.before, pair.after)), Spend())
        reserve = cost * (reserved + len(self._setup.must_keep)) // len(self.pairs)
        return self._setup.task.budget.affordable(self.log.spent + reserve, cost, sides * len(self.pairs))

    def pairs_since(self, edited_at: int, given_up: int) -> list[Pair]:
        """Those after a person's edit, less any of a change since given up that would flatter or slander the rest."""
        dropped = [p for p in self.pairs[edited_at:given_up] if p.is_scored]
        if len(dropped) < FEWEST_PAIRS:
            return self.pairs[edited_at:]
        # A loss that may be luck stays, or an unlucky start would get a second chance.
        gain = gain_of(dropped)
        return self.pairs[edited_at if gain.value <= 0 and gain.p_value < _SURE_LOSS else given_up :]
