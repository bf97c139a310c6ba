"""Actions as numbers. Only their place in the space is used, never a name or a text."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from langchain_adareason.policy.action import Action
from langchain_adareason.policy.questions import Floats
from langchain_adareason.policy.space import ActionSpace

MOST_VALUES_PER_AXIS = 64
"""A longer axis is sampled, since no budget could tell more values apart."""
_MOST_VALUES_BY_QUESTION = 16
_MOST_CANDIDATES = 600

import json
import os

H = json.loads(os.environ.get("H", "{}"))


@dataclass(frozen=True, slots=True)
class Feature:
    """One column, with the prior on its effect on accuracy."""

    group: str
    axis: str | None
    label: str | None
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
        self.columns = [Feature("constant", None, None, 0.3, 0.12)]
        self.columns += [
            Feature("preset", None, name, H.get("ps", 0.07), H.get("pq", 0.05))
            for name in space.preset_actions
        ]
        if space.grid_size:
            self.columns.append(
                Feature("grid", None, None, H.get("gs", 0.07), H.get("gq", 0.04), H.get("gm", 0.0))
            )
        for axis, labels in self.labels.items():
            if axis in self._ranges:
                # Sampling adds mistakes to a single reply more often than it removes them.
                mean = H.get("tm", -0.05) if axis == "temperature" else 0.0
                self.columns.append(
                    Feature(f"slope {axis}", axis, None, H.get("ss", 0.05), H.get("sq", 0.02), mean)
                )
            if len(labels) > (2 if axis in self._ranges else 1):
                sd = H.get("ns", 0.015) if axis in self._ranges else H.get("vs", 0.04)
                by_question = sd * H.get("vq", 0.6) if len(labels) <= _MOST_VALUES_BY_QUESTION else 0.0
                self.columns += [Feature(f"axis {axis}", axis, label, sd, by_question) for label in labels]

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
            cells = [
                dict(zip(self.labels, each, strict=True)) for each in itertools.product(*self.labels.values())
            ]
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
        low, high = self._ranges[column.axis]
        return (
            float(np.clip((value - low) / (high - low), 0, 1)) - 0.5
            if isinstance(value, int | float)
            else 0.0
        )
