"""Comparing words, and reading a yes or no, a label or a short text."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from langchain_adareason.tasks.reading.reply import Reply, claim, only, plain, sentences

MAX_SHORT_WORDS = 6
"""The longest answer that has too few wordings to need a model's judgement."""
YES_NO = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}

_MAX_SENTENCE_WORDS = 40
# Without spaces, a word's end cannot be seen, so each character counts as one, with its vowel signs.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc[\p{Line_Break=Complex_Context}&&\p{L}]]"
_MARK = r"[[\p{Mn}\p{Mc}\u200c\u200d]--\p{Variation_Selector}]"
_CHARACTER = rf"{_UNSPACED}{_MARK}*"
_LETTER = rf"(?:[[\p{{L}}\p{{N}}]--{_UNSPACED}]{_MARK}*)"
_TERM = regex.compile(rf"{_CHARACTER}|(?:_|{_LETTER})+", regex.V1)
_WORD = regex.compile(
    rf"(?:(?<!\w)-)?\d+(?:[.,/:]\d+)*{_LETTER}*|{_CHARACTER}|{_LETTER}+[+#]*|(?<=\w)-(?![\w-])"
    r"|(?<=^[a-zA-Z])'+(?!\w)"  # a prime
    # Unicode counts these signs as punctuation, although they change what an answer means.
    r"|[#%&*/@{}\u2030\u2032]|[^\s\p{P}\p{Cf}$\\]",
    regex.V1,
)
_BESIDE_NUMBER = regex.compile(rf"(?<={_CHARACTER})(?=-?\d)", regex.V1)
# What makes a label part of another name. The words that are let pass only end a sentence.
_REST_OF_NAME = regex.compile(rf" \w+\.?|(?!(?:的|です|ครับ|ค่ะ)$)(?:{_CHARACTER})+", regex.V1)
_UNSPACED_ALPHABET = regex.compile(r"[\p{Line_Break=Complex_Context}&&\p{L}]", regex.V1)
_CHARACTERS_A_WORD = 3
_NEGATION = re.compile(
    r"(?:\bnot|n't|\bneither|\bnor|\bnever|不是?|并?非|没有?|ไม่(?:ใช่)?)(?: (?:an?|the|about|be|option))*[ (\"']*$",
    re.IGNORECASE,
)
_VERDICT = re.compile(
    r"(?<![\w-])(?:yes\b|(?:no|true|false)(?= ?(?:$|[^\w\s-]|- )| (?:or|and|it|he|she|they|the|there|i)\b))",
    re.IGNORECASE,
)
_LINK = re.compile(r"\b(?:is|are|was|were|by|in|at|called|named)\b|'s\s|:\s", re.IGNORECASE)
_VERDICT_LINK = re.compile(r"\b(?:is|to be) [\"']?$")
_DOUBT = re.compile(r"\b(?:not|never|no|or|nor)\b|n't|\?", re.IGNORECASE)


class Mention(NamedTuple):
    """A mention is the span in which a passage names one of the options."""

    option: int
    start: int
    end: int


def words(text: str) -> tuple[str, ...]:
    """The words of a text, without case, punctuation or markup."""
    return tuple(word.casefold() for word in _WORD.findall(plain(text)))


def terms(text: str) -> frozenset[str]:
    """The distinct runs of letters, digits and underscores in lower case, to tell how alike two texts are."""
    return frozenset(_TERM.findall(text.casefold()))


def letters_of(text: str) -> str:
    """Its letters and digits alone, in lower case, so that "7pm" is found in "7 p.m."."""
    return re.sub(r"[\W_]", "", text).casefold()


def word_count(text: str) -> float:
    """Estimate how many words a text has, also in a script without spaces."""
    # A word of Thai or Khmer has about twice the characters of a Chinese or Japanese one.
    characters = len(words(text)) - len(_UNSPACED_ALPHABET.findall(text)) / 2
    return max(len(text.split()), characters / _CHARACTERS_A_WORD)


def spaced_numbers(text: str) -> str:
    """Put a space before each number that follows a script without spaces."""
    return _BESIDE_NUMBER.sub(" ", text)


def negated(passage: str, start: int) -> bool:
    """Whether what stands at `start` follows a "not"."""
    return bool(_NEGATION.search(passage[max(0, start - 30) : start]))


def mentions(passage: str, options: tuple[str, ...]) -> Iterator[Mention]:
    """Find the options that a passage names whole. Of two that overlap, the longer one counts."""
    found = list(_WORD.finditer(passage))
    keys = tuple(word[0].casefold() for word in found)
    by_words, lengths = _index(options)
    position = 0
    while position < len(keys):
        fitting = (
            n for n in lengths if position + n <= len(keys) and keys[position : position + n] in by_words
        )
        length = next(fitting, 0)
        if length:
            start, end = found[position].start(), found[position + length - 1].end()
            if not _inside_compound(passage, start, end):
                yield from (Mention(i, start, end) for i in by_words[keys[position : position + length]])
        position += length or 1


def read_yes_no(reply: Reply) -> str | None:
    """The yes or no that a reply states, opens with or concludes with. True is yes, and false is no."""
    opening = next((line for line in reply.head if not line.endswith("?")), "")  # past a repeated question
    return only(
        reply.stated(_verdicts)
        or (_verdicts(opening) if _VERDICT.match(opening.lstrip("\"'(")) else set())
        or _verdicts(reply.conclusion)
        or _verdicts(reply.stressed)
    )


def read_label(reply: Reply, labels: tuple[str, ...]) -> str | None:
    """The label that a reply states, opens with or concludes with."""

    def named(passage: str) -> set[str]:
        if passage in labels:
            return {passage}
        text = claim(passage)
        return {
            labels[mention.option]
            for mention in mentions(text, labels)
            if not negated(text, mention.start)
            # "billing dispute" on its own is the name of another label than "billing"
            and not (mention.start == 0 and _REST_OF_NAME.fullmatch(text[mention.end :]))
        }

    def alone(lines: Sequence[str]) -> set[str]:
        known, _ = _index(labels)
        return {label for line in lines if words(line) in known for label in named(line)}

    opening = sentences(reply.head[0])[0] if reply.head else ""
    lead = re.split(r"[,:(]| - ", opening)[0]
    return only(
        reply.stated(named)
        or alone([*reply.head, *reply.tail, opening])
        or (named(opening) if alone([lead]) else set())
        or named(reply.conclusion)
        or (named(opening) if _is_explained_verdict(reply, opening, labels) else set())
        or alone([reply.stressed])
    )


def _is_explained_verdict(reply: Reply, opening: str, labels: tuple[str, ...]) -> bool:
    """Whether a reply opens as "The review is positive." does, and then names no other label."""
    found = list(mentions(opening, labels))
    return (
        not reply.statements
        and len(found) == 1
        and opening[found[0].end :].strip("\"'") == "."
        and bool(_VERDICT_LINK.search(opening[: found[0].start]))
        and not re.search(r"\b(?:if|whether)\b", opening, re.IGNORECASE)
        and len({each.option for each in mentions("\n".join([*reply.head, *reply.tail]), labels)}) == 1
    )


def text_answer(reply: Reply) -> str | None:
    """The passage that holds a free answer: a statement, a short line at either end, or a sentence."""
    if reply.statements:
        return claim(reply.statements[0])
    if len(reply.head) == 1 and reply.head == reply.tail:
        passage = claim(reply.head[0])
        is_answer = len(passage.split()) <= _MAX_SENTENCE_WORDS and not passage.endswith(":")
        return passage if is_answer else None
    ends = [line for line in (*reply.head[:1], *reply.tail[-1:]) if not line.endswith((":", "!", "?"))]
    short = [line for line in ends if len(line.split()) <= MAX_SHORT_WORDS]
    sentence = claim(reply.inference or "".join(reply.head[:1]))
    is_answer = bool(reply.conclusion and _LINK.search(sentence)) and not sentence.endswith((":", "?"))
    return min(short, key=lambda line: len(line.split()), default=sentence if is_answer else None)


def normal_text(text: str) -> str:
    """A short answer without case, punctuation or a leading article."""
    found = words(text)
    has_article = len(found) > 1 and found[0] in {"a", "an", "the"}
    return " ".join(found[has_article:]) or text.strip()


def asserts(sentence: str, answer: str) -> bool:
    """Whether `answer` is the whole subject or complement of a sentence that neither denies nor hedges."""
    links = list(_LINK.finditer(sentence))
    parts = [sentence[: link.start()] for link in links[:1]] + [sentence[link.end() :] for link in links]
    return not _DOUBT.search(sentence) and normal_text(answer) in map(normal_text, parts)


def _verdicts(passage: str) -> set[str]:
    text = claim(passage)
    found = [match for match in _VERDICT.finditer(text) if not negated(text, match.start())]
    if not found and re.search(r"\bnot true\W*$", text, re.IGNORECASE):
        return {"no"}
    return {YES_NO[word] for match in found if (word := match[0].casefold()) in YES_NO}


def _inside_compound(passage: str, start: int, end: int) -> bool:
    before, after = passage[max(0, start - 2) : start], passage[end : end + 2]
    return bool(re.fullmatch(r"\w[-_']", before) or re.fullmatch(r"[-_]\w", after))


@lru_cache(maxsize=1024)
def _index(options: tuple[str, ...]) -> tuple[dict[tuple[str, ...], list[int]], list[int]]:
    by_words: dict[tuple[str, ...], list[int]] = {}
    for index, option in enumerate(options):
        if key := words(option):
            by_words.setdefault(key, []).append(index)
    return by_words, sorted({len(key) for key in by_words}, reverse=True)
