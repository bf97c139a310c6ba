"""Ordering and splitting examples so that no part is skewed and no question is in two parts."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.stored import whole_characters
from langchain_adareason.tasks.example import Example, Unlabelled
from langchain_adareason.tasks.files import load_examples
from langchain_adareason.tasks.forms import infer_forms

Examples = Iterable[Example | dict[str, Any]]


def as_examples(
    examples: Examples, argument: str = "examples", *, may_lack_answers: bool = False
) -> list[Example]:
    """A checked list. Dicts are read as `load_examples` reads them."""
    if isinstance(examples, Example):
        raise UsageError(f"`{argument}` is one Example. Put it in a list.")
    # As a list, a mapping or a DataFrame would be only its keys, and `load_examples` could not name the mistake.
    # A Hugging Face dataset would lose the names of its classes.
    is_whole = (
        isinstance(examples, str | Mapping) or hasattr(examples, "iloc") or hasattr(examples, "features")
    )
    rows: Any = examples if is_whole or not isinstance(examples, Iterable) else list(examples)
    if isinstance(rows, list) and not rows:
        raise UsageError(f"`{argument}` is empty. Give a list of Example objects, or load_examples(path).")
    is_ready = isinstance(rows, list) and all(isinstance(row, Example) for row in rows)
    checked: list[Any] = rows if is_ready else load_examples(rows)
    if not may_lack_answers and any(isinstance(each, Unlabelled) for each in checked):
        raise UsageError(
            f"`{argument}` holds questions without answers, which only `tune` takes. Keep those that are `is_labelled`."
        )
    return [example.model_copy(update=_whole(dict(example))) for example in checked]


def as_unlabelled(questions: Iterable[str | Example | dict[str, Any]]) -> list[Example]:
    """A checked list, without any answers that the questions came with."""
    if isinstance(questions, str | Mapping) or not isinstance(questions, Iterable):
        raise UsageError(
            "`unlabelled` is a list of questions. For a file, use load_examples(path, answer=[])."
        )
    rows = [{"question": each} if isinstance(each, str) else each for each in questions]
    if all(isinstance(each, Unlabelled) for each in rows):
        return as_examples(rows, may_lack_answers=True) if rows else []
    return as_examples(load_examples(map(_without_answer, rows), answer=[]), may_lack_answers=True)


def _without_answer(row: Any) -> Any:
    return (
        Unlabelled(**{**dict(row), "answer": "unknown", "rationale": None})
        if isinstance(row, Example)
        else row
    )


def _whole(value: Any) -> Any:
    if type(value) is dict:
        return {key: _whole(each) for key, each in value.items()}
    if type(value) is list:
        return list(map(_whole, value))
    return whole_characters(value) if type(value) is str else value


def question_key(inputs: Callable[[Example], Any] | None = None) -> Callable[[Example], str]:
    """Tells questions apart by their conversation and what the program is given, whatever the case and spacing."""

    def key(example: Example) -> str:
        words = _words(inputs(example) if inputs else example.text)
        return digest(
            [words, _words(example.conversation)] if example.history or example.has_media else words
        )

    return key


def _words(given: Any) -> list[Any]:
    if isinstance(given, dict):
        return [[str(name), _words(part)] for name, part in given.items()]
    if isinstance(given, list | tuple):
        return list(map(_words, given))
    if isinstance(given, BaseMessage):
        # Its id and those of its calls are new each time.
        calls = [[call["name"], call["args"]] for call in getattr(given, "tool_calls", ())]
        return _words([given.content, calls] if calls else given.content)
    return str(given).casefold().split()


def without_repeats(
    examples: Sequence[Example], key: Callable[[Example], str], taken: Sequence[Example] = ()
) -> list[Example]:
    """The first example of each question that is not among `taken`."""
    seen = set(map(key, taken))
    kept = []
    for example in examples:
        if (question := key(example)) not in seen:
            seen.add(question)
            kept.append(example)
    return kept


def stratified_order(examples: Sequence[Example], seed: int) -> list[Example]:
    """A shuffle in which every stretch holds each task and label in about its share."""
    rng = random.Random(seed)
    strata: defaultdict[tuple[str, ...], list[Example]] = defaultdict(list)
    for example, form in zip(examples, infer_forms(examples), strict=True):
        label = example.answer_text.strip().casefold() if form.kind in {"label", "yes_no"} else ""
        if example.tool_calls is not None:
            label = " ".join(sorted(call["name"] for call in example.tool_calls))
        strata[example.task or "", form.kind, label].append(example)
    placed = []
    for members in strata.values():
        rng.shuffle(members)
        placed += [((rank + rng.random()) / len(members), example) for rank, example in enumerate(members)]
    return [example for _, example in sorted(placed, key=lambda pair: pair[0])]
