"""What is still wrong after the search: labels that are confused, and references that look mistaken."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from langchain_adareason.evidence.bank import ExampleBank
from langchain_adareason.evidence.trials import Episodes, TrialLog
from langchain_adareason.runs.labels import LabelSet
from langchain_adareason.runs.views.changes import shorten
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.forms import are_labels
from langchain_adareason.tasks.privacy import Redact, redacted
from langchain_adareason.tasks.rewards.fields import wrong_fields

NEARLY_PERFECT = 0.9
MOST_LISTED = 8
_NEIGHBOURS = 3
_CASES_A_KIND, _LONGEST_TEXT = 3, 200


class Confusion(BaseModel):
    """A label that is taken for another, or a field that is wrong."""

    wanted: str
    given: str | None
    """None for a field."""
    count: int

    @property
    def name(self) -> str:
        return f"the field {self.wanted}" if self.given is None else f"{self.wanted} taken for {self.given}"


class Suspect(BaseModel):
    """An example whose reference may be wrong: other evidence agrees on another answer."""

    example: str
    question: str
    reference: str
    suggested: str


def _labels(examples: Sequence[Example]) -> LabelSet:
    return LabelSet(each.answer for each in examples if isinstance(each.answer, str))


def find_confusions(log: TrialLog, episodes: Episodes) -> list[Confusion]:
    """The commonest first."""
    return [confusion for confusion, _ in _confused_rows(log, episodes)]


def failures_by_kind(log: TrialLog, episodes: Episodes, redact: Redact) -> list[dict[str, Any]]:
    """For a person who watches the graph: each kind of failure, with its count and a few cases."""
    kinds = {confusion.name: rows for confusion, rows in _confused_rows(log, episodes)}
    named = {row for rows in kinds.values() for row in rows}
    for row, episode in episodes.items():
        if not episode.is_right and row not in named:
            status = episode.outcome.status
            kinds.setdefault("a wrong answer" if status == "graded" else status, []).append(row)

    def case(row: int) -> dict[str, str]:
        example = log.examples[row]
        texts = {
            "question": example.text,
            "reference": example.answer_text,
            "output": episodes[row].outcome.output,
        }
        return {name: shorten(text, _LONGEST_TEXT) for name, text in redacted(texts, redact).items()}

    return [
        {"kind": redacted(name, redact), "count": len(rows), "cases": list(map(case, rows[:_CASES_A_KIND]))}
        for name, rows in kinds.items()
    ]


def _confused_rows(log: TrialLog, episodes: Episodes) -> list[tuple[Confusion, list[int]]]:
    labels, found = _labels(log.examples), defaultdict[tuple[str, str | None], list[int]](list)
    has_labels = are_labels([labels.find(each.answer_text) or each.answer_text for each in log.examples])
    for row, episode in episodes.items():
        example, outcome = log.examples[row], episode.outcome
        if not episode.is_right:
            for name in wrong_fields(outcome.output, example):
                found[name, None].append(row)
            if has_labels and (given := labels.find(outcome.answer or outcome.output)):
                found[example.answer_text, given].append(row)
    commonest = sorted(found.items(), key=lambda item: -len(item[1]))[:MOST_LISTED]
    return [
        (Confusion(wanted=wanted, given=given, count=len(rows)), rows) for (wanted, given), rows in commonest
    ]


def find_suspects(log: TrialLog, episodes: Episodes, banks: Sequence[ExampleBank]) -> list[Suspect]:
    """The model gave one other answer however it was asked and, for a label, the nearest examples agree."""
    examples, suspects = log.examples, []
    key = _labels(examples).key
    is_labelled = any(
        "" in site.layout.answers.labelled and site.layout.form and not site.reads_a_context
        for site in (bank.site for bank in banks)
    )
    for row in episodes:
        outcomes = [episode.outcome for episode in log.episodes[row] if episode.outcome.status == "graded"]
        said = {key(each.answer or each.output) for each in outcomes}
        if (is_labelled or len(outcomes) > 1) and len(said) == 1 and not any(each.score for each in outcomes):
            if is_labelled:
                directions = log.embed([each.text for each in examples])
                nearest = [
                    r for r in (-(directions @ directions[row])).argsort()[: _NEIGHBOURS + 1] if r != row
                ]
                if 2 * sum(key(examples[r].answer_text) in said for r in nearest) <= _NEIGHBOURS:
                    continue
            example, answer = (
                examples[row],
                shorten(outcomes[-1].answer or outcomes[-1].output, _LONGEST_TEXT),
            )
            suspects.append(
                Suspect(
                    example=example.label,
                    question=example.text,
                    reference=example.answer_text,
                    suggested=answer,
                )
            )
    # Where many look wrong, it is the model that is.
    return suspects if is_labelled or len(suspects) <= len(episodes) * (1 - NEARLY_PERFECT) else []
