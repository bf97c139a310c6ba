"""What can be known about a model without calling it."""

import re
from collections.abc import Mapping
from typing import Any

from langchain_adareason.models.leaf import SETTINGS_KEY, Leaf, Settings
from langchain_adareason.models.structure import (
    AnyRunnable,
    bare_model,
    bound_kwargs,
    client_of,
    configured,
    model_name,
)
from langchain_adareason.models.wrapper import ChatModelWrapper


def innermost(model: AnyRunnable) -> AnyRunnable:
    """The user's own (bound) model, below any wrappers of this library."""
    bare = bare_model(model)
    return innermost(bare.model) if isinstance(bare, ChatModelWrapper) else model


def not_applied(model: AnyRunnable, settings: Mapping[str, Any]) -> dict[str, str]:
    """The settings that `model` is known to refuse, with the reasons. Makes no call."""
    inner = innermost(model)
    return (
        Leaf(bare_model(inner)).prepare({**bound_kwargs(inner), SETTINGS_KEY: Settings(settings)}).not_applied
    )


def offers_logprobs(model: AnyRunnable) -> bool:
    """Whether its client knows of log-probabilities. Its server may still refuse them."""
    client = client_of(model)
    return hasattr(client, "top_logprobs") or getattr(client, "gives_logprobs", False)


def effort_levels(model: AnyRunnable) -> list[str]:
    """The values of `reasoning_effort` that it offers a choice of, the least first."""
    bare = bare_model(configured(model))
    levels = (getattr(bare, "profile", None) or {}).get("reasoning_effort_levels")
    # These OpenAI models have no profile.
    if not levels and re.match(r"(openai/)?(o3|o4|gpt-5|gpt-oss)(?!.*(chat|pro|research))", model_name(bare)):
        levels = ["low", "medium", "high"]
    offered = [level for level in ("none", "low", "medium", "high") if level in (levels or ())]
    return offered if len(offered) > 1 else []


def reply_limit(model: AnyRunnable) -> int:
    """The most tokens that a reply may have, or 0 where none is set."""
    identity = model_identity(model)
    return max(0, identity.get("max_tokens") or identity.get("num_predict") or 0)


def model_label(model: AnyRunnable) -> str:
    """The model's class and name, such as `ChatOpenAI:gpt-4o-mini`."""
    bare = bare_model(configured(model))
    if isinstance(bare, ChatModelWrapper):
        return f"{type(bare).__name__}({model_label(bare.model)})"
    name = model_name(bare)
    return f"{type(bare).__name__}:{name}" if name else type(bare).__name__


def model_identity(model: AnyRunnable) -> dict[str, Any]:
    """What must stay the same for a run to be resumed. It holds no key and no address."""
    model = configured(model)
    bare = bare_model(model)
    names = ("temperature", "top_p", "max_tokens", "num_predict", "reasoning_effort", "reasoning", "thinking")
    arguments = {name: bound_kwargs(model).get(name, getattr(bare, name, None)) for name in names}
    identity = {"name": model_label(model), **{k: v for k, v in arguments.items() if v is not None}}
    if isinstance(bare, ChatModelWrapper):
        identity |= {"wraps": model_identity(bare.model), **bare._identifying_params}  # noqa: SLF001
    return identity
