"""Seeing that what an edit added to the messages reaches a provider whose client would lose it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig

from langchain_adareason.models.messages import is_human, leading_system, system_text, with_text
from langchain_adareason.models.providers import client_name, deepseek_thinks

_OWN_SYSTEM = "__adareason_system"
_EXAMPLE_ID = re.compile(r"ex\d{7}")


def noting_system(config: RunnableConfig, messages: Sequence[BaseMessage]) -> RunnableConfig:
    """A copy that knows the caller's own system text, from which an edit's can be told."""
    return {**config, "configurable": {**config.get("configurable", {}), _OWN_SYSTEM: system_text(messages)}}


def past_gemini_cache(
    client: Any, messages: list[BaseMessage], kwargs: Mapping[str, Any], config: RunnableConfig | None
) -> list[BaseMessage]:
    """Beside `cached_content` no system message is sent, so what was added to it opens the first question."""
    if not (kwargs.get("cached_content") or getattr(client, "cached_content", None)):
        return messages
    own = (config or {}).get("configurable", {}).get(_OWN_SYSTEM, "")
    lines = set(own.splitlines())
    added = "\n".join(line for line in system_text(messages).splitlines() if line not in lines).strip()
    rest = messages[len(leading_system(messages)) :]
    first = next((index for index, each in enumerate(rest) if is_human(each)), None)
    if not added or first is None:
        return messages
    rest[first] = with_text(rest[first], lambda text, is_first, _: f"{added}\n\n" * is_first + text)
    return rest


def with_reasoning_sent(
    client: Any, messages: Sequence[BaseMessage], kwargs: Mapping[str, Any], *, is_routed: bool
) -> Any:
    """While DeepSeek thinks, it wants `reasoning_content` on tool calls that it did not make itself.

    OpenAI's client sends no such field, whatever a message holds, so a copy of it is made to.
    """
    if client_name(client) != "BaseChatOpenAI" or not deepseek_thinks({**client._default_params, **kwargs}):  # noqa: SLF001
        return client
    foreign = {
        call["id"]
        for each in messages
        if isinstance(each, AIMessage)
        for call in each.tool_calls
        if _EXAMPLE_ID.fullmatch(call["id"] or "")
        or (is_routed and "deepseek" not in str(each.response_metadata.get("model_name")))
    }
    if not foreign:
        return client

    def request_payload(*args: Any, **options: Any) -> Any:
        payload, called = client._get_request_payload(*args, **options), ""  # noqa: SLF001
        for turn in payload.get("messages", ()):
            names = [call["function"]["name"] for call in turn.get("tool_calls", ()) if call["id"] in foreign]
            called = "" if turn["role"] == "user" else ", ".join(names) or called
            if called and turn["role"] == "assistant":
                # It must not be empty, and the tools' names are in no language.
                turn.setdefault("reasoning_content", called)
        return payload

    copy = client.model_copy()
    vars(copy)["_get_request_payload"] = request_payload
    return copy
