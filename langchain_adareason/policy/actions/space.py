"""The actions that a policy chooses among."""

import json
import math
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from langchain_adareason import stored
from langchain_adareason.errors import takes_keywords
from langchain_adareason.models.introspect import effort_levels, not_applied
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.policy.actions import wording
from langchain_adareason.policy.actions.action import ANSWER_FORM, PROCEDURES, Action
from langchain_adareason.prompting.template import QUESTION, filled, followed_by, placeholders, quoted

UNTOUCHED = "untouched"
"""The name of the user's own call, which is the baseline unless a space names another."""
MOST_VALUES_PER_AXIS = 64
"""The default learner samples a longer axis, since no budget could tell more values apart."""


@takes_keywords("ActionSpace(template=..., axes=...)")
class ActionSpace(BaseModel):
    """A grid of actions, as a template over axes, and stand-alone presets. The grid is never listed.

    Example:
        ```python
        ActionSpace(
            template="{question}\\n\\n{style}",
            axes={"style": {"brief": "Be brief.", "full": "Show your work."}, "max_tokens": [64, 512]},
        )
        ```
    """  # noqa: D301

    model_config = ConfigDict(frozen=True, extra="forbid")

    template: str = "{question}"
    """Replaces the text of the last human message. May use `{question}`, `{answer_form}` and axes."""
    axes: dict[str, dict[str, JsonValue] | list[JsonValue]] = Field(default_factory=dict)
    """Values, listed or by label. An axis that the template does not use is a model argument, or one of
    `attempts`, `samples` and `worked_examples`."""
    presets: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)
    """Whole actions by name: a `template`, and settings beside it."""
    baseline: str | None = None
    """The preset that the verdict compares with. By default the user's call, untouched."""

    @classmethod
    def default(
        cls, model: AnyRunnable | None = None, *, answer_format: bool = True, visible_reasoning: bool = True
    ) -> Self:
        """A few actions that really differ, each a single call.

        Args:
            model: Fit the space to it: no refused settings, and reasoning effort where it is offered.
            answer_format: Ask for a final answer line in the answer's form. A user's parser may mind.
            visible_reasoning: Allow actions that ask for reasoning in the reply.
        """
        ending = wording.ANSWER_LINE if answer_format else ""
        approaches = wording.VISIBLE_APPROACHES if visible_reasoning else wording.SILENT_APPROACHES
        careful = wording.VISIBLE_CARE if visible_reasoning else wording.SILENT_CARE
        return cls(
            template="{question}\n\n{approach}" + ending,
            axes={"approach": approaches, "temperature": [0.0, 0.6], **_effort_axis(model)},
            presets={
                name: {"template": f"{{question}}\n\n{text}{ending}", "temperature": 0.0}
                for name, text in {**careful, "brief": wording.BRIEF}.items()
            },
        ).fitted(model)

    @classmethod
    def extended(
        cls, model: AnyRunnable | None = None, *, answer_format: bool = True, visible_reasoning: bool = True
    ) -> Self:
        """Adds asking again and worked examples. Such a policy may not stream, and stores training text."""
        careful = wording.VISIBLE_CARE if visible_reasoning else wording.SILENT_CARE
        # A vote (`samples`) is left out: see docs/benchmarks.md.
        return cls(
            template="{question}\n\n{approach}" + (wording.ANSWER_LINE if answer_format else ""),
            axes={
                "approach": {"direct": wording.DIRECT, "brief": wording.BRIEF, **careful},
                "attempts": [1, 3],
                "worked_examples": [0, 3],
                "temperature": [0.0],
                **_effort_axis(model),
            },
        ).fitted(model)

    @classmethod
    def paper(cls) -> Self:
        """The grid of the AdaReasoner paper's Appendix C, in our own words."""
        words = {"strategy": wording.STRATEGIES, "emphasis": wording.EMPHASES}
        numbers = {"steps": list(range(3, 11)), "temperature": [tenth / 10 for tenth in range(11)]}
        return cls(template=wording.PAPER_TEMPLATE, axes={**words, **numbers})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        with stored.opening("the action space", path):
            return cls.model_validate(json.loads(Path(path).read_bytes()))

    def save(self, path: str | Path) -> None:
        stored.save("the action space", path, self.model_dump_json(indent=2))

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if reserved := self.axes.keys() & {QUESTION, ANSWER_FORM}:
            raise ValueError(f"an axis cannot be called {reserved.pop()!r}")
        _check_template("the template", self.template, self.axes)
        for axis, values in self.values.items():
            if not values or len(values) < len(self.axes[axis]):
                raise ValueError(f"the axis {axis!r} needs at least one value, and none twice")
            if axis not in self.text_axes:
                for value in values.values():
                    _check_setting(axis, value)
        for name, preset in self.presets.items():
            _check_template(f"the preset {name!r}", preset.get("template", "{question}"), ())
            for setting in preset.keys() - {"template"}:
                _check_setting(setting, preset[setting])
        if self.baseline not in {None, *self.presets}:
            raise ValueError(f"the baseline {self.baseline!r} is none of the presets {list(self.presets)}")
        return self

    @cached_property
    def values(self) -> dict[str, dict[str, Any]]:
        """Each axis's values by label."""
        return {
            axis: dict(values) if isinstance(values, dict) else {str(value): value for value in values}
            for axis, values in self.axes.items()
        }

    @cached_property
    def text_axes(self) -> set[str]:
        return placeholders(self.template) & self.axes.keys()

    @cached_property
    def preset_actions(self) -> dict[str, Action]:
        """The presets, the baseline among them."""
        presets = self.presets if self.baseline else {UNTOUCHED: {}, **self.presets}
        return {
            name: Action(
                template=str(preset.get("template", "{question}")),
                settings={setting: value for setting, value in preset.items() if setting != "template"},
                preset=name,
            )
            for name, preset in presets.items()
        }

    @property
    def baseline_action(self) -> Action:
        return self.preset_actions[self.baseline or UNTOUCHED]

    @property
    def grid_size(self) -> int:
        has_grid = bool(self.axes) or self.template != "{question}"
        return math.prod(map(len, self.axes.values())) if has_grid else 0

    @property
    def size(self) -> int:
        """The number of actions."""
        return self.grid_size + len(self.preset_actions)

    @property
    def breadth(self) -> int:
        """The fewest runs of the program that try each preset, and each value of each axis, once."""
        longest = max(map(len, self.axes.values()), default=0)
        return len(self.preset_actions) + min(longest, MOST_VALUES_PER_AXIS)

    def action(self, which: str | Mapping[str, str]) -> Action:
        """A preset by its name, or a grid cell by its label on each axis."""
        if isinstance(which, str):
            return self.preset_actions[which]
        values = {axis: self.values[axis][which[axis]] for axis in self.axes}
        template = filled(self.template, {axis: values[axis] for axis in self.text_axes})
        settings = {axis: v for axis, v in values.items() if axis not in self.text_axes and v is not None}
        return Action(template, settings, cell={axis: which[axis] for axis in self.axes})

    def offers(self, setting: str) -> bool:
        """Whether any action has this setting."""
        return setting in self.axes or any(setting in preset for preset in self.presets.values())

    def fitted(self, model: AnyRunnable | None) -> Self:
        """This space without the settings that `model` is known to refuse."""
        if model is None:
            return self
        dead = {
            axis
            for axis in self.axes.keys() - self.text_axes - PROCEDURES.keys()
            if all(not_applied(model, {axis: value}) for value in self.values[axis].values())
        }
        presets = {}
        for name, preset in self.presets.items():
            refused = not_applied(model, self.preset_actions[name].model_arguments)
            presets[name] = {setting: value for setting, value in preset.items() if setting not in refused}
        axes = {axis: values for axis, values in self.axes.items() if axis not in dead}
        return type(self)(template=self.template, axes=axes, presets=presets, baseline=self.baseline)


def space_of(action: Action) -> ActionSpace:
    """A space with this one action, which is also its baseline."""
    return ActionSpace(
        presets={action.name: {"template": action.template, **action.settings}}, baseline=action.name
    )


def fixed_space(instruction: str = "", **settings: Any) -> ActionSpace:
    """A space whose one action appends `instruction` and applies `settings`."""
    given = {name: value for name, value in settings.items() if value is not None}
    return ActionSpace(
        presets={"fixed": {"template": followed_by(quoted(instruction)), **given}}, baseline="fixed"
    )


def _effort_axis(model: AnyRunnable | None) -> dict[str, list[str]]:
    levels = effort_levels(model) if model else []
    return {"reasoning_effort": levels} if levels else {}


def _check_template(what: str, template: Any, axes: Collection[str]) -> None:
    try:
        names = placeholders(str(template))
    except ValueError as error:
        raise ValueError(f"in {what}, {error}") from None
    if QUESTION not in names:
        raise ValueError(f"{what} must contain {{question}}, or the model would never see it")
    if unknown := sorted(names - {QUESTION, ANSWER_FORM, *axes}):
        raise ValueError(f"{what} uses {{{unknown[0]}}}, which is no axis of it")


def _check_setting(name: str, value: Any) -> None:
    if name in PROCEDURES and not (type(value) is int and value >= PROCEDURES[name]):
        raise ValueError(f"{name} takes whole numbers from {PROCEDURES[name]} up, not {value!r}")
    if name == "temperature" and value is not None and not (isinstance(value, int | float) and value >= 0):
        raise ValueError(f"temperature takes numbers from 0 up, not {value!r}")
    if isinstance(value, str) and " " in value.strip() and name != "stop":
        raise ValueError(f"{name!r} holds prose but is not in the template; add {{{name}}} to it")
