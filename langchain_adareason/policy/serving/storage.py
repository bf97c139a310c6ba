"""A saved policy: `policy.json`, and the safetensors file that it names. See docs/formats.md."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from safetensors import numpy as safetensors

from langchain_adareason import stored
from langchain_adareason.errors import UsageError
from langchain_adareason.models.budget import Prices
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.features.form_guesser import FormGuesser
from langchain_adareason.policy.features.question_rule import QuestionRule
from langchain_adareason.policy.features.questions import Projection, Questions
from langchain_adareason.policy.features.worked_examples import WorkedExamples
from langchain_adareason.policy.learners.selectors import (
    History,
    NetworkSelector,
    RewardModelSelector,
    Selector,
)
from langchain_adareason.policy.serving.reader import Learned, Reader
from langchain_adareason.tasks.forms import AnswerForm

FORMAT = 1
_MANIFEST = "policy.json"
_ActionReference = str | dict[str, str]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _RewardModel(_Strict):
    actions: list[_ActionReference]
    tried: list[_ActionReference]
    safest: int
    cost_weight: float
    prices: Prices | None


class _Learned(_Strict):
    embedder: str
    embedder_is_local: bool
    question_rule: QuestionRule
    answer_forms: tuple[AnswerForm, ...]
    worked_examples: tuple[tuple[str, str], ...] | None
    selector: _RewardModel | Literal["network"] | None
    weights: str = Field(pattern=r"^weights-[0-9a-f]{16}\.safetensors$")


class _Manifest(_Strict):
    format: Literal[1]
    model: str | None
    space: ActionSpace
    learned: _Learned | None


def save(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the weights under a name of their own, then switch the manifest to them in one rename."""
    for name, data in files.items():
        stored.save("the policy", folder / name, data)
    for stale in folder.glob("weights-*.safetensors"):
        if stale.name not in files:
            stale.unlink(missing_ok=True)


def folder_of(path: Path) -> Path:
    """A policy's manifest, or a run's folder, stands for the policy's folder."""
    folder = path.parent if path.name == _MANIFEST else path
    is_run = not (folder / _MANIFEST).exists() and (folder / "policy" / _MANIFEST).exists()
    return folder / "policy" if is_run else folder


def encode(space: ActionSpace, learned: Learned | None, model: str | None) -> dict[str, bytes]:
    """The files by name, the manifest last."""
    saved, weights = _encode_learned(learned) if learned else (None, b"")
    manifest = _Manifest(format=1, model=model, space=space, learned=saved).model_dump(mode="json")
    return {**({saved.weights: weights} if saved else {}), _MANIFEST: json.dumps(manifest, indent=2).encode()}


def decode(read: Callable[[str], bytes]) -> tuple[ActionSpace, Learned | None, str | None]:
    """The space, what was learned, and the model's name."""
    manifest = _Manifest.model_validate(stored.read_json(read(_MANIFEST), FORMAT))
    saved = manifest.learned
    learned = _decode_learned(read(saved.weights), saved, manifest.space) if saved else None
    return manifest.space, learned, manifest.model


def _weights_name(data: bytes) -> str:
    return f"weights-{hashlib.sha256(data).hexdigest()[:16]}.safetensors"


def _encode_learned(learned: Learned) -> tuple[_Learned, bytes]:
    reader, selector = learned.reader, learned.selector
    arrays: dict[str, Any] = {"forms": reader.forms.weights}
    described: _RewardModel | Literal["network"] | None = None
    if reader.worked_examples:
        arrays["worked_examples"] = reader.worked_examples.directions
    if isinstance(selector, NetworkSelector):
        arrays |= {f"network.{name}": values for name, values in selector.parameters.items()}
        described = "network"
    elif selector:
        arrays |= {f"projection.{f.name}": getattr(selector.projection, f.name) for f in fields(Projection)}
        arrays |= {name: getattr(selector, name) for name in ("weights", "covariances", "typical_tokens")}
        arrays["trials"] = selector.history.rows
        described = _RewardModel(
            actions=[action.reference for action in selector.actions],
            tried=[action.reference for action in selector.history.actions],
            safest=selector.safest,
            cost_weight=selector.cost_weight,
            prices=selector.prices,
        )
    if selector:
        arrays |= {"seen.embeddings": selector.seen.embeddings, "seen.kinds": selector.seen.kinds}
    data = safetensors.save({name: np.ascontiguousarray(values) for name, values in arrays.items()})
    saved = _Learned(
        embedder=learned.embedder,
        embedder_is_local=learned.is_local,
        question_rule=reader.rule,
        answer_forms=reader.forms.forms,
        worked_examples=reader.worked_examples.pairs if reader.worked_examples else None,
        selector=described,
        weights=_weights_name(data),
    )
    return saved, data


def _decode_learned(data: bytes, saved: _Learned, space: ActionSpace) -> Learned:
    if _weights_name(data) != saved.weights:
        raise UsageError(f"{saved.weights} is damaged.")
    arrays = safetensors.load(data)
    shown = (
        WorkedExamples(saved.worked_examples, arrays["worked_examples"]) if saved.worked_examples else None
    )
    reader = Reader(saved.question_rule, FormGuesser(saved.answer_forms, arrays["forms"]), shown)
    return Learned(reader, _decode_selector(saved, arrays, space), saved.embedder, saved.embedder_is_local)


def _decode_selector(saved: _Learned, arrays: dict[str, Any], space: ActionSpace) -> Selector | None:
    def under(prefix: str) -> dict[str, Any]:
        return {
            name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)
        }

    if saved.selector is None:
        return None
    seen = Questions(**under("seen."))
    if saved.selector == "network":
        return NetworkSelector(space, under("network."), seen)
    return RewardModelSelector(
        actions=tuple(map(space.action, saved.selector.actions)),
        projection=Projection(**under("projection.")),
        weights=arrays["weights"],
        covariances=arrays["covariances"],
        typical_tokens=arrays["typical_tokens"],
        safest=saved.selector.safest,
        cost_weight=saved.selector.cost_weight,
        prices=saved.selector.prices,
        history=History(seen, tuple(map(space.action, saved.selector.tried)), arrays["trials"]),
    )
