"""The options of `tune` that bear on routes, checked before any call."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.switchboard import checked_models
from langchain_adareason.plural import counted
from langchain_adareason.runs.program import Program
from langchain_adareason.runs.task import Task, fingerprint
from langchain_adareason.runs.verdict import DEFAULT_MARGIN, FEWEST_PAIRS
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.splits import (
    Examples,
    as_examples,
    as_unlabelled,
    question_key,
    without_repeats,
)

_ROUTING = frozenset({"model", "reasoning"})


@dataclass(frozen=True, slots=True)
class RouteOptions:
    """Without `is_wanted`, a run tries no route, and sends no request for one."""

    is_wanted: bool
    change: frozenset[str]
    """What the user allows, less what does not apply."""
    models: Mapping[str, AnyRunnable]
    max_loss: float | None
    labelled: list[Example]
    unlabelled: list[Example]
    notes: list[str]

    @classmethod
    def of(cls, examples: Examples, options: Mapping[str, Any], change: frozenset[str]) -> Self:
        models, max_loss = checked_models(options.get("models")), options.get("max_loss")
        if max_loss is not None and not (isinstance(max_loss, int | float) and 0 <= max_loss < 1):
            raise UsageError(
                f"`max_loss` is a share of accuracy, such as 0.02 for 2 points, not {max_loss!r}."
            )
        is_stated, logs = options.get("change") is not None, options.get("unlabelled")
        if is_stated and change == {"model"} and not models:
            raise UsageError('change="model" needs other models: pass models={"mini": mini}, or --models.')
        if models and "model" not in change:
            raise UsageError('`models` would go unused. Add "model" to `change`.')
        change -= frozenset() if models else {"model"}
        unlabelled = [] if logs is None else as_unlabelled(logs)
        if (unlabelled or max_loss is not None) and not change & _ROUTING:
            raise UsageError(
                '`max_loss` and `unlabelled` serve to choose a "model" or "reasoning". Add one to `change`.'
            )
        labelled, notes = [] if unlabelled and examples in (None, [], ()) else as_examples(examples), []
        if unlabelled and len(labelled) < FEWEST_PAIRS:
            unused = counted(len(labelled), "label", "was", "were")
            notes = [f"{unused} not used: too few for a verdict."] * bool(labelled)
            labelled, unlabelled, change = [], [*as_unlabelled(labelled), *unlabelled], change & _ROUTING
        is_wanted = bool(
            models or unlabelled or max_loss is not None or (is_stated and "reasoning" in change)
        ) and not (options.get("portable") or options.get("start_from"))
        if not (labelled or is_wanted):
            raise UsageError("With no answers, `portable` and `start_from` need a `teacher`.")
        return cls(is_wanted, change, models, max_loss, labelled, unlabelled, notes)

    @property
    def identity(self) -> dict[str, Any]:
        models = {name: model_identity(model) for name, model in self.models.items()}
        stated = {"models": models, "max_loss": self.max_loss, "unlabelled": fingerprint(self.unlabelled)}
        return stated if self.is_wanted else {}

    def task(self, program: Program, options: Mapping[str, Any]) -> Task:
        """With no labels, the unlabelled questions stand where the training examples would."""
        options = {"margin": max(DEFAULT_MARGIN, self.max_loss or 0), **options}
        task = Task.prepare(
            program, self.labelled or self.unlabelled, options, is_labelled=bool(self.labelled)
        )
        logs = sorted(self.unlabelled, key=digest) if self.labelled else []
        random.Random(task.options["seed"]).shuffle(logs)
        # A log's further columns, such as the time, are no input of the program.
        names = {name for each in self.labelled for name in each.variables}
        logs = [
            each.model_copy(update={"variables": {k: v for k, v in each.variables.items() if k in names}})
            for each in logs
        ]
        logs = without_repeats(logs, question_key(program.inputs), taken=task.examples if logs else ())
        return replace(task, unlabelled=logs, notes=[*task.notes, *self.notes])
