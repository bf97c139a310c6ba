"""What may be wrong with a correction, as far as can be told without the user's program."""

from collections.abc import Collection
from difflib import get_close_matches

from langchain_adareason.errors import UsageError
from langchain_adareason.policy.features.pool import Answers, fields_of
from langchain_adareason.prompting.template import QUESTION, placeholders
from langchain_adareason.prompting.turns import reference_of
from langchain_adareason.tasks.example import Example


def check_variables(correction: Example, template: str) -> None:
    """Without them it would be shown, and compared, in another form than the questions that it is for."""
    if missing := sorted(placeholders(template) - {QUESTION, *correction.variables}):
        raise UsageError(
            f"The correction {correction.label} lacks {missing}, which the prompt uses. "
            "Give them as Example(..., variables={...})."
        )


def doubt_about(correction: Example, answers: Answers, labels: Collection[str]) -> str:
    """Empty if there is none. `labels`: all that are known, or none where the policy does not hold them all."""
    reference = reference_of(correction)
    fields, given = [name for name in (*answers.labelled, *answers.copied) if name], fields_of(reference)
    if fields and not isinstance(reference, dict):
        raise UsageError(
            f"The correction {correction.label} needs an object as its answer, with fields of {fields}."
        )
    if fields and given and given.keys().isdisjoint(fields):
        return f"The correction {correction.label} has none of the fields {fields}."
    label = given.get(answers.labelled[0], "") if labels else ""
    if not label or label in labels:
        return ""
    likely = get_close_matches(label.casefold(), labels, n=1, cutoff=0.8)
    return f"No stored example has the label {label[:60]!r}. " + (
        f"Did you mean {likely[0]!r}?"
        if likely
        else "If it is new, your prompt and any schema must allow it."
    )
