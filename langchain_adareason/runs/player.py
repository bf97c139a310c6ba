"""Playing one trial: running its program and grading the output, or finding that this was done before."""

import contextvars
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from pydantic import BaseModel

from langchain_adareason.digest import digest
from langchain_adareason.errors import (
    AdaReasonError,
    BudgetExceededError,
    CallFailedError,
    RewardError,
    RunStoppedError,
)
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.faults import Fault, classify, describe
from langchain_adareason.models.gate import Gate
from langchain_adareason.models.messages import question_text
from langchain_adareason.models.meter import Meter
from langchain_adareason.models.prices import Tokens
from langchain_adareason.models.request import Request
from langchain_adareason.models.scope import CallScope, SeenEnough
from langchain_adareason.runs.failures import is_bad_call, program_error, raise_any_refusal, status_after
from langchain_adareason.runs.inputs import answer_of
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.program import Exchange, Trial, TrialScope
from langchain_adareason.runs.tools.rules import ToolRules
from langchain_adareason.tasks.example import Example, Unlabelled, calls_text
from langchain_adareason.tasks.rewards.base import Grade, Reward, Trajectory
from langchain_adareason.tasks.rewards.calls import calls_in, final_answer
from langchain_adareason.tasks.rewards.output import graded_text


class Fact(BaseModel):
    """A trial's outcome, with what must be the same for it to hold again."""

    outcome: Outcome
    reward: str
    """The reward's digest or, from run format 1, its name."""
    requests: list[str] | None = None
    """A digest of each request. Run format 1 kept none."""
    code: str = ""
    text: str = ""
    """Digests of the program and its input, which vouch for what a rehearsal cannot reach."""
    exchanges: list[Exchange] = []
    is_text: bool = False
    """Whether `outcome.output` is the output itself, and so can be graded again."""
    had_more: bool = False
    """Whether the trajectory held more than that text, such as an agent's messages or retrieved passages."""


@dataclass(frozen=True, slots=True)
class Player:
    """Runs programs, with every model call going through one gate."""

    gate: Gate
    reward: Reward
    reward_digest: str
    tools: ToolRules

    def play(self, trial: Trial, known: Sequence[Fact] = ()) -> Fact:
        """The trial's result, paid for only as far as no `known` fact holds."""
        if (found := self._rehearse(trial, known)) is None:
            return self._graded(
                trial, *self._run(TrialScope(self.gate, trial.key, trial=trial, tools=self.tools))
            )
        fact, trajectory = found
        outcome, is_graded = fact.outcome, self._is_graded(fact)
        self.gate.charge(
            f"{trial.key}/reused", outcome.spend + outcome.grading if is_graded else outcome.spend
        )
        return fact if is_graded else self._graded(trial, fact, trajectory)

    def holds(self, trial: Trial, fact: Fact) -> bool:
        """Whether the trial would send the same requests now, and get the same score. Pays for nothing."""
        if (found := self._rehearse(trial, [fact])) is None:
            return False
        try:
            now = fact if self._is_graded(fact) else self._graded(trial, *found, is_rehearsal=True)
        except SeenEnough:
            return False
        return (now.outcome.status, now.outcome.score) == (fact.outcome.status, fact.outcome.score)

    def first_request(self, trial: Trial) -> Request | None:
        """What the program first asks of its model, unsent. Its steps before that, such as a retriever, do run."""
        scope = TrialScope(self.gate, "probe", trial=trial, tools=self.tools, is_probe=True)
        try:
            self.gate.retrying(scope.run, scope.key)
        except AdaReasonError:
            raise
        except Exception as error:
            if not (scope.asked or scope.errors):
                raise program_error(trial.example, error) from error
        raise_any_refusal(scope)
        return next(iter(scope.asked), None)

    def _code(self, trial: Trial) -> str:
        return trial.program.code + self.tools.digest

    def _is_graded(self, fact: Fact) -> bool:
        return fact.reward in {self.reward_digest, self.reward.name} or fact.outcome.error is not None

    def _rehearse(self, trial: Trial, known: Sequence[Fact]) -> tuple[Fact, Trajectory] | None:
        """The fact that the program still bears out when it is run on known replies, and its trajectory."""
        scope = TrialScope(self.gate, trial.key, is_rehearsal=True, trial=trial, tools=self.tools)
        # A program that was seen to call no model may call one unseen, so it is not run again.
        if any(fact.outcome.spend.calls for fact in known) or (known and trial.reply is not None):
            try:
                now, trajectory = self._run(scope)
            except SeenEnough:
                if scope.lacks_reply:
                    # Only a trial that ended on a rejected request has one without a reply.
                    known = [f for f in known if f.outcome.error and f.requests == sorted(scope.requests)]
            else:
                same = (
                    fact for fact in known if fact.requests in (None, now.requests) and _is_alike(fact, now)
                )
                return next(((_priced(fact, now.outcome.spend), trajectory) for fact in same), None)
        for fact in known:
            sent = set(fact.requests or ())
            is_vouched_for = (scope.requests == sent and bool(sent)) or fact.text == _text_of(trial)
            is_same = scope.requests <= sent and fact.code == self._code(trial) and is_vouched_for
            can_be_graded = fact.is_text and not (fact.had_more and self.reward.reads_trajectory)
            if (is_same or fact.requests is None) and (can_be_graded or self._is_graded(fact)):
                return _priced(fact, self._by_totals(fact.outcome.spend)), Trajectory(
                    output=fact.outcome.output
                )
        return None

    def _by_totals(self, spend: Spend) -> Spend:
        """At today's prices, where all of a trial's calls have the same."""
        budget = self.gate.budget
        is_mixed = spend.listed_calls or spend.cached_tokens or spend.cache_writes
        if not (budget and budget.prices) or budget.prices_by_model or is_mixed:
            return spend
        tokens = Tokens(spend.input_tokens, spend.output_tokens, reasoning=spend.reasoning_tokens)
        return Spend(dollars=budget.prices.of(tokens))

    def _run(self, scope: TrialScope) -> tuple[Fact, Trajectory]:
        """What happened, not yet graded."""
        started = time.perf_counter()
        example, output, error = scope.trial.example, None, None
        try:
            output = scope.run()
        except Exception as raised:  # noqa: BLE001
            error = raised
        raise_any_refusal(scope)
        if scope.lacks_reply or scope.met_live_step:
            raise SeenEnough
        if scope.is_unanswered:
            # What the program made of a provider's failure is no answer of the model's, and may quote a key.
            output, error = None, scope.model_error
        answer, context = _to_grade(output, example), scope.context()
        trouble = status_after(error, scope)
        cause = describe(error or scope.errors[0]) if trouble else None
        recorded = "" if scope.errors else _recorded(answer, example)
        if is_wrong := trouble == "failed" and is_bad_call(error, scope):
            recorded = calls_text(calls_in(scope.replies) or scope.guard.failed_calls)
        outcome = Outcome(
            status="graded" if is_wrong else trouble or "graded",
            output=recorded,
            feedback=f"The call could not be carried out. {cause}" if is_wrong else "",
            error=cause,
            spend=scope.spend,
            seconds=time.perf_counter() - started,
            was_cut_off=scope.was_cut_off,
            not_applied=sorted(scope.not_applied),
            # An editor decides for each request apart, as serving does.
            distinct_questions=1
            if scope.trial.editor
            else len({r.named_question or question_text(r.messages) for r in scope.asked}),
            exchange=scope.exchange,
        )
        fact = Fact(
            outcome=outcome,
            reward="",
            requests=sorted(scope.requests),
            code=self._code(scope.trial),
            text=_text_of(scope.trial),
            exchanges=[
                Exchange(
                    asked=asked,
                    turns=turns,
                    opinion=scope.opinions.get(asked),
                    odds=scope.odds.get(asked),
                    supplied=scope.recorder.supplied(f"{asked.system}\0{asked.message}", scope.trial.example),
                )
                for asked, turns in scope.exchanges.items()
            ],
            is_text=isinstance(answer, str),
            had_more=bool(context or isinstance(output, Mapping) or calls_in(output)),
        )
        return fact, Trajectory(output=output, context=context)

    def _graded(
        self, trial: Trial, fact: Fact, trajectory: Trajectory, *, is_rehearsal: bool = False
    ) -> Fact:
        if fact.outcome.error is not None or isinstance(trial.example, Unlabelled):
            return fact
        scope = CallScope(self.gate, grading_key(trial.key, self.reward.name), is_rehearsal=is_rehearsal)
        changes: dict[str, Any]
        try:
            grade = self._grade(trajectory, trial.example, scope)
            status = "graded" if grade.readable else "unreadable"
            changes = {
                "status": status,
                "score": grade.score,
                "answer": grade.answer,
                "feedback": grade.feedback,
            }
        except CallFailedError as failure:
            changes = {"status": "failed", "score": 0.0, "feedback": "", "error": str(failure)}
        outcome = Outcome(**{**dict(fact.outcome), **changes, "grading": scope.spend})
        return fact.model_copy(update={"outcome": outcome, "reward": self.reward_digest})

    def _grade(self, trajectory: Trajectory, example: Example, scope: CallScope) -> Grade:
        whole = {"trajectory": trajectory} if self.reward.reads_trajectory else {}

        def metered() -> Grade:
            # A reward function may call a model of its own, which counts like a judge.
            var_child_runnable_config.set({"callbacks": [Meter(scope)]})
            with scope.entered():
                return self.reward.grade(_to_grade(trajectory.output, example), example, **whole)

        try:
            grade = contextvars.copy_context().run(metered)
        except (BudgetExceededError, RunStoppedError, CallFailedError, SeenEnough):
            raise
        except Exception as error:
            if classify(error) is not Fault.FATAL:
                _raise_any_fault(scope)
            cause = error if isinstance(error, RewardError) else describe(error)
            raise RewardError(f"The reward failed on example {example.label}: {cause}") from error
        if scope.errors or scope.lacks_reply or scope.met_live_step:
            # The reward swallowed it, and its score stands on no reply.
            raise scope.errors[0] if scope.errors else SeenEnough
        _raise_any_fault(scope)
        if not 0 <= grade.score <= 1:
            raise RewardError(
                f"The reward gave {grade.score} on example {example.label}; it must be from 0 to 1."
            )
        return grade


def grading_key(trial_key: str, reward_name: str) -> str:
    """Under which a judge's calls are journaled."""
    return f"{trial_key}/{digest(reward_name)}"


def _priced(fact: Fact, now: Spend) -> Fact:
    spend = fact.outcome.spend.model_copy(update={"dollars": now.dollars, "listed_calls": now.listed_calls})
    return fact.model_copy(update={"outcome": fact.outcome.model_copy(update={"spend": spend})})


def _raise_any_fault(scope: CallScope) -> None:
    """Of a model that a reward function holds itself."""
    if scope.is_unanswered and (error := scope.model_error):
        raise CallFailedError(describe(error)) if classify(error) is Fault.REJECTED else error


def _to_grade(output: Any, example: Example) -> Any:
    return answer_of(output, example) if example.tool_calls is None else output


def _recorded(output: Any, example: Example) -> str:
    if example.tool_calls is not None and output is not None:
        text, said = graded_text(output, example), final_answer(output)
        return f"{text}\n{said}" if isinstance(said, str) and not text.endswith(said) else text
    is_dumped = isinstance(output, BaseModel) and isinstance(example.answer, str)
    return output.model_dump_json() if is_dumped else graded_text(output, example)


def _text_of(trial: Trial) -> str:
    return digest([trial.program.text, trial.program.inputs(trial.example), trial.edit])


def _is_alike(one: Fact, other: Fact) -> bool:
    first, second = ((fact.outcome.output, fact.outcome.error is None) for fact in (one, other))
    return first == second
