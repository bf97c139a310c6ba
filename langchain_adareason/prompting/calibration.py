"""Calibration: correcting a model's leaning towards some labels, from the log-probabilities of its one reply."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage
from pydantic import FiniteFloat

from langchain_adareason.models.leaf import annotated
from langchain_adareason.models.logprobs import label_logprobs
from langchain_adareason.models.messages import reply_text
from langchain_adareason.prompting.amending import with_arguments, with_object
from langchain_adareason.prompting.shown import Value
from langchain_adareason.tasks.reading.objects import whole_object

SETTINGS = {"logprobs": True, "top_logprobs": 10}
NOTE = "adareason_calibration"
"""The key of a reply's metadata."""


class Odds(NamedTuple):
    """The label that the model gave, and the log-probability of each. Both are empty where it gave none."""

    said: str
    logprobs: dict[str, float]


class Calibration(Value):
    """The reply gets the label whose log-probability is highest once its offset is added."""

    offsets: dict[str, FiniteFloat]

    @property
    def name(self) -> str:
        return ", ".join(f"{label} {offset:+g}" for label, offset in self.offsets.items())

    def pick(self, odds: Odds) -> str:
        """With no offsets the model's own label stands, even one that it drew at a temperature."""
        if not (odds.said and any(self.offsets.values())):
            return odds.said
        return max(self.offsets, key=lambda label: odds.logprobs[label] + self.offsets[label])

    def applied(self, reply: AIMessage) -> AIMessage:
        """A reply without log-probabilities, or that holds more than one answer, stays as it is."""
        fields = whole_object(text := reply_text(reply))
        said = self._opening(text) if fields is None else self._known(sole_value(fields))
        if (found := label_logprobs(reply, list(self.offsets), said, is_last=fields is not None)) is None:
            return reply
        odds = Odds(said if found and len(reply.tool_calls) <= 1 else "", found)
        if (label := self.pick(odds)) != odds.said:
            reply = _relabelled(reply, fields, label)
        return annotated(reply, {NOTE: odds._asdict()})

    def _known(self, text: str | None) -> str:
        return next((label for label in self.offsets if label.lower() == (text or "").lower()), "")

    def _opening(self, text: str) -> str:
        """A small model may go on to explain, on a new line."""
        return self._known(re.sub(r"""^["*`]+|["*`.]+$""", "", text.strip().partition("\n")[0].strip()))


def sole_value(reply: str | Mapping[str, Any]) -> str | None:
    """A text, or the value of an object's only field. Further fields might contradict a changed label."""
    if isinstance(reply, str):
        return reply
    value = next(iter(reply.values())) if len(reply) == 1 else None
    return value if isinstance(value, str) else json.dumps(value) if isinstance(value, int) else None


def _relabelled(reply: AIMessage, fields: dict[str, Any] | None, label: str) -> AIMessage:
    if fields is None:
        return reply.model_copy(update={"content": label})
    [(name, old)] = fields.items()
    fields = {name: label if isinstance(old, str) else json.loads(label)}
    return with_object(reply, fields) if reply.text else with_arguments(reply, [fields])
