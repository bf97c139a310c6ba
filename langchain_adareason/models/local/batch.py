"""Continuous batching: calls join and leave between the steps of one running batch."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from operator import itemgetter

import torch
from langchain_core.exceptions import ContextOverflowError
from llguidance import LLMatcher, LLTokenizer
from llguidance.hf import from_tokenizer

from langchain_adareason.errors import UsageError
from langchain_adareason.models.local.attention import Span
from langchain_adareason.models.local.generation import Generation
from langchain_adareason.models.local.job import Job
from langchain_adareason.models.local.loading import Loaded
from langchain_adareason.models.local.template import Template

_STEP_TOKENS = 256
"""A step reads this many prompt tokens: enough to keep the cores busy, few enough to stay responsive."""
_PREFIX_WORTH_A_WAIT = 16
_REMEMBERED_CALLS = 32


@dataclass(slots=True)
class _Sequence:
    """Tokens, with the keys and values of the first `read` of them."""

    tokens: list[int]
    cache: torch.Tensor
    read: int

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.read

    @property
    def capacity(self) -> int:
        return self.cache.shape[3]

    def shared_with(self, tokens: list[int]) -> int:
        """The length of the common prefix."""
        differences = (index for index, (a, b) in enumerate(zip(self.tokens, tokens, strict=False)) if a != b)
        return next(differences, min(len(self.tokens), len(tokens)))


class Batch:
    """The calls that one model is working on. For use by a single thread."""

    def __init__(self, model: Loaded) -> None:
        self._network = model.network
        self._tokenizer = model.tokenizer
        self._template = Template(model.tokenizer)
        ends = model.network.generation_config.eos_token_id
        self._end_tokens = {model.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self._new_cache = model.new_cache
        self._cache_tokens = model.cache_bytes // self._new_cache(1).nbytes
        self._waiting: deque[tuple[Generation, list[int]]] = deque()
        self._running: dict[Generation, _Sequence] = {}
        self._remembered: deque[_Sequence] = deque(maxlen=_REMEMBERED_CALLS)

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add(self, call: Job) -> None:
        """Queue a call, or raise what is wrong with it."""
        prompt, is_thinking = self._template.encode(call)
        context = self._network.config.max_position_embeddings
        if len(prompt) >= context:
            raise ContextOverflowError(
                f"The prompt has {len(prompt)} tokens, and the model's context length is {context}."
            )
        max_tokens = min(call.settings.max_tokens, context - len(prompt))
        matcher = self._matcher(call.grammar) if call.grammar else None
        reply = Generation(
            call,
            self._tokenizer,
            matcher,
            self._template.tags,
            is_thinking=is_thinking,
            input_tokens=len(prompt),
            max_tokens=max_tokens,
        )
        self._waiting.append((reply, prompt))

    @torch.inference_mode()
    def step(self) -> None:
        """Read some more of the prompts, and add a token to each reply whose prompt has been read."""
        try:
            self._retire()
            self._admit()
            if self._running:
                self._advance()
        except Exception as error:  # noqa: BLE001 - raised in the callers
            for reply in self._running:
                reply.call.send(error)
            self._running.clear()
            self._remembered.clear()

    def _matcher(self, grammar: str) -> LLMatcher:
        matcher = LLMatcher(self._vocabulary, grammar, log_level=0)
        if matcher.is_error():
            raise UsageError(
                f"The local model cannot enforce this schema: {matcher.get_error().splitlines()[0]}"
            )
        return matcher

    @cached_property
    def _vocabulary(self) -> LLTokenizer:
        ends = [token for token in self._end_tokens if token is not None]
        return from_tokenizer(self._tokenizer, self._network.config.vocab_size, ends)  # type: ignore[arg-type]

    def _retire(self) -> None:
        for reply in [reply for reply in self._running if reply.finished or reply.call.abandoned]:
            self._remembered.append(self._running.pop(reply))

    def _admit(self) -> None:
        """Start waiting calls, first come first served, while there is room."""
        while self._waiting:
            reply, prompt = self._waiting[0]
            try:
                if not reply.call.abandoned and not self._start(reply, prompt):
                    return
            except Exception as error:  # noqa: BLE001 - out of memory, say; raised in the caller
                reply.call.send(error)
            self._waiting.popleft()

    def _start(self, reply: Generation, prompt: list[int]) -> bool:
        """Give a call its cache, filled with the longest prefix that is known. False if it must wait."""
        running = list(self._running.values())
        capacity = len(prompt) + reply.max_tokens
        spare = self._cache_tokens - capacity - sum(sequence.capacity for sequence in running)
        if running and (
            spare < 0
            or len(running) >= min(each.call.max_batch_size for each in [reply, *self._running])
            or sum(sequence.unread for sequence in running) >= _STEP_TOKENS
        ):
            return False

        reusable = prompt[:-1]  # the last token is read anew, for its logits
        known, source = max(
            ((min(each.read, each.shared_with(reusable)), each) for each in [*running, *self._remembered]),
            key=itemgetter(0),
            default=(0, None),
        )
        if any(each.shared_with(reusable) >= known + _PREFIX_WORTH_A_WAIT for each in running):
            return False  # another call is about to read the same text

        while self._remembered and sum(sequence.capacity for sequence in self._remembered) > spare:
            self._remembered.popleft()
        cache = self._new_cache(capacity)
        if source:
            cache[:, :, :, :known] = source.cache[:, :, :, :known]
        self._running[reply] = _Sequence(prompt, cache, known)
        return True

    def _advance(self) -> None:
        spans: list[Span] = []
        tokens: list[int] = []
        for sequence in self._running.values():
            size = min(sequence.unread, _STEP_TOKENS)
            spans.append(Span(sequence.cache, sequence.read, sequence.read + size))
            tokens += sequence.tokens[sequence.read : sequence.read + size]
            sequence.read += size

        positions = [position for span in spans for position in range(span.start, span.end)]
        last_tokens = [end - 1 for end in accumulate(span.end - span.start for span in spans)]
        device = self._network.device
        output = self._network(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([positions], device=device),
            logits_to_keep=torch.tensor(last_tokens, device=device),
            use_cache=False,
            spans=spans,
        )
        for (reply, sequence), logits in zip(
            self._running.items(), output.logits[0].float().cpu(), strict=True
        ):
            if not sequence.unread:
                sequence.tokens.append(reply.extend(logits, self._end_tokens))
