"""A choice for each question: leaving untouched those that are like the ones that a change harmed."""

import numpy as np

from langchain_adareason.evidence.bank import ExampleBank
from langchain_adareason.evidence.trials import Episode
from langchain_adareason.policy.features.pool import Vectors
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.statistics import paired_gain
from langchain_adareason.tuning.scores import Scores

_RIDGE = 1.0
_FEWEST = 20
_SURELY = 0.01


def fit_scope(bank: ExampleBank, scores: Scores) -> Vectors | None:
    """Weights and a bias that forecast a question's gain, if acting on them would surely have helped.

    Each question is forecast from the others alone.
    """
    seen = {row: x for row, each in scores.incumbent.items() if (x := bank.exchange(each))}
    if len(seen) < _FEWEST:
        return None
    directions = bank.log.embed([bank.site.layout.question(each.asked) for each in seen.values()])
    differences = scores.differences(scores.incumbent, scores.untouched)
    gains = [differences[row] for row in seen]
    features, targets = np.hstack([directions, np.ones((len(gains), 1))]), np.array(gains)
    inverse = np.linalg.inv(features @ features.T + _RIDGE * np.eye(len(gains)))
    dual = inverse @ targets
    is_left = targets - dual / np.diag(inverse) < 0
    if paired_gain((-targets * is_left).tolist()).p_value > _SURELY or (targets * ~is_left).sum() <= 0:
        return None
    return np.asarray(features.T @ dual, np.float32)


def is_in_scope(policy: Policy, bank: ExampleBank, episode: Episode) -> bool:
    """Whether the episode's question got the policy's recipe."""
    site = policy.sites[0]
    if site.scope is None or (exchange := bank.exchange(episode)) is None:
        return True
    return site.covers(bank.log.embed([site.layout.question(exchange.asked)])[0])
