"""What a person is asked about a change that won, and what their answer makes of it."""

from typing import Any

from pydantic import ValidationError

from langchain_adareason.errors import first_problem
from langchain_adareason.evidence.bank import ExampleBank
from langchain_adareason.policy.recipe import Recipe

_HOW = (
    'Resume with "accept", "reject", or an edit of the candidate, such as {"rules": ["..."]}, {"count": 4}, '
    '{"settings": {"temperature": 0.2}} or {"descriptions": [...]}.'
)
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
    if unknown := [name for name in answer if name not in _OF_THE_RECIPE + _OF_THE_EDIT]:
        return f"A candidate has no {unknown[0]!r:.80}."
    try:
        recipe = edited(candidate, answer)
    except ValidationError as error:
        return f"That edit cannot be used: {first_problem(error)}"
    most = len(bank.showable(worked=recipe.worked).examples) if recipe.count else 0
    return (
        None
        if 0 <= recipe.count <= most
        else f"`count` must be from 0 to {most}, which is all that can be shown."
    )


def edited(candidate: Recipe, answer: dict[str, Any]) -> Recipe:
    """The candidate, with the fields that the answer gives."""
    fields = {**dict(candidate), **{name: answer[name] for name in _OF_THE_RECIPE if name in answer}}
    if isinstance(answer.get("rules"), list):
        fields["rules"] = [{"text": text} for text in answer["rules"]]
    edit = {**dict(candidate.edit), **{name: answer[name] for name in _OF_THE_EDIT if name in answer}}
    recipe = Recipe.model_validate({**fields, "edit": edit})
    if not recipe.count:
        return recipe.without_examples()
    return recipe if recipe.nearest else recipe.but(hinter=None)


def _editable(recipe: Recipe) -> dict[str, Any]:
    return {
        **recipe.model_dump(mode="json", include=set(_OF_THE_RECIPE)),
        **recipe.edit.model_dump(mode="json", include=set(_OF_THE_EDIT)),
        "rules": [rule.text for rule in recipe.rules],
    }
