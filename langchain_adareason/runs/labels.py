"""The labels among the references: which one a reply gave, and how often each is caught."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from pydantic import BaseModel

from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.pair import Pair
from langchain_adareason.runs.statistics import sign_test
from langchain_adareason.tasks.forms import are_labels
from langchain_adareason.tasks.reading.objects import leaves, read_object, whole_object
from langchain_adareason.tasks.reading.words import terms
from langchain_adareason.tasks.rewards.base import RIGHT

_LONGEST_LABEL = 80
_TOOL = re.compile(r"(?:^|\), )([\w.-]+)\(\{")
_BEYOND_LUCK = 0.02
FEWEST_CAUGHT, _NEARLY_ALL = 3, 0.75
"""Too few for a test. But to lose every one of these, where nearly all were caught, is evidence enough."""
_INDISCRIMINATE = 2 / 3


class LabelSet:
    """Finds the label that a reply names. Punctuation counts only where it tells labels apart, as -1 from 1."""

    def __init__(self, labels: Iterable[str]) -> None:
        exact = {_plain(each): each for each in labels}
        self._alike = Counter(map(terms, exact))
        self.by_key = {self.key(label): label for label in exact.values()}

    def key(self, text: str) -> Hashable:
        return _plain(text) if self._alike[terms(text)] > 1 else terms(text)

    def find(self, text: str) -> str | None:
        return self.by_key.get(self.key(text))


class Reading(NamedTuple):
    """One field of one reply. None stands for no known label."""

    field: str
    wanted: str | None
    given: str | None


class Labels:
    """The fields of some references whose values repeat. A text, or the names of the tools, is the field ""."""

    def __init__(self, references: Iterable[str]) -> None:
        values = defaultdict[str, list[str]](list)
        for reference in references:
            for field, value in _fields(reference).items():
                values[field].append(value)
        sets = {
            field: LabelSet(each) for field, each in values.items() if max(map(len, each)) <= _LONGEST_LABEL
        }
        self.fields = {
            field: labels
            for field, labels in sets.items()
            if are_labels([labels.find(each) or each for each in values[field]])
        }

    def read(self, reference: str, outcome: Outcome) -> Iterator[Reading]:
        wanted = _fields(reference)
        said = wanted if outcome.score >= RIGHT else _said(outcome, reference)
        for field, labels in self.fields.items():
            right, given = (labels.find(each[field]) if field in each else None for each in (wanted, said))
            # Where the label is the whole answer, the reward has the last word.
            is_overruled = said is not wanted and given == right and reference == wanted.get(field)
            yield Reading(field, right, None if is_overruled else given)


class LabelRecall(BaseModel):
    """How many of one label's examples each side caught."""

    label: str
    examples: int
    before: int
    after: int
    is_wiped_out: bool = False
    """Whether half of its catches or more were lost, and not by luck."""

    def __str__(self) -> str:
        return f"{self.label} is caught {self.after} times of {self.examples}, down from {self.before}"


class Catch(NamedTuple):
    """Whether each side of a pair gave the label that was wanted."""

    pair: Pair
    before: bool
    after: bool


def by_label(pairs: Sequence[Pair]) -> dict[str, list[Catch]]:
    """Each label's scored pairs."""
    found = defaultdict[str, list[Catch]](list)
    for pair, before, after in _readings(pairs):
        if before.wanted is not None:
            found[_name(before.field, before.wanted)].append(
                Catch(pair, before.given == before.wanted, after.given == after.wanted)
            )
    return found


def recall(pairs: Sequence[Pair]) -> list[LabelRecall]:
    """The label that lost the largest share comes first, where a share of few examples counts for less."""
    wrong = [each for _, each, _ in _readings(pairs) if each.given is not None and each.given != each.wanted]
    false_alarms, found = Counter(_name(each.field, each.given or "") for each in wrong), []
    for label, cases in by_label(pairs).items():
        before, after = sum(case.before for case in cases), sum(case.after for case in cases)
        lost = sum(case.before and not case.after for case in cases)
        is_sure = sign_test(lost, lost + after - before) <= _BEYOND_LUCK or (
            not after and before >= max(FEWEST_CAUGHT, _NEARLY_ALL * len(cases))
        )
        is_wiped_out = is_sure and loses_too_many(before, after, false_alarms[label], len(pairs) - len(cases))
        found.append(
            LabelRecall(
                label=label, examples=len(cases), before=before, after=after, is_wiped_out=is_wiped_out
            )
        )
    return sorted(found, key=lambda e: ((e.after - e.before) / (e.examples + FEWEST_CAUGHT), e.label))


def loses_too_many(before: int, after: int, false_alarms: int, others: int) -> bool:
    """Of a label's catches. A call that gave it to nearly all of the `others` caught it for nothing, so more may go."""
    return before > 0 and (4 if false_alarms > _INDISCRIMINATE * others else 2) * after <= before


def label_counts(references: Sequence[str]) -> Counter[str]:
    """By the names that `recall` uses."""
    fields = Labels(references).fields
    return Counter(
        _name(field, fields[field].find(value) or value)
        for reference in references
        for field, value in _fields(reference).items()
        if field in fields
    )


def _readings(pairs: Sequence[Pair]) -> Iterator[tuple[Pair, Reading, Reading]]:
    labels = Labels(pair.reference for pair in pairs)
    for pair in (pair for pair in pairs if pair.is_scored):
        sides = (labels.read(pair.reference, side) for side in (pair.before, pair.after))
        yield from ((pair, before, after) for before, after in zip(*sides, strict=True))


def _name(field: str, label: str) -> str:
    return f"{field}={label}" if field else label


@lru_cache(maxsize=4096)
def _fields(text: str) -> dict[str, str]:
    if (found := whole_object(text)) is not None:
        return _scalars(found)
    return {"": ", ".join(sorted(_TOOL.findall(text))) if _TOOL.match(text) else text}


def _said(outcome: Outcome, reference: str) -> dict[str, str]:
    if "" not in (wanted := _fields(reference)):
        return _scalars(read_object(outcome.output, wanted) or {})
    if _TOOL.match(reference):
        return _fields(outcome.output.partition("\n")[0])
    said = _fields(outcome.answer or outcome.output)
    return {"": next(iter(said.values()))} if len(said) == 1 else {}


def _scalars(fields: dict[str, object]) -> dict[str, str]:
    return {path: str(value) for path, value in leaves(fields).items() if not isinstance(value, list)}


def _plain(text: str) -> str:
    return text.strip().removesuffix(".").casefold()
