"""An edit: a value that says how to change one request."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic import BaseModel, ConfigDict, Field

from langchain_adareason.models.messages import (
    last_human_index,
    leading_system,
    question_text,
    surround_question,
    with_text,
)
from langchain_adareason.prompting.judging import Judge
from langchain_adareason.prompting.route import Route
from langchain_adareason.prompting.template import BARE, around
from langchain_adareason.prompting.vote import Strategy
from langchain_adareason.tasks.forms import AnswerForm, choice_form, read_any


class Value(BaseModel):
    """Frozen, and strict about its fields when it is read from a file."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class ToolUse(Value):
    """A call of a tool, with its result. A call that only carries structured output has none of its own."""

    name: str
    args: dict[str, Any]
    result: str = "Done."


class Shown(Value):
    """An example, shown as a human turn and the turns that answer it."""

    question: str
    calls: tuple[ToolUse, ...] = ()
    reply: str = ""

    @classmethod
    def of(cls, messages: Sequence[BaseMessage]) -> Self:
        """The last question of a conversation, and all that followed it."""
        turns = messages[(last_human_index(messages) or 0) + 1 :]
        results = {
            turn.tool_call_id: {"result": turn.text} for turn in turns if isinstance(turn, ToolMessage)
        }
        calls = [
            ToolUse(name=call["name"], args=call["args"], **results.get(call["id"] or "", {}))
            for turn in turns
            if isinstance(turn, AIMessage)
            for call in turn.tool_calls
        ]
        reply = "" if getattr(messages[-1], "tool_calls", None) else messages[-1].text
        return cls(question=question_text(messages), calls=tuple(calls), reply=reply)

    @property
    def as_text(self) -> str:
        return f"Question: {self.question}\nReply: {self.reply}\n\n"

    def messages(self, number: int) -> list[BaseMessage]:
        """`number` keeps the ids of its calls apart from those of other examples."""
        turns: list[BaseMessage] = [HumanMessage(self.question)]
        for place, call in enumerate(self.calls):
            call_id = f"ex{number:04}{place:03}"  # Mistral takes nine letters and digits, and nothing else.
            turns.append(AIMessage("", tool_calls=[{"name": call.name, "args": call.args, "id": call_id}]))
            turns.append(ToolMessage(call.result, tool_call_id=call_id, name=call.name))
        return turns if self.calls and not self.reply else [*turns, AIMessage(self.reply)]


class Rule(Value):
    """A sentence for the system message."""

    text: str
    replaces: str = ""
    """The sentence that it takes the place of. Without one, it is listed at the end."""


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
    """Turns that follow the system messages."""
    question: str = BARE
    """A template for the last human message, with `{question}` as its only placeholder."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Portable model arguments."""
    procedure: Procedure | None = None
    route: Route | None = None
    """Another model, or a cascade. It takes the place of any procedure."""
    needs_question: bool = False
    """Leave a request untouched where it has no human message."""

    def rewrite(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """The messages that are sent in place of these."""
        asked = surround_question(messages, *around(self.question, question_text(messages)))
        system = leading_system(asked)
        return [
            *_with_rules(system, self.system),
            *(turn for number, shown in enumerate(self.examples) for turn in shown.messages(number)),
            *asked[len(system) :],
        ]


def examples_as_text(examples: Sequence[Shown]) -> str:
    """To go before a question, in its own message."""
    shown = "".join(each.as_text for each in examples)
    return f"Worked examples:\n\n{shown}Now the question:\n\n" if examples else ""


def listed(rules: Sequence[Rule]) -> str:
    """Under a heading."""
    return "Rules:" + "".join(f"\n- {rule.text}" for rule in rules)


def _with_rules(system: list[BaseMessage], rules: Sequence[Rule]) -> list[BaseMessage]:
    """Several providers take only one system message, so none is added to the user's own."""

    def replaced(rule: Rule, text: str, *_: bool) -> str:
        return text.replace(rule.replaces, rule.text, 1)

    for rule in rules:
        if rule.replaces:
            system = [with_text(message, partial(replaced, rule)) for message in system]
    if not (added := [rule for rule in rules if not rule.replaces]):
        return system
    if not system:
        return [SystemMessage(listed(added))]
    ending = f"\n\n{listed(added)}"
    return [*system[:-1], with_text(system[-1], lambda text, _, is_last: text + ending * is_last)]
