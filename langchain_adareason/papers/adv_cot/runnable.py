"""`AdvCoT`: a chat model that answers with a learned prompt, and picks among its answers (section 4.4)."""

from typing import Any, Self

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable
from pydantic import Field, SkipValidation, model_validator

from langchain_adareason.digest import digest
from langchain_adareason.errors import takes_keywords
from langchain_adareason.models.call import Call, Plan
from langchain_adareason.models.request import Request
from langchain_adareason.models.wrapper import ChatModelWrapper
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.policy.runnable import unbound_verifier
from langchain_adareason.prompting.apply import apply
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.prompting.vote import Strategy
from langchain_adareason.runs.program import current_trial


@takes_keywords("AdvCoT(model=model, prompts=run.prompts)")
class AdvCoT(ChatModelWrapper):
    """Stands where a chat model stood, and keeps the caller's system message, tools and schema.

    How the answer was picked is in the reply's `response_metadata["adv_cot"]`. Only one path can stream.

    Example:
        ```python
        chain = prompt | AdvCoT(model=model, prompts=run.prompts) | parser
        ```
    """

    prompts: Prompts = Prompts()
    strategy: Strategy | None = None
    """One path, the verifier's best of n, a vote, or a vote that it weighs. By default, what the run chose."""
    paths: int | None = Field(default=None, ge=1)
    verifier: SkipValidation[Runnable[LanguageModelInput, Any] | None] = None
    """The model that judges paths. By default `model`."""
    variables: dict[str, Any] = Field(default_factory=dict)
    """Values of the instruction's placeholders. `configurable["adv_cot_variables"]` adds to them."""

    @model_validator(mode="after")
    def _keep_verifier_unbound(self) -> Self:
        self.verifier = unbound_verifier(self.verifier or self.model)
        return self

    @property
    def _identifying_params(self) -> dict[str, Any]:
        prompts = digest(self.prompts.model_dump(exclude={"history"}))
        return {"prompts": prompts, "strategy": self.strategy, "paths": self.paths}

    @property
    def input_variables(self) -> list[str]:
        """The placeholders of the instruction, besides the question."""
        return list(self.prompts.variables)

    @property
    def calls_per_question(self) -> int:
        """At most, if every rating can be read."""
        strategy, paths = self.strategy or self.prompts.strategy, self.paths or self.prompts.paths
        return 1 if strategy == "single" or paths == 1 else paths if strategy == "vote" else 2 * paths

    def _plan(self, request: Request) -> Call | Plan[AIMessage]:
        # In a run, the example supplies what the caller would.
        of_example = scope.trial.example.variables if (scope := current_trial()) else {}
        of_call = request.config.get("configurable", {}).get("adv_cot_variables", {})
        strategy, paths = self.strategy or self.prompts.strategy, self.paths or self.prompts.paths
        prompts = self.prompts.model_copy(update={"strategy": strategy, "paths": paths})
        [decision] = prompts.to_policy(**{**of_example, **self.variables, **of_call}).decide(
            [Asked.of(request)]
        )
        edit = decision.edit
        note = {"strategy": strategy} if edit.procedure else {"strategy": "single", "paths": 1}
        return apply(edit, request, {"adv_cot": note}, self.verifier)
