"""Whose doing an error in a trial is: the model's, a tool's, the provider's or the program's."""

from typing import Literal

from langchain_core.messages import AIMessage
from langchain_core.tools import ToolException

from langchain_adareason.errors import (
    AdaReasonError,
    CallFailedError,
    RunStoppedError,
    UsageError,
)
from langchain_adareason.models.complaint import Complaint
from langchain_adareason.models.faults import Fault, classify, describe
from langchain_adareason.models.scope import CallScope
from langchain_adareason.runs.program import TrialScope
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.calls import grade_calls

_BAD_ARGUMENTS = ValueError | LookupError | TypeError | ArithmeticError | ToolException
_BAD_ARGUMENT_STATUSES = {400, 404, 422}


def raise_any_refusal(scope: CallScope) -> None:
    """Raise what the run refused, which the program may have swallowed."""
    if refusal := next((error for error in scope.errors if isinstance(error, UsageError)), None):
        raise refusal


def status_after(error: Exception | None, scope: TrialScope) -> Literal["unreadable", "failed"] | None:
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
    raise program_error(scope.trial.example, error) from error


def is_bad_call(error: Exception | None, scope: TrialScope) -> bool:
    """Whether a failure is the doing of the model's own tool call, and so a wrong answer."""
    if scope.errors:
        # Groq rejects a call that does not fit its schema, and any provider a history with a malformed one.
        is_malformed = any(reply.invalid_tool_calls for reply in scope.replies)
        return is_malformed or "tool_use_failed" in Complaint.of(scope.errors[0]).codes
    if error is None or error is not scope.tool_error or not (calls := scope.guard.failed_calls):
        return False
    example, made = scope.trial.example, AIMessage("", tool_calls=[{**calls[-1], "id": None}])
    if example.tool_calls is not None:
        alone = (example.model_copy(update={"tool_calls": [wanted]}) for wanted in example.tool_calls)
        return not any(grade_calls(made, each).score for each in alone)
    return isinstance(error, _BAD_ARGUMENTS) or Complaint.of(error).status in _BAD_ARGUMENT_STATUSES


def program_error(example: Example, error: BaseException) -> RunStoppedError:
    """For a program that broke before its model replied."""
    return RunStoppedError(
        f"The program failed on example {example.label} before any reply: {describe(error)}. "
        "If it takes its input in another shape, pass inputs=lambda example: ..."
    )
