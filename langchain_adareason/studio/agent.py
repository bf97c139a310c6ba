"""A ready-made agent with the middleware, whose model and policy are named in its context, for Studio."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import Any, Literal

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from pydantic import BaseModel, Field

from langchain_adareason.graph.folder import Folder
from langchain_adareason.models.local import LocalChatModel
from langchain_adareason.models.names import cached_model
from langchain_adareason.policy.middleware import AdaReasonerMiddleware
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.storage import folder_of

_UNTRAINED = Policy.fixed("Think briefly and reply in as few words as you can.", temperature=0.0)


class AgentContext(BaseModel):
    """The agent's model and policy."""

    model: str | None = Field(default=None, description="local, local:NAME, or what init_chat_model takes.")
    policy: str | None = Field(
        default=None, description="A saved policy's folder. By default, a fixed brief one."
    )
    models: dict[str, str] | None = Field(
        default=None, description="The other models that the policy routes to, by its names for them."
    )
    question: str = Field(default="What is 12 times 7?", description="Asked when the input has no message.")


@tool
def calculate(left: float, operation: Literal["+", "-", "*", "/"], right: float) -> str:
    """Add, subtract, multiply or divide two numbers."""
    quotient = left / right if right else "undefined"
    return str({"+": left + right, "-": left - right, "*": left * right, "/": quotient}[operation])


def create_studio_agent(model: str, *, folder: str | Path | None = None) -> Any:
    """An agent with a calculator."""
    return create_agent(
        LocalChatModel(),  # A stand-in that needs no key. Each call gets the context's model.
        [calculate],
        middleware=[_FromContext(model, Folder(folder))],
        context_schema=AgentContext,
        name="agent with AdaReasoner",
    )


class _FromContext(AgentMiddleware[Any, AgentContext]):
    def __init__(self, model: str, folder: Folder) -> None:
        super().__init__()
        self._model = model
        self._folder = folder

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        question = AgentContext.model_validate(runtime.context or {}).question
        return None if state.get("messages") else {"messages": [HumanMessage(question)]}

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        middleware, request = self._configure(request)
        return middleware.wrap_model_call(request, handler)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        middleware, request = await asyncio.to_thread(self._configure, request)
        return await middleware.awrap_model_call(request, handler)

    def _configure(self, request: ModelRequest[Any]) -> tuple[AdaReasonerMiddleware, ModelRequest[Any]]:
        context = AgentContext.model_validate(request.runtime.context or {})
        model = cached_model(self._folder.model(context.model) if context.model else self._model)
        policy = _UNTRAINED
        if context.policy:
            manifest = folder_of(self._folder.path(context.policy)) / "policy.json"
            policy = _saved_policy(manifest.parent, manifest.stat().st_mtime_ns if manifest.exists() else 0)
        # The default local model never stops calling a tool that it is offered.
        tools = [] if isinstance(model, LocalChatModel) else request.tools
        middleware = AdaReasonerMiddleware(policy, models=self._folder.models(context.models))
        return middleware, request.override(model=model, tools=tools)


@cache
def _saved_policy(folder: Path, _saved_at: int) -> Policy:
    return Policy.load(folder)
