"""`train_policy`: the graph, under AdaReasoner's preset."""

from functools import partial
from typing import Unpack

from langchain_adareason.graph.learn import learn
from langchain_adareason.graph.result import PolicyRun
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adareasoner.preset import ADAREASONER
from langchain_adareason.papers.adareasoner.setup import TrainingOptions, TrainingSetup
from langchain_adareason.runs.estimate import Estimate
from langchain_adareason.tasks.splits import Examples


def train_policy(model: AnyRunnable, examples: Examples, **options: Unpack[TrainingOptions]) -> PolicyRun:
    """Learn how to ask `model` each question, and judge the result, all within one budget.

    Args:
        model: Any chat model.
        examples: About 100 labelled examples.
        **options: See `TrainingOptions`.

    Raises:
        UsageError: Before any call, for a mistake in the arguments.
        RunStoppedError: The provider failed for good. With a `run_dir`, the same call resumes the run.
    """
    run: PolicyRun = learn(ADAREASONER, TrainingSetup.of(model, examples, options))
    return run


async def atrain_policy(
    model: AnyRunnable, examples: Examples, **options: Unpack[TrainingOptions]
) -> PolicyRun:
    """The async twin of `train_policy`. The program runs through `ainvoke`, on the caller's event loop."""
    return await run_for_async_caller(partial(train_policy, model, examples, **options))


def estimate_training(model: AnyRunnable, examples: Examples, **options: Unpack[TrainingOptions]) -> Estimate:
    """What `train_policy` would spend with these arguments, and what it could settle. Calls no model."""
    return ADAREASONER.estimate(TrainingSetup.of(model, examples, options))
