"""The race's questions: some to learn from, some for development, and a test."""

import random
import re
from pathlib import Path

from benchmarks.common import dataset_mix, read_set
from langchain_adareason import Example
from langchain_adareason.evaluation.splits import question_key, without_repeats

_SETS = ("multiarith", "svamp")
_TRAINING, _DEVELOPMENT, _TEST = 100, 100, 300
_SAME_STORY = 0.6
"""The share of two questions' words that both have."""


def race_splits(datasets: Path) -> dict[str, list[Example]]:
    """These sets retell stories with other names and numbers, which would reward a demonstration unfairly."""
    training, development = dataset_mix(datasets, _SETS, (_TRAINING, _DEVELOPMENT))
    told = [_words(example) for example in training + development]
    test = []
    for name in _SETS:
        untold = [e for e in without_repeats(read_set(datasets, name), question_key()) if _is_new(e, told)]
        random.Random(0).shuffle(untold)
        test += untold[: _TEST // len(_SETS)]
    return {"training": training, "development": development, "test": test}


def _words(example: Example) -> set[str]:
    return set(re.findall(r"[a-z]+", example.text.casefold()))


def _is_new(example: Example, told: list[set[str]]) -> bool:
    words = _words(example)
    return all(len(words & story) < _SAME_STORY * len(words | story) for story in told)
