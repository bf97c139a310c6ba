"""Logged questions, and which of them a run looks at."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from heapq import nsmallest
from typing import Any

from langchain_adareason.digest import digest
from langchain_adareason.tasks.example import Example, Unlabelled
from langchain_adareason.tasks.splits import Examples, as_examples, question_key, without_repeats

MOST_SAMPLED, MOST_LISTED = 1000, 50


def parted(examples: Examples) -> tuple[Any, list[Example]]:
    """Those with answers, as they were given, and those without."""
    rows = (
        list(examples)
        if isinstance(examples, Iterable) and not isinstance(examples, str | Mapping | Example)
        else None
    )
    if rows is None or hasattr(examples, "features") or hasattr(examples, "iloc"):
        return examples, []
    logs: list[Any] = [each for each in rows if isinstance(each, Unlabelled)]
    return [each for each in rows if not isinstance(each, Unlabelled)], logs


def sampled(logs: Sequence[Example], labelled: Sequence[Example], seed: int) -> list[Example]:
    """A random part of the new questions, whatever their order. Those that were rated down have a part of their own."""

    def draw(among: Iterable[Example], count: int) -> list[Example]:
        return nsmallest(count, among, key=lambda each: digest([seed, each.text, each.id]))

    drawn = draw(logs, MOST_SAMPLED) + draw(filter(was_rated_down, logs), MOST_LISTED)
    drawn = as_examples(drawn, may_lack_answers=True) if drawn else []
    return without_repeats(drawn, log_key, taken=labelled if drawn else ())


def was_rated_down(example: Example) -> bool:
    """Whether it has no answer because a user rejected the one that it got."""
    return isinstance(example, Unlabelled) and example.was_rated_down


def _whole(example: Example) -> Any:
    return [example.text, example.variables]


log_key: Callable[[Example], str] = question_key(_whole)
