"""Auto-CoT (Zhang et al., 2022): one question from each cluster, with the model's own reasoning."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
from langchain_core.embeddings import Embeddings

from langchain_adareason.adv_cot.prompts import Demonstration
from langchain_adareason.adv_cot.resources import Resources
from langchain_adareason.baselines.base import (
    Baseline,
    LearningOptions,
    Prompted,
    check_counts,
    fingerprints,
    plain_prompts,
)
from langchain_adareason.digest import digest
from langchain_adareason.errors import BudgetExceededError, check_keywords
from langchain_adareason.evaluation.episodes import Episode, Runner
from langchain_adareason.evaluation.identity import program_identity
from langchain_adareason.evaluation.probe import dry_requests
from langchain_adareason.evaluation.task import Examples, Task, checked_budget
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.journal import open_journal
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.policy.embedding import LocalEmbeddings, embedder_name
from langchain_adareason.policy.policy import text_to_embed
from langchain_adareason.policy.questions import unit_rows
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.forms import read_any

_SHOTS = 8
_TRIES_PER_CLUSTER = 3
MOST_EPISODES = _SHOTS * _TRIES_PER_CLUSTER
"""That `auto_cot` runs by default."""


def auto_cot(
    model: AnyRunnable,
    examples: Examples,
    *,
    shots: int = _SHOTS,
    embeddings: Embeddings | None = None,
    **options: Unpack[LearningOptions],
) -> Baseline:
    """Cluster the questions, and show the model its own reasoning on the most central one of each.

    As published, no reference is looked at, so a demonstration may be wrong. The paper passes over long
    questions and rationales; this passes over replies that hold no answer.

    Args:
        model: Any chat model.
        examples: Training examples.
        shots: The number of clusters.
        embeddings: all-MiniLM-L6-v2 by default.
        **options: See `LearningOptions`.
    """
    check_keywords(options, LearningOptions)
    check_counts(shots=shots)
    seed, budget = options.get("seed", 0), checked_budget(options.get("budget"))
    embeddings = embeddings or LocalEmbeddings()
    parts = Resources(
        models={"generator": model}, program=options.get("program"), inputs=options.get("inputs")
    )
    task = Task.prepare(examples, None, _has_answer, parts.example_input, seed)
    dry_requests(
        parts.probe, parts.example_input, task.training[:1], allow_tools=options.get("allow_tools", False)
    )
    prompts_with = partial(plain_prompts, answer_format=parts.program is None)
    notes = {"prompts": prompts_with(), "verifier": model, "variables": {}}
    with open_journal(options.get("run_dir")) as journal:
        journal.claim(
            {
                "optimiser": "auto_cot",
                "model": model_identity(model),
                **program_identity(parts.probe),
                "embedder": embedder_name(embeddings),
                "seed": seed,
                "shots": shots,
                **task.identity,
            }
        )
        # Journaled, since a hosted embedder may answer otherwise when the run is resumed.
        if journal.get("clusters") is None:
            journal.put("clusters", _clusters(task.training, embeddings, shots, seed))
        queues = [
            [
                Episode(digest(example), parts.trainee, example, parts.example_input(example), notes)
                for example in map(Example.model_validate, cluster)
            ]
            for cluster in journal.get("clusters")
        ]
        runner = Runner.on(journal, budget, task.reward, options)
        shown, is_out_of_budget = _demonstrations(runner, queues)
    coverage = f"has demonstrations for {len(shown)} of its {len(queues)} clusters"
    if len(shown) < len(queues):
        cause = "the budget ran out" if is_out_of_budget else "the other replies held no answer"
        warnings.warn(f"Auto-CoT {coverage}: {cause}.", stacklevel=2)
    return Prompted(
        model=model,
        prompts=prompts_with(demonstrations=shown),
        spend=runner.gate.spend,
        summary=f"it {coverage}",
        learned_from=fingerprints(task.training),
    )


async def aauto_cot(
    model: AnyRunnable,
    examples: Examples,
    *,
    shots: int = _SHOTS,
    embeddings: Embeddings | None = None,
    **options: Unpack[LearningOptions],
) -> Baseline:
    """The async twin of `auto_cot`."""
    return await run_for_async_caller(
        partial(auto_cot, model, examples, shots=shots, embeddings=embeddings, **options)
    )


def _has_answer(output: Any, _: Example) -> float | None:
    return 1.0 if not isinstance(output, str) or read_any(output) else None


def _clusters(
    examples: Sequence[Example], embeddings: Embeddings, most: int, seed: int
) -> list[list[Example]]:
    """The most central examples of each cluster."""
    from scipy.cluster.vq import kmeans2

    points = unit_rows(np.array(embeddings.embed_documents([text_to_embed(e.text) for e in examples]), float))
    count = min(most, len(np.unique(points, axis=0)))
    centres, labels = kmeans2(points, count, minit="++", rng=np.random.default_rng(seed))
    central_first = np.argsort(np.linalg.norm(points - centres[labels], axis=1), kind="stable")
    return [
        [examples[row] for row in central_first if labels[row] == label][:_TRIES_PER_CLUSTER]
        for label in np.unique(labels)
    ]


def _demonstrations(runner: Runner, queues: list[list[Episode]]) -> tuple[list[Demonstration], bool]:
    """The first reply with an answer in each queue, and whether the budget ran out first."""

    def found(queue: list[Episode]) -> tuple[str, str] | None:
        outcomes = (runner.recorded(episode.key) for episode in queue)
        return next((o.exchange for o in outcomes if o and o.status == "graded"), None)

    is_out_of_budget = False
    try:
        for rank in range(_TRIES_PER_CLUSTER):
            runner.run([queue[rank] for queue in queues if rank < len(queue) and not found(queue)])
    except BudgetExceededError:
        is_out_of_budget = True
    exchanges = filter(None, map(found, queues))
    return [Demonstration(input=asked, output=reply) for asked, reply in exchanges], is_out_of_budget
