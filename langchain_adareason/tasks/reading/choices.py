"""Reading a lettered choice, and finding the choices that a question lists."""

import re
from string import ascii_uppercase

from langchain_adareason.tasks.reading.numbers import numbers_claimed, parse_number
from langchain_adareason.tasks.reading.reply import Reply, claim, only, plain, sentences
from langchain_adareason.tasks.reading.words import mentions, negated, words

_LISTED = re.compile(r"(?<!\S)\(([A-Za-z])\)|^[ \t]{0,8}([A-Za-z])[.):](?=\s)|(?<=\s)([A-Z])\)", re.MULTILINE)
_LETTER = re.compile(
    r"(?<!\w)[(\[]([A-Za-z])[)\]]"
    r"|^\W*([A-Za-z])(?:\W*$|[).:](?!\w)|(?=,? (?:or|and) [A-Za-z]\b))"
    r"|\b(?i:option|choice|letter|or|and) ([a-z])\W*$"
    r"|\b(?i:option|choice|letter) ([A-Z])\b"
    # Before another word, "A" is an article and "I" a pronoun.
    r"|(?<![\w'°-])(?<!\w\.)(?![AI] (?!(?:or|and|is)\b)\w)([A-Z])(?![\w'(-]|\.\w| ?=)"
)
_JOINERS = {"", ",", "or", "and"}
_OPENING_LETTER = re.compile(r"\(([A-Za-z])\)|([A-Z])(?:$|[).:,](?!\w)| [-(])")


def listed_choices(question: str) -> tuple[str, ...]:
    """The texts of the last run of "(A) ... (B) ..." in a question, or of lines that start "A." or "A)"."""
    run: list[re.Match[str]] = []
    complete: list[re.Match[str]] = []
    for match in _LISTED.finditer(question):
        index = ascii_uppercase.index(_letter(match))
        if index == 0:
            run = [match]
        # "(A) or (B)" refers to choices and lists none.
        elif index == len(run) and question[run[-1].end() : match.start()].strip() not in _JOINERS:
            run.append(match)
            complete = run
    ends = [*(match.start() for match in complete[1:]), len(question)]
    texts = (question[match.end() : end] for match, end in zip(complete, ends, strict=False))
    return tuple(text.strip().partition("\n")[0].strip(" ,;\r") for text in texts)


def reference_letter(answer: str, choices: tuple[str, ...]) -> str | None:
    """The letter of the choice that a reference names, by its letter, its text or both."""
    answer, letters = answer.strip(), list(ascii_uppercase[: len(choices)])
    if answer in letters:
        return answer
    for key in (str.strip, words, parse_number):
        for letter, choice in zip(letters, choices, strict=True):
            if key(answer) and key(answer) == key(choice):
                return letter
    for letter, choice in zip(letters, choices, strict=True):
        if words(answer) in {(letter.lower(),), (letter.lower(), *words(choice))}:
            return letter
    return None


def opening_letter(passage: str) -> str | None:
    """The letter that a passage starts with, as in "(B) ..." or "B. ..."."""
    match = _OPENING_LETTER.match(passage)
    return _letter(match) if match else None


def read_choice(reply: Reply, choices: tuple[str, ...]) -> str | None:
    """The letter of the choice that a reply states, opens with or concludes with."""

    def named(passage: str) -> set[str]:
        return _named(passage, choices)

    if stated := reply.stated(named):
        return only(stated)
    if not reply.head:
        return None
    opening = sentences(reply.head[0])[0]
    lettered = [letter for line in reply.head if (letter := opening_letter(line))]
    walks_through_choices = lettered[:2] == ["A", "B"]
    if (opening_letter(opening) or reference_letter(opening, choices)) and not walks_through_choices:
        return only(named(opening))
    ends_in_list = len({opening_letter(line) for line in reply.tail} - {None}) > 1 and opening_letter(
        reply.tail[-1]
    )
    if not ends_in_list and (concluded := named(reply.conclusion) or named(reply.inference)):
        return only(concluded)
    if reply.statements:
        return None
    if stressed := reference_letter(reply.stressed, choices):
        return stressed
    body = "\n".join([*reply.head, *reply.tail])
    cited = {_letter(match) for match in _LISTED.finditer(body) if not negated(body, match.start())}
    return only(cited & named(opening)) if len(cited) == 1 else None


def _named(passage: str, choices: tuple[str, ...]) -> set[str]:
    letters = list(ascii_uppercase[: len(choices)])
    exact = [letter for letter, choice in zip(letters, choices, strict=True) if plain(choice) == passage]
    if exact and passage not in letters:
        return {exact[0]}

    # The choices' own words are blanked, so that "Vitamin C" and "both (A) and (B)" name no letter.
    found = [m for m in mentions(passage, choices) if passage[m.start : m.end].upper() not in letters]
    blanked = passage
    for mention in found:
        blanked = blanked[: mention.start] + "~" * (mention.end - mention.start) + blanked[mention.end :]
    text = claim(blanked)
    by_text = {letters[m.option] for m in found if m.start < len(text) and not negated(text, m.start)}
    by_letter = {_letter(m) for m in _LETTER.finditer(text) if not negated(text, m.start())} & set(letters)
    if by_letter:
        return by_letter | by_text if re.search(r"\bor\b", text) else by_letter

    values = [parse_number(choice) for choice in choices]
    if all(values):
        claimed = numbers_claimed(passage)
        by_value = {letter for letter, value in zip(letters, values, strict=True) if value in claimed}
        return by_value if len(by_value) == len(claimed) else set()
    return by_text


def _letter(match: re.Match[str]) -> str:
    return next(filter(None, match.groups())).upper()
