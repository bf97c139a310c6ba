"""Making up a value of the same shape for each private one, and writing it wherever that one stands."""

import ipaddress
import random
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import accumulate, cycle
from string import ascii_lowercase

import phonenumbers
from stdnum import iban, luhn

from langchain_adareason.tasks.detectors import DATE_OR_AMOUNT, Kind, as_ascii, international

_TRIES = 2000
_TAIL = 4
_SHORTEST_GROUPED = 6
_SHORTEST_LOCAL_PHONE = 7
_CHECKSUMS: dict[Kind, Callable[[str], bool]] = {"card": luhn.is_valid, "iban": iban.is_valid}
_WORD = re.compile(r"[a-zA-Z]+|\d+")
_START = re.compile(r"(?<![a-zA-Z\d])\S|(?<=%\d[\dA-F])\w")
_BEFORE_A_QUANTITY = re.compile(r"(?:\d[.,:/]|(?<!\d{4})\d-|\$ ?)$")
_AFTER_A_QUANTITY = re.compile(r"[.,:/-]\d")
_BEFORE_A_TAIL = re.compile(r"(?i)(?:\bend\w*(?: in| with)?|four|digits(?: are)?|last ?4|[*x.]{2})\W{0,4}$")

Change = tuple[int, int, str]


def identity(kind: Kind, value: str) -> str:
    """What all ways of writing one value have in common."""
    if kind in {"key", "password", "email", "ip"}:
        return value.lower().replace("%40", "@") if kind == "email" else value.lower()
    value = as_ascii(value)
    if kind == "phone" and (number := international(value)):
        return str(number.national_number)
    compact = "".join(_WORD.findall(value)).lower()
    return re.sub(r"^1(?=[2-9]\d{9}$)" if kind == "phone" else "^$", "", compact).lstrip("0") or compact


class StandIns:
    """The stand-ins of one example. `kept` holds what stays, and `rest` its texts without the values."""

    def __init__(
        self, values: Mapping[str, tuple[Kind, str]], kept: Collection[str], rest: Collection[str], seed: str
    ) -> None:
        self._random = random.Random(seed)
        self._kept = kept
        self._alone = {text.strip(" .\n").lower() for text in rest}
        self._prose = set(re.findall(r"\w+", " ".join(rest).lower()))
        self._taken = set(values)
        self._words: dict[str, str] = {}
        self._numbers: dict[str, str] = {}
        self._parts: dict[str, str] = {}
        """These are too short to be told from other text, unless they are all of it."""
        self._phones = {value for value, (kind, _) in values.items() if kind == "phone"}
        # Longest first, so that an account number inside an IBAN stays inside it.
        for value in sorted(values, key=len, reverse=True):
            kind, written = values[value]
            if value in kept:
                self._words[written.lower()] = written.lower()
            elif kind == "email":
                self._add_email(value)
            elif kind == "ip":
                self._add_word(value, self._ip)
            elif kind in {"key", "password"}:
                self._add_word(value, self._key if kind == "key" else self._scrambled)
            elif value not in self._numbers:
                self._add_number(kind, value, as_ascii(written))
        self._word_lengths = sorted({len(each) for each in self._words}, reverse=True)
        self._number_lengths = sorted({len(each) for each in self._numbers}, reverse=True)

    def put_in(self, text: str) -> str:
        """`text`, with each stand-in written as its value was."""
        if (bare := text.strip()).lower() in self._parts:
            return text.replace(bare, _cased(self._parts[bare.lower()], bare))
        plain, pieces, done = as_ascii(text), [], 0
        changes = [*self._changed_words(text, plain), *self._changed_numbers(text, plain)]
        for start, end, new in sorted(changes, key=lambda change: (change[0], -change[1])):
            if start >= done:
                pieces += [text[done:start], new]
                done = end
        return "".join([*pieces, text[done:]])

    def _changed_words(self, text: str, plain: str) -> Iterator[Change]:
        for start in (each.start() for each in _START.finditer(plain)) if self._words else ():
            for end in (start + length for length in self._word_lengths if start + length <= len(text)):
                new = self._words.get(text[start:end].lower())
                if new and not plain[end : end + 1].isalnum() and not plain.startswith("://", end):
                    yield start, end, _cased(new, text[start:end])
                    break

    def _changed_numbers(self, text: str, plain: str) -> Iterator[Change]:
        words = list(_WORD.finditer(plain)) if self._numbers else []
        places = [place for word in words for place in range(*word.span())]
        compact = "".join(word[0] for word in words).lower()
        for last in accumulate(len(word[0]) for word in words):
            for length in (each for each in self._number_lengths if each <= last):
                old, start, end = compact[last - length : last], places[last - length], places[last - 1] + 1
                if old in self._numbers and self._is_meant(old, plain, start, end):
                    new = iter(self._numbers[old])
                    written = zip(text[start:end], plain[start:end], strict=True)
                    yield start, end, "".join(_like(next(new), a) if b.isalnum() else a for a, b in written)
                    break

    def _is_meant(self, number: str, text: str, start: int, end: int) -> bool:
        """Whether these characters are the number, and not a date, a price or the end of a longer one."""
        before, written = text[max(0, start - 24) : start], text[start:end]
        leading = before[len(before.rstrip("0123456789")) :].lstrip("0")
        if leading and not (number in self._phones and len(leading) < _TAIL):
            return False
        if len(number) >= _SHORTEST_GROUPED:
            return not DATE_OR_AMOUNT.match(written) and not re.search(r"[^\w ./()-]|\W{4}", written)
        if written != number or before[-1:].isdigit():
            return False
        is_quantity = _BEFORE_A_QUANTITY.search(before) or _AFTER_A_QUANTITY.match(text, end)
        is_year = re.fullmatch(r"(?:19|20)\d\d", number) and text.strip(" .\n") != number
        return bool(_BEFORE_A_TAIL.search(before)) or not (is_quantity or is_year)

    def _new(self, draw: Callable[[], str], is_valid: Callable[[str], bool] = bool) -> str:
        for _ in range(_TRIES):
            if (new := draw()) not in self._taken and is_valid(new):
                break
        self._taken.add(new)
        return new

    def _add_word(self, value: str, draw: Callable[[str], str]) -> None:
        if value not in self._words:
            self._words[value] = self._new(lambda: draw(value))

    def _add_email(self, address: str) -> None:
        local, _, domain = address.rpartition("@")
        if domain not in self._kept:
            self._add_word(domain, self._domain)
        # In "bill@...: my bill is wrong", the word is there anyway, and the sentence needs it.
        is_a_word = local.isalpha() and local in self._prose and local not in self._alone
        if local not in self._kept and not is_a_word and local not in self._parts:
            self._parts[local] = self._new(lambda: self._name(local))
            if len(local) >= _TAIL:
                self._words[local] = self._parts[local]
        for at in ("@", "%40"):
            self._words[local + at + domain] = (
                self._parts.get(local, local) + at + self._words.get(domain, domain)
            )

    def _add_number(self, kind: Kind, number: str, written: str) -> None:
        tail = number[-_TAIL:]
        # Two cards that end alike still do, or "the one that ends in" would lose its meaning.
        end = tail if tail in self._kept else self._numbers.get(tail, "")
        head = {"card": 2, "phone": 2, "iban": 8}.get(kind, 0)
        parsed = international(written)
        is_american = kind == "phone" and (
            parsed.country_code == 1 if parsed else re.fullmatch(r"[2-9]\d{9}", number) and written[0] != "0"
        )

        def draw() -> str:
            new = number[:head] + re.sub(r"\d", lambda _: self._digit(), number[head:])
            if is_american:  # 555-0100 to 555-0199 are set aside for fiction.
                new = f"{self._random.randrange(200, 1000)}55501{self._random.randrange(100):02}"
            new = new[: len(new) - len(end)] + end
            return new[:2] + iban.calc_check_digits(new) + new[4:] if kind == "iban" else new

        def is_valid(new: str) -> bool:
            if is_american:
                return new[:3] != number[:3] and phonenumbers.is_valid_number(phonenumbers.parse(new, "US"))
            check = _CHECKSUMS.get(kind, bool)
            return check(new) or not check(number)

        new = self._new(draw, lambda new: (bool(end) or new[-_TAIL:] != tail) and is_valid(new))
        shortest = _SHORTEST_LOCAL_PHONE if kind == "phone" else _SHORTEST_GROUPED
        for length in {_TAIL, *range(shortest, len(number)), len(number)}:
            self._numbers.setdefault(number[-length:], new[-length:])
        if is_american and number[:3] not in self._kept:
            self._parts.setdefault(number[:3], new[:3])

    def _digit(self) -> str:
        """Draw a digit other than zero, which a JSON number would lose from its front."""
        return self._random.choice("123456789")

    def _scrambled(self, value: str) -> str:
        letters = "abcdef" if re.fullmatch(r"[\da-f:-]*\d[\da-f:-]*", value) else ascii_lowercase
        return "".join(
            self._digit() if each.isdigit() else self._random.choice(letters) if each.isalpha() else each
            for each in value
        )

    def _key(self, key: str) -> str:
        """Keep enough of the prefix to tell the key's kind, and too little to alarm a secret scanner."""
        return key[:3] + self._scrambled(key[3:])

    def _name(self, name: str) -> str:
        sounds = cycle(["bdfgklmnprstvz", "aeiou"])
        return re.sub(r"[^\W\d_]", lambda _: self._random.choice(next(sounds)), self._scrambled(name))

    def _domain(self, domain: str) -> str:
        """Nobody can register a name under these endings."""
        ending = ".example" if len(domain) >= len("name.example") else ".test"
        return self._name("x" * max(2, len(domain) - len(ending))) + ending

    def _ip(self, address: str) -> str:
        """Draw an address from a range that is never routed."""
        if ":" in address:
            return "2001:db8" + self._scrambled(re.sub(r"^\w+(?::\w+)?", "", address))
        ranges = {1: (1, 10), 2: (10, 100), 3: (100, 255)}
        parts = [str(self._random.randrange(*ranges[len(each)])) for each in address.split(".")]
        network = re.match(r"10\b|192\.168|172\.\d+", address)
        is_local = network and ipaddress.ip_address(address).is_private
        head = network[0].split(".") if network and is_local else [str(self._random.randrange(240, 255))]
        return ".".join(head + parts[len(head) :])


def _like(new: str, old: str) -> str:
    return new.upper() if old.isupper() else new


def _cased(new: str, old: str) -> str:
    return new.upper() if old.isupper() else "".join(map(_like, new, old.ljust(len(new))))
