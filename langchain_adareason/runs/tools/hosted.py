"""Telling the tools that a provider runs itself, such as web search, from those that a model can only ask for."""

from collections.abc import Mapping
from typing import Any

from langchain_adareason.models.introspect import innermost
from langchain_adareason.models.structure import AnyRunnable, bare_model, bound_kwargs, branches

_CLIENT_TYPES = (
    *("function", "custom", "object", "namespace"),
    *("bash_", "text_editor_", "memory_", "computer", "local_shell", "apply_patch"),
)
_CLIENT_KEYS = {"function", "function_declarations", "toolSpec", "cachePoint", "computer_use"}
_SWITCHES = ("mcp_servers", "web_search_options")


def hosted_tools(arguments: Mapping[str, Any]) -> set[str]:
    """Those that a request with these arguments lets the provider run."""
    arguments = {**(arguments.get("model_kwargs") or {}), **(arguments.get("extra_body") or {}), **arguments}
    names = {name for name in _SWITCHES if arguments.get(name) not in (None, [])}
    for tool in [*(arguments.get("tools") or ()), *(arguments.get("toolConfig") or {}).get("tools", ())]:
        if not isinstance(tool, Mapping):
            continue
        if kind := tool.get("type"):
            names |= set() if str(kind).startswith(_CLIENT_TYPES) else {str(kind)}
        elif not tool.keys() & {"name", "title"}:
            names |= {name for name, value in tool.items() if value is not None} - _CLIENT_KEYS
    return names


def hosted_tools_of(model: AnyRunnable) -> set[str]:
    """Those that are bound to a chat model or to its fallbacks, or set in a constructor."""
    names = hosted_tools(bound_kwargs(model))
    for branch in branches(innermost(model)):
        names |= hosted_tools({**vars(bare_model(branch)), **bound_kwargs(branch)})
    return names
