"""What a learner leaves behind: a frozen rule from questions to actions, served with numpy alone."""

from dataclasses import dataclass

import numpy as np

from langchain_adareason.digest import digest
from langchain_adareason.models.budget import Prices
from langchain_adareason.policy.actions.action import Action
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.features.questions import Floats, Projection, Questions

CAUTION = 0.2
"""Standard deviations by which an action must be expected to beat the baseline."""


@dataclass(frozen=True, slots=True)
class Selection:
    """The action for one question."""

    action: Action
    unfamiliar: bool = False
    """The question was unlike any in training, so the action is the safest one."""


@dataclass(frozen=True, slots=True)
class Forecast:
    """Expected results, with a row for each question and a column for each action."""

    accuracy: Floats
    input_tokens: Floats
    output_tokens: Floats
    doubt: Floats
    """The standard deviation of the accuracy's difference from the baseline's."""


@dataclass(frozen=True, slots=True)
class History:
    """The trials behind a selector, as numbers alone, so that training can go on from them."""

    questions: Questions
    actions: tuple[Action, ...]
    rows: Floats
    """Per trial: question, action, score, readable, input tokens, output tokens, weight."""

    def discounted(self, factor: float) -> "History":
        return History(self.questions, self.actions, self.rows * [1, 1, 1, 1, 1, 1, factor])


@dataclass(frozen=True, slots=True)
class RewardModelSelector:
    """Picks the action with the best expected accuracy, less its cost and a little of its doubt."""

    actions: tuple[Action, ...]
    """The baseline comes first."""
    projection: Projection
    weights: Floats
    """Accuracy, input tokens and output tokens, by action and question feature."""
    covariances: Floats
    """Per action, of the accuracy weights' difference from the baseline's."""
    typical_tokens: Floats
    """Input and output tokens of a typical episode, the unit of `cost_weight`."""
    safest: int
    cost_weight: float
    prices: Prices | None
    history: History

    @property
    def seen(self) -> Questions:
        return self.history.questions

    @property
    def fingerprint(self) -> str:
        return digest([self.history.rows.tolist(), self.cost_weight, self.prices])

    def forecast(self, questions: Questions) -> Forecast:
        features = self.projection.features(questions)
        accuracy, input_tokens, output_tokens = features @ self.weights.transpose(0, 2, 1)
        variance = ((features @ self.covariances) * features).sum(axis=2).T
        return Forecast(accuracy, input_tokens.clip(0), output_tokens.clip(0), np.sqrt(variance.clip(0)))

    def best(self, forecast: Forecast) -> list[int]:
        cost = relative_cost(forecast.input_tokens, forecast.output_tokens, self.typical_tokens, self.prices)
        worth = forecast.accuracy - self.cost_weight * cost - CAUTION * forecast.doubt
        return [int(index) for index in worth.argmax(axis=1)]

    def select(self, questions: Questions) -> list[Selection]:
        chosen = zip(self.best(self.forecast(questions)), self.projection.is_familiar(questions), strict=True)
        return [
            Selection(self.actions[best if familiar else self.safest], unfamiliar=not familiar)
            for best, familiar in chosen
        ]


@dataclass(frozen=True, slots=True)
class NetworkSelector:
    """The paper's policy network at inference: the argmax of each head (Algorithm 1)."""

    space: ActionSpace
    parameters: dict[str, Floats]
    seen: Questions

    @property
    def fingerprint(self) -> str:
        return digest(self.parameters["shared.0.bias"].tolist())

    def select(self, questions: Questions) -> list[Selection]:
        shared = np.maximum(self._linear("shared.0", questions.embeddings), 0)
        picks = {}
        for index, (axis, values) in enumerate(self.space.values.items()):
            hidden = shared
            for layer in (0, 2):
                hidden = np.maximum(self._linear(f"heads.{index}.{layer}", hidden), 0)
            labels = list(values)
            picks[axis] = [labels[best] for best in self._linear(f"heads.{index}.4", hidden).argmax(axis=1)]
        return [
            Selection(self.space.action({axis: labels[row] for axis, labels in picks.items()}))
            for row in range(len(questions))
        ]

    def _linear(self, name: str, values: Floats) -> Floats:
        return values @ self.parameters[f"{name}.weight"].T + self.parameters[f"{name}.bias"]


Selector = RewardModelSelector | NetworkSelector


def relative_cost(
    input_tokens: Floats, output_tokens: Floats, typical: Floats, prices: Prices | None
) -> Floats:
    """Cost in typical episodes: in dollars where there are prices, and otherwise in tokens."""
    rates = (prices.input, prices.output) if prices else (1.0, 1.0)
    return (rates[0] * input_tokens + rates[1] * output_tokens) / (float(typical @ rates) or 1.0)
