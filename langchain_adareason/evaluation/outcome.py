"""How one run of a program on one example went."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from langchain_adareason.models.budget import Spend

# A reply that was cut inside an emoji holds half of it, which no file can take.
_Text = Annotated[str, BeforeValidator(lambda text: text.encode(errors="replace").decode())]


class Outcome(BaseModel):
    """How one run of a program on one example went."""

    model_config = ConfigDict(frozen=True)

    status: Literal["graded", "unreadable", "failed"]
    """`unreadable` scores 0. `failed` is the doing of the provider, a tool or the judge, and is never scored."""
    score: float = 0.0
    output: _Text = ""
    answer: _Text | None = None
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
    """The question as the wrapper got it and the model's reply, where the wrapper keeps them."""
