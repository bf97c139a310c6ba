"""Telling the library how another chat model takes its settings. See docs/models.md."""

from langchain_adareason.models.providers import Translation, register_provider

__all__ = ["Translation", "register_provider"]
