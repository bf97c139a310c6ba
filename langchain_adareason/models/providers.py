"""How portable settings, such as `temperature`, reach each provider's client."""

import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseChatModel

from langchain_adareason.models.thinking import SWITCHES, Switch, is_deepseek_api, merged, serving_gemini

SAMPLING_SETTINGS = frozenset({"temperature", "top_p", "top_k"})
_LOGPROB_SETTINGS = ("logprobs", "top_logprobs")
_OLLAMA_OPTIONS = (
    "mirostat", "mirostat_eta", "mirostat_tau", "num_ctx", "num_gpu", "num_thread", "num_predict",
    "repeat_last_n", "repeat_penalty", "temperature", "seed", "stop", "tfs_z", "top_k", "top_p",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Translation:
    """Settings in one provider's terms."""

    kwargs: dict[str, Any]
    """Keyword arguments for the model's `invoke`. They replace the caller's of the same name."""
    not_applied: dict[str, str] = field(default_factory=dict)
    """The reason for each setting that was left out."""


Translator = Callable[[Any, dict[str, Any], Mapping[str, Any]], Translation]
"""Takes the model, the settings and the caller's own keyword arguments."""


def register_provider(model_class: type[BaseChatModel], translator: Translator) -> None:
    """Say how settings reach a kind of chat model that does not take them as keyword arguments."""
    _TRANSLATORS[f"{model_class.__module__}.{model_class.__qualname__}"] = translator


def client_name(model: Any) -> str:
    """Return the name of the nearest class that has a translator, or an empty string."""
    names = (
        name
        for kind in type(model).__mro__
        for name in (f"{kind.__module__}.{kind.__qualname__}", kind.__name__)
        if name in _TRANSLATORS
    )
    return next(names, "")


def deepseek_thinks(given: Mapping[str, Any]) -> bool:
    """Whether a request with these arguments goes to DeepSeek's own service, with thinking on."""
    name = (given.get("model") or "").lower()
    usual = "disabled" if name == "deepseek-chat" else "enabled"
    return (
        is_deepseek_api(name)
        and (given.get("extra_body") or {}).get("thinking", {}).get("type", usual) == "enabled"
    )


def translate(model: Any, settings: Mapping[str, Any], kwargs: Mapping[str, Any]) -> Translation:
    """`settings` for a bare `model`, less those that it is known to refuse or to drop silently."""
    refused = {}
    if (getattr(model, "profile", None) or {}).get("temperature") is False:
        refused = _refuse(settings, SAMPLING_SETTINGS, "the model's profile says that it takes none")
    client, switch, body = client_name(model), Switch(), {}
    if client in {"BaseChatOpenAI", "ChatAnthropic"} and "extra_body" in settings:
        # A call's `extra_body` replaces the model's, so that has to be repeated.
        own = {"extra_body": getattr(model, "extra_body", None), **model.model_kwargs, **kwargs}["extra_body"]
        body = {"extra_body": merged(own, settings["extra_body"])}
        settings, kwargs = _without(settings, {"extra_body": ""}), {**kwargs, **body}
    # Anything but a truth value is the provider's own form, and is passed on.
    if isinstance(settings.get("thinking"), bool) and client in SWITCHES:
        switch = SWITCHES[client](model, settings, kwargs)
        settings = _without(settings, {"thinking": "", **switch.not_applied})
    translator = _TRANSLATORS.get(client, _as_kwargs)
    translation = translator(model, _without(settings, refused), {**kwargs, **switch.kwargs})
    return Translation(
        body | switch.kwargs | translation.kwargs, refused | switch.not_applied | translation.not_applied
    )


def _refuse(settings: Mapping[str, Any], names: Collection[str], reason: str) -> dict[str, str]:
    return {name: reason for name in settings if name in names}


def _without(settings: Mapping[str, Any], refused: Mapping[str, str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in refused}


def _renamed(settings: Mapping[str, Any], **names: str) -> dict[str, Any]:
    return {names.get(name, name): value for name, value in settings.items()}


def _also_as(settings: Mapping[str, Any], kwargs: Mapping[str, Any], **aliases: str) -> dict[str, Any]:
    """Repeat a setting under the other name by which the caller gave it, since that one would win."""
    repeated = {
        alias: settings[name] for name, alias in aliases.items() if name in settings and alias in kwargs
    }
    return {**settings, **repeated}


def _effort_levels(model: Any) -> Collection[str]:
    return (model.profile or {}).get("reasoning_effort_levels") or ()


def _as_kwargs(_model: Any, settings: dict[str, Any], _kwargs: Mapping[str, Any]) -> Translation:
    return Translation(settings)


def _openai(model: Any, settings: dict[str, Any], kwargs: Mapping[str, Any]) -> Translation:
    given = {**model._default_params, **kwargs}  # noqa: SLF001
    name = (given.get("model") or "").lower()
    reasoning = given.get("reasoning") or {}
    effort = settings.get("reasoning_effort") or reasoning.get("effort") or given.get("reasoning_effort")
    refused: dict[str, str] = {}
    if re.match(r"o\d(-|$)", name) or (name.startswith("gpt-5") and "chat" not in name and effort != "none"):
        refused |= _refuse(
            settings, [*SAMPLING_SETTINGS, *_LOGPROB_SETTINGS], "refused while the model reasons"
        )
    if deepseek_thinks(given):
        refused |= _refuse(settings, SAMPLING_SETTINGS, "DeepSeek ignores it while thinking is on")
    if model._use_responses_api(given):  # noqa: SLF001
        refused |= _refuse(
            settings, [*_LOGPROB_SETTINGS, "seed", "stop"], "not available through the Responses API"
        )
    sent = _without(settings, refused)
    if reasoning and "reasoning_effort" in sent:
        sent["reasoning"] = {**reasoning, "effort": sent.pop("reasoning_effort")}
    if "max_tokens" in sent and _may_read_only_max_tokens(model, given):
        sent["extra_body"] = merged(given.get("extra_body"), {"max_tokens": sent["max_tokens"]})
    # Azure's client passes the old name on, and Azure's reasoning models refuse it.
    if "max_tokens" not in given and (hasattr(model, "azure_endpoint") or "max_completion_tokens" in given):
        sent = _renamed(sent, max_tokens="max_completion_tokens")
    return Translation(_also_as(sent, given, max_tokens="max_completion_tokens"), refused)


def _may_read_only_max_tokens(model: Any, given: Mapping[str, Any]) -> bool:
    """DeepSeek and Ollama do, and the client renames it. OpenAI's own models, and Gemini, refuse the two together."""
    if "max_tokens" in (given.get("extra_body") or {}):
        return True
    if hasattr(model, "azure_endpoint") or model._use_responses_api(given):  # noqa: SLF001
        return False
    is_hosted = model.root_client and model.root_client.base_url.host == "api.openai.com"
    is_known = re.search(
        r"(^|[/:])(chatgpt|gpt-(?!oss)|o\d|codex|gemini|claude)", (given.get("model") or "").lower()
    )
    return not (is_hosted or is_known)


def _anthropic(model: Any, settings: dict[str, Any], kwargs: Mapping[str, Any]) -> Translation:
    refused = _refuse(settings, [*_LOGPROB_SETTINGS, "seed"], "Anthropic does not offer it")
    own = {**model.model_kwargs, **kwargs}
    thinking = (own.get("extra_body") or {}).get("thinking") or model.thinking or own.get("thinking") or {}
    # Models with the level "xhigh" think by themselves, and take no temperature.
    if thinking.get("type", "disabled") != "disabled" or "xhigh" in _effort_levels(model):
        refused |= _refuse(settings, SAMPLING_SETTINGS, "refused while thinking is on")
    return Translation(_also_as(_without(settings, refused), kwargs, reasoning_effort="effort"), refused)


def _ollama(model: Any, settings: dict[str, Any], kwargs: Mapping[str, Any]) -> Translation:
    cannot_stop = "gpt-oss" in model.model and settings.get("reasoning_effort") == "none"
    refused = {"reasoning_effort": "the model cannot stop thinking"} if cannot_stop else {}
    sent = _renamed(_without(settings, refused), max_tokens="num_predict", reasoning_effort="reasoning")
    if sent.get("reasoning") == "none":
        sent["reasoning"] = False
    if chosen := {name: sent.pop(name) for name in _OLLAMA_OPTIONS if name in sent}:
        # A call's `options` replaces all of the constructor's, so those have to be repeated.
        own = {name: getattr(model, name) for name in _OLLAMA_OPTIONS}
        stop = {"stop": kwargs["stop"]} if kwargs.get("stop") else {}
        options = {**(kwargs.get("options") or own), **stop, **chosen}
        sent["options"] = {name: value for name, value in options.items() if value is not None}
    return Translation(sent, refused)


def _gemini(model: Any, settings: dict[str, Any], kwargs: Mapping[str, Any]) -> Translation:
    refused = _refuse(settings, _LOGPROB_SETTINGS, "the Gemini client does not return them")
    if _has_fixed_sampling(model):
        refused |= _refuse(settings, SAMPLING_SETTINGS, "the Gemini client drops it for this model")
    if settings.get("reasoning_effort") == "xhigh" and "xhigh" not in _effort_levels(model):
        refused["reasoning_effort"] = "the model has no such level"
    sent = _renamed(_without(settings, refused), max_tokens="max_output_tokens")
    if own := kwargs.get("generation_config"):
        sent["generation_config"] = {name: sent.get(name, value) for name, value in own.items()}
    return Translation(_also_as(sent, kwargs, reasoning_effort="thinking_level"), refused)


def _has_fixed_sampling(model: Any) -> bool:
    # The profiles do not tell, and the client's own list is private, so a release may move it.
    client: Any = sys.modules.get("langchain_google_genai.chat_models")
    try:
        return bool(client._uses_fixed_sampling_and_disallows_prefill(serving_gemini(model)))  # noqa: SLF001
    except (AttributeError, TypeError):
        return False


def _bedrock(model: Any, settings: dict[str, Any], kwargs: Mapping[str, Any]) -> Translation:
    refused = _refuse(settings, [*_LOGPROB_SETTINGS, "seed"], "Bedrock's Converse API does not offer it")
    own = kwargs.get("additional_model_request_fields") or {}
    fields = {**(model.additional_model_request_fields or {}), **own}
    if effort := settings.get("reasoning_effort"):
        added = model._reasoning_effort_fields(effort) if effort in _effort_levels(model) else {}  # noqa: SLF001
        # The caller's own fields win. Beside a thinking switch, the effort still has a field to go into.
        if added and all(
            own.get(name, value) == value for name, value in added.items() if name != "thinking"
        ):
            fields |= added | own
        else:
            refused["reasoning_effort"] = "the Bedrock client would not send it"
    if fields.get("thinking", {}).get("type", "disabled") != "disabled":
        refused |= _refuse(settings, SAMPLING_SETTINGS, "refused while thinking is on")
    if fields.get("reasoningConfig", {}).get("maxReasoningEffort") == "high":
        refused |= _refuse(settings, ["max_tokens"], "the Bedrock client drops it at high effort")
    if kwargs.get("inference_config") or kwargs.get("inferenceConfig"):
        refused |= _refuse(settings, [*SAMPLING_SETTINGS, "max_tokens"], "the bound inference config wins")
    return Translation(_without(settings, refused), refused)


def _hugging_face(model: Any, settings: dict[str, Any], kwargs: Mapping[str, Any]) -> Translation:
    if not hasattr(model.llm, "pipeline"):
        return Translation(settings)
    others = settings.keys() - {*SAMPLING_SETTINGS, "max_tokens"}
    refused = _refuse(settings, others, "a local pipeline ignores it")
    sent = _renamed(_without(settings, refused), max_tokens="max_new_tokens")
    if sent.keys() & SAMPLING_SETTINGS:
        sent["do_sample"] = sent.get("temperature") != 0
        if not sent["do_sample"]:
            del sent["temperature"]
    return Translation({"pipeline_kwargs": {**kwargs.get("pipeline_kwargs", {}), **sent}}, refused)


# By class name, so that no provider's package has to be imported.
_TRANSLATORS: dict[str, Translator] = {
    "BaseChatOpenAI": _openai,
    "ChatAnthropic": _anthropic,
    "ChatOllama": _ollama,
    "ChatGoogleGenerativeAI": _gemini,
    "ChatBedrockConverse": _bedrock,
    "ChatHuggingFace": _hugging_face,
}
