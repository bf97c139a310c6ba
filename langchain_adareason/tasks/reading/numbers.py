"""Reading a number."""

import re
from dataclasses import dataclass, field
from decimal import Context, Decimal
from fractions import Fraction
from itertools import pairwise

from langchain_adareason.tasks.reading.reply import Reply, claim, only, plain, sentences
from langchain_adareason.tasks.reading.words import spaced_numbers

_SIGNIFICANT_DIGITS = 12  # enough to tell answers apart, and too few for floating-point noise
_MAX_NUMBER_CHARS = 200
_MAX_QUESTION_CHARS = 2000
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_NAMES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_NAMED = {name: value for value, name in enumerate(_NAMES.split())}

_NUMBER = re.compile(
    r"(?<![\w.^/±])(?<!\d[,:])(?<![a-z)][-+])(?P<minus>(?<![)%])-)?(?:[$€£¥₹] ?)?(?P<inner_minus>-)?"
    r"(?>(?:(?P<whole>\d+) )?(?P<numerator>\d+) ?/ ?(?P<denominator>0*[1-9]\d*)"
    r"|(?P<decimal>(?:(?:\d{1,3}(?:,\d{2})*(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:e[-+]?\d{1,3}(?!\d))?))"
    r"(?![.,:/]\d|\^|(?:st|nd|rd|th|[a-fnx-z])\b"
    r"| ?(?:\\?pi\b|π|\\?sqrt|√|(?:squared|cubed|factorial)\b|(?:times the )?(?:square )?root (?:of|\d)))"
    rf"(?: (?P<scale>{'|'.join(_SCALES)})\b)?(?P<percent> ?(?:%|per ?cent\b))?",
    re.IGNORECASE,
)
_UNIT = re.compile(r"\$?(?: ?(?![ap]\.?m\b)(?:[a-z]+(?:/[a-z]+)?(?:\^\d)?|°[CF]?|[€£]|USD|EUR|GBP))?\.?")
# What stands between two numbers that are alternatives, a range or an unfinished sum.
_UNDECIDED = re.compile(
    r"\W*(?:\w+,? )?or(?: \w+)?\W*|\s*(?:to|and|,|[-+*/x\u00d7\u00f7\u2013]|\\times|\\cdot)\s*"
)
# What stands between a sum in words and its result, as in "the sum of 2 and 3 is 5".
_YIELDS = re.compile(r" (?:is|makes?|gives?) ")
_CIRCUMSTANCE = re.compile(
    r"\b(?:(?:in|after|for|over|on|at|(?<!total )of|per|from|with|than|during)(?: \w+ing)?"
    r"|to \w+|th[eo]se|the|his|her|their|all|each|every) $",
    re.IGNORECASE,
)
_EQUALS = re.compile(r"(?:, which)? (?:equals|is equal to) |, which is (?=\W?\d)|≈")
_ASIDE = re.compile(r"^\(|\b(?:note|remember|if|should|would|could|enough|tip)\b", re.IGNORECASE)
# A clause that sets a result beside something else, unless the question asks for just that.
_COMPARISON = re.compile(
    r"^(?:(?:that|this|it|which)(?:'s|\u2019s| is| was| represents)\b[^,;=]*"
    r"\b(?:than|as (?:much|many)|increase|decrease|(?:up|down) (?:from|by)|compared)"
    r"|(?:for|by|in) (?:comparison|contrast|reference|context),? ?|(?:that|this) assumes|assuming"
    r"|(?:previously|before that|originally),? ?)\b(?:(?! so | and )[^,;=]|,(?=\d))*+(?!=)",
    re.IGNORECASE,
)
_ASKS_TO_COMPARE = re.compile(
    r"\b(?:how (?:many|much) (?:\w+ )?(?:more|less|fewer|times|\w+er than)|by how|how much \w+er"
    r"|(?:what|how|find)\b[^.?]{0,80}\b(?:difference|increase|decrease|change|before|previous|original|at first))",
    re.IGNORECASE,
)
_NEGATED = re.compile(r"(?:\bnot|n't|sqrt|√|root of|±|\\pm|\+/-|or minus)\W*$")


@dataclass(frozen=True, slots=True)
class Number:
    """A number as it was written: "50%" has the value 50."""

    value: Fraction
    percent: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        if self.value.denominator == 1:
            return str(self.value)
        context = Context(prec=_SIGNIFICANT_DIGITS)
        return f"{context.divide(self.value.numerator, self.value.denominator).normalize():f}"

    def matches(self, other: "Number") -> bool:
        """Whether the two are equal, allowing 50% for 0.5, and 0.33 for 1/3."""
        if str(self) == str(other) or _rounds_to(self, other) or _rounds_to(other, self):
            return True
        share, percentage = sorted((self, other), key=lambda number: number.percent)
        return percentage.percent and not share.percent and percentage.value == share.value * 100


def parse_number(text: str) -> Number | None:
    """The value of a text that is one number and at most a unit. An id such as "007" is none."""
    if len(text) > _MAX_NUMBER_CHARS:
        return None
    text = _ungrouped(plain(text))
    match = _NUMBER.match(text)
    if match is None or re.match(r"0\d", text) or not _UNIT.fullmatch(text, match.end()):
        return None
    return _number(match)


def read_number(reply: Reply, question: str = "") -> Number | None:
    """The number that a reply states, opens with on a line of its own, or concludes with."""

    def claimed(passage: str) -> set[Number]:
        return numbers_claimed(passage, question, "\n".join(reply.tail))

    if stated := reply.stated(claimed):
        return only(stated)
    lone_numbers = [parse_number(line) for line in reply.head[:2]]
    if lone_numbers and lone_numbers[0] and not any(lone_numbers[1:]):
        return lone_numbers[0]
    given = set(map(_number, _NUMBER.finditer(question[-_MAX_QUESTION_CHARS:])))
    remarks = [each for each in sentences(reply.remark) if not _ASIDE.search(each)]
    if not _ASKS_TO_COMPARE.search(question[-_MAX_QUESTION_CHARS:]):
        remarks = [_COMPARISON.sub("", each) for each in remarks]
    later = map(claimed, remarks)
    if (stressed := only(claimed(reply.stressed))) and all(each <= given | {stressed} for each in later):
        is_restated = stressed in given and claimed(reply.conclusion)
        if not is_restated:
            return stressed
    last_line = reply.tail[-1] if reply.tail and not reply.statements else ""
    if "=" in last_line and (result := parse_number(last_line.rpartition("=")[2])):
        return result
    is_list_marker = len(reply.tail) > 1 and re.fullmatch(r"\d{1,2}\.", reply.conclusion)
    return None if is_list_marker else only(claimed(reply.conclusion) or claimed(reply.inference))


def numbers_claimed(passage: str, question: str = "", working: str = "") -> set[Number]:
    """The number that a passage gives as its result, or several where it does not decide."""
    text = _ungrouped(claim(_EQUALS.sub(" = ", spaced_numbers(passage))))
    if not re.search(r"\bor\b", text):
        text = re.sub(r"(?<=[\w%] )\([^()]*\)(?! ?[-+*/=])", "", text).rpartition("=")[2]
    matches = [match for match in _NUMBER.finditer(text) if not _NEGATED.search(text[: match.start()][-12:])]
    if not matches:
        name = text.strip(" .\"'").casefold()
        return {Number(Fraction(_NAMED[name]))} if name in _NAMED else set()
    numbers = [_number(match) for match in matches]
    gaps = [text[left.end() : right.start()] for left, right in pairwise(matches)]
    if any(_UNDECIDED.fullmatch(gap) for gap in gaps):
        is_worked_out = _YIELDS.fullmatch(gaps[-1]) and not re.search(r"\bor\b", text)
        return {numbers[-1]} if is_worked_out else set(numbers)
    if not re.search(r"\w", text[: matches[0].start()]):
        return {numbers[0]}
    return {_result(text, matches, question, working)}


def _result(sentence: str, matches: list[re.Match[str]], question: str, working: str) -> Number:
    """Pick a sentence's result from among the circumstances, as in "he has 23 left after 2 days"."""
    if len(matches) > 1:
        given = set(map(_number, _NUMBER.finditer(question[-_MAX_QUESTION_CHARS:])))
        computed = _NUMBER.match(working.rpartition("=")[2].lstrip()) if "=" in working else None
        matches = [m for m in matches if _number(m) not in given] or matches
        matches = [m for m in matches if not _CIRCUMSTANCE.search(sentence[: m.start()][-30:])] or matches
        matches = [m for m in matches if computed and _number(m) == _number(computed)] or matches
    return _number(matches[-1])


def _ungrouped(text: str) -> str:
    """12500 for "12 500" alone. Within a sentence, those may be two numbers."""
    return text.replace(" ", "") if re.fullmatch(r"-?[1-9]\d{0,2}(?: \d{3})+(?:\.\d*)?", text) else text


def _rounds_to(exact: Number, rounded: Number) -> bool:
    recurring = 10**_MAX_NUMBER_CHARS % exact.value.denominator != 0
    places = len(str(rounded).partition(".")[2])
    return recurring and places > 1 and round(exact.value, places) == rounded.value


def _number(match: re.Match[str]) -> Number:
    if match["decimal"]:
        value = Fraction(Decimal(match["decimal"].replace(",", "")))
    else:
        value = int(match["whole"] or 0) + Fraction(int(match["numerator"]), int(match["denominator"]))
    sign = -1 if match["minus"] or match["inner_minus"] else 1
    scale = _SCALES.get((match["scale"] or "").casefold(), 1)
    return Number(sign * value * scale, percent=bool(match["percent"]))
