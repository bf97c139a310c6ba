"""Baselines that are this library's own optimisers, with a part taken away."""

from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Unpack

from langchain_adareason.baselines.base import Baseline, Prompted, fingerprints
from langchain_adareason.errors import check_keywords
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adareasoner.setup import Space
from langchain_adareason.papers.adareasoner.training import train_policy
from langchain_adareason.papers.adv_cot.optimize import optimize_prompt
from langchain_adareason.policy.actions.selectors import Forecast, RewardModelSelector
from langchain_adareason.policy.actions.space import space_of
from langchain_adareason.policy.features.embedding import NoEmbeddings
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.runnable import AdaReasoner
from langchain_adareason.runs.options import LearningOptions
from langchain_adareason.tasks.rewards.prepare import RewardLike
from langchain_adareason.tasks.splits import Examples, as_examples


def adv_icl(
    model: AnyRunnable, examples: Examples, *, reward: RewardLike = None, **options: Unpack[LearningOptions]
) -> Baseline:
    """Adversarial in-context learning: adv-CoT without feedback or a verifier.

    It serves what was learned, even where `optimize_prompt` would fall back to the first prompt.
    """
    check_keywords(options, LearningOptions)
    training = as_examples(examples)
    run = optimize_prompt(model, training, objective="adv-icl", reward=reward, **options)
    kept = sum((each.side, each.status) == ("generator", "kept") for each in run.learned.history)
    return Prompted(
        model=model,
        prompts=run.learned,
        spend=run.report.spend,
        summary=f"{kept or 'none'} of its {run.report.proposals} proposals changed the first prompt",
        learned_from=fingerprints(training),
    )


async def aadv_icl(
    model: AnyRunnable, examples: Examples, *, reward: RewardLike = None, **options: Unpack[LearningOptions]
) -> Baseline:
    """The async twin of `adv_icl`."""
    return await run_for_async_caller(partial(adv_icl, model, examples, reward=reward, **options))


def best_action(
    model: AnyRunnable,
    examples: Examples,
    *,
    space: Space = None,
    reward: RewardLike = None,
    cost_weight: float | None = None,
    **options: Unpack[LearningOptions],
) -> Baseline:
    """The one action that `train_policy` finds best when it sees no embeddings.

    A policy that does not beat this has gained nothing from choosing by question. The action's name is in
    each reply's `response_metadata["adareason"]`.
    """
    check_keywords(options, LearningOptions)
    training = as_examples(examples)
    run = train_policy(
        model,
        training,
        space=space,
        reward=reward,
        cost_weight=cost_weight,
        embeddings=NoEmbeddings(),
        measure=False,
        **options,
    )
    policy = _fixed(run.policy)
    if run_dir := options.get("run_dir"):
        # In place of the one that training saved, which may still choose by the kind of answer.
        policy.save(Path(run_dir, "policy"))
    return OneAction(
        model=model,
        policy=policy,
        spend=run.report.spend,
        summary=f"it chose {policy.choose('').action.name!r}",
        learned_from=fingerprints(training),
    )


async def abest_action(
    model: AnyRunnable,
    examples: Examples,
    *,
    space: Space = None,
    reward: RewardLike = None,
    cost_weight: float | None = None,
    **options: Unpack[LearningOptions],
) -> Baseline:
    """The async twin of `best_action`."""
    return await run_for_async_caller(
        partial(best_action, model, examples, space=space, reward=reward, cost_weight=cost_weight, **options)
    )


class OneAction(Baseline, AdaReasoner):
    """A policy with a single action."""


def _fixed(policy: Policy) -> Policy:
    """Lettered choices show even without embeddings, so the forecast is averaged over the questions."""
    [site] = policy.sites
    if site.chooser is None or not isinstance(selector := site.chooser.selector, RewardModelSelector):
        return policy
    forecast = selector.forecast(selector.seen)
    mean = Forecast(*(getattr(forecast, f.name).mean(axis=0, keepdims=True) for f in fields(forecast)))
    chooser = replace(site.chooser, space=space_of(selector.actions[selector.best(mean)[0]]))
    return policy.but([replace(site, chooser=chooser.choosing_by(None))])
