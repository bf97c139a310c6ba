"""Stored examples, and which of them to show before a question."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, ClassVar, Self

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray
from pydantic import Field

from langchain_adareason.digest import digest
from langchain_adareason.policy.features.question_rule import text_to_embed
from langchain_adareason.policy.features.questions import unit_rows
from langchain_adareason.prompting.shown import Shown, Value
from langchain_adareason.prompting.turns import Reference
from langchain_adareason.tasks.forms import are_labels
from langchain_adareason.tasks.privacy import Redact, private_values, redacted
from langchain_adareason.tasks.reading.words import terms

Vectors = NDArray[np.float32]
Embed = Callable[[Sequence[str]], Vectors]
"""Gives a row of length 1 for each text."""

_MOST_RANKED = 64
_REFERENCE_LENGTH = 12
_MOST_COMPARED, _REMOTE = 300, 0.01
_MOST_COPIES = 8
_KIND_NAME_WEIGHT = 0.5
_KIND_MEMBERS_WEIGHT = 0.5
_VALUES_WEIGHT = 0.6
_MOSTLY = 0.7
_CLOSE = 0.9
_LONGEST_LABEL = 80
_ALIKE = 0.9
_ALIKE_WITH_WORDS_ADDED = 0.8


class Stored(Value):
    """An example that can be shown."""

    undigested: ClassVar[dict[str, Any]] = {"shown": {"closing"}, "id": True}
    """Neither changes what is sent, given the rest."""

    question: str
    shown: Shown
    kind: str = ""
    """Its label or its fields, in words. Empty where answers do not repeat."""
    label: str = ""
    """Its answer, or that answer's only field, where this is one of a few."""
    values: str = ""
    """What its answer copies from the question."""
    origin: str = ""
    """Names the example that it came from or, during a run, its group."""
    id: str = ""
    """The example's own, or a digest of one that looks private."""
    original: str = Field(default="", exclude=True, repr=False)
    """Its question before redaction, by which a run knows near copies. It is never saved."""

    @property
    def reference(self) -> str:
        """What a reply calls it: a digest of what is shown. One of the original would let a value be guessed."""
        return digest(self.shown)[:_REFERENCE_LENGTH]

    @property
    def name(self) -> str:
        return self.id or self.origin or self.reference

    def is_named(self, name: str) -> bool:
        return bool({name, hidden_id(name)} & {self.id, self.origin, self.name} - {""})

    def fits(self, message: str) -> bool:
        """Whether `message` has all that stands around this example's question, such as its variables."""
        return public_terms(self.shown.question) - terms(self.question) <= terms(message)


Ranking = list[tuple[float, Stored]]
"""Examples with their scores for one question, the best first."""


class Answers(Value):
    """What a site's answers are like. The field "" stands for an answer that is plain text."""

    labelled: tuple[str, ...] = ()
    """Fields whose values are a few labels."""
    copied: tuple[str, ...] = ()
    """Fields whose values stand word for word in the message."""

    @classmethod
    def of(cls, answers: Sequence[tuple[str, Reference]], labelled: Sequence[str] = ()) -> Self:
        """From messages with their answers. The fields in `labelled` are known to be so."""
        seen = defaultdict(list)
        for message, answer in answers:
            for name, value in fields_of(answer).items():
                seen[name].append((value, value.casefold() in message.casefold()))
        copied = [
            name for name, each in seen.items() if sum(found for _, found in each) >= _MOSTLY * len(each)
        ]
        repeating = [name for name, each in seen.items() if are_labels([value for value, _ in each])]
        # A text that repeats is a label even where questions name it. A field such as a time is not.
        labelled = [name for name in repeating if not name or name in labelled or name not in copied]
        return cls(labelled=tuple(labelled), copied=tuple(name for name in copied if name not in labelled))

    def stored(self, question: str, shown: Shown, answer: Reference, origin: str = "") -> Stored:
        fields = dict(sorted(fields_of(answer).items()))
        kind = " ".join(
            f"{name} {value}" if name in self.labelled else name for name, value in fields.items()
        )
        label = fields.get(self.labelled[0], "") if len(fields) == len(self.labelled) == 1 else ""
        return Stored(
            question=question,
            shown=shown,
            kind=kind.replace("_", " ").strip(),
            label=label if len(label) <= _LONGEST_LABEL else "",
            values="\n".join(value for name, value in fields.items() if name in self.copied),
            origin=origin,
        )


@dataclass(frozen=True, eq=False)
class Pool:
    """Examples in the order in which fixed ones are taken."""

    examples: tuple[Stored, ...] = ()
    directions: Vectors = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """Of each question, and then of each of `kinds`. Empty where only fixed examples are shown."""

    @classmethod
    def of(cls, examples: Sequence[Stored], embed: Embed) -> Self:
        pool = cls(tuple(examples))
        return cls(pool.examples, embed(pool.texts)) if examples else pool

    @property
    def texts(self) -> list[str]:
        """Those that `directions` stand for."""
        return [*(each.question for each in self.examples), *self.kinds]

    @cached_property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(each.kind for each in self.examples))

    @cached_property
    def known_directions(self) -> dict[str, Vectors]:
        return dict(zip(self.texts, self.directions, strict=False))

    def fixed(self, question: str, count: int, origin: str | None = None) -> list[Stored]:
        """The first examples, but for the question itself."""
        asked = terms(question)
        others = (each for row, each in enumerate(self.examples) if not self.is_own(row, asked, origin))
        return list(islice(others, count))

    def ranking(
        self, question: str, direction: Vectors, origin: str | None = None, *, with_own: bool = False
    ) -> Ranking:
        """Of the nearer examples.

        Nearness of meaning counts most. An example also gains where the question is near its kind of answer,
        by name and by the kind's other members, and where the question holds values shaped like its own.
        """
        size, asked = len(self.examples), terms(question)
        if not size:
            return []
        cosines = self.directions @ direction
        nearness, of_names = cosines[:size], cosines[size:]
        rows = (
            np.argpartition(-nearness, _MOST_RANKED)[:_MOST_RANKED]
            if size > _MOST_RANKED
            else np.arange(size)
        )
        counted = np.ones(size)
        if not with_own:
            counted[[row for row in rows.tolist() if self.is_own(row, asked, origin)]] = 0
        rows = np.sort(rows[counted[rows] > 0])
        members = np.bincount(self._kind_rows, counted).clip(1)
        of_members = np.bincount(self._kind_rows, nearness * counted) / members
        of_kinds = _KIND_NAME_WEIGHT * of_names + _KIND_MEMBERS_WEIGHT * of_members
        shapes = _shapes(question)
        of_values = [len(shapes & (own := self._shapes[row])) / (len(own) + 1) for row in rows.tolist()]
        scores = nearness[rows] + of_kinds[self._kind_rows[rows]] + _VALUES_WEIGHT * np.array(of_values)
        order = np.argsort(-scores, kind="stable")
        return list(zip(scores[order].tolist(), (self.examples[row] for row in rows[order]), strict=True))

    def own_labels(self, question: str, direction: Vectors) -> set[str]:
        """Those of the stored examples that are this very question."""
        asked, nearness = public_terms(question), self.directions[: len(self.examples)] @ direction
        rows = np.argpartition(-nearness, min(_MOST_COPIES, len(nearness) - 1))[:_MOST_COPIES].tolist()
        near = (self.examples[row] for row in rows)
        return {each.label for each in near if is_near_copy(asked, public_terms(each.question))}

    def nearness(self, direction: Vectors) -> float:
        """The cosine of the nearest question."""
        return float((self.directions[: len(self.examples)] @ direction).max())

    @cached_property
    def closeness(self) -> float:
        """A cosine that few questions reach with their nearest other one."""
        questions = self.directions[: len(self.examples)]
        cosines = questions[:_MOST_RANKED] @ questions.T
        np.fill_diagonal(cosines, -1)
        return float(np.quantile(cosines.max(axis=1), _CLOSE))

    def is_remote(self, direction: Vectors, likely: Sequence[Stored]) -> bool:
        """Whether a question is unlike all of its examples. The `likely` ones are tried first, for speed."""
        known = self.known_directions
        near = (known[each.question] @ direction for each in likely if each.question in known)
        if not (known and direction.size) or any(each >= self._remoteness for each in near):
            return False
        return self.nearness(direction) < self._remoteness

    @cached_property
    def _remoteness(self) -> float:
        """A cosine that hardly any question falls below with its nearest other one, copies aside."""
        questions = self.directions[: len(self.examples)]
        cosines = questions[:_MOST_COMPARED] @ questions.T
        return float(np.quantile(np.where(cosines < _CLOSE, cosines, -1).max(axis=1), _REMOTE))

    def without(self, names: Collection[str]) -> "Pool":
        kept = Pool(tuple(each for each in self.examples if not any(map(each.is_named, names))))
        known = self.known_directions
        return Pool.of(kept.examples, lambda texts: np.array([known[t] for t in texts])) if known else kept

    def is_own(self, row: int, asked: frozenset[str], origin: str | None) -> bool:
        """Whether an example is of this group, or a near copy of the question with these words."""
        example = self.examples[row]
        # Questions about different pictures are often worded alike.
        return example.origin == origin or (
            is_near_copy(asked, self._words[row]) and not example.shown.has_media
        )

    @cached_property
    def _kind_rows(self) -> NDArray[np.intp]:
        places = {kind: place for place, kind in enumerate(self.kinds)}
        return np.array([places[each.kind] for each in self.examples], np.intp)

    @cached_property
    def _words(self) -> list[frozenset[str]]:
        return [terms(each.original or each.question) for each in self.examples]

    @cached_property
    def _shapes(self) -> list[frozenset[Any]]:
        return [_shapes(each.values) for each in self.examples]


def directions(embeddings: Embeddings, texts: Sequence[str]) -> Vectors:
    """An `Embed`, once it has its embedder."""
    vectors = embeddings.embed_documents([text_to_embed(text) for text in texts])
    return unit_rows(np.array(vectors, dtype=float)).astype(np.float32)


def hidden_id(name: str) -> str:
    """What is stored in place of an id that looks private."""
    return digest(name)[:_REFERENCE_LENGTH]


def id_order(name: str) -> str:
    """Sorts row9 before row10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def stored_id(name: str | None, redact: Redact) -> str:
    """An id may be a customer's address or account."""
    return "" if not name else name if redacted(name, redact) == name else hidden_id(name)


def is_near_copy(one: frozenset[str], other: frozenset[str]) -> bool:
    """Of two questions' words. Embeddings are no guide: they hardly tell "at 6" from "at 7"."""
    shared = len(one & other)
    is_extended = shared == min(len(one), len(other))
    return shared >= (_ALIKE_WITH_WORDS_ADDED if is_extended else _ALIKE) * (len(one) + len(other) - shared)


def public_terms(text: str) -> frozenset[str]:
    """Its words but for private values, in which a stored example differs from its own question."""
    return terms(text) - terms(" ".join(private_values(text)))


def fields_of(answer: Reference) -> dict[str, str]:
    """Those that are filled, as text."""
    fields: Mapping[str, Any] = answer if isinstance(answer, dict) else {"": answer}
    return {
        name: value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in fields.items()
        if value not in (None, "", [], {})
    }


def _shapes(text: str) -> frozenset[Any]:
    """Words, signs and pairs of them, with all numbers alike."""
    lines = [re.findall(r"\w+|[^\w\s]", line) for line in re.sub(r"\d+", "0", text.casefold()).splitlines()]
    return frozenset(each for line in lines for each in (*line, *pairwise(line)))
