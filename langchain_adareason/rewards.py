"""Ways to score a program's output against an example. See docs/rewards.md."""

from langchain_adareason.tasks.rewards.base import Grade, Reward, Trajectory
from langchain_adareason.tasks.rewards.judge import JudgeReward
from langchain_adareason.tasks.rewards.pretrained import EntailmentReward, PreferenceReward
from langchain_adareason.tasks.rewards.rule import RuleReward

__all__ = [
    "EntailmentReward",
    "Grade",
    "JudgeReward",
    "PreferenceReward",
    "Reward",
    "RuleReward",
    "Trajectory",
]
