"""The errors that this library raises on purpose. Each message names its cause."""

import re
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

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Text from a reply or a file, without what would steer a terminal or fail to be written to it."""
    return _UNPRINTABLE.sub("?", text)


class AdaReasonError(Exception):
    """Base class of every error below."""

    def __str__(self) -> str:
        return printable(super().__str__())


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


def needs_full_install(what: str) -> UsageError:
    """For what the serving install cannot do."""
    return UsageError(
        f"{what} needs the full install of langchain-adareason, and this one can only serve. "
        "Run `pip install .` at the root of its repository, in place of `pip install ./packaging/serving`."
    )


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
