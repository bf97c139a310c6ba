"""Grading by rule: the default reward, which costs no model call."""

import copy
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from langchain_adareason.errors import RewardError, UsageError
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.forms import AnswerForm, infer_forms
from langchain_adareason.tasks.reading.choices import reference_letter
from langchain_adareason.tasks.reading.expressions import is_expression, normal_expression, read_expression
from langchain_adareason.tasks.reading.moments import normal_moment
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
from langchain_adareason.tasks.rewards.comparison import FieldComparison, jsonable
from langchain_adareason.tasks.rewards.fields import grade_fields, reference_object
from langchain_adareason.tasks.rewards.mathematics import are_equal
from langchain_adareason.tasks.rewards.output import answer_field, output_text, value_text
from langchain_adareason.tasks.rewards.ratings import Scale, as_answer, is_rating
from langchain_adareason.tasks.rewards.references import References, listed

_WORKING = re.compile("reason|rational|explan|thought|justif", re.IGNORECASE)


class RuleReward(Reward):
    """Scores 1 where an output's answer and tool calls equal the reference, and otherwise 0.

    A rating that is near the reference gets part of the credit.

    Args:
        field: The field of a structured output, or of a JSON reply, that holds the answer.
        labels: The closed set of labels. By default it is inferred from the examples' answers.
        scale: The least and the greatest rating, where nothing else shows that the answers are ratings.
    """

    # A stored run knows its reward by `name` and `vars`. One more attribute there would make it pay again.
    __slots__ = ("_references", "_tools", "scale")

    def __init__(
        self,
        field: str | None = None,
        labels: Sequence[str] | None = None,
        scale: tuple[int, int] | None = None,
    ) -> None:
        if isinstance(labels, str):
            raise UsageError(f"labels= takes a list of labels, not the one string {labels!r}.")
        if scale is not None and not (len(scale) == len(Scale._fields) and scale[0] < scale[1]):
            raise UsageError(
                f"scale= takes the least and the greatest rating, such as (1, 5), not {scale!r}."
            )
        self.field = field
        self.scale = scale
        self.labels = tuple(map(str, labels or ()))
        self._forms: dict[tuple[str | None, str], AnswerForm] = {}
        self._references: dict[str | None, References] = {}
        self._tools: frozenset[str] = frozenset()

    @property
    def name(self) -> str:
        settings = {"field": self.field, "labels": self.labels, "scale": self.scale}
        return f"RuleReward({', '.join(f'{key}={value!r}' for key, value in settings.items() if value)})"

    def prepare(self, examples: Sequence[Example]) -> Self:
        prepared = copy.copy(self)
        prepared._forms = {  # noqa: SLF001
            (example.task, example.answer_text): form
            for example, form in zip(examples, infer_forms(examples), strict=True)
            if form.kind not in {"choice", "object"}
        }
        prepared._references = {  # noqa: SLF001
            task: References.of([each for each in examples if each.task == task])
            for task in {example.task for example in examples}
        }
        calls = (call for example in examples for call in example.tool_calls or ())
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
            if (parsed := parsed_object(parsed, self._tools - {call["name"]})) is not None:
                return self._grade_fields(parsed, call["args"], example)

        def best(answer: Any) -> Grade:
            return max(
                (self._grade(answer, each) for each in example.accepted()), key=lambda each: each.score
            )

        return grade_whole(output, example, best, self._tools)

    def _known(self, example: Example) -> References:
        return self._references.get(example.task) or References.of([example])

    def _scale(self, name: str, output: Any, example: Example, *, is_bare: bool) -> Scale | None:
        """Return the scale if the field `name` holds a rating. Class ids and counts are small integers too."""
        known = self._known(example)
        scale = known.scales.get("" if is_bare else name)
        is_only_number = is_bare or (scale is not None and len(known.scales) == 1)
        if is_rating(name, output) or (is_only_number and (known.are_ratings or self.scale)):
            return Scale(*self.scale) if self.scale else scale
        return None

    def _grade_fields(self, output: Any, reference: dict[str, Any], example: Example) -> Grade:
        known = self._known(example)
        comparison = FieldComparison(labelled=known.fields, is_call=not example.has_answer)
        ratings = {
            name: scale
            for name in known.fields
            if (scale := self._scale(name, output, example, is_bare=False))
        }
        return grade_fields(output, reference, self.field, comparison.of(output, example.question), ratings)

    def _grade(self, output: Any, example: Example) -> Grade:
        form = self.form(example)
        if form.kind == "object":
            return self._grade_fields(output, reference_object(example) or {}, example)
        if form.kind == "number" and isinstance(output, str) and self.field is None:
            fields = read_object(output) or {}
            output = fields if sum(map(is_rating, fields)) == 1 else output
        name, value = answer_field(output, self.field, lambda fields: _fitting_field(fields, form))
        text = value_text(value)
        if form.kind != "choice" and (scale := self._scale(name, output, example, is_bare=True)):
            grade = _grade_text(as_answer(text), example, form)
            return grade if grade.score else replace(grade, score=scale.credit(grade.answer, example.answer))
        grade = _grade_text(text, example, form)
        if form.kind != "choice" and (
            isinstance(value, list | set | frozenset) or self._known(example).are_sets
        ):
            comparison = FieldComparison().of(output, example.question)
            return _grade_items(value, name, example, comparison, grade)
        return grade


def _grade_text(text: str, example: Example, form: AnswerForm) -> Grade:
    moment = None if form.kind == "choice" else normal_moment(example.answer_text.strip())
    if moment and moment == normal_moment((text_answer(Reply.parse(text)) or "").rstrip(".")):
        return Grade(score=1.0, answer=form.read(example.answer_text) or moment)
    if form.kind in {"number", "math"} and (grade := _grade_expression(text, example, form)):
        return grade
    answer = form.read(text, example.question)
    if answer is None:
        return Grade(score=0.0, readable=False)
    right = answer == _reference(example, form) or _is_equivalent(text, example, form)
    return Grade(score=float(right), answer=answer)


def _grade_items(
    value: Any, name: str, example: Example, comparison: FieldComparison, as_text: Grade
) -> Grade:
    """Several labels, against a reference that lists them."""
    items = (
        jsonable(value)
        if isinstance(value, list | set | frozenset)
        else listed(text_answer(Reply.parse(value_text(value))) or "")
    )
    if isinstance(value, set | frozenset):
        comparison = replace(comparison, sets=frozenset({name}))
    given, wanted = (comparison.normal(each, name) for each in (items, listed(example.answer_text)))
    is_one = (
        len(given) == 1 or isinstance(value, str) or words(value_text(value)) == words(example.answer_text)
    )
    if len(wanted) == 1 and is_one:
        return as_text
    if given == wanted:
        return Grade(score=1.0, answer=value_text(given))
    return Grade(score=0.0, readable=bool(given), answer=value_text(given) if given else None)


def _grade_expression(text: str, example: Example, form: AnswerForm) -> Grade | None:
    """Grade as mathematics, or return None where both are plain numbers or the reply has no expression."""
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


def _fitting_field(fields: dict[str, Any], form: AnswerForm) -> str:
    fitting = [name for name, value in fields.items() if _fits(value, form)]
    answers = [name for name in fitting if len(fitting) == 1 or not _WORKING.search(name)]
    if form.kind == "number":
        answers = list(filter(is_rating, answers or fields)) or answers
    # A list beside one plain answer, such as its sources, is not the answer.
    answers = [name for name in answers if not isinstance(fields[name], list | set)] or answers
    if len(answers) == 1:
        return answers[0]
    raise RewardError(
        f"Cannot tell which of the output's fields {list(fields)} holds the answer; "
        "name it with reward=RuleReward(field=...)."
    )


def _fits(value: Any, form: AnswerForm) -> bool:
    """Whether a value is an answer of this form and nothing more, unlike a field of reasoning."""
    if isinstance(value, list | set) and form.kind in {"label", "text"}:
        return all(_fits(item, AnswerForm(kind="text")) for item in map(value_text, value))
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
