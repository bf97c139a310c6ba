"""A policy in plain words."""

from collections import Counter
from dataclasses import dataclass

from langchain_adareason.policy.actions.action import ANSWER_FORM, Action
from langchain_adareason.policy.features.questions import KINDS
from langchain_adareason.policy.serving.policy import Policy
from langchain_adareason.policy.serving.tuned import Tuned, TunedSite
from langchain_adareason.prompting.template import around, filled

_QUESTIONS = {
    "number": "with a number for an answer",
    "choice": "multiple choice",
    "yes_no": "yes or no",
    "label": "with a label for an answer",
    "text": "with text for an answer",
    "unknown": "of unclear form",
}
_PROCEDURES = {
    "attempts": "asks up to {} times while the reply is unreadable",
    "samples": "votes among up to {} samples",
    "worked_examples": "shows up to {} worked examples",
}


@dataclass(frozen=True, slots=True)
class Choice:
    """How often one kind of training question gets one action."""

    questions: str
    share: float
    action: str
    description: str


def usual_choices(policy: Policy) -> list[Choice]:
    """What the policy chooses for its own training questions."""
    if isinstance(policy.learned, Tuned):
        return [
            Choice(f"at {each.layout.site.name}", 1.0, each.recipe.name, _describe_site(each))
            for each in policy.learned.sites
        ]
    selector = policy.learned.selector if policy.learned else None
    if selector is None:
        baseline = policy.space.baseline_action
        return [Choice("all", 1.0, baseline.name, describe_action(baseline))]
    actions = [selection.action for selection in selector.select(selector.seen)]
    by_name = {action.name: action for action in actions}
    kinds = [KINDS[kind] for kind in selector.seen.kinds]
    counts = Counter(zip(kinds, (action.name for action in actions), strict=True))
    return [
        Choice(_QUESTIONS[kind], count / kinds.count(kind), name, describe_action(by_name[name]))
        for (kind, name), count in sorted(counts.most_common(), key=lambda item: item[0][0])
    ]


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


def _describe_site(site: TunedSite) -> str:
    recipe = site.recipe
    parts = [f"shows {recipe.examples}, of {len(site.pool.examples)} stored"] if recipe.count else []
    parts += [f"adds the rule: {rule.text}" for rule in recipe.rules]
    parts += [f"adds: {recipe.reasoning}"] if recipe.reasoning else []
    parts += [f"holds {len(site.corrections.examples)} corrections"] if site.corrections.examples else []
    parts += ["leaves some kinds of question untouched"] if site.scope is not None else []
    return "It " + ("; ".join(parts) or "leaves your call untouched")
