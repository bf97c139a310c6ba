"""The other ways of prompting that both papers compare with, each as a chat model. See docs/papers.md."""

from langchain_adareason.baselines.base import Baseline
from langchain_adareason.baselines.clustering import aauto_cot, auto_cot
from langchain_adareason.baselines.optimized import aadv_icl, abest_action, adv_icl, best_action
from langchain_adareason.baselines.prompting import cot, few_shot, think_short
from langchain_adareason.baselines.sampling import best_of_n, self_consistency
from langchain_adareason.baselines.tree import tree_of_thought

__all__ = [
    "Baseline",
    "aadv_icl",
    "aauto_cot",
    "abest_action",
    "adv_icl",
    "auto_cot",
    "best_action",
    "best_of_n",
    "cot",
    "few_shot",
    "self_consistency",
    "think_short",
    "tree_of_thought",
]
