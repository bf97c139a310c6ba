"""A model's chat template, and its thinking switch."""

import re
from dataclasses import dataclass
from datetime import date
from typing import cast

from transformers import PreTrainedTokenizerBase

from langchain_adareason.errors import UsageError
from langchain_adareason.models.faults import SettingRefusedError
from langchain_adareason.models.local.job import Job

# Where SmolLM3's template looks for these in the system message, even inside a URL, and cuts them out.
_SWITCH_IN_TEXT = re.compile(r'"/(no_)?think"(?= in system_message|, "")')
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


@dataclass(frozen=True, slots=True)
class ThinkTags:
    """The tokens around a model's reasoning."""

    opening: int
    closing: int


class Template:
    """Turns a call's messages into the tokens that the model reads."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = tokenizer
        self._source = _SWITCH_IN_TEXT.sub('"<no switch in text>"', tokenizer.get_chat_template())
        added = tokenizer.get_added_vocab()
        self.tags = (
            ThinkTags(added["<think>"], added["</think>"])
            if {"<think>", "</think>"} <= added.keys()
            else None
        )

    def encode(self, call: Job) -> tuple[list[int], bool]:
        """The prompt, and whether the reply starts inside the model's reasoning."""
        if not call.messages:
            raise UsageError("The local model was sent no messages.")
        if call.thinking and not self.tags:
            raise SettingRefusedError(
                f"thinking=True needs a model with a <think> token. {self._tokenizer.name_or_path!r} has none."
            )
        tokens = self._tokenizer.apply_chat_template(
            call.messages,
            chat_template=_dated(self._source, call.today),
            add_generation_prompt=True,
            sanitize_control_tokens=True,
            return_dict=False,
            tokenizer_kwargs={"verbose": False},
            enable_thinking=bool(call.thinking),
        )
        prompt = cast("list[int]", tokens)
        if not self.tags:
            return prompt, False
        is_open = self.tags.opening in prompt[-2:]  # by a template with no switch, before a line break
        if call.thinking and not is_open:
            return [*prompt, self.tags.opening], True  # left to itself, a model may skip its reasoning
        if call.thinking is False and is_open:
            return [*prompt, *self._tokenizer.encode("</think>\n\n", add_special_tokens=False)], False
        return prompt, is_open


def _dated(source: str, today: date) -> str:
    """Write the date into a template. A function that is passed to one arrives as a string."""
    return _TODAY.sub(lambda found: repr(today.strftime(found[2])), source)
