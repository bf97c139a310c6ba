"""An edit: a value that says how to change one request."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage
from pydantic import Field, model_validator

from langchain_adareason.models.descriptions import Description
from langchain_adareason.models.messages import (
    cached_length,
    is_human,
    last_human_index,
    leading_system,
    surround_question,
    with_text,
)
from langchain_adareason.prompting.calibration import Calibration
from langchain_adareason.prompting.grounding import Grounding
from langchain_adareason.prompting.judging import Judge
from langchain_adareason.prompting.route import Route
from langchain_adareason.prompting.shown import Shown, Value, examples_as_text
from langchain_adareason.prompting.template import BARE, around, nested
from langchain_adareason.prompting.vote import Strategy
from langchain_adareason.tasks.forms import AnswerForm, choice_form, read_any


class Rule(Value):
    """A sentence for the system message."""

    text: str
    replaces: str = ""
    """The sentence that it takes the place of. Without one, it is listed at the end."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"text": given} if isinstance(given, str) else given


class Procedure(Value):
    """Asking several times, and picking one of the replies."""

    samples: int = 1
    """The most replies to pick among. Asking ends early once two readable answers agree."""
    at_once: int = 1
    """The replies that are drawn side by side before any is read."""
    attempts: int = 1
    """Ask up to this many times while no answer can be read."""
    strategy: Strategy = "vote"
    judge: Judge | None = None
    """Rates the replies, for a strategy other than the plain vote."""
    form: AnswerForm | None = None
    skips_schemas: bool = False
    """Ask only once for structured output, which is never unreadable and may hold no one answer."""

    def read(self, question: str, reply: str) -> str | None:
        """The answer in a reply, in a form that a vote can compare."""
        form = choice_form(question) or self.form
        return form.read(reply) if form else read_any(reply)


class Edit(Value):
    """Each field changes one part of a request. With none set, the request goes out untouched."""

    system: tuple[Rule, ...] = ()
    examples: tuple[Shown, ...] = ()
    """Turns that follow the system messages, but for the `varying` ones."""
    varying: int = 0
    """How many of the last examples were chosen for this question. They follow all that a provider may cache."""
    fixed_turns: int = 0
    """How many exchanges are written into the prompt."""
    fixed_length: int = 0
    """How many characters of the question's message are a long fixed text."""
    is_english: bool = True
    """Otherwise signs stand in place of headings."""
    question: str = BARE
    """A template for the last human message, with `{question}` as its only placeholder."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Portable model arguments."""
    descriptions: tuple[Description, ...] = ()
    procedure: Procedure | None = None
    calibration: Calibration | None = None
    grounding: Grounding | None = None
    route: Route | None = None
    """Another model, or a cascade. It takes the place of any procedure, calibration or grounding."""
    needs_question: bool = False
    """Leave a request untouched where it has no human message."""

    @property
    def opening(self) -> "Edit":
        """The part that stands before a whole conversation."""
        fixed = self.examples[: len(self.examples) - self.varying]
        return Edit(system=self.system, examples=fixed, is_english=self.is_english or not self.system)

    def then(self, later: "Edit") -> "Edit":
        """Both edits as one. Where they set the same thing, the `later` one wins."""
        if later == _NOTHING:
            return self
        return self.model_copy(
            update={
                "system": self.system + later.system,
                "examples": later.examples + self.examples,  # Those that vary stay last.
                "question": nested(later.question, self.question),
                "settings": self.settings | later.settings,
                "descriptions": self.descriptions + later.descriptions,
                "procedure": later.procedure or self.procedure,
                "calibration": later.calibration or self.calibration,
                "grounding": later.grounding or self.grounding,
                "route": later.route or self.route,
                "needs_question": self.needs_question or later.needs_question,
            }
        )

    def rewrite(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """The messages that are sent in place of these."""
        index = last_human_index(messages)
        if index is not None:
            messages = [
                *self.with_question(messages[: index + 1], self.opening.examples),
                *messages[index + 1 :],
            ]
        return self.opening.with_opening(messages)

    def with_opening(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """With its rules and its examples at the start."""
        system = leading_system(messages)
        ruled = _with_rules(system, self.system, "Rules:\n" * self.is_english)
        return [*ruled, *_as_turns(self.examples, 0), *messages[len(system) :]]

    def with_question(
        self, messages: Sequence[BaseMessage], shown: Collection[Shown], *, is_continued: bool = False
    ) -> list[BaseMessage]:
        """With the last of `messages` edited, and with those examples that are not `shown` already.

        They are turns only where the question opens the conversation, and nothing that is cached would follow
        them. `is_continued` says that the provider keeps earlier turns itself.
        """
        *earlier, asked = messages
        new = [each for each in self.examples if each not in shown]
        before, after = around(self.question, asked.text)
        place = max(self.fixed_length, cached_length(asked))
        is_first = sum(map(is_human, earlier)) <= self.fixed_turns
        if is_first and not (place or is_continued):
            earlier += _as_turns(new, len(shown))
        else:
            before = examples_as_text(new, is_english=self.is_english) + before
        return [*earlier, *surround_question([asked], before, after, place)]


_NOTHING = Edit()


def _as_turns(examples: Sequence[Shown], first: int) -> list[BaseMessage]:
    return [turn for number, shown in enumerate(examples, first) for turn in shown.messages(number)]


def _with_rules(system: list[BaseMessage], rules: Sequence[Rule], heading: str) -> list[BaseMessage]:
    """Several providers take only one system message, so none is added to the user's own."""

    def replaced(rule: Rule, text: str, *_: bool) -> str:
        return text.replace(rule.replaces, rule.text, 1)

    for rule in rules:
        if rule.replaces:
            system = [with_text(message, partial(replaced, rule)) for message in system]
    if not (added := [rule for rule in rules if not rule.replaces]):
        return system
    listed = heading + "\n".join(f"- {rule.text}" for rule in added)
    if not system:
        return [SystemMessage(listed)]
    ending = f"\n\n{listed}"
    return [*system[:-1], with_text(system[-1], lambda text, _, is_last: text + ending * is_last)]
