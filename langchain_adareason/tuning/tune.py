"""`tune`: the best use of about 100 examples, within one budget and under one verdict."""

import warnings
from functools import partial
from pathlib import Path
from typing import Unpack

from threadpoolctl import threadpool_limits

from langchain_adareason.errors import RunInterrupted, RunStoppedError
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.introspect import model_label
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.policy.serving.policy import Policy
from langchain_adareason.policy.training import PolicyRun, StoredRun
from langchain_adareason.runs.estimate import Estimate
from langchain_adareason.runs.session import Session, open_folder
from langchain_adareason.tasks.splits import Examples
from langchain_adareason.tuning.bench import untouched_trials
from langchain_adareason.tuning.estimate import estimate_run
from langchain_adareason.tuning.report import TuningReport, tuning_report
from langchain_adareason.tuning.search import Search
from langchain_adareason.tuning.setup import Setup, TuningOptions


def tune(model: AnyRunnable, examples: Examples, **options: Unpack[TuningOptions]) -> PolicyRun[TuningReport]:
    """Find the examples and rules that make `model` right more often in your program, and say if it worked.

    Where no gain is worth its cost, the policy leaves your call untouched.

    Args:
        model: Any chat model.
        examples: About 100 labelled examples.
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
    setup, run_dir = Setup.of(model, examples, options), options.get("run_dir")
    with open_folder(run_dir) as journal:
        session = Session.find(setup.task, journal, setup.identities, untouched_trials(setup.task))
        run = finished(setup, session)
        if run_dir:
            run.policy.save(Path(run_dir, "policy"))
            run.report.save(run_dir)
    return run


async def atune(
    model: AnyRunnable, examples: Examples, **options: Unpack[TuningOptions]
) -> PolicyRun[TuningReport]:
    """The async twin of `tune`. The program runs through `ainvoke`, on the caller's event loop."""
    return await run_for_async_caller(partial(tune, model, examples, **options))


def estimate_tuning(model: AnyRunnable, examples: Examples, **options: Unpack[TuningOptions]) -> Estimate:
    """The most that `tune` would spend with these arguments, and what it could settle. Calls no model."""
    return estimate_run(Setup.of(model, examples, options))


def finished(setup: Setup, session: Session) -> PolicyRun[TuningReport]:
    """The run's result: from its journal, or after doing whatever is left to do."""
    key = f"result at {float(setup.task.options['margin'])}"
    result = session.journal.fact(key, StoredRun[TuningReport], partial(_search, setup, session))
    learned = result.policy(setup.embeddings)
    return PolicyRun(
        learned.without_choice() if result.report.is_withheld else learned, result.report, learned
    )


def _search(setup: Setup, session: Session) -> StoredRun[TuningReport]:
    for warning in estimate_run(setup).warnings:
        warnings.warn(warning, stacklevel=6)
    search = Search(setup, session)
    # Small matrices gain nothing from threads, and one thread gives the same sums everywhere.
    with threadpool_limits(1, user_api="blas"):
        try:
            for _ in search.stages():
                pass
        except (KeyboardInterrupt, RunStoppedError) as error:
            stop = error if isinstance(error, RunStoppedError) else RunInterrupted()
            stop.best = _policy(search)
            raise stop from error.__cause__
        report = tuning_report(search)
    if search.stopped:
        warnings.warn(search.stopped, stacklevel=6)
    return StoredRun[TuningReport].of(report, _policy(search))


def _policy(search: Search) -> Policy:
    tuned = search.scored if search.scored.sites else None
    return Policy(
        Policy.fixed().space, tuned, embeddings=search.setup.embeddings, model=model_label(search.setup.model)
    )
