"""Looking through `bind`, `with_retry` and `with_fallbacks` to the chat models inside."""

from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import (
    Runnable,
    RunnableConfig,
    RunnableParallel,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable

from langchain_adareason.models.prices import PricedModel
from langchain_adareason.models.refusals import refusals_of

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
    if isinstance(chain, RunnableWithFallbacks):
        return map_models(chain, lambda branch: replace_model(branch, change))
    return chain


def is_configurable(model: Any) -> bool:
    """Whether a call's config chooses the model, as after `init_chat_model(configurable_fields=...)`."""
    return isinstance(model, DynamicRunnable) or type(model).__name__ == "_ConfigurableModel"


def configured(runnable: AnyRunnable, config: RunnableConfig | None = None) -> AnyRunnable:
    """A copy with each configurable model replaced by the one that `config` chooses, if it chooses one."""

    def choose(model: Any) -> Any:
        if not is_configurable(model):
            return model
        if isinstance(model, DynamicRunnable):
            defaults, chosen = model.default, model.prepare(config)[0]
        elif "model" in (defaults := model._default_config) or "model" in model._model_params(config):  # noqa: SLF001
            chosen = model._model(config)  # noqa: SLF001
        else:
            return model
        # It is built anew for each call, so its refusals cannot be kept by its identity.
        bare = bare_model(chosen)
        refusals_of(bare, recipe=(hash(repr(defaults)), type(bare).__name__, model_name(bare)))
        return chosen

    return map_models(runnable, choose)


def model_name(model: Any) -> str:
    """A bare model's name as its client reports it, or nothing."""
    params = model._get_ls_params() if isinstance(model, BaseChatModel) else {}  # noqa: SLF001
    return params.get("ls_model_name") or ""


def client_of(runnable: AnyRunnable) -> Any:
    """The provider's client that is tried first, also below this library's wrappers."""
    model = bare_model(configured(runnable))
    inner = vars(model).get("model")
    return client_of(inner) if isinstance(inner, Runnable) else model


def priced_model(runnable: AnyRunnable) -> PricedModel:
    """What its client says of the model that is tried first."""
    client = client_of(runnable)
    if not isinstance(client, BaseChatModel):
        return PricedModel()
    return PricedModel.of_client(
        client._get_ls_params(),  # noqa: SLF001
        getattr(client, "openai_api_base", None),
        reasons=bool((client.profile or {}).get("reasoning_output")),
    )


def own_arguments(runnable: AnyRunnable) -> dict[str, Any]:
    """What a model adds to every request by itself, such as its name and the stop words of its constructor."""
    model = bare_model(configured(runnable))
    stated = {**getattr(model, "_identifying_params", {}), "class": type(model).__name__}
    return stated | (model._get_ls_params() if isinstance(model, BaseChatModel) else {})  # noqa: SLF001
