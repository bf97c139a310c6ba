"""A policy in plain words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from langchain_adareason.models.request import Request
from langchain_adareason.policy.actions.action import ANSWER_FORM, Action
from langchain_adareason.policy.decision import Decision
from langchain_adareason.policy.features.questions import KINDS
from langchain_adareason.policy.layout import Layout
from langchain_adareason.policy.matching import find
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.recipe import Recipe
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.prompting.template import BARE, around, filled, placeholders
from langchain_adareason.tasks.example import Example

_QUESTIONS = {
    "number": "with a number for an answer",
    "choice": "multiple choice",
    "yes_no": "yes or no",
    "label": "with a label for an answer",
    "text": "with text for an answer",
    "unknown": "of unclear form",
}
_ABSENCES = {
    "omitted": "leaves out {} where the request lacks the value",
    "null": "sets {} to null where the request lacks the value",
    "empty": "empties {} where the request lacks the value",
}
_PROCEDURES = {
    "attempts": "asks up to {} times while the reply is unreadable",
    "samples": "votes among up to {} samples",
    "worked_examples": "shows up to {} worked examples",
}


@dataclass(frozen=True, slots=True)
class Sent:
    """The request that would go out for a question."""

    decision: Decision
    messages: list[BaseMessage]
    unknown: Sequence[str] = ()
    """What the program would add or put otherwise, which the policy alone cannot tell."""


@dataclass(frozen=True, slots=True)
class UsualChoice:
    """How often one kind of training question gets one action."""

    questions: str
    share: float
    action: str
    description: str


def usual_choices(policy: Policy) -> list[UsualChoice]:
    """What the policy chooses for its own training questions."""
    edited = [
        UsualChoice(f"at {each.layout.site.name}", 1.0, each.recipe.name, _describe_site(each))
        for each in policy.sites
        if each.is_edited or not each.chooser
    ]
    if (chooser := policy.chooser) is None:
        return edited
    if (selector := chooser.selector) is None:
        baseline = chooser.space.baseline_action
        return [*edited, UsualChoice("all", 1.0, baseline.name, describe_action(baseline))]
    actions = [selection.action for selection in selector.select(selector.seen)]
    by_name = {action.name: action for action in actions}
    kinds = [KINDS[kind] for kind in selector.seen.kinds]
    counts = Counter(zip(kinds, (action.name for action in actions), strict=True))
    return edited + [
        UsualChoice(_QUESTIONS[kind], count / kinds.count(kind), name, describe_action(by_name[name]))
        for (kind, name), count in sorted(counts.most_common(), key=lambda item: item[0][0])
    ]


def requests_for(policy: Policy, example: Example, first: Request | None = None) -> list[Sent]:
    """What goes out for `example`, from each prompt that the policy knows.

    The program's own `first` request is taken as it is. The rest are rebuilt from what `tune` recorded.
    """
    if first is None:
        return [_request_at(policy, site, example) for site in policy.sites]
    [decision] = policy.decide([asked := Asked.of(first)])
    others = (
        [site for site in policy.sites if site is not find(policy.sites, asked)] if policy.sites[1:] else []
    )
    sent = Sent(decision, decision.edit.rewrite(first.messages))
    return [sent, *(_request_at(policy, site, example) for site in others)]


def outlines(policy: Policy) -> list[Sent]:
    """For each prompt, the part of its request that is the same for every question."""
    sent, blank = [], Example(question=BARE, answer="unknown")
    for site in policy.sites:
        recipe = site.recipe.but(count=0) if site.recipe.nearest else site.recipe
        sent.append(_request_at(policy, SitePolicy(site.layout, recipe, site.pool), blank))
    return sent


def beyond_messages(edit: Edit) -> list[str]:
    """What an edit does that its messages do not show."""
    parts = [f"sets {name} to {value}" for name, value in edit.settings.items()]
    parts += [
        f'{"describes" if each.replaces else "adds to the description of"} {each.subject}: "{each.text}"'
        for each in edit.descriptions
    ]
    if edit.calibration:
        parts.append(f"adds to the log-probabilities of the labels: {edit.calibration.name}")
    if edit.grounding:
        fields = edit.grounding.fields
        parts += [
            text.format(_listed(names))
            for absence, text in _ABSENCES.items()
            if (names := [name for name in fields if fields[name] == absence])
        ]
        parts += [
            "puts known phrases in the fields that its stored examples give them"
        ] * edit.grounding.has_gazetteer
    return parts


def _listed(paths: Sequence[str]) -> str:
    """Each object is named once, after its fields."""
    objects = groupby((each.rpartition(".") for each in paths), key=itemgetter(0))
    return ", ".join(
        ", ".join(each[2] for each in own) + f" (in {name})" * bool(name) for name, own in objects
    )


def describe_action(action: Action) -> str:
    """What the action does to a request."""
    sides = around(filled(action.template, {ANSWER_FORM: "<the answer's form>"}), "<the question>")
    added = " ... ".join(filter(None, map(str.strip, sides)))
    parts = [f"adds: {added}"] if added else []
    parts += [f"sets {name} to {value}" for name, value in action.model_arguments.items()]
    parts += [
        text.format(action.procedure(n))
        for n, text in _PROCEDURES.items()
        if action.procedure(n) > (n != "worked_examples")
    ]
    return "It " + ("; ".join(parts) or "leaves your call untouched")


def _request_at(policy: Policy, site: SitePolicy, example: Example) -> Sent:
    layout = site.layout
    blanks = {name: f"{{{name}}}" for name in placeholders(layout.template or "")}
    asked = layout.asked(layout.message(example.model_copy(update={"variables": blanks | example.variables})))
    own = [*[SystemMessage(asked.system)] * bool(asked.system), HumanMessage(asked.message)]
    decision = policy.choose_at(site, asked.message)
    return Sent(decision, decision.edit.rewrite(own), unknown_parts(layout))


def unknown_parts(layout: Layout) -> list[str]:
    """Why a site's request cannot be rebuilt from an example alone, if it cannot."""
    parts = {
        "its system message varies": layout.system is None,
        "its message holds more than the example": layout.template is None,
        "tools or a schema go with it": layout.site.is_bound,
    }
    return [text for text, holds in parts.items() if holds and not layout.is_any_prompt]


def _describe_site(site: SitePolicy) -> str:
    recipe = site.recipe
    parts = [f"shows {recipe.examples}, of {len(site.pool.examples)} stored"] if recipe.count else []
    parts += [
        f'puts "{rule.text}" for "{rule.replaces}"' if rule.replaces else f'adds the rule "{rule.text}"'
        for rule in recipe.rules
    ]
    parts += [f"adds: {recipe.reasoning}"] if recipe.reasoning else []
    others = Recipe(
        edit=recipe.edit.model_copy(
            update={"settings": {}, "descriptions": (), "calibration": None, "grounding": None}
        )
    )
    parts += [f"sends {others.name}"] * (others != Recipe()) + beyond_messages(recipe.edit)
    parts += [f"holds {len(site.corrections.examples)} corrections"] if site.corrections.examples else []
    parts += [f"asks {site.router.name(is_edited=bool(parts))}"] if site.router else []
    parts += ["leaves some kinds of question untouched"] if site.scope is not None else []
    return "It " + ("; ".join(parts) or "leaves your call untouched")
