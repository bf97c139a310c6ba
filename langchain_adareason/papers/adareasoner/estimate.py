"""What policy training would cost, found without calling a model."""

import math
from statistics import fmean

from langchain_adareason.models.budget import Spend
from langchain_adareason.papers.adareasoner.setup import TrainingSetup
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.runs.estimate import Estimate, typical_call, typical_grading
from langchain_adareason.runs.preview import Preview, text_tokens
from langchain_adareason.runs.verdict import FEWEST_PAIRS

_TRIALS_TO_LEARN_A_VALUE = 6
_UNCHECKED_SHARE = 0.3
"""Of the examples: those that the learner starts on, which the verdict cannot use."""
_CHECKING_SHARE = 0.5
"""Of the trials: the most that the verdict's pairs may take."""


def planned_checks(trials: int, training: int, held_out: int | None) -> int:
    """How many examples the verdict will rest on."""
    usable = training - math.ceil(_UNCHECKED_SHARE * training) if held_out is None else held_out
    checks = min(usable, int(_CHECKING_SHARE * trials) // 2)
    return checks if checks >= FEWEST_PAIRS else 0


def trial_cost(setup: TrainingSetup, preview: Preview) -> Spend:
    """A guess, for a program that calls its model once."""
    tokens = preview.input_tokens + _added_tokens(setup.space)
    call = typical_call(setup.model, tokens, setup.task.budget)
    return call * (1 + setup.preview.calls_ahead) + typical_grading(setup.task, setup.model, tokens)


def estimate_run(setup: TrainingSetup) -> Estimate:
    """From the first requests of some examples."""
    task, preview = setup.task, setup.preview
    each = trial_cost(setup, preview)
    calls_to_read = len(task.examples) * setup.preview.calls_ahead
    reading = typical_call(setup.model, preview.input_tokens, task.budget) * calls_to_read
    trials = task.budget.affordable(reading, each)
    checks = planned_checks(trials, len(task.training), len(task.held_out) or None) * setup.options["measure"]
    needed = 2 * _TRIALS_TO_LEARN_A_VALUE * setup.space.breadth
    warning = (
        f"The budget is too small to learn much: it covers about {trials} runs of the program, and this "
        f"action space needs about {needed} ({needed * each.calls} calls)."
    )
    return Estimate.of(task, reading + each * trials, checks, [warning] if trials < needed else [])


def _added_tokens(space: ActionSpace) -> float:
    """What an action adds to a request: the mean over the presets and an average cell."""
    added = [text_tokens(action.template) for action in space.preset_actions.values()]
    if space.grid_size:
        axes = (
            fmean(text_tokens(str(value)) for value in space.values[axis].values())
            for axis in space.text_axes
        )
        added.append(text_tokens(space.template) + sum(axes))
    return fmean(added)
