"""What each action is expected to earn and to cost on each question."""

from collections.abc import Sequence

import numpy as np

from langchain_adareason.papers.adareasoner.learners.action_features import ActionFeatures, Feature
from langchain_adareason.papers.adareasoner.learners.regression import Regression
from langchain_adareason.policy.actions.action import Action
from langchain_adareason.policy.actions.selectors import History
from langchain_adareason.policy.features.questions import Floats, Projection, Questions

_MOST_WEIGHTS = 700
_MOST_DIRECTIONS = 12
_DIRECTIONS_WITH_OWN_PRIOR = 3
_KIND_SCALE = 1.5
_USUALLY_READABLE = 0.8
_TYPICAL_TRIALS = 48
"""The first trials, which spread over the whole space, say what a typical episode costs."""
_LENGTH = Feature("length", sd=0.03, sd_by_question=0.05)
"""How long an action's replies run. Actions alike in this tend to suit the same questions."""


class RewardModel:
    """Regressions on the products of action features and question features.

    A score is split into what being readable earns and the rest. Whether a reply is readable depends far
    less on luck than whether it is right, so that part is learned from fewer trials.
    """

    def __init__(self, features: ActionFeatures, questions: Questions) -> None:
        self._features = features
        self._columns = columns = [*features.columns, _LENGTH]
        varying = sum(column.sd_by_question > 0 for column in columns)
        directions = int(np.clip(_MOST_WEIGHTS // varying, 2, _MOST_DIRECTIONS))
        self.projection = Projection.fit(questions, directions)
        self.question_features = self.projection.features(questions)
        aspects = ["all", *["kind"] * self.projection.kind_basis.shape[1]]
        aspects += [
            f"direction {min(n, _DIRECTIONS_WITH_OWN_PRIOR)}" for n in range(self.projection.basis.shape[1])
        ]
        pairs = [
            (row, place)
            for row, c in enumerate(columns)
            for place in range(len(aspects) if c.sd_by_question else 1)
        ]
        self._rows, self._places = np.array(pairs).T
        sd = np.array([columns[row].sd_by_question if place else columns[row].sd for row, place in pairs])
        sd *= [_KIND_SCALE if aspects[place] == "kind" else 1.0 for _, place in pairs]
        mean = np.array([0.0 if place else columns[row].mean for row, place in pairs])
        names = [f"{columns[row].group}/{aspects[place]}" for row, place in pairs]
        groups = np.unique(names, return_inverse=True)[1]
        constant = (self._rows == 0) & (self._places == 0)
        self._rest = Regression(mean + 0.5 * constant, sd, groups, noise=0.15, difficulty=0.07)
        self._hoped = Regression(mean + 0.5 * constant, sd, groups, noise=0.15, difficulty=0.07, hopeful=True)
        self._readable = Regression(0 * mean, 1.5 * sd, groups, noise=0.1, difficulty=0.03)
        self._length = Regression(0 * mean, 6 * sd, groups, noise=0.15, difficulty=0.1)
        self._credit = 0.0
        """The mean score of a readable reply. Zero until some reply was unreadable."""
        self._token_weights = np.zeros((2, len(pairs)))
        self.typical_tokens = np.ones(2)
        self.dead_axes: set[str] = set()

    def fit(self, history: History) -> None:
        question, action = history.rows[:, :2].astype(np.intp).T
        score, readable, _, _, weight = history.rows[:, 2:].T
        tokens = history.rows[:, 4:6]
        numbered = np.unique(question, return_inverse=True)[1]
        by_question = self.question_features[question][:, self._places]
        self.typical_tokens = np.maximum(tokens[:_TYPICAL_TRIALS].mean(axis=0), 1.0)
        x = self._action_features(history.actions, with_length=False)[action][:, self._rows] * by_question
        sent, received = (tokens / self.typical_tokens - 1).T
        self._length.fit(x, received, numbered, weight)
        self._token_weights = np.array([self._length.solve(x, sent, numbered, weight), self._length.mean])
        x = self._action_features(history.actions)[action][:, self._rows] * by_question
        if not readable.all():
            self._credit = score.sum() / max(readable.sum(), 1)
            self._readable.fit(x, readable - _USUALLY_READABLE, numbered, weight)
        for regression in (self._rest, self._hoped):
            regression.fit(x, score - self._credit * (readable - _USUALLY_READABLE), numbered, weight)

    def weights(self, actions: Sequence[Action], *, hopeful: bool = False) -> Floats:
        """Accuracy, input tokens and output tokens, by action and question feature."""
        features = self._action_features(actions)
        tokens = np.array([features @ self._as_matrix(weights) for weights in self._token_weights])
        tokens[:, :, 0] += 1
        rest = self._hoped if hopeful else self._rest
        accuracy = features @ self._as_matrix(rest.mean + self._credit * self._readable.mean)
        return np.array([accuracy, *(tokens * self.typical_tokens[:, None, None])])

    def doubts(
        self, actions: Sequence[Action], rng: np.random.Generator, count: int, *, hopeful: bool
    ) -> Floats:
        """Draws from the posterior of how far the accuracy weights are off, by action and question feature."""
        root = self._root(self._hoped if hopeful else self._rest)
        features = self._action_features(actions)
        draws = rng.standard_normal((count, root.shape[1])) @ root.T
        return np.array([features @ self._as_matrix(draw) for draw in draws])

    def covariances(self, actions: Sequence[Action]) -> Floats:
        """Per action, of its accuracy weights' difference from the first action's."""
        features, root = self._action_features(actions), self._root(self._rest)
        differences = (features - features[0])[:, self._rows]
        masks = (self._places == place for place in range(self.question_features.shape[1]))
        roots = np.stack([differences[:, mask] @ root[mask] for mask in masks], axis=1)
        return np.asarray(roots @ roots.transpose(0, 2, 1))

    def _root(self, rest: Regression) -> Floats:
        return np.hstack([rest.root, self._credit * self._readable.root])

    def _action_features(self, actions: Sequence[Action], *, with_length: bool = True) -> Floats:
        features = np.hstack([self._features.of(actions), np.zeros((len(actions), 1))])
        features[:, [column.axis in self.dead_axes for column in self._columns]] = 0
        if with_length:
            features[:, -1] = 2 * np.clip(features @ self._as_matrix(self._token_weights[1])[:, 0], -1, 1)
        return features

    def _as_matrix(self, weights: Floats) -> Floats:
        matrix = np.zeros((len(self._columns), self.question_features.shape[1]))
        matrix[self._rows, self._places] = weights
        return matrix
