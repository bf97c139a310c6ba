"""What calls may cost before they are answered, so that they do not pass a cap on tokens or dollars."""

import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from langchain_core.messages import BaseMessage

from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.models.length import approximate_tokens
from langchain_adareason.models.prices import PricedModel, Tokens

_MARGIN = 4
"""Calls go side by side only while the cap would bear this many times their expected cost."""
_PATIENCE = 120.0
"""A call is awaited for this many seconds, since one that was cancelled may never report its end."""


@dataclass(frozen=True, slots=True)
class Outgoing:
    """A call that is about to be sent."""

    role: str
    messages: Sequence[BaseMessage]
    model: PricedModel

    @property
    def kind(self) -> str:
        """Calls of one kind are expected to cost alike."""
        return f"{self.role} {self.model.name}"


@dataclass(frozen=True, slots=True)
class _Held:
    kind: str
    cost: Spend
    thread: int = field(default_factory=threading.get_ident)
    since: float = field(default_factory=time.monotonic)


class Reserve:
    """Sets aside, for each call in flight, the most that a call of its kind has cost."""

    def __init__(self, budget: Budget | None, answered: Iterable[tuple[str, Spend]]) -> None:
        self._budget = budget
        self._caps = {name: cap for name, cap in budget.caps.items() if name != "calls"} if budget else {}
        self._held: dict[str, _Held] = {}
        self._most: dict[str, Spend] = {}
        for kind, cost in answered:
            self._learn(kind, cost)

    def must_wait(self, call: Outgoing, spent: Spend) -> bool:
        """The first call of a kind goes alone, to show what it costs, and so do the last before a cap."""
        ending = [
            each.kind
            for each in self._held.values()
            if each.thread != threading.get_ident() and time.monotonic() - each.since < _PATIENCE
        ]
        is_first = call.kind in ending and call.kind not in self._most
        return is_first or bool(ending and self._passed(call, spent, _MARGIN))

    def hold(self, key: str, call: Outgoing, spent: Spend) -> str | None:
        """Set a call's cost aside, or else name the cap that it would pass."""
        if not self._caps:
            return None
        if (cap := self._passed(call, spent)) is None:
            self._held[key] = _Held(call.kind, self._expected(call))
        return cap

    def release(self, key: str, cost: Spend) -> None:
        if held := self._held.pop(key, None):
            self._learn(held.kind, cost)

    def _learn(self, kind: str, cost: Spend) -> None:
        if kind and cost.tokens:
            self._most[kind] = _larger(cost, self._most.get(kind, cost))

    def _expected(self, call: Outgoing) -> Spend:
        most = self._most.get(call.kind)
        # No guess at the length of replies keeps a run from its very first call.
        guess = call.model.reply_tokens if self._most or self._held else 0
        tokens = Tokens(approximate_tokens(call.messages), most.output_tokens if most else guess)
        cost = Spend.of_tokens(tokens, call.model, self._budget, call.role)
        return _larger(cost, most or cost)

    def _passed(self, call: Outgoing, spent: Spend, margin: int = 1) -> str | None:
        total = spent + sum((each.cost for each in self._held.values()), self._expected(call)) * margin
        return next((name for name, cap in self._caps.items() if getattr(total, name) > cap), None)


def _larger(one: Spend, other: Spend) -> Spend:
    return Spend(**{name: max(value, getattr(other, name)) for name, value in one})
