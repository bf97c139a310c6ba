"""Bayesian linear regression whose prior is fitted to the data."""

import numpy as np
from scipy import linalg

from langchain_adareason.policy.features.questions import Floats, Ints

_SCALES = np.geomspace(0.25, 40, 32) ** 2
"""What a group's starting variance may be multiplied by."""
_LOG_PRIOR = -np.log1p((np.log(_SCALES) / 0.7) ** 2)
"""Cauchy in the logarithm: a scale is most likely near 1, and can be anything."""
_FAR_WIDER, _SURE = 4.0, 0.8
_NOISE_STRENGTH = 10.0
_ROUNDS = 2


class Regression:
    """Models `y = x @ weights + difficulty[question] + noise`, with one prior variance per group of weights.

    The difficulty is integrated out, so trials on one question act as a paired comparison. Each fit moves
    the variances toward the data, starting from those of the fit before.
    """

    def __init__(
        self,
        mean: Floats,
        sd: Floats,
        groups: Ints,
        *,
        noise: float,
        difficulty: float,
        hopeful: bool = False,
    ) -> None:
        """A `hopeful` regression allows for large effects until the data rule them out, which suits exploring."""
        self._prior_mean = mean
        self._prior_sd = sd
        self._groups = groups
        self._hopeful = hopeful
        self._scale = np.ones(groups.max() + 1)
        self._starting_noise = self._noise = noise
        self._starting_difficulty = self._difficulty = difficulty
        self._fitted = 0.0
        """The degrees of freedom that the last fit used."""
        self.mean = mean
        self.root: Floats = np.diag(sd)
        """The posterior covariance is `root @ root.T`."""

    def fit(self, x: Floats, y: Floats, question: Ints, weight: Floats) -> None:
        """Fit to rows `x`. `question` numbers each row's question from 0; `weight` discounts a row."""
        if self._fitted:
            self._fit_noise(y - x @ self.mean, question)
        rows = self._whiten(x, question, weight)
        gram = rows.T @ rows
        pull = rows.T @ self._whiten((y - x @ self._prior_mean)[:, None], question, weight)[:, 0]
        for _ in range(_ROUNDS):
            variance = self._prior_sd**2 * self._scale[self._groups]
            upper = linalg.cholesky(gram + np.diag(1 / variance), overwrite_a=True, check_finite=False)
            self.root = linalg.lapack.dtrtri(upper, overwrite_c=True)[0]
            self.mean = self._prior_mean + self.root @ (self.root.T @ pull)
            self._scale = np.array([self._refitted_scale(group) for group in range(len(self._scale))])
        self._fitted = float((1 - (self.root**2).sum(axis=1) / variance).sum())

    def solve(self, x: Floats, y: Floats, question: Ints, weight: Floats) -> Floats:
        """The weights for another target on the same rows, under the fitted prior with mean zero."""
        rows, target = self._whiten(x, question, weight), self._whiten(y[:, None], question, weight)[:, 0]
        return self.root @ (self.root.T @ (rows.T @ target))

    def _refitted_scale(self, group: int) -> float:
        """From the scale's posterior, with the other groups held still."""
        members, scale = self._groups == group, self._scale[group]
        shift = (self.mean - self._prior_mean)[members] / self._prior_sd[members]
        root = self.root[members] / self._prior_sd[members, None]
        spread, basis = np.linalg.eigh(root @ root.T)
        # What the data alone say of these weights: precisions, and precision-weighted means.
        precision, pull = np.maximum(1 / spread - 1 / scale, 0), basis.T @ shift / spread
        widened = 1 + np.outer(_SCALES, precision)
        log_odds = _LOG_PRIOR + (np.outer(_SCALES, pull**2) / widened - np.log(widened)).sum(axis=1) / 2
        odds = np.exp(log_odds - log_odds.max())
        if self._hopeful:
            return float(np.average(_SCALES, weights=odds))
        # MacKay's evidence update is steady, but would never leave a prior that is far too narrow.
        if odds[_FAR_WIDER * scale < _SCALES].sum() > _SURE * odds.sum():
            return float(_SCALES[odds.argmax()])
        return float((shift @ shift + 1) / ((1 - spread / scale).sum() + 1))

    def _whiten(self, values: Floats, question: Ints, weight: Floats) -> Floats:
        counts = np.bincount(question)
        sums = np.zeros((len(counts), values.shape[1]))
        np.add.at(sums, question, values)
        shrink = (1 - np.sqrt(self._noise / (self._noise + counts * self._difficulty))) / counts
        centred: Floats = values - (shrink[:, None] * sums)[question]
        return centred * np.sqrt(weight / self._noise)[:, None]

    def _fit_noise(self, residual: Floats, question: Ints) -> None:
        counts = np.bincount(question)
        means = np.bincount(question, residual) / counts
        within = float(((residual - means[question]) ** 2).sum())
        freedom = max(len(residual) - len(counts) - self._fitted, 0.0)
        self._noise = (within + _NOISE_STRENGTH * self._starting_noise) / (freedom + _NOISE_STRENGTH)
        between = max(float((means**2 - self._noise / counts).sum()), 0.0)
        self._difficulty = (between + _NOISE_STRENGTH * self._starting_difficulty) / (
            len(counts) + _NOISE_STRENGTH
        )
