"""From the text of a message to what a policy decides on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from langchain_core.messages import HumanMessage

from langchain_adareason.errors import UsageError
from langchain_adareason.policy.actions.action import Action
from langchain_adareason.policy.actions.selectors import Selection, Selector
from langchain_adareason.policy.features.form_guesser import FormGuesser
from langchain_adareason.policy.features.question_rule import QuestionRule
from langchain_adareason.policy.features.questions import KINDS, Floats, Questions
from langchain_adareason.policy.features.worked_examples import WorkedExamples
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.tasks.forms import AnswerForm


@dataclass(frozen=True, slots=True)
class Decision:
    """How one question is to be asked."""

    action: Action
    form: AnswerForm | None = None
    worked_examples: str = ""
    unfamiliar: bool = False
    tuned: Edit | None = None
    """The edit itself, from a policy that `tune` made. Its action is then only a name."""
    site: str | None = None
    shown: tuple[str, ...] = ()
    """The `origin` of each stored example that goes with the question."""

    @property
    def edit(self) -> Edit:
        return self.tuned or self.action.edit(self.form, self.worked_examples)

    def prompt(self, message: str) -> str:
        """The text that is sent in place of `message`."""
        return str(self.edit.rewrite([HumanMessage(message)])[-1].text)


UNTOUCHED = Decision(Action(preset="untouched"))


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

    def serving(self, actions: Sequence[Action]) -> "Reader":
        """Without worked examples, where none of these actions shows any."""
        shows_some = any(action.procedure("worked_examples") for action in actions)
        return self if shows_some else replace(self, worked_examples=None)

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

    needs_embeddings: ClassVar[bool] = True

    @property
    def fingerprint(self) -> str | None:
        return self.selector.fingerprint if self.selector else None

    def to_embed(self, asked: Asked) -> str:
        return asked.question or self.reader.rule.question(asked.message)

    def decide(
        self, asked: Sequence[Asked], vectors: Sequence[Sequence[float]], baseline: Action
    ) -> list[Decision]:
        messages, embeddings = [each.message for each in asked], np.array(vectors, dtype=float)
        if embeddings.shape[1] != (size := len(self.reader.forms.weights) - 1):
            raise UsageError(
                f"This policy was trained with the embedder {self.embedder}, whose vectors have {size} "
                f"numbers, not {embeddings.shape[1]}."
            )
        reading = self.reader.read(messages, list(map(self.to_embed, asked)), embeddings)
        selections = (
            self.selector.select(reading.questions)
            if self.selector
            else [Selection(baseline)] * len(messages)
        )
        return [self.reader.decide(reading, row, selection) for row, selection in enumerate(selections)]
