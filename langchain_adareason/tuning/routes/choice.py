"""Choosing among cascades: one for all questions, or one for each kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy import special

from langchain_adareason.tuning.routes.cascades import Cascade, Flags, Floats, Indices, ReplyTable
from langchain_adareason.tuning.routes.forecast import UNSEEN_DEPARTURES, LossForecast, Trend

_CAUTION = 0.15
"""Standard deviations added to a forecast loss: whichever looks best among many has been lucky."""
_CAUTION_AT_THE_BOUND = 0.75
_DOUBT_OF_KINDS = 2.5
"""The log odds against a pattern in where the losses fall, before it is seen."""
_PRICES_OF_LOSS = np.geomspace(0.3, 300, 60)
"""In bills for a whole unit of score."""
_LEAST_SHARE = 0.03
_WORTH_AN_EMBEDDER = 0.02
"""The share of the bill that choosing by kind must save."""
_BILLS_A_UNIT_LOST = 2.0
"""Within `max_loss`, a point is still not given away for less than 2% of the bill."""
_UNSEEN_LOSS = 0.005
"""What may be forecast of a route that was never seen to lose, and still count as no loss."""


@dataclass(frozen=True, slots=True)
class Choice:
    """Cascades with the means to choose among them, and their forecast as shares of score and of the bill."""

    cascades: tuple[Cascade, ...]
    loss: float = 0.0
    doubt: float = 0.0
    cost: float = 1.0
    weights: Floats | None = None
    """A row for each cascade, over the features. The one that scores lowest is taken."""
    questions: int = 1
    """How many the forecast rests on."""

    @property
    def arms(self) -> list[int]:
        return sorted({arm for each in self.cascades for arm in each.arms})

    @property
    def cautious_loss(self) -> float:
        return self.loss + _CAUTION * self.doubt

    @property
    def bounded_loss(self) -> float:
        """For `max_loss`. A lucky sample is given more questions, so a forecast that is right on average would fail."""
        seen = max(0.0, self.loss * self.questions - UNSEEN_DEPARTURES)
        return max(self.cautious_loss, self.loss + _CAUTION_AT_THE_BOUND * sqrt(seen) / self.questions)

    @property
    def burden(self) -> float:
        return self.cost + _WORTH_AN_EMBEDDER * (self.weights is not None)

    def replay(self, replies: ReplyTable, features: Floats | None) -> tuple[Indices, Flags]:
        """For each question, the arm whose reply is kept, and which arms are asked."""
        rows = np.arange(len(replies.costs))
        taken = 0 if self.weights is None or features is None else (features @ self.weights.T).argmin(axis=1)
        kept, asked = zip(*(each.replay(replies) for each in self.cascades), strict=True)
        return np.array(kept)[taken, rows], np.array(asked)[taken, rows]


@dataclass(frozen=True, slots=True)
class Aim:
    """What the user would trade."""

    max_loss: float | None
    cost_weight: float | None
    price: Callable[[float], float]
    """The accuracy that a share of the user's bill must earn."""

    def best(self, found: Sequence[Choice]) -> Choice:
        bound = np.inf if self.max_loss is None else self.max_loss
        within = (each for each in found if each.bounded_loss <= bound)
        return min(within, key=self._regret)

    def _regret(self, choice: Choice) -> float:
        if self.max_loss and self.cost_weight is None:
            return choice.burden + _BILLS_A_UNIT_LOST * choice.cautious_loss
        return choice.cautious_loss + self.price(choice.burden) + _UNSEEN_LOSS * min(1, choice.burden)


def choices(replies: ReplyTable, cascades: Sequence[Cascade], features: Floats | None) -> list[Choice]:
    """All that are worth a look. The first is the user's call."""
    forecast = LossForecast.of(replies, cascades)
    costs, losses = forecast.costs.mean(axis=1), forecast.losses
    found = [Choice((cascades[0],))]
    found += [
        Choice((cascades[i],), losses[i], forecast.doubt[i], costs[i], None, len(replies.costs))
        for i in range(1, len(cascades))
    ]
    if features is None or len(cascades) == 1:
        return found
    best = (costs + _PRICES_OF_LOSS[:, None] * [each.cautious_loss for each in found]).argmin(axis=1)
    menu = np.array(sorted({*best.tolist(), *(i for i, each in enumerate(cascades) if not each.tests)}))
    return found + _by_kind(cascades, forecast, menu, features)


def _by_kind(
    cascades: Sequence[Cascade], forecast: LossForecast, menu: Indices, features: Floats
) -> list[Choice]:
    """At each price of a loss. A question is given to the cascade that the other questions speak for."""
    each_loss = forecast.each_loss[menu]
    cost, loss = Trend.fit(features, forecast.costs[menu]), Trend.fit(features, each_loss)
    rows, found = np.arange(len(features)), []
    for price in _PRICES_OF_LOSS:
        scores = cost.unseen + price * loss.unseen
        shares = np.bincount(scores.argmin(axis=0), minlength=len(menu)) / len(rows)
        if len(used := np.flatnonzero(shares >= _LEAST_SHARE)) > 1:
            taken = used[scores[used].argmin(axis=0)]
            seen, expected = each_loss[taken, rows].mean(), loss.unseen[taken, rows].mean()
            found.append(
                Choice(
                    tuple(cascades[each] for each in menu[used]),
                    _beyond_luck(float(seen + expected) / 2, each_loss, taken),
                    float(forecast.doubt[menu[taken]].mean()),
                    float(forecast.costs[menu[taken], rows].mean()),
                    cost.weights[used] + price * loss.weights[used],
                    len(rows),
                )
            )
    return found


def _beyond_luck(loss: float, each_loss: Floats, taken: Indices) -> float:
    """`loss`, or as far as it may be luck, what the same shares would lose if dealt out blindly."""
    shares = np.bincount(taken, minlength=len(each_loss)) / len(taken)
    blind = float(shares @ each_loss.mean(axis=1))
    variance = float(shares @ (each_loss - shares @ each_loss).var(axis=1)) / len(taken)
    is_real = special.expit((blind - loss) ** 2 / (2 * variance or 1) - _DOUBT_OF_KINDS)
    return max(loss, float(blind - is_real * (blind - loss)))


def frontier(found: Sequence[Choice], chosen: Choice) -> list[tuple[Choice, float]]:
    """Those that some cost weight would pick, each with the least such weight, and the `chosen` one."""
    points: dict[int, tuple[Choice, float]] = {}
    for weight in (0.0, *1 / _PRICES_OF_LOSS[::-4]):
        best = min(found, key=lambda each: each.loss + weight * each.burden)
        points.setdefault(id(best), (best, float(weight)))
    dearer = [weight for each, weight in points.values() if each.cost >= chosen.cost]
    points.setdefault(id(chosen), (chosen, max(dearer, default=0.0)))
    return sorted(points.values(), key=lambda point: -point[0].cost)
