"""A run's live objects: its models, and the user's program."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_adareason.adv_cot.prompts import Prompts
from langchain_adareason.adv_cot.settings import Role
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.names import cached_model
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import require_chat_model
from langchain_adareason.runs.inputs import (
    Inputs,
    ProgramFactory,
)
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
