"""More right answers for fewer tokens, at a known cost, with a truthful verdict."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from langchain_adareason import errors
from langchain_adareason.models.budget import Budget, Prices
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.runnable import AdaReasoner
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files import load_examples
from langchain_adareason.tasks.rewards.base import Grade

if TYPE_CHECKING:
    from langchain_adareason.erasure.forget import forget
    from langchain_adareason.models.local import LocalChatModel
    from langchain_adareason.papers.adareasoner.learners.reinforce import Reinforce
    from langchain_adareason.papers.adareasoner.training import atrain_policy, estimate_training, train_policy
    from langchain_adareason.papers.adv_cot.graph import create_adv_cot_graph
    from langchain_adareason.papers.adv_cot.optimize import (
        aoptimize_prompt,
        estimate_optimization,
        optimize_prompt,
    )
    from langchain_adareason.papers.adv_cot.prompts import Prompts
    from langchain_adareason.papers.adv_cot.runnable import AdvCoT
    from langchain_adareason.policy.middleware import AdaReasonerMiddleware
    from langchain_adareason.runs.evaluate import aevaluate, evaluate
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
    "forget",
    "load_examples",
    "optimize_prompt",
    "train_policy",
    "tune",
]

# A service starts without these, and the serving install lacks what most of them import.
_ON_FIRST_USE = {
    "papers.adv_cot.graph": ["create_adv_cot_graph"],
    "papers.adv_cot.optimize": ["aoptimize_prompt", "estimate_optimization", "optimize_prompt"],
    "papers.adv_cot.prompts": ["Prompts"],
    "papers.adv_cot.runnable": ["AdvCoT"],
    "erasure.forget": ["forget"],
    "models.local": ["LocalChatModel"],
    "papers.adareasoner.learners.reinforce": ["Reinforce"],
    "policy.middleware": ["AdaReasonerMiddleware"],
    "papers.adareasoner.training": ["atrain_policy", "estimate_training", "train_policy"],
    "runs.evaluate": ["aevaluate", "evaluate"],
    "tuning.graph": ["create_tuning_graph"],
    "tuning.tune": ["atune", "estimate_tuning", "tune"],
}

if not TYPE_CHECKING:  # A type checker would take every misspelt name for one of these.

    def __getattr__(name: str) -> Any:
        home = next((module for module, names in _ON_FIRST_USE.items() if name in names), None)
        if home is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            return getattr(import_module(f"{__name__}.{home}"), name)
        except ModuleNotFoundError as error:
            missing = error

        # Only a call fails, so that one file can both train and serve.
        def unavailable(*_: Any, **__: Any) -> Any:
            raise errors.needs_full_install(f"`{name}`") from missing

        return unavailable


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
