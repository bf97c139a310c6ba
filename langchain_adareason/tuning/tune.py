"""`tune`: the best use of about 100 examples, within one budget and under one verdict."""

from functools import partial
from typing import Unpack

from langchain_adareason.graph.learn import learn
from langchain_adareason.graph.result import PolicyRun
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.runs.estimate import Estimate
from langchain_adareason.tasks.splits import Examples
from langchain_adareason.tuning.preset import TUNE
from langchain_adareason.tuning.report import TuningReport
from langchain_adareason.tuning.setup import TuningOptions, TuningSetup


def tune(model: AnyRunnable, examples: Examples, **options: Unpack[TuningOptions]) -> PolicyRun[TuningReport]:
    """Find the examples and rules that make `model` right more often in your program, and say if it worked.

    With `models` or `max_loss`, it also finds which model should answer, and whether that needs to think.
    Where no gain is worth its cost, the policy leaves your call untouched.

    Args:
        model: Any chat model.
        examples: About 100 labelled examples, or `[]` beside `unlabelled`.
        **options: See `TuningOptions`.

    Raises:
        UsageError: Before any call, for a mistake in the arguments.
        RunStoppedError: The provider failed for good. With a `run_dir`, the same call resumes the run.

    Example:
        ```python
        run = tune(model, examples, program=program, budget=Budget(calls=400))
        print(run.report)
        chain = program(AdaReasoner(model=model, policy=run.policy))
        ```
    """
    run: PolicyRun[TuningReport] = learn(TUNE, TuningSetup.of(model, examples, options))
    return run


async def atune(
    model: AnyRunnable, examples: Examples, **options: Unpack[TuningOptions]
) -> PolicyRun[TuningReport]:
    """The async twin of `tune`. The program runs through `ainvoke`, on the caller's event loop."""
    return await run_for_async_caller(partial(tune, model, examples, **options))


def estimate_tuning(model: AnyRunnable, examples: Examples, **options: Unpack[TuningOptions]) -> Estimate:
    """The most that `tune` would spend with these arguments, and what it could settle. Calls no model."""
    return TUNE.estimate(TuningSetup.of(model, examples, options))
