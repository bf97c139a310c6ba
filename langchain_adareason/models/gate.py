"""The one gate that every model call of a run goes through: budget, concurrency, retries and journal."""

import random
import threading
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel

from langchain_adareason.errors import (
    AdaReasonError,
    BudgetExceededError,
    CallFailedError,
    RunStoppedError,
    UsageError,
)
from langchain_adareason.models.async_caller import async_caller
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.models.faults import Fault, classify, describe, retry_after, unparsed_reply
from langchain_adareason.models.journal import Journal

_T = TypeVar("_T")

DEFAULT_CONCURRENCY = 8
MAX_ATTEMPTS = 8
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 300.0


class _Record(BaseModel):
    """One logical call in the journal."""

    state: Literal["in_flight", "unanswered", "answered"] = "unanswered"
    spend: Spend = Spend()
    reply: dict[str, Any] | None = None
    parse_error: str | None = None


class Gate:
    """Admits model calls while the budget lasts, and replays those that the journal holds."""

    def __init__(
        self,
        budget: Budget | None,
        journal: Journal,
        *,
        max_concurrency: int = DEFAULT_CONCURRENCY,
        already_spent: Spend | None = None,
        on_spend: Callable[[Spend], None] | None = None,
    ) -> None:
        """Open a gate on the calls in `journal`, which add to `already_spent`."""
        if max_concurrency < 1:
            raise UsageError(f"max_concurrency must be at least 1, not {max_concurrency}.")
        self.budget = budget
        self.max_concurrency = max_concurrency
        self._journal = journal
        self._on_spend = on_spend
        self._slots = threading.Semaphore(max_concurrency)
        self._lock = threading.Lock()
        caller = async_caller.get()
        self._stopped = caller.cancelled if caller else threading.Event()
        self._stop_reason: BaseException = RunStoppedError("The run was cancelled.")
        self._in_flight = 0
        self._records = {key: _Record(**record) for key, record in journal.records().items()}
        for record in self._records.values():
            if record.state == "in_flight":
                record.state, record.spend = "unanswered", record.spend + Spend(lost_calls=1)
        self.spend = sum((record.spend for record in self._records.values()), already_spent or Spend())

    def call(
        self, key: str, role: str, messages: list[BaseMessage], send: Callable[[], AIMessage]
    ) -> tuple[AIMessage | OutputParserException, Spend]:
        """The reply to the logical call `key`, or why the client could not parse it, and its cost."""
        record = self._records.get(key)
        if record is None or record.state != "answered":
            with self._slots:
                self.admit(key)
                try:
                    reply = self.retrying(send, key)
                except Exception as error:
                    self.fail(key, role, messages, error)
                    fault = classify(error)
                    if isinstance(error, AdaReasonError):
                        raise
                    if fault is Fault.REJECTED:
                        raise CallFailedError(describe(error)) from error
                    if fault is not Fault.UNPARSABLE:
                        raise self.stop(error) from error
                else:
                    return reply, self.settle(key, role, messages, reply)
            record = self._records[key]
        if record.reply is None:
            return OutputParserException(record.parse_error), record.spend
        return AIMessage(**record.reply), record.spend

    def admit(self, key: str) -> None:
        """Count a call as in flight, or raise if it may not be sent."""
        self.raise_if_stopped()
        with self._lock:
            record = self._records.setdefault(key, _Record())
            if self.budget:
                # A call that was counted before, and rejected, is not counted again.
                committed = self.spend + Spend(calls=self._in_flight - record.spend.calls)
                for name, cap in self.budget.caps.items():
                    if getattr(committed, name) >= cap:
                        raise BudgetExceededError(f"The budget of {cap:g} {name} is spent.")
            if record.spend.lost_calls:
                self._check_retry_cap(0, "a call that was lost when an earlier process died")
            self._in_flight += 1
            record.state = "in_flight"
        self._save(key)

    def settle(self, key: str, role: str, messages: list[BaseMessage], reply: AIMessage) -> Spend:
        """Record the reply to an admitted call, and return what it cost."""
        cost = self._cost(role, messages, reply)
        record = self._records[key]
        record.reply = reply.model_dump(serialize_as_any=True)
        self._close(key, "answered", cost)
        return cost

    def fail(self, key: str, role: str, messages: list[BaseMessage], error: BaseException) -> Spend:
        """Record that an admitted call raised, and return what it cost."""
        fault = classify(error)
        if fault is Fault.UNPARSABLE:
            self._records[key].parse_error = describe(error)
            cost = self._cost(role, messages, unparsed_reply(error))
        else:
            cost = Spend(calls=int(fault is Fault.REJECTED))
        self._close(key, "answered" if fault is Fault.UNPARSABLE else "unanswered", cost)
        return cost

    def retrying(self, send: Callable[[], _T], key: str) -> _T:
        """Call `send` until it passes or fails for good, backing off after transient faults."""
        attempt = 1
        while True:
            try:
                return send()
            except Exception as error:
                if classify(error) is not Fault.TRANSIENT:
                    raise
                wait = retry_after(error)
                if wait is None:
                    wait = _FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.75, 1.25)
                if attempt == MAX_ATTEMPTS or wait > _LONGEST_WAIT:
                    raise self.stop(error) from error
                self.count_retry(key, error)
            self._stopped.wait(wait)
            self.raise_if_stopped()
            attempt += 1

    def count_retry(self, key: str, error: BaseException) -> None:
        """Count a request that is about to be sent again, or stop the run at the cap."""
        with self._lock:
            self._check_retry_cap(1, describe(error))
            record = self._records.setdefault(key, _Record())
            record.spend += Spend(retries=1)
            self.spend += Spend(retries=1)
        self._save(key)

    def stop(self, error: BaseException) -> BaseException:
        """Admit no more calls, and return the error to raise for the first cause given."""
        if not self._stopped.is_set():
            ours = isinstance(error, AdaReasonError) or not isinstance(error, Exception)
            self._stop_reason = error if ours else RunStoppedError(f"The run stopped on {describe(error)}")
            if not ours:
                self._stop_reason.__cause__ = error
            self._stopped.set()
        return self._stop_reason

    def raise_if_stopped(self) -> None:
        if self._stopped.is_set():
            raise self._stop_reason

    def _cost(self, role: str, messages: list[BaseMessage], reply: AIMessage) -> Spend:
        prices = self.budget.prices_by_role.get(role, self.budget.prices) if self.budget else None
        return Spend.of_reply(messages, reply, prices)

    def _check_retry_cap(self, more: int, cause: str) -> None:
        if self.budget and self.spend.retries + self.spend.lost_calls + more > self.budget.retry_cap:
            raise self.stop(
                RunStoppedError(
                    f"The run passed its cap of {self.budget.retry_cap} retries, on {cause}. "
                    "Resume it with a higher Budget(retries=...)."
                )
            )

    def _close(self, key: str, state: Literal["unanswered", "answered"], cost: Spend) -> None:
        with self._lock:
            record = self._records[key]
            if record.spend.calls:
                cost = cost.model_copy(update={"calls": 0})
            record.state, record.spend = state, record.spend + cost
            self.spend += cost
            self._in_flight -= 1
        self._save(key)
        if self._on_spend:
            self._on_spend(self.spend)

    def _save(self, key: str) -> None:
        try:
            self._journal.put(key, dict(self._records[key]))
        except RunStoppedError as error:
            self.stop(error)
            raise
