"""Training a policy on the user's own program."""

import contextlib
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Unpack

from langchain_core.messages import AIMessage
from threadpoolctl import threadpool_limits

from langchain_adareason.errors import RunInterrupted, RunStoppedError, UsageError
from langchain_adareason.evaluation.episodes import Episode, Runner
from langchain_adareason.evaluation.estimate import Estimate
from langchain_adareason.evaluation.outcome import Outcome
from langchain_adareason.evaluation.probe import dry_requests
from langchain_adareason.evaluation.program import build_program
from langchain_adareason.evaluation.task import Examples
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.call import Call, Plan
from langchain_adareason.models.introspect import model_label
from langchain_adareason.models.journal import Journal, open_journal
from langchain_adareason.models.messages import question_text
from langchain_adareason.models.request import Request
from langchain_adareason.models.scope import require_scope
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import ChatModelWrapper
from langchain_adareason.policy.embedding import LocalEmbeddings, embedder_name
from langchain_adareason.policy.estimate import estimate_run
from langchain_adareason.policy.learners.base import Learner, Trial
from langchain_adareason.policy.learners.bayesian import BayesianLearner
from langchain_adareason.policy.learners.reinforce import ReinforceLearner
from langchain_adareason.policy.options import TrainingOptions
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.questions import Questions
from langchain_adareason.policy.reader import Learned
from langchain_adareason.policy.report import PolicyReport, policy_report
from langchain_adareason.policy.runnable import carry_out
from langchain_adareason.policy.schedule import Schedule
from langchain_adareason.policy.selectors import NetworkSelector, RewardModelSelector, Selection, Selector
from langchain_adareason.policy.setup import Setup, set_up
from langchain_adareason.policy.survey import survey

_WEIGHT_OF_ANOTHER_MODELS_TRIAL = 0.2


@dataclass(frozen=True, slots=True)
class PolicyRun:
    """The result of `train_policy`."""

    policy: Policy
    """What was learned or, if the verdict is "worse", the baseline."""
    report: PolicyReport
    learned: Policy = field(repr=False)
    """What was learned, whatever the verdict."""

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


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
    setup = set_up(model, examples, options)
    with open_journal(options.get("run_dir")) as journal:
        return _Training(setup, journal, Runner.on(journal, setup.budget, setup.task.reward, options)).run()


async def atrain_policy(
    model: AnyRunnable, examples: Examples, **options: Unpack[TrainingOptions]
) -> PolicyRun:
    """The async twin of `train_policy`. The program runs through `ainvoke`, on the caller's event loop."""
    return await run_for_async_caller(partial(train_policy, model, examples, **options))


def estimate_training(model: AnyRunnable, examples: Examples, **options: Unpack[TrainingOptions]) -> Estimate:
    """What `train_policy` would spend with these arguments, and what it could settle. Calls no model."""
    setup = set_up(model, examples, options)
    allowed = options.get("allow_tools", False)
    return estimate_run(setup, dry_requests(setup.probe, setup.inputs, setup.examples, allow_tools=allowed))


class _Trainee(ChatModelWrapper):
    """`AdaReasoner`, with the decision taken from the episode rather than from a policy."""

    def _plan(self, request: Request) -> Call | Plan[AIMessage]:
        notes = require_scope().notes
        notes.setdefault("questions", set()).add(request.named_question or question_text(request.messages))
        return carry_out(request, notes["decision"])


class _Training:
    def __init__(self, setup: Setup, journal: Journal, runner: Runner) -> None:
        self._setup = setup
        self._runner = runner
        self._examples = setup.examples
        self._program = build_program(setup.options.get("program"), _Trainee(model=setup.model))
        self._repeats: Counter[str] = Counter()
        self._survey = survey(setup, journal, runner)

    def run(self) -> PolicyRun:
        setup, questions = self._setup, self._survey.reading.questions
        training = list(range(len(setup.task.training)))
        checkable = list(range(len(training), len(questions))) or training
        if setup.earlier:
            used = questions.among(setup.earlier.seen)
            checkable = [question for question in checkable if not used[question]]
        # Small matrices gain nothing from threads, and one thread gives the same sums everywhere.
        with threadpool_limits(1, user_api="blas"):
            learner = self._learner(questions[training])
            schedule = Schedule(
                learner,
                questions,
                setup.space.baseline_action,
                setup.budget,
                self._play,
                training,
                checkable if setup.options.get("measure", True) else [],
                self._survey.episode_cost,
                patience=setup.space.breadth,
                spent=self._survey.spend,
            )
            try:
                schedule.run()
            except (KeyboardInterrupt, RunStoppedError) as error:
                stop = error if isinstance(error, RunStoppedError) else RunInterrupted()
                stop.best = self._best_so_far(schedule)
                raise stop from error.__cause__
            selector = learner.selector()
            report = policy_report(setup, schedule, selector, self._runner.gate.spend)
        if schedule.stopped:
            warnings.warn(schedule.stopped, stacklevel=3)
        learned = self._policy(selector)
        policy = self._policy(None) if report.verdict == "worse" or schedule.stopped else learned
        if run_dir := setup.options.get("run_dir"):
            policy.save(Path(run_dir, "policy"))
            report.save(run_dir)
        return PolicyRun(policy, report, learned)

    def _learner(self, questions: Questions) -> Learner:
        setup, earlier = self._setup, self._setup.earlier
        if setup.reinforce:
            network = earlier if isinstance(earlier, NetworkSelector) else None
            return ReinforceLearner(setup.space, questions, setup.reinforce, seed=setup.seed, earlier=network)
        history = earlier.history if isinstance(earlier, RewardModelSelector) else None
        start = setup.options.get("start_from")
        if history and start and start.model != model_label(setup.model):
            history = history.discounted(_WEIGHT_OF_ANOTHER_MODELS_TRIAL)
        return BayesianLearner(
            setup.space,
            questions,
            seed=setup.seed,
            cost_weight=setup.cost_weight,
            prices=setup.budget.prices,
            earlier=history,
        )

    def _play(self, trials: Sequence[Trial]) -> list[Outcome]:
        episodes = []
        for trial in trials:
            example = self._examples[trial.question]
            key = f"{trial.question}/{trial.action.fingerprint}"
            self._repeats[key] += 1
            decision = self._survey.reader.decide(
                self._survey.reading, trial.question, Selection(trial.action)
            )
            input = self._setup.inputs(example)
            episodes.append(
                Episode(f"{key}/{self._repeats[key]}", self._program, example, input, {"decision": decision})
            )
        return self._runner.run(episodes)

    def _policy(self, selector: Selector | None) -> Policy:
        setup = self._setup
        label = model_label(setup.model)
        baseline = setup.space.baseline_action
        if selector is None and not (baseline.needs_form or baseline.procedure("worked_examples")):
            return Policy(setup.space, model=label)
        is_local = isinstance(setup.embeddings, LocalEmbeddings)
        learned = Learned(self._survey.reader, selector, embedder_name(setup.embeddings), is_local)
        return Policy(setup.space, learned, embeddings=setup.embeddings, model=label)

    def _best_so_far(self, schedule: Schedule) -> Policy:
        best = self._policy(schedule.learner.selector() if schedule.results else None)
        if (run_dir := self._setup.options.get("run_dir")) and schedule.results:
            # On a full disk, the reason for stopping matters more than this copy.
            with contextlib.suppress(UsageError):
                best.save(Path(run_dir, "policy"))
        return best
