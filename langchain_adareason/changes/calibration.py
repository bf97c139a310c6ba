"""Calibration: an offset for each label, fitted on replies that were paid for anyway."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from scipy import special

from langchain_adareason.changes import priors
from langchain_adareason.changes.kind import Candidate, Kind
from langchain_adareason.digest import digest
from langchain_adareason.evidence.bank import ExampleBank
from langchain_adareason.graph.setup import Setup
from langchain_adareason.models.introspect import not_applied, offers_logprobs
from langchain_adareason.policy.matching import find
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.prompting.calibration import SETTINGS, Calibration, Odds, sole_value
from langchain_adareason.prompting.turns import value_of
from langchain_adareason.runs.labels import loses_too_many
from langchain_adareason.tasks.privacy import private_values

_MOST_LABELS = 10
"""No more than the alternatives that a reply lists."""
_FEWEST_REPLIES, _FOLDS = 12, 10
_BEYOND_LUCK = 0.05
_RIDGE = 0.1
_SHARPNESS = (0.02, 5.0)
"""The range of the factor on the log-probabilities. A chat model is usually too sure, and needs less than 1."""

_Floats = NDArray[np.float64]
_Labels = NDArray[np.int64]


class Calibrating(Kind):
    """For a prompt whose whole reply is one of a few labels."""

    name = "calibration"

    def __init__(self, setup: Setup, bank: ExampleBank) -> None:
        super().__init__(setup, bank)
        self._fitted: dict[str, Calibration | None] = {}

    def opening(self, recipe: Recipe, accuracy: float) -> Recipe:  # noqa: ARG002
        if earlier := recipe.edit.calibration:
            # The model is not known to favour a new label.
            new = dict.fromkeys(self._neutral.offsets, max(earlier.offsets.values(), default=0.0))
            return recipe.calibrated(Calibration(offsets=new | earlier.offsets))
        # The untouched call is never asked for log-probabilities.
        is_needed = self.is_asked_for and recipe == Recipe() and self._references
        return recipe.calibrated(self._neutral) if is_needed else recipe

    def watch(self, policy: Policy) -> None:
        """Have trials ask for log-probabilities, if the first one gets them. It is needed for the verdict anyway."""
        log, site = self.bank.log, find(policy.sites, self.site.sample)
        if not (site and site.is_edited and self._references) or site.recipe.hinter:
            return
        log.watched[self.layout.site] = self._neutral
        if not ((exchange := self.bank.exchange(log.play(policy, [0])[0])) and exchange.odds):
            del log.watched[self.layout.site]

    def candidates(self, recipe: Recipe) -> Iterator[Candidate]:
        if recipe.hinter or not self._references:
            return
        now, seen = recipe.edit.calibration, self._seen(recipe)
        # A fit would all but forbid a label that it has no case of.
        lacks_a_label = self._neutral.offsets.keys() - {self._references[row] for row in seen}
        if len(seen) < _FEWEST_REPLIES or lacks_a_label:
            return
        if (key := digest(seen)) not in self._fitted:
            self._fitted[key] = self._fit(seen)
        new = self._fitted[key]
        before, after = now or self._neutral, new or self._neutral
        if rows := [row for row, odds in seen.items() if before.pick(odds) != after.pick(odds)]:
            yield Candidate(recipe.calibrated(new), after.name, priors.CALIBRATED, rows=rows)

    @cached_property
    def _references(self) -> list[str]:
        """Each example's label as a reply has it. Empty where this kind does not apply."""
        form, model = self.layout.form, self.setup.model
        if not (form and not form.tools and self.layout.answers.labelled):
            return []
        if not (self.is_asked_for or offers_logprobs(model)) or not_applied(model, SETTINGS):
            return []
        found = [sole_value(value_of(form.reply(each))) or "" for each in self.bank.log.examples]
        labels = set(found)
        if not 1 < len(labels) <= _MOST_LABELS:
            return []
        # Where one label begins another, as 1 does 10, a reply does not list what would tell them apart.
        are_distinct = not any(b.startswith(a) for a, b in permutations(map(str.lower, labels), 2))
        is_public = {*private_values("\n".join(labels))} <= {*self.layout.public}
        return found if are_distinct and is_public else []

    @cached_property
    def _neutral(self) -> Calibration:
        return Calibration(offsets=dict.fromkeys(sorted(set(self._references)), 0.0))

    def _seen(self, recipe: Recipe) -> dict[int, Odds]:
        """Under this recipe alone, since other examples or rules make the model lean another way."""
        labels = self._neutral.offsets.keys()
        return {
            row: exchange.odds
            for row, exchange in self.bank.replies_to(recipe)
            if exchange.odds and exchange.odds.said and exchange.odds.logprobs.keys() == labels
        }

    def _fit(self, seen: Mapping[int, Odds]) -> Calibration | None:
        """Weighing each example alike or, for a metric or where that would lose a label, each label."""
        labels = list(self._neutral.offsets)
        logprobs = np.array([[odds.logprobs[label] for label in labels] for odds in seen.values()])
        said = np.array([labels.index(odds.said) for odds in seen.values()])
        wanted = np.array([labels.index(self._references[row]) for row in seen])
        balanced = 1 / np.bincount(wanted)[wanted]
        for weights in [np.ones(len(seen))] * (self.setup.metric is None) + [balanced / balanced.mean()]:
            if (offsets := _sound_offsets(logprobs, said, wanted, weights)) is not None:
                rounded = (offsets - offsets.min()).round(1).tolist()
                return Calibration(offsets=dict(zip(labels, rounded, strict=True)))
        return None


def _sound_offsets(logprobs: _Floats, said: _Labels, wanted: _Labels, weights: _Floats) -> _Floats | None:
    """None unless the model leans beyond luck, and offsets gain on replies that they were not fitted on.

    The likelihood shows a leaning on far fewer replies than accuracy does.
    """
    count, labels = logprobs.shape
    offsets, loss = _regression(logprobs, wanted, weights)
    _, loss_without = _regression(logprobs, wanted, weights, has_offsets=False)
    if special.chdtrc(labels - 1, max(0.0, 2 * (loss_without - loss))) > _BEYOND_LUCK:
        return None
    picked = np.empty_like(said)
    for fold in range(_FOLDS):
        is_out = np.arange(count) % _FOLDS == fold
        rest, _ = _regression(logprobs[~is_out], wanted[~is_out], weights[~is_out])
        picked[is_out] = (logprobs[is_out] + rest).argmax(axis=1)
    before, after = (np.bincount(wanted, each == wanted, labels) for each in (said, picked))
    false_alarms, others = np.bincount(said, said != wanted, labels), count - np.bincount(wanted)
    loses_a_label = any(map(loses_too_many, before, after, false_alarms, others))
    return None if loses_a_label or weights @ (picked == wanted) <= weights @ (said == wanted) else offsets


def _regression(
    logprobs: _Floats, wanted: _Labels, weights: _Floats, *, has_offsets: bool = True
) -> tuple[_Floats, float]:
    """The offsets and the loss of a logistic regression with one slope, and an intercept for each label."""
    from scipy.optimize import minimize

    truth = np.eye(labels := logprobs.shape[1])[wanted]

    def loss(point: _Floats) -> tuple[float, _Floats]:
        slope, intercepts = point[0], point[1:]
        fitted = special.log_softmax(slope * logprobs + intercepts, axis=1)
        errors = weights[:, None] * (np.exp(fitted) - truth)
        value = _RIDGE * intercepts @ intercepts - weights @ (fitted * truth).sum(axis=1)
        return value, np.append((errors * logprobs).sum(), errors.sum(axis=0) + 2 * _RIDGE * intercepts)

    bounds = [_SHARPNESS, *[(-np.inf, np.inf) if has_offsets else (0.0, 0.0)] * labels]
    found = minimize(loss, np.append(0.5, np.zeros(labels)), jac=True, bounds=bounds)
    return found.x[1:] / found.x[0], float(found.fun)
