"""Finding a mathematical expression in a reply. What it is worth is for `rewards/mathematics.py`."""

import re
import unicodedata

from langchain_adareason.tasks.reading.reply import Reply, claim

_MAX_CHARS = 500
_FUNCTIONS = r"sqrt|pi|sin|cos|tan|log|ln|exp"
_NOT_PROSE = re.compile(
    rf"(?:\\(?:text\w*|mathrm|mbox|begin|end) ?|_)\{{[^{{}}]*\}}|\\[a-zA-Z]+|{_FUNCTIONS}"
)
# Digits and hyphens alone are no sign: 2024-02-01 and 555-0142 are not sums.
_SIGN = re.compile(
    r"\\(?![nt]\b|text|boxed)[a-zA-Z{]|[\^√π∞±×÷²³≤≥≠]|\w\*\*\w|\bsqrt|(?<![a-z])pi\b"  # noqa: RUF001
    r"|[\w)|}] ?(?:[<>=]=?|!=) ?[-\w(]"
    r"|^[-(\[{].*,.*[)\]}]$|^[\s()\[\]{}<>]+$|^-[a-z(]|^(?:[a-z]|\d+)!$|^-?\d+[a-z]{1,2}$"
    rf"|\b(?:\d+|[a-z]|{_FUNCTIONS})\(|\) ?[-+*/(]|(?<![A-Za-z])[a-z]{{1,2}}(?: ?[+*/]| - |-\d) ?[\w(]"
    r"|\w ?[-+*/] ?\d+[a-z]{1,2}\b|\d(?: ?[+*/]| - |-)? ?[a-z]\b"
    r"|^[^']*(?:(?<![a-zA-Z])[a-zA-Z]|\))'(?![a-zA-Z])"
)
_PRIMES = re.compile(r"\^\{(?:\\prime ?|')+\}|\^?\\prime|[\u2019\u2032-\u2034]")
_LISTING = re.compile(r"\$,? (?:and|or) \$|(?<=\d) (?:and|or) (?=[a-z] ?=)")
_DELIMITED = re.compile(r"\$([^$]+)\$")


def is_expression(text: str) -> bool:
    """Whether a text is mathematics, in LaTeX or typed plainly, with no prose around it."""
    if len(text) > _MAX_CHARS:
        return False
    is_delimited = bool(re.fullmatch(r"\$.*\d.*\$", text.strip()))
    text = _LISTING.sub(", ", plain_primes(text)).strip().strip("$")
    has_prose = re.search(r"[^\W\d_]{3}", _NOT_PROSE.sub(" ", text))
    return (is_delimited or bool(_SIGN.search(text))) and not has_prose


def read_expression(reply: Reply) -> str | None:
    """The expression or number that a reply states or concludes with. Several are joined by commas."""
    passage = claim(reply.raw).strip("*` ").removesuffix(".").strip("*` ")
    if delimited := _DELIMITED.findall(passage):
        is_list = re.search(r"\$(?:,|,? and|,? or) ?\$[^$]+\$[^$]*$", passage)
        passage = ", ".join(delimited) if is_list else delimited[-1]
        return None if re.search(r"(?:\bnot|n't) \$", claim(reply.raw)) else passage.strip()
    passage = re.split(r"\b(?:is|are|equals|get|gives|to) |: ", passage)[-1].strip("*` ")
    is_simple = re.fullmatch(r"(?=.*\d)[-+\d.,:/* ()]+|[a-zA-Z]", passage)
    return passage if is_simple or is_expression(passage) else None


def normal_expression(text: str) -> str:
    """An expression without the spaces and delimiters that do not change it."""
    return re.sub(r"\s|\$|\\[()\[\],;! ]|\\left|\\right", "", plain_primes(text))


def plain_primes(text: str) -> str:
    """Write each prime as an apostrophe."""

    def apostrophes(match: re.Match[str]) -> str:
        return "'" * (len(re.findall("prime|'", match[0])) or len(unicodedata.normalize("NFKC", match[0])))

    return _PRIMES.sub(apostrophes, text)
