"""What is still wrong after the search: labels that are confused, and references that look mistaken."""

from collections import Counter
from collections.abc import Hashable, Sequence

from pydantic import BaseModel

from langchain_adareason.runs.views.changes import shorten
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.reading.words import terms
from langchain_adareason.tasks.rewards.base import RIGHT
from langchain_adareason.tasks.rewards.fields import wrong_fields
from langchain_adareason.tuning.advice import NEARLY_PERFECT
from langchain_adareason.tuning.search import Search

MOST_LISTED = 8
_NEIGHBOURS = 3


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


class _Labels:
    """Finds the label that a reply names. Punctuation counts only where it tells labels apart, as -1 from 1."""

    def __init__(self, examples: Sequence[Example]) -> None:
        exact = {_plain(each.answer): each.answer for each in examples if isinstance(each.answer, str)}
        self._alike = Counter(map(terms, exact))
        self.by_key = {self.key(label): label for label in exact.values()}

    def key(self, text: str) -> Hashable:
        return _plain(text) if self._alike[terms(text)] > 1 else terms(text)


def _plain(text: str) -> str:
    return text.strip().removesuffix(".").casefold()


def find_confusions(search: Search) -> list[Confusion]:
    """The commonest first."""
    examples, found = search.log.examples, Counter[tuple[str, str | None]]()
    labels = _Labels(examples)
    for row, episode in search.incumbent.items():
        example, outcome = examples[row], episode.outcome
        if outcome.score < RIGHT:
            found.update((name, None) for name in wrong_fields(outcome.output, example))
            if 2 * len(labels.by_key) <= len(examples) and (
                given := labels.by_key.get(labels.key(outcome.answer or outcome.output))
            ):
                found[example.answer_text, given] += 1
    return [
        Confusion(wanted=wanted, given=given, count=n)
        for (wanted, given), n in found.most_common(MOST_LISTED)
    ]


def find_suspects(search: Search) -> list[Suspect]:
    """The model gave one other answer however it was asked and, for a label, the nearest examples agree."""
    examples, suspects = search.log.examples, []
    key = _Labels(examples).key
    is_labelled = any(
        "" in site.layout.answers.labelled and site.layout.form and not site.reads_a_context
        for site in search.sites
    )
    for row in search.incumbent:
        outcomes = [
            episode.outcome for episode in search.log.episodes[row] if episode.outcome.status == "graded"
        ]
        said = {key(each.answer or each.output) for each in outcomes}
        if (is_labelled or len(outcomes) > 1) and len(said) == 1 and not any(each.score for each in outcomes):
            if is_labelled:
                directions = search.log.embed([each.text for each in examples])
                nearest = [
                    r for r in (-(directions @ directions[row])).argsort()[: _NEIGHBOURS + 1] if r != row
                ]
                if 2 * sum(key(examples[r].answer_text) in said for r in nearest) <= _NEIGHBOURS:
                    continue
            example, answer = examples[row], shorten(outcomes[-1].answer or outcomes[-1].output, 200)
            suspects.append(
                Suspect(
                    example=example.label,
                    question=example.text,
                    reference=example.answer_text,
                    suggested=answer,
                )
            )
    # Where many look wrong, it is the model that is.
    return suspects if is_labelled or len(suspects) <= len(search.incumbent) * (1 - NEARLY_PERFECT) else []
