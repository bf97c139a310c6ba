"""What policy training would cost, found without calling a model."""

import math
from statistics import fmean

from langchain_adareason.evaluation.estimate import Estimate, typical_call
from langchain_adareason.evaluation.probe import FirstRequest, mean_input_tokens, text_tokens
from langchain_adareason.models.budget import Spend
from langchain_adareason.policy.schedule import planned_checks
from langchain_adareason.policy.setup import Setup
from langchain_adareason.policy.space import ActionSpace

_TRIALS_TO_LEARN_A_VALUE = 6
_FEWEST_EXAMPLES = 12


def episode_cost(setup: Setup, requests: list[FirstRequest]) -> Spend:
    """A guess, for a program that calls its model once."""
    call = typical_call(setup.model, mean_input_tokens(requests) + _added_tokens(setup.space), setup.budget)
    return call * (1 + setup.task.reward.calls_per_grade + setup.calls_ahead)


def estimate_run(setup: Setup, requests: list[FirstRequest]) -> Estimate:
    """From the first requests of some examples."""
    each = episode_cost(setup, requests)
    episodes = setup.budget.affordable(Spend(calls=len(setup.examples) * setup.calls_ahead), each)
    training, held_out = len(setup.task.training), len(setup.task.held_out)
    checks = planned_checks(episodes, training, held_out or None) if setup.options.get("measure", True) else 0
    return Estimate.of(
        each * episodes, setup.budget, checks, setup.task.notes, _warnings(setup, episodes, each)
    )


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


def _warnings(setup: Setup, episodes: int, each: Spend) -> list[str]:
    needed = 2 * _TRIALS_TO_LEARN_A_VALUE * setup.space.breadth
    warnings = []
    if episodes < needed:
        warnings.append(
            f"The budget is too small to learn much: it covers about {episodes} episodes, and this action "
            f"space needs about {needed} ({math.ceil(needed * each.calls)} calls)."
        )
    if len(setup.task.training) < _FEWEST_EXAMPLES:
        warnings.append(
            f"{len(setup.task.training)} examples are too few to learn from; about 100 are usual."
        )
    return warnings
