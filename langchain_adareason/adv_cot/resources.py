"""A run's live objects: its models, and the user's program."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage

from langchain_adareason.adv_cot.prompts import Prompts
from langchain_adareason.adv_cot.runnable import reason, reply_text
from langchain_adareason.adv_cot.settings import Role
from langchain_adareason.evaluation.probe import probe_program
from langchain_adareason.evaluation.program import (
    Inputs,
    ProgramFactory,
    build_program,
    infer_inputs,
)
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.call import Call, Plan
from langchain_adareason.models.messages import question_text
from langchain_adareason.models.names import cached_model
from langchain_adareason.models.request import Request
from langchain_adareason.models.scope import require_scope
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import ChatModelWrapper, require_chat_model
from langchain_adareason.tasks.rewards.prepare import RewardLike


@dataclass(frozen=True, kw_only=True)
class Resources:
    """The live objects of a run, which cannot be checkpointed."""

    models: Mapping[Role, AnyRunnable | str | None]
    program: ProgramFactory | None = None
    inputs: Inputs | None = None
    reward: RewardLike = None
    allow_tools: bool = False
    stop_when: Callable[[Prompts], bool] | None = None
    on_progress: Callable[[Spend], None] | None = None

    def model(self, role: Role) -> AnyRunnable:
        """A role left out takes the generator's model; the modifier takes the proposer's first."""
        order: list[Role] = [role, *(["proposer"] if role == "modifier" else []), "generator"]  # type: ignore[list-item]
        model = next((found for each in order if (found := self.models.get(each)) is not None), None)
        loaded: Any = cached_model(model) if isinstance(model, str) else model
        require_chat_model(loaded)
        return loaded  # type: ignore[no-any-return]

    @cached_property
    def probe(self) -> AnyRunnable:
        return probe_program(self.program, self.model("generator"))

    @cached_property
    def example_input(self) -> Inputs:
        return self.inputs or infer_inputs(self.probe)

    @cached_property
    def trainee(self) -> AnyRunnable:
        """The user's program, around a model that takes its prompts from each episode."""
        return build_program(self.program, _Trainee(model=self.model("generator")))


class _Trainee(ChatModelWrapper):
    """`AdvCoT`, with the prompts taken from the episode."""

    def _plan(self, request: Request) -> Plan[AIMessage]:
        notes = require_scope().notes
        if "scripted_reply" in notes:
            reply = AIMessage(notes["scripted_reply"])
        else:
            work = reason(request, notes["prompts"], notes["verifier"], notes["variables"])
            reply = (yield [work])[0] if isinstance(work, Call) else (yield from work)
        notes["exchange"] = (question_text(request.messages), reply_text(reply))
        return reply
