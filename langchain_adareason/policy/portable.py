"""A policy as a plain `ChatPromptTemplate`, and the user's own as data."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder, PromptTemplate

from langchain_adareason.errors import UsageError
from langchain_adareason.policy.layout import Layout
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.template import filled, followed_by, placeholders, quoted

Templates = tuple[tuple[str, str], ...]
"""Each message's role and template. A place for messages has their variable's name."""

_PLACES = {"messages": False, "optional messages": True}
_ROLES = {"System": "system", "Human": "human", "AI": "ai"}


def templates_of(prompts: Sequence[ChatPromptTemplate]) -> Templates:
    """Of a program's one prompt. Empty if it has several, or holds more than text with plain variables."""
    if len(prompts) != 1:
        return ()
    fixed = {name: value for name, value in prompts[0].partial_variables.items() if not callable(value)}
    found = [_template(each, fixed) for each in prompts[0].messages]
    return tuple(each for each in found if each) if all(found) else ()


def chat_prompt(sites: Sequence[SitePolicy]) -> ChatPromptTemplate:
    """Raises where it would not send what the policy does."""
    if lost := _lost(sites):
        raise UsageError(
            f"A plain prompt would lose {'; '.join(lost)}. `tune(..., portable=True)` finds only what one can hold."
        )
    [site] = sites
    templates, recipe = _own_templates(site.layout), site.recipe
    # The edit is made by the code that serves it, on marks that stand for the user's own messages.
    marks = {f"\0{row}\0": each for row, each in enumerate(templates)}
    marked = convert_to_messages(
        [("human" if role in _PLACES else role, mark) for mark, (role, _) in marks.items()]
    )
    edit = Edit(
        system=recipe.rules,
        examples=tuple(each.shown for each in site.pool.examples[: recipe.count]),
        is_english=site.layout.is_english,
        question=followed_by(quoted(recipe.reasoning)),
    )
    return ChatPromptTemplate([_restored(each, marks) for each in edit.rewrite(marked)])


def has_place_for_messages(layout: Layout) -> bool:
    """A policy edits the earlier questions there too, which a plain prompt cannot."""
    return any(role in _PLACES for role, _ in layout.portable or ())


def _template(message: Any, fixed: dict[str, Any]) -> tuple[str, str] | None:
    if isinstance(message, MessagesPlaceholder):
        place = "optional messages" if message.optional else "messages"
        return (
            None if message.n_messages or fixed.get(message.variable_name) else (place, message.variable_name)
        )
    role = _ROLES.get(type(message).__name__.partition("Message")[0])
    if role and isinstance(message, BaseMessage) and isinstance(message.content, str):
        return role, quoted(message.content)
    if (
        role
        and isinstance(text := getattr(message, "prompt", None), PromptTemplate)
        and text.template_format == "f-string"
    ):
        try:
            placeholders(text.template)
        except ValueError:
            return None
        return role, filled(text.template, fixed)
    return None


def _own_templates(layout: Layout) -> Templates:
    if layout.portable:
        return layout.portable
    if (
        layout.system is None
        or layout.template is None
        or layout.has_history
        or layout.wording.turns
        or layout.wording.media
    ):
        return ()
    return (*[("system", quoted(layout.system))] * bool(layout.system), ("human", layout.template))


def _lost(sites: Sequence[SitePolicy]) -> list[str]:
    site, recipe = sites[0], sites[0].recipe
    templates = _own_templates(site.layout)
    others = Recipe(edit=recipe.edit)
    parts = {
        "its other prompts": len(sites) > 1,
        "the choice of the nearest examples": recipe.shows_nearest,
        "its hints": recipe.hinter,
        "leaving out an example that is the question itself": (
            recipe.count and not recipe.nearest and site.layout.portable is None
        ),
        "its examples' place inside the question": recipe.count and recipe.as_text,
        "its corrections": site.corrections.examples,
        "the choice of which questions to leave untouched": site.scope is not None,
        "the choice among models": site.router,
        "its actions": site.chooser,
        "the request for reasoning after each turn": recipe.reasoning and has_place_for_messages(site.layout),
        "a rule that replaces a sentence of yours": any(rule.replaces for rule in recipe.rules),
        others.name: others != Recipe(),
        "parts of your own prompt, which it does not know whole": not templates,
    }
    return [text for text, is_lost in parts.items() if is_lost]


def _restored(message: BaseMessage, marks: dict[str, tuple[str, str]]) -> Any:
    mark = next((each for each in marks if message.text.startswith(each)), None)
    if mark is None:
        return message
    role, template = marks[mark]
    if role in _PLACES:
        return MessagesPlaceholder(template, optional=_PLACES[role])
    return role, template + quoted(message.text.removeprefix(mark))
