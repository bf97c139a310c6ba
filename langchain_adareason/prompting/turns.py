"""Making an example into turns: its question as the prompt would put it, and its reference as the reply."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from pydantic import Field, model_validator

from langchain_adareason.prompting.shown import Shown, ToolUse, Value
from langchain_adareason.prompting.sites import Asked, Sighting, split_at
from langchain_adareason.prompting.template import QUESTION, placeholders, quoted
from langchain_adareason.prompting.wording import tools_in
from langchain_adareason.tasks.example import Example, ToolCall
from langchain_adareason.tasks.privacy import private_values

Reference = str | dict[str, Any]

TOOL = "tool"
"""The field under which a reference of tool calls names its tools."""
_LONGEST_WRAPPING = 40


class ReplyForm(Value):
    """How a site's reply holds the reference."""

    tools: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Those that it may call, with their arguments' names, where the references are tool calls."""
    tool: str = ""
    """The tool whose arguments are the reply, where that is how structured output comes."""
    before: str = ""
    after: str = ""
    field: str = ""
    """Where the reply is an object and the reference is not: the field that takes it."""
    is_typed: bool = False
    """Whether that field takes a number or a truth value."""
    others: dict[str, Any] = Field(default_factory=dict)
    """An empty value for each field that a reference may not fill."""
    free: tuple[str, ...] = ()
    """Those of them that only the model can fill, such as its reasoning."""
    typed: tuple[str, ...] = ()
    """Fields of an object that a schema makes numbers or truth values, and a table's cells hold as text."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_2(cls, saved: Any) -> Any:
        """It kept the values of one reply in `others`."""
        if "free" in saved or not (others := saved.get("others")):
            return saved
        free = [name for name, value in others.items() if value not in (None, "") and name != saved["field"]]
        return {**saved, "free": free, "others": {name: _blank([others[name]], "") for name in others}}

    def reference(self, example: Example) -> Reference:
        """What the example's reply says, to compare it with others."""
        if not self.tools or example.tool_calls is None:
            return reference_of(example)
        names = " ".join(sorted(call["name"] for call in example.tool_calls))
        return {TOOL: names or "none", **_arguments(example)}

    def reply(self, example: Example, own: Shown | None = None, *, is_parallel: bool = True) -> Shown:
        """The turns that give its reference. Other fields are empty, or those of the model's `own` reply."""
        if self.tools:
            calls = [
                ToolUse(name=call["name"], args=self._in_order(call), is_parallel=is_parallel and place > 0)
                for place, call in enumerate(example.tool_calls or ())
            ]
            return Shown(question="", calls=tuple(calls), reply=example.last_turn)
        value: Any = reference_of(example)
        said = value_of(own) if own else {}
        others = {**self.others, **(said if isinstance(said, dict) and self.free else {})}
        if isinstance(value, dict):
            typed = {name: _parsed(value[name]) for name in self.typed if isinstance(value.get(name), str)}
            value = {**others, **value, **typed}
        elif self.field:
            value = {**others, self.field: _parsed(value) if self.is_typed else value}
        if self.tool and isinstance(value, dict):
            return Shown(question="", calls=(ToolUse(name=self.tool, args=value),))
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return Shown(question="", reply=self.before + text + self.after)

    def _in_order(self, call: ToolCall) -> dict[str, Any]:
        """As the schema has them. A model that decodes by it cannot go back to an argument that it has passed."""
        args = call["args"]
        return {name: args[name] for name in self.tools.get(call["name"], ()) if name in args} | args


def reference_of(example: Example) -> Reference:
    """An object, also where it was written as JSON text or as a call's arguments, or else the text."""
    if not example.has_answer:
        return _arguments(example)
    value = _parsed(example.answer) if isinstance(example.answer, str) else example.answer
    return value if isinstance(value, dict) else example.answer


def value_of(shown: Shown) -> Reference:
    """What a reply says: its object, if it is one, or else its text."""
    if shown.calls and not shown.reply:
        return shown.calls[-1].args
    value = _parsed(re.sub(r"^```\w*|```$", "", shown.reply.strip()))
    return value if isinstance(value, dict) else shown.reply


def likely_forms(
    replies: Sequence[tuple[Example, Shown]], asked: Asked, examples: Sequence[Example]
) -> Iterator[ReplyForm]:
    """The forms that the model's own `replies` suggest, the likeliest first. Each has yet to be proved."""
    objects = [value for _, shown in replies if isinstance(value := value_of(shown), dict)]
    called = {shown.calls[-1].name for _, shown in replies if shown.calls and not shown.reply}
    if called and len(called | {*tools_in(asked.schema)}) > 1:
        return  # Arguments alone do not tell which tool is right.
    tool = "".join(called)
    usual = [
        name
        for name in dict.fromkeys(chain(*objects))
        if 2 * sum(name in each for each in objects) > len(objects)
    ]
    others = {name: _blank([each[name] for each in objects if name in each], asked.schema) for name in usual}
    filled = [name for name in usual if any(each.get(name) not in (None, "", [], {}) for each in objects)]
    typed = tuple(sorted({name for each in objects for name in each if isinstance(each[name], int | float)}))
    if isinstance(reference_of(replies[0][0]), dict):
        known = {name for each in map(reference_of, examples) if isinstance(each, dict) for name in each}
        # Without a schema, a field that the prompt does not ask for is a mistake of the model's.
        prompt = f"{asked.schema} {asked.system} {asked.message}"
        free = tuple(name for name in filled if name not in known and name in prompt and known & {*usual})
        blanks = {name: others[name] for name in free}
        absent = {name: None for name in usual if name in known} | blanks
        if asked.is_bound:
            yield ReplyForm(tool=tool, others=absent, free=free, typed=typed)
            yield ReplyForm(tool=tool, others=absent, free=free)
        yield ReplyForm(tool=tool, others=blanks, free=free)
        yield ReplyForm(tool=tool, others=absent, free=free)
        yield ReplyForm(before="```json\n", after="\n```", others=blanks, free=free)
        return
    if 2 * len(objects) >= len(replies):
        said = [
            (example.answer_text, value) for example, s in replies if isinstance(value := value_of(s), dict)
        ]
        for name in sorted(usual, key=lambda name: -sum(str(each.get(name)) == text for text, each in said)):
            free = tuple(other for other in filled if other != name)
            yield ReplyForm(tool=tool, field=name, is_typed=name in typed, others=others, free=free)
    if not (asked.is_bound and objects):
        yield from _text_forms(replies)


def _text_forms(replies: Sequence[tuple[Example, Shown]]) -> Iterator[ReplyForm]:
    splits = (shown.reply.strip().rpartition(str(example.answer)) for example, shown in replies)
    wrappings = Counter((before, after) for before, found, after in splits if found)
    usual = [
        (ReplyForm(before=before, after=after), 2 * count > wrappings.total() and count > 1)
        for (before, after), count in wrappings.most_common(2)
        if len(before + after) <= _LONGEST_WRAPPING and not private_values(before + after)
    ]
    yield from (form for form, is_the_rule in usual if is_the_rule)
    yield ReplyForm()
    yield from (form for form, is_the_rule in usual if not is_the_rule)
    yield ReplyForm(before="Answer: ")


def template_of(sightings: Sequence[Sighting]) -> str | None:
    """The template that makes each of these messages from its example alone, if there is one."""
    for example, asked, _ in sightings[:3]:
        values = {quoted(str(value)): name for name, value in _values(example).items() if name.isidentifier()}
        longest_first = [(text, values[text]) for text in sorted(values, key=len, reverse=True) if text]
        template = _with_placeholders(quoted(asked.message), longest_first)
        if all(rendered(template, each.example) == each.asked.message for each in sightings):
            return template
    return None


def rendered(template: str, example: Example) -> str | None:
    """The message for an example, unless it lacks a variable."""
    with suppress(ValueError):
        if placeholders(template) <= (values := _values(example)).keys():
            return template.format_map(values)
    return None


def _arguments(example: Example) -> dict[str, Any]:
    return {name: value for call in example.tool_calls or () for name, value in call["args"].items()}


def _values(example: Example) -> dict[str, Any]:
    return {**example.variables, QUESTION: example.text}


def _blank(values: Sequence[Any], schema: str) -> Any:
    """A value that the `schema` takes, and that says nothing of any one example."""
    [(usual, count)] = Counter(json.dumps(each, ensure_ascii=False) for each in values).most_common(1)
    value = json.loads(usual)
    if isinstance(value, str):
        return value if f"{usual}," in schema or f"{usual}]" in schema else ""
    if not schema or value is None:
        return None
    if isinstance(value, dict):
        return {name: _blank([each.get(name) for each in values if each], schema) for name in value}
    return [] if isinstance(value, list) else value if 2 * count > len(values) > 1 else type(value)()


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _with_placeholders(message: str, values: Sequence[tuple[str, str]]) -> str:
    if not values:
        return message
    (text, name), *rest = values
    return f"{{{name}}}".join(_with_placeholders(part, rest) for part in split_at(text, message))
