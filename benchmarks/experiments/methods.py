"""Every row of every experiment, by its name."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import Runnable

from benchmarks.common import remembered_embeddings
from benchmarks.experiments import ablations
from benchmarks.experiments.bench import Bench
from langchain_adareason import ActionSpace, AdaReasoner, AdvCoT, Prompts, baselines
from langchain_adareason.baselines.sampling import SelfConsistency
from langchain_adareason.papers.adareasoner.learners.reinforce import Reinforce
from langchain_adareason.papers.adv_cot.prompts import Prompt
from langchain_adareason.policy.features.embedding import MINILM

Method = Callable[[Bench], Runnable[Any, Any]]


def _preset_or(name: str, baseline: Callable[..., Runnable[Any, Any]]) -> Method:
    """A recording holds replies to its own wording of the plain prompts."""
    return lambda b: ablations.taking(b, b.space, name) if b.space else baseline(b.model)


def _untrained(bench: Bench) -> Prompts:
    if bench.space is None:
        return baselines.cot(bench.model).prompts.model_copy(update={"path_temperature": 0.6})
    return Prompts(generator=Prompt(instruction=bench.space.action("cot").template))


def _policy(examples: int | None = None, **options: Any) -> Method:
    return lambda b: AdaReasoner(model=b.model, policy=b.policy(examples, **options))


def _reinforce(**settings: Any) -> Method:
    return _policy(learner=Reinforce(**settings))


def _reinforce_on(narrowed: Callable[..., ActionSpace], *axes: str) -> Method:
    return lambda b: _policy(learner=Reinforce(), space=narrowed(b.paper_space, *axes))(b)


def _adv_cot(strategy: str | None = None, objective: str = "paper", **options: Any) -> Method:
    return lambda b: AdvCoT(
        model=b.model, prompts=b.prompts(objective=objective, **options), strategy=strategy
    )


PLAIN: dict[str, Method] = {
    "step by step": _preset_or("cot", baselines.cot),
    "think short": _preset_or("think_short", baselines.think_short),
}
_AUTO_COT: dict[str, Method] = {
    "Auto-CoT": lambda b: baselines.auto_cot(
        b.model, b.training, embeddings=remembered_embeddings(MINILM), **b.learning_options("auto_cot")
    )
}
STEP_BY_STEP = {"step by step": PLAIN["step by step"]}
POLICIES = {"AdaReasoner, paper": _reinforce(), "AdaReasoner, default": _policy()}
POLICY_BASELINES: dict[str, Method] = {
    **PLAIN,
    "tree of thought": lambda b: baselines.tree_of_thought(b.model),
    "best of 3": lambda b: AdvCoT(model=b.model, prompts=_untrained(b), strategy="best_of_n"),
    **_AUTO_COT,
    "few-shot": lambda b: baselines.few_shot(b.model, b.training, seed=b.seed),
    "best single action": lambda b: baselines.best_action(
        b.model, b.training, space=b.space, **b.learning_options("best_action")
    ),
}
CURVE_SIZES = (10, 25, 50, 100, 150)
CURVE = {
    f"AdaReasoner, {name}, {size} examples": _policy(size, **options)
    for name, options in {"paper": {"learner": Reinforce()}, "default": {}}.items()
    for size in CURVE_SIZES
}
POLICY_ABLATIONS: dict[str, Method] = {
    "AdaReasoner, paper": POLICIES["AdaReasoner, paper"],
    "random action": ablations.random_action,
    "temperature alone": _reinforce_on(ablations.with_free_axes, "temperature"),
    "steps alone": _reinforce_on(ablations.with_free_axes, "steps"),
    "instruction alone": _reinforce_on(ablations.with_free_axes, "strategy", "emphasis"),
    "seed alone": _reinforce_on(ablations.with_only_a_seed),
    "Thompson sampling": ablations.thompson_sampling,
    "noisy reward": _reinforce(reward_noise=0.01),
    "reward less 0.5": _reinforce(reward_shift=-0.5),
}
POLICY_TRANSFER = {
    "AdaReasoner, paper, from the other model": _policy(learner=Reinforce(), transferred=True),
    "AdaReasoner, default, from the other model": _policy(transferred=True),
}

ADV_COT = {"adv-CoT, paper": _adv_cot()}
PROMPTS = {**ADV_COT, "adv-CoT, default": _adv_cot(objective="default")}
PROMPT_BASELINES: dict[str, Method] = {
    **STEP_BY_STEP,
    # A recording holds five samples a question.
    "self-consistency": lambda b: SelfConsistency(
        model=b.model, prompts=_untrained(b), paths=5 if b.space else 10
    ),
    **_AUTO_COT,
    "adv-ICL": _adv_cot(objective="adv-icl"),
}
MODULES = {"no feedback": _adv_cot(feedback=False), "no verifier": _adv_cot("single")}
PARTS = {f"{part} optimised alone": _adv_cot(parts=part) for part in ("instruction", "demonstrations")}
_PICKS = {"one path": "single", "verifier": "best_of_n", "vote": "vote", "verifier and vote": "weighted_vote"}
PICKING: dict[str, Method] = {
    **{
        f"untrained, {name}": lambda b, s=strategy: AdvCoT(
            model=b.model, prompts=_untrained(b).model_copy(update={"temperature": 0.6}), strategy=s
        )
        for name, strategy in _PICKS.items()
    },
    **{f"optimised, {name}": _adv_cot(strategy) for name, strategy in _PICKS.items()},
}
# The budget is for the published 5 examples and 3 rounds, and grows with them.
ROUNDS = {
    f"{count} examples, {rounds} rounds": _adv_cot(
        demonstrations=count, batch_size=count, rounds=rounds, scale=max(1, count * rounds / 15)
    )
    for count in (1, 3, 5, 7)
    for rounds in range(1, 6)
}
TEMPERATURES = {
    f"proposer at {each}": _adv_cot(proposer_temperature=each) for each in (0.0, 0.2, 0.4, 0.6, 0.8)
}
PROMPT_TRANSFER = {"adv-CoT, paper, from the other model": _adv_cot(transferred=True)}
