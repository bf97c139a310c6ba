"""What can be seen of a program without running it."""

import dis
import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Self, TypeVar

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.prompts import BasePromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel

from langchain_adareason.models.introspect import innermost
from langchain_adareason.models.structure import bound_kwargs
from langchain_adareason.runs.identity import captured, codes, is_users, is_users_object

_T = TypeVar("_T")
_RUNNING = {"invoke", "ainvoke", "run", "arun", "batch", "abatch", "stream", "astream", "func", "coroutine"}
_PLAIN_THREADS = {"ThreadPoolExecutor", "Thread", "ThreadPool", "run_in_executor"}
_LEAVES = (BaseChatModel, BasePromptTemplate, BaseRetriever, BaseCheckpointSaver, BaseTool)


@dataclass(frozen=True)
class Parts:
    """The steps of a program, and what its functions hold. A tool's own parts are left out."""

    held: list[Any]
    tools_run: frozenset[str]
    """The tools that it is seen to run, unlike those that it may only offer to a model."""

    @classmethod
    def of(cls, program: Any) -> Self:
        visited: dict[tuple[int, bool], Any] = {}
        waiting: list[tuple[Any, bool]] = [(program, True)]
        while waiting:
            part, is_run = waiting.pop()
            if not isinstance(part, str | int | float | None) and (id(part), is_run) not in visited:
                visited[id(part), is_run] = part
                waiting += _inside(part, is_run=is_run)
        run = (part.name for (_, is_run), part in visited.items() if is_run and isinstance(part, BaseTool))
        return cls(list(visited.values()), frozenset(run))

    def of_type(self, kind: type[_T]) -> list[_T]:
        return [part for part in self.held if isinstance(part, kind)]

    @property
    def has_own_code(self) -> bool:
        """Whether it has functions of the user's, which may do more than can be seen."""
        return any(inspect.isfunction(part) and is_users(part) for part in self.held)

    @property
    def has_tools_in_plain_threads(self) -> bool:
        """Whether a function of the user's holds a tool, starts plain threads, and has no `config` for them."""
        for part in self.held:
            if inspect.isfunction(part) and is_users(part):
                names = {name for code in codes(part.__code__) for name in code.co_names + code.co_varnames}
                if names & _PLAIN_THREADS and "config" not in names and Parts.of(part).of_type(BaseTool):  # type: ignore[type-abstract]
                    return True
        return False

    @property
    def offers_tools(self) -> bool:
        return any(
            isinstance(part, Runnable) and bound_kwargs(innermost(part)).get("tools") for part in self.held
        )


def _inside(part: Any, *, is_run: bool) -> Iterator[tuple[Any, bool]]:
    """What `part` holds, and whether a tool there would be run."""
    if isinstance(part, _LEAVES) or inspect.ismodule(part) or inspect.isclass(part):
        return
    if isinstance(part, Pregel):
        yield part.checkpointer, False
        yield from ((node.bound, True) for node in part.nodes.values())
        branches = getattr(getattr(part, "builder", None), "branches", {})
        yield from ((branch.path, True) for each in branches.values() for branch in each.values())
    elif inspect.isroutine(part) or isinstance(part, partial):
        yield from ((held, False) for held in captured(part))
        yield from ((held, True) for held in _run_by(part))
    elif isinstance(part, dict | list | tuple):
        yield from ((each, is_run) for each in (part.values() if isinstance(part, dict) else part))
    elif isinstance(part, Runnable | AgentMiddleware) or is_users_object(part):
        # The keyword arguments of a bound model only offer their tools.
        is_step = isinstance(part, Runnable)
        yield from ((each, is_step and name != "kwargs") for name, each in vars(part).items())
        if is_users_object(part):
            yield from ((each, False) for each in vars(type(part)).values() if inspect.isfunction(each))


def _run_by(function: Any) -> Iterator[Any]:
    """What a function of the user's invokes by name, and any tools that it looks up by theirs."""
    if inspect.ismethod(function) and function.__name__ in _RUNNING:
        yield function.__self__
    if not (inspect.isfunction(function) and is_users(function)):
        return
    closure = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that is not bound yet
            closure[name] = cell.cell_contents
    scopes = {"LOAD_GLOBAL": function.__globals__, "LOAD_DEREF": closure}
    for code in codes(function.__code__):
        for step, following in pairwise(dis.get_instructions(code)):
            held = scopes[step.opname].get(step.argval) if step.opname in scopes else None
            if following.opname in {"LOAD_ATTR", "LOAD_METHOD"} and following.argval in _RUNNING:
                yield held
            elif isinstance(held, dict) and "bind_tools" not in code.co_names:
                yield [
                    each for name, each in held.items() if isinstance(each, BaseTool) and each.name == name
                ]
