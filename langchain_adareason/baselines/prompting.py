"""Baselines that make one call with a fixed prompt."""

from langchain_adareason.baselines.base import Baseline, Prompted, check_counts, fingerprints, plain_prompts
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.papers.adv_cot.prompts import Demonstration
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.splits import (
    Examples,
    as_examples,
    question_key,
    stratified_order,
    without_repeats,
)

_SHORT = "Do not dwell on it: think for a moment, and keep your reply very short."


def cot(model: AnyRunnable, *, answer_format: bool = True) -> Baseline:
    """Zero-shot chain of thought, at temperature 0.

    Args:
        model: Any chat model.
        answer_format: Ask for a last line "Answer: ...". Turn it off before a parser of your own.
    """
    return Prompted(model=model, prompts=plain_prompts(answer_format=answer_format))


def think_short(model: AnyRunnable, *, answer_format: bool = True) -> Baseline:
    """Ask for little thought and a short reply, at temperature 0."""
    return Prompted(model=model, prompts=plain_prompts(_SHORT, answer_format=answer_format))


def few_shot(
    model: AnyRunnable, examples: Examples, *, shots: int = 8, seed: int = 0, answer_format: bool = True
) -> Baseline:
    """Show `shots` examples, spread over the tasks and labels, with any rationales. Makes no call."""
    check_counts(shots=shots)
    shown = stratified_order(without_repeats(as_examples(examples), question_key()), seed)[:shots]
    turns = [_demonstration(example, answer_format=answer_format) for example in shown]
    prompts = plain_prompts("", turns, answer_format=answer_format)
    return Prompted(model=model, prompts=prompts, learned_from=fingerprints(shown))


def _demonstration(example: Example, *, answer_format: bool) -> Demonstration:
    answer = f"Answer: {example.answer_text}" if answer_format else example.answer_text
    return Demonstration(input=example.text, output=f"{example.rationale or ''}\n{answer}".strip())
