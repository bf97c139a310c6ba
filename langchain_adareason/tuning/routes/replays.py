"""Routes played again on a screening's replies, at no call."""

import numpy as np

from langchain_adareason.models.budget import Spend
from langchain_adareason.runs.pair import Pair
from langchain_adareason.runs.views.plots import FrontierPoint
from langchain_adareason.tuning.routes.cascades import Flags, cascades
from langchain_adareason.tuning.routes.choice import Aim, Choice, choices
from langchain_adareason.tuning.routes.report import ArmSummary
from langchain_adareason.tuning.routes.screening import Screening

_FOLDS = 5


class Replays:
    """Without any label, a reply scores 1 where it says what the user's call said."""

    def __init__(self, screening: Screening) -> None:
        self._screening, self._outcomes, self._features = (
            screening,
            screening.outcomes(),
            screening.features(),
        )
        self.replies = replies = screening.replies()
        self._by_agreement = not replies.is_labelled.any()
        self._scores = 1.0 - replies.departs if self._by_agreement else replies.scores

    def choices(self, rows: Flags | slice = slice(None)) -> list[Choice]:
        """What these rows alone speak for."""
        candidates, replies = self._screening.candidates, self.replies[rows]
        drafters = range(1, len(candidates)) if self._screening.may_cascade else ()
        finishers = [arm for arm, each in enumerate(candidates) if not each.arm.is_resampled]
        features = None if self._features is None else self._features[rows]
        return choices(replies, cascades(replies, drafters, finishers), features)

    def cross_validated(self, aim: Aim) -> tuple[list[Pair], list[float]]:
        """Each question under the route that the other questions chose: its pair, and whether it departs."""
        screening, pairs, departures = self._screening, [], []
        groups = [screening.log.questions[row].group or row for row in screening.rows]
        places = {group: place for place, group in enumerate(dict.fromkeys(groups))}
        if len(places) == 1:
            return [], []
        folds = np.array([places[group] % _FOLDS for group in groups])
        played = [
            aim.best(self.choices(folds != fold)).replay(self.replies, self._features)
            for fold in range(_FOLDS)
        ]
        for place, (row, outcomes) in enumerate(zip(screening.rows, self._outcomes, strict=True)):
            if row in screening.chose:
                continue
            kept, asked = (each[place] for each in played[folds[place]])
            departures.append(float(self.replies.departs[place, kept]))
            if not np.isnan(self._scores[place, 0]):
                spend = sum((outcomes[arm].spend for arm in np.flatnonzero(asked)), Spend())
                seconds = sum(outcomes[arm].seconds for arm in np.flatnonzero(asked))
                before = outcomes[0].model_copy(update={"score": float(self._scores[place, 0])})
                after = outcomes[kept].model_copy(
                    update={"score": float(self._scores[place, kept]), "spend": spend, "seconds": seconds}
                )
                pair = Pair.on(screening.log.questions[row], before, after)
                pairs.append(
                    pair.model_copy(update={"reference": before.output}) if self._by_agreement else pair
                )
        return pairs, departures

    def point(self, choice: Choice, cost_weight: float) -> FrontierPoint:
        _, asked = choice.replay(self.replies, self._features)
        spend = sum((self._outcomes[row][arm].spend for row, arm in np.argwhere(asked)), Spend())
        scale = choice.cost * self.replies.costs[:, 0].mean() / ((self.replies.costs * asked).sum() or 1)
        sent = (
            spend.input_tokens if self._screening.is_priced else spend.weighted_tokens - spend.output_tokens
        )
        return FrontierPoint(
            cost_weight=cost_weight,
            accuracy=float(np.clip(np.nanmean(self._scores[:, 0]) - choice.loss, 0, 1)),
            input_tokens=scale * sent,
            output_tokens=scale * spend.output_tokens,
            dollars=scale * spend.dollars if self._screening.is_priced else None,
            route=self._screening.builder.name(choice, self._screening.candidates),
        )

    def arms(self) -> list[ArmSummary]:
        costs = self.replies.costs.mean(axis=0)
        return [
            ArmSummary(
                name=self._screening.builder.name_of(candidate),
                accuracy=np.nanmean(self._scores[:, arm]),
                departures=self.replies.departs[:, arm].mean(),
                share_of_bill=costs[arm] / (costs[0] or 1),
            )
            for arm, candidate in enumerate(self._screening.candidates)
        ]
