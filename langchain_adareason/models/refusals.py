"""Recognising that a model refused a setting, and remembering it."""

import re
import weakref
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from langchain_adareason.models.complaint import Complaint
from langchain_adareason.models.faults import Fault, classify, describe, is_bad_argument
from langchain_adareason.models.providers import SAMPLING_SETTINGS

_OTHER_SPELLINGS = {
    "max_tokens": "max_?(completion_?|output_?|new_?)?tokens",
    "reasoning_effort": "effort|think",
    "thinking": "think|effort|reasoning|chat_template_kwargs",
    "top_logprobs": "logprobs",
}
_ABOUT_LENGTH = re.compile(r"context|too long|inputs?\W+tokens")
_ABOUT_RANGE = re.compile(r"\b(range|between|positive|maximum|minimum|(less|greater) than|at most)\b|<=|>=")


@dataclass(frozen=True, slots=True)
class Refusal:
    """A setting that a model does not take in calls that meet all of `conditions`."""

    setting: str
    conditions: frozenset[str]


Refusals = dict[Refusal, str]
"""Each refusal maps to its reason."""

_by_identity: dict[int, Refusals] = {}
_by_recipe: dict[Hashable, Refusals] = {}


def refusals_of(model: Any, recipe: Hashable = None) -> Refusals:
    """One memory for training, serving and every binding of `model`, and for all models of one `recipe`."""
    if id(model) not in _by_identity:
        _by_identity.setdefault(id(model), {} if recipe is None else _by_recipe.setdefault(recipe, {}))
        weakref.finalize(model, _by_identity.pop, id(model), None)
    return _by_identity[id(model)]


def refused_in(refusals: Refusals, settings: Mapping[str, Any], kwargs: Mapping[str, Any]) -> dict[str, str]:
    """The settings of this call that `refusals` rule out, with the reasons."""
    facts = _facts(settings, kwargs)
    return {
        refusal.setting: reason
        for refusal, reason in refusals.copy().items()  # Other threads add to it.
        if refusal.setting in settings and refusal.conditions <= facts
    }


def blame(error: Exception, settings: Mapping[str, Any], kwargs: Mapping[str, Any]) -> Refusals:
    """Find the settings that `error` objects to."""
    text, complaint = str(error).lower(), Complaint.of(error)
    if complaint.status == HTTPStatus.FORBIDDEN and "logprobs" in text:
        return {Refusal(name, frozenset()): describe(error) for name in settings if "logprobs" in name}
    if not (is_bad_argument(error) or classify(error) is Fault.REJECTED) or _ABOUT_LENGTH.search(text):
        return {}
    # An error may name several: "max_tokens must exceed the thinking budget" blames the first.
    mentions = [
        (rank, name not in SAMPLING_SETTINGS, found.start(), name)
        for rank, place in enumerate([str(complaint.body.get("param") or "").lower(), text])
        for name in settings
        if (found := re.search(_spellings(name), place))
    ]
    if not mentions:
        return {}
    *_, name = min(mentions)
    conditions = {"tools"} if "tool" in text else set()
    if name in SAMPLING_SETTINGS and not _ABOUT_RANGE.search(text):
        conditions.add("may reason")
    elif not isinstance(error, TypeError):
        conditions.add(f"{name}={settings[name]}")
    return {Refusal(name, frozenset(conditions & _facts(settings, kwargs))): describe(error)}


def _spellings(name: str) -> str:
    # Bedrock's and Gemini's names are in camel case.
    return _OTHER_SPELLINGS.get(name, re.escape(name.lower()).replace("_", "_?"))


def _facts(settings: Mapping[str, Any], kwargs: Mapping[str, Any]) -> set[str]:
    facts = {f"{name}={value}" for name, value in settings.items()}
    if kwargs.get("tools"):
        facts.add("tools")
    if {**kwargs, **settings}.get("reasoning_effort") != "none":
        facts.add("may reason")
    return facts
