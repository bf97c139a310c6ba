"""A tool's twin, which checks the arguments as the tool does and then gives the result that the user chose."""

import copy
import inspect
from collections.abc import Collection
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, Tool

from langchain_adareason.errors import UsageError
from langchain_adareason.models.async_caller import wait_for
from langchain_adareason.models.meter import STAND_IN


def stand_in_for(tool: BaseTool, result: Any) -> BaseTool:
    """`result` is a value, or a function of the call's arguments."""

    def made(values: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if not callable(result):
            return copy.deepcopy(result)
        # Injected arguments, such as the graph's state, are no part of the call.
        names = tool.args if isinstance(tool.args_schema, type) or tool.args_schema is None else named
        if isinstance(tool, Tool) and tool.args_schema is None:
            values, named = (*values, *named.values()), {}
        arguments = {
            **dict(zip(names, values, strict=False)),
            **{k: v for k, v in named.items() if k in names},
        }
        return _called(result, arguments, names, tool.name)

    def shaped(content: Any) -> Any:
        lacks_artifact = tool.response_format == "content_and_artifact" and not isinstance(content, tuple)
        return (content, None) if lacks_artifact else content

    def run(*values: Any, **named: Any) -> Any:
        content = made(values, named)
        return shaped(wait_for(content) if inspect.isawaitable(content) else content)

    async def arun(*values: Any, **named: Any) -> Any:
        content = made(values, named)
        return shaped(await content if inspect.isawaitable(content) else content)

    is_plain = isinstance(tool, Tool) and tool.args_schema is None
    return (Tool if is_plain else StructuredTool)(
        name=tool.name,
        description=tool.description,
        args_schema=None if is_plain else tool.args_schema or tool.get_input_schema(),
        func=run,
        coroutine=arun if inspect.iscoroutinefunction(result) else None,
        response_format=tool.response_format,
        handle_tool_error=tool.handle_tool_error,
        handle_validation_error=tool.handle_validation_error,
        tags=[STAND_IN],
    )


def _called(function: Any, arguments: dict[str, Any], names: Collection[str], tool: str) -> Any:
    """With the arguments that it names, or with all of them as one dict."""
    signature = inspect.signature(function)
    parameters = signature.parameters.values()
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
    required = [each.name for each in parameters if each.default is each.empty]
    if len(required) == 1 and not takes_all and required[0] not in names:
        return function(arguments)
    given = {name: value for name, value in arguments.items() if takes_all or name in signature.parameters}
    try:
        signature.bind(**given)
    except TypeError as error:
        raise UsageError(
            f"tool_results[{tool!r}] must take the tool's arguments {list(names)}, or one dict of them: {error}."
        ) from None
    return function(**given)
