"""`AdaReasoner`: a chat model that asks another as a policy decides."""

import warnings
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any, Self

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_config_list
from pydantic import SkipValidation, field_validator, model_validator

from langchain_adareason.errors import takes_keywords
from langchain_adareason.models.call import Call, Plan
from langchain_adareason.models.introspect import model_label
from langchain_adareason.models.leaf import unstreamed
from langchain_adareason.models.messages import last_human_index, question_text
from langchain_adareason.models.request import Request
from langchain_adareason.models.structure import AnyRunnable, map_models
from langchain_adareason.models.switchboard import Switchboard
from langchain_adareason.models.wrapper import require_chat_model
from langchain_adareason.policy.decision import UNTOUCHED, Decision
from langchain_adareason.policy.policy import Policy, checked_policy
from langchain_adareason.prompting.apply import apply
from langchain_adareason.prompting.conversation import questions_of
from langchain_adareason.prompting.routing import require_models
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.prompting.template import around

_DECIDED = "__adareason_decision"
_Configs = RunnableConfig | Sequence[RunnableConfig] | None


@takes_keywords("AdaReasoner(model=model, policy=run.policy)")
class AdaReasoner(Switchboard):
    """Stands where a chat model stood, and picks the instruction and settings for each question.

    The decision, and which of its settings the model really applied, are in the reply's
    `response_metadata["adareason"]`. A policy that routes needs its other models in `models`.

    Example:
        ```python
        smart = AdaReasoner(model=model, policy=Policy.load("policy"))
        chain = prompt | smart | StrOutputParser()
        ```
    """

    policy: Policy
    verifier: SkipValidation[AnyRunnable | None] = None
    """The model that rates replies, where the policy picks among several. By default `model`."""

    @field_validator("policy", mode="before")
    @classmethod
    def _is_a_policy(cls, given: Any) -> Any:
        return checked_policy(given)

    @model_validator(mode="after")
    def _check_policy(self) -> Self:
        require_models(self.policy.models, self.models)
        check_policy(self.policy, self.model)
        self.verifier = unbound_verifier(self.verifier or self.model)
        return self

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return {"policy": self.policy.fingerprint}

    def _plan(self, request: Request) -> Call | Plan[AIMessage]:
        decided = request.config.get("configurable", {}).pop(_DECIDED, None)
        return carry_out(
            self.policy, request, decided or self.policy.decide(questions_of(request)), self.verifier
        )

    async def _aplan(self, request: Request) -> Call | Plan[AIMessage]:
        decided = request.config.get("configurable", {}).pop(_DECIDED, None)
        return carry_out(
            self.policy, request, decided or await self.policy.adecide(questions_of(request)), self.verifier
        )

    def batch(
        self, inputs: list[LanguageModelInput], config: _Configs = None, **kwargs: Any
    ) -> list[AIMessage]:
        configs, asked = self._read_batch(inputs, config, kwargs)
        decisions = self.policy.decide([*chain(*asked)])
        return super().batch(inputs, _with_decisions(configs, asked, decisions), **kwargs)

    async def abatch(
        self, inputs: list[LanguageModelInput], config: _Configs = None, **kwargs: Any
    ) -> list[AIMessage]:
        configs, asked = self._read_batch(inputs, config, kwargs)
        decisions = await self.policy.adecide([*chain(*asked)])
        return await super().abatch(inputs, _with_decisions(configs, asked, decisions), **kwargs)

    def _read_batch(
        self, inputs: list[LanguageModelInput], config: _Configs, kwargs: dict[str, Any]
    ) -> tuple[list[RunnableConfig], list[list[Asked]]]:
        configs = get_config_list(config, len(inputs))
        asked = []
        for input, each in zip(inputs, configs, strict=True):
            try:
                asked.append(questions_of(self._request(input, each, kwargs)))
            except (ValueError, NotImplementedError):
                # A malformed input raises in its own call, where `return_exceptions` can catch it.
                asked.append([Asked("")])
        return configs, asked


def carry_out(
    policy: Policy, request: Request, decisions: Sequence[Decision], verifier: AnyRunnable | None = None
) -> Call | Plan[AIMessage]:
    """The calls for the decisions on `questions_of`. Where no one asked anything, the request goes out untouched."""
    *earlier, decision = decisions
    if last_human_index(request.messages) is None:
        decision = UNTOUCHED
    action, edit = decision.action, decision.edit
    before, after = around(edit.question, question_text(request.messages))
    for examples in decision.examples_as_text:
        before = before.replace(examples, "", 1)
    note = {
        "policy": policy.fingerprint,
        "action": action.name,
        "choices": dict(action.cell),
        "instruction": (before + after).strip(),
        "settings": dict(action.settings),
        "unfamiliar": decision.unfamiliar,
    }
    if decision.site or decision.shown:
        note |= {"site": decision.site, "examples": list(decision.shown)}
    return apply(edit, request, {"adareason": note}, verifier, [each.edit for each in earlier])


def unbound_verifier(model: AnyRunnable) -> AnyRunnable:
    """To be kept from the start, since `bind_tools` and `with_structured_output` change a wrapper's `model`."""
    require_chat_model(model, "verifier")
    return map_models(model, unstreamed)


def check_policy(policy: Policy, model: AnyRunnable) -> None:
    """Raise if the policy lacks its embedder, and warn if it was trained for another model."""
    if policy.needs_embeddings:
        _ = policy.embeddings
    if (trained_with := policy.about.model) and trained_with != (label := model_label(model)):
        advice = f"{'train_policy' if policy.chooser else 'tune'}(..., start_from=policy) adapts it"
        warnings.warn(
            f"This policy was trained with {trained_with} and is used with {label}. Its verdict does not "
            f"carry over; {advice}.",
            stacklevel=2,
        )


def _with_decisions(
    configs: list[RunnableConfig], asked: list[list[Asked]], decisions: list[Decision]
) -> list[RunnableConfig]:
    left = iter(decisions)
    return [
        {
            **config,
            "configurable": {**config.get("configurable", {}), _DECIDED: [*islice(left, len(questions))]},
        }
        for config, questions in zip(configs, asked, strict=True)
    ]
