"""Choosing among hosted models, on their published replies: `tune` on 100 questions, then serve 500 others."""

import importlib
import random
import sys
from collections import Counter
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import typer

from benchmarks.common import print_row, remembered_embeddings
from langchain_adareason import AdaReasoner, Budget, Example, Prices, tune
from langchain_adareason.policy.features.embedding import MINILM

_LEARNED, _SERVED, _CALLS, _MAX_LOSS = 100, 500, 800, 0.02


class Result(NamedTuple):
    """Of one seed, against the baseline on the same questions."""

    points: float
    bill: float
    verdict: str
    is_covered: bool
    """Whether the loss was no more than the report had ruled out."""


def one_seed(tables: Any, table: Any, seed: int) -> Result:
    rows = random.Random(seed).sample(table.rows, len(table.rows))
    examples = [Example(question=row["question"], answer=row["answer"]) for row in rows[: _LEARNED + _SERVED]]
    learned, served = examples[:_LEARNED], examples[_LEARNED:]
    prices = {arm: Prices(input=sent, output=received) for arm, (sent, received) in table.prices.items()}
    model = table.model(table.baseline)
    models = {arm: table.model(arm) for arm in prices if arm != table.baseline}
    table.rewind()
    run = tune(
        model,
        learned,
        models=models,
        change=["model"],
        max_loss=_MAX_LOSS,
        reward=tables.reward,
        budget=Budget(calls=_CALLS, prices=prices[table.baseline], prices_by_model=prices),
        embeddings=remembered_embeddings(MINILM),
        max_concurrency=1,
        seed=seed,
    )
    if table.calls > _CALLS:
        raise RuntimeError("The budget was passed.")

    def serve(llm: Any) -> tuple[float, float]:
        table.rewind()
        replies = llm.batch([each.text for each in served], {"max_concurrency": 1})
        return fmean(map(tables.reward, replies, served)), table.dollars

    before, old_bill = serve(model)
    after, new_bill = serve(AdaReasoner(model=model, models=models, policy=run.policy))
    report = run.report
    is_covered = report.is_withheld or after - before >= report.gain.low
    return Result(
        100 * (after - before),
        new_bill / old_bill,
        "untouched" if report.is_withheld else report.verdict,
        is_covered,
    )


def main(shared: Path, table: list[str] | None = None, seeds: int = 20, first_seed: int = 0) -> None:
    """SHARED holds tables/ and tools/tables.py. By default every table is run."""
    sys.path.insert(0, str(shared / "tools"))
    tables = importlib.import_module("tables")
    print_row(
        [
            "Table",
            "Points",
            "Bill",
            "Seeds over 4 points below",
            "Worst seed",
            "Below the interval",
            "Verdicts",
        ]
    )
    for name in table or sorted(
        each.name.removesuffix(".jsonl.xz") for each in (shared / "tables").glob("*.xz")
    ):
        replayed = tables.Table(name)
        results = [one_seed(tables, replayed, seed) for seed in range(first_seed, first_seed + seeds)]
        points, bills, verdicts, covered = zip(*results, strict=True)
        print_row(
            [
                name,
                f"{fmean(points):+.1f} ± {stdev(points) / seeds**0.5:.1f}",
                f"{fmean(bills):.1%} ± {100 * stdev(bills) / seeds**0.5:.1f}",
                sum(round(each, 6) < -4 for each in points),
                f"{min(points):+.1f}",
                covered.count(False),
                ", ".join(f"{count} {verdict}" for verdict, count in sorted(Counter(verdicts).items())),
            ]
        )


if __name__ == "__main__":
    typer.run(main)
