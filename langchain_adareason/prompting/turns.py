"""Making an example into turns: its question as the prompt would put it, and its reference as the reply."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pydantic import Field

from langchain_adareason.prompting.edit import Shown, ToolUse, Value
from langchain_adareason.prompting.sites import Sighting, Site, sentences, words
from langchain_adareason.prompting.template import QUESTION, placeholders, quoted
from langchain_adareason.tasks.example import Example

Reference = str | dict[str, Any]

_QUESTION_ROOM = 700
CONTEXT_ROOM = 260
_LONGEST_HEADING = 60
"""In characters, like the two above. A longer fixed sentence is an instruction, which need not be repeated."""
_LONGEST_WRAPPING = 40
_LONGEST_LABEL = 40


class ReplyForm(Value):
    """How a site's reply holds the answer."""

    tool: str = ""
    """The tool whose arguments are the reply, if any."""
    before: str = ""
    after: str = ""
    field: str = ""
    """Where the reply is an object and the reference is not: the field that takes it."""
    is_typed: bool = False
    """Whether that field takes a number or a truth value."""
    others: dict[str, Any] = Field(default_factory=dict)
    """The fields that a reference does not fill."""
    typed: tuple[str, ...] = ()
    """Fields of an object that a schema makes numbers or truth values, and a table's cells hold as text."""

    @property
    def needs_own_reply(self) -> bool:
        """Whether the other fields hold answers of their own, which only the model can supply."""
        return any(value not in (None, "") for name, value in self.others.items() if name != self.field)

    def blank(self) -> "ReplyForm":
        """For an example that the model never answered, which must not borrow another's values."""
        others = {name: "" if isinstance(value, str) else None for name, value in self.others.items()}
        return self.model_copy(update={"others": others})

    def shown(self, question: str, reference: Reference, own: Shown | None = None) -> Shown:
        """The turns for a reference. Fields that it does not fill are taken from the model's `own` reply."""
        value: Any = reference
        if self.field:
            answer = _parsed(str(reference)) if self.is_typed else reference
            value = {**self.others, **_without_prose(value_of(own) if own else None), self.field: answer}
        elif isinstance(reference, dict):
            typed = {
                name: _parsed(text)
                for name, text in reference.items()
                if name in self.typed and isinstance(text, str)
            }
            value = {**self.others, **reference, **typed}
        if self.tool and isinstance(value, dict):
            return Shown(question=question, calls=(ToolUse(name=self.tool, args=value),))
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return Shown(question=question, reply=self.before + text + self.after)


def reference_of(example: Example) -> Reference:
    """An object, also where it was written as JSON text, or else the text."""
    value = _parsed(example.answer) if isinstance(example.answer, str) else example.answer
    return value if isinstance(value, dict) else example.answer


def value_of(shown: Shown) -> Reference:
    """What a reply says: its object, if it is one, or else its text."""
    if shown.calls and not shown.reply:
        return shown.calls[-1].args
    value = _parsed(re.sub(r"^```\w*|```$", "", shown.reply.strip()))
    return value if isinstance(value, dict) else shown.reply


def likely_forms(replies: Sequence[tuple[Example, Shown]], *, is_bound: bool) -> Iterator[ReplyForm]:
    """The forms that the model's own `replies` suggest, the likeliest first. Each has yet to be proved."""
    objects = [(shown, value) for _, shown in replies if isinstance(value := value_of(shown), dict)]
    tool = next((shown.calls[-1].name for shown, _ in objects if shown.calls and not shown.reply), "")
    typical = _without_prose(objects[0][1] if objects else None)
    if isinstance(reference_of(replies[0][0]), dict):
        always = {name: None for name in typical if all(name in value for _, value in objects)}
        if is_bound:
            typed = {name for _, value in objects for name in value if isinstance(value[name], int | float)}
            yield ReplyForm(tool=tool, others=always, typed=tuple(sorted(typed)))
            yield ReplyForm(tool=tool, others=always)
        yield ReplyForm(tool=tool)
        yield ReplyForm(tool=tool, others=always)
        yield ReplyForm(before="```json\n", after="\n```")
        return
    if 2 * len(objects) >= len(replies):
        for name, value in typical.items():
            yield ReplyForm(tool=tool, field=name, is_typed=isinstance(value, int | float), others=typical)
    if is_bound and objects:
        return
    splits = (shown.reply.strip().rpartition(str(example.answer)) for example, shown in replies)
    wrappings = Counter((before, after) for before, found, after in splits if found)
    usual = [
        (ReplyForm(before=before, after=after), 2 * count > wrappings.total() and count > 1)
        for (before, after), count in wrappings.most_common(2)
        if len(before + after) <= _LONGEST_WRAPPING
    ]
    yield from (form for form, is_the_rule in usual if is_the_rule)
    yield ReplyForm()
    yield from (form for form, is_the_rule in usual if not is_the_rule)
    yield ReplyForm(before="Answer: ")


def template_of(sightings: Sequence[Sighting]) -> str | None:
    """The template that makes each of these messages from its example alone, if there is one."""
    for example, asked in sightings[:3]:
        values = {quoted(str(value)): name for name, value in _values(example).items() if name.isidentifier()}
        pattern = "|".join(
            rf"(?<!\w){re.escape(text)}(?!\w)" for text in sorted(values, key=len, reverse=True) if text
        )
        template = re.sub(pattern, lambda found: f"{{{values[found[0]]}}}", quoted(asked.message))  # noqa: B023
        if all(rendered(template, each.example) == each.asked.message for each in sightings):
            return template
    return None


def rendered(template: str, example: Example) -> str | None:
    """The message for an example, unless it lacks a variable."""
    with suppress(ValueError):
        if placeholders(template) <= (values := _values(example)).keys():
            return template.format_map(values)
    return None


def shortened(shown: Shown, question: str, site: Site) -> Shown:
    """Without repeated instructions, and with only those sentences of a long context that bear on the reply."""
    reply = shown.reply or json.dumps([call.args for call in shown.calls], ensure_ascii=False)
    before, found, after = shown.question.rpartition(question or shown.question)
    if not found:
        before, after = "", ""
    context = _excerpt([before, after], site, CONTEXT_ROOM, reply, question)
    [asked] = _excerpt([found or shown.question], site, _QUESTION_ROOM, reply, "")
    calls = [
        call.model_copy(update={"result": _excerpt([call.result], site, CONTEXT_ROOM, reply, question)[0]})
        for call in shown.calls
    ]
    message = asked.join(context).strip() or shown.question
    return Shown(question=message, calls=tuple(calls), reply=shown.reply)


def _excerpt(texts: list[str], site: Site, room: int, reply: str, question: str) -> list[str]:
    parts = [[cut for piece in sentences(text) for cut in _cuts(piece, room)] for text in texts]
    instructions = [text for text in site.human if len(text) > _LONGEST_HEADING]
    pieces = {(index, place): piece for index, part in enumerate(parts) for place, piece in enumerate(part)}
    repeated = {
        key
        for key, piece in pieces.items()
        if any(piece.strip() in text for text in instructions) and piece.strip()
    }
    kept = {
        key for key, piece in pieces.items() if not piece.strip() or piece.strip() in site.human
    } - repeated
    answer, asked = words(reply), words(question)

    def bearing(key: tuple[int, int]) -> float:
        own = words(pieces[key])
        return (
            2 * (reply.strip() in pieces[key])
            + 2 * len(own & answer) / (len(answer) or 1)
            + len(own & asked) / (len(asked) or 1)
        )

    for rank, key in enumerate(sorted(sorted(pieces.keys() - kept - repeated), key=bearing, reverse=True)):
        if not rank or len(pieces[key]) <= room:
            kept.add(key)
            room -= len(pieces[key])
    return [
        "".join(piece for place, piece in enumerate(part) if (index, place) in kept)
        for index, part in enumerate(parts)
    ]


def _cuts(piece: str, room: int) -> list[str]:
    """A sentence stays whole unless it is far too long."""
    return (
        re.findall(rf"(?s).{{1,{room}}}(?=\s|$)|.{{1,{room}}}", piece) if len(piece) > 2 * room else [piece]
    )


def _values(example: Example) -> dict[str, Any]:
    return {**example.variables, QUESTION: example.text}


def _without_prose(value: Reference | None) -> dict[str, Any]:
    """Reasoning that argues for the model's own answer must not stand beside the reference."""
    fields = value if isinstance(value, dict) else {}
    return {
        name: "" if isinstance(each, str) and len(each) > _LONGEST_LABEL else each
        for name, each in fields.items()
    }


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
