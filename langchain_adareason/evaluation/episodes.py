"""Running a program on examples and grading it, through a run's gate."""

import contextvars
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Self, TypeVar

from langchain_core.exceptions import OutputParserException
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ContextThreadPoolExecutor, var_child_runnable_config
from pydantic import BaseModel

from langchain_adareason.errors import (
    AdaReasonError,
    BudgetExceededError,
    CallFailedError,
    RewardError,
    RunStoppedError,
)
from langchain_adareason.evaluation.outcome import Outcome
from langchain_adareason.evaluation.program import answer_of
from langchain_adareason.models.async_caller import async_caller, wait_for
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.models.call import Plan, arun_plan, run_plan
from langchain_adareason.models.faults import Fault, classify, describe
from langchain_adareason.models.gate import DEFAULT_CONCURRENCY, Gate
from langchain_adareason.models.journal import Journal
from langchain_adareason.models.scope import CallScope, Meter
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.base import Grade, Reward
from langchain_adareason.tasks.rewards.output import output_text

_T = TypeVar("_T")
_FAILURES_THAT_STOP = 4


@dataclass(frozen=True, slots=True)
class Episode:
    """One run of a program on one example."""

    key: str
    """Names the episode in the journal. An episode whose key is there already is not run again."""
    program: AnyRunnable
    example: Example
    input: Any
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Read by the wrappers in the program, through the scope."""


class Runner:
    """Runs episodes, and other plans of calls, side by side. Results come in the order of asking."""

    def __init__(self, gate: Gate, outcomes: Journal, reward: Reward) -> None:
        self.gate = gate
        self._outcomes = outcomes
        self._reward = reward

    @classmethod
    def on(
        cls,
        journal: Journal,
        budget: Budget | None,
        reward: Reward,
        options: Mapping[str, Any],
        already_spent: Spend | None = None,
    ) -> Self:
        """A runner for a whole run, under the `max_concurrency` and `on_progress` of its `options`."""
        gate = Gate(
            budget,
            journal.section("calls"),
            max_concurrency=options.get("max_concurrency", DEFAULT_CONCURRENCY),
            already_spent=already_spent,
            on_spend=options.get("on_progress"),
        )
        return cls(gate, journal.section("episodes"), reward)

    def run(self, episodes: Sequence[Episode]) -> list[Outcome]:
        """The outcome of each episode.

        Raises:
            BudgetExceededError: Not all of them fitted. Which did may depend on timing.
            RunStoppedError: The provider failed for good, or rejected every request.
        """
        outcomes = self.side_by_side([partial(self._outcome, episode) for episode in episodes])
        failed = [
            (e, outcome) for e, outcome in zip(episodes, outcomes, strict=True) if outcome.status == "failed"
        ]
        if len(failed) == len(episodes) and len({e.example.text for e, _ in failed}) >= _FAILURES_THAT_STOP:
            # No one example is at fault. Nothing is recorded, so that a resumed run asks again.
            raise RunStoppedError(f"All of the last {len(failed)} examples failed. {failed[0][1].error}")
        for episode, outcome in failed:
            self._outcomes.put(episode.key, outcome)
        return outcomes

    def run_plans(self, plans: Mapping[str, Plan[_T]]) -> list[_T | None]:
        """The result of each plan, by its key in the journal, or None where a request was rejected."""
        return self.side_by_side([partial(self._result, key, plan) for key, plan in plans.items()])

    def run_once_each(self, episodes: Sequence[Episode]) -> list[Outcome]:
        """Like `run`, where several episodes may have one key."""
        distinct = {episode.key: episode for episode in episodes}
        outcomes = dict(zip(distinct, self.run(list(distinct.values())), strict=True))
        return [outcomes[episode.key] for episode in episodes]

    def recorded(self, key: str) -> Outcome | None:
        record = self._outcomes.get(key)
        return None if record is None else Outcome(**record)

    def side_by_side(self, tasks: Sequence[Callable[[], _T]]) -> list[_T]:
        with ContextThreadPoolExecutor(self.gate.max_concurrency) as executor:
            try:
                futures = [executor.submit(self._guarded, task) for task in tasks]
                wait(futures)
            except KeyboardInterrupt:
                # Leaving the executor waits for the calls in flight, which are paid for.
                self.gate.stop(RunStoppedError("The run was interrupted."))
                raise
        self.gate.raise_if_stopped()
        return [future.result() for future in futures]

    def _guarded(self, task: Callable[[], _T]) -> _T:
        self.gate.raise_if_stopped()
        # An enclosing graph's checkpointer and streams must not leak into the user's program.
        var_child_runnable_config.set(None)
        try:
            return task()
        except BudgetExceededError:
            raise
        except BaseException as error:
            self.gate.stop(error)
            raise

    def _result(self, key: str, plan: Plan[_T]) -> _T | None:
        with CallScope(self.gate, key).entered():
            try:
                return wait_for(arun_plan(plan)) if async_caller.get() else run_plan(plan)
            except (CallFailedError, OutputParserException):
                return None

    def _outcome(self, episode: Episode) -> Outcome:
        outcome = self.recorded(episode.key)
        if outcome is None:
            outcome = self.gate.retrying(partial(self._attempt, episode), episode.key)
            if outcome.status != "failed":
                self._outcomes.put(episode.key, outcome)
        return outcome

    def _attempt(self, episode: Episode) -> Outcome:
        scope = CallScope(self.gate, episode.key)
        scope.notes.update(episode.notes, variables=episode.example.variables)
        started = time.perf_counter()
        output, error = None, None
        try:
            output = answer_of(invoke_in_scope(episode.program, episode.input, scope))
        except Exception as raised:  # noqa: BLE001
            error = raised
        facts: dict[str, Any] = {
            "spend": scope.spend,
            "seconds": time.perf_counter() - started,
            "was_cut_off": scope.was_cut_off,
            "not_applied": sorted(scope.notes.get("not_applied", ())),
            "distinct_questions": len(scope.notes.get("questions", ())),
            "exchange": scope.notes.get("exchange"),
        }
        if trouble := _status_after(error, scope, episode.example):
            return Outcome(status=trouble, error=describe(error or scope.errors[0]), **facts)
        grading = CallScope(self.gate, f"{episode.key}/reward")
        facts["output"] = output if isinstance(output, str) else _structured_text(output)
        try:
            grade = self._grade(output, episode.example, grading)
        except CallFailedError as failure:
            return Outcome(status="failed", error=str(failure), grading=grading.spend, **facts)
        status: Any = "graded" if grade.readable else "unreadable"
        return Outcome(status=status, score=grade.score, answer=grade.answer, grading=grading.spend, **facts)

    def _grade(self, output: Any, example: Example, scope: CallScope) -> Grade:
        def metered() -> Grade:
            # A reward function may call a model of its own, which counts like a judge.
            var_child_runnable_config.set({"callbacks": [Meter(scope)]})
            with scope.entered():
                return self._reward.grade(output, example)

        try:
            grade = contextvars.copy_context().run(metered)
        except (BudgetExceededError, RunStoppedError, CallFailedError):
            raise
        except Exception as error:
            if error is scope.notes.get("model_error") and classify(error) is Fault.TRANSIENT:
                raise
            raise RewardError(f"The reward failed on example {example.label}: {describe(error)}") from error
        if scope.errors:
            # The reward swallowed it, and its score stands on no reply.
            raise scope.errors[0]
        if not 0 <= grade.score <= 1:
            raise RewardError(
                f"The reward gave {grade.score} on example {example.label}; it must be from 0 to 1."
            )
        return grade


def invoke_in_scope(program: AnyRunnable, input: Any, scope: CallScope) -> Any:
    """Run the program with all of its model calls counted, on the caller's event loop if there is one."""
    config = RunnableConfig(callbacks=[Meter(scope)])
    with scope.entered():
        return (
            wait_for(program.ainvoke(input, config)) if async_caller.get() else program.invoke(input, config)
        )


def _status_after(
    error: Exception | None, scope: CallScope, example: Example
) -> Literal["unreadable", "failed"] | None:
    """What a program's error means for its episode. Raises where it means more than that."""
    for raised in scope.errors:
        if not isinstance(raised, CallFailedError):
            raise raised
    if scope.errors:
        return "failed"
    if error is None:
        return None
    fault = classify(error)
    if fault is Fault.REJECTED:
        return "failed"
    from_a_model = error is scope.notes.get("model_error")
    if (
        fault is Fault.TRANSIENT
        or isinstance(error, AdaReasonError)
        or (from_a_model and fault is Fault.FATAL)
    ):
        raise error
    if error is scope.notes.get("tool_error") and scope.spend.calls:
        return "failed"
    # After a reply, an error is most likely the user's parser choking on it.
    if scope.spend.calls or "exchange" in scope.notes or fault is Fault.UNPARSABLE:
        return "unreadable"
    raise program_error(example, error) from error


def program_error(example: Example, error: BaseException) -> RunStoppedError:
    """The error for a program that broke before it had any reply."""
    return RunStoppedError(
        f"The program failed on example {example.label} before any reply: {describe(error)}. "
        "If it takes its input in another shape, pass inputs=lambda example: ..."
    )


def _structured_text(output: Any) -> str:
    return output.model_dump_json() if isinstance(output, BaseModel) else output_text(output)
