"""What differs between two policies, in words."""

import json
from collections.abc import Sequence
from itertools import zip_longest

from langchain_adareason.policy.description import beyond_messages, describe_action
from langchain_adareason.policy.entries import Entry
from langchain_adareason.policy.features.pool import Stored, id_order
from langchain_adareason.policy.layout import Layout
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.site import SitePolicy


def differences(old: Policy, new: Policy) -> list[tuple[str, str]]:
    """Lines, each with the sign for removed, added or a heading. Empty where the two are alike."""
    about = (
        [f"{name}: {getattr(each.about, name)}" for name in ("model", "embedder")] for each in (old, new)
    )
    lines = _changed(*about)
    for before, after in zip_longest(old.sites, new.sites):
        changed = _changed(*(_parts(each) if each else [] for each in (before, after)))
        lines += [(" ", (after or before).layout.site.name)] * bool(
            changed and (old.sites[1:] or new.sites[1:])
        )
        lines += changed
    if not lines and old.fingerprint != new.fingerprint:
        lines.append((" ", "They differ only in order, or in the weights that choose for each question."))
    return lines


def _changed(old: Sequence[str], new: Sequence[str]) -> list[tuple[str, str]]:
    """The two sides of one setting or example stand together."""
    before, after = set(old), set(new)
    lines = [("-", each) for each in old if each not in after] + [
        ("+", each) for each in new if each not in before
    ]
    places = {line.partition(": ")[0]: place for place, line in reversed([*enumerate([*old, *new])])}
    return sorted(dict.fromkeys(lines), key=lambda each: places[each[1].partition(": ")[0]])


def _parts(site: SitePolicy) -> list[str]:
    recipe, wording, chooser = site.recipe, site.layout.wording, site.chooser
    parts = {
        "system message": " ... ".join(wording.system),
        "question": site.layout.template or " ... ".join(wording.human),
        "shows": recipe.examples,
        "after the question": recipe.reasoning,
        "instruction": recipe.edit.question,
        "asks": site.router.name(is_edited=True) if site.router else "",
        "leaves untouched": "some kinds of question" * (site.scope is not None),
        "actions": ""
        if not chooser
        else f"{chooser.space.size}, learned"
        if chooser.selector
        else describe_action(chooser.space.baseline_action),
    }
    lines = [f"{name}: {text}" for name, text in parts.items() if text]
    lines += [*(f"rule: {rule.text}" for rule in recipe.rules), *beyond_messages(recipe.edit)]
    corrections = site.corrections.examples
    return lines + [
        f"{'correction' if e in corrections else 'example'} {e.name}: {_line(e, site.layout)}"
        for e in sorted(site.stored, key=lambda each: id_order(each.name))
    ]


def _line(example: Stored, layout: Layout) -> str:
    """As `policy.json` has it."""
    parts = Entry.of(example, layout).model_dump(exclude={"id", "origin"}, exclude_defaults=True)
    if parts.keys() == {"question", "reply"}:
        return f"{example.question} → {example.shown.reply}"
    return json.dumps(parts, ensure_ascii=False)
