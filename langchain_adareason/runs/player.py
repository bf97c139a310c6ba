"""Playing one trial: running its program and grading the output, or finding that this was done before."""

import contextvars
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import ToolException
from pydantic import BaseModel

from langchain_adareason.digest import digest
from langchain_adareason.errors import (
    AdaReasonError,
    BudgetExceededError,
    CallFailedError,
    RewardError,
    RunStoppedError,
    UsageError,
)
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.complaint import Complaint
from langchain_adareason.models.faults import Fault, classify, describe
from langchain_adareason.models.gate import Gate
from langchain_adareason.models.messages import question_text
from langchain_adareason.models.meter import Meter
from langchain_adareason.models.prices import Tokens
from langchain_adareason.models.request import Request
from langchain_adareason.models.scope import CallScope, SeenEnough
from langchain_adareason.runs.inputs import answer_of
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.program import Exchange, Trial, TrialScope
from langchain_adareason.runs.tools.rules import ToolRules
from langchain_adareason.tasks.example import Example, Unlabelled, calls_text
from langchain_adareason.tasks.rewards.base import Grade, Reward
from langchain_adareason.tasks.rewards.calls import calls_in, final_answer
from langchain_adareason.tasks.rewards.output import graded_text

_BAD_ARGUMENTS = ValueError | LookupError | TypeError | ArithmeticError | ToolException
_BAD_ARGUMENT_STATUSES = {400, 404, 422}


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
            fact, output = self._run(TrialScope(self.gate, trial.key, trial=trial, tools=self.tools))
            return self._graded(trial, fact, output)
        fact, output = found
        outcome, is_graded = fact.outcome, self._is_graded(fact)
        self.gate.charge(
            f"{trial.key}/reused", outcome.spend + outcome.grading if is_graded else outcome.spend
        )
        return fact if is_graded else self._graded(trial, fact, output)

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
                raise _program_error(trial.example, error) from error
        _raise_any_refusal(scope)
        return next(iter(scope.asked), None)

    def _code(self, trial: Trial) -> str:
        return trial.program.code + self.tools.digest

    def _is_graded(self, fact: Fact) -> bool:
        return fact.reward in {self.reward_digest, self.reward.name} or fact.outcome.error is not None

    def _rehearse(self, trial: Trial, known: Sequence[Fact]) -> tuple[Fact, Any] | None:
        """The fact that the program still bears out when it is run on known replies, and its output."""
        scope = TrialScope(self.gate, trial.key, is_rehearsal=True, trial=trial, tools=self.tools)
        # A program that was seen to call no model may call one unseen, so it is not run again.
        if any(fact.outcome.spend.calls for fact in known) or (known and trial.reply is not None):
            try:
                now, output = self._run(scope)
            except SeenEnough:
                if scope.lacks_reply:
                    # Only a trial that ended on a rejected request has one without a reply.
                    known = [f for f in known if f.outcome.error and f.requests == sorted(scope.requests)]
            else:
                same = (
                    fact for fact in known if fact.requests in (None, now.requests) and _is_alike(fact, now)
                )
                return next(((_priced(fact, now.outcome.spend), output) for fact in same), None)
        for fact in known:
            sent = set(fact.requests or ())
            is_vouched_for = (scope.requests == sent and bool(sent)) or fact.text == _text_of(trial)
            is_same = scope.requests <= sent and fact.code == self._code(trial) and is_vouched_for
            if (is_same or fact.requests is None) and (fact.is_text or self._is_graded(fact)):
                return _priced(fact, self._by_totals(fact.outcome.spend)), fact.outcome.output
        return None

    def _by_totals(self, spend: Spend) -> Spend:
        """At today's prices, where all of a trial's calls have the same."""
        budget = self.gate.budget
        if not (budget and budget.prices) or budget.prices_by_model:
            return spend
        tokens = Tokens(
            spend.input_tokens, spend.output_tokens, spend.cached_tokens, reasoning=spend.reasoning_tokens
        )
        return Spend(dollars=budget.prices.of(tokens))

    def _run(self, scope: TrialScope) -> tuple[Fact, Any]:
        """What happened, not yet graded, and the output."""
        started = time.perf_counter()
        example, output, error = scope.trial.example, None, None
        try:
            output = scope.run()
            output = answer_of(output, example) if example.tool_calls is None else output
        except Exception as raised:  # noqa: BLE001
            error = raised
        _raise_any_refusal(scope)
        if scope.lacks_reply or scope.met_live_step:
            raise SeenEnough
        if scope.is_unanswered:
            # What the program made of a provider's failure is no answer of the model's, and may quote a key.
            output, error = None, scope.model_error
        trouble = _status_after(error, scope)
        cause = describe(error or scope.errors[0]) if trouble else None
        recorded = "" if scope.errors else _recorded(output, example)
        if is_bad_call := trouble == "failed" and _is_bad_call(error, scope):
            recorded = calls_text(calls_in(scope.replies) or scope.guard.failed_calls)
        outcome = Outcome(
            status="graded" if is_bad_call else trouble or "graded",
            output=recorded,
            feedback=f"The call could not be carried out. {cause}" if is_bad_call else "",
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
                Exchange(asked=asked, turns=turns, opinion=scope.opinions.get(asked))
                for asked, turns in scope.exchanges.items()
            ],
            is_text=isinstance(output, str),
        )
        return fact, output

    def _graded(self, trial: Trial, fact: Fact, output: Any, *, is_rehearsal: bool = False) -> Fact:
        if fact.outcome.error is not None or isinstance(trial.example, Unlabelled):
            return fact
        scope = CallScope(self.gate, grading_key(trial.key, self.reward.name), is_rehearsal=is_rehearsal)
        changes: dict[str, Any]
        try:
            grade = self._grade(output, trial.example, scope)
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

    def _grade(self, output: Any, example: Example, scope: CallScope) -> Grade:
        def metered() -> Grade:
            # A reward function may call a model of its own, which counts like a judge.
            var_child_runnable_config.set({"callbacks": [Meter(scope)]})
            with scope.entered():
                return self.reward.grade(output, example)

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


def _raise_any_refusal(scope: CallScope) -> None:
    """Which the program may have swallowed."""
    if refusal := next((error for error in scope.errors if isinstance(error, UsageError)), None):
        raise refusal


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


def _status_after(error: Exception | None, scope: TrialScope) -> Literal["unreadable", "failed"] | None:
    """What a program's error means for its trial. Raises where it means more than that."""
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
    is_models_fault = error is scope.model_error and fault is Fault.FATAL
    if fault is Fault.TRANSIENT or isinstance(error, AdaReasonError) or is_models_fault:
        raise error
    if error is scope.tool_error and scope.spend.calls:
        return "failed"
    # After a reply, an error is most likely the user's parser choking on it.
    if scope.spend.calls or scope.exchange or fault is Fault.UNPARSABLE:
        return "unreadable"
    raise _program_error(scope.trial.example, error) from error


def _is_bad_call(error: Exception | None, scope: TrialScope) -> bool:
    """Whether a failure is the doing of the model's own tool call, and so a wrong answer."""
    if scope.errors:
        # Groq rejects a call that does not fit its schema, and any provider a history with a malformed one.
        is_malformed = any(reply.invalid_tool_calls for reply in scope.replies)
        return is_malformed or "tool_use_failed" in Complaint.of(scope.errors[0]).codes
    if error is None or error is not scope.tool_error or not (calls := scope.guard.failed_calls):
        return False
    if (wanted := scope.trial.example.tool_calls) is not None:
        return calls[-1] not in wanted
    return isinstance(error, _BAD_ARGUMENTS) or Complaint.of(error).status in _BAD_ARGUMENT_STATUSES


def _program_error(example: Example, error: BaseException) -> RunStoppedError:
    return RunStoppedError(
        f"The program failed on example {example.label} before any reply: {describe(error)}. "
        "If it takes its input in another shape, pass inputs=lambda example: ..."
    )
