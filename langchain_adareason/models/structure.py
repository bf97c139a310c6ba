"""Looking through `bind`, `with_retry` and `with_fallbacks` to the chat models inside."""

from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableParallel, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase

AnyRunnable = Runnable[Any, Any]


def map_models(runnable: AnyRunnable, change: Callable[[Any], AnyRunnable]) -> AnyRunnable:
    """A copy of `runnable` with `change` applied to each bare model in it."""
    if isinstance(runnable, RunnableWithFallbacks):
        first, *rest = (map_models(branch, change) for branch in runnable.runnables)
        return runnable.model_copy(update={"runnable": first, "fallbacks": rest})
    if isinstance(runnable, RunnableBindingBase):
        bound = map_models(runnable.bound, change)
        # What `change` binds, such as new tools, must win over what was bound before.
        newer = bound_kwargs(bound).keys() - bound_kwargs(runnable.bound).keys()
        kwargs = {name: value for name, value in runnable.kwargs.items() if name not in newer}
        return runnable.model_copy(update={"bound": bound, "kwargs": kwargs})
    return change(runnable)


def branches(runnable: AnyRunnable) -> list[AnyRunnable]:
    """The first choice and each fallback, with the bindings around them."""
    if isinstance(runnable, RunnableWithFallbacks):
        return [branch for option in runnable.runnables for branch in branches(option)]
    if isinstance(runnable, RunnableBindingBase):
        return [runnable.model_copy(update={"bound": branch}) for branch in branches(runnable.bound)]
    return [runnable]


def bare_model(runnable: AnyRunnable) -> Any:
    """The model that is tried first."""
    if isinstance(runnable, RunnableWithFallbacks):
        return bare_model(runnable.runnable)
    return bare_model(runnable.bound) if isinstance(runnable, RunnableBindingBase) else runnable


def bound_kwargs(runnable: AnyRunnable) -> dict[str, Any]:
    """The keyword arguments bound to the model that is tried first."""
    if isinstance(runnable, RunnableWithFallbacks):
        return bound_kwargs(runnable.runnable)
    if isinstance(runnable, RunnableBindingBase):
        return {**bound_kwargs(runnable.bound), **runnable.kwargs}
    return {}


def replace_model(chain: AnyRunnable, change: Callable[[AnyRunnable], AnyRunnable]) -> AnyRunnable:
    """A copy of a chain, as `with_structured_output` builds it, with its (bound) model changed."""
    if isinstance(bare_model(chain), BaseChatModel):
        return change(chain)
    if isinstance(chain, RunnableSequence):
        return RunnableSequence(*(replace_model(step, change) for step in chain.steps))
    if isinstance(chain, RunnableParallel):
        return RunnableParallel({name: replace_model(step, change) for name, step in chain.steps__.items()})
    return chain
