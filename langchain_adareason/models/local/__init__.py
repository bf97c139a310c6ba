"""A chat model that runs in this process. Only its worker thread imports torch and transformers."""

from langchain_adareason.models.local.chat_model import LocalChatModel

__all__ = ["LocalChatModel"]
