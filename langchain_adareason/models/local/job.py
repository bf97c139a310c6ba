"""What passes between a caller and the worker thread."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

Temperature = Annotated[float, Field(ge=0, allow_inf_nan=False)]
TopP = Annotated[float, Field(gt=0, le=1)]
Precision = Literal["auto", "full", "int8"]


class Sampling(BaseModel, frozen=True):
    """How one call's tokens are chosen."""

    temperature: Temperature
    max_tokens: int = Field(ge=1)
    top_p: TopP
    seed: int | None = None
    stop: list[str] = Field(default_factory=list)
    logprobs: bool = False
    top_logprobs: int = Field(default=0, ge=0, le=20)


@dataclass(frozen=True, slots=True, kw_only=True)
class Completion:
    """A finished reply."""

    text: str
    reasoning: str
    is_tool_call: bool
    finish_reason: Literal["stop", "length"]
    input_tokens: int
    output_tokens: int
    reasoning_tokens: int
    """This many of the output tokens came before the answer."""
    was_cut_off_thinking: bool
    logprobs: list[dict[str, Any]] | None


@dataclass(frozen=True, slots=True)
class Piece:
    """The next part of a reply."""

    text: str = ""
    reasoning: str = ""


Event = Piece | Completion | Exception
"""A call is sent its reply in pieces, and then one completion or one error."""


@dataclass(slots=True, kw_only=True)
class Job:
    """One request, and the way back to its caller."""

    messages: list[dict[str, str]]
    settings: Sampling
    thinking: bool | None
    today: date
    max_batch_size: int
    send: Callable[[Event], None]
    grammar: str | None = None
    """The grammar describes the tool calls that the reply may or must be."""
    abandoned: bool = False
    """Set by a caller who has stopped listening."""
