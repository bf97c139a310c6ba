"""A choice for each question: leaving untouched those that are like the ones that a change harmed."""

from collections.abc import Sequence

import numpy as np

from langchain_adareason.policy.features.pool import Vectors
from langchain_adareason.runs.statistics import paired_gain

_RIDGE = 1.0
_FEWEST = 20
_SURELY = 0.01


def fit_scope(directions: Vectors, gains: Sequence[float]) -> Vectors | None:
    """Weights and a bias that forecast a question's gain, if acting on them would surely have helped.

    Each question is forecast from the others alone.
    """
    if len(gains) < _FEWEST:
        return None
    features, targets = np.hstack([directions, np.ones((len(gains), 1))]), np.array(gains)
    inverse = np.linalg.inv(features @ features.T + _RIDGE * np.eye(len(gains)))
    dual = inverse @ targets
    is_left = targets - dual / np.diag(inverse) < 0
    if paired_gain((-targets * is_left).tolist()).p_value > _SURELY or (targets * ~is_left).sum() <= 0:
        return None
    return np.asarray(features.T @ dual, np.float32)
