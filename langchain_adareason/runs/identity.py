"""Digests of what a program or a reward is made of, for what its requests cannot show."""

import contextlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import CodeType
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import Runnable, RunnableParallel, RunnableSequence
from langgraph.pregel import Pregel

from langchain_adareason.digest import digest
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.structure import AnyRunnable, bare_model, bound_kwargs
from langchain_adareason.tasks.rewards.base import Reward

_DEEPEST_VALUE = 6
_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), __file__.rpartition("runs")[0])


def outline(program: AnyRunnable) -> list[str]:
    """Digests of its steps, and of its models and prompts. Part of the journal's format."""
    return [
        digest(_steps(program)),
        digest([_masked(part) for part in _reach(program, _inside) if _is_leaf(part)]),
    ]


def code_digest(program: AnyRunnable) -> str:
    """Changes with any template, bound setting or function of the user's that the program reaches."""
    return digest(
        sorted({digest(_described(part)) for part in _reach(program, _held) if type(part) is not str})
    )


def text_digest(program: AnyRunnable) -> str:
    """Changes with any text that the user's functions in the program hold."""
    return digest(sorted({part for part in _reach(program, _held) if type(part) is str}))


def value_digest(value: Any, depth: int = _DEEPEST_VALUE) -> str:
    """Changes with a function's code, and with the data that it or an object holds."""
    if isinstance(value, Runnable):
        return code_digest(value)
    parts: Any = ()
    if isinstance(value, Mapping):
        parts = list(value.items())
    elif isinstance(value, list | tuple | set | frozenset):
        parts = list(value)
    elif inspect.isroutine(value) or isinstance(value, partial):
        parts = captured(value)
    elif hasattr(value, "__dict__") and not (inspect.ismodule(value) or inspect.isclass(value)):
        grade = getattr(type(value), "grade", None)
        # A built-in reward's method may gain an argument, and its stored grades still hold.
        parts = [*vars(value).values(), type(value).__call__, grade if is_users(grade) else Reward.grade]
    else:
        return digest(_without_addresses(value))
    inner = [value_digest(part, depth - 1) for part in parts] if depth else []
    return digest(
        [_described(value), sorted(inner) if isinstance(value, set | frozenset | Mapping) else inner]
    )


def _reach(root: Any, inside: Callable[[Any], Iterable[Any]]) -> Iterator[Any]:
    visited: dict[int, Any] = {}
    waiting = [root]
    while waiting:
        if id(part := waiting.pop()) not in visited:
            visited[id(part)] = part
            yield part
            waiting += [] if _is_leaf(part) else inside(bare_model(part))


def _is_leaf(part: Any) -> bool:
    return isinstance(bare_model(part), SystemMessage | BaseChatModel | BasePromptTemplate)


def _steps(runnable: AnyRunnable) -> Any:
    step = bare_model(runnable)
    if isinstance(step, RunnableSequence | RunnableParallel):
        return [_steps(inner) for inner in _inside(step)]
    if isinstance(step, BaseChatModel):
        return model_identity(runnable)
    if isinstance(step, BasePromptTemplate):
        with contextlib.suppress(NotImplementedError, AttributeError, KeyError):
            return step.pretty_repr()  # type: ignore[attr-defined]
    return sorted(step.nodes) if isinstance(step, Pregel) else type(step).__name__


def _masked(leaf: Any) -> Any:
    return re.sub(r"\d+", "", leaf.text) if isinstance(leaf, SystemMessage) else _steps(leaf)


def _inside(part: Any) -> Iterable[Any]:
    if isinstance(part, RunnableSequence):
        return part.steps
    if isinstance(part, RunnableParallel):
        return part.steps__.values()
    if isinstance(part, Pregel):
        return [node.bound for node in part.nodes.values()]
    if isinstance(part, Runnable):
        return [getattr(part, "func", None) or getattr(part, "afunc", None)]
    if inspect.isfunction(part):
        with contextlib.suppress(ValueError):  # a variable that is not bound yet
            held = inspect.getclosurevars(part)
            named = {**{k: v for k, v in held.globals.items() if isinstance(v, Runnable)}, **held.nonlocals}
            return [named[name] for name in sorted(named)]
    return []


def _held(part: Any) -> Iterable[Any]:
    """Data in containers is passed over, since it is as often a log or a cache."""
    if inspect.isroutine(part) or isinstance(part, partial):
        return [held for held in captured(part) if is_users(part) or not isinstance(held, str)]
    if isinstance(part, Pregel):
        return _inside(part)
    if isinstance(part, Runnable | AgentMiddleware):
        part = vars(part)
    members = part.values() if isinstance(part, dict) else part if isinstance(part, list | tuple) else ()
    return [each for each in members if callable(each) or isinstance(each, Runnable | list | tuple | dict)]


def captured(function: Any) -> list[Any]:
    """What a function holds: its defaults, its closure and, if it is the user's, the globals that it names."""
    if isinstance(function, partial):
        return [function.func, *function.args, *function.keywords.values()]
    if inspect.ismethod(function):
        return [function.__func__, function.__self__]
    if not inspect.isfunction(function):
        return []
    held = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a variable that is not bound yet
            held.append(cell.cell_contents)
    names = (
        [name for code in codes(function.__code__) for name in code.co_names] if is_users(function) else []
    )
    return [*held, *(function.__globals__[name] for name in names if name in function.__globals__)]


def is_users_object(value: Any) -> bool:
    """Whether it has attributes, and a class of the user's own."""
    module = type(value).__module__
    file = getattr(sys.modules.get(module), "__file__", None)
    return hasattr(value, "__dict__") and (not file.startswith(_LIBRARIES) if file else module == "__main__")


def is_users(function: Any) -> bool:
    """False for a library's function."""
    return not inspect.isfunction(function) or not function.__code__.co_filename.startswith(_LIBRARIES)


def codes(code: CodeType) -> list[CodeType]:
    """With those of its inner functions."""
    return [
        code,
        *(each for inner in code.co_consts if isinstance(inner, CodeType) for each in codes(inner)),
    ]


def _described(part: Any) -> Any:
    if isinstance(bare_model(part), BaseChatModel):
        return [model_identity(part), bound_kwargs(part)]
    if _is_leaf(part):
        return part.content if isinstance(part, SystemMessage) else _without_addresses(part)
    if not (inspect.isfunction(part) and is_users(part)):
        return None
    return [[code.co_code, code.co_names, _constants(code)] for code in codes(part.__code__)]


def _constants(code: CodeType) -> list[Any]:
    plain = (each for each in code.co_consts if not isinstance(each, CodeType))
    # A set's order differs between processes.
    return [sorted(map(repr, each)) if isinstance(each, frozenset) else repr(each) for each in plain]


def _without_addresses(value: Any) -> str:
    return re.sub(r"0x[0-9a-f]+", "", repr(value))
