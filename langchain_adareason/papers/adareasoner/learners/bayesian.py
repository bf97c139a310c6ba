"""The default learner: Thompson sampling on a Bayesian reward model over (question, action)."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from langchain_adareason.models.budget import Prices
from langchain_adareason.models.providers import SAMPLING_SETTINGS
from langchain_adareason.papers.adareasoner.learners.action_features import ActionFeatures
from langchain_adareason.papers.adareasoner.learners.base import Results, Suggestion
from langchain_adareason.papers.adareasoner.learners.reward_model import RewardModel
from langchain_adareason.policy.actions.action import Action
from langchain_adareason.policy.actions.selectors import History, RewardModelSelector, relative_cost
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.features.questions import Floats, Questions

_MOST_SERVED_ACTIONS = 48
_MOST_REPEATS = 3
_FAR_BEHIND = 0.11
_MOST_FAILURES = 2
_SCREENING_ROUNDS = 4
_SCREENING_ENDS = 0.4
_BOLDNESS = (1.2, 0.8)
"""Scales Thompson sampling's draws at the start, and from `_CAUTIOUS_FROM` of the budget on."""
_CAUTIOUS_FROM = 0.6
"""Until then, exploration allows for effects far larger than those seen so far."""


class BayesianLearner:
    """Screens every preset and axis value, then spends its calls on the actions that could still be best."""

    def __init__(
        self,
        space: ActionSpace,
        questions: Questions,
        *,
        seed: int,
        cost_weight: float,
        prices: Prices | None = None,
        earlier: History | None = None,
    ) -> None:
        self._space = space
        self._rng = np.random.default_rng(seed)
        self._cost_weight = cost_weight
        self._prices = prices
        self._questions = questions + earlier.questions if earlier else questions
        self._features = ActionFeatures(space, self._rng)
        self._model = RewardModel(self._features, self._questions)
        self._actions: dict[str, Action] = {}
        self._rows: list[list[float]] = []
        self._tried: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._failures: Counter[int] = Counter()
        self._refused: defaultdict[str, set[str]] = defaultdict(set)
        self._candidates = self._features.candidates([])
        self._screening = self._screening_order()
        if earlier and len(earlier.rows):
            self._actions = {action.name: action for action in earlier.actions}
            self._rows = [[row[0] + len(questions), *row[1:]] for row in earlier.rows.tolist()]
            self._model.fit(self._history())

    def ask(self, count: int, available: Sequence[int], progress: float) -> list[Suggestion]:
        if self._rows and self._space.size > len(self._candidates):
            self._candidates = self._features.candidates(self._promising(self._candidates, 6))
        hopeful = progress < _CAUTIOUS_FROM and not self._grid_is_far_behind()
        worth = self._worth(self._candidates, self._cost_weight, hopeful=hopeful)
        boldness = np.interp(progress, [0, _CAUTIOUS_FROM], _BOLDNESS)
        doubts = self._model.doubts(self._candidates, self._rng, count, hopeful=hopeful)
        features = self._model.question_features
        trials: list[Suggestion] = []
        # A question that is too long, or refused, would only fail again.
        usable = [question for question in available if self._failures[question] < _MOST_FAILURES]
        open_questions = [usable[index] for index in self._rng.permutation(len(usable))]
        while len(trials) < count and open_questions:
            # Pairs come first: a lone trial says more about its question than about its action.
            question = min(open_questions, key=lambda q: _urgency(self._tried[q].total()))
            drawn = (worth + boldness * doubts[len(trials)]) @ features[question]
            action = self._next_screened(question, progress) or self._best_untried(question, drawn)
            if action is None:
                open_questions.remove(question)
            else:
                self._tried[question][action.fingerprint] += 1
                trials.append(Suggestion(question, action))
        # They count as tried only once they are told.
        for trial in trials:
            self._tried[trial.question] -= Counter([trial.action.fingerprint])
        return trials

    def tell(self, asked: Results, checked: Results) -> None:
        for trial, outcome in (*checked, *asked):
            self._tried[trial.question][trial.action.fingerprint] += 1
            self._note_refusals(trial.action, outcome.not_applied)
            if outcome.status == "failed":
                self._failures[trial.question] += 1
                continue
            self._actions.setdefault(trial.action.name, trial.action)
            place = [trial.question, list(self._actions).index(trial.action.name)]
            tokens = outcome.spend.input_tokens, outcome.spend.output_tokens
            self._rows.append([*place, outcome.score, outcome.status == "graded", *tokens, 1])
        if self._rows:
            self._model.fit(self._history())

    def selector(self) -> RewardModelSelector:
        promising = self._promising(list(self._actions.values()), _MOST_SERVED_ACTIONS, any_cost=True)
        actions = tuple({each.name: each for each in [self._space.baseline_action, *promising]}.values())
        selector = RewardModelSelector(
            actions=actions,
            projection=self._model.projection,
            weights=self._model.weights(actions),
            covariances=self._model.covariances(actions),
            typical_tokens=self._model.typical_tokens,
            safest=0,
            cost_weight=self._cost_weight,
            prices=self._prices,
            history=self._history(),
        )
        forecast = selector.forecast(self._questions)
        # The safest action is the baseline, unless another is clearly better on nearly every question.
        assured_gain = forecast.accuracy - forecast.accuracy[:, :1] - 1.645 * forecast.doubt
        return replace(selector, safest=int(np.quantile(assured_gain, 0.1, axis=0).argmax()))

    def _grid_is_far_behind(self) -> bool:
        """Whether an average cell is worth so much less than the best preset that few surprises could pay."""
        overall = self._worth(self._candidates, self._cost_weight)[:, 0]
        presets = len(self._space.preset_actions)
        return len(overall) > presets and overall[:presets].max() - overall[presets:].mean() > _FAR_BEHIND

    def _note_refusals(self, action: Action, settings: Sequence[str]) -> None:
        """An axis that never reaches the model explains nothing. One refused value is just a value."""
        for axis in action.cell.keys() & settings:
            self._refused[axis].add(action.cell[axis])
            if axis in SAMPLING_SETTINGS or len(self._refused[axis]) == len(self._features.labels[axis]):
                self._model.dead_axes.add(axis)

    def _history(self) -> History:
        rows = np.array(self._rows, dtype=float).reshape(-1, 7)
        return History(self._questions, tuple(self._actions.values()), rows)

    def _worth(self, actions: Sequence[Action], cost_weight: float, *, hopeful: bool = False) -> Floats:
        accuracy, input_tokens, output_tokens = self._model.weights(actions, hopeful=hopeful)
        cost = relative_cost(input_tokens, output_tokens, self._model.typical_tokens, self._prices)
        return np.asarray(accuracy - cost_weight * cost)

    def _promising(self, actions: Sequence[Action], most: int, *, any_cost: bool = False) -> list[Action]:
        """The actions that come nearest to being best on some question."""
        if not actions:
            return []
        weights = [self._cost_weight, *((0.0, 0.3, 3.0) if any_cost else ())]
        worth = np.hstack(
            [self._worth(actions, weight) @ self._model.question_features.T for weight in weights]
        )
        wins = np.bincount(worth.argmax(axis=0), minlength=len(actions))
        order = np.lexsort((-(worth - worth.max(axis=0)).max(axis=1), -wins))
        return [actions[index] for index in order[:most]]

    def _screening_order(self) -> list[Action]:
        """Rounds in which each preset, and each value of each axis, is tried about once."""
        labels = self._features.labels
        order: list[Action] = []
        for _ in range(_SCREENING_ROUNDS):
            length = max(map(len, labels.values()), default=min(self._space.grid_size, 1))
            columns = {
                axis: np.resize(self._rng.permutation(values), length) for axis, values in labels.items()
            }
            cells = [{axis: str(column[row]) for axis, column in columns.items()} for row in range(length)]
            actions = [*self._space.preset_actions.values(), *map(self._space.action, cells)]
            order += [actions[index] for index in self._rng.permutation(len(actions))]
        return order

    def _next_screened(self, question: int, progress: float) -> Action | None:
        untried = (a for a in self._screening if not self._tried[question][a.fingerprint])
        action = next(untried, None) if progress < _SCREENING_ENDS else None
        if action:
            self._screening.remove(action)
        return action

    def _best_untried(self, question: int, worth: Floats) -> Action | None:
        tried = self._tried[question]
        ranked = [self._candidates[index] for index in np.argsort(-worth)[: len(tried) + 1]]
        # At temperature 0, asking the same again would buy the same reply.
        allowed = [
            action
            for action in ranked
            if tried[action.fingerprint] < (1 if action.settings.get("temperature") == 0 else _MOST_REPEATS)
        ]
        return min(allowed, key=lambda action: tried[action.fingerprint], default=None)


def _urgency(trials: int) -> int:
    return -1 if trials == 1 else trials
