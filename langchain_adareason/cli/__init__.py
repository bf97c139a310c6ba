"""The `adareason` command."""

from langchain_adareason.cli.app import main

__all__ = ["main"]
