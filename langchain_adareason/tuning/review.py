"""What a person is asked about a change that won, and what their answer makes of it."""

from typing import Any

from pydantic import ValidationError

from langchain_adareason.changes.descriptions import described_in
from langchain_adareason.errors import first_problem
from langchain_adareason.evidence.bank import ExampleBank
from langchain_adareason.policy.actions.space import fixed_space
from langchain_adareason.policy.recipe import Recipe

_HOW = (
    'Resume with "accept", "reject", or an edit of the candidate, such as {"rules": ["..."]}, {"count": 4}, '
    '{"settings": {"temperature": 0.2}} or {"descriptions": [...]}.'
)
_SETTINGS = ("temperature", "reasoning_effort", "top_p", "max_tokens")
_OF_THE_EDIT = ("settings", "descriptions")
_OF_THE_RECIPE = ("count", "nearest", "as_text", "reasoning", "rules")


def question_about(bank: ExampleBank, current: Recipe, candidate: Recipe, **about: object) -> dict[str, Any]:
    """The value of the pause."""
    shown = {"current": _editable(current), "candidate": _editable(candidate)}
    return {"site": bank.site.layout.site.name, **about, **shown, "how": _HOW}


def objection(bank: ExampleBank, candidate: Recipe, answer: Any) -> str | None:
    """What is wrong with a person's answer, if anything."""
    if not isinstance(answer, dict):
        return None if answer in ("accept", "reject") else f"{answer!r:.80} is no answer."
    changed = [name for name, value in answer.items() if (name, value) not in _editable(candidate).items()]
    if unknown := [name for name in changed if name not in _OF_THE_RECIPE + _OF_THE_EDIT]:
        return f"A candidate has no {unknown[0]!r:.80} that can be edited."
    try:
        recipe = edited(candidate, answer)
        fixed_space(**{name: value for name, value in recipe.edit.settings.items() if name in _SETTINGS})
    except ValidationError as error:
        return f"That edit cannot be used: {first_problem(error)}"
    if unknown := [
        name for name in recipe.edit.settings if name not in (*_SETTINGS, *candidate.edit.settings)
    ]:
        return f"{unknown[0]!r:.80} is none of the settings {', '.join(_SETTINGS)}."
    known = described_in(bank.site.sample)
    for each in set(recipe.edit.descriptions) - set(candidate.edit.descriptions):
        if not any(each.field == own.field and each.tool in {"", own.tool} for own in known):
            return f"The program sends no tool or field {each.subject!r:.80}."
    most = len(bank.showable(worked=recipe.worked).examples) if recipe.count else 0
    return (
        None
        if 0 <= recipe.count <= most
        else f"`count` must be from 0 to {most}, which is all that can be shown."
    )


def edited(candidate: Recipe, answer: dict[str, Any]) -> Recipe:
    """The candidate, with the fields that the answer gives."""
    fields = {**dict(candidate), **{name: answer[name] for name in _OF_THE_RECIPE if name in answer}}
    edit = {**dict(candidate.edit), **{name: answer[name] for name in _OF_THE_EDIT if name in answer}}
    recipe = Recipe.model_validate({**fields, "edit": edit})
    if not recipe.count:
        return recipe.without_examples()
    return recipe if recipe.nearest else recipe.but(hinter=None)


def _editable(recipe: Recipe) -> dict[str, Any]:
    """With the rest of what it does, which an edit leaves as it is."""
    return {
        "summary": recipe.name,
        **recipe.model_dump(mode="json", include=set(_OF_THE_RECIPE)),
        **recipe.edit.model_dump(mode="json", exclude_defaults=True),
        **recipe.edit.model_dump(mode="json", include=set(_OF_THE_EDIT)),
        "rules": [rule.text for rule in recipe.rules],
    }
