"""AdaReasoner as published: a factorised policy network trained by REINFORCE (section 3.2, Algorithm 1)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from langchain_adareason.errors import UsageError, takes_keywords
from langchain_adareason.papers.adareasoner.learners.base import Results, Suggestion
from langchain_adareason.policy.actions.selectors import NetworkSelector
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.features.questions import Questions


@takes_keywords("Reinforce(learning_rate=0.01)")
@dataclass(frozen=True, slots=True, kw_only=True)
class Reinforce:
    """The settings of `learner="reinforce"`. Pass an instance as `learner=` to change them."""

    learning_rate: float = 0.01
    trials: int = 4
    """The paper's T: how many times in a row a question is asked."""
    tau: float = 1.0
    anneal: float = 0.9
    """Suggestion t explores at the Boltzmann temperature `tau * anneal**t`."""
    width: int = 128
    """Of the hidden layers. The paper does not give it."""
    reward_shift: float = 0.0
    reward_noise: float = 0.0
    """Added to each score, as in the paper's Table 2: a constant, and Gaussian noise of this deviation."""

    def __post_init__(self) -> None:
        if min(self.learning_rate, self.trials, self.tau, self.anneal, self.width) <= 0:
            raise UsageError(
                f"`learning_rate`, `trials`, `tau`, `anneal` and `width` must be above zero: {self}."
            )
        if self.reward_noise < 0:
            raise UsageError(f"`reward_noise` must be from 0 up, not {self.reward_noise}.")


class ReinforceLearner:
    """A shared layer, and a three-layer head for each axis.

    The paper updates after each call. Here a wave's calls are sampled before any of its updates, so that
    they can run side by side; the updates are then made one by one, in order.
    """

    def __init__(
        self,
        space: ActionSpace,
        questions: Questions,
        settings: Reinforce,
        *,
        seed: int,
        earlier: NetworkSelector | None = None,
    ) -> None:
        import torch

        if not space.axes:
            raise UsageError('learner="reinforce" has a head for each axis, and this space has no axes.')
        self._space = space
        self._settings = settings
        self._seen = questions + earlier.seen if earlier else questions
        self._embeddings = torch.tensor(questions.embeddings)
        self._rng = np.random.default_rng(seed)
        self._asked = [0] * len(questions)
        self._network = _network(space, questions.embeddings.shape[1], settings.width, seed)
        if earlier:
            self._network.load_state_dict({name: torch.tensor(v) for name, v in earlier.parameters.items()})
        self._optimizer = torch.optim.SGD(self._network.parameters(), lr=settings.learning_rate)

    def ask(self, count: int, available: Sequence[int], progress: float) -> list[Suggestion]:  # noqa: ARG002
        settings, trials = self._settings, []
        for _ in range(count):
            # The first question that has not had its T trials in this pass.
            question = min(available, key=lambda q: self._asked[q] // settings.trials)
            tau = settings.tau * settings.anneal ** (self._asked[question] % settings.trials)
            self._asked[question] += 1
            cell = {}
            for axis, log_policy in self._log_policies(question).items():
                # Adding Gumbel noise and taking the argmax samples from the softmax of equation 3.
                noisy = log_policy.detach().numpy() / tau + self._rng.gumbel(size=len(log_policy))
                cell[axis] = list(self._space.values[axis])[noisy.argmax()]
            trials.append(Suggestion(question, self._space.action(cell)))
        return trials

    def tell(self, asked: Results, checked: Results) -> None:  # noqa: ARG002
        """Equations 4 and 5. Trials run for the verdict were not sampled from the policy, so they teach nothing."""
        for trial, outcome in asked:
            terms = [
                log_policy[list(self._space.values[axis]).index(trial.action.cell[axis])]
                for axis, log_policy in self._log_policies(trial.question).items()
                if axis not in outcome.not_applied
            ]
            if terms and outcome.status != "failed" and (reward := self._reward(outcome.score)):
                self._optimizer.zero_grad()
                (-reward * sum(terms[1:], terms[0])).backward()
                self._optimizer.step()

    def selector(self) -> NetworkSelector:
        parameters = {name: values.numpy().copy() for name, values in self._network.state_dict().items()}
        return NetworkSelector(self._space, parameters, self._seen)

    def _reward(self, score: float) -> float:
        noise = self._settings.reward_noise
        return score + self._settings.reward_shift + (self._rng.normal(0, noise) if noise else 0.0)

    def _log_policies(self, question: int) -> dict[str, Any]:
        shared = self._network["shared"](self._embeddings[question])
        heads = zip(self._space.axes, self._network["heads"], strict=True)
        return {axis: head(shared).log_softmax(-1) for axis, head in heads}


def _network(space: ActionSpace, inputs: int, width: int, seed: int) -> Any:
    import torch
    from torch import nn

    generator = torch.Generator().manual_seed(seed)

    def linear(fan_in: int, fan_out: int, gain: float = math.sqrt(2)) -> nn.Linear:
        layer: nn.Linear = nn.utils.skip_init(nn.Linear, fan_in, fan_out, dtype=torch.float64)  # type: ignore[no-untyped-call]
        nn.init.normal_(layer.weight, std=gain / math.sqrt(fan_in), generator=generator)
        nn.init.zeros_(layer.bias)
        return layer

    # The last layers start near zero, so that the first policy is close to uniform.
    heads = [
        nn.Sequential(
            linear(width, width), nn.ReLU(), linear(width, width), nn.ReLU(), linear(width, len(values), 0.01)
        )
        for values in space.values.values()
    ]
    return nn.ModuleDict(
        {"shared": nn.Sequential(linear(inputs, width), nn.ReLU()), "heads": nn.ModuleList(heads)}
    )
