"""The options of `train_policy`."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypedDict

from langchain_core.embeddings import Embeddings

from langchain_adareason.evaluation.program import Inputs, ProgramFactory
from langchain_adareason.evaluation.task import Examples
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.policy.learners.reinforce import Reinforce
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.space import ActionSpace
from langchain_adareason.tasks.rewards.prepare import RewardLike


class TrainingOptions(TypedDict, total=False):
    """The keyword arguments of `train_policy`, `atrain_policy` and `estimate_training`."""

    program: ProgramFactory | None
    """Builds your chain or agent around a chat model. Without it, the question goes straight to the model."""
    budget: Budget | None
    """400 calls by default, the verdict's included."""
    seed: int
    space: ActionSpace | Literal["default", "extended", "paper"] | None
    """A built-in space by name is fitted to the model and the program. Your own is used as written."""
    learner: Literal["bayesian", "reinforce"] | Reinforce
    reward: RewardLike
    """By rule, unless given: "entailment", "deberta", a `Reward`, or a function of (output, example)."""
    embeddings: Embeddings | None
    """all-MiniLM-L6-v2 by default, and BERT for "reinforce"."""
    test_examples: Examples | None
    """Take the verdict on these alone, with up to half of the budget."""
    run_dir: str | Path | None
    """Keep the journal, the policy and the report here. The same call resumes the run."""
    max_concurrency: int
    cost_weight: float
    """The accuracy, from 0 to 1, to give up for saving the cost of one typical episode."""
    margin: float
    """The loss of accuracy that "cheaper" must rule out."""
    measure: bool
    """False spends the whole budget on learning, and gives no verdict."""
    visible_reasoning: bool
    """False keeps a built-in space from asking for reasoning in the reply."""
    allow_tools: bool
    """Consent to running the program's tools many times."""
    inputs: Inputs | None
    """Makes the program's input from an example, where that cannot be inferred."""
    start_from: Policy | None
    """Go on from this policy's trials, also with another model."""
    on_progress: Callable[[Spend], None] | None
    """Called after each model call, from a worker thread."""


DEFAULT_COST_WEIGHT = 0.1
