"""A chat model that answers from a recording of a real one, and makes nothing up."""

import importlib
import math
import sys
import threading
from collections import Counter
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

from benchmarks.experiments.bench import UnavailableError
from langchain_adareason import ActionSpace, Example
from langchain_adareason.errors import UsageError
from langchain_adareason.prompting.judging import case_text

_SAMPLED_AT = 0.6


class Recording:
    """`shared` holds recorded/, datasets/ and tools/recorded.py."""

    def __init__(self, shared: Path, *, judged_only: bool) -> None:
        if not (shared / "recorded").is_dir():
            raise UsageError(f"A replay needs recorded/ and tools/ beside the datasets, in {shared}.")
        sys.path.insert(0, str(shared / "tools"))
        self.tool = importlib.import_module("recorded")
        self.replies = self.tool.Recording()
        self.space = ActionSpace.load(shared / "recorded" / "space.json")
        self.ids: set[str | None] = set()
        self.samples: dict[str, list[Any]] = {}
        self.log_odds: dict[str, float] = {}
        """Of a zero-shot "right or wrong?" judgement, whose wording was not our discriminator's."""
        for row, record in zip(self.replies.rows, self.replies.records, strict=True):
            example = Example(**row)
            if record.get("verdicts") or not judged_only:
                self.ids.add(example.id)
            samples = [self.tool.Reply(*sample) for sample in record["samples"]]
            self.samples[self.space.action("cot").template.format(question=example.text)] = samples
            for sample, log_odds in zip(samples, record.get("verdicts") or (), strict=False):
                self.log_odds[case_text(example.text, sample.text)] = log_odds


class ReplayedModel(BaseChatModel):
    """Gives a question's samples in turn, so each method needs an instance of its own."""

    recording: Recording
    drawn: Counter[str] = Field(default_factory=Counter)
    lock: Any = Field(default_factory=threading.Lock)

    @property
    def _llm_type(self) -> str:
        return "replayed"

    def _generate(self, messages: list[BaseMessage], *_: Any, **kwargs: Any) -> ChatResult:
        prompt = str(messages[-1].text)
        try:
            if kwargs.get("logprobs") and len(messages) == 2:
                reply = _verdict(self.recording.log_odds[prompt])
            elif len(messages) == 1 and "seed" not in kwargs:
                reply = self._answer(prompt, kwargs["temperature"])
            else:
                raise UnavailableError("not recorded")
        except LookupError:
            raise UnavailableError("not recorded") from None
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _answer(self, prompt: str, temperature: float) -> AIMessage:
        if temperature == _SAMPLED_AT:
            with self.lock:
                reply = self.recording.samples[prompt][self.drawn[prompt]]
                self.drawn[prompt] += 1
        else:
            reply = self.recording.replies.lookup(prompt, temperature)
        tokens = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
        was_cut_off = reply.output_tokens >= self.recording.tool.MAX_TOKENS
        return AIMessage(
            reply.text,
            usage_metadata={**tokens, "total_tokens": sum(tokens.values())},
            response_metadata={"finish_reason": "length" if was_cut_off else "stop"},
        )


def _verdict(log_odds: float) -> AIMessage:
    letters = [
        {"token": f"({letter})", "logprob": -math.log1p(math.exp(-odds))}
        for letter, odds in (("A", log_odds), ("B", -log_odds))
    ]
    likelier = max(letters, key=lambda letter: letter["logprob"])
    logprobs = {"content": [{**likelier, "top_logprobs": letters}]}
    return AIMessage(likelier["token"], response_metadata={"logprobs": logprobs})
