"""One labelled example."""

import json
from string import ascii_uppercase
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator


class Example(BaseModel):
    """A question with its reference answer."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    question: str
    """The question's stem, without its choices."""
    answer: str | dict[str, JsonValue]
    """The reference: a text, or an object of fields. With `choices`, a letter or the text of a choice."""
    alternatives: list[str] = Field(default_factory=list)
    """Other answers that are right too."""
    choices: list[str] = Field(default_factory=list, max_length=len(ascii_uppercase))
    rationale: str | None = None
    """Reasoning that leads to the answer, used in worked examples."""
    variables: dict[str, Any] = Field(default_factory=dict)
    """Further inputs of the user's prompt, such as `context`."""
    task: str | None = None
    """A name to group results by."""
    id: str | None = None

    @field_validator("question", "answer")
    @classmethod
    def _not_blank(cls, value: Any) -> Any:
        if isinstance(value, str) and not value.strip():
            raise ValueError("must not be blank")
        return value

    @field_validator("alternatives", "choices", "variables", mode="before")
    @classmethod
    def _none_is_empty(cls, value: Any, info: Any) -> Any:
        return value if value is not None else {} if info.field_name == "variables" else []

    @property
    def text(self) -> str:
        """The question as a model sees it: the stem, then one lettered choice a line."""
        lettered = zip(ascii_uppercase, self.choices, strict=False)
        return self.question + "".join(f"\n({letter}) {choice}" for letter, choice in lettered)

    @property
    def answer_text(self) -> str:
        """The reference as a model would write it: the text itself, or an object's JSON."""
        return self.answer if isinstance(self.answer, str) else json.dumps(self.answer, ensure_ascii=False)

    def accepted(self) -> list[Self]:
        """This example, and a copy of it for each alternative."""
        return [self, *(self.model_copy(update={"answer": other}) for other in self.alternatives)]

    @property
    def worked_answer(self) -> str:
        """The rationale, if there is one, and the answer."""
        return f"{self.rationale or ''}\nAnswer: {self.answer_text}".strip()

    @property
    def label(self) -> str:
        """A short name for messages: the id, or the question's start."""
        return self.id or repr(self.question[:60])


class Unlabelled(Example):
    """A question whose answer is not known. It can be asked, and is never graded."""

    answer: str | dict[str, JsonValue] = "unknown"
