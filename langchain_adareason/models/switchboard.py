"""A wrapper with several models, each of which gets tools and a schema in its own provider's terms."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Self

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnablePassthrough
from pydantic import Field, SkipValidation, model_validator

from langchain_adareason.errors import UsageError
from langchain_adareason.models.crossing import arguments_for
from langchain_adareason.models.providers import translate
from langchain_adareason.models.request import Request
from langchain_adareason.models.structure import (
    AnyRunnable,
    bare_model,
    branches,
    client_of,
    configured,
    map_models,
    replace_model,
)
from langchain_adareason.models.wrapper import ChatModelWrapper, require_chat_model

NOTE = "adareason"
"""The key of a reply's metadata that says how it was asked for. Its `model` is a name in `models`."""


def checked_models(models: Any) -> dict[str, AnyRunnable]:
    """The argument `models`, or a `UsageError`."""
    if models is None:
        return {}
    if not isinstance(models, Mapping) or not all(isinstance(name, str) and name for name in models):
        raise UsageError('`models` maps names to chat models, such as {"mini": mini}.')
    for name, model in models.items():
        require_chat_model(model, f"models[{name!r}]")
    return dict(models)


class Switchboard(ChatModelWrapper):
    """Its plans may call any of `models` in place of `model`."""

    models: SkipValidation[Mapping[str, Runnable[LanguageModelInput, Any]] | None] = Field(default=None)
    """Other chat models, by the names that a policy knows them by."""

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        checked_models(self.models)
        return self

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[LanguageModelInput, AIMessage]:
        def bound(model: Any) -> Any:
            client = client_of(model)
            taken, settings = arguments_for(client, client_of(self.model), kwargs, to_bind=True)
            return model.bind_tools(tools, **taken | translate(client, settings, taken).kwargs)

        models = {name: map_models(each, bound) for name, each in (self.models or {}).items()}
        return ChatModelWrapper.bind_tools(self.model_copy(update={"models": models}), tools, **kwargs)

    def _structured(self, branch: AnyRunnable, schema: Any, kwargs: dict[str, Any]) -> AnyRunnable:
        if not self.models:
            return super()._structured(branch, schema, kwargs)
        models = {"": branch} | {name: configured(each) for name, each in self.models.items()}
        split = {name: _bound_and_parser(each, schema, kwargs) for name, each in models.items()}
        bound = {name: model for name, (model, _) in split.items()}
        wrapper = self.model_copy(update={"model": bound.pop(""), "models": bound})
        return wrapper | _ByModel({name: parser for name, (_, parser) in split.items()})

    def _request(
        self, input: LanguageModelInput, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> Request:
        return replace(super()._request(input, config, kwargs), models=self.models or {})


def _bound_and_parser(
    model: AnyRunnable, schema: Any, kwargs: dict[str, Any]
) -> tuple[AnyRunnable, AnyRunnable]:
    """A model's structured output in two parts: what gives the reply, and what reads it."""
    parsers = []

    def bound(bare: BaseChatModel) -> AnyRunnable:
        found = []

        def take_out(each: AnyRunnable) -> AnyRunnable:
            found.append(each)
            return RunnablePassthrough()

        parser = replace_model(bare.with_structured_output(schema, **kwargs), take_out)
        if not found:
            parser = replace_model(BaseChatModel.with_structured_output(bare, schema, **kwargs), take_out)
        parsers.append(parser)
        return found[0]

    # A reply does not say which fallback gave it, and each provider needs a parser of its own.
    if len({type(bare_model(each)) for each in branches(model)}) > 1:
        raise UsageError(
            "With structured output, the fallbacks of a model in `models` must be of its provider."
        )
    return map_models(model, bound), parsers[0]


class _ByModel(Runnable[AIMessage, Any]):
    """Hands a reply, or its stream, to the parser of the model that gave it."""

    def __init__(self, parsers: Mapping[str, AnyRunnable]) -> None:
        self._parsers = parsers

    def invoke(self, input: AIMessage, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._parser(input).invoke(input, config, **kwargs)

    async def ainvoke(self, input: AIMessage, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._parser(input).ainvoke(input, config, **kwargs)

    def transform(
        self, input: Iterator[AIMessage], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        first = next(input)
        yield from self._parser(first).transform(chain([first], input), config, **kwargs)

    async def atransform(
        self, input: AsyncIterator[AIMessage], config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        first = await anext(input)

        async def chunks() -> AsyncIterator[AIMessage]:
            yield first
            async for chunk in input:
                yield chunk

        async for output in self._parser(first).atransform(chunks(), config, **kwargs):
            yield output

    def _parser(self, reply: AIMessage) -> AnyRunnable:
        return self._parsers[reply.response_metadata.get(NOTE, {}).get("model", "")]
