"""What each cascade would lose and cost on new questions, over all and for one kind of question.

A hundred labels cannot rank many cascades by their accuracy. So a loss is forecast in two parts: how often
a cascade departs from the user's call, which needs no label, and what a departure costs, which cascades share.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from langchain_adareason.tuning.routes.cascades import Cascade, Flags, Floats, ReplyTable

_HARM_AT_PAR, _HARM_A_LOG_SAVING, _MOST_HARM = 0.15, 0.1, 0.6
"""Before any label: the further an arm's cost is below the user's, the more one of its departures costs."""
_SHARED_WEIGHT, _ARM_WEIGHT, _CASCADE_WEIGHT = 60.0, 40.0, 200.0
"""How many labelled departures it takes to move that belief half-way: for all arms, one arm, one cascade."""
_SIMPLY_WORSE, _FLUKE = 0.3, 0.03
"""The chance that an arm is simply worse than the user's, and that one of its departures wins even so."""
UNSEEN_DEPARTURES = 0.5
_HARM_VARIANCE = 0.6
_OWN_SCORE = 0.2
_BEYOND_LUCK = 2
_RIDGES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
_LENGTH_WEIGHT = 0.3


@dataclass(frozen=True, slots=True)
class LossForecast:
    """A row for each cascade. Costs are shares of the user's mean cost."""

    costs: Floats
    departures: Floats
    """A column for each question."""
    harm: Floats
    """The score that one departure costs."""
    doubt: Floats
    """The standard deviation of `losses`."""
    surprises: Floats
    """For each labelled question, how much more a departure cost than `harm`."""

    @property
    def rates(self) -> Floats:
        """Of departure. A cascade that was never seen to depart still may, unless it is the user's call."""
        unseen = UNSEEN_DEPARTURES * (np.arange(len(self.harm)) > 0) / self.departures.shape[1]
        return np.asarray(self.departures.mean(axis=1) + unseen)

    @property
    def losses(self) -> Floats:
        return self.rates * self.harm

    @property
    def each_loss(self) -> Floats:
        """`losses`, spread over the questions."""
        spread = self.departures * self.harm[:, None] + _OWN_SCORE * self.surprises
        return np.asarray(spread + (self.losses - spread.mean(axis=1))[:, None])

    @classmethod
    def of(cls, replies: ReplyTable, cascades: Sequence[Cascade]) -> Self:
        rows, labelled = np.arange(len(replies.costs)), replies.is_labelled
        played = [cascade.replay(replies) for cascade in cascades]
        kept = np.array([arms for arms, _ in played])
        unit = replies.costs[:, 0].mean() or 1.0
        costs = np.array([(replies.costs * asked).sum(axis=1) for _, asked in played]) / unit
        departures = replies.departs[rows, kept].astype(float)
        if not labelled.any():
            harm, surprises = np.ones(len(cascades)), np.zeros(departures.shape)
            return cls(
                costs,
                departures,
                harm,
                np.sqrt(departures.sum(axis=1) + UNSEEN_DEPARTURES) / len(rows),
                surprises,
            )
        lost = np.nan_to_num(replies.scores[:, :1] - replies.scores)
        judged = replies.departs & labelled[:, None]
        by_arm = _harm_by_arm(lost, judged, replies.costs.mean(axis=0) / unit)
        unexpected = (lost - by_arm) * judged
        counts = judged[rows, kept].sum(axis=1)
        # Where a cascade was never seen to depart, the arm that it keeps most often stands for it.
        weights = departures + (kept > 0) / len(rows)
        harm = (by_arm[kept] * weights).sum(axis=1) / weights.sum(axis=1).clip(1e-9)
        harm += unexpected[rows, kept].sum(axis=1) / (counts + _CASCADE_WEIGHT)
        rates = (departures.sum(axis=1) + UNSEEN_DEPARTURES) / len(rows)
        # The belief is slow to move, so it gives way where a cascade's own labels show it too kind.
        own = (lost[rows, kept] * judged[rows, kept]).sum(axis=1) / counts.clip(1)
        reach = _BEYOND_LUCK * np.sqrt(_HARM_VARIANCE / counts.clip(1e-9))
        harm = np.maximum(harm, own - reach)
        doubt = np.sqrt(harm**2 * rates / len(rows) + rates**2 * _HARM_VARIANCE / (counts + _ARM_WEIGHT))
        surprises = (lost[rows, kept] - harm[:, None]) * judged[rows, kept]
        return cls(costs, departures, harm, doubt, surprises)


def _harm_by_arm(lost: Floats, judged: Flags, costs: Floats) -> Floats:
    expected = (_HARM_AT_PAR - _HARM_A_LOG_SAVING * np.log(costs.clip(1e-6))).clip(0, _MOST_HARM)
    # Departures on one question share its luck, so together they count as one.
    shares = judged / judged.sum(axis=1, keepdims=True).clip(1)
    expected += ((lost - expected) * shares).sum() / (shares.sum() + _SHARED_WEIGHT)
    counts, total = judged.sum(axis=0), (lost * judged).sum(axis=0)
    usual = expected + (total - expected * counts) / (counts + _ARM_WEIGHT)
    # That belief is slow, and so too kind to an arm that is simply worse: one whose departures never win.
    losses, wins = (((sign * lost > 0) & judged).sum(axis=0) for sign in (1, -1))
    chance = (0.5 + usual / 2).clip(0.05, 0.95)
    evidence = losses * np.log((1 - _FLUKE) / chance) + wins * np.log(_FLUKE / (1 - chance))
    is_worse = special.expit(special.logit(_SIMPLY_WORSE) + evidence) * (losses > 0)
    return np.asarray(usual + is_worse * ((total + 1) / (counts + 1) - usual).clip(0))


@dataclass(frozen=True, slots=True)
class Trend:
    """How some series of values vary with the kind of question: a ridge regression."""

    weights: Floats
    """A row for each series, over the features."""
    unseen: Floats
    """The forecast for each question, made without it."""

    @classmethod
    def fit(cls, features: Floats, values: Floats) -> Self:
        """The last two `features` are a length and a constant. The ridge is the likeliest of a few."""
        scale = np.append(np.ones(features.shape[1] - 2), [_LENGTH_WEIGHT, 0])
        centre, means = features.mean(axis=0), values.mean(axis=1, keepdims=True)
        left, sizes, right = np.linalg.svd((features - centre) * scale, full_matrices=False)
        strays = values - means
        along = strays @ left

        def evidence(ridge: float) -> float:
            left_over = (strays**2).sum(axis=1) - along**2 @ (sizes**2 / (sizes**2 + ridge))
            varied = left_over[left_over > 1e-12]  # noqa: PLR2004
            return float(
                -len(features) * np.log(varied).sum() - len(varied) * np.log1p(sizes**2 / ridge).sum()
            )

        ridge = max(reversed(_RIDGES), key=evidence)
        weights = (along * sizes / (sizes**2 + ridge)) @ right * scale
        weights[:, -1] = means[:, 0] - weights @ centre
        leverage = left**2 @ (sizes**2 / (sizes**2 + ridge))
        return cls(weights, (weights @ features.T - leverage * values) / (1 - leverage))
