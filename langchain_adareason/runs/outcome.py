"""How one run of a program on one example went."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from langchain_adareason.models.budget import Spend
from langchain_adareason.stored import whole_characters

_Text = Annotated[str, BeforeValidator(whole_characters)]


class Outcome(BaseModel):
    """How one run of a program on one example went."""

    model_config = ConfigDict(frozen=True)

    status: Literal["graded", "unreadable", "failed"]
    """`unreadable` scores 0. `failed` is the doing of the provider, a tool or the judge, and is never scored."""
    score: float = 0.0
    output: _Text = ""
    answer: _Text | None = None
    feedback: _Text = ""
    """What the reward said of the output."""
    error: _Text | None = None
    spend: Spend = Spend()
    """What the program's own calls cost."""
    grading: Spend = Spend()
    seconds: float = 0.0
    was_cut_off: bool = False
    """Whether the token limit ended a reply. It is graded as it stands."""
    not_applied: list[str] = Field(default_factory=list)
    """Settings that the model refused."""
    distinct_questions: int = 0
    """How many different questions the program put to the wrapper."""
    exchange: tuple[_Text, _Text] | None = None
    """The question as the wrapper got it and the model's reply."""
