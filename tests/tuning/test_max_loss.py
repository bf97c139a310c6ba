"""`max_loss` bounds the mean loss, also against a model that is simply worse. The replies are drawn as a table."""

import numpy as np
import pytest

from langchain_adareason.tuning.routes.cascades import ReplyTable, cascades
from langchain_adareason.tuning.routes.choice import Aim, choices

KINDS = np.arange(100) % 4


def features(draw):
    words = np.eye(64)[draw.integers(4, 64, (100, 4))].sum(axis=1) + 1.5 * np.eye(64)[KINDS]
    directions = words / np.linalg.norm(words, axis=1, keepdims=True)
    return np.hstack([directions, draw.normal(0, 0.3, (100, 1)), np.ones((100, 1))])


def loss_and_share(gap, seed):
    """On new questions, where the cheap model is wrong wherever the user's is, and on `gap` more."""
    draw = np.random.default_rng(seed)
    luck = draw.random(100)
    scores = np.stack([luck < 0.9, luck < 0.9 - gap], axis=1).astype(float)
    departs = scores != scores[:, :1]
    table = ReplyTable(departs.astype(int), np.zeros((100, 2)), np.tile([1, 0.06], (100, 1)), scores, departs)
    found = choices(table, cascades(table, [1], [0, 1]), features(draw))
    is_cheap, _ = Aim(0.02, None, lambda _: 0).best(found).replay(table, features(draw))
    return (is_cheap * gap).mean(), is_cheap.mean()


@pytest.mark.parametrize(
    ("gap", "least_share"), [(0.0, 0.95), (0.04, 0.2), (0.06, 0.1), (0.1, 0), (0.4 * (KINDS == 0), 0.6)]
)
def test_the_mean_loss_is_within_the_bound_and_a_real_saving_is_taken(gap, least_share):
    loss, share = np.mean([loss_and_share(gap, seed) for seed in range(40)], axis=0)
    assert (loss <= 0.02, share >= least_share) == (True, True)
