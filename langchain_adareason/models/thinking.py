"""`thinking=True` or `False`, in each provider's terms. It goes by the model's name, as proxies change the address."""

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

_USUAL_EFFORT = "medium"
_LEAST_BUDGET, _USUAL_BUDGET = 1024, 8192
_ALWAYS_THINKS = re.compile(r"gpt-oss|deepseek.r1|qwq|magistral|-thinking\b")
_CLAUDE_ALWAYS_THINKS = re.compile(r"fable|mythos|opus-5-[5-9]|sonnet-5-[6-9]")


@dataclass(frozen=True, slots=True)
class Switch:
    """How one call's thinking is turned on or off."""

    kwargs: dict[str, Any] = field(default_factory=dict)
    not_applied: dict[str, str] = field(default_factory=dict)
    """`thinking` itself, or the settings that would undo it."""


def _cannot(reason: str) -> Switch:
    return Switch(not_applied={"thinking": reason})


_CANNOT_STOP, _CANNOT_START = _cannot("the model cannot stop thinking"), _cannot("the model has no thinking")


def merged(own: Mapping[str, Any] | None, added: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `own`, with `added` merged in at every depth."""
    result = dict(own or {})
    for name, value in added.items():
        is_nested = isinstance(value, Mapping) and isinstance(result.get(name), Mapping)
        result[name] = merged(result[name], value) if is_nested else value
    return result


def is_deepseek_api(name: str) -> bool:
    """Whether DeepSeek's own service has this name. Its open weights are served under others."""
    return bool(re.fullmatch(r"deepseek-(chat|reasoner|flash|pro|v[4-9][\w.-]*)", name))


def _against(settings: Mapping[str, Any], *, on: bool) -> dict[str, str]:
    """Where the effort is the switch, one that says otherwise gives way."""
    effort = settings.get("reasoning_effort")
    return {"reasoning_effort": f"thinking={on} wins"} if effort and (effort != "none") != on else {}


def _version(name: str, family: str) -> tuple[int, int]:
    found = re.search(rf"{family}\D*?(\d{{1,2}})(?:[.-](\d)(?!\d))?", name)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _openai(model: Any, settings: Mapping[str, Any], kwargs: Mapping[str, Any]) -> Switch:
    on, given = settings["thinking"], {**model._default_params, **kwargs}  # noqa: SLF001
    name = (given.get("model") or "").lower()
    reasoning = given.get("reasoning") or {}
    own = reasoning.get("effort") or given.get("reasoning_effort")
    level = "none" if not on else own if own not in {None, "none"} else _USUAL_EFFORT
    effort = {"reasoning": {**reasoning, "effort": level}} if reasoning else {"reasoning_effort": level}
    against = _against(settings, on=on)
    extra = given.get("extra_body") or {}
    is_openrouter = "reasoning" in extra or "openrouter.ai" in (model.openai_api_base or "")
    if _ALWAYS_THINKS.search(name):
        return Switch(effort if "gpt-oss" in name else {}, against) if on else _CANNOT_STOP
    is_openais = re.match(r"(openai/)?(chatgpt|gpt-|o\d)", name)
    if is_openais and (refusal := _openai_refusal(model, name, on=on)):
        return refusal
    if is_openrouter and not reasoning:
        return Switch({"extra_body": _for_openrouter(extra, on=on), **(effort if own else {})}, against)
    # An Azure deployment may have no name, and a gateway puts an effort into its own provider's terms.
    if not name or is_openais or is_openrouter or re.search(r"claude|gemini|grok", name):
        return Switch(effort, against)
    if is_deepseek_api(name):
        body: dict[str, Any] = {"thinking": {"type": "enabled" if on else "disabled"}}
    else:
        body = {"chat_template_kwargs": {"thinking" if "deepseek" in name else "enable_thinking": on}}
    # Ollama reads only the effort, and older builds of vLLM refuse "none". A hub's name is never Ollama's.
    may_be_ollama = not is_deepseek_api(name) and (":" in name or "/" not in name)
    # Behind a proxy, OpenRouter is known by its names, which unlike a hub's have no capitals.
    if "/" in name and given["model"].islower():
        extra = _for_openrouter(extra, on=on)
    return Switch({"extra_body": merged(extra, body), **(effort if may_be_ollama else {})}, against)


def _for_openrouter(extra_body: Mapping[str, Any], *, on: bool) -> dict[str, Any]:
    """An effort, or a number of tokens, would turn thinking on whatever `enabled` says."""
    own = extra_body.get("reasoning") or {}
    kept = {name: value for name, value in own.items() if name == "exclude" or (on and value != "none")}
    return {**extra_body, "reasoning": {**kept, "enabled": on}}


def _openai_refusal(model: Any, name: str, *, on: bool) -> Switch | None:
    version, levels = _version(name, "gpt-"), (model.profile or {}).get("reasoning_effort_levels")
    if "chat" in name or (0, 0) < version < (5, 0) or name.startswith("gpt-35"):
        return _CANNOT_START
    # A dated name has no profile.
    has_no_off = version < (5, 1) or "astra" in name or ("sol" in name and version >= (6, 1))
    return _CANNOT_STOP if not on and ("none" not in levels if levels else has_no_off) else None


def _claude(name: str, given: Mapping[str, Any], settings: Mapping[str, Any]) -> Switch:
    """`given` has the call's own `thinking`, `effort`, `max_tokens` and `tool_choice`."""
    version, own = _version(name, "claude"), given["thinking"] or {}
    if not settings["thinking"]:
        if _CLAUDE_ALWAYS_THINKS.search(name):
            return _CANNOT_STOP
        off = {"thinking": {"type": "between_tools" if "sonnet-5-5" in name else "disabled"}}
        too_high = {"xhigh", "max"} if "opus-5" in name else set()
        is_dropped = settings.get("reasoning_effort") in {"none", *too_high}
        if given["effort"] in too_high and (is_dropped or "reasoning_effort" not in settings):
            return _cannot("the model cannot stop thinking above high effort")
        return Switch(off, {"reasoning_effort": "thinking=False wins"} if is_dropped else {})
    against = _against(settings, on=True)
    if (0, 0) < version < (3, 7):
        return _CANNOT_START
    choice = given["tool_choice"] or {}
    if isinstance(choice, Mapping) and {"any", "tool"} & {*choice, choice.get("type")}:
        return _cannot("Claude does not think when a tool is forced, as structured output may do")
    if not (0, 0) < version <= (4, 5):
        is_on = own.get("type") in {"enabled", "adaptive"}
        return Switch({"thinking": own if is_on else {"type": "adaptive"}}, against)
    limit = settings.get("max_tokens") or given["max_tokens"] or 2 * _USUAL_BUDGET
    if limit <= _LEAST_BUDGET:
        return _cannot(f"thinking needs max_tokens above {_LEAST_BUDGET:,}")
    budget = own.get("budget_tokens") or limit
    budget = budget if budget < limit else min(max(limit // 2, _LEAST_BUDGET), _USUAL_BUDGET)
    return Switch({"thinking": {"type": "enabled", "budget_tokens": budget}}, against)


def _anthropic(model: Any, settings: Mapping[str, Any], kwargs: Mapping[str, Any]) -> Switch:
    own = {**model.model_kwargs, **kwargs}
    output = {**(model.output_config or {}), **(own.get("output_config") or {})}
    given = {
        "thinking": model.thinking or own.get("thinking"),
        "effort": own.get("effort")
        or own.get("reasoning_effort")
        or model.reasoning_effort
        or output.get("effort"),
        "max_tokens": own.get("max_tokens") or model.max_tokens,
        "tool_choice": own.get("tool_choice"),
    }
    switch = _claude(model.model, given, settings)
    sent = dict(switch.kwargs)
    if sent and model.thinking is not None:
        # The constructor's `thinking` beats a call's, and only the extra body beats that.
        sent["extra_body"] = {**(own.get("extra_body") or {}), **switch.kwargs}
    if sent and settings["thinking"]:
        sent |= dict.fromkeys(["temperature", "top_p", "top_k"])  # Claude refuses them while it thinks.
    return Switch(sent, switch.not_applied)


def _bedrock(model: Any, settings: Mapping[str, Any], kwargs: Mapping[str, Any]) -> Switch:
    on, name = settings["thinking"], model._get_base_model()  # noqa: SLF001
    own = kwargs.get("additional_model_request_fields") or {}
    fields = {**(model.additional_model_request_fields or {}), **own}
    sent: dict[str, Any] = {}
    if "claude" in name:
        given = {
            "thinking": fields.get("thinking"),
            "effort": kwargs.get("reasoning_effort") or fields.get("output_config", {}).get("effort"),
            "max_tokens": kwargs.get("max_tokens") or model.max_tokens,
            "tool_choice": kwargs.get("tool_choice"),
        }
        switch = _claude(name, given, settings)
        if on and kwargs.get("temperature", model.temperature) is not None:
            sent["temperature"] = 1  # The only one that goes with thinking, and this client cannot unset it.
    elif "nova-2" in name:
        effort = fields.get("reasoningConfig", {}).get("maxReasoningEffort", _USUAL_EFFORT)
        config = {"type": "enabled", "maxReasoningEffort": settings.get("reasoning_effort", effort)}
        against = _against(settings, on=on)
        config |= {"maxReasoningEffort": effort} if against else {}
        switch = Switch({"reasoningConfig": config if on else {"type": "disabled"}}, against)
    else:
        return _cannot("no switch is known for this model on Bedrock")
    if not switch.kwargs:
        return switch
    return Switch({**sent, "additional_model_request_fields": own | switch.kwargs}, switch.not_applied)


def _ollama(model: Any, settings: Mapping[str, Any], kwargs: Mapping[str, Any]) -> Switch:
    on, own = settings["thinking"], kwargs.get("reasoning", model.reasoning)
    takes_levels = "gpt-oss" in model.model
    if takes_levels and not on:
        return _CANNOT_STOP
    level = own if isinstance(own, str) else _USUAL_EFFORT if takes_levels else True
    return Switch({"reasoning": on and level}, _against(settings, on=on))


def serving_gemini(model: Any) -> str:
    """The model that answers: outside Vertex AI, a later one stands in for some."""
    # The client's own list is private, so a release may move it.
    client: Any = sys.modules.get("langchain_google_genai.chat_models")
    try:
        return str(client._serving_model(model.model, use_vertexai=model._use_vertexai))  # noqa: SLF001
    except (AttributeError, TypeError):
        return str(model.model)


def _gemini(model: Any, settings: Mapping[str, Any], kwargs: Mapping[str, Any]) -> Switch:
    on, name = settings["thinking"], serving_gemini(model)
    version, levels = _version(name, "gemini"), (model.profile or {}).get("reasoning_effort_levels")
    if (0, 0) < version < (2, 5):
        return _CANNOT_START
    if not on and ("minimal" not in levels if levels else "pro" in name or version >= (4, 0)):
        return _CANNOT_STOP
    config = dict(kwargs.get("thinking_config", model.thinking_config) or {})
    level = kwargs.get("thinking_level", kwargs.get("reasoning_effort", model.reasoning_effort))
    budget = kwargs.get("thinking_budget", model.thinking_budget)
    chosen = (
        {"thinking_level": None, "thinking_budget": (budget or -1) if on else 0}
        if version == (2, 5)
        else {"thinking_level": ((level not in {None, "minimal"} and level) or "high") if on else "minimal"}
    )
    thoughts = {"include_thoughts": True} if on and config.get("include_thoughts") else None
    return Switch({"thinking_config": thoughts, "thinking_budget": None, **chosen}, _against(settings, on=on))


SWITCHES: dict[str, Callable[[Any, Mapping[str, Any], Mapping[str, Any]], Switch]] = {
    "BaseChatOpenAI": _openai,
    "ChatAnthropic": _anthropic,
    "ChatOllama": _ollama,
    "ChatGoogleGenerativeAI": _gemini,
    "ChatBedrockConverse": _bedrock,
    "ChatHuggingFace": lambda *_: _cannot("the Hugging Face client has no switch"),
}
"""Each client's class maps to a function of the model, the settings and the caller's own keyword arguments."""
