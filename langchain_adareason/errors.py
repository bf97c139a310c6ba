"""The errors that this library raises on purpose. Each message names its cause."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

__all__ = [
    "AdaReasonError",
    "BudgetExceededError",
    "CallFailedError",
    "RewardError",
    "RunInterrupted",
    "RunStoppedError",
    "UsageError",
]


class AdaReasonError(Exception):
    """Base class of every error below."""


class UsageError(AdaReasonError, ValueError):
    """A mistake in what the caller gave: arguments, examples or a file."""


class RewardError(AdaReasonError):
    """A reward could not score an example. The replies so far are in the journal."""


class RunStoppedError(AdaReasonError):
    """A run cannot go on now. Nothing that was paid for is lost, and it can be resumed."""

    best: Any = None
    """The best policy or prompts so far, if there are any."""


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C ended a run, which can be resumed."""

    best: Any = None
    """The best policy or prompts so far, if there are any."""


class BudgetExceededError(AdaReasonError):
    """The next model call would pass a cap of the `Budget`."""


class CallFailedError(AdaReasonError):
    """A provider rejected one request for good, say for its length. Other requests can go on."""


def first_problem(error: Exception) -> str:
    """The error's message or, of pydantic's many objections, the first."""
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return (f"{place}: " if place else "") + problem["msg"].removeprefix("Value error, ")


def check_keywords(options: Mapping[str, Any], known: Any) -> None:
    """Raise as Python does for a keyword that the `TypedDict` `known` lacks."""
    if unknown := sorted(options.keys() - known.__optional_keys__):
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}.")
