"""Bayesian linear regression whose prior is fitted to the data."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

_PRIOR_STRENGTH = 1.0
"""How many well-measured weights a group's starting variance counts for."""
_NOISE_STRENGTH = 10.0
_ROUNDS = 2


class Regression:
    """Models `y = x @ weights + difficulty[question] + noise`, with one prior variance per group of weights.

    The difficulty is integrated out, so trials on one question act as a paired comparison. Each fit moves
    the variances toward the data by MacKay's evidence updates, starting from those of the fit before.
    """

    def __init__(
        self, prior_mean: Floats, prior_sd: Floats, groups: Ints, noise: float, difficulty: float
    ) -> None:
        self.prior_mean = prior_mean
        self._prior_variance = prior_sd**2
        self._groups = groups
        self._scale = np.ones(groups.max() + 1)
        self._starting_noise = self._noise = noise
        self._starting_difficulty = self._difficulty = difficulty
        self.mean = prior_mean
        self.root: Floats = np.diag(prior_sd)
        """The posterior covariance is `root @ root.T`."""

    def fit(self, x: Floats, y: Floats, question: Ints, weight: Floats) -> None:
        """Fit to rows `x`. `question` numbers each row's question from 0; `weight` discounts a row."""
        for _ in range(_ROUNDS):
            variance = self._prior_variance * self._scale[self._groups]
            rows = self._whiten(x, question, weight)
            precision = rows.T @ rows
            precision[np.diag_indices_from(precision)] += 1 / variance
            upper = linalg.cholesky(precision, overwrite_a=True, check_finite=False)
            self.root = linalg.lapack.dtrtri(upper, overwrite_c=True)[0]
            shift = self.solve(x, y - x @ self.prior_mean, question, weight, rows)
            self.mean = self.prior_mean + shift
            measured = 1 - (self.root**2).sum(axis=1) / variance
            size = np.bincount(self._groups, shift**2 / self._prior_variance)
            self._scale = (size + _PRIOR_STRENGTH) / (np.bincount(self._groups, measured) + _PRIOR_STRENGTH)
            self._fit_noise(y - x @ self.mean, question, float(measured.sum()))

    def solve(
        self, x: Floats, y: Floats, question: Ints, weight: Floats, rows: Floats | None = None
    ) -> Floats:
        """The weights for another target on the same rows, under the fitted prior with mean zero."""
        rows = self._whiten(x, question, weight) if rows is None else rows
        target = self._whiten(y[:, None], question, weight)[:, 0]
        return self.root @ (self.root.T @ (rows.T @ target))

    def _whiten(self, values: Floats, question: Ints, weight: Floats) -> Floats:
        counts = np.bincount(question)
        sums = np.zeros((len(counts), values.shape[1]))
        np.add.at(sums, question, values)
        shrink = (1 - np.sqrt(self._noise / (self._noise + counts * self._difficulty))) / counts
        whitened: Floats = (values - (shrink[:, None] * sums)[question]) * np.sqrt(weight / self._noise)[
            :, None
        ]
        return whitened

    def _fit_noise(self, residual: Floats, question: Ints, fitted: float) -> None:
        counts = np.bincount(question)
        means = np.bincount(question, residual) / counts
        within = float(((residual - means[question]) ** 2).sum())
        freedom = max(len(residual) - len(counts) - fitted, 0.0)
        self._noise = (within + _NOISE_STRENGTH * self._starting_noise) / (freedom + _NOISE_STRENGTH)
        between = max(float((means**2 - self._noise / counts).sum()), 0.0)
        self._difficulty = (between + _NOISE_STRENGTH * self._starting_difficulty) / (
            len(counts) + _NOISE_STRENGTH
        )
