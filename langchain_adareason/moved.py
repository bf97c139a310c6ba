"""Modules that held public names or served graphs in an earlier release, so that imports and pickles find them."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_MOVED = {
    "adv_cot.answer_graph": "studio.answer",
    "evaluation": "runs",
    "evaluation.results": "runs.evaluation",
    "runs.results": "runs.evaluation",  # What `from ...evaluation import results` looks for.
    **{
        f"evaluation.{name}": f"runs.{name}"
        for name in ("across_datasets", "estimate", "evaluate", "outcome", "statistics", "verdict")
    },
    **{f"policy.{name}": f"policy.actions.{name}" for name in ("action", "space")},
    **{f"policy.{name}": f"policy.serving.{name}" for name in ("middleware", "policy", "runnable")},
    "policy.embedding": "policy.features.embedding",
    "policy.studio_agent": "studio.agent",
}


class _OldNames(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, *_: object, **__: object) -> ModuleSpec | None:
        package, _dot, name = fullname.partition(".")
        is_moved = package == __package__ and name in _MOVED
        return ModuleSpec(fullname, self) if is_moved else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(
            f"{__package__}.{_MOVED[module.__name__.partition('.')[2]]}"
        )


def keep_importable() -> None:
    """Let each module be imported by its old name too. None is imported before it is asked for."""
    sys.meta_path.insert(0, _OldNames())
