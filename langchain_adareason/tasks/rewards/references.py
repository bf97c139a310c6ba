"""What only the references as a whole can tell: their fields, tools, scales and sets of labels."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.comparison import members
from langchain_adareason.tasks.rewards.fields import reference_object
from langchain_adareason.tasks.rewards.ratings import Scale, ask_for_ratings


@dataclass(frozen=True, kw_only=True)
class References:
    """This sums up the references of one task."""

    fields: frozenset[str] = frozenset()
    scales: dict[str, Scale] = field(default_factory=dict)
    """Each field that could be a rating has its scale here. A bare number has the name ""."""
    are_ratings: bool = False
    are_sets: bool = False
    """Whether a text such as "billing, damage" lists labels."""

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        values: defaultdict[str, list[Any]] = defaultdict(list)
        for example in examples:
            whole = reference_object(example)
            for _, name, value in members([whole, *(call["args"] for call in example.tool_calls or ())]):
                values[name] += [] if value is None else [value]
            if whole is None and example.has_answer:
                values[""].append(example.answer)
        return cls(
            fields=frozenset(values),
            scales={name: scale for name, each in values.items() if (scale := Scale.of(each))},
            are_ratings=ask_for_ratings(examples),
            are_sets=_are_sets([listed(str(text)) for text in values.get("", ())]),
        )


def listed(text: str) -> list[Any]:
    """The items of a JSON list, or of a text that separates them by commas."""
    if text.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            return list(json.loads(text))
    return [item.strip() for item in re.split(r"[,;|\n\u3001\uff0c\u060c]", text) if item.strip()]


def _are_sets(references: list[list[Any]]) -> bool:
    """Labels that stand alone in some references stand together in others, and never twice."""
    lists = [[str(item).casefold() for item in items] for items in references]
    alone = {items[0] for items in lists if len(items) == 1 and re.search(r"[^\W\d]", items[0])}
    together = [item for items in lists if len(items) > 1 for item in items]
    are_distinct = all(len(set(items)) == len(items) for items in lists)
    return are_distinct and 2 * sum(item in alone for item in together) > len(together)
