"""Actions as numbers. Only their place in the space is used, never a name or a text."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from langchain_adareason.policy.actions.action import Action
from langchain_adareason.policy.actions.space import MOST_VALUES_PER_AXIS, ActionSpace
from langchain_adareason.policy.features.questions import Floats

_MOST_VALUES_BY_QUESTION = 16
_MOST_CANDIDATES = 600


@dataclass(frozen=True, slots=True)
class Feature:
    """One column, with the prior on its effect on accuracy."""

    group: str
    axis: str | None = None
    label: str | None = None
    _: KW_ONLY
    sd: float
    sd_by_question: float
    mean: float = 0.0


class ActionFeatures:
    """The columns of one space: a constant, each preset, the grid, and each axis's values or slope."""

    def __init__(self, space: ActionSpace, rng: np.random.Generator) -> None:
        self._space = space
        self._rng = rng
        self._cache: dict[str, Floats] = {}
        self.labels = {
            axis: list(values)
            if len(values) <= MOST_VALUES_PER_AXIS
            else [str(label) for label in rng.choice(list(values), MOST_VALUES_PER_AXIS, replace=False)]
            for axis, values in space.values.items()
        }
        self._ranges = {
            axis: (min(values.values()), max(values.values()))
            for axis, values in space.values.items()
            if all(type(value) in {int, float} for value in values.values()) and len(set(values.values())) > 1
        }
        self.columns = list(self._columns())

    def _columns(self) -> Iterator[Feature]:
        """The deviations are where fitting starts. The data move each group's up or down."""
        yield Feature("constant", sd=0.3, sd_by_question=0.12)
        for name in self._space.preset_actions:
            yield Feature("preset", label=name, sd=0.05, sd_by_question=0.05)
        if self._space.grid_size:
            # A preset was written as a whole and a cell was not, so the grid has to show that it is as good.
            yield Feature("grid", sd=0.07, sd_by_question=0.04, mean=-0.05)
        for axis, labels in self.labels.items():
            is_numeric = axis in self._ranges
            if is_numeric:
                # Sampling adds mistakes to a single reply more often than it removes them.
                mean = -0.05 if axis == "temperature" else 0.0
                yield Feature(f"slope {axis}", axis, sd=0.03, sd_by_question=0.02, mean=mean)
            if len(labels) > (2 if is_numeric else 1):
                sd = 0.015 if is_numeric else 0.03
                by_question = 0.6 * sd if len(labels) <= _MOST_VALUES_BY_QUESTION else 0.0
                for label in labels:
                    yield Feature(f"axis {axis}", axis, label, sd=sd, sd_by_question=by_question)

    def of(self, actions: Sequence[Action]) -> Floats:
        for action in actions:
            if action.name not in self._cache:
                self._cache[action.name] = np.array([self._value(column, action) for column in self.columns])
        return np.array([self._cache[action.name] for action in actions])

    def candidates(self, promising: Sequence[Action]) -> list[Action]:
        """The presets and the whole grid or, of a large one, a sample and the neighbours of `promising`."""
        if not self._space.grid_size:
            return list(self._space.preset_actions.values())
        if self._space.grid_size <= _MOST_CANDIDATES:
            grid = itertools.product(*self.labels.values())
            cells = [dict(zip(self.labels, each, strict=True)) for each in grid]
        else:
            cells = [dict(action.cell) for action in promising if action.cell]
            near = [
                {**cell, axis: label} for cell in cells for axis in self.labels for label in self.labels[axis]
            ]
            cells += [near[index] for index in self._rng.permutation(len(near))[: _MOST_CANDIDATES // 2]]
            cells += [
                {axis: labels[self._rng.integers(len(labels))] for axis, labels in self.labels.items()}
                for _ in range(_MOST_CANDIDATES // 2)
            ]
        actions = [*self._space.preset_actions.values(), *map(self._space.action, cells)]
        return list({action.name: action for action in actions}.values())

    def _value(self, column: Feature, action: Action) -> float:
        if column.axis is None:
            is_cell = action.preset not in self._space.preset_actions
            return float({"constant": True, "grid": is_cell}.get(column.group, action.preset == column.label))
        label = action.cell.get(column.axis)
        if column.label is not None:
            # Centred, so that an axis says how its values differ and nothing of the grid as a whole.
            return 0.0 if label is None else (label == column.label) - 1 / len(self.labels[column.axis])
        value = action.settings.get(column.axis) if label is None else self._space.values[column.axis][label]
        if not isinstance(value, int | float):
            return 0.0
        low, high = self._ranges[column.axis]
        return float(np.clip((value - low) / (high - low), 0, 1)) - 0.5
