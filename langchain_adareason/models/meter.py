"""Counting and capping the calls of models that a program holds itself."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import LLMResult

from langchain_adareason.models.faults import Fault, WithheldReplyError, classify, require_finished
from langchain_adareason.models.gate import gated_call, note_failure
from langchain_adareason.models.messages import was_cut_off
from langchain_adareason.models.prices import PricedModel
from langchain_adareason.models.reserve import Outgoing
from langchain_adareason.models.scope import CallScope, billed, describing, request_digest

STAND_IN = "adareason:stand_in"
"""Tags a tool that only gives a chosen result, so that a rehearsal can go on through it."""


class Meter(BaseCallbackHandler):
    """A callback can stop a call, but cannot replay or retry it, so that is done for a whole trial instead."""

    raise_error = True

    def __init__(self, scope: CallScope) -> None:
        self._scope = scope
        self._open: dict[UUID, list[BaseMessage]] = {}
        self._max_retries: dict[UUID, int | None] = {}

    def on_chat_model_start(
        self,
        serialized: Any,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        **given: Any,
    ) -> None:
        if gated_call.get() is not None:
            return
        scope = self._scope
        traced = {
            name: value for name, value in (given.get("metadata") or {}).items() if name.startswith("ls_")
        }
        arguments = {**traced, **(given.get("invocation_params") or {}), **(given.get("options") or {})}
        scope.requests.add(request_digest("program", describing(arguments), messages[0]))
        scope.end_any_rehearsal()
        scope.check_not_looping()
        own, paid_for = (serialized or {}).get("kwargs", {}), billed(messages[0], arguments)
        model = PricedModel.of_client(traced, own.get("openai_api_base"))
        with scope.watching():
            scope.gate.admit(str(run_id), Outgoing("program", paid_for, model))
        self._open[run_id] = paid_for
        self._max_retries[run_id] = own.get("max_retries")

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **given: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompts[0])]], run_id=run_id, **given)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if (messages := self._open.pop(run_id, None)) is not None:
            replies = (
                getattr(each, "message", None) or AIMessage(each.text) for each in response.generations[0]
            )
            reply = next(replies, AIMessage(""))
            self._scope.add(self._scope.gate.settle(str(run_id), "program", messages, reply))
            self._scope.was_cut_off |= was_cut_off(reply)
            self._scope.is_unanswered = False
            try:
                if not response.generations[0]:
                    raise WithheldReplyError("no choices", Fault.REJECTED)  # noqa: TRY301
                require_finished(reply)
            except WithheldReplyError as error:
                self._note(error, run_id)
                raise

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if (messages := self._open.pop(run_id, None)) is not None:
            self._note(error, run_id)
            self._scope.add(self._scope.gate.fail(str(run_id), "program", messages, error))

    def on_tool_start(self, *_: Any, tags: list[str] | None = None, **__: Any) -> None:
        if STAND_IN not in (tags or ()):
            self._scope.end_any_rehearsal()

    def on_tool_error(self, error: BaseException, **_: Any) -> None:
        self._scope.tool_error = error

    on_retriever_error = on_tool_error

    def _note(self, error: BaseException, run_id: UUID) -> None:
        if isinstance(error, Exception):
            self._scope.model_error = error
            self._scope.is_unanswered = classify(error) is not Fault.UNPARSABLE
            note_failure(error, self._max_retries[run_id])


@contextmanager
def meters_unlogged() -> Iterator[None]:
    """LangChain logs whatever a callback raises, and a meter or a guard raises on purpose."""

    def is_worth_logging(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith(("Error in Meter.on_", "Error in ToolGuard.on_"))

    logger = logging.getLogger("langchain_core.callbacks.manager")
    logger.addFilter(is_worth_logging)
    try:
        yield
    finally:
        logger.removeFilter(is_worth_logging)
