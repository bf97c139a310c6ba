"""How portable settings, such as `temperature`, reach each provider's client."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseChatModel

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


def translate(model: Any, settings: Mapping[str, Any], kwargs: Mapping[str, Any]) -> Translation:
    """`settings` for a bare `model`, less those that it is known to refuse or to drop silently."""
    refused = {}
    if (getattr(model, "profile", None) or {}).get("temperature") is False:
        refused = _refuse(settings, ["temperature"], "the model's profile says that it takes none")
    names = (
        name
        for kind in type(model).__mro__
        for name in (f"{kind.__module__}.{kind.__qualname__}", kind.__name__)
        if name in _TRANSLATORS
    )
    translator = _TRANSLATORS.get(next(names, ""), _as_kwargs)
    translation = translator(model, _without(settings, refused), kwargs)
    return Translation(translation.kwargs, refused | translation.not_applied)


def _refuse(settings: Mapping[str, Any], names: Any, reason: str) -> dict[str, str]:
    return {name: reason for name in settings if name in names}


def _without(settings: Mapping[str, Any], refused: Mapping[str, str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in refused}


def _renamed(settings: Mapping[str, Any], **names: str) -> dict[str, Any]:
    return {names.get(name, name): value for name, value in settings.items()}


def _as_kwargs(_model: Any, settings: dict[str, Any], _kwargs: Mapping[str, Any]) -> Translation:
    return Translation(settings)


def _openai(model: Any, settings: dict[str, Any], kwargs: Mapping[str, Any]) -> Translation:
    name = (model.model_name or "").lower()
    reasoning = kwargs.get("reasoning") or model.reasoning or {}
    effort = (
        {**kwargs, **settings}.get("reasoning_effort") or model.reasoning_effort or reasoning.get("effort")
    )
    refused = {}
    if name.startswith(("o1", "o3", "o4")) or (
        name.startswith("gpt-5") and "chat" not in name and effort != "none"
    ):
        refused |= _refuse(
            settings, [*SAMPLING_SETTINGS, *_LOGPROB_SETTINGS], "refused while the model reasons"
        )
    if model._use_responses_api({**model._default_params, **kwargs}):  # noqa: SLF001
        refused |= _refuse(settings, [*_LOGPROB_SETTINGS, "seed"], "not available through the Responses API")
    sent = _without(settings, refused)
    if reasoning and "reasoning_effort" in sent:
        sent["reasoning"] = {**reasoning, "effort": sent.pop("reasoning_effort")}
    return Translation(sent, refused)


def _anthropic(model: Any, settings: dict[str, Any], kwargs: Mapping[str, Any]) -> Translation:
    refused = _refuse(settings, [*_LOGPROB_SETTINGS, "seed"], "Anthropic does not offer it")
    if (kwargs.get("thinking") or model.thinking or {}).get("type", "disabled") != "disabled":
        refused |= _refuse(settings, SAMPLING_SETTINGS, "refused while thinking is on")
    return Translation(_without(settings, refused), refused)


def _ollama(model: Any, settings: dict[str, Any], kwargs: Mapping[str, Any]) -> Translation:
    sent = _renamed(settings, max_tokens="num_predict", reasoning_effort="reasoning")
    if chosen := {name: sent.pop(name) for name in _OLLAMA_OPTIONS if name in sent}:
        # A call's `options` replaces all of the constructor's, so those have to be repeated.
        own = {name: getattr(model, name) for name in _OLLAMA_OPTIONS}
        stop = {"stop": kwargs["stop"]} if kwargs.get("stop") else {}
        options = {**(kwargs.get("options") or own), **stop, **chosen}
        sent["options"] = {name: value for name, value in options.items() if value is not None}
    return Translation(sent)


def _gemini(_model: Any, settings: dict[str, Any], _kwargs: Mapping[str, Any]) -> Translation:
    refused = _refuse(settings, _LOGPROB_SETTINGS, "the Gemini client does not return them")
    return Translation(_renamed(_without(settings, refused), max_tokens="max_output_tokens"), refused)


def _bedrock(_model: Any, settings: dict[str, Any], _kwargs: Mapping[str, Any]) -> Translation:
    refused = _refuse(settings, [*_LOGPROB_SETTINGS, "seed"], "Bedrock's Converse API does not offer it")
    return Translation(_without(settings, refused), refused)


def _hugging_face(model: Any, settings: dict[str, Any], kwargs: Mapping[str, Any]) -> Translation:
    if not hasattr(model.llm, "pipeline"):
        return Translation(settings)
    others = settings.keys() - {*SAMPLING_SETTINGS, "max_tokens"}
    refused = _refuse(settings, others, "a local pipeline ignores it")
    sent = _renamed(_without(settings, refused), max_tokens="max_new_tokens")
    if "temperature" in sent:
        sent["do_sample"] = sent["temperature"] > 0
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
