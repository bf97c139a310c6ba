"""The user's own function as a reward."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.models.async_caller import wait_for
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.base import Grade, Reward

RewardFunction = Callable[[Any, Example], float | Grade | Awaitable[float | Grade | None] | None]
"""Takes the output and the example. Returns a score from 0 to 1, or None for an unreadable output."""


class FunctionReward(Reward):
    """Adapts a sync or async `RewardFunction`."""

    def __init__(self, function: RewardFunction) -> None:
        try:
            inspect.signature(function).bind("output", "example")
        except TypeError:
            raise UsageError("A reward function takes two arguments: (output, example).") from None
        self._function = function

    @property
    def name(self) -> str:
        name = str(getattr(self._function, "__qualname__", type(self._function).__qualname__))
        if not name.endswith("<lambda>"):
            return name
        code = self._function.__code__
        return (
            f"lambda {digest([code.co_code, code.co_names, repr(code.co_consts).partition(' at 0x')[0]])[:8]}"
        )

    def grade(self, output: Any, example: Example) -> Grade:
        result = self._function(output, example)
        score = wait_for(result) if inspect.isawaitable(result) else result
        if score is None:
            return Grade(score=0.0, readable=False)
        return score if isinstance(score, Grade) else Grade(score=float(score))
