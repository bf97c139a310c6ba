"""The user's own function as a reward."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from statistics import fmean
from typing import Any, SupportsFloat

from pydantic import BaseModel

from langchain_adareason.digest import digest
from langchain_adareason.errors import RewardError, UsageError
from langchain_adareason.models.async_caller import wait_for
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.base import Grade, Reward, Trajectory

RewardFunction = Callable[[Any, Example], float | Grade | Awaitable[float | Grade | None] | None]
"""Takes the output and the example. Returns a score from 0 to 1, or None for an unreadable output."""


class FunctionReward(Reward):
    """Adapts a sync or async `RewardFunction`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._check(inspect.signature(function))

    @property
    def name(self) -> str:
        name = str(getattr(self._function, "__qualname__", type(self._function).__qualname__))
        if not name.endswith("<lambda>"):
            return name
        code = self._function.__code__
        return (
            f"lambda {digest([code.co_code, code.co_names, repr(code.co_consts).partition(' at 0x')[0]])[:8]}"
        )

    @property
    def reads_trajectory(self) -> bool:
        return "trajectory" in list(inspect.signature(self._function).parameters)[2:]

    def grade(self, output: Any, example: Example, trajectory: Trajectory | None = None) -> Grade:
        result = self._call(output, example, trajectory or Trajectory(output=output))
        return _as_grade(wait_for(result) if inspect.isawaitable(result) else result)

    def _check(self, signature: inspect.Signature) -> None:
        try:
            signature.bind("output", "example", **({"trajectory": None} if self.reads_trajectory else {}))
        except TypeError:
            raise UsageError(
                "A reward function takes two arguments: (output, example), and may name `trajectory`."
            ) from None

    def _call(self, output: Any, example: Example, trajectory: Trajectory) -> Any:
        return self._function(
            output, example, **({"trajectory": trajectory} if self.reads_trajectory else {})
        )


def _as_grade(result: Any) -> Grade:
    """Make a grade of a number, or of one or several LangSmith results with a score and a comment."""
    if result is None:
        return Grade(score=0.0, readable=False)
    if isinstance(result, Grade):
        return result
    if isinstance(result, BaseModel):
        result = dict(result)
    if isinstance(result, list) and result:
        grades = list(map(_as_grade, result))
        feedback = "\n".join(grade.feedback for grade in grades if grade.feedback)
        return Grade(score=fmean(grade.score for grade in grades), feedback=feedback)
    if not isinstance(result, Mapping):
        return Grade(score=float(result))
    if "results" in result:
        return _as_grade(result["results"])
    score = result.get("value") if result.get("score") is None else result["score"]
    if not isinstance(score, SupportsFloat):
        raise RewardError(f"The result {result!r:.200} has no number or boolean as its score.")
    return Grade(score=float(score), feedback=str(result.get("comment") or ""))
