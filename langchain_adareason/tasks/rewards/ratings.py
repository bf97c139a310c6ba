"""Ratings: telling them from other small numbers, and the credit for a near miss."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from langchain_adareason.models.messages import system_text
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.reading.numbers import parse_number
from langchain_adareason.tasks.rewards.comparison import members, spaced

_MOST_WHEN_WRONG = 0.5
_USUAL_TOP, _HIGHEST = 5, 10
_QUALITY = (
    r"quality|relevanc[ey]|coherence|fluency|accuracy|clarity|consistency|satisfaction|similarity|safety"
    r"|toxicity|(?:helpful|useful|faithful|truthful|grounded|correct|complete|concise|polite|harmless)ness"
)
# "home_score" counts goals, and "num_stars" may count anything.
_NAME = re.compile(
    rf"(?:\w+ )*(?:rating|(?:{_QUALITY})(?: score)?)|(?:(?:overall|final|judge|review|sentiment) )?score|stars"
)
_ASKS = re.compile(
    r"(?:^|[.:!?\n] ?|\bplease |\byou )(?:rate|score|grade) (?:this|the|these|how|it|each|from|on)\b"
    r"|\bon a scale (?:of|from) [01] ?(?:to|-) ?\d+\W*(?:how\b|$)|\b(?:give|assign) (?:it |this )?a (?:rating|score)\b"
    r"|^(?:an? |the )?(?:rating|score)\W+(?:(?:from|between) )?[01] ?(?:to|and|-) ?\d",
    re.IGNORECASE,
)


class Scale(NamedTuple):
    """The least and the greatest rating."""

    low: int
    high: int

    @classmethod
    def of(cls, references: Iterable[Any]) -> Self | None:
        """Infer the scale, or None unless the references are small whole numbers with more steps than 0 and 1."""
        texts = {str(reference).strip().removesuffix(".0") for reference in references}
        if not texts or not all(re.fullmatch(r"-?\d\d?", text, re.ASCII) for text in texts):
            return None
        low, high = min(1, *map(int, texts)), max(map(int, texts))
        if high - low > _HIGHEST or high > _HIGHEST or (low, high) in {(0, 0), (0, 1)}:
            return None
        # A few references need not reach the top of their scale.
        is_whole = len(texts) > 2 and len(texts) == high - low + 1  # noqa: PLR2004
        return cls(low, high if is_whole else _USUAL_TOP if high <= _USUAL_TOP else _HIGHEST)

    def credit(self, given: Any, wanted: Any) -> float:
        """Score a wrong rating. The credit falls with the distance, and stays below what counts as right."""
        number, reference = parse_number(str(given)), parse_number(str(wanted))
        if number is None or reference is None:
            return 0.0
        return _MOST_WHEN_WRONG * max(
            0.0, 1 - float(abs(number.value - reference.value)) / (self.high - self.low)
        )


def is_rating(name: str, output: Any = None) -> bool:
    """Whether a field's name says that it is a rating, or its description in the output's schema does."""
    descriptions = (
        type(owner).model_fields[field].description or ""
        for owner, field, _ in members(output)
        if field == name and isinstance(owner, BaseModel) and field in type(owner).model_fields
    )
    return bool(_NAME.fullmatch(spaced(name))) or any(map(_ASKS.search, descriptions))


def ask_for_ratings(examples: Sequence[Example]) -> bool:
    """Whether the wording of every example, or the name of its task, asks for a rating."""
    return all(
        _ASKS.search(f"{system_text(each.messages)}\n{each.question}") or is_rating(each.task or "")
        for each in examples
    )


def as_answer(text: str) -> str:
    """A reply in which "Rating: 4/5" reads as the answer 4."""
    text = re.sub(r"(?<=\d)[\]*]{0,2} ?(?:/|out of) ?(?:[3-9]|10)\b", "", text)
    return re.sub(r"\b(?:rating|score)\*{0,2}:", "Answer:", text, flags=re.IGNORECASE)
