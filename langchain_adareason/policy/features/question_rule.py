"""Which part of a message is embedded. One rule serves training and serving, and is saved with the policy."""

import re
from collections.abc import Callable, Sequence
from os.path import commonprefix
from typing import Self

from pydantic import BaseModel, ConfigDict

_SHORT = 800
_END = 450
_GLIMPSE = 24
_SHORTEST_QUESTION = 25
_LONGEST_MARKER = 80
_MARKERS_MUST_FIT = 0.9


class QuestionRule(BaseModel):
    """Finds the question in the last human message.

    An embedder reads only a few hundred tokens, so two questions behind one long context would look alike.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    markers: tuple[str, str] | None = None
    """The prompt's fixed text just before and just after the question. Empty: the message's start, or end."""
    prefix: str = ""
    suffix: str = ""
    """Fixed text that every training message began and ended with, dropped where the markers are missing."""

    @classmethod
    def fit(cls, messages: Sequence[str], questions: Sequence[str]) -> Self:
        """Learn the prompt's fixed text from its `messages` for known `questions`."""
        if len(set(messages)) < 2:  # noqa: PLR2004
            return cls()
        prefix = _whole_sentences(commonprefix(list(messages)))
        suffix = _common_suffix(messages)
        plain = cls(prefix=prefix, suffix=suffix[suffix.index("\n") :] if "\n" in suffix else "")
        splits = [m.rpartition(q) for m, q in zip(messages, questions, strict=True) if q in m and q != m]
        if len(splits) < _MARKERS_MUST_FIT * len(messages):
            return plain
        before = _common_suffix([split[0] for split in splits])[-_LONGEST_MARKER:]
        after = commonprefix([split[2] for split in splits])[:_LONGEST_MARKER]
        # A marker's far end may be chance, such as the full stop that ends every context.
        for markers in ((before[max(before.rstrip("\n").rfind("\n"), 0) :], after), (before, after)):
            marked = plain.model_copy(update={"markers": markers})
            found = sum(marked.question(m) == q for m, q in zip(messages, questions, strict=True))
            if found >= _MARKERS_MUST_FIT * len(messages):
                return marked
        return plain

    def without(self, is_private: Callable[[str], bool]) -> Self:
        """Less any private text. A marker keeps the words that stand nearest to the question."""
        markers = self.markers
        if markers:
            before, after = (re.findall(r"\s+|\S+", each) for each in markers)
            while is_private("".join(before)):
                del before[0]
            while is_private("".join(after)):
                del after[-1]
            markers = "".join(before), "".join(after)
        prefix, suffix = ("" if is_private(each) else each for each in (self.prefix, self.suffix))
        return type(self)(markers=markers, prefix=prefix, suffix=suffix)

    def question(self, message: str) -> str:
        """The message without the prompt's own text."""
        return (
            self._between(message) or message.removeprefix(self.prefix).removesuffix(self.suffix) or message
        )

    def _between(self, message: str) -> str | None:
        if self.markers is None:
            return None
        before, after = self.markers
        if before not in message:
            return None
        rest = message.rpartition(before)[2] if before else message
        if not after:
            return rest
        return rest.partition(after)[0] if after in rest else None


def text_to_embed(question: str) -> str:
    """A long text cut to its two ends. Where one looks more like the question, little of the other is kept."""
    text = question.strip()
    if len(text) <= _SHORT:
        return text or "?"  # Hosted embedders refuse an empty text.
    head, is_paragraph, _ = text[:_END].partition("\n\n")
    if not is_paragraph:
        head = "".join(head.partition("?")[:2])
    _, ends_apart, tail = text[-_END:].rpartition("\n\n")
    stem = tail.partition("\n(A) ")[0][:-_SHORTEST_QUESTION]
    if not ends_apart and (starts := [stop.end() for stop in re.finditer(r"[.?!]\s+", stem)]):
        tail = tail[starts[-1] :]
    head_claim, tail_claim = ("?" in head, bool(is_paragraph)), ("?" in tail, bool(ends_apart))
    head = head[:_GLIMPSE] if head_claim < tail_claim else head
    tail = tail[-_GLIMPSE:] if tail_claim < head_claim else tail
    return f"{head}\n{tail}"


def _common_suffix(texts: Sequence[str]) -> str:
    return commonprefix([text[::-1] for text in texts])[::-1]


def _whole_sentences(prefix: str) -> str:
    ends = [match.end() for match in re.finditer(r"[.:?!]\s|\n", prefix)]
    return prefix[: ends[-1]] if ends else ""
