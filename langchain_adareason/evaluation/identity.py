"""Telling whether a program is the one that a run was started with."""

import contextlib
import inspect
import re
from collections.abc import Iterable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import Runnable, RunnableParallel, RunnableSequence
from langgraph.pregel import Pregel

from langchain_adareason.digest import digest
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.structure import AnyRunnable, bare_model


def program_identity(program: AnyRunnable, name: str = "program") -> dict[str, str]:
    """Fingerprints of its steps, and of the models and prompts in them, for `Journal.claim`."""
    return {name: digest(_steps(program)), f"model or prompt in the {name}": digest(_held_parts(program))}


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


def _held_parts(program: AnyRunnable) -> list[Any]:
    """The identity of each model, template and system message that `program` reaches through closures."""
    found: list[Any] = []
    visited: dict[int, Any] = {}
    waiting: list[Any] = [program]
    while waiting:
        if id(part := waiting.pop()) in visited:
            continue
        visited[id(part)] = part
        if isinstance(part, SystemMessage):
            # Digits are masked, so that a system prompt may hold today's time.
            found.append(re.sub(r"\d+", "", part.text))
        elif isinstance(bare_model(part), BaseChatModel | BasePromptTemplate):
            found.append(_steps(part))
        else:
            waiting += _inside(bare_model(part))
    return found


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
