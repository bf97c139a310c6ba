"""What a wrapper was asked, from which it makes its calls."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from langchain_adareason.models.call import Call
from langchain_adareason.models.leaf import Settings
from langchain_adareason.models.structure import (
    AnyRunnable,
    bound_kwargs,
    configured,
)


@dataclass(frozen=True, slots=True)
class Request:
    """What a wrapper was asked."""

    model: AnyRunnable
    messages: list[BaseMessage]
    config: RunnableConfig
    kwargs: Mapping[str, Any]
    outer: Settings
    """What a wrapper around this one chose. It wins over this one's own settings."""
    structured: bool = False
    """A schema is bound later, out of sight, as an agent does after its middleware."""
    models: Mapping[str, AnyRunnable] = field(default_factory=dict)
    """The other models that a route may call, bound as `model` is."""

    @property
    def named_question(self) -> str | None:
        """The question, if the caller named it in `configurable["adareason_question"]`."""
        return self.config.get("configurable", {}).get("adareason_question")

    @property
    def has_schema(self) -> bool:
        """Whether the caller asked for structured output."""
        kwargs = self._all_kwargs()
        names = ("ls_structured_output_format", "response_format", "format")
        return self.structured or any(kwargs.get(name) for name in names)

    @property
    def has_tools(self) -> bool:
        """Whether the caller offers tools, other than as a way to structured output."""
        kwargs = self._all_kwargs()
        return bool(kwargs.get("tools")) and "ls_structured_output_format" not in kwargs

    @property
    def is_continued(self) -> bool:
        """Whether the provider keeps the earlier turns, and puts this request after them."""
        kwargs = self._all_kwargs()
        return any(kwargs.get(name) for name in ("previous_response_id", "conversation"))

    @property
    def schemas(self) -> str:
        """The tools or the output's schema, which are paid for as input."""
        kwargs = self._all_kwargs()
        structured = kwargs.get("ls_structured_output_format")
        offered = kwargs.get("tools") or (structured or {}).get("schema")
        if (
            not structured
            and isinstance(native := kwargs.get("response_format"), dict)
            and "json_schema" in native
        ):
            offered = [*(offered or ()), native]
        return json.dumps(offered, default=str) if offered else ""

    def call(
        self,
        messages: list[BaseMessage],
        settings: Mapping[str, Any] | None = None,
        *,
        fresh: bool = False,
        role: str = "program",
        notes: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> Call:
        """A call of the wrapped model that keeps the caller's tools, schema and other arguments."""
        values = {**(settings or {}), **self.outer.values}
        return Call(self.model, messages, values, self.kwargs, fresh or self.outer.fresh, role, notes or {})

    def _all_kwargs(self) -> dict[str, Any]:
        return {**bound_kwargs(configured(self.model, self.config)), **self.kwargs}
