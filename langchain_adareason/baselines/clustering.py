"""Auto-CoT (Zhang et al., 2022): one question from each cluster, with the model's own reasoning."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
from langchain_core.embeddings import Embeddings

from langchain_adareason.baselines.base import Baseline, Prompted, check_counts, fingerprints, plain_prompts
from langchain_adareason.errors import BudgetExceededError, check_keywords
from langchain_adareason.graph.embedder import Retried, with_embedder
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adv_cot.prompts import Demonstration
from langchain_adareason.policy.features.embedding import default_embeddings
from langchain_adareason.policy.features.question_rule import text_to_embed
from langchain_adareason.policy.features.questions import unit_rows
from langchain_adareason.runs.options import LearningOptions
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.program import Program, Trial
from langchain_adareason.runs.session import Session, open_folder
from langchain_adareason.runs.task import Task
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.forms import read_any
from langchain_adareason.tasks.splits import Examples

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
        embeddings: By default all-MiniLM-L6-v2, or a multilingual one for other languages.
        **options: See `LearningOptions`.
    """
    check_keywords(options, LearningOptions)
    check_counts(shots=shots)
    program = Program.around(model, options.get("program"), options.get("inputs"))
    task = Task.prepare(program, examples, {**options, "reward": _has_answer})
    Preview.of(task, 1)
    embeddings = embeddings or default_embeddings(example.text for example in task.training)
    prompts_with = partial(plain_prompts, answer_format=options.get("program") is None)
    trial, seed = partial(Trial, program, edit=prompts_with().edit({})), task.options["seed"]
    identity = {"optimiser": "auto_cot", "model": model_identity(model), "seed": seed, "shots": shots}
    with open_folder(options.get("run_dir")) as journal:
        identities, embeddings = with_embedder([identity | task.identity], embeddings, task, journal)
        session = Session.find(task, journal, identities, list(map(trial, task.training)))
        # Journaled, since a hosted embedder may answer otherwise when the run is resumed.
        cluster = partial(_clusters, task.training, Retried(embeddings, session.gate), shots, seed)
        clusters = session.journal.fact("clusters", list[list[Example]], cluster)
        queues = [list(map(trial, each)) for each in clusters]
        shown, is_out_of_budget = _demonstrations(session, queues)
    coverage = f"has demonstrations for {len(shown)} of its {len(queues)} clusters"
    if len(shown) < len(queues):
        cause = "the budget ran out" if is_out_of_budget else "the other replies held no answer"
        warnings.warn(f"Auto-CoT {coverage}: {cause}.", stacklevel=2)
    return Prompted(
        model=model,
        prompts=prompts_with(demonstrations=shown),
        spend=session.gate.spend,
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


def _demonstrations(session: Session, queues: list[list[Trial]]) -> tuple[list[Demonstration], bool]:
    """The first reply with an answer in each queue, and whether the budget ran out first."""

    def found(queue: list[Trial]) -> tuple[str, str] | None:
        outcomes = map(session.recorded, queue)
        return next((o.exchange for o in outcomes if o and o.status == "graded"), None)

    is_out_of_budget = False
    try:
        for rank in range(_TRIES_PER_CLUSTER):
            session.play([queue[rank] for queue in queues if rank < len(queue) and not found(queue)])
    except BudgetExceededError:
        is_out_of_budget = True
    exchanges = filter(None, map(found, queues))
    return [Demonstration(input=asked, output=reply) for asked, reply in exchanges], is_out_of_budget
