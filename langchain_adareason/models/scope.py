"""Tying the model calls inside a user's program to the run that started it."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langgraph.errors import GraphBubbleUp

from langchain_adareason.digest import digest
from langchain_adareason.errors import AdaReasonError, CallFailedError
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.gate import Gate
from langchain_adareason.models.messages import was_cut_off

MAX_CALLS_PER_SCOPE = 64
"""Ends an agent that loops, before it takes the whole budget."""

current_scope: ContextVar["CallScope | None"] = ContextVar("adareason_scope", default=None)


class SeenEnough(GraphBubbleUp):
    """Ends a program that is only being watched. LangGraph and its retrying middleware let this through."""


@dataclass
class CallScope:
    """One piece of a run, such as a trial. Calls made inside it go through the run's gate."""

    gate: Gate
    key: str
    """Names the piece by its content."""
    sample: int = 0
    """Tells apart pieces with one key that must not share their replies."""
    is_rehearsal: bool = False
    """Answer from known replies alone, and end the program at the first step that would be live."""

    spend: Spend = field(default_factory=Spend)
    requests: set[str] = field(default_factory=set)
    """A digest of each request that was made."""
    was_cut_off: bool = False
    """Whether the token limit ended any of the program's replies. A verifier's are not among them."""
    not_applied: set[str] = field(default_factory=set)
    errors: list[AdaReasonError] = field(default_factory=list)
    """What the gate raised, which the user's program may have swallowed."""
    model_error: Exception | None = None
    """The last error of a model that the program holds itself."""
    is_unanswered: bool = False
    """No model has answered since that error, so the program may have swallowed it."""
    tool_error: BaseException | None = None
    lacks_reply: bool = False
    """A rehearsal ended at a request that was never made before."""
    met_live_step: bool = False
    """A rehearsal ended at a tool, or at a model that the program holds itself."""
    _repeats: Counter[str] = field(default_factory=Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def entered(self) -> Iterator[Self]:
        token = current_scope.set(self)
        try:
            yield self
        finally:
            current_scope.reset(token)

    def call(
        self,
        role: str,
        messages: list[BaseMessage],
        arguments: Mapping[str, Any],
        model: Mapping[str, Any],
        send: Callable[[], AIMessage],
    ) -> AIMessage:
        """Make, or replay, one logical call to the `model` that is so described."""
        self.check_not_looping()
        request, recipient = (
            request_digest(role, arguments, messages),
            digest([describing(model), self.sample]),
        )
        with self._lock:
            self.requests.add(digest([request, recipient]))
            self._repeats[request] += 1
            key = f"{self.key}/{request}/{self._repeats[request]}"
        if self.is_rehearsal:
            if (known := self.gate.recall(key, recipient)) is None:
                self.lacks_reply = True
                raise SeenEnough
            self.add(Spend.of_reply(messages, known.message, self.gate.budget, role))
            return known.result()
        try:
            with self.watching():
                outcome, cost = self.gate.call(key, recipient, role, billed(messages, arguments), send)
        except CallFailedError:
            self.add(Spend(calls=1))
            raise
        self.add(cost)
        self.is_unanswered = False
        reply = outcome if isinstance(outcome, AIMessage) else outcome.result()
        self.was_cut_off |= role.startswith("program") and was_cut_off(reply)
        return reply

    def end_any_rehearsal(self) -> None:
        """End a rehearsal, if this is one, before a step that would be live."""
        if self.is_rehearsal:
            self.met_live_step = True
            raise SeenEnough

    def check_not_looping(self) -> None:
        if self.spend.calls >= MAX_CALLS_PER_SCOPE:
            raise OutputParserException(f"No answer after {MAX_CALLS_PER_SCOPE} model calls.")

    def add(self, cost: Spend) -> None:
        # Faults and reuse are the run's matter: what a piece cost must not depend on them.
        with self._lock:
            self.spend += cost.model_copy(update={"retries": 0, "lost_calls": 0, "reused_calls": 0})

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
        except AdaReasonError as error:
            self.errors.append(error)
            raise


def billed(messages: list[BaseMessage], arguments: Mapping[str, Any]) -> list[BaseMessage]:
    """All that is paid for as input, for an estimate where the provider reports no usage."""
    schema = (arguments.get("ls_structured_output_format") or {}).get("schema")
    return (
        [*messages, SystemMessage(str(offered))]
        if (offered := arguments.get("tools") or schema)
        else messages
    )


def request_digest(role: str, arguments: Mapping[str, Any], messages: list[BaseMessage]) -> str:
    """Names a request by what it says. Part of the journal's format."""
    turns = [(message.type, message.content, getattr(message, "tool_calls", None)) for message in messages]
    return digest([role, arguments, turns])


def describing(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the parameters that can change a model's reply, unlike its address or how the reply travels."""
    idle = ("stream", "url", "endpoint", "timeout", "retries", "ls_integration")
    return {k: v for k, v in parameters.items() if v is not None and not any(word in k for word in idle)}
