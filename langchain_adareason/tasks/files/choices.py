"""A row's choices, and which of them its answer names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.context import column_key
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.files.cells import cell_text, is_blank, structured
from langchain_adareason.tasks.reading.choices import reference_letter

_PREFIXES = ("option", "choice", "opt", "op", "ending", "alternative", "candidate", "answer", "ans", "sol")


def choice_columns(names: Iterable[str]) -> list[str]:
    """Find columns that hold one choice each, such as A, B, C or option_a, option_b or choice0, choice1."""
    by_key = {column_key(name): name for name in names}
    series = [(prefix, marks) for prefix in _PREFIXES for marks in (ascii_lowercase, range(26), range(1, 27))]
    for prefix, marks in [*series, ("", ascii_lowercase)]:
        keys = list(takewhile(by_key.__contains__, (f"{prefix}{mark}" for mark in marks)))
        if len(keys) > (1 if prefix else 2):  # columns a and b alone are more likely a prompt's variables
            return [by_key[key] for key in keys]
    return []


def labelled_choices(cells: dict[str, Any]) -> dict[str, str]:
    """The choices, each under the label that the source gives it, or else under its letter."""
    if all(map(is_blank, cells.values())):
        return {}
    column, value = next(iter(cells.items()))
    labels: Iterable[Any] = ascii_uppercase
    if len(cells) > 1:
        value = list(cells.values())
        while is_blank(value[-1]):
            value.pop()
    match value := structured(value):
        case {"text": list(texts)}:
            labels, value = value.get("label", labels), texts
        case Mapping():
            labels, value = value, list(value.values())
        case list() if all(isinstance(each, Mapping) and {"label", "text"} <= each.keys() for each in value):
            labels, value = [each["label"] for each in value], [each["text"] for each in value]
    if not isinstance(value, list | tuple) or len(value) == 1 or len(value) > len(ascii_uppercase):
        raise UsageError(
            f'has no list of 2 to 26 choices in column {column!r}; write it as ["a", "b"], '
            "or pass choices=[] if the column holds something else."
        )
    return {str(label): cell_text(choice, column) for label, choice in zip(labels, value, strict=False)}


def with_letters(
    examples: Sequence[Example], column: str, headers: Sequence[str], first: int | None
) -> list[Example]:
    """The examples, with letters for answers that are the numbers of their choices."""
    listing = [each for each in examples if each.choices]
    if not listing or not all(
        re.fullmatch(r"\d\d?(?:\.0+)?(?:[eE]\+0+)?", each.answer_text) for each in listing
    ):
        return list(examples)

    def letters(start: int) -> list[str | None]:
        places = [(int(float(each.answer_text)) - start, len(each.choices)) for each in listing]
        return [ascii_uppercase[place] if 0 <= place < count else None for place, count in places]

    starts = [start for start in ((0, 1) if first is None else (first,)) if all(letters(start))]
    headed = int(headers[0][-1]) if len(headers) > 1 and headers[0][-1] in "01" else None
    if first is None:
        by_text = [reference_letter(each.answer_text, tuple(each.choices)) for each in listing]
        is_index = headed is not None or re.search(r"label|index|idx", column_key(column))
        if not starts or (all(by_text) and (not is_index or by_text in map(letters, starts))):
            return list(examples)
        starts = [] if all(by_text) else [headed] if headed in starts else [] if headed == 0 else starts
    if len(starts) != 1:
        raise UsageError(
            f"the numbers in column {column!r} do not tell which choice is meant; set first_choice=0 or "
            "first_choice=1 to count from there, or give each answer as a choice's letter."
        )
    found = iter(letters(starts[0]))
    return [each.model_copy(update={"answer": next(found)}) if each.choices else each for each in examples]
