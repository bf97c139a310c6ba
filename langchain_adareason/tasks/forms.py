"""The form that an answer takes, inferred from examples, and how to read it in a reply."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.reading.choices import (
    listed_choices,
    opening_letter,
    read_choice,
    reference_letter,
)
from langchain_adareason.tasks.reading.expressions import is_expression, normal_expression, read_expression
from langchain_adareason.tasks.reading.numbers import parse_number, read_number
from langchain_adareason.tasks.reading.objects import normal_object, read_object, whole_object
from langchain_adareason.tasks.reading.reply import Reply
from langchain_adareason.tasks.reading.words import (
    MAX_SHORT_WORDS,
    YES_NO,
    normal_text,
    read_label,
    read_yes_no,
    text_answer,
    words,
)

_MAX_LABEL_WORDS = 12
# The share of answers seen only once estimates the chance that the next one is new (Good-Turing).
_MAX_UNSEEN_SHARE = 0.25
_MAX_DISTINCT_SHARE = 0.7


class AnswerForm(BaseModel):
    """What kind of answer a question takes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["number", "choice", "yes_no", "label", "text", "object", "math"]
    options: tuple[str, ...] = ()
    """The texts of the choices, or the closed set of labels."""

    @property
    def description(self) -> str:
        """Return the words that complete the sentence "The answer is ..."."""
        return {
            "number": "a number",
            "choice": "the letter of one choice",
            "yes_no": "yes or no",
            "label": f"one of: {', '.join(self.options)}",
            "text": "a few words",
            "object": "one JSON object",
            "math": "a mathematical expression",
        }[self.kind]

    def read(self, text: str, question: str = "") -> str | None:
        """The answer in a reply, or None where there is none or the reply hedges.

        Replies that mean the same give equal strings: a decimal number, a capital letter, "yes" or "no",
        a label as `options` spells it, lower-case words, or JSON with sorted keys.
        """
        if self.kind == "object":
            fields = read_object(text)
            return None if fields is None else normal_object(fields)
        reply = Reply.parse(text)
        match self.kind:
            case "number":
                number = read_number(reply, question)
                return str(number) if number else None
            case "choice":
                return read_choice(reply, self.options)
            case "yes_no":
                return read_yes_no(reply)
            case "label":
                return read_label(reply, self.options)
            case "math":
                return normal_expression(read_expression(reply) or "") or None
            case "text":
                return normal_text(text_answer(reply) or "") or None


def choice_form(question_text: str) -> AnswerForm | None:
    """The form of a question whose own text lists lettered choices."""
    choices = listed_choices(question_text)
    return AnswerForm(kind="choice", options=choices) if choices else None


def infer_forms(examples: Sequence[Example]) -> list[AnswerForm]:
    """The form of each example's answer. Labels are found among the answers of one `task`.

    Tool calls without an answer count as an object.
    """
    own_forms = [_own_form(example) for example in examples]
    answers: defaultdict[str | None, list[str]] = defaultdict(list)
    for example, form in zip(examples, own_forms, strict=True):
        if form is None:
            answers[example.task].append(example.answer_text.strip())
    forms = {task: _forms_by_answer(task_answers) for task, task_answers in answers.items()}
    return [
        form or forms[example.task][example.answer_text.strip()]
        for example, form in zip(examples, own_forms, strict=True)
    ]


def read_any(text: str) -> str | None:
    """The final answer in a reply to a question of unknown form, spelled as `AnswerForm.read` would."""
    reply = Reply.parse(text)
    passage = text_answer(reply) or ""
    if letter := opening_letter(passage):
        return letter
    if number := parse_number(passage):
        return str(number)
    if verdict := read_yes_no(reply):
        return verdict
    is_sentence = not passage or len(passage.split()) > MAX_SHORT_WORDS or passage.endswith(".")
    if is_sentence and (number := read_number(reply)):
        return str(number)
    return normal_text(passage) or None


def are_labels(answers: Sequence[str]) -> bool:
    """Whether these repeat as labels do. Numbers and lettered options also repeat by chance, so few may be new."""
    counts = Counter(answers)
    if len(counts) > _MAX_DISTINCT_SHARE * len(answers):
        return False
    ids = [int(each) for each in counts if re.fullmatch(r"\d{1,9}", each)]
    if len(ids) == len(counts) and max(ids, default=0) - min(ids, default=0) < 2 * len(ids):
        return True  # Classes are numbered with few gaps.
    new = [each for each in answers if counts[each] == 1 and (parse_number(each) or opening_letter(each))]
    return len(new) <= _MAX_UNSEEN_SHARE * len(answers)


def _own_form(example: Example) -> AnswerForm | None:
    """The form that an example has whatever the other examples are."""
    if not example.has_answer:
        return AnswerForm(kind="object")
    if not example.choices and whole_object(example.answer_text) is not None:
        return AnswerForm(kind="object")
    if example.choices:
        return AnswerForm(kind="choice", options=tuple(example.choices))
    form = choice_form(example.question)
    # Letters may also number the parts of a question, and then its answer is none of them.
    is_letter = re.fullmatch(r"\(?[A-Z]\)?", example.answer_text.strip())
    return form if form and (is_letter or reference_letter(example.answer_text, form.options)) else None


def _forms_by_answer(answers: Sequence[str]) -> dict[str, AnswerForm]:
    distinct = set(answers)
    has_ids = any(re.fullmatch(r"0\d+", answer) for answer in distinct)
    verdicts = {answer for answer in distinct if " ".join(words(answer)) in YES_NO}
    numbers = {answer for answer in distinct if parse_number(answer) and not (has_ids and answer.isdigit())}
    texts = distinct - verdicts - numbers
    if len({words(text) for text in texts}) == 1 and verdicts and _labels(answers, texts | verdicts):
        texts, verdicts = texts | verdicts, set()  # yes, no and maybe
    expressions = set(filter(is_expression, texts))
    labels = _labels(answers, texts) if texts - expressions else ()
    text_form = AnswerForm(kind="label", options=labels) if labels else AnswerForm(kind="text")
    return (
        dict.fromkeys(verdicts, AnswerForm(kind="yes_no"))
        | dict.fromkeys(numbers, AnswerForm(kind="number"))
        | dict.fromkeys(texts, text_form)
        | dict.fromkeys(() if labels else expressions, AnswerForm(kind="math"))
    )


def _labels(answers: Sequence[str], candidates: set[str]) -> tuple[str, ...]:
    """The candidates, one spelling of each, if they repeat as a closed set does."""
    keys = {answer: words(answer) or (answer,) for answer in sorted(candidates)}
    counts = Counter(keys[answer] for answer in answers if answer in keys)
    seen_once = sum(count == 1 for count in counts.values())
    is_closed = len(counts) > 1 and seen_once <= _MAX_UNSEEN_SHARE * counts.total()
    if not is_closed or max(map(len, counts)) > _MAX_LABEL_WORDS:
        return ()
    return tuple(sorted({key: answer for answer, key in keys.items()}.values()))
