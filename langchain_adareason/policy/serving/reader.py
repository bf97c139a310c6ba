"""From the text of a message to what a policy decides on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from langchain_adareason.errors import UsageError
from langchain_adareason.policy.actions.action import Action
from langchain_adareason.policy.features.form_guesser import FormGuesser
from langchain_adareason.policy.features.question_rule import QuestionRule
from langchain_adareason.policy.features.questions import KINDS, Floats, Questions
from langchain_adareason.policy.features.worked_examples import WorkedExamples
from langchain_adareason.policy.learners.selectors import Selection, Selector
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.template import around
from langchain_adareason.tasks.forms import AnswerForm


@dataclass(frozen=True, slots=True)
class Decision:
    """How one question is to be asked."""

    action: Action
    form: AnswerForm | None = None
    worked_examples: str = ""
    unfamiliar: bool = False

    @property
    def edit(self) -> Edit:
        return self.action.edit(self.form, self.worked_examples)

    def prompt(self, message: str) -> str:
        """The text that is sent in place of `message`."""
        return message.join(around(self.edit.question, message))


@dataclass(frozen=True, slots=True)
class Reading:
    """Messages, embedded and with their answers' forms guessed."""

    messages: Sequence[str]
    forms: list[AnswerForm | None]
    questions: Questions


@dataclass(frozen=True, slots=True)
class Reader:
    """All that a trained policy knows about questions, fitted before any model is called."""

    rule: QuestionRule
    forms: FormGuesser
    worked_examples: WorkedExamples | None

    def read(self, messages: Sequence[str], questions: Sequence[str], embeddings: Floats) -> Reading:
        forms = self.forms.guess(questions, embeddings)
        kinds = np.array(
            [KINDS.index(form.kind if form and form.kind in KINDS else "unknown") for form in forms],
            dtype=np.intp,
        )
        return Reading(messages, forms, Questions(embeddings, kinds))

    def decide(self, reading: Reading, row: int, selection: Selection) -> Decision:
        count = selection.action.procedure("worked_examples")
        shown = ""
        if count and self.worked_examples:
            shown = self.worked_examples.nearest(
                reading.messages[row], reading.questions.embeddings[row], count
            )
        return Decision(selection.action, reading.forms[row], shown, selection.unfamiliar)


@dataclass(frozen=True, slots=True)
class Learned:
    """All that training adds to an action space."""

    reader: Reader
    selector: Selector | None
    embedder: str
    is_local: bool
    """Whether the embedder can be loaded by its name."""

    def decide(
        self, messages: Sequence[str], questions: Sequence[str], embeddings: Floats, baseline: Action
    ) -> list[Decision]:
        if embeddings.shape[1] != (size := len(self.reader.forms.weights) - 1):
            raise UsageError(
                f"This policy was trained with the embedder {self.embedder}, whose vectors have {size} "
                f"numbers, not {embeddings.shape[1]}."
            )
        reading = self.reader.read(messages, questions, embeddings)
        selections = (
            self.selector.select(reading.questions)
            if self.selector
            else [Selection(baseline)] * len(messages)
        )
        return [self.reader.decide(reading, row, selection) for row, selection in enumerate(selections)]
