"""Tying the model calls inside a user's program to the run that started it."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import LLMResult

from langchain_adareason.digest import digest
from langchain_adareason.errors import AdaReasonError, CallFailedError, UsageError
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.gate import Gate
from langchain_adareason.models.messages import was_cut_off

MAX_CALLS_PER_SCOPE = 64
"""Ends an agent that loops, before it takes the whole budget."""

current_scope: ContextVar["CallScope | None"] = ContextVar("adareason_scope", default=None)
gated_call: ContextVar[tuple[Gate, str] | None] = ContextVar("adareason_gated_call", default=None)
"""The gate and key of the call being sent, if it was admitted already."""


class CallScope:
    """One piece of a run, such as an episode. Calls made inside it go through the run's gate."""

    def __init__(self, gate: Gate, key: str) -> None:
        """`key` names the piece, and must be the same whenever the run is replayed."""
        self.gate = gate
        self.key = key
        self.spend = Spend()
        self.was_cut_off = False
        """Whether the token limit ended any of the program's replies. A verifier's are not among them."""
        self.errors: list[AdaReasonError] = []
        """What the gate raised, which the user's program may have swallowed."""
        self.notes: dict[str, Any] = {}
        """What wrappers want to tell the run, such as their decision."""
        self._seen: Counter[str] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def entered(self) -> Iterator["CallScope"]:
        token = current_scope.set(self)
        try:
            yield self
        finally:
            current_scope.reset(token)

    def call(
        self, role: str, messages: list[BaseMessage], arguments: Any, send: Callable[[], AIMessage]
    ) -> AIMessage:
        """Make, or replay, one logical call."""
        self.check_not_looping()
        turns = [
            (message.type, message.content, getattr(message, "tool_calls", None)) for message in messages
        ]
        request = digest([role, arguments, turns])
        with self._lock:
            self._seen[request] += 1
            key = f"{self.key}/{request}/{self._seen[request]}"
        token = gated_call.set((self.gate, key))
        try:
            with self.watching():
                reply, cost = self.gate.call(key, role, messages, send)
        except CallFailedError:
            self.add(Spend(calls=1))
            raise
        finally:
            gated_call.reset(token)
        self.add(cost)
        if isinstance(reply, OutputParserException):
            raise reply
        if role == "program" and was_cut_off(reply):
            self.was_cut_off = True
        return reply

    def check_not_looping(self) -> None:
        if self.spend.calls >= MAX_CALLS_PER_SCOPE:
            raise OutputParserException(f"No answer after {MAX_CALLS_PER_SCOPE} model calls.")

    def add(self, cost: Spend) -> None:
        # Faults are the run's matter: what a piece cost must not depend on them.
        with self._lock:
            self.spend += cost.model_copy(update={"retries": 0, "lost_calls": 0})

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
        except AdaReasonError as error:
            self.errors.append(error)
            raise


def require_scope() -> CallScope:
    """The scope of the current episode."""
    if (scope := current_scope.get()) is None:
        raise UsageError(
            "The program called its model outside a run's episode: while it was being built, or from a thread "
            "of its own. Use LangChain's ContextThreadPoolExecutor, so that the call can be counted."
        )
    return scope


class Meter(BaseCallbackHandler):
    """Counts and caps the calls of models that a program holds unwrapped.

    A callback cannot replay or retry such a call, so that is done for the whole episode instead.
    """

    raise_error = True

    def __init__(self, scope: CallScope) -> None:
        self._scope = scope
        self._open: dict[UUID, list[BaseMessage]] = {}

    def on_chat_model_start(
        self,
        serialized: Any,  # noqa: ARG002
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        **_: Any,
    ) -> None:
        if gated_call.get() is None:
            self._scope.check_not_looping()
            with self._scope.watching():
                self._scope.gate.admit(str(run_id))
            self._open[run_id] = messages[0]

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **_: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompts[0])]], run_id=run_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if (messages := self._open.pop(run_id, None)) is not None:
            generation = response.generations[0][0]
            reply = getattr(generation, "message", None) or AIMessage(generation.text)
            self._scope.add(self._scope.gate.settle(str(run_id), "program", messages, reply))
            if was_cut_off(reply):
                self._scope.was_cut_off = True

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if (messages := self._open.pop(run_id, None)) is not None:
            self._scope.notes["model_error"] = error
            self._scope.add(self._scope.gate.fail(str(run_id), "program", messages, error))

    def on_tool_error(self, error: BaseException, **_: Any) -> None:
        self._scope.notes["tool_error"] = error

    on_retriever_error = on_tool_error


# LangChain logs whatever a callback raises, and the meter raises on purpose, to stop a call.
logging.getLogger("langchain_core.callbacks.manager").addFilter(
    lambda record: not record.getMessage().startswith("Error in Meter.on_")
)
