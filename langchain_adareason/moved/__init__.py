"""Modules that held public names or served graphs in an earlier release, so that imports and pickles find them."""

from pathlib import Path


def folder_of(package: str) -> str:
    """The old modules of a package, for its `__path__`. Each stands aside for its new one when it is imported."""
    return str(Path(__file__).parent.joinpath(*package.split(".")[1:]))
