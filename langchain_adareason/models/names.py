"""Chat models by name, for the command line and Studio."""

from typing import Any

from langchain_core.language_models import BaseChatModel

from langchain_adareason.errors import UsageError
from langchain_adareason.models.faults import describe


def load_model(name: str, **kwargs: Any) -> BaseChatModel:
    """`local`, `local:NAME`, or anything that `init_chat_model` takes, such as `openai:gpt-4o-mini`."""
    provider, _, model = name.partition(":")
    if provider == "local":
        from langchain_adareason.models.local import LocalChatModel

        return LocalChatModel(model=model, **kwargs) if model else LocalChatModel(**kwargs)
    from langchain.chat_models import init_chat_model

    try:
        loaded: BaseChatModel = init_chat_model(name, **kwargs)
    except Exception as error:
        hint = "Name it as local:NAME or PROVIDER:NAME."
        raise UsageError(f"Cannot set up the model {name!r}. {hint} {describe(error)}") from error
    return loaded
