"""A saved policy: `policy.json`, and the safetensors file that it names. See docs/formats.md."""

import hashlib
import json
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Final, Literal

import numpy as np
from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field
from safetensors import numpy as safetensors

from langchain_adareason import stored
from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.models.budget import Prices
from langchain_adareason.policy.actions.selectors import (
    History,
    NetworkSelector,
    RewardModelSelector,
    Selector,
)
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.features.form_guesser import FormGuesser
from langchain_adareason.policy.features.pool import Pool, Stored
from langchain_adareason.policy.features.question_rule import QuestionRule
from langchain_adareason.policy.features.questions import Projection, Questions
from langchain_adareason.policy.features.worked_examples import WorkedExamples
from langchain_adareason.policy.layout import Layout
from langchain_adareason.policy.reader import Learned, Reader
from langchain_adareason.policy.router import Router
from langchain_adareason.policy.tuned import Recipe, Redaction, Tuned, TunedSite
from langchain_adareason.prompting.route import Route
from langchain_adareason.tasks.forms import AnswerForm

FORMAT: Final = 3
"""Only a tuned policy needs it. Any other is written as format 1, which earlier releases open too."""
_WEIGHTS = r"^weights-[0-9a-f]{16}\.safetensors$"
_MANIFEST = "policy.json"
_ActionReference = str | dict[str, str]
_Decoded = tuple[ActionSpace, Learned | Tuned | None, str | None]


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
    weights: str = Field(pattern=_WEIGHTS)


class _Site(_Strict):
    layout: Layout
    recipe: Recipe
    pool: tuple[Stored, ...]
    corrections: tuple[Stored, ...]
    routes: tuple[Route, ...] = ()


class _Tuned(_Strict):
    embedder: str
    embedder_is_local: bool
    redaction: Redaction = "default"
    sites: list[_Site] = Field(min_length=1)
    weights: str = Field(pattern=_WEIGHTS)


class _Manifest(_Strict):
    format: Literal[1, 2, 3]
    model: str | None
    space: ActionSpace
    learned: _Learned | None
    tuned: _Tuned | None = None


def save(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the weights under a name of their own, then switch the manifest to them in one rename."""
    if _is_run(folder):
        warnings.warn(
            f"{folder} is a run's folder. Loading it will now give this policy, and not that of a later run. "
            "Save to a folder of its own.",
            stacklevel=3,
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Or one save could delete the weights that another is about to name.
        with FileLock(folder / ".lock"):
            for name, data in files.items():
                stored.save("the policy", folder / name, data)
            for stale in folder.glob("weights-*.safetensors"):
                if stale.name not in files:
                    stale.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot save the policy in {folder}: {error}") from error


def load(folder: Path) -> _Decoded:
    """Takes no lock, since the folder may be read-only. A save in between makes it start again."""
    while True:
        saved = (folder / _MANIFEST).stat()
        try:
            return decode(lambda name: (folder / name).read_bytes())
        except FileNotFoundError:
            now = (folder / _MANIFEST).stat()
            if (now.st_ino, now.st_mtime_ns) == (saved.st_ino, saved.st_mtime_ns):
                raise


def folder_of(path: Path) -> Path:
    """A policy's manifest, or a run's folder, stands for the policy's folder."""
    folder = path.parent if path.name == _MANIFEST else path
    return folder / "policy" if not (folder / _MANIFEST).exists() and _is_run(folder) else folder


def _is_run(folder: Path) -> bool:
    return (folder / "policy" / _MANIFEST).exists()


def encode(space: ActionSpace, learned: Learned | Tuned | None, model: str | None) -> dict[str, bytes]:
    """The files by name, the manifest last."""
    manifest, weights = _Manifest(format=1, model=model, space=space, learned=None), b""
    if isinstance(learned, Tuned):
        manifest.format, (manifest.tuned, weights) = FORMAT, _encode_tuned(learned)
    elif learned:
        manifest.learned, weights = _encode_learned(learned)
    text = json.dumps(
        manifest.model_dump(mode="json", exclude=None if manifest.tuned else {"tuned"}), indent=2
    )
    return {**({_weights_name(weights): weights} if weights else {}), _MANIFEST: text.encode()}


def decode(read: Callable[[str], bytes]) -> _Decoded:
    """The space, what was learned, and the model's name."""
    manifest = _Manifest.model_validate(stored.read_json(read(_MANIFEST), FORMAT))
    if (saved := manifest.tuned or manifest.learned) is None:
        return manifest.space, None, manifest.model
    if _weights_name(data := read(saved.weights)) != saved.weights:
        raise UsageError(f"{saved.weights} is damaged.")
    arrays = safetensors.load(data)
    if isinstance(saved, _Tuned):
        return manifest.space, _decode_tuned(arrays, saved, manifest.format), manifest.model
    return manifest.space, _decode_learned(arrays, saved, manifest.space), manifest.model


def _encode_tuned(tuned: Tuned) -> tuple[_Tuned, bytes]:
    arrays: dict[str, Any] = {}
    sites = []
    for index, each in enumerate(tuned.sites):
        parts = {
            "pool": each.pool.directions,
            "corrections": each.corrections.directions,
            "pool.keys": _keys(each.pool.texts if each.pool.directions.size else ()),
            "corrections.keys": _keys(each.corrections.texts),
            "scope": each.scope,
            "router": each.router.weights if each.router else None,
        }
        arrays |= {f"{index}.{name}": values for name, values in parts.items() if values is not None}
        sites.append(
            _Site(
                layout=each.layout,
                recipe=each.recipe,
                pool=each.pool.examples,
                corrections=each.corrections.examples,
                routes=each.router.routes if each.router else (),
            )
        )
    data = safetensors.save({name: np.ascontiguousarray(values) for name, values in arrays.items()})
    return _Tuned(
        embedder=tuned.embedder,
        embedder_is_local=tuned.is_local,
        redaction=tuned.redaction,
        sites=sites,
        weights=_weights_name(data),
    ), data


def _decode_tuned(arrays: dict[str, Any], saved: _Tuned, version: int) -> Tuned:
    def pool_of(examples: tuple[Stored, ...], name: str) -> Pool:
        if version < FORMAT:  # Its examples could end in a tool's result.
            examples = tuple(each.model_copy(update={"shown": each.shown.closed()}) for each in examples)
        return Pool(examples, _vectors_of(Pool(examples).texts, arrays, name))

    sites = []
    for index, each in enumerate(saved.sites):
        pool, corrections = (
            pool_of(each.pool, f"{index}.pool"),
            pool_of(each.corrections, f"{index}.corrections"),
        )
        weights = arrays.get(f"{index}.router")
        if weights is not None and len(weights) != len(each.routes):
            raise UsageError("Its routes no longer match the weights that choose among them.")
        router = Router(each.routes, weights) if each.routes else None
        sites.append(
            TunedSite(each.layout, each.recipe, pool, corrections, arrays.get(f"{index}.scope"), router)
        )
    return Tuned(tuple(sites), saved.embedder, saved.embedder_is_local, saved.redaction)


def _keys(texts: Sequence[str]) -> Any:
    """Ties each vector to its text, since people reorder and delete examples in `policy.json`."""
    return np.array([int(digest(text)[:15], 16) for text in texts], np.int64)


def _vectors_of(texts: Sequence[str], arrays: dict[str, Any], name: str) -> Any:
    vectors, keys = arrays[name], _keys(texts).tolist()
    if not vectors.size:
        return vectors
    # Earlier formats kept no keys.
    saved = arrays[f"{name}.keys"].tolist() if f"{name}.keys" in arrays else keys
    rows = {key: row for row, key in enumerate(saved)}
    if len(saved) != len(vectors) or not rows.keys() >= set(keys):
        raise UsageError("Its examples no longer match their embeddings. Add examples with `with_examples`.")
    return vectors if saved == keys else vectors[[rows[key] for key in keys]]


def _weights_name(data: bytes) -> str:
    return f"weights-{hashlib.sha256(data).hexdigest()[:16]}.safetensors"


def _encode_learned(learned: Learned) -> tuple[_Learned, bytes]:
    reader, selector = learned.reader, learned.selector
    arrays: dict[str, Any] = {"forms": reader.forms.weights}
    described: _RewardModel | Literal["network"] | None = None
    if reader.worked_examples:
        arrays["worked_examples"] = reader.worked_examples.directions
        arrays["worked_examples.keys"] = _keys([question for question, _ in reader.worked_examples.pairs])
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


def _decode_learned(arrays: dict[str, Any], saved: _Learned, space: ActionSpace) -> Learned:
    shown = None
    if pairs := saved.worked_examples:
        shown = WorkedExamples(
            pairs, _vectors_of([question for question, _ in pairs], arrays, "worked_examples")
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
