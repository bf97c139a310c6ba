"""The one gate that every model call of a run goes through: budget, concurrency, retries and journal."""

import random
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, Protocol, TypeVar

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
from langchain_adareason.models.faults import (
    Fault,
    WithheldReplyError,
    classify,
    describe,
    require_finished,
    retry_after,
    sends_behind,
    unparsed_reply,
)
from langchain_adareason.models.prices import ASKED_KEY, PricedModel
from langchain_adareason.models.redaction import scrub
from langchain_adareason.models.reserve import Outgoing, Reserve

_T = TypeVar("_T")

DEFAULT_CONCURRENCY = 8
MAX_SENDS = 8
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 300.0
_LOOK_AGAIN = 0.1

gated_call: ContextVar[tuple["Gate", str] | None] = ContextVar("adareason_gated_call", default=None)
"""The gate and key of the call being sent, if it was admitted already."""
addressee: ContextVar[PricedModel] = ContextVar("adareason_addressee")
"""The model of the call that is on its way to the gate."""
_failed_sends: ContextVar[list[int]] = ContextVar("adareason_failed_sends")


def note_failure(error: BaseException, max_retries: int | None) -> None:
    """Tell the gate how often a bare model sent a request in vain, so that retries do not multiply."""
    if (counts := _failed_sends.get(None)) is not None and classify(error) is Fault.TRANSIENT:
        counts.append(sends_behind(error, max_retries))


class Records(Protocol):
    """Durable JSON records by key."""

    def get(self, key: str) -> Any: ...
    def put(self, key: str, record: Any) -> None: ...
    def records(self) -> dict[str, Any]: ...


class StoredReply(BaseModel):
    """What a provider answered, as far as its client could parse it."""

    reply: dict[str, Any] | None = None
    parse_error: str | None = None

    @property
    def message(self) -> AIMessage:
        return AIMessage(**self.reply) if self.reply else AIMessage("")

    def result(self) -> AIMessage:
        """Return the reply, or raise the parse error that the client raised."""
        if self.parse_error:
            raise OutputParserException(self.parse_error)
        return self.message


class _Record(StoredReply):
    """One logical call in a run's ledger. Only a record from run format 1 holds its own reply."""

    state: Literal["in_flight", "unanswered", "answered"] = "unanswered"
    kind: str = ""
    spend: Spend = Spend()


class Gate:
    """Admits model calls while the budget lasts, and sends none whose reply is known."""

    def __init__(
        self,
        budget: Budget | None,
        ledger: Records,
        replies: Records,
        *,
        max_concurrency: int = DEFAULT_CONCURRENCY,
        already_spent: Spend | None = None,
        on_spend: Callable[[Spend], None] | None = None,
    ) -> None:
        """`ledger` holds this run's calls, which add to `already_spent`. Runs may share their `replies`."""
        if max_concurrency < 1:
            raise UsageError(f"max_concurrency must be at least 1, not {max_concurrency}.")
        self.budget = budget
        self.max_concurrency = max_concurrency
        self._ledger = ledger
        self._replies = replies
        self._on_spend = on_spend
        self._slots = threading.Semaphore(max_concurrency)
        self._lock = threading.Condition(threading.RLock())
        caller = async_caller.get()
        self._stopped = caller.cancelled if caller else threading.Event()
        self._stop_reason: BaseException = RunStoppedError("The run was cancelled.")
        self._in_flight = 0
        self._sent_to: dict[str, PricedModel] = {}
        self.is_closed = False
        """While it is, only the calls that this run has had answered get their replies."""
        self._records = {key: _Record(**record) for key, record in ledger.records().items()}
        in_flight = {key: record for key, record in self._records.items() if record.state == "in_flight"}
        # A process may die between storing a reply and counting it.
        self._uncounted = {key for key in in_flight if replies.get(key)}
        for key, record in in_flight.items():
            record.state = "unanswered"
            record.spend += Spend(lost_calls=int(key not in self._uncounted))
        self.spend = sum((record.spend for record in self._records.values()), already_spent or Spend())
        self._reserve = Reserve(budget, ((record.kind, record.spend) for record in self._records.values()))

    def recall(self, request: str, recipient: str) -> StoredReply | None:
        """The known reply to a request, if any. Run format 1 did not record the recipient."""
        if (record := self._records.get(request)) and (record.reply or record.parse_error):
            return record
        known = self._replies.get(f"{request}/{recipient}") or self._replies.get(request)
        return StoredReply(**known) if known else None

    def call(
        self,
        request: str,
        recipient: str,
        role: str,
        messages: list[BaseMessage],
        send: Callable[[], AIMessage],
    ) -> tuple[StoredReply | AIMessage, Spend]:
        """The reply to one logical call, and its cost. A known reply counts too, so that plans stay the same."""
        key = request if request in self._records else f"{request}/{recipient}"
        if known := self.recall(request, recipient):
            self.charge(key, self._cost(role, messages, known.message))
            return known, self._records[key].spend

        def finished() -> AIMessage:
            reply = send()
            try:
                require_finished(reply)
            except WithheldReplyError:
                self._add(key, self._cost(role, messages, reply).model_copy(update={"calls": 0}))
                raise
            return reply

        with self._slots:
            self.admit(key, Outgoing(role, messages, addressee.get(PricedModel())), may_wait=True)
            token = gated_call.set((self, key))
            parse_error = None
            try:
                reply = self.retrying(finished, key)
            except Exception as error:
                if (fault := classify(error)) is not Fault.UNPARSABLE:
                    self.fail(key, role, messages, error)
                    if isinstance(error, AdaReasonError):
                        raise
                    raise (
                        CallFailedError(describe(error)) if fault is Fault.REJECTED else self.stop(error)
                    ) from error
                reply, parse_error = unparsed_reply(error), describe(error)
            finally:
                gated_call.reset(token)
            known = StoredReply(reply=reply.model_dump(serialize_as_any=True), parse_error=parse_error)
            self._write(self._replies, f"{request}/{recipient}", known)
            return known if parse_error else reply, self.settle(key, role, messages, reply)

    def admit(self, key: str, call: Outgoing, *, may_wait: bool = False) -> None:
        """Count a call as in flight, or raise if it may not be sent."""
        # On an event loop a callback must not wait: it would hold a thread that the calls in flight need to end.
        may_wait = may_wait or async_caller.get() is None
        with self._lock:
            while may_wait and not self._stopped.is_set() and self._reserve.must_wait(call, self.spend):
                self._lock.wait(_LOOK_AGAIN)
            self._count_in(key, 1, call)
            self._sent_to[key] = call.model
        self._save(key)

    def charge(self, key: str, cost: Spend) -> None:
        """Count, once, what was paid for before: as a rule, by another run."""
        if cost.calls and ((record := self._records.get(key)) is None or record.state != "answered"):
            self._count_in(key, cost.calls)
            reused = Spend(reused_calls=0 if key in self._uncounted else cost.calls)
            self._close(key, "answered", cost + reused, cost.calls)

    def settle(self, key: str, role: str, messages: list[BaseMessage], reply: AIMessage) -> Spend:
        """Record that an admitted call was answered, and return what it cost."""
        if (asked := self._sent_to.get(key, PricedModel())).name:
            about = {ASKED_KEY: [asked.name, asked.provider], **reply.response_metadata}
            reply = reply.model_copy(update={"response_metadata": about})
        cost = self._cost(role, messages, reply)
        self._close(key, "answered", cost)
        return cost

    def fail(self, key: str, role: str, messages: list[BaseMessage], error: BaseException) -> Spend:
        """Record that an admitted call raised, and return what it cost."""
        if (fault := classify(error)) is Fault.UNPARSABLE:
            return self.settle(key, role, messages, unparsed_reply(error))
        cost = Spend(calls=int(fault is Fault.REJECTED))
        self._close(key, "unanswered", cost)
        return cost

    def retrying(self, send: Callable[[], _T], key: str) -> _T:
        """Call `send` until it passes or fails for good, backing off after transient faults.

        What the client or `with_retry` sent again counts too, and is expected to be sent again each time.
        """
        sent = 0
        while True:
            counts: list[int] = []
            token = _failed_sends.set(counts)
            try:
                return send()
            except Exception as error:
                if classify(error) is not Fault.TRANSIENT:
                    raise
                batch = sum(counts) or 1
                sent += batch
                self._add(key, Spend(retries=batch - 1))
                if (wait := retry_after(error)) is None:
                    wait = _FIRST_WAIT * (2**sent - 2 ** (sent - batch)) * random.uniform(0.75, 1.25)
                if sent + batch / 2 > MAX_SENDS or wait > _LONGEST_WAIT:
                    raise self.stop(error) from error
                self.count_retry(key, error, batch)
            finally:
                _failed_sends.reset(token)
            self._stopped.wait(wait)
            self.raise_if_stopped()

    def count_retry(self, key: str, error: BaseException, sends: int = 1) -> None:
        """Count a request that is about to be sent again, or stop the run if so many `sends` would pass the cap."""
        with self._lock:
            self._check_retry_cap(sends, describe(error))
            self._add(key, Spend(retries=1))

    def stop(self, error: BaseException) -> BaseException:
        """Admit no more calls, and return the error to raise for the first cause given."""
        scrub(error)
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

    def _count_in(self, key: str, calls: int, call: Outgoing | None = None) -> None:
        self.raise_if_stopped()
        if self.is_closed:
            raise BudgetExceededError("This part of the run is over.")
        with self._lock:
            record = self._records.setdefault(key, _Record())
            caps = self.budget.caps if self.budget else {}
            # A call that was counted before, and rejected, is not counted again.
            committed = self.spend + Spend(calls=self._in_flight - record.spend.calls + calls - 1)
            if spent := next((name for name, cap in caps.items() if getattr(committed, name) >= cap), None):
                raise BudgetExceededError(f"The budget of {caps[spent]:g} {spent} is spent.")
            if record.spend.lost_calls:
                self._check_retry_cap(0, "a call that was lost when an earlier process died")
            if call and (short := self._reserve.hold(key, call, self.spend)):
                raise BudgetExceededError(
                    f"The budget of {caps[short]:g} {short} would not bear another call."
                )
            self._in_flight += calls
            record.state, record.kind = "in_flight", call.kind if call else ""

    def _cost(self, role: str, messages: list[BaseMessage], reply: AIMessage) -> Spend:
        return Spend.of_reply(messages, reply, self.budget, role)

    def _check_retry_cap(self, more: int, cause: str) -> None:
        if self.budget and self.spend.retries + self.spend.lost_calls + more > self.budget.retry_cap:
            raise self.stop(
                RunStoppedError(
                    f"The run passed its cap of {self.budget.retry_cap} retries, on {cause}. "
                    "Resume it with a higher Budget(retries=...)."
                )
            )

    def _add(self, key: str, cost: Spend) -> None:
        with self._lock:
            self._records.setdefault(key, _Record()).spend += cost
            self.spend += cost
        self._save(key)

    def _close(self, key: str, state: Literal["unanswered", "answered"], cost: Spend, calls: int = 1) -> None:
        with self._lock:
            record = self._records[key]
            if record.spend.calls:
                cost = cost.model_copy(update={"calls": 0})
            record.state, record.spend = state, record.spend + cost
            self.spend += cost
            self._in_flight -= calls
            self._sent_to.pop(key, None)
            self._reserve.release(key, cost)
            self._lock.notify_all()
        self._save(key)
        if self._on_spend:
            self._on_spend(self.spend)

    def _save(self, key: str) -> None:
        self._write(self._ledger, key, self._records[key])

    def _write(self, records: Records, key: str, record: BaseModel) -> None:
        try:
            records.put(key, record)
        except RunStoppedError as error:
            self.stop(error)
            raise
