"""What differs between two policies, in words."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest

from langchain_adareason.policy.description import beyond_messages, describe_action
from langchain_adareason.policy.features.pool import Stored
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.site import SitePolicy


def differences(old: Policy, new: Policy) -> list[tuple[str, str]]:
    """Lines, each with the sign for removed, added or a heading. Empty where the two are alike."""
    about = ({name: str(getattr(each.about, name)) for name in ("model", "embedder")} for each in (old, new))
    lines = list(_changed(*about))
    for before, after in zip_longest(old.sites, new.sites):
        changed = list(_changed(*(_parts(each) if each else {} for each in (before, after))))
        lines += [(" ", (after or before).layout.site.name)] * bool(
            changed and (old.sites[1:] or new.sites[1:])
        )
        lines += changed
    if not lines and old.fingerprint != new.fingerprint:
        lines.append((" ", "They differ only in order, or in the weights that choose for each question."))
    return lines


def _changed(old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            sides = (("-", old), ("+", new))
            yield from (
                (sign, f"{name}: {each[name]}".removesuffix(": ")) for sign, each in sides if name in each
            )


def _parts(site: SitePolicy) -> dict[str, str]:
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
    parts = {name: text for name, text in parts.items() if text}
    parts |= dict.fromkeys(
        [*(f"rule: {rule.text}" for rule in recipe.rules), *beyond_messages(recipe.edit)], ""
    )
    for each in site.stored:
        kind = "correction" if each in site.corrections.examples else "example"
        parts[f"{kind} {each.name}"] = _line(each)
    return parts


def _line(example: Stored) -> str:
    return " ".join(example.shown.as_text(is_english=False).split()).removeprefix("> ")
