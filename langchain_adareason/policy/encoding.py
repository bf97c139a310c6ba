"""A policy as files: `policy.json`, and the safetensors file that it names. See docs/architecture.md."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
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
from langchain_adareason.policy.entries import Entry, as_text
from langchain_adareason.policy.features.form_guesser import FormGuesser
from langchain_adareason.policy.features.pool import Embed, Pool, Vectors, id_order
from langchain_adareason.policy.features.questions import Projection, Questions
from langchain_adareason.policy.layout import ANY_PROMPT, Layout
from langchain_adareason.policy.migrations import upgraded
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.policy.router import Router
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.route import Route
from langchain_adareason.prompting.shown import Value
from langchain_adareason.tasks.forms import AnswerForm

FORMAT: Final = 3
MANIFEST = "policy.json"
Embedder = Callable[[About, Sequence[str]], Vectors]
Decoded = tuple[list[SitePolicy], About]
_Arrays = dict[str, Any]
_Pools = Callable[[Sequence[Entry], Layout, str, bool], Pool]


class _SavedRewardModel(Value):
    actions: list[str | dict[str, str]]
    tried: list[str | dict[str, str]]
    safest: int
    cost_weight: float
    prices: Prices | None


class _SavedChooser(Value):
    space: ActionSpace
    answer_forms: tuple[AnswerForm, ...] | None = None
    examples: tuple[Entry, ...] = ()
    selector: _SavedRewardModel | Literal["network"] | None = None


class _SavedSite(Value):
    recipe: Recipe = Recipe()
    corrections: tuple[Entry, ...] = ()
    pool: tuple[Entry, ...] = ()
    routes: tuple[Route, ...] = ()
    layout: Layout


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
    dumped = manifest.model_dump(mode="json", exclude_defaults=True)
    for site, each in zip(dumped["sites"], sites, strict=True):
        site["recipe"] = site.get("recipe", {}) | {
            "rules": [dict(r) if r.replaces else r.text for r in each.recipe.rules]
        }
    return {**files, MANIFEST: f"{as_text(dumped)}\n".encode()}


def decode(read: Callable[[str], bytes], embed: Embedder) -> Decoded:
    """From the files of any format so far. `embed` is for the questions that a person has added or edited."""
    manifest = _Manifest.model_validate(upgraded(stored.read_json(read(MANIFEST), FORMAT)))
    arrays: _Arrays = {}
    if name := manifest.weights:
        if _weights_name(data := read(name)) != name:
            raise UsageError(f"{name} is damaged.")
        arrays = safetensors.load(data)
    pools = partial(_decode_pool, arrays, partial(embed, manifest.about))
    chooser = _decode_chooser(manifest.chooser, arrays, pools) if manifest.chooser else None
    sites = [_decode_site(each, f"{index}.", arrays, pools) for index, each in enumerate(manifest.sites)]
    return [replace(each, chooser=chooser) for each in sites], manifest.about


def _encode_site(site: SitePolicy, prefix: str, arrays: _Arrays) -> _SavedSite:
    arrays |= {f"{prefix}scope": site.scope, f"{prefix}router": site.router.weights if site.router else None}
    return _SavedSite(
        layout=site.layout,
        recipe=site.recipe,
        pool=_encode_pool(site.pool, site.layout, f"{prefix}pool", arrays),
        corrections=_encode_pool(site.corrections, site.layout, f"{prefix}corrections", arrays),
        routes=site.router.routes if site.router else (),
    )


def _decode_site(saved: _SavedSite, prefix: str, arrays: _Arrays, pools: _Pools) -> SitePolicy:
    if (weights := arrays.get(f"{prefix}router")) is not None and len(weights) != len(saved.routes):
        raise UsageError("Its routes no longer match the weights that choose among them.")
    if saved.recipe.count < 0 or not all(rule.text.strip() for rule in saved.recipe.rules):
        raise UsageError("One of its prompts has a blank rule, or a `count` below 0.")
    return SitePolicy(
        saved.layout,
        saved.recipe,
        pools(saved.pool, saved.layout, f"{prefix}pool", saved.recipe.nearest),
        pools(saved.corrections, saved.layout, f"{prefix}corrections", True),  # noqa: FBT003
        arrays.get(f"{prefix}scope"),
        Router(saved.routes, weights) if saved.routes else None,
    )


def _encode_pool(pool: Pool, layout: Layout, name: str, arrays: _Arrays) -> tuple[Entry, ...]:
    entries = [Entry.of(each, layout) for each in pool.examples]
    if not pool.directions.size:
        return tuple(entries)
    # The keys keep the run's own order, which breaks ties. The file's is by id, so that a diff is short.
    arrays |= {name: pool.directions, f"{name}.keys": np.array([*map(_key, pool.texts)], np.int64)}
    firsts = {each.question: each.id for each in reversed(entries)}
    return tuple(sorted(entries, key=lambda each: id_order(firsts[each.question])))


def _decode_pool(
    arrays: _Arrays,
    embed: Embed,
    entries: Sequence[Entry],
    layout: Layout,
    name: str,
    is_embedded: bool,  # noqa: FBT001
) -> Pool:
    pool = Pool(tuple(each.stored(layout) for each in entries))
    if not (entries and is_embedded):
        return pool
    vectors = arrays.get(name, np.zeros((0, 0), np.float32))
    if f"{name}.keys" in arrays or not vectors.size:
        saved = arrays.get(f"{name}.keys", np.zeros(0)).tolist()
    else:  # Earlier formats kept no keys, and format 1 no row for its examples' one kind.
        saved, vectors = (
            [*map(_key, pool.texts)],
            np.pad(vectors, [(0, int(name == "worked_examples")), (0, 0)]),
        )
    if len(saved) != len(vectors):
        raise UsageError(
            "Its examples no longer match their embeddings. Undo the edit, and save it once first."
        )
    places = defaultdict[int, list[int]](list)
    for row, key in enumerate(saved):
        places[key].append(row)
    known = dict(zip(saved, vectors, strict=True))
    order = [rows.pop(0) if (rows := places[_key(each.question)]) else len(saved) for each in pool.examples]

    def directions(texts: Sequence[str]) -> Vectors:
        if new := [text for text in texts if _key(text) not in known]:
            known.update(zip(map(_key, new), embed(new), strict=True))
        return np.array([known[_key(text)] for text in texts])

    return Pool.of([pool.examples[row] for row in np.argsort(order, kind="stable")], directions)


def _key(text: str) -> int:
    """Ties each vector to its text, since people reorder, edit and delete examples in `policy.json`."""
    return int(digest(text)[:15], 16)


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
        examples=_encode_pool(chooser.examples, ANY_PROMPT, "worked_examples", arrays),
        selector=saved,
    )


def _decode_chooser(saved: _SavedChooser, arrays: _Arrays, pools: _Pools) -> Chooser:
    forms = None if saved.answer_forms is None else FormGuesser(saved.answer_forms, arrays["forms"])
    examples = pools(saved.examples, ANY_PROMPT, "worked_examples", True)  # noqa: FBT003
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
