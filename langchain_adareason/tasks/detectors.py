"""Finding keys, addresses and personal numbers in a text, by their shape or by the words before them."""

import ipaddress
import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Literal, NamedTuple

import phonenumbers
from stdnum import iban, luhn

from langchain_adareason.tasks.headings import headings

Kind = Literal["key", "password", "email", "ip", "iban", "card", "phone", "account"]


class Found(NamedTuple):
    """The kind of a private value, and its span in the text."""

    kind: Kind
    start: int
    end: int


DATA_URL = re.compile(r"(data:[\w/+.;=-]{0,100};base64,[\w+/=-]*)")
DATE_OR_AMOUNT = re.compile(
    r"(?:(?:19|20)\d\d([-./])[01]?\d\1[0-3]?\d|[0-3]?\d([-./])[0-3]?\d\2(?:19|20)\d\d)(?!\d)"
    r"|(?:\d+\.\d+|(?:19|20)\d\d ?- ?(?:19|20)\d\d)$"
)

_BLANKED = re.compile(rf"{DATA_URL.pattern}|\\[nrt]")
_KEY = re.compile(
    r"(?<![\w-])(?:(?:sk|xai|glpat|xox[a-z]|xapp|pypi|pplx|tvly)-|(?:[spr]k|gsk|gh[opusr]|github_pat|hf|lsv2"
    r"|npm|whsec|shpat)_|AIza|ya29\.|SG\.[\w-]{16,}\.|eyJ[\w-]{8,}\.[\w-]{2,}\.)"
    r"(?=[a-z_-]*[A-Z\d]|(?:[a-z]{1,4}[_-])?[a-z]{16})[\w-]{12,}"
    r"|\bA[KS]IA[A-Z\d]{16}\b"
)
_RANDOM = re.compile(r"(?<![a-zA-Z\d+])[a-zA-Z\d]{32,128}(?![a-zA-Z\d+])")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!-))+)")
_PASSWORD = r"pass(?:word|wd|wort|phrase|code)|pwd"  # noqa: S105
_MIXED = r"(?=[^\s\"']{0,64}\d)(?=[^\s\"']{0,64}[a-z])"
_TOKEN = r"([\w.~+/=-]{7,}[\w=])"  # noqa: S105
_NAMED = [
    re.compile(each, re.IGNORECASE)
    for each in (
        r"://[^\s:/@]{0,64}:([^\s/]{3,128})@",
        r"(?:\bbearer|authorization\W{1,4}(?:basic|token)) +(?![a-z]{1,19}\b)" + _TOKEN,
        rf'(?:{_PASSWORD})": ?"([^"\n]{{4,128}})(?="|$)',
        rf"(?:{_PASSWORD})[\"']? ?[:=] ?[\"']?([^\s\"'&;]{{4,128}})(?<![.?])(?=[\"'&;\n]|$)",
        rf"(?:{_PASSWORD})(?: is| was| to)?[\"'`:= ]{{1,5}}{_MIXED}([^\s\"'`]{{5,128}}[^\s\"'`.,;?)])",
        rf"(?:(?:api|access|secret|private)[ _-]?key|secret|token)(?: is)?[\"'`:= ]{{1,5}}{_MIXED}{_TOKEN}",
        rf"\bkey(?: is)?[\"'`:= ]{{1,5}}{_MIXED}([\w+/=-]{{20,}})",
        r"(?:iban|account)(?:[ _]?(?:number|no|id))?(?: is)?[\"'#:=. ]{1,5}(?=\w{8})([a-z_]*\d+[a-z]+\d[a-z\d]*)",
    )
]
_IBAN = re.compile(r"(?i)\b(?=([a-z]{2}\d\d(?:[ -]?[a-z\d]){11,30}))")
_CARD = re.compile(
    r"(?<![\w+-])(?<!\d\.)(?=[3-6]|2[2-7])"
    r"(?=(\d{4}([ -]?)\d{4}\2\d{4}\2\d{4}|3\d{3}[ -]?\d{6}[ -]?\d{4,5})(?!\w|\.\d))"
)
_INTERNATIONAL = re.compile(r"(?<![\w+])(?:\+|00(?=[1-9]\d{0,2} ))[1-9](?:[ .()-]{0,2}\d){7,18}")
_SHAPED = re.compile(
    r"(?<![\w+-])(?<!\d\.)(?:(?P<account>\d{3}-\d\d-\d{4})"
    r"|(?:1[ .-]?)?\(\d{3}\)[ -]?\d{3}[ .-]?\d{4}|(?:1[ .-])?[2-9]\d\d([ .-])\d{3}[ .-]\d{4}"
    r"|0[1-9](?:[ .-]\d\d){4}|\(?0[1-9]\d{0,3}\)?[ /-]\d{3,4}(?:[ -]?\d{3,4}| \d\d \d\d))(?!\w|[.-]\d)"
)
_NUMBER = re.compile(r"(?<!\d)\(?\d+(?:(?:\) ?|[ .-])\d+(?![\d/:]|,\d{3})){0,7}")
_BETWEEN = (
    r"(?:[\s\"'\[:=#.,?*_()+-]|(?:numbers?|nummer|num|no|nr|id|code|is|was|are|it|s|my|me|us|at|on|to|the|new|back"
    r"|now|ist|lautet|est|es)(?![a-z])){0,16}(?-i:[A-Z]{1,5}[_-]?|[a-z]{1,5}[_-])?$"
)
_CUE = re.compile(
    r"(?<![a-z])(?:(?P<phone>(?:tele|cell)?phones?|tel|tel.fono|t.l.phone|telefon|mobile|cell|fax|whatsapp|sms"
    r"|call|dial|(?:text|reach|ring|contact) (?:me|us)|my number)|(?P<card>card|visa|mastercard|amex)"
    r"|(?P<account>accounts?|acct?|a/c|iban|routing|sort code|ssn|social security|konto|cuenta|compte)"
    r"|order|invoice|tracking|sku|part|product|item|model|serial|isbn|ticket|ref|reference|booking|version)"
    + _BETWEEN,
    re.IGNORECASE,
)
_AMOUNT = re.compile(
    r"(?i)\b(?:balance|amount|total|sum|price|cost|limit|fee|debt|interest|deposit|payment|revenue|funds|money)s?\b"
)
# Whose or which it is, as in "account number for the buyer:".
_WHOSE = re.compile(
    r"(?i)(?: (?:for|with|at|of|on|in|from|under|belonging to)(?: [a-z][\w.'&-]*){1,5}?| \([a-z ]+\)| is as follows)"
    r"(?: is| was|\**:)[\s:*#\"'`]{1,6}$"
)
_UNIT = re.compile(r"(?i) ?(?:[$%]|(?:dollars?|euros?|pounds?|yen|rupees?|usd|eur|gbp|inr|jpy|points)\b)")
_AND = re.compile(r",? (?:(?:and|or|to|into|not) )?")
_IN_A_SUM = re.compile(r"(?:\d ?[*+=]|[$*]|\d [x/-]) ?$")
_DIGITS = {"phone": range(7, 16), "card": range(12, 20), "account": range(6, 35)}
_SHORTEST_PHONE = 9
_SHORTEST_UNNAMED = 8
_HEADING_WORDS = 5
_LONGEST_EMAIL = 320
_FIRST_UNSPACED_LETTER = "\u0590"


def find(text: str) -> list[Found]:
    """The private values in the order in which they stand. Of two that overlap, the surer kind counts."""
    unescaped = as_ascii(text.replace("\\n", "\n ").replace("\\t", "\t ").replace('\\"', '" '))
    named = headings(unescaped, _tells) if re.search(r"\d{3}", unescaped) else {}
    text = as_ascii(text)
    taken, found = bytearray(len(text)), []
    for detect in (_keys, _emails, _ips, partial(_numbers, named=named)):
        for each in detect(text):
            if not any(taken[each.start : each.end]):
                taken[each.start : each.end] = b"\1" * (each.end - each.start)
                found.append(each)
    return sorted(found, key=lambda each: each.start)


def as_ascii(text: str) -> str:
    """A text of the same length that patterns can read, with escapes and `data:` URLs blanked."""
    text = _BLANKED.sub(lambda found: " " * len(found[0]), text)
    return text if text.isascii() else text.translate({ord(each): _ascii(each) for each in set(text)})


def international(number: str) -> phonenumbers.PhoneNumber | None:
    """The phone number, where it is written with a country's code."""
    try:
        parsed = phonenumbers.parse(re.sub(r"^00", "+", number))
    except phonenumbers.NumberParseException:
        return None
    reason = phonenumbers.is_possible_number_with_reason(parsed)
    return parsed if reason == phonenumbers.ValidationResult.IS_POSSIBLE else None


def _ascii(character: str) -> str:
    if (base := unicodedata.normalize("NFKD", character)[0]).isascii():
        return base
    if character.isdecimal():
        return str(int(character))
    if character.isalpha():
        return "x" if character < _FIRST_UNSPACED_LETTER else " "
    return {"Pd": "-", "Sc": "$", "Sm": "*"}.get(unicodedata.category(character), " ")


def _keys(text: str) -> Iterator[Found]:
    for block in _PRIVATE_KEY.finditer(text):
        for line in re.compile(r"[\w+/=]{16,}|[\w+/]+=+").finditer(text, *block.span(1)):
            yield Found("password", *line.span())
    yield from (Found("key", *each.span()) for each in _KEY.finditer(text))
    for pattern in _NAMED:
        yield from (Found("password", *each.span(1)) for each in pattern.finditer(text))
    for each in _RANDOM.finditer(text):
        if re.search(r"(?:\d\D+){3}", each[0]) and each[0] not in {each[0].lower(), each[0].upper()}:
            yield Found("password", *each.span())


def _emails(text: str) -> Iterator[Found]:
    text = text.replace("%40", "xx@")
    if "@" not in text:
        return
    from langchain.agents.middleware.pii import detect_email

    # Word by word, since the detector's time grows with the square of a word's length.
    for word in re.finditer(r"[\w.%+@-]+", text):
        if "@" in word[0] and len(word[0]) <= _LONGEST_EMAIL and not re.search(r"@\dx\.\w+$", word[0]):
            for each in detect_email(word[0]):
                yield Found("email", word.start() + each["start"], word.start() + each["end"])


def _ips(text: str) -> Iterator[Found]:
    for word in re.finditer(r"(?<![\w.])(?:\d+(?:\.\d+){3}(?!\.?\w)|[\da-fA-F]{4}:[\da-fA-F:]{2,34})", text):
        try:
            address = ipaddress.ip_address(word[0])
        except ValueError:
            continue
        is_nobodys = address.is_loopback or address.is_unspecified or word[0].startswith("255.")
        if not (is_nobodys or _is_ordinary(text, word.start())):
            yield Found("ip", *word.span())


def _numbers(text: str, named: Mapping[int, str]) -> Iterator[Found]:
    for each in _IBAN.finditer(text):
        for start in _beginnings(each[1]):
            if iban.is_valid(start, check_country=False):
                yield Found("iban", each.start(), each.start() + len(start))
    for each in _INTERNATIONAL.finditer(text):
        possible = {start: number for start in _beginnings(each[0]) if (number := international(start))}
        best = max(possible, key=lambda start: phonenumbers.is_valid_number(possible[start]), default="")
        if _count(best) >= _SHORTEST_PHONE and not DATE_OR_AMOUNT.match(best[1:]):
            yield Found("phone", each.start(), each.start() + len(best))
    for each in _CARD.finditer(text):
        if luhn.is_valid(re.sub(r"\D", "", each[1])) and not _is_ordinary(text, each.start()):
            yield Found("card", *each.span(1))
    shaped = [
        Found("account" if each["account"] else "phone", *each.span())
        for each in _SHAPED.finditer(text)
        if _count(each[0]) >= _SHORTEST_PHONE and not _is_ordinary(text, each.start())
    ]
    cued = list(_cued(text, named))
    # A part of an account number may look like a phone number.
    yield from (each for each in cued if each.kind != "phone")
    yield from shaped + cued


def _cued(text: str, named: Mapping[int, str]) -> Iterator[Found]:
    cue, end = None, 0
    for each in _NUMBER.finditer(text):
        if _count(each[0]) < _DIGITS["account"].start or DATE_OR_AMOUNT.match(each[0]):
            continue
        if heading := named.get(each.start() + each[0].startswith("(")):
            cue = _CUE.search(heading)
        elif not (cue and _AND.fullmatch(text, end, each.start())):
            cue = _cue(text, each.start()) or _distant_cue(each)
        end = each.end()
        for kind in ("phone", "card", "account"):
            if cue and cue[kind]:
                # A long number is whole, and what follows it after a space is another.
                whole = re.sub(r"^(\d{8,}) .*", r"\1", each[0])
                fitting = (start for start in _beginnings(whole) if _count(start) in _DIGITS[kind])
                if number := next(fitting, ""):
                    yield Found(kind, each.start(), each.start() + len(number))


def _cue(text: str, start: int) -> re.Match[str] | None:
    return _CUE.search(text, max(0, start - 48), start)


def _distant_cue(number: re.Match[str]) -> re.Match[str] | None:
    before = number.string[max(0, number.start() - 120) : number.start()]
    whose = _WHOSE.search(before)
    while whose and not _cue(before, whose.start()):
        whose = _WHOSE.search(before, whose.start() + 1)
    if not whose or _AMOUNT.search(whose[0]) or _UNIT.match(number.string, number.end()):
        return None
    clause = re.split(r"[.,;!?\n]| and ", before[: whose.start()])[-1]
    # Without the word "number", "the balance of my account with them is" may lead to an amount.
    is_named = re.search(r"(?i)(?:\b(?:number|no|id)|#)$", clause)
    is_likely = _count(number[0]) >= _SHORTEST_UNNAMED and not _AMOUNT.search(clause)
    return _cue(before, whose.start()) if is_named or is_likely else None


def _tells(heading: str) -> bool:
    """Whether a heading says what its numbers are. The start of a sentence is none."""
    is_short = heading.count(" ") < _HEADING_WORDS and not heading.endswith(" is")
    return is_short and bool(_CUE.search(heading) or _AMOUNT.search(heading))


def _is_ordinary(text: str, start: int) -> bool:
    """Whether what stands before a number makes it an order's, a product's or part of a sum."""
    if cue := _cue(text, start):
        return cue.lastgroup is None
    before = text[max(0, start - 4) : start]
    return bool(_IN_A_SUM.search(before)) and not re.search(r"(?:^|[^\d ]|\n) ?\* ?$", before)


def _beginnings(text: str) -> list[str]:
    """Return the prefixes that end at the end of a word, longest first."""
    return [text[: word.end()] for word in re.finditer(r"\w+", text)][::-1]


def _count(text: str) -> int:
    return sum(map(str.isdigit, text))
