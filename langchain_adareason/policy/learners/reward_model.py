"""What each action is expected to earn and to cost on each question."""

from collections.abc import Sequence

import numpy as np

from langchain_adareason.policy.action import Action
from langchain_adareason.policy.learners.action_features import ActionFeatures, Feature, H
from langchain_adareason.policy.learners.regression import Regression
from langchain_adareason.policy.questions import Floats, Projection, Questions
from langchain_adareason.policy.selectors import History

_MOST_WEIGHTS = 700
_MOST_DIRECTIONS = H.get("dirs", 12)
_OWN_VARIANCE_DIRECTIONS = 3
_LENGTH = Feature("length", None, None, H.get("ls", 0.03), H.get("lq", 0.05))
"""How long an action's replies run. Actions alike in this tend to suit the same questions."""


class RewardModel:
    """Regressions on the products of action features and question features."""

    def __init__(self, features: ActionFeatures, questions: Questions) -> None:
        self._features = features
        self._columns = columns = [*features.columns, _LENGTH]
        varying = sum(column.sd_by_question > 0 for column in columns)
        self.projection = Projection.fit(
            questions, int(np.clip(_MOST_WEIGHTS // varying, 2, _MOST_DIRECTIONS))
        )
        self.question_features = self.projection.features(questions)
        kinds, directions = self.projection.kind_basis.shape[1], self.projection.basis.shape[1]
        aspects = [
            "all",
            *["kind"] * kinds,
            *(f"direction {min(i, _OWN_VARIANCE_DIRECTIONS)}" for i in range(directions)),
        ]
        pairs = [
            (row, place)
            for row, column in enumerate(columns)
            for place in range(len(aspects) if column.sd_by_question else 1)
        ]
        self._rows, self._places = np.array(pairs).T
        sd = np.array(
            [
                columns[row].sd_by_question
                * (H.get("kq", 1.0) if aspects[place] == "kind" else H.get("dq", 1.0))
                if place
                else columns[row].sd
                for row, place in pairs
            ]
        )
        mean = np.array([0.0 if place else columns[row].mean for row, place in pairs])
        names = [
            f"{columns[row].group}/{aspects[place]}" + (str(row) if H.get("own") and not place else "")
            for row, place in pairs
        ]
        groups = np.unique(names, return_inverse=True)[1]
        constant = (self._rows == 0) & (self._places == 0)
        self._accuracy = Regression(mean + 0.5 * constant, sd, groups, noise=0.15, difficulty=0.07)
        self._readable = Regression(0.8 * constant, sd * H.get("rs", 1.5), groups, noise=0.1, difficulty=0.03)
        self._credit = 0.0
        self._length = Regression(0 * mean, 6 * sd, groups, noise=0.15, difficulty=0.1)
        self._token_weights = np.zeros((2, len(pairs)))
        self.typical_tokens = np.ones(2)
        self.refused: set[str] = set()
        """Axes that the model did not apply, which therefore explain nothing."""

    def fit(self, history: History) -> None:
        question, action = history.rows[:, :2].astype(np.intp).T
        score, readable, _, _, weight = history.rows[:, 2:].T
        tokens = history.rows[:, 4:6]
        numbered = np.unique(question, return_inverse=True)[1]
        by_question = self.question_features[question][:, self._places]
        self.typical_tokens = np.maximum(np.average(tokens[:48], axis=0), 1.0)
        x = self._action_features(history.actions, with_length=False)[action][:, self._rows] * by_question
        relative = tokens / self.typical_tokens - 1
        self._length.fit(x, relative[:, 1], numbered, weight)
        self._token_weights = np.array(
            [self._length.solve(x, relative[:, 0], numbered, weight), self._length.mean]
        )
        x = self._action_features(history.actions)[action][:, self._rows] * by_question
        if H.get("read") and not readable.all():
            self._credit = score.sum() / max(readable.sum(), 1)
            self._readable.fit(x, readable, numbered, weight)
        self._accuracy.fit(x, score + self._credit * (0.8 - readable), numbered, weight)

    def weights(self, actions: Sequence[Action]) -> Floats:
        """Accuracy, input tokens and output tokens, by action and question feature."""
        features = self._action_features(actions)
        tokens = np.array([features @ self._as_matrix(weights) for weights in self._token_weights])
        tokens[:, :, 0] += 1
        mean = self._accuracy.mean + self._credit * (self._readable.mean - self._readable._prior_mean)
        return np.array([features @ self._as_matrix(mean), *(tokens * self.typical_tokens[:, None, None])])

    def doubts(self, actions: Sequence[Action], rng: np.random.Generator, count: int) -> Floats:
        """Draws from the posterior of how far the accuracy weights are off, by action and question feature."""
        draws = self._accuracy.root @ rng.standard_normal((len(self._rows), count))
        if self._credit:
            draws += self._credit * self._readable.root @ rng.standard_normal((len(self._rows), count))
        features = self._action_features(actions)
        return np.array([features @ self._as_matrix(draw) for draw in draws.T])

    def covariances(self, actions: Sequence[Action]) -> Floats:
        """Per action, of its accuracy weights' difference from the first action's."""
        features = self._action_features(actions)
        differences = (features - features[0])[:, self._rows]
        places = range(self.question_features.shape[1])
        roots = np.stack(
            [differences[:, self._places == p] @ self._accuracy.root[self._places == p] for p in places], 1
        )
        return np.asarray(roots @ roots.transpose(0, 2, 1))

    def _action_features(self, actions: Sequence[Action], *, with_length: bool = True) -> Floats:
        features = np.hstack([self._features.of(actions), np.zeros((len(actions), 1))])
        features[:, [column.axis in self.refused for column in self._columns]] = 0
        if with_length:
            features[:, -1] = np.clip(features @ self._as_matrix(self._token_weights[1])[:, 0], -1, 1) * 2
        return features

    def _as_matrix(self, weights: Floats) -> Floats:
        matrix = np.zeros((len(self._columns), self.question_features.shape[1]))
        matrix[self._rows, self._places] = weights
        return matrix
