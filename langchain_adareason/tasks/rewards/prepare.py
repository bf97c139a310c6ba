"""Which reward a `reward=` argument stands for."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.base import Reward
from langchain_adareason.tasks.rewards.evaluator import EvaluatorReward, is_evaluator
from langchain_adareason.tasks.rewards.function import FunctionReward, RewardFunction
from langchain_adareason.tasks.rewards.pretrained import EntailmentReward, PreferenceReward
from langchain_adareason.tasks.rewards.rule import RuleReward

RewardLike = Reward | RewardFunction | Callable[..., Any] | str | None

_BY_NAME: dict[str, Callable[[], Reward]] = {
    "rule": RuleReward,
    "entailment": EntailmentReward,
    "deberta": PreferenceReward,
}


def prepare_reward(reward: RewardLike, examples: Sequence[Example]) -> Reward:
    """The reward, checked against the examples."""
    if reward is None:
        reward = "rule"
    if isinstance(reward, str) and reward in _BY_NAME:
        reward = _BY_NAME[reward]()
    if hasattr(reward, "evaluate_run") and not callable(reward):  # LangSmith's RunEvaluator
        reward = EvaluatorReward(reward.evaluate_run)
    if not isinstance(reward, Reward):
        if not callable(reward):
            raise UsageError(
                f"Unknown reward {reward!r:.80}. Give one of {', '.join(_BY_NAME)}, a JudgeReward(model), "
                "a function (output, example) -> float, or a LangSmith evaluator."
            )
        reward = EvaluatorReward(reward) if is_evaluator(reward) else FunctionReward(reward)
    return reward.prepare(examples)
