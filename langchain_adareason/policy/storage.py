"""A saved policy: `policy.json`, and the safetensors file that it names. See docs/formats.md."""

import hashlib
import json
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from langchain_adareason.atomic import write_atomically
from langchain_adareason.errors import UsageError, check_format, first_problem
from langchain_adareason.models.budget import Prices
from langchain_adareason.policy.action import Action
from langchain_adareason.policy.form_guesser import FormGuesser
from langchain_adareason.policy.question_rule import QuestionRule
from langchain_adareason.policy.questions import Projection, Questions
from langchain_adareason.policy.reader import Learned, Reader
from langchain_adareason.policy.selectors import History, NetworkSelector, RewardModelSelector, Selector
from langchain_adareason.policy.space import ActionSpace
from langchain_adareason.policy.worked_examples import WorkedExamples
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


def save(folder: Path, space: ActionSpace, learned: Learned | None, model: str | None) -> None:
    """Write the weights under a name of their own, then switch the manifest to them in one rename."""
    try:
        saved = _save_learned(folder, learned) if learned else None
        manifest = _Manifest(format=1, model=model, space=space, learned=saved)
        write_atomically(folder / _MANIFEST, json.dumps(manifest.model_dump(mode="json"), indent=2))
        for stale in folder.glob("weights-*.safetensors"):
            if saved is None or stale.name != saved.weights:
                stale.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot save the policy in {folder}: {error}") from error


def load(folder: Path) -> tuple[ActionSpace, Learned | None, str | None]:
    """The space, what was learned, and the model's name."""
    folder = folder.parent if folder.name == _MANIFEST else folder
    if not (folder / _MANIFEST).exists() and (folder / "policy" / _MANIFEST).exists():
        folder /= "policy"  # A run's folder stands for its policy.
    try:
        data = json.loads((folder / _MANIFEST).read_bytes())
        check_format(data, FORMAT)
        manifest = _Manifest.model_validate(data)
        learned = _load_learned(folder, manifest.learned, manifest.space) if manifest.learned else None
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise UsageError(f"Cannot open the policy in {folder}: {first_problem(error)}") from error
    return manifest.space, learned, manifest.model


def _weights_name(data: bytes) -> str:
    return f"weights-{hashlib.sha256(data).hexdigest()[:16]}.safetensors"


def _reference(action: Action) -> _ActionReference:
    return action.preset if action.preset and action.preset != "template" else dict(action.cell)


def _save_learned(folder: Path, learned: Learned) -> _Learned:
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
            actions=[_reference(action) for action in selector.actions],
            tried=[_reference(action) for action in selector.history.actions],
            safest=selector.safest,
            cost_weight=selector.cost_weight,
            prices=selector.prices,
        )
    if selector:
        arrays |= {"seen.embeddings": selector.seen.embeddings, "seen.kinds": selector.seen.kinds}
    data = safetensors.save({name: np.ascontiguousarray(values) for name, values in arrays.items()})
    write_atomically(folder / _weights_name(data), data)
    return _Learned(
        embedder=learned.embedder,
        embedder_is_local=learned.is_local,
        question_rule=reader.rule,
        answer_forms=reader.forms.forms,
        worked_examples=reader.worked_examples.pairs if reader.worked_examples else None,
        selector=described,
        weights=_weights_name(data),
    )


def _load_learned(folder: Path, saved: _Learned, space: ActionSpace) -> Learned:
    data = (folder / saved.weights).read_bytes()
    if _weights_name(data) != saved.weights:
        raise UsageError(f"{saved.weights} is damaged.")
    arrays = safetensors.load(data)
    shown = (
        WorkedExamples(saved.worked_examples, arrays["worked_examples"]) if saved.worked_examples else None
    )
    reader = Reader(saved.question_rule, FormGuesser(saved.answer_forms, arrays["forms"]), shown)
    return Learned(reader, _load_selector(saved, arrays, space), saved.embedder, saved.embedder_is_local)


def _load_selector(saved: _Learned, arrays: dict[str, Any], space: ActionSpace) -> Selector | None:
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
