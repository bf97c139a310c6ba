"""The errors that this library raises on purpose. Each message names its cause."""

import re
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from functools import wraps
from typing import Any, TypeVar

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

_Class = TypeVar("_Class", bound=type[Any])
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
    """Raise for a keyword that the `TypedDict` `known` lacks."""
    if unknown := sorted(options.keys() - known.__optional_keys__):
        names = sorted(known.__optional_keys__)
        raise _unknown_keyword(unknown[0], names, f"The options are {', '.join(names)}.")


def takes_keywords(usage: str) -> Callable[[_Class], _Class]:
    """For a class whose arguments go by name: a call of another shape is answered with its `usage`.

    A decorator, since an `__init__` in the class would hide its fields from type checkers.
    """

    def decorate(cls: _Class) -> _Class:
        init = cls.__init__

        @wraps(init)  # This also tells pydantic that it may still validate without calling it.
        def checked(self: Any, /, *args: Any, **fields: Any) -> None:
            if args:
                raise UsageError(f"{cls.__name__} takes its arguments by name, as in {usage}.")
            try:
                init(self, **fields)
            except ValidationError as error:
                if mistake := _mistake_in_call(error, type(self).model_fields, usage):
                    raise mistake from None
                raise

        cls.__init__ = checked
        return cls

    return decorate


def _mistake_in_call(error: ValidationError, names: Collection[str], usage: str) -> UsageError | None:
    """None for a bad value, of which pydantic's own message says enough."""
    for problem in error.errors():
        if isinstance(own := problem.get("ctx", {}).get("error"), UsageError):
            return own
        match problem["type"], problem["loc"]:
            case "extra_forbidden", [str(name)]:
                return _unknown_keyword(name, names, f"Write it as in {usage}.")
            case "missing", [name]:
                return UsageError(f"{error.title} needs `{name}`, as in {usage}.")
    return None


def _unknown_keyword(name: str, known: Collection[str], otherwise: str) -> UsageError:
    close = get_close_matches(name, known, n=1, cutoff=0.8)
    cure = f"Did you mean `{close[0]}`?" if close else otherwise
    return UsageError(f"Unexpected keyword argument {name!r}. {cure}")
