"""Modules that held public names or served graphs in an earlier release, so that imports and pickles find them."""

import sys
from importlib import import_module

_MOVED = {
    "adv_cot.answer_graph": "studio.answer",
    "evaluation": "runs",
    "evaluation.results": "runs.evaluation",
    **{
        f"evaluation.{name}": f"runs.{name}"
        for name in ("across_datasets", "estimate", "evaluate", "outcome", "statistics", "verdict")
    },
    **{f"policy.{name}": f"policy.actions.{name}" for name in ("action", "space")},
    **{f"policy.{name}": f"policy.serving.{name}" for name in ("middleware", "policy", "runnable")},
    "policy.embedding": "policy.features.embedding",
    "policy.studio_agent": "studio.agent",
}


def keep_importable() -> None:
    """Register each module under its old name too."""
    for old, new in _MOVED.items():
        parent, _, name = f"{__package__}.{old}".rpartition(".")
        sys.modules[f"{parent}.{name}"] = module = import_module(f"{__package__}.{new}")
        setattr(sys.modules[parent], name, module)
