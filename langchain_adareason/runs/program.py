"""The user's chain or agent, built around a stand-in that applies each trial's edit."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import Command
from pydantic import BaseModel, SkipValidation

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.models.async_caller import async_caller, wait_for
from langchain_adareason.models.call import Plan, as_plan
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.messages import reply_text
from langchain_adareason.models.meter import Meter
from langchain_adareason.models.request import Request
from langchain_adareason.models.scope import CallScope, SeenEnough, current_scope
from langchain_adareason.models.structure import AnyRunnable, bare_model
from langchain_adareason.models.switchboard import Switchboard
from langchain_adareason.models.wrapper import require_chat_model
from langchain_adareason.prompting.apply import apply
from langchain_adareason.prompting.calibration import NOTE, Odds
from langchain_adareason.prompting.conversation import questions_of
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.route import Opinion
from langchain_adareason.prompting.shown import Shown
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.runs.context import ContextRecorder
from langchain_adareason.runs.identity import code_digest, outline, text_digest
from langchain_adareason.runs.inputs import (
    Inputs,
    ProgramFactory,
    as_runnable,
    build_program,
    infer_inputs,
    is_bare,
    own_variables,
    unsent_variables,
)
from langchain_adareason.runs.parts import Parts
from langchain_adareason.runs.threads import blank_checkpointers
from langchain_adareason.runs.tools.guard import ToolGuard
from langchain_adareason.runs.tools.hosted import hosted_tools, hosted_tools_of
from langchain_adareason.runs.tools.rules import ToolRules
from langchain_adareason.tasks.context import check_unsent
from langchain_adareason.tasks.example import Example

Editor = Callable[[Asked], Edit | AIMessage]


@dataclass(frozen=True)
class Program:
    """What a trial runs."""

    runnable: AnyRunnable
    inputs: Inputs
    id: str
    """Names it in the journal. Programs with one id are told apart by the requests that they send."""
    placed: Collection[str] = ()
    """The variables that reach the model through an instruction, and not through the input."""
    model: AnyRunnable | None = None
    """The one that a budget's `prices` are for."""

    @classmethod
    def around(
        cls,
        model: AnyRunnable,
        factory: ProgramFactory | None,
        inputs: Inputs | None = None,
        verifier: AnyRunnable | None = None,
        models: Mapping[str, AnyRunnable] | None = None,
        placed: Collection[str] = (),
    ) -> Self:
        """The program that `factory` builds, with edits applied where it calls `model`."""
        require_chat_model(model)
        runnable = build_program(factory, _StandIn(model=model, models=models, verifier=verifier))
        inputs = inputs or infer_inputs(runnable, placed)
        return cls(runnable, inputs, digest(model_identity(model)), placed, model)

    @classmethod
    def named(cls, name: str, method: Any, inputs: Inputs | None = None) -> Self:
        """A finished chain, which is run as it is."""
        runnable = as_runnable(method, f"The method {name!r}")
        last = next(iter(Parts.of(runnable).of_type(BaseChatModel)), None)  # type: ignore[type-abstract]
        return cls(runnable, inputs or infer_inputs(runnable), digest([name, *outline(runnable)]), model=last)

    def check_columns(self, examples: Sequence[Example]) -> None:
        """Say so if the inferred inputs leave out a history, a picture or a column that the questions may need."""
        placed = {*self.placed, *own_variables(self.runnable)}

        def unsent(example: Example) -> list[str]:
            return [name for name in unsent_variables(example, self.inputs(example)) if name not in placed]

        for example in examples:
            self.inputs(example)
        check_unsent([each for each in examples if each.variables], unsent, is_bare=is_bare(self.runnable))

    @cached_property
    def parts(self) -> Parts:
        return Parts.of(self.runnable)

    @cached_property
    def code(self) -> str:
        return code_digest(self.runnable)

    @cached_property
    def text(self) -> str:
        return text_digest(self.runnable)


@dataclass(frozen=True)
class Trial:
    """One run of a program on one example, to be made or found in the journal."""

    program: Program
    example: Example
    edit: Edit | None = None
    source: str = ""
    """A digest of what the edit was made from, such as an action."""
    sample: int = 0
    reply: str | None = None
    """Stands in for the model's, to see what the program's parser and the reward make of it."""
    editor: Editor | None = None
    """Gives each request an edit of its own, or else its reply. `source` must name all that it may do."""

    @cached_property
    def key(self) -> str:
        return f"{digest(self.example)}/{self.program.id}/{self.source}/{self.sample}"


class Exchange(BaseModel):
    """A question as the program put it, before any edit, and the turns that answered it."""

    asked: Asked
    turns: Shown
    opinion: Opinion | None = None
    """What a cascade would make of the reply, where the edit had a route."""
    odds: Odds | None = None
    """Where the edit had a calibration, and the reply its log-probabilities."""
    supplied: list[tuple[str, bool]] = []
    """See `ContextRecorder.supplied`. These are no keys, since a journal keeps only long values once."""


@dataclass(kw_only=True)
class TrialScope(CallScope):
    """What a trial's stand-in is told, and what it saw."""

    trial: Trial
    tools: ToolRules
    is_probe: bool = False
    """End the program at its first request to the stand-in."""
    asked: list[Request] = field(default_factory=list)
    replies: list[AIMessage] = field(default_factory=list)
    recorder: ContextRecorder = field(default_factory=ContextRecorder)
    exchange: tuple[str, str] | None = None
    exchanges: dict[Asked, Shown] = field(default_factory=dict)
    """Kept for a trial with an editor. An agent's later turn takes the place of its earlier ones."""
    opinions: dict[Asked, Opinion] = field(default_factory=dict)
    odds: dict[Asked, Odds] = field(default_factory=dict)

    @cached_property
    def guard(self) -> ToolGuard:
        return ToolGuard(self.tools, self)

    def run(self) -> Any:
        """The program's whole output, on a thread that has no past."""
        program, given = self.trial.program, self.trial.program.inputs(self.trial.example)
        config = RunnableConfig(
            callbacks=[self.guard, Meter(self), self.recorder], configurable={"thread_id": str(uuid4())}
        )
        with self.entered(), self.guard.active(), blank_checkpointers():
            output, graph = self._invoke(given, config), bare_model(program.runnable)
            while (
                isinstance(graph, Pregel) and graph.checkpointer and (answers := self.tools.approvals(output))
            ):
                output = self._invoke(Command(resume=answers), config)
        return output

    def context(self) -> list[str]:
        """What the program had to go on, besides the example."""
        is_alone = isinstance(bare_model(self.trial.program.runnable), BaseChatModel)
        return [] if is_alone else self.recorder.context(self.trial.example)

    def _invoke(self, given: Any, config: RunnableConfig) -> Any:
        runnable = self.trial.program.runnable
        return (
            wait_for(runnable.ainvoke(given, config))
            if async_caller.get()
            else runnable.invoke(given, config)
        )


def current_trial() -> TrialScope | None:
    """The trial that this thread or task is part of."""
    return scope if isinstance(scope := current_scope.get(), TrialScope) else None


class _StandIn(Switchboard):
    verifier: SkipValidation[AnyRunnable | None] = None

    def _plan(self, request: Request) -> Plan[AIMessage]:
        if (scope := current_trial()) is None:
            raise UsageError(
                "The program called its model while it was being built, or from a thread of its own. "
                "`program` should return its chain without running it. For threads, use LangChain's "
                "ContextThreadPoolExecutor, so that the call can be counted."
            )
        scope.guard.stop_on(
            scope.tools.refusal((), hosted_tools_of(request.model) | hosted_tools(request.kwargs))
        )
        scope.asked.append(request)
        if scope.is_probe:
            raise SeenEnough
        trial, questions = scope.trial, questions_of(request)
        *earlier, edit = (trial.editor(each) if trial.editor else trial.edit or Edit() for each in questions)
        asked, edits = questions[-1], [each if isinstance(each, Edit) else Edit() for each in earlier]
        if trial.reply is not None:
            reply = AIMessage(trial.reply)
        elif isinstance(edit, AIMessage):
            reply = edit
        else:
            reply = yield from as_plan(apply(edit, request, verifier=self.verifier, earlier=edits))
            if edit.route:
                scope.opinions[asked] = edit.route.reading.opinion(asked.message, reply)
            if odds := reply.response_metadata.get(NOTE):
                scope.odds[asked] = Odds(**odds)
        if trial.editor:
            scope.exchanges[asked] = Shown.of([*request.messages, reply])
        scope.replies.append(reply)
        scope.recorder.note(request.messages, reply)
        scope.exchange = (asked.message, reply_text(reply))
        return reply
