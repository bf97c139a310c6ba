"""The places in a reply where an answer can stand.

Only the searches for markers scan a whole reply. All else works on passages of bounded length,
which keeps reading linear.
"""

import re
import unicodedata
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Self, TypeVar

import regex

T = TypeVar("T")

_PASSAGE_CHARS = 1000
_MAX_STATEMENTS = 8
_COURTESY_CHARS = 200

_THINK_TAG = re.compile(r"<(/?)think(?:ing)?>", re.IGNORECASE)
_MARKER = re.compile(
    r"(?P<final>(?P<boxed>\\boxed ?\{)|<answer>|(?<!wrong )(?<!incorrect )\banswer[*_\"']{0,3} ?[:=\uff1a]"
    r"|####(?= ?-?\$?\d[\d,./]{0,40}(?<!\.)%? ?\r?$)|^[#* ]{0,8}(?:final )?answer\*{0,2}(?=\r?$))"
    r"|(?:(?:^|(?<!if )\b(?:the|my|our|final|so|thus) )answer"
    r"|\b(?:correct|best|right|likely|appropriate|accurate) (?:answer|option|choice))"
    r"(?: to [^.:\n]{1,80}?)?(?:(?<!answer):| (?:is|would be|should be|must be)\b:?)"
    r"|^[#* ]{0,8}(?:label|category|class|classification|sentiment|verdict)\*{0,2}:",
    re.IGNORECASE | re.MULTILINE,
)
_PLACEHOLDER = re.compile(
    r"(?<!\\text)[<\[{](?:(?:your|the|insert)\b[^<>\[\]{}\n]{0,40}|answer)[>\]}]", re.IGNORECASE
)
_FRACTION = re.compile(r"(\d?)\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}")
_MARKUP = re.compile(
    r"\\(?:text\w*|math\w+|boxed|left|right)\b|\\[()\[\]!,;]|\\(?=[%$ ])|</?(?:b|i|em|strong|answer)>"
    r"|```\w*\n|\*\*|(?<!\w)[*_]+(?=\w)|(?<=[\w.])[*_]+(?!\w)|[`{}]|^#+ ",
    re.MULTILINE,
)
# A stop after an initial or a title ("B.", "St.") ends no sentence.
_SENTENCE_END = regex.compile(
    r"(?<!\b[A-Z]\.)(?<!\b[DJMS][rst]\.)(?<!Mrs\.)(?<=[.!?])\s+|\s*\n\s*"
    r"|(?<=[\p{Sentence_Terminal}--\p{ASCII}])(?![\p{Pe}\p{Pf}\p{Sentence_Terminal}\x22'*])\s*",
    regex.V1,
)
_FINISHED = regex.compile(r"(?:[\p{Sentence_Terminal}--[?\u061f]])[\p{Pe}\p{Quotation_Mark}]*$", regex.V1)
_SUPERSCRIPT = re.compile("(?<=\\d)\u207b?[\u2070¹²³\u2074-\u2079]+|[²³]")
_SCIENTIFIC = re.compile(
    r"(?<![\w.^])(\d+(?:\.\d+)?) ?(?:\\cdot|\\times|[x*·\u00d7\u22c5]) ?10\^(\()?([-+]?\d{1,3})(?(2)\))(?![\w^]|\.\d)"
)
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*|__([^_\n]+)__|\\(?:mathbf|textbf)\{([^{}]+)\}")
_GOES_ON = re.compile(
    r"(?:^|[.!?\n] ?)(?:but|however|wait|actually|then|next|now|finally|so|therefore|thus)\b|\b(?:wrong|incorrect)\b",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    r"(?:(?<=[.!?] )|(?<=\n))[*_(]*(?:(?:i )?hope (?:th|it|you)|(?:please |just |do )?(?:let me know|feel free)"
    r"|(?:would|do|if) you (?:like|want|need|have|would)|if you'd|is there any|(?:i'm |i am )?(?:happy|glad) to"
    r"|(?:please )?do(?:n't| not) hesitate|thanks? (?:you )?for|good luck|does (?:that|this) (?:help|make))",
    re.IGNORECASE,
)
_THEREFORE = re.compile(r"(?:so|therefore|thus|hence|in total|overall|altogether)\b", re.IGNORECASE)
_GAP = r"(?:[ $]|\\q?quad|\\[(), ]){0,8}+"
_NEXT_BOX = re.compile(
    rf"\}}{_GAP}(?:,|,? ?(?:and|or)|\\text\{{ ?(?:and|or) ?\}}){_GAP}(?:\w{{1,3}} ?= ?)?\\boxed\{{"
)
_DISPLAYED = re.compile(r"\$\$(.*?)\$\$|(?<!\\)\\[\[(](.*?)\\[\])]", re.DOTALL)
_GROUPED = re.compile(r"(?<=\d)(?:[\u00a0\u2009\u202f]|,\\! ?)(?=\d{3}(?!\d))")
_REASON = re.compile(r"\s(?:because|since|rather than|instead of)\s|,\s(?:as|which|not)\s", re.IGNORECASE)


def without_thinking(text: str) -> str:
    """Drop `<think>` blocks. Nothing is left of a reply that ends inside one."""
    kept: list[str] = []
    start, thinking = 0, False
    for tag in _THINK_TAG.finditer(text):
        closes = bool(tag[1])
        if not thinking and closes:  # some chat templates put the opening tag in the prompt
            kept.clear()
        elif not thinking:
            kept.append(text[start : tag.start()])
        start, thinking = tag.end(), not closes
    return "" if thinking else "".join([*kept, text[start:]]).strip()


def plain(text: str) -> str:
    """Drop Markdown and LaTeX decoration from a passage."""
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)
    text = re.sub(r"(?<=\d)\*\*(?=-?\d)", "^", _SUPERSCRIPT.sub(r"^\g<0>", _GROUPED.sub(",", text)))
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2044", "/")
    text = re.sub(r"(?<![\w)] )(?<![\w)])\u2013(?=\$?\d)|(?<=[a-z] )\u2013(?=\$?\d)", "-", text)
    text = _FRACTION.sub(lambda match: f"{match[1]} {match[2]}/{match[3]}".lstrip(), text)
    return _SCIENTIFIC.sub(r"\1e\3", _MARKUP.sub("", text)).strip()


def sentences(text: str) -> list[str]:
    """Split a passage at the ends of sentences and of lines."""
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence]


def claim(text: str) -> str:
    """The first sentence of a passage, without the reason that it gives."""
    first = next(iter(sentences(text)), "")
    return _REASON.split(first, maxsplit=1)[0]


def only(found: Collection[T]) -> T | None:
    """The one answer found. Several are a hedge, which is no answer."""
    return next(iter(found)) if len(found) == 1 else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    """The passages of a reply that may hold its answer, as plain text."""

    statements: list[str]
    """What follows each marker such as "the answer is", from the end back to the last "Answer:"."""
    head: list[str]
    """The first lines."""
    tail: list[str]
    """The last lines, without a closing courtesy."""
    raw: str
    """The last statement or else the last sentence, with its markup. Mathematics is between dollar signs."""
    stressed: str
    remark: str
    """What stands last in bold, where only a closing remark follows its sentence, and that remark."""

    @classmethod
    def parse(cls, text: str) -> Self:
        text = _NEXT_BOX.sub(", ", _PLACEHOLDER.sub("", without_thinking(text))).strip()
        statements = []
        for marker in reversed(deque(_MARKER.finditer(text), maxlen=_MAX_STATEMENTS)):
            if statement := _statement(marker):
                statements.append(statement)
                if marker["final"]:
                    break
        if courtesy := _COURTESY.search(text, max(len(text) - _COURTESY_CHARS, text.rfind("\n"), 0)):
            text = text[: courtesy.start()].rstrip("-\n ")
        ending = _inline(text[-_PASSAGE_CHARS:])
        stressed, remark = ("", "") if statements else _stressed(ending)
        return cls(
            stressed=stressed,
            remark=remark,
            statements=[plain(re.sub(r"^\$([^$]*)\$(?=\.?$)", r"\1", each)) for each in statements],
            head=_lines(text[:_PASSAGE_CHARS]),
            tail=_lines(text[-_PASSAGE_CHARS:]),
            raw=next(iter(statements or sentences(ending)[-1:]), ""),
        )

    def stated(self, find: Callable[[str], set[T]]) -> set[T]:
        """The answers in the last statement that has any."""
        return next(filter(None, map(find, self.statements)), set())

    @property
    def conclusion(self) -> str:
        """The last sentence, unless the reply states its answer elsewhere or seems to be cut off."""
        if self.statements or not self.tail:
            return ""
        *earlier, last = sentences(self.tail[-1])
        finished = _FINISHED.search(last)
        stands_alone = not earlier and (len(self.tail) == 1 or re.fullmatch(r"\W*\w+\W*", last))
        return last if finished or stands_alone else ""

    @property
    def inference(self) -> str:
        """The last sentence of a finished reply that opens with "so" or "therefore", among its last three."""
        last = sentences("\n".join(self.tail))[-3:] if self.conclusion else []
        return next(filter(_THEREFORE.match, reversed(last)), "")


def _lines(passage: str) -> list[str]:
    return [line.strip() for line in plain(passage).splitlines() if line.strip()]


def _stressed(ending: str) -> tuple[str, str]:
    *_, bold = None, *_BOLD.finditer(ending)
    if bold is None:
        return "", ""
    stressed = plain(next(filter(None, bold.groups())))
    before = _SENTENCE_END.split(ending[: bold.start()])[-1]
    rest, *later = _SENTENCE_END.split(stressed[-1:] + ending[bold.end() :])
    remark = plain("\n".join(later))
    is_heading = ":" in rest[:2] or re.match(r"(?:step|part|case) \d|\d+\. \w", stressed, re.IGNORECASE)
    is_item = re.fullmatch(r"\s*[-*#]+ ", before)
    is_doubted = re.search(r"\b(?:not|or|if)\b|n't|\?", f"{before[-30:]} {rest[:30]}", re.IGNORECASE)
    # A remark that ends in a word was cut off.
    is_closing = re.search(r"[^\w,:]$", remark) and not _GOES_ON.search(remark)
    return (stressed, remark) if is_closing and not (is_heading or is_item or is_doubted) else ("", "")


def _inline(passage: str) -> str:
    return _DISPLAYED.sub(lambda match: f"${' '.join((match[1] or match[2] or '').split())}$", passage)


def _statement(marker: re.Match[str]) -> str:
    passage = marker.string[marker.end() : marker.end() + _PASSAGE_CHARS]
    if marker["boxed"]:
        content = " ".join(passage[: closing_brace(passage) or 0].replace("\\$", "").replace("$", "").split())
        return f"${content}$" if content else ""
    lines = _inline(passage.partition("</answer>")[0].lstrip("*: ")).splitlines()
    statement = next((line.strip() for line in lines if re.sub(r"```\w*|[\s*#_]", "", line)), "")
    return statement if statement.strip("\"'.*` ") else ""


def closing_brace(passage: str) -> int | None:
    """Find the brace that closes one which was opened just before the passage."""
    depth = 1
    for brace in re.finditer(r"[{}]", passage):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    return None
