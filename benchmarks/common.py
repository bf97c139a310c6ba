"""What several benchmarks share."""

import random
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from langchain_core.embeddings import Embeddings

from langchain_adareason import Example, load_examples
from langchain_adareason.errors import UsageError
from langchain_adareason.policy.features.embedding import LocalEmbeddings
from langchain_adareason.runs.statistics import Interval


class RememberedEmbeddings(Embeddings):
    """Embeds each text once, however many seeds use it."""

    def __init__(self, model_name: str) -> None:
        self.model_name = model_name
        self._embedder = LocalEmbeddings(model_name)
        self._known: dict[str, list[float]] = {}

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            self._known.update(zip(new, self._embedder.embed_documents(new), strict=True))
        return [self._known[text] for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


remembered_embeddings = cache(RememberedEmbeddings)


def read_set(folder: Path, name: str) -> list[Example]:
    if not (file := folder / f"{name}.jsonl").exists():
        raise UsageError(
            f"There is no {file}. The folder has {sorted(each.stem for each in folder.glob('*.jsonl'))}."
        )
    return [example.model_copy(update={"task": name}) for example in load_examples(file)]


def dataset_mix(
    folder: Path, names: Sequence[str], sizes: Sequence[int], seed: int = 0
) -> list[list[Example]]:
    """Disjoint splits of these sizes, each drawing evenly on the named JSON Lines files."""
    rng = random.Random(seed)
    pools = [read_set(folder, name) for name in names]
    for pool in pools:
        rng.shuffle(pool)
    return [[pools[index % len(pools)].pop() for index in range(size)] for size in sizes]


def print_row(cells: Iterable[object]) -> None:
    """One row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def points(interval: Interval, sign: str = "") -> str:
    """A share of accuracy and its interval, in points."""
    value, low, high = (f"{100 * each:{sign}.1f}" for each in (interval.value, interval.low, interval.high))
    return f"{value} ({low} to {high})"
