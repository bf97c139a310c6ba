"""Putting a request that was written for one provider's client to another's."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from langchain_adareason.models.providers import client_name

_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
}
"""These arguments mean the same everywhere, and map to their portable names."""
_TAKEN_BY_ALL = {"stop", "tool_choice", "ls_structured_output_format"}
_ALSO_TAKEN = {
    "BaseChatOpenAI": {"response_format"},
    "ChatAnthropic": {"response_format", "cache_control"},
    "ChatBedrockConverse": {"response_format", "cache_control"},
    "ChatGoogleGenerativeAI": {"response_format"},
}
_OWN_REPLIES = {
    "BaseChatOpenAI": ("openai", {"reasoning", "function_call"}),
    "ChatAnthropic": ("anthropic", {"thinking", "redacted_thinking", "tool_use"}),
    "ChatBedrockConverse": ("bedrock_converse", {"reasoning_content", "tool_use"}),
    "ChatGoogleGenerativeAI": ("google_genai", {"thinking"}),
    "ChatOllama": ("ollama", set()),
}
"""Each client maps to the provider that its replies name, and to the blocks that they hold beside text."""


def is_same_provider(one: Any, other: Any) -> bool:
    """Whether two clients reach one provider. OpenAI's speaks to whichever provider is at its address."""
    addresses = {getattr(each, "openai_api_base", None) for each in (one, other)}
    return type(one) is type(other) and len(addresses) == 1


def arguments_for(
    client: Any, origin: Any, kwargs: Mapping[str, Any], *, to_bind: bool = False
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split arguments meant for `origin` into those that `client` takes as they are, and portable settings."""
    if is_same_provider(client, origin):
        return dict(kwargs), {}
    taken = _TAKEN_BY_ALL | _ALSO_TAKEN.get(client_name(client), set())
    if to_bind:
        taken |= {"response_format", *inspect.signature(client.bind_tools).parameters}
    return (
        {name: value for name, value in kwargs.items() if name in taken},
        {_SETTINGS[name]: value for name, value in kwargs.items() if name in _SETTINGS},
    )


def messages_for(client: Any, origin: Any, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """A prompt that was written for `origin`, with a history that any provider may have added to."""
    is_same = is_same_provider(client, origin)
    return [
        (each if _is_own(each, client, is_origin=is_same) else _bare_reply(each))
        if isinstance(each, AIMessage)
        else (each if is_same else _in_standard_blocks(each, client))
        for each in messages
    ]


def _is_own(reply: AIMessage, client: Any, *, is_origin: bool) -> bool:
    named = reply.response_metadata.get("model_provider")
    provider, blocks = _OWN_REPLIES.get(client_name(client), (None, set()))
    if named:
        return named in (provider, client._get_ls_params().get("ls_provider"))  # noqa: SLF001
    # A history that was stored as bare content does not say who wrote it.
    kinds = {block.get("type") for block in reply.content if isinstance(block, dict)}
    others = {kind for _, theirs in _OWN_REPLIES.values() for kind in theirs} - blocks
    return is_origin and not kinds & others


def _bare_reply(reply: AIMessage) -> AIMessage:
    """Keep only the text and tool calls. Only the provider that wrote reasoning or a signature can read it."""
    return AIMessage(
        str(reply.text),
        name=reply.name,
        tool_calls=reply.tool_calls,
        invalid_tool_calls=reply.invalid_tool_calls,
        response_metadata={"model_name": reply.response_metadata.get("model_name")},
    )


def _in_standard_blocks(message: BaseMessage, client: Any) -> BaseMessage:
    """Every client reads LangChain's own blocks. A cache mark stays for Claude, whoever serves it."""
    if isinstance(message.content, str):
        return message
    is_claude = "claude" in str(client._get_ls_params().get("ls_model_name"))  # noqa: SLF001
    content: list[Any] = []
    for given in message.content:
        block: dict[str, Any] = {"type": "text", "text": given} if isinstance(given, str) else dict(given)
        mark = block.pop("cache_control", None) or (block.get("extras") or {}).get("cache_control")
        if "cachePoint" in block:
            continue
        if block.get("type") == "text":
            block = {"type": "text", "text": block["text"]}
        elif block.get("type") != "image_url":
            standard: Any = HumanMessage([block]).content_blocks[0]
            block = block if standard["type"] == "non_standard" else standard
        content.append(block | {"cache_control": mark} if mark and is_claude else block)
    return message.model_copy(update={"content": content})
