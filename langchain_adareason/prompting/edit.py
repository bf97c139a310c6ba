"""An edit: a value that says how to change one request."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import BaseModel, ConfigDict, Field

from langchain_adareason.models.messages import question_text, surround_question
from langchain_adareason.prompting.judging import Judge
from langchain_adareason.prompting.template import BARE, around
from langchain_adareason.prompting.vote import Strategy
from langchain_adareason.tasks.forms import AnswerForm, choice_form, read_any


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Shown(_Value):
    """An example, shown as a human turn and an assistant turn."""

    question: str
    reply: str

    def messages(self) -> list[BaseMessage]:
        return [HumanMessage(self.question), AIMessage(self.reply)]


class Procedure(_Value):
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


class Edit(_Value):
    """Each field changes one part of a request. With none set, the request goes out untouched."""

    examples: tuple[Shown, ...] = ()
    """Turns that follow the system messages."""
    question: str = BARE
    """A template for the last human message, with `{question}` as its only placeholder."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Portable model arguments."""
    procedure: Procedure | None = None
    needs_question: bool = False
    """Leave a request untouched where it has no human message."""

    def rewrite(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """The messages that are sent in place of these."""
        asked = surround_question(messages, *around(self.question, question_text(messages)))
        start = next((index for index, message in enumerate(asked) if message.type != "system"), len(asked))
        return [
            *asked[:start],
            *(turn for shown in self.examples for turn in shown.messages()),
            *asked[start:],
        ]
