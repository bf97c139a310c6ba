"""The variants of AdaReasoner's Table 2 that are no setting of `train_policy`."""

import random
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableLambda

from benchmarks.experiments.bench import Bench
from langchain_adareason import ActionSpace, AdaReasoner, Policy, evaluate
from langchain_adareason.policy.actions.space import space_of

_WAVE = 16
_SEEDS = 10
_SEEDED_TEMPERATURE = 0.5


def taking(bench: Bench, space: ActionSpace, action: str | Mapping[str, str]) -> AdaReasoner:
    """Always take one action of `space`."""
    return AdaReasoner(model=bench.model, policy=Policy.always(space_of(space.action(action))))


def random_action(bench: Bench) -> Runnable[Any, Any]:
    space = bench.paper_space

    def draw(question: str) -> AdaReasoner:
        rng = random.Random(f"{bench.seed}/{question}")
        return taking(bench, space, {axis: rng.choice(list(values)) for axis, values in space.values.items()})

    return RunnableLambda(draw)


def with_free_axes(space: ActionSpace, *free: str) -> ActionSpace:
    """Each other axis is held at its first value, and the steps at their middle one."""

    def held(axis: str, values: dict[str, Any]) -> dict[str, Any]:
        label = list(values)[len(values) // 2 if axis == "steps" else 0]
        return {label: values[label]}

    axes = {axis: values if axis in free else held(axis, values) for axis, values in space.values.items()}
    return ActionSpace(template=space.template, axes=axes)


def with_only_a_seed(space: ActionSpace) -> ActionSpace:
    """At temperature 0 a seed would change nothing."""
    axes = {"temperature": [_SEEDED_TEMPERATURE], "seed": list(range(_SEEDS))}
    return ActionSpace(template=space.template, axes={**with_free_axes(space).axes, **axes})


def thompson_sampling(bench: Bench) -> AdaReasoner:
    """A Beta-Bernoulli bandit for each axis, which does not see the question. The paper gives no details."""
    space, rng = bench.paper_space, random.Random(bench.seed)
    odds = {axis: {label: [1.0, 1.0] for label in values} for axis, values in space.values.items()}

    def best(worth: Any) -> dict[str, str]:
        return {axis: max(arms, key=lambda label: worth(*arms[label])) for axis, arms in odds.items()}

    size = min(_WAVE, len(bench.training))
    for start in range(0, bench.calls - size + 1, size):
        wave = [bench.training[(start + step) % len(bench.training)] for step in range(size)]
        cells = {example.text: best(rng.betavariate) for example in wave}
        player = RunnableLambda(lambda question, cells=cells: taking(bench, space, cells[question]))
        folder = bench.learning_options("thompson", start)["run_dir"]
        for row in evaluate({"bandit": player}, wave, run_dir=folder).rows:
            if (outcome := row.outcomes["bandit"]).status != "failed":
                for axis, label in cells[row.example.text].items():
                    odds[axis][label][0] += outcome.score
                    odds[axis][label][1] += 1 - outcome.score
    return taking(bench, space, best(lambda wins, losses: wins / (wins + losses)))
