"""More right answers for fewer tokens, at a known cost, with a truthful verdict."""

from langchain_adareason import moved
from langchain_adareason.adv_cot.graph import create_adv_cot_graph
from langchain_adareason.adv_cot.optimize import aoptimize_prompt, estimate_optimization, optimize_prompt
from langchain_adareason.adv_cot.prompts import Prompts
from langchain_adareason.adv_cot.runnable import AdvCoT
from langchain_adareason.models.budget import Budget, Prices
from langchain_adareason.models.local import LocalChatModel
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.learners.reinforce import Reinforce
from langchain_adareason.policy.serving.middleware import AdaReasonerMiddleware
from langchain_adareason.policy.serving.policy import Policy
from langchain_adareason.policy.serving.runnable import AdaReasoner
from langchain_adareason.policy.training import atrain_policy, estimate_training, train_policy
from langchain_adareason.runs.evaluate import aevaluate, evaluate
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files import load_examples
from langchain_adareason.tasks.rewards.base import Grade
from langchain_adareason.tuning.graph import create_tuning_graph
from langchain_adareason.tuning.tune import atune, estimate_tuning, tune

__all__ = [
    "ActionSpace",
    "AdaReasoner",
    "AdaReasonerMiddleware",
    "AdvCoT",
    "Budget",
    "Example",
    "Grade",
    "LocalChatModel",
    "Policy",
    "Prices",
    "Prompts",
    "Reinforce",
    "aevaluate",
    "aoptimize_prompt",
    "atrain_policy",
    "atune",
    "create_adv_cot_graph",
    "create_tuning_graph",
    "estimate_optimization",
    "estimate_training",
    "estimate_tuning",
    "evaluate",
    "load_examples",
    "optimize_prompt",
    "train_policy",
    "tune",
]

moved.keep_importable()
