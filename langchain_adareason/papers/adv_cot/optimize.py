"""`optimize_prompt`: the graph, under adv-CoT's preset."""

from functools import partial
from typing import Unpack

from langchain_adareason.errors import UsageError, check_keywords
from langchain_adareason.graph.learn import learn
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adv_cot.preset import ADV_COT, PromptRun
from langchain_adareason.papers.adv_cot.settings import OptimizationOptions
from langchain_adareason.papers.adv_cot.setup import PromptSetup
from langchain_adareason.runs.estimate import Estimate
from langchain_adareason.tasks.splits import Examples


def optimize_prompt(
    model: AnyRunnable, examples: Examples, **options: Unpack[OptimizationOptions]
) -> PromptRun:
    """Improve a prompt by adv-CoT, and judge the result, all within one budget.

    Args:
        model: Any chat model. It plays each role that is not given a model of its own.
        examples: About 100 labelled examples.
        **options: See `OptimizationOptions`.

    Raises:
        UsageError: Before any call, for a mistake in the arguments.
        RunStoppedError: The provider failed for good. With a `run_dir`, the same call resumes the run.
    """
    run: PromptRun = learn(ADV_COT, _prepare(model, examples, options))
    return run


async def aoptimize_prompt(
    model: AnyRunnable, examples: Examples, **options: Unpack[OptimizationOptions]
) -> PromptRun:
    """The async twin of `optimize_prompt`. The program runs through `ainvoke`, on the caller's event loop."""
    return await run_for_async_caller(partial(optimize_prompt, model, examples, **options))


def estimate_optimization(
    model: AnyRunnable, examples: Examples, **options: Unpack[OptimizationOptions]
) -> Estimate:
    """What `optimize_prompt` would spend with these arguments, and what it could settle. Calls no model."""
    return _prepare(model, examples, options).estimate()


def _prepare(model: AnyRunnable, examples: Examples, options: OptimizationOptions) -> PromptSetup:
    check_keywords(options, OptimizationOptions)
    if (review := options.get("review")) and not callable(review):
        raise UsageError(
            f"`review` must be a function that is shown each winning change, not {review!r:.60}."
        )
    return PromptSetup.of(model, examples, options)
