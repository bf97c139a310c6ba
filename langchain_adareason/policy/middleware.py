"""`AdaReasonerMiddleware`: a policy for agents, which keep their own model object."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.structured_output import AutoStrategy, OutputToolBinding, ProviderStrategy, ToolStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, var_child_runnable_config

from langchain_adareason.models.call import Delegating, aanswer, answer
from langchain_adareason.models.delivery import noting_system
from langchain_adareason.models.leaf import Leaf, Settings
from langchain_adareason.models.messages import leading_system
from langchain_adareason.models.request import Request
from langchain_adareason.models.structure import AnyRunnable, bound_kwargs
from langchain_adareason.models.switchboard import checked_models
from langchain_adareason.policy.policy import Policy, checked_policy
from langchain_adareason.policy.runnable import AdaReasoner, carry_out, check_policy
from langchain_adareason.prompting.conversation import questions_of
from langchain_adareason.prompting.routing import require_models
from langchain_adareason.prompting.sites import Asked


class AdaReasonerMiddleware(AgentMiddleware[Any, Any]):
    """Applies a policy to each model call of an agent, with one decision for all the turns of a question.

    Example:
        ```python
        agent = create_agent(model, tools, middleware=[AdaReasonerMiddleware(policy)])
        ```
    """

    def __init__(self, policy: Policy, models: Mapping[str, AnyRunnable] | None = None) -> None:
        """`models` holds the other models of a policy that routes, by name."""
        super().__init__()
        self.policy = checked_policy(policy)
        self.models = checked_models(models)
        require_models(policy.models, self.models)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if self._must_wrap(request):
            return handler(
                request.override(
                    model=AdaReasoner(model=request.model, models=self.models, policy=self.policy)
                )
            )
        leaf, ours, asked = self._adapt(request, handler)
        return leaf.response_with(
            answer(carry_out(self.policy, ours, self.policy.decide(asked)), ours.config)
        )

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        if self._must_wrap(request):
            return await handler(
                request.override(
                    model=AdaReasoner(model=request.model, models=self.models, policy=self.policy)
                )
            )
        leaf, ours, asked = self._adapt(request, handler)
        return leaf.response_with(
            await aanswer(carry_out(self.policy, ours, await self.policy.adecide(asked)), ours.config)
        )

    def _must_wrap(self, request: ModelRequest[Any]) -> bool:
        """The handler binds the tools and parses the reply itself, out of reach of these edits."""
        edits = (each.recipe.edit for each in self.policy.sites)
        needs_the_model = any(
            each.descriptions
            or each.calibration
            or each.grounding
            or (each.procedure and each.procedure.judge)
            for each in edits
        )
        return needs_the_model or not all(map(_is_bare, [request.model, *self.models.values()]))

    def _adapt(self, request: ModelRequest[Any], handler: Any) -> tuple["_HandlerLeaf", Request, list[Asked]]:
        check_policy(self.policy, request.model)
        leaf = _HandlerLeaf(request, handler)
        structured = request.response_format is not None
        messages: list[BaseMessage] = [*filter(None, [request.system_message]), *request.messages]
        others = {name: leaf.beside(model) for name, model in self.models.items()}
        model, config = leaf.bind(**leaf.offered), noting_system(ensure_config(), messages)
        ours = Request(model, messages, config, request.model_settings, Settings(), structured, others)
        return leaf, ours, questions_of(ours)


class _HandlerLeaf(Leaf, Delegating):
    """Sends through the agent's handler, so that later middleware still sees the real model.

    A run counts that model as one that the agent holds itself, since only the handler knows the whole request.
    """

    def __init__(self, request: ModelRequest[Any], handler: Any) -> None:
        super().__init__(request.model)
        self._request = request
        self._handler = handler
        self._responses: list[ModelResponse[Any]] = []
        self.offered = _offered(request)
        """Bound to this leaf only to be seen. The handler binds them itself."""

    def beside(self, model: Any) -> "_HandlerLeaf":
        """The same for another model, whose responses this one keeps too."""
        other = copy(self)
        other.model = model
        return other

    def response_with(self, reply: AIMessage) -> ModelResponse[Any]:
        """The response that `reply` came from, with the annotated reply in it."""
        response = next(
            (each for each in self._responses if each.result[0].id == reply.id), self._responses[-1]
        )
        return replace(response, result=[reply, *response.result[1:]])

    def _send(
        self, model: Any, input: Any, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> AIMessage:
        with _traced_as(config):
            return self._keep(self._handler(self._overridden(model, input, kwargs)))

    async def _asend(
        self, model: Any, input: Any, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> AIMessage:
        with _traced_as(config):
            return self._keep(await self._handler(self._overridden(model, input, kwargs)))

    def _overridden(self, model: Any, messages: list[Any], kwargs: dict[str, Any]) -> ModelRequest[Any]:
        # The agent's system message, or one that an edit added, stands apart from the conversation.
        has_system = len(leading_system(messages)) > len(leading_system(self._request.messages))
        system = messages[0] if has_system else None
        settings = {name: value for name, value in kwargs.items() if name not in self.offered}
        return self._request.override(
            model=model, system_message=system, messages=messages[has_system:], model_settings=settings
        )

    def _keep(self, response: Any) -> AIMessage:
        self._responses.append(response)
        reply: AIMessage = response.result[0]
        return reply


def _offered(request: ModelRequest[Any]) -> dict[str, Any]:
    """The tools and the schema in the model's own terms, as the agent will bind them after its middleware."""
    tools, strategy = [*request.tools], request.response_format
    options: dict[str, Any] = {"tool_choice": request.tool_choice}
    if strategy is not None and not isinstance(strategy, ProviderStrategy | ToolStrategy):
        schema = strategy.schema if isinstance(strategy, AutoStrategy) else strategy
        is_native = (request.model.profile or {}).get("structured_output")
        strategy = ProviderStrategy(schema) if is_native else ToolStrategy(schema)
    if isinstance(strategy, ProviderStrategy):
        options = strategy.to_model_kwargs()
    elif strategy:
        tools += [OutputToolBinding.from_schema_spec(spec).tool for spec in strategy.schema_specs]
        options = {"tool_choice": "any"}
    elif not tools:
        return {}
    bound = bound_kwargs(request.model.bind_tools(tools, **options))
    return {name: value for name, value in bound.items() if name not in request.model_settings}


def _is_bare(model: Any) -> bool:
    return isinstance(model, BaseChatModel) and not isinstance(model, Delegating)


@contextmanager
def _traced_as(config: RunnableConfig | None) -> Iterator[None]:
    """The handler takes no config, so the decision reaches the trace through the ambient one."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
