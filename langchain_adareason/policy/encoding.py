"""A policy as files: `policy.json`, and the safetensors file that it names. See docs/formats.md."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, Final, Literal

import numpy as np
from pydantic import Field
from safetensors import numpy as safetensors

from langchain_adareason import stored
from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.models.budget import Prices
from langchain_adareason.policy.about import About
from langchain_adareason.policy.actions.chooser import Chooser
from langchain_adareason.policy.actions.selectors import (
    History,
    NetworkSelector,
    RewardModelSelector,
    Selector,
)
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.features.form_guesser import FormGuesser
from langchain_adareason.policy.features.pool import Pool, Stored
from langchain_adareason.policy.features.questions import Projection, Questions
from langchain_adareason.policy.layout import Layout
from langchain_adareason.policy.migrations import upgraded
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.policy.router import Router
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.route import Route
from langchain_adareason.prompting.shown import Value
from langchain_adareason.tasks.forms import AnswerForm

FORMAT: Final = 3
MANIFEST = "policy.json"
Decoded = tuple[list[SitePolicy], About]
_Arrays = dict[str, Any]


class _SavedRewardModel(Value):
    actions: list[str | dict[str, str]]
    tried: list[str | dict[str, str]]
    safest: int
    cost_weight: float
    prices: Prices | None


class _SavedChooser(Value):
    space: ActionSpace
    answer_forms: tuple[AnswerForm, ...] | None = None
    examples: tuple[Stored, ...] = ()
    selector: _SavedRewardModel | Literal["network"] | None = None


class _SavedSite(Value):
    layout: Layout
    recipe: Recipe = Recipe()
    pool: tuple[Stored, ...] = ()
    corrections: tuple[Stored, ...] = ()
    routes: tuple[Route, ...] = ()


class _Manifest(Value):
    format: Literal[3]
    about: About
    sites: list[_SavedSite] = Field(min_length=1)
    chooser: _SavedChooser | None = None
    weights: str | None = Field(pattern=r"^weights-[0-9a-f]{16}\.safetensors$")


def encode(sites: Sequence[SitePolicy], about: About) -> dict[str, bytes]:
    """The files by name, the manifest last."""
    arrays: _Arrays = {}
    saved = [_encode_site(site, f"{index}.", arrays) for index, site in enumerate(sites)]
    chooser = _encode_chooser(sites[0].chooser, arrays) if sites[0].chooser else None
    filled = {name: np.ascontiguousarray(values) for name, values in arrays.items() if values is not None}
    files = {_weights_name(data := safetensors.save(filled)): data} if filled else {}
    manifest = _Manifest(
        format=FORMAT, about=about, sites=saved, chooser=chooser, weights=next(iter(files), None)
    )
    return {**files, MANIFEST: json.dumps(manifest.model_dump(mode="json"), indent=2).encode()}


def decode(read: Callable[[str], bytes]) -> Decoded:
    """From the files of any format so far."""
    manifest = _Manifest.model_validate(upgraded(stored.read_json(read(MANIFEST), FORMAT)))
    arrays: _Arrays = {}
    if name := manifest.weights:
        if _weights_name(data := read(name)) != name:
            raise UsageError(f"{name} is damaged.")
        arrays = safetensors.load(data)
    chooser = _decode_chooser(manifest.chooser, arrays) if manifest.chooser else None
    sites = [_decode_site(each, f"{index}.", arrays, chooser) for index, each in enumerate(manifest.sites)]
    return sites, manifest.about


def _encode_site(site: SitePolicy, prefix: str, arrays: _Arrays) -> _SavedSite:
    arrays |= {f"{prefix}scope": site.scope, f"{prefix}router": site.router.weights if site.router else None}
    return _SavedSite(
        layout=site.layout,
        recipe=site.recipe,
        pool=_encode_pool(site.pool, f"{prefix}pool", arrays),
        corrections=_encode_pool(site.corrections, f"{prefix}corrections", arrays),
        routes=site.router.routes if site.router else (),
    )


def _decode_site(saved: _SavedSite, prefix: str, arrays: _Arrays, chooser: Chooser | None) -> SitePolicy:
    if (weights := arrays.get(f"{prefix}router")) is not None and len(weights) != len(saved.routes):
        raise UsageError("Its routes no longer match the weights that choose among them.")
    return SitePolicy(
        saved.layout,
        saved.recipe,
        _decode_pool(saved.pool, f"{prefix}pool", arrays),
        _decode_pool(saved.corrections, f"{prefix}corrections", arrays),
        arrays.get(f"{prefix}scope"),
        Router(saved.routes, weights) if saved.routes else None,
        chooser,
    )


def _encode_pool(pool: Pool, name: str, arrays: _Arrays) -> tuple[Stored, ...]:
    if pool.directions.size:
        arrays |= {name: pool.directions, f"{name}.keys": np.array(_keys(pool), np.int64)}
    return pool.examples


def _decode_pool(examples: tuple[Stored, ...], name: str, arrays: _Arrays) -> Pool:
    # An example of format 2 could end in a tool's result.
    pool = Pool(tuple(each.model_copy(update={"shown": each.shown.closed()}) for each in examples))
    if name not in arrays or not (vectors := arrays[name]).size:
        return pool
    keys = _keys(pool)
    if f"{name}.keys" in arrays:
        saved = arrays[f"{name}.keys"].tolist()
    else:  # Earlier formats kept no keys, and format 1 no row for its examples' one kind.
        saved, vectors = keys, np.pad(vectors, [(0, int(name == "worked_examples")), (0, 0)])
    rows = {key: row for row, key in enumerate(saved)}
    if len(saved) != len(vectors) or not rows.keys() >= set(keys):
        raise UsageError("Its examples no longer match their embeddings. Add examples with `with_examples`.")
    return Pool(pool.examples, vectors if saved == keys else vectors[[rows[key] for key in keys]])


def _keys(pool: Pool) -> list[int]:
    """Ties each vector to its text, since people reorder and delete examples in `policy.json`."""
    return [int(digest(text)[:15], 16) for text in pool.texts]


def _encode_chooser(chooser: Chooser, arrays: _Arrays) -> _SavedChooser:
    selector = chooser.selector
    saved: _SavedRewardModel | Literal["network"] | None = None
    if isinstance(selector, NetworkSelector):
        arrays |= {f"network.{name}": values for name, values in selector.parameters.items()}
        saved = "network"
    elif selector:
        arrays |= {f"projection.{f.name}": getattr(selector.projection, f.name) for f in fields(Projection)}
        arrays |= {name: getattr(selector, name) for name in ("weights", "covariances", "typical_tokens")}
        arrays["trials"] = selector.history.rows
        saved = _SavedRewardModel(
            actions=[action.reference for action in selector.actions],
            tried=[action.reference for action in selector.history.actions],
            safest=selector.safest,
            cost_weight=selector.cost_weight,
            prices=selector.prices,
        )
    if selector:
        arrays |= {"seen.embeddings": selector.seen.embeddings, "seen.kinds": selector.seen.kinds}
    arrays["forms"] = chooser.forms.weights if chooser.forms else None
    return _SavedChooser(
        space=chooser.space,
        answer_forms=chooser.forms.forms if chooser.forms else None,
        examples=_encode_pool(chooser.examples, "worked_examples", arrays),
        selector=saved,
    )


def _decode_chooser(saved: _SavedChooser, arrays: _Arrays) -> Chooser:
    forms = None if saved.answer_forms is None else FormGuesser(saved.answer_forms, arrays["forms"])
    examples = _decode_pool(saved.examples, "worked_examples", arrays)
    return Chooser(saved.space, forms, examples, _decode_selector(saved, arrays))


def _decode_selector(saved: _SavedChooser, arrays: _Arrays) -> Selector | None:
    def under(prefix: str) -> _Arrays:
        return {
            name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)
        }

    if saved.selector is None:
        return None
    seen, action = Questions(**under("seen.")), saved.space.action
    if saved.selector == "network":
        return NetworkSelector(saved.space, under("network."), seen)
    return RewardModelSelector(
        actions=tuple(map(action, saved.selector.actions)),
        projection=Projection(**under("projection.")),
        weights=arrays["weights"],
        covariances=arrays["covariances"],
        typical_tokens=arrays["typical_tokens"],
        safest=saved.selector.safest,
        cost_weight=saved.selector.cost_weight,
        prices=saved.selector.prices,
        history=History(seen, tuple(map(action, saved.selector.tried)), arrays["trials"]),
    )


def _weights_name(data: bytes) -> str:
    return f"weights-{hashlib.sha256(data).hexdigest()[:16]}.safetensors"
