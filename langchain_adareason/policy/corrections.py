"""Adding examples to a policy with no call, and telling what may be wrong with them."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from langchain_adareason.errors import UsageError
from langchain_adareason.policy.features.pool import Embed, Pool, Stored, Vectors, fields_of
from langchain_adareason.policy.layout import Layout
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.template import QUESTION, placeholders
from langchain_adareason.prompting.turns import ReplyForm
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.privacy import Redact, private_values


def corrected(
    sites: Sequence[SitePolicy], examples: Sequence[Example], embed: Embed, redact: Redact
) -> list[SitePolicy]:
    """A correction takes the place of any stored example with its question, history and variables."""
    answering = [(each, each.layout.form) for each in sites if each.layout.form]
    if len(answering) != 1:
        raise UsageError(
            f"A correction needs the one prompt whose reply is the answer, and this program has {len(answering)} "
            "whose reply can be made from a reference. Add the corrections to your examples, and tune again."
        )
    [(site, form)] = answering
    if site.layout.is_any_prompt:  # Only the corrections can tell which tools there are.
        form = ReplyForm(tools={call["name"]: () for each in examples for call in each.tool_calls or ()})
    # Only a pool of nearest examples holds every label.
    labels = {each.label for each in site.pool.examples if each.label and site.recipe.nearest}
    for doubt in dict.fromkeys(filter(None, (_doubt(each, site.layout, form, labels) for each in examples))):
        warnings.warn(doubt, stacklevel=3)
    new = _with_examples(site, form, examples, embed, redact).exported()
    return [new if each is site else each for each in sites]


def _with_examples(
    site: SitePolicy, form: ReplyForm, examples: Sequence[Example], embed: Embed, redact: Redact
) -> SitePolicy:
    layout, pool, corrections = site.layout, list(site.pool.examples), list(site.corrections.examples)
    questions = {each.question: _folded(each.question) for each in pool + corrections}
    for example in examples:
        asked = layout.asked_about(example)
        if (
            new := layout.stored(asked, form.reply(example), form.reference(example), example, redact)
        ) is None:
            raise UsageError(
                f"The correction {example.label} holds a picture or a file, or its answer has a private value "
                "that its question lacks. To show it to other users as it is, pass redact=False."
            )
        question = questions[new.question] = _folded(new.question)

        def is_other(each: Stored) -> bool:
            if questions[each.question] != question or each.shown.media != new.shown.media:  # noqa: B023
                return True
            # Without a template, what stands around the question is a context that the program retrieved.
            has_variables = not layout.template or each.fits(f"{asked.message} {new.shown.question}")  # noqa: B023
            return not has_variables or _history(each) != _history(new)

        pool = [*filter(is_other, pool), *[new] * (site.recipe.nearest or site.recipe.has_gazetteer)]
        corrections = [*filter(is_other, corrections), new]
    known = site.pool.known_directions | site.corrections.known_directions

    def remembering(texts: Sequence[str]) -> Vectors:
        if unknown := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(unknown, embed(unknown), strict=True))
        return np.array([known[text] for text in texts])

    kept = Pool.of(pool, remembering) if site.recipe.nearest else Pool(tuple(pool))
    return replace(site, pool=kept, corrections=Pool.of(corrections, remembering))


def _doubt(correction: Example, layout: Layout, form: ReplyForm, labels: Collection[str]) -> str:
    """Empty if there is none. Raises `UsageError` for a correction that cannot be shown."""
    name, answers = f"The correction {correction.label}", layout.answers
    # Without them it would be shown, and compared, in another form than the questions that it is for.
    if missing := sorted(placeholders(layout.template or "") - {QUESTION, *correction.variables}):
        raise UsageError(
            f"{name} lacks {missing}, which the prompt uses. Give them as Example(..., variables={{...}})."
        )
    if form.tools:
        calls = correction.tool_calls
        if calls is None or not (calls or correction.last_turn):
            raise UsageError(f"{name} needs `tool_calls`, and where that is empty an `answer` too.")
        if unknown := sorted({call["name"] for call in calls} - {*form.tools}):
            raise UsageError(f"{name} calls {unknown}, but the program's tools are {sorted(form.tools)}.")
        return ""
    reference = form.reference(correction)
    fields, given = [each for each in (*answers.labelled, *answers.copied) if each], fields_of(reference)
    if fields and not isinstance(reference, dict):
        raise UsageError(f"{name} needs an object as its answer, with fields of {fields}.")
    if fields and given and given.keys().isdisjoint(fields):
        return f"{name} has none of the fields {fields}."
    label = given.get(answers.labelled[0], "") if labels else ""
    if not label or label in labels:
        return ""
    likely = get_close_matches(label.casefold(), labels, n=1, cutoff=0.8)
    return f"No stored example has the label {label[:60]!r}. " + (
        f"Did you mean {likely[0]!r}?"
        if likely
        else "If it is new, your prompt and any schema must allow it."
    )


def _history(stored: Stored) -> list[str]:
    return [_folded(each.as_text()) for each in stored.shown.history]


def _folded(text: str) -> str:
    """Without case, spacing or private values, whose stand-ins differ from one example to the next."""
    for value in private_values(text):
        text = text.replace(value, "")
    return " ".join(text.casefold().split())
