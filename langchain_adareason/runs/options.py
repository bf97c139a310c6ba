"""The options that runs share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypedDict

from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.runs.inputs import Inputs, ProgramFactory
from langchain_adareason.tasks.rewards.prepare import RewardLike
from langchain_adareason.tasks.splits import Examples


class RunOptions(TypedDict, total=False):
    """Of every run."""

    budget: Budget | None
    """Caps on the whole run: 400 calls by default, and none for `evaluate`."""
    run_dir: str | Path | None
    """Keep the journal and the results here. The same call resumes, and another reuses what it can."""
    max_concurrency: int
    inputs: Inputs | None
    """Makes the program's input from an example, where that cannot be inferred."""
    allow_tools: bool
    """Consent to running the program's tools many times. `evaluate` assumes it, unless given `tool_results`."""
    tool_results: Mapping[str, Any] | None
    """By a tool's name, a value or a function of the call's arguments. That tool does not run."""
    on_progress: Callable[[Spend], None] | None
    """Called after each model call, from a worker thread."""


class GradingOptions(RunOptions, total=False):
    """Of a run that grades outputs."""

    reward: RewardLike
    """By rule, unless given: "entailment", "deberta", a `Reward`, or a function of (output, example)."""


class LearningOptions(RunOptions, total=False):
    """Of a run that learns from examples."""

    program: ProgramFactory | None
    """Builds your chain or agent around a chat model. Without it, the question goes straight to the model."""
    redact: Callable[[str], str] | bool
    """Rewrites each text of an example that is stored to be shown. By default private values get stand-ins."""
    seed: int


class JudgedOptions(LearningOptions, GradingOptions, total=False):
    """Of a run that learns, and ends in a verdict."""

    test_examples: Examples | None
    """Take the verdict on these alone."""
    margin: float
    """The loss of accuracy that "cheaper" must rule out."""
