"""A route: which model answers a request, and whether it thinks. Models are known by name alone."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage
from pydantic import Field

from langchain_adareason.models.budget import ROUTED
from langchain_adareason.models.logprobs import least_probability
from langchain_adareason.models.messages import reply_text, was_cut_off
from langchain_adareason.prompting.shown import Value
from langchain_adareason.tasks.forms import AnswerForm, choice_form, read_any
from langchain_adareason.tasks.reading.objects import leaves, normal_object, whole_object

_LONGEST_VALUE = 12
"""In words. A longer field is prose, on which two replies would never agree."""


class Arm(Value):
    """One way to get a reply. With nothing set, it is the user's own model."""

    model: str = ""
    """A name in `models`."""
    thinking: bool | None = None
    is_plain: bool = False
    """It is sent the user's own messages, without the examples and rules of the edit."""
    is_resampled: bool = False
    """A second opinion of the same model, at a temperature."""
    is_rated: bool = False
    """It asks for log-probabilities, as the first arm of a stage with a `probability` always does."""

    @property
    def role(self) -> str:
        """Under which its calls are counted."""
        return ROUTED + self.model if self.model else "program"

    def name(self, *, is_edited: bool = False) -> str:
        """`is_edited`: the edit changes the messages."""
        thinking = {None: "", True: " thinking", False: " without thinking"}[self.thinking]
        edits = " with the tuned prompt" * (is_edited and not self.is_plain)
        return f"{'a second sample of ' * self.is_resampled}{self.model or 'your model'}{thinking}{edits}"


@dataclass(frozen=True, slots=True)
class Opinion:
    """What a cascade can tell of a reply."""

    answer: str | None
    probability: float | None = None


class Stage(Value):
    """A test that cheap replies may pass. The first arm's reply is the one kept."""

    arms: tuple[Arm, ...] = Field(min_length=1)
    """All must give the same readable answer."""
    probability: float = Field(default=0.0, ge=0, le=1)
    """The least probability of the first arm's answer."""

    def passes(self, opinions: Mapping[Arm, Opinion]) -> bool:
        first, *others = (opinions[arm] for arm in self.arms)
        is_sure = (first.probability or 0.0) >= self.probability
        return first.answer is not None and is_sure and all(each.answer == first.answer for each in others)

    def name(self, *, is_edited: bool = False) -> str:
        first, *others = (arm.name(is_edited=is_edited) for arm in self.arms)
        tests = [f"{' and '.join(others)} agree{'s' * (len(others) == 1)}"] * bool(others)
        tests += [f"its answer's probability is {self.probability:.6g} or more"] * bool(self.probability)
        return f"{first} if {' and '.join(tests) or 'its answer is readable'}"


class AnswerReader(Value):
    """How to find the answer in a reply, with neither the user's parser nor a reference."""

    form: AnswerForm | None = None
    fields: tuple[str, ...] = ()
    """Those of an object that hold the answer. By default all but prose."""

    def opinion(self, question: str, reply: AIMessage) -> Opinion:
        if was_cut_off(reply) or reply.invalid_tool_calls:
            return Opinion(None)
        text = json.dumps(reply.tool_calls[0]["args"]) if reply.tool_calls else reply_text(reply)
        answer, pieces = self.read(question, text)
        return Opinion(answer, least_probability(reply, pieces))

    def read(self, question: str, text: str) -> tuple[str | None, list[str]]:
        """The answer, spelled so that answers can be compared, and the pieces of it that stand in the text."""
        if (fields := whole_object(re.sub(r"^```\w*|```$", "", text.strip()))) is None:
            form = choice_form(question) or self.form
            answer = (form.read(text) if form else read_any(text)) if text.strip() else None
            return answer, [answer] if answer else []
        named = {name: fields[name] for name in self.fields if name in fields}
        values = leaves(named or fields)
        kept = {k: v for k, v in values.items() if named or len(str(v).split()) <= _LONGEST_VALUE} or values
        return normal_object(kept), [str(value) for value in kept.values()]


class Route(Value):
    """Stages are tried in turn, and `last` answers if none passes. No arm is asked twice."""

    stages: tuple[Stage, ...] = ()
    last: Arm = Arm()
    reading: AnswerReader = AnswerReader()

    @property
    def arms(self) -> list[Arm]:
        return list(dict.fromkeys([*(arm for stage in self.stages for arm in stage.arms), self.last]))

    def name(self, *, is_edited: bool = False) -> str:
        steps: list[Any] = [*self.stages, self.last]
        return ", else ".join(each.name(is_edited=is_edited) for each in steps)
