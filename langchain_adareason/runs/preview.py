"""Seeing what a program would ask, before a run spends anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from statistics import fmean
from typing import Self

from langchain_adareason.errors import BudgetExceededError, UsageError
from langchain_adareason.models.length import approximate_tokens
from langchain_adareason.models.request import Request
from langchain_adareason.prompting.wording import tools_in
from langchain_adareason.runs.session import dry_session
from langchain_adareason.runs.task import Task

_SAMPLE = 8


@dataclass(frozen=True, slots=True)
class Preview:
    """Of the program's first request."""

    input_tokens: float
    """Estimated from the length of the messages and schemas."""
    calls_ahead: bool = False
    """The program calls another model first, so that the question had to stand for the request."""

    @classmethod
    def of(cls, task: Task, count: int = _SAMPLE) -> Self:
        """From the first `count` examples. Raises for a broken program, or tools that may not be run."""
        task.tools.check([task.program.parts])
        examples = task.examples[:count]
        try:
            requests = dry_session(task).first_requests(examples, may_skip=True)
            _check_tool_names(task, {name for each in requests.values() for name in tools_in(each.schemas)})
            return cls.seen(list(requests.values()))
        except BudgetExceededError:
            tokens = fmean(approximate_tokens(example.conversation) for example in examples)
            return cls(tokens, calls_ahead=True)

    @classmethod
    def seen(cls, requests: Sequence[Request]) -> Self:
        return cls(fmean(approximate_tokens(r.messages) + text_tokens(r.schemas) for r in requests))


def _check_tool_names(task: Task, offered: set[str]) -> None:
    """A later request may offer more tools, so only what looks like a slip for an unused one is refused."""
    wanted = {call["name"] for example in task.examples for call in example.tool_calls or ()}
    for name in sorted(wanted - offered - {*task.program.parts.tools_run, *task.tools.results}):
        if close := get_close_matches(name, offered - wanted, n=1):
            raise UsageError(
                f"The examples call {name!r}, and the program's tools are {', '.join(sorted(offered))}. "
                f"Did you mean {close[0]!r}?"
            )


def text_tokens(text: str) -> float:
    """At the rate that LangChain's own estimate assumes."""
    return len(text) / 4
