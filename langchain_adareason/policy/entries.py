"""The examples of `policy.json`, one on each line, with only what cannot be worked out from the rest."""

import json
import re
from typing import Any

from pydantic import Field

from langchain_adareason.errors import UsageError
from langchain_adareason.policy.features.pool import Stored
from langchain_adareason.policy.layout import Layout
from langchain_adareason.prompting.shown import Shown, ToolUse, Value
from langchain_adareason.prompting.template import BARE, QUESTION, placeholders
from langchain_adareason.prompting.turns import value_of

_DERIVED = ("kind", "label", "values", "origin")
_LISTS = {"pool", "corrections", "examples", "rules"}
_SHORT = 100
_UNSEEN = re.compile("[\x85\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""These would break or reorder a line before a reviewer's eyes."""


class Entry(Value):
    """What is None follows from the question and the reply, also after a person has edited those."""

    id: str = Field(default="", coerce_numbers_to_str=True)
    question: str
    reply: str = ""
    calls: tuple[ToolUse, ...] = ()
    message: str | None = None
    """The question as the prompt puts it."""
    history: tuple[Shown, ...] = ()
    media: tuple[dict[str, Any], ...] = ()
    kind: str | None = None
    label: str | None = None
    values: str | None = None
    origin: str | None = None

    @classmethod
    def of(cls, stored: Stored, layout: Layout) -> "Entry":
        shown = stored.shown
        entry = cls(
            id=stored.name,
            question=stored.question,
            message=None if shown.question == _message(stored.question, layout) else shown.question,
            **{name: getattr(shown, name) for name in ("reply", "calls", "history", "media")},
        )
        derived = entry._derived(layout)
        own = {name: value for name in _DERIVED if (value := getattr(stored, name)) != getattr(derived, name)}
        return entry.model_copy(update=own | ({"kind": stored.kind} if entry._fault(layout) else {}))

    def stored(self, layout: Layout) -> Stored:
        if self.kind is None and (fault := self._fault(layout)):
            raise UsageError(f"The example {self.id or self.question[:60]!r} {fault}.")
        given = {name: value for name in _DERIVED if (value := getattr(self, name)) is not None}
        return self._derived(layout).model_copy(update={**given, "id": self.id})

    def _derived(self, layout: Layout) -> Stored:
        message = _message(self.question, layout) if self.message is None else self.message
        parts = {name: getattr(self, name) for name in ("reply", "calls", "history", "media")}
        shown = Shown(question=message, **parts).closed()
        stored = layout.answers.stored(self.question, shown, value_of(shown))
        return stored.model_copy(update={"origin": stored.reference})

    def _fault(self, layout: Layout) -> str:
        if not ((self.question.strip() or self.media) and (self.reply.strip() or self.calls)):
            return "needs a question, and a reply or calls"
        if self.message and not self.history and self.question not in self.message:
            return "has a `message` that does not hold its question. Edit both alike"
        has_fields = any((*layout.answers.labelled, *layout.answers.copied))
        is_object = isinstance(value_of(Shown(question="", reply=self.reply, calls=self.calls)), dict)
        return "needs a JSON object for its reply, as the others have" * (has_fields and not is_object)


def as_text(value: Any, indent: str = "", *, is_listed: bool = False) -> str:
    """JSON in the examples' own script. Each example, rule and short value has one line."""
    flat, inner = _flat(value), indent + "  "
    if isinstance(value, dict) and (len(flat) > _SHORT or "rules" in value):
        parts = (f"{as_text(k)}: {as_text(v, inner, is_listed=k in _LISTS)}" for k, v in value.items())
        return "{\n" + ",\n".join(inner + each for each in parts) + f"\n{indent}}}"
    if isinstance(value, list) and value and (is_listed or len(flat) > _SHORT):
        parts = (_flat(each) if is_listed else as_text(each, inner) for each in value)
        return "[\n" + ",\n".join(inner + each for each in parts) + f"\n{indent}]"
    return flat


def _flat(value: Any) -> str:
    return _UNSEEN.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def _message(question: str, layout: Layout) -> str:
    template = layout.template or BARE
    return template.format(question=question) if placeholders(template) == {QUESTION} else question
