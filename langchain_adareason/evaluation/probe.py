"""Seeing what a program would send to its model, without sending it."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.messages.utils import count_tokens_approximately
from langgraph.errors import GraphBubbleUp
from langgraph.pregel import Pregel
from langgraph.store.memory import InMemoryStore

from langchain_adareason.errors import AdaReasonError, BudgetExceededError, UsageError
from langchain_adareason.evaluation.episodes import invoke_in_scope, program_error
from langchain_adareason.evaluation.program import Inputs, ProgramFactory, build_program
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.models.call import Call, Plan
from langchain_adareason.models.gate import Gate
from langchain_adareason.models.journal import Journal
from langchain_adareason.models.request import Request
from langchain_adareason.models.scope import CallScope, require_scope
from langchain_adareason.models.structure import AnyRunnable, bare_model
from langchain_adareason.models.wrapper import ChatModelWrapper
from langchain_adareason.tasks.example import Example

_DRY_SAMPLE = 8


@dataclass(frozen=True, slots=True)
class FirstRequest:
    """The first request that a program makes for one example."""

    messages: list[BaseMessage]
    named_question: str | None
    has_tools: bool
    schemas: str = ""
    follows_another_model: bool = False
    """Set by a dry run, which then could not see the request itself."""


class _Seen(GraphBubbleUp):
    """Ends the program. LangGraph and its retrying middleware let this kind of error through."""


class _Probe(ChatModelWrapper):
    def _plan(self, request: Request) -> Call | Plan[AIMessage]:
        seen = FirstRequest(request.messages, request.named_question, request.has_tools, request.schemas)
        require_scope().notes.setdefault("first_request", seen)
        raise _Seen


def probe_program(program: ProgramFactory | None, model: AnyRunnable) -> AnyRunnable:
    """The program around a stand-in for `model` that ends it at its first request."""
    return build_program(program, _Probe(model=model))


def first_request(probe: AnyRunnable, input: Any, example: Example, gate: Gate) -> FirstRequest:
    """Run a probing program on one example. Its steps before the model, such as a retriever, do run."""
    scope = CallScope(gate, "probe")
    try:
        gate.retrying(lambda: invoke_in_scope(probe, input, scope), scope.key)
    except AdaReasonError:
        raise
    except Exception as error:
        if "first_request" not in scope.notes:
            raise program_error(example, error) from error
    if "first_request" not in scope.notes:
        raise UsageError(
            f"On example {example.label} the program never called the model that it was given. "
            "Build the chain around the function's own argument."
        )
    seen: FirstRequest = scope.notes["first_request"]
    return seen


def dry_requests(
    probe: AnyRunnable, inputs: Inputs, examples: Sequence[Example], *, allow_tools: bool
) -> list[FirstRequest]:
    """The first requests for a few examples, found without calling any model."""
    require_tool_consent(probe, [], allowed=allow_tools)
    closed = Gate(Budget(calls=1), Journal(InMemoryStore()), already_spent=Spend(calls=1))
    requests = []
    for example in examples[:_DRY_SAMPLE]:
        try:
            requests.append(first_request(probe, inputs(example), example, closed))
        except BudgetExceededError:
            # The program calls another model first, so the question has to stand for the request.
            requests.append(
                FirstRequest([HumanMessage(example.text)], None, has_tools=False, follows_another_model=True)
            )
    require_tool_consent(probe, requests, allowed=allow_tools)
    return requests


def mean_input_tokens(requests: Sequence[FirstRequest]) -> float:
    """Estimated from the length of the messages and schemas."""
    return fmean(count_tokens_approximately(each.messages) + text_tokens(each.schemas) for each in requests)


def text_tokens(text: str) -> float:
    """At the rate that LangChain's own estimate assumes."""
    return len(text) / 4


def require_tool_consent(probe: AnyRunnable, requests: Sequence[FirstRequest], *, allowed: bool) -> None:
    """Raise if the program has tools and the caller has not agreed to their being run."""
    graph = bare_model(probe)
    has_tool_node = isinstance(graph, Pregel) and "tools" in graph.nodes
    if not allowed and (has_tool_node or any(request.has_tools for request in requests)):
        raise UsageError(
            "This program has tools, and training runs it several times on each example, so its tools run "
            "again and again. If that is safe, pass allow_tools=True (--allow-tools); if not, give it "
            "harmless stand-ins."
        )
