"""Training a policy on the user's own program."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Unpack

from threadpoolctl import threadpool_limits

from langchain_adareason.errors import RunStoppedError
from langchain_adareason.graph.embedder import Retried, with_embedder
from langchain_adareason.graph.result import PolicyRun, StoredRun, result_key, save_result, stopped_with
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.introspect import model_label
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adareasoner.estimate import estimate_run
from langchain_adareason.papers.adareasoner.report import PolicyReport, policy_report
from langchain_adareason.papers.adareasoner.schedule import Schedule
from langchain_adareason.papers.adareasoner.setup import TrainingOptions, TrainingSetup
from langchain_adareason.papers.adareasoner.survey import SurveyedQuestions, survey
from langchain_adareason.papers.adareasoner.waves import Waves
from langchain_adareason.policy.actions.selectors import RewardModelSelector, Selector
from langchain_adareason.policy.features.embedding import LocalEmbeddings, embedder_name
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.reader import Learned
from langchain_adareason.runs.estimate import Estimate
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.session import Session, open_folder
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
    setup, run_dir = TrainingSetup.of(model, examples, options), options.get("run_dir")
    with open_folder(run_dir) as journal:
        identities, embeddings = with_embedder(setup.identities, setup.embeddings, setup.task, journal)
        setup = replace(setup, embeddings=embeddings)
        session = Session.find(setup.task, journal, identities, setup.baseline_trials)
        train = partial(_train, setup, session)
        stored = session.journal.fact(result_key(setup.task), StoredRun[PolicyReport], train)
        run = stored.opened(setup.embeddings, is_withheld=stored.report.verdict == "worse")
        save_result(run, run_dir)
    return run


async def atrain_policy(
    model: AnyRunnable, examples: Examples, **options: Unpack[TrainingOptions]
) -> PolicyRun:
    """The async twin of `train_policy`. The program runs through `ainvoke`, on the caller's event loop."""
    return await run_for_async_caller(partial(train_policy, model, examples, **options))


def estimate_training(model: AnyRunnable, examples: Examples, **options: Unpack[TrainingOptions]) -> Estimate:
    """What `train_policy` would spend with these arguments, and what it could settle. Calls no model."""
    setup = TrainingSetup.of(model, examples, options)
    return estimate_run(setup, Preview.of(setup.task))


def _train(setup: TrainingSetup, session: Session) -> StoredRun[PolicyReport]:
    read = survey(replace(setup, embeddings=Retried(setup.embeddings, session.gate)), session)
    questions, training = read.reading.questions, len(session.task.training)
    # Small matrices gain nothing from threads, and one thread gives the same sums everywhere.
    with threadpool_limits(1, user_api="blas"):
        learner = setup.learner(read.space, questions[:training])
        schedule = Schedule(learner, Waves(session, read), setup.checkable(questions))
        try:
            schedule.run()
        except (KeyboardInterrupt, RunStoppedError) as error:
            best = _policy(setup, read, learner.selector())
            if not schedule.results:
                raise stopped_with(best.without_choice(), error) from error.__cause__
            raise stopped_with(best, error, setup.options.get("run_dir")) from error.__cause__
        selector = learner.selector()
        report = policy_report(schedule, selector)
    if schedule.stopped:
        warnings.warn(schedule.stopped, stacklevel=4)
    return StoredRun[PolicyReport].of(
        report, _policy(setup, read, selector), is_hopeless=bool(schedule.stopped)
    )


def _policy(setup: TrainingSetup, read: SurveyedQuestions, selector: Selector) -> Policy:
    is_local = isinstance(setup.embeddings, LocalEmbeddings)
    reader = (
        read.reader.serving(selector.actions) if isinstance(selector, RewardModelSelector) else read.reader
    )
    learned = Learned(reader, selector, embedder_name(setup.embeddings), is_local)
    return Policy(read.space, learned, embeddings=setup.embeddings, model=model_label(setup.model))
