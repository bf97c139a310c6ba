"""Loading examples from files and datasets."""

from langchain_adareason.tasks.files.load import load_examples

__all__ = ["load_examples"]
