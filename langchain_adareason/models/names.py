"""Chat models by name, for the command line and Studio."""

import os
from functools import cache
from typing import Any

from langchain_core.language_models import BaseChatModel

from langchain_adareason.errors import UsageError
from langchain_adareason.models.faults import describe
from langchain_adareason.models.local import LocalChatModel
from langchain_adareason.models.structure import AnyRunnable


def load_model(name: str, *, max_tokens: int | None = None) -> BaseChatModel:
    """`local`, `local:NAME`, or anything that `init_chat_model` takes, such as `openai:gpt-4o-mini`."""
    provider, _, model = name.partition(":")
    kwargs: dict[str, Any] = (
        {"num_predict" if provider == "ollama" else "max_tokens": max_tokens} if max_tokens else {}
    )
    if provider == "local":
        return LocalChatModel(model=model, **kwargs) if model else LocalChatModel(**kwargs)
    if os.environ.get("OPENAI_BASE_URL") and (provider == "openai" or not model):
        # A compatible server has its own model names, and may need no key.
        name = f"openai:{model or name}"
        kwargs["api_key"] = os.environ.get("OPENAI_API_KEY") or "none"
    from langchain.chat_models import init_chat_model

    try:
        loaded: BaseChatModel = init_chat_model(name, **kwargs)
    except Exception as error:
        hint = "" if model else " Name it as local:NAME or PROVIDER:NAME."
        raise UsageError(f"Cannot set up the model {name!r}.{hint} {describe(error)}") from error
    return loaded


cached_model = cache(load_model)
"""Graphs use this, since their every step asks for its model again."""


def named_model(given: AnyRunnable | str) -> AnyRunnable:
    """A graph takes a model or its name."""
    return cached_model(given) if isinstance(given, str) else given


def default_model_name() -> str:
    """The model that `ADAREASON_MODEL` names, or else the local one, which needs no key."""
    return os.environ.get("ADAREASON_MODEL") or "local"
