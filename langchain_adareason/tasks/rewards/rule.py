"""Grading by rule: the default reward, which costs no model call."""

import copy
import re
from collections.abc import Sequence
from typing import Any, Self

from langchain_adareason.errors import RewardError, UsageError
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.forms import AnswerForm, infer_forms
from langchain_adareason.tasks.reading.choices import reference_letter
from langchain_adareason.tasks.reading.expressions import is_expression, normal_expression, read_expression
from langchain_adareason.tasks.reading.numbers import parse_number, read_number
from langchain_adareason.tasks.reading.objects import read_object
from langchain_adareason.tasks.reading.reply import Reply
from langchain_adareason.tasks.reading.words import (
    MAX_SHORT_WORDS,
    YES_NO,
    asserts,
    mentions,
    normal_text,
    text_answer,
    word_count,
    words,
)
from langchain_adareason.tasks.rewards.base import Grade, Reward
from langchain_adareason.tasks.rewards.calls import grade_whole, parsed_object
from langchain_adareason.tasks.rewards.comparison import Comparison, members
from langchain_adareason.tasks.rewards.fields import grade_fields, reference_object
from langchain_adareason.tasks.rewards.mathematics import are_equal
from langchain_adareason.tasks.rewards.output import answer_text, output_text

_WORKING = re.compile("reason|rational|explan|thought|justif", re.IGNORECASE)


class RuleReward(Reward):
    """Scores 1 where the answer read from an output equals the reference, and otherwise 0.

    Args:
        field: The field of a structured output, or of a JSON reply, that holds the answer.
        labels: The closed set of labels. By default it is inferred from the examples' answers.
    """

    def __init__(self, field: str | None = None, labels: Sequence[str] | None = None) -> None:
        if isinstance(labels, str):
            raise UsageError(f"labels= takes a list of labels, not the one string {labels!r}.")
        self.field = field
        self.labels = tuple(map(str, labels or ()))
        self._forms: dict[tuple[str | None, str], AnswerForm] = {}
        self._fields: frozenset[str] = frozenset()
        self._tools: frozenset[str] = frozenset()

    @property
    def name(self) -> str:
        settings = {"field": self.field, "labels": self.labels}
        return f"RuleReward({', '.join(f'{key}={value!r}' for key, value in settings.items() if value)})"

    def prepare(self, examples: Sequence[Example]) -> Self:
        prepared = copy.copy(self)
        prepared._forms = {  # noqa: SLF001
            (example.task, example.answer_text): form
            for example, form in zip(examples, infer_forms(examples), strict=True)
            if form.kind not in {"choice", "object"}
        }
        calls = [call for example in examples for call in example.tool_calls or ()]
        objects = [*map(reference_object, examples), *(call["args"] for call in calls)]
        prepared._fields = frozenset(name for _, name, _ in members(objects))
        prepared._tools = frozenset(call["name"] for call in calls)  # noqa: SLF001
        for example in examples:
            if example.has_answer:
                _check(example, prepared.form(example))
        return prepared

    def form(self, example: Example) -> AnswerForm:
        """The form in which answers to this example are read."""
        [alone] = infer_forms([example])
        if self.labels and not example.choices and alone.kind != "object":
            return AnswerForm(kind="label", options=self.labels)
        return (
            alone if alone.kind == "choice" else self._forms.get((example.task, example.answer_text), alone)
        )

    def grade(self, output: Any, example: Example) -> Grade:
        if example.tool_calls and len(example.tool_calls) == 1 and not example.has_answer:
            # Fine-tuning files hold a structured output as one call.
            [call] = example.tool_calls
            parsed = read_object(output, call["args"]) if isinstance(output, str) else output
            if (parsed := parsed_object(parsed, self._tools)) is not None:
                return self._grade_fields(parsed, call["args"], example)

        def best(answer: Any) -> Grade:
            return max(
                (self._grade(answer, each) for each in example.accepted()), key=lambda each: each.score
            )

        return grade_whole(output, example, best, self._tools)

    def _grade_fields(self, output: Any, reference: dict[str, Any], example: Example) -> Grade:
        comparison = Comparison(labelled=self._fields, is_call=not example.has_answer)
        return grade_fields(output, reference, self.field, comparison.of(output, example.question))

    def _grade(self, output: Any, example: Example) -> Grade:
        form = self.form(example)
        if form.kind == "object":
            return self._grade_fields(output, reference_object(example) or {}, example)
        text = answer_text(output, self.field, lambda fields: _fitting_value(fields, form))
        if form.kind in {"number", "math"} and (grade := _grade_expression(text, example, form)):
            return grade
        answer = form.read(text, example.question)
        if answer is None:
            return Grade(score=0.0, readable=False)
        right = answer == _reference(example, form) or _is_equivalent(text, example, form)
        return Grade(score=float(right), answer=answer)


def _grade_expression(text: str, example: Example, form: AnswerForm) -> Grade | None:
    """None where plain numbers are compared, which needs no library, or the reply has no expression."""
    reply, reference = Reply.parse(text), example.answer_text
    expression = read_expression(reply)
    if form.kind == "math" and expression is None and normal_text(text) == normal_text(reference):
        expression = text  # such as "N/A" for "n/a"
    if expression is None:
        return None
    if form.kind == "number":
        number, given = parse_number(reference), parse_number(expression.rpartition("=")[2])
        is_stated = reply.statements or reply.raw == text.strip()
        is_exclaimed = expression.endswith("!") and "$" not in reply.raw  # and so no factorial
        if number is None or given or is_exclaimed or not is_stated or not is_expression(expression):
            return None
        reference = f"{number.value}" + ("\\%" if number.percent else "")
    answer = normal_expression(expression)
    is_same = answer.casefold() == normal_expression(reference).casefold()
    right = is_same or are_equal(reference, expression)
    if right is None:
        return Grade(score=0.0, readable=False, feedback="The expression could not be worked out in time.")
    return Grade(score=float(right), answer=answer)


def _reference(example: Example, form: AnswerForm) -> str | None:
    """The example's answer as `form.read` spells it, or None where it is not among the options."""
    answer = example.answer_text.strip()
    match form.kind:
        case "number":
            return str(parse_number(answer))
        case "choice":
            return reference_letter(answer, form.options)
        case "yes_no":
            return YES_NO[words(answer)[0]]
        case "label":
            alike = (label for label in form.options if words(label) == words(answer))
            return answer if answer in form.options else next(alike, None)
        case _:
            return normal_text(answer)


def _is_equivalent(text: str, example: Example, form: AnswerForm) -> bool:
    """Accept what only the reference can settle: 50% for 0.5, or "It is Paris." for "Paris"."""
    if form.kind == "number":
        number, reference = (
            read_number(Reply.parse(text), example.question),
            parse_number(example.answer_text),
        )
        return bool(number and reference and number.matches(reference))
    # Any sentence may repeat the question's words, so those count only on their own.
    if form.kind == "text" and not any(mentions(example.question, (example.answer_text,))):
        return asserts(text_answer(Reply.parse(text)) or "", example.answer_text)
    return False


def _check(example: Example, form: AnswerForm) -> None:
    if _reference(example, form) is None:
        options = "choices" if form.kind == "choice" else "labels"
        fix = (
            "a choice's letter or its text" if form.kind == "choice" else "one of them, or add it to labels="
        )
        raise UsageError(
            f"The answer {example.answer_text[:60]!r} of example {example.label} is none of its {options} "
            f"{[option[:40] for option in form.options]}; give {fix}."
        )
    if form.kind == "text" and _is_long(example.answer_text):
        raise UsageError(
            f"The answer of example {example.label} is free text ({example.answer_text[:60]!r}), which no rule "
            'can check; pass reward="entailment", reward="deberta", reward=JudgeReward(model), '
            "or a function (output, example) -> float."
        )


def _is_long(answer: str) -> bool:
    return word_count(answer) > MAX_SHORT_WORDS


def _fitting_value(fields: dict[str, Any], form: AnswerForm) -> Any:
    fitting = {name: value for name, value in fields.items() if _fits(value, form)}
    answers = [value for name, value in fitting.items() if len(fitting) == 1 or not _WORKING.search(name)]
    if len(answers) == 1:
        return answers[0]
    raise RewardError(
        f"Cannot tell which of the output's fields {list(fields)} holds the answer; "
        "name it with reward=RuleReward(field=...)."
    )


def _fits(value: Any, form: AnswerForm) -> bool:
    """Whether a value is an answer of this form and nothing more, unlike a field of reasoning."""
    text = output_text(value).strip()
    match form.kind:
        case "number":
            return parse_number(text) is not None
        case "choice":
            return reference_letter(text, form.options) is not None
        case "yes_no":
            return text.casefold() in YES_NO
        case "label":
            return words(text) in map(words, form.options)
        case "math":
            return is_expression(text) or parse_number(text) is not None
        case _:
            return isinstance(value, str) and bool(text) and not _is_long(text)
