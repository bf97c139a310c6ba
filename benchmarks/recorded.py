"""Learners on recorded replies of SmolLM2-1.7B: 100 examples and 400 calls, then the other 524 questions."""

import importlib
import random
import sys
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
import typer

from benchmarks.common import RememberedEmbeddings, print_row
from langchain_adareason import ActionSpace, AdaReasoner, Budget, Example, Policy, train_policy
from langchain_adareason.papers.adareasoner.learners.reinforce import Reinforce
from langchain_adareason.policy.features.embedding import BERT, MINILM

_TRAINING = 100


def main(shared: Path, seeds: int = 20, first_seed: int = 0, rate: list[float] = [0.01, 0.03]) -> None:  # noqa: B006
    """SHARED holds recorded/, datasets/ and tools/recorded.py. Each --rate adds a row for REINFORCE."""
    sys.path.insert(0, str(shared / "tools"))
    replay = importlib.import_module("recorded")
    recording, space = replay.Recording(), ActionSpace.load(shared / "recorded" / "space.json")
    examples = [Example(**row) for row in recording.rows]
    minilm, bert = RememberedEmbeddings(MINILM), RememberedEmbeddings(BERT)
    learners: dict[str, dict[str, Any]] = {"default": {"embeddings": minilm}}
    learners["default, cost_weight=0.1"] = {"embeddings": minilm, "cost_weight": 0.1}
    for each in rate:
        # With no verdict, all 400 calls go to its 100 x 4 trials.
        learners[f"reinforce, rate {each}"] = {
            "learner": Reinforce(learning_rate=each),
            "embeddings": bert,
            "measure": False,
        }
    table = np.array(
        [[r[1:4:2] for r in (*rec["grid"], *rec["presets"].values())] for rec in recording.records]
    )
    splits = {
        seed: random.Random(seed).sample(range(len(examples)), len(examples))
        for seed in range(first_seed, first_seed + seeds)
    }

    def serve(policy: Policy, rows: list[int]) -> tuple[float, float]:
        model = replay.RecordedChatModel(recording=recording)
        AdaReasoner(model=model, policy=policy).batch(
            [examples[row].text for row in rows], {"max_concurrency": 1}
        )
        return fmean(r.correct for r in model.served), fmean(r.output_tokens for r in model.served)

    def report(name: str, results: list[tuple[float, float]], verdicts: list[str]) -> None:
        gains = [100 * (accuracy - plain) for (accuracy, _), (plain, _) in zip(results, cot, strict=True)]
        accuracy, tokens = np.mean(results, axis=0)
        spread = f"{fmean(gains):+.1f} ± {stdev(gains) / len(gains) ** 0.5:.1f}"
        counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in sorted(set(verdicts)))
        print_row(
            [name, f"{100 * accuracy:.1f}", spread, f"{tokens:.0f}", sum(gain < -2 for gain in gains), counts]
        )

    print_row(["Method", "Accuracy", "Against cot", "Output tokens", "Seeds over 2 points below", "Verdicts"])
    cot = [serve(Policy.always(space), order[_TRAINING:]) for order in splits.values()]
    report("cot", cot, [])
    means = [table[order[_TRAINING:]].mean(axis=0) for order in splits.values()]
    report("best constant action, in hindsight", [tuple(each[each[:, 0].argmax()]) for each in means], [])
    for name, options in learners.items():
        results, verdicts = [], []
        for seed, order in splits.items():
            model = replay.RecordedChatModel(recording=recording)
            training = [examples[row] for row in order[:_TRAINING]]
            run = train_policy(model, training, space=space, budget=Budget(calls=400), seed=seed, **options)
            if len(model.served) > 400:
                raise RuntimeError("The budget was passed.")
            results.append(serve(run.policy, order[_TRAINING:]))
            verdicts.append(run.report.verdict)
        report(name, results, verdicts)


if __name__ == "__main__":
    typer.run(main)
