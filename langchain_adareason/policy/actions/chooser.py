"""Choosing one action of a space for each question."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from langchain_adareason.policy.actions.selectors import NetworkSelector, Selection, Selector
from langchain_adareason.policy.actions.space import ActionSpace
from langchain_adareason.policy.decision import Decision
from langchain_adareason.policy.features.form_guesser import FormGuesser
from langchain_adareason.policy.features.pool import Pool
from langchain_adareason.policy.features.questions import KINDS, Floats, Questions
from langchain_adareason.policy.features.worked_examples import worked_examples
from langchain_adareason.tasks.forms import AnswerForm, choice_form


@dataclass(frozen=True, eq=False)
class Chooser:
    """A space of actions, with the selector that picks among them. Without one, the baseline is taken."""

    space: ActionSpace
    forms: FormGuesser | None = None
    """Without it, no question is embedded."""
    examples: Pool = field(default_factory=Pool)
    """For the actions that show worked examples."""
    selector: Selector | None = None

    def read(self, questions: Sequence[str], embeddings: Floats) -> tuple[list[AnswerForm | None], Questions]:
        """The form of each question's answer, and the questions as a selector sees them."""
        forms = self.forms.guess(questions, embeddings) if self.forms else list(map(choice_form, questions))
        kinds = [KINDS.index(form.kind if form and form.kind in KINDS else "unknown") for form in forms]
        return forms, Questions(embeddings, np.array(kinds, dtype=np.intp))

    def decide(self, message: str, question: str, embedding: Floats) -> Decision:
        [form], questions = self.read([question], embedding[None])
        [selection] = (
            self.selector.select(questions) if self.selector else [Selection(self.space.baseline_action)]
        )
        return self.decision(selection, message, form, embedding)

    def decision(
        self,
        selection: Selection,
        message: str,
        form: AnswerForm | None,
        embedding: Floats,
        hidden: Sequence[int] = (),
    ) -> Decision:
        """The examples at the `hidden` places are not shown."""
        action = selection.action
        count = action.procedure("worked_examples") if self.examples.examples else 0
        shown = worked_examples(self.examples, message, embedding, count, hidden) if count else ""
        return Decision(action, action.edit(form, shown), (shown,), selection.unfamiliar)

    def choosing_by(self, selector: Selector | None) -> Self:
        """With this selector, and without whatever none of its actions needs."""
        if isinstance(selector, NetworkSelector):
            return replace(self, selector=selector)
        actions = selector.actions if selector else [self.space.baseline_action]
        shows_some = any(action.procedure("worked_examples") for action in actions)
        forms = self.forms if selector or self.space.baseline_action.needs_reader else None
        return replace(self, forms=forms, examples=self.examples if shows_some else Pool(), selector=selector)
