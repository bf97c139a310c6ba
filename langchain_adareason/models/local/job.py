"""What passes between a caller and the worker thread."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

Temperature = Annotated[float, Field(ge=0, allow_inf_nan=False)]
TopP = Annotated[float, Field(gt=0, le=1)]


class Sampling(BaseModel, frozen=True):
    """The arguments that may differ from call to call."""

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
    is_tool_call: bool
    finish_reason: Literal["stop", "length"]
    input_tokens: int
    output_tokens: int
    logprobs: list[dict[str, Any]] | None


Event = str | Completion | Exception
"""A call is sent its text in pieces, and then one completion or one error."""


@dataclass(slots=True, kw_only=True)
class Job:
    """One request, and the way back to its caller."""

    messages: list[dict[str, str]]
    settings: Sampling
    max_batch_size: int
    send: Callable[[Event], None]
    grammar: str | None = None
    """Of the tool calls that the reply may or must be."""
    abandoned: bool = False
    """Set by a caller who has stopped listening."""
