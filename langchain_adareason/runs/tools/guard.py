"""Stopping a tool that has no consent, and swapping in the stand-ins, while one trial runs.

LangChain tells callbacks of a tool before its body runs, which is enough to refuse it. A callback cannot supply
a result, and a finished graph takes no middleware, so stand-ins go through `BaseTool.run` itself.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook

from langchain_adareason.errors import UsageError
from langchain_adareason.models.gate import gated_call
from langchain_adareason.models.meter import STAND_IN
from langchain_adareason.models.scope import CallScope, SeenEnough
from langchain_adareason.runs.override import Override
from langchain_adareason.runs.tools.hosted import hosted_tools
from langchain_adareason.runs.tools.rules import ToolRules
from langchain_adareason.runs.tools.stand_in import stand_in_for
from langchain_adareason.tasks.example import ToolCall

_guard: ContextVar["ToolGuard | None"] = ContextVar("adareason_tool_guard", default=None)
# So that it also hears of a tool that is called with no config, or with callbacks of its own.
register_configure_hook(_guard, inheritable=True)


class ToolGuard(BaseCallbackHandler):
    """Holds one trial to the run's rules."""

    raise_error = True
    run_inline = True

    def __init__(self, rules: ToolRules, scope: CallScope) -> None:
        self.rules = rules
        self.failed_calls: list[ToolCall] = []
        self._scope = scope
        self._calls: dict[UUID, ToolCall] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(_guard.reset, _guard.set(self))
            for override in _OVERRIDES if self.rules.results else ():
                stack.enter_context(override.active())
            yield

    def stop_on(self, error: UsageError | None) -> None:
        """End the run, whatever the program does about errors."""
        if error:
            self._scope.errors.append(error)
            self._scope.gate.stop(error)
            raise SeenEnough

    def on_tool_start(self, serialized: dict[str, Any], *_: Any, run_id: UUID, **given: Any) -> None:
        name = serialized["name"]
        self._calls[run_id] = {"name": name, "args": given.get("inputs") or {}}
        if STAND_IN in (given.get("tags") or ()):
            return
        if name in self.rules.results:
            self.stop_on(
                UsageError(f"No result can stand in for {name}, whose class has a `run` of its own.")
            )
        self.stop_on(self.rules.refusal([name]))
        self._scope.end_any_rehearsal()

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.failed_calls.append(self._calls[run_id])
        if isinstance(error, UsageError):
            self.stop_on(error)

    def on_chat_model_start(self, *_: Any, **given: Any) -> None:
        if gated_call.get() is None:
            self.stop_on(self.rules.refusal((), hosted_tools(given.get("invocation_params") or {})))


def _standing_in(run: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(run)
    def run_or_stand_in(tool: BaseTool, *args: Any, **kwargs: Any) -> Any:
        # A thread of the program's own has lost the context, though it may have passed its config on.
        callbacks = kwargs.get("callbacks") or ()
        handlers = [_guard.get(), *getattr(callbacks, "handlers", callbacks)]
        results = next((each.rules.results for each in handlers if isinstance(each, ToolGuard)), {})
        is_covered = tool.name in results and STAND_IN not in (tool.tags or ())
        return run(stand_in_for(tool, results[tool.name]) if is_covered else tool, *args, **kwargs)

    return run_or_stand_in


_OVERRIDES = [Override(BaseTool, name, _standing_in) for name in ("run", "arun")]
