"""One call's reply: choosing its tokens, and turning them into text."""

import random
from collections.abc import Container
from typing import Any, Literal

import torch
from llguidance import LLMatcher
from transformers import PreTrainedTokenizerBase

from langchain_adareason.models.local.job import Completion, Job, Piece
from langchain_adareason.models.local.template import ThinkTags


class Generation:
    """Grows by a token at a time, and sends its caller the text that can no longer change."""

    def __init__(
        self,
        call: Job,
        tokenizer: PreTrainedTokenizerBase,
        matcher: LLMatcher | None,
        tags: ThinkTags | None,
        *,
        is_thinking: bool,
        input_tokens: int,
        max_tokens: int,
    ) -> None:
        self.call = call
        self.max_tokens = max_tokens
        self.finished = False
        self._tokenizer = tokenizer
        self._matcher = matcher
        self._input_tokens = input_tokens
        self._stops = [stop for stop in call.settings.stop if stop]
        self._random = random.Random(call.settings.seed)
        self._tags = tags
        self._is_thinking = is_thinking
        self._thought: list[int] = []
        """The tokens before the answer."""
        self._reasoning = ""
        self._tokens: list[int] = []
        self._text = ""
        self._sent = 0
        self._logprobs: list[dict[str, Any]] | None = None
        if call.settings.logprobs or call.settings.top_logprobs:
            self._logprobs = []

    def extend(self, logits: torch.Tensor, end_tokens: Container[int]) -> int:
        """Choose the next token, and return it."""
        if self._tags and self._is_thinking:
            token = self._sample(logits)
            if token in end_tokens:  # an answer is still owed
                token = self._tags.closing
            self._think(token, is_last=token == self._tags.closing)
        elif self._thought and not self._tokens and self._is_blank(token := self._sample(logits)):
            self._thought.append(token)  # the line break between reasoning and answer
        else:
            token = self._sample_within(self._matcher, logits) if self._matcher else self._sample(logits)
            if self._opens_reasoning(token):
                self._thought.append(token)
                self._is_thinking = True
            else:
                self._answer(token, logits, is_last=token in end_tokens)
        if not self.finished and len(self._thought) + len(self._tokens) == self.max_tokens:
            self._finish("length")
        return token

    def _opens_reasoning(self, token: int) -> bool:
        """A model with no switch may start to think of its own accord."""
        is_free_start = not (self._thought or self._tokens or self._matcher)
        return is_free_start and self._tags is not None and token == self._tags.opening

    def _think(self, token: int, *, is_last: bool) -> None:
        self._thought.append(token)
        self._is_thinking = not is_last
        if not is_last:
            reasoning = self._settled_text(self._thought).removeprefix("<think>").strip()
            if new := reasoning[len(self._reasoning) :]:
                self.call.send(Piece(reasoning=new))
                self._reasoning = reasoning

    def _answer(self, token: int, logits: torch.Tensor, *, is_last: bool) -> None:
        self._tokens.append(token)
        if is_last:
            self._finish("stop")
            return

        before = len(self._text)
        text = self._settled_text(self._tokens)
        cut = min((text.index(stop) for stop in self._stops if stop in text), default=None)
        self._text = text[:cut]
        if self._logprobs is not None and (cut is None or cut > before):
            self._logprobs.append(self._logprob_entry(logits, token, self._text[before:]))

        if cut is not None:
            self._finish("stop")
        else:
            self._send_up_to(len(text) - self._possible_stop_length())

    def _settled_text(self, tokens: list[int]) -> str:
        # A character whose bytes have not all come yet decodes as U+FFFD.
        return self._decode(tokens, skip_special_tokens=True).rstrip("\ufffd")

    def _is_blank(self, token: int) -> bool:
        return self._decode([token], skip_special_tokens=False).isspace()

    def _sample_within(self, matcher: LLMatcher, logits: torch.Tensor) -> int:
        allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
        token = self._sample(logits.masked_fill(allowed == 0, -torch.inf))
        matcher.consume_token(token)
        return token

    @property
    def _is_tool_call(self) -> bool:
        return self._matcher is not None and self._text.startswith("{")

    def _sample(self, logits: torch.Tensor) -> int:
        settings = self.call.settings
        if not settings.temperature:
            return int(logits.argmax())
        weights = ((logits - logits.max()).double() / settings.temperature).softmax(0)
        if settings.top_p < 1:
            # Sorting is slow, and tokens this light add up to less than what top_p leaves out.
            weights[weights < (1 - settings.top_p) / len(weights)] = 0
            heavy = weights.nonzero()[:, 0]
            ranked, order = weights[heavy].sort(descending=True)
            weights[heavy[order[ranked.cumsum(0) - ranked >= settings.top_p]]] = 0
        # One draw from the call's own generator, so that its neighbours in the batch change nothing.
        cumulative = weights.cumsum(0)
        return int(torch.searchsorted(cumulative, cumulative[-1] * (1 - self._random.random())))

    def _logprob_entry(self, logits: torch.Tensor, token: int, text: str) -> dict[str, Any]:
        logprobs = logits.log_softmax(0)
        best = logprobs.topk(self.call.settings.top_logprobs)
        alternatives = [
            {"token": self._decode([other], skip_special_tokens=False), "logprob": logprob}
            for other, logprob in zip(best.indices.tolist(), best.values.tolist(), strict=True)
        ]
        return {"token": text, "logprob": float(logprobs[token]), "top_logprobs": alternatives}

    def _decode(self, tokens: list[int], *, skip_special_tokens: bool) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens, clean_up_tokenization_spaces=False))

    def _possible_stop_length(self) -> int:
        """How many of the last characters could be the start of a stop string."""
        starts = (stop[:length] for stop in self._stops for length in range(1, len(stop)))
        return max((len(start) for start in starts if self._text.endswith(start)), default=0)

    def _send_up_to(self, end: int) -> None:
        if end > self._sent and not self._is_tool_call:
            self.call.send(Piece(self._text[self._sent : end]))
            self._sent = end

    def _finish(self, reason: Literal["stop", "length"]) -> None:
        self.finished = True
        self._send_up_to(len(self._text))
        self.call.send(
            Completion(
                text=self._text,
                reasoning=self._reasoning,
                is_tool_call=self._is_tool_call,
                finish_reason=reason,
                input_tokens=self._input_tokens,
                output_tokens=len(self._thought) + len(self._tokens),
                reasoning_tokens=len(self._thought),
                was_cut_off_thinking=bool(self._thought) and not self._tokens,
                logprobs=self._logprobs,
            )
        )
