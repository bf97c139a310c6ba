"""Which of a program's tools may run, and which have a stand-in."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from langchain_adareason.errors import UsageError
from langchain_adareason.models.structure import bare_model
from langchain_adareason.runs.identity import value_digest
from langchain_adareason.runs.parts import Parts
from langchain_adareason.runs.tools.hosted import hosted_tools_of

_CONSENT = "If that is safe, pass allow_tools=True (--allow-tools)."


@dataclass(frozen=True, slots=True)
class ToolRules:
    """From a run's `allow_tools` and `tool_results`."""

    are_allowed: bool = False
    results: Mapping[str, Any] = field(default_factory=dict)
    digest: str = ""
    """Of the results."""

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        results = {} if (given := options.get("tool_results")) is None else given
        if not isinstance(results, Mapping) or not all(isinstance(name, str) for name in results):
            raise UsageError(
                '`tool_results` maps the names of tools to values or functions, such as {"cancel": "cancelled"}.'
            )
        return cls(bool(options.get("allow_tools")), dict(results), value_digest(results) if results else "")

    def check(self, programs: Sequence[Parts]) -> None:
        """Raise for what can be seen before these programs run."""
        self._check_names(programs)
        for parts in programs:
            models = [each for each in parts.of_type(Runnable) if isinstance(bare_model(each), BaseChatModel)]  # type: ignore[type-abstract]
            hosted = {name for model in models for name in hosted_tools_of(model)}
            if refusal := self.refusal(parts.tools_run - self.results.keys(), hosted):
                raise refusal
            if not self.are_allowed and parts.has_tools_in_plain_threads:
                raise UsageError(
                    "The program starts plain threads, in which a tool would really run, whatever stands in for it. "
                    f"Use LangChain's ContextThreadPoolExecutor, or pass the tool your `config`. {_CONSENT}"
                )

    def refusal(self, tools: Collection[str], hosted: Collection[str] = ()) -> UsageError | None:
        """Why these tools of the program's own, and these of its provider's, may not run."""
        if self.are_allowed or not (tools or hosted):
            return None
        if hosted:
            return UsageError(
                f"The provider would run {', '.join(sorted(hosted))} on every call, and no result can stand in "
                f"for a tool of the provider's. {_CONSENT}"
            )
        return UsageError(
            f"The program would run {', '.join(sorted(tools))} again and again, since it is run several times on "
            f"each example. {_CONSENT} If not, give a result to stand in for each tool, such as "
            f'tool_results={{"{min(tools)}": "done"}} (--tool-result {min(tools)}=done).'
        )

    def approvals(self, output: Any) -> dict[str, Any]:
        """What resumes an agent that waits for a person to approve calls, if each of them has a stand-in."""
        answers = {}
        for pause in output.get("__interrupt__", ()) if isinstance(output, Mapping) else ():
            asked = pause.value if isinstance(pause.value, Mapping) else {}
            reviews = asked.get("review_configs", ())
            if not reviews or not all(
                each["action_name"] in self.results and "approve" in each["allowed_decisions"]
                for each in reviews
            ):
                return {}
            answers[pause.id] = {"decisions": [{"type": "approve"} for _ in asked["action_requests"]]}
        return answers

    def _check_names(self, programs: Sequence[Parts]) -> None:
        tools = [tool for parts in programs for tool in parts.of_type(BaseTool)]  # type: ignore[type-abstract]
        # A tool may be an agent with tools of its own, and any function may make one.
        inner = [Parts.of(vars(tool)) for tool in tools]
        names = {tool.name for tool in tools} | {name for parts in inner for name in parts.tools_run}
        is_whole = bool(names) and not any(parts.has_own_code for parts in programs)
        is_whole |= not any(parts.has_own_code or parts.offers_tools for parts in programs)
        for name in sorted(self.results.keys() - names):
            if is_whole or get_close_matches(name, names - self.results.keys(), cutoff=0.6):
                raise UsageError(
                    f"`tool_results` names {name!r}, which is no tool of the program. "
                    f"It has {', '.join(sorted(names)) or 'none'}."
                )
