"""Which column plays which part."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.chats import turns_of, unknown_role
from langchain_adareason.tasks.context import HEADING, column_key
from langchain_adareason.tasks.files.cells import structured
from langchain_adareason.tasks.files.choices import choice_columns
from langchain_adareason.tasks.files.exports import ASSERTIONS, CRITERIA, TRUTH, asserted_answers, by_prefix
from langchain_adareason.tasks.files.table import Table

_BODY = r"(?:ticket|email|issue|message|customer|user)?(?:body|description|message|content|text)"
_CHAT = r"messages|conversations?|contents|chat|dialog(?:ue)?"
SAID = r"(?:actual|model|predicted|generated)?(?:output|response|completion)|prediction"
# For each part, groups of names in order of preference. Two columns from one group are ambiguous.
_USUAL_NAMES = {
    "question": [
        "question",
        "input|prompt|query|problem|instruction",
        "text|sentence",
        "(?:user|customer|input)(?:input|query|question|prompt)|inputtext|questiontext|inputs|utterance|q",
        _BODY,
        _CHAT,
        "review(?:text)?|comment(?:text)?|tweet|post|request",
    ],
    "answer": [
        TRUTH,
        "answer",
        "output|target|label|reference",
        "(?:accepted|acceptable|correct|gold|golden|expected|reference|valid|possible)?answers|references|targets",
        "(?:final|short)answer|answer(?:text|index|idx)|correct(?:index|idx|option|choice)|cop|labels",
        "category|class|intent|response|completion|solution|(?:output|target)text|chosen|preferredoutput",
    ],
    "tool_calls": ["(?:expected|reference|correct|gold)toolcalls", "toolcalls"],
    "alternatives": [
        (
            "alternatives|(?:answer)?aliases|answer[2-9]"
            "|(?:accepted|acceptable|correct|valid|other|alt|alternate|alternative)answers"
            "|(?:other|alt|alternate|alternative)answer\\d?"
        )
    ],
    "choices": ["choices", "options", "endings|answerchoices|answeroptions"],
    "rationale": ["rationale", "explanation", "reasoning"],
    "task": ["task"],
    "id": ["id"],
    "group": [],
}
# Beside `answer`, these may be the truth that it was checked against, or a source, or a topic.
_RIVALS = (
    r"reference|target|label|actual|(?:actual|real|human)(?:answer|label)|(?:gold|golden|expected)answers"
)
_CITATION = re.compile(
    r"://|\.[a-z]{2,4}\b|§|\b(?:pp?\.|page|section|chapter|doc|faq|kb)\W*\d", re.IGNORECASE
)
_VERDICTS = {"true", "false", "0", "1", "yes", "no", "correct", "incorrect", "pass", "fail", "right", "wrong"}
FAILED = r"false|0(?:\.0)?|no|incorrect|fail(?:ed)?|wrong|bad|negative|rejected|dislike|(?:thumbs.?)?down|👎"
_LABEL_WORDS = 3
_FIELD_WORDS = 12


@dataclass(frozen=True, slots=True)
class Columns:
    """The columns that the caller named for each part. A part that is None goes by its usual names."""

    named: dict[str, str | Sequence[str] | None]

    @property
    def required(self) -> tuple[str, ...]:
        """`answer=[]` reads questions alone."""
        return ("question",) if self._wanted("answer") == [] else ("question", "answer")

    @property
    def of_questions(self) -> "Columns":
        return Columns({**self.named, "answer": [], "tool_calls": None, "alternatives": None})

    @property
    def grades_calls(self) -> bool:
        """`tool_calls=[]` reads answers alone."""
        return self._wanted("tool_calls") != []

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row names both a question and an answer."""
        is_export = by_prefix(dict.fromkeys(cells)) or any(cell.startswith("__expected") for cell in cells)
        required = ("question", "tool_calls") if self.candidates("tool_calls", cells) else self.required
        return bool(is_export) or all(self.candidates(part, cells) for part in required)

    def candidates(self, part: str, names: Iterable[str]) -> list[str]:
        """The names that could play a part."""
        by_key = {column_key(name): name for name in names}
        if (wanted := self._wanted(part)) is not None:
            return [by_key[key] for key in map(column_key, wanted) if key in by_key]
        return next(filter(None, (matching(group, by_key.values()) for group in _USUAL_NAMES[part])), [])

    def resolve(self, table: Table) -> dict[str, list[str]]:
        """The columns of each part, or `UsageError` where one is missing or ambiguous."""
        names = table.names
        shown = [name[:40] for name in names[:30]]
        parts = {part: self.candidates(part, names) for part in _USUAL_NAMES}
        for part, found in parts.items():
            for name in self._wanted(part) or []:
                if column_key(name) not in map(column_key, found):
                    several = f" For several, give a list, or repeat --{part}." * ("," in name)
                    raise UsageError(f"there is no column {name!r}; set {part}= to one of {shown}.{several}")
        parts["tool_calls"] = _one("tool_calls", self._tool_calls(table))
        if self.named["question"] is None:
            given = parts["answer"] if self.named["answer"] else []
            parts["question"] = self._question(table, given)
        if self.named["answer"] is None:
            parts["answer"] = self._answer(table, parts["question"], parts["tool_calls"])
        if not parts["answer"] and self.named["answer"] is None:
            offered = parts["question"] if self.named["question"] else matching(_CHAT, names)
            chats = [name for name in offered if _has_reply(table, name, ends=("assistant", "tool"))]
            parts["question"], parts["answer"] = chats[:1] or parts["question"], chats[:1]
        _check_roles(table, parts["question"])
        for part in self.required:
            if not (parts[part] or (part == "answer" and parts["tool_calls"])):
                raise UsageError(
                    f"found no {part} column among {shown}; name it with {part}=, or add a header if it has none."
                )
        both = [name for name in parts["answer"] if name in parts["question"]]
        if both and not _has_reply(table, both[0], ends=("assistant", "tool")):
            raise UsageError(f"column {both[0]!r} is both question and answer; set answer= to another.")
        return self._with_optional_parts(parts, table)

    def _wanted(self, part: str) -> list[str] | None:
        wanted = self.named[part]
        return None if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)

    def _question(self, table: Table, answers: list[str]) -> list[str]:
        names = [
            name for name in table.inputs or table.names if name not in answers or _has_reply(table, name)
        ]
        found, bodies = self.candidates("question", names), matching(_BODY, names)
        keys = sorted(map(column_key, found))
        if keys == ["input", "instruction"]:
            return sorted(found, key=column_key, reverse=True)
        # In an export of tickets, a problem is a kind of ticket.
        if (
            keys == ["problem"]
            and bodies
            and _words(table, found[0]) <= _LABEL_WORDS < _words(table, bodies[0])
        ):
            found = bodies
        elif keys in (["text"], ["sentence"]):
            return found
        headings = matching(f"{HEADING}|summary", names)
        if not found and table.inputs:
            others = {*choice_columns(names), *self.candidates("choices", names)}
            return [name for name in names if name not in others]
        found = _one("question", found)
        return headings + found if found and found == bodies else found

    def _tool_calls(self, table: Table) -> list[str]:
        if self.named["tool_calls"] is not None:
            return self.candidates("tool_calls", table.names)
        names = list(table.outputs or table.names) if "answer" in self.required else []
        found = self.candidates("tool_calls", names)
        # Beside what a model said and what it should have said, plain `tool_calls` are the model's.
        if matching("toolcalls", found) and matching(TRUTH, names) and matching(SAID, names):
            return []
        # A log may count its calls under this name.
        return [name for name in found if not any(re.fullmatch(r"[\d.]+", t) for t in table.texts(name))]

    def _answer(self, table: Table, questions: list[str], calls: list[str]) -> list[str]:
        assertions = [name for name in table.names if ASSERTIONS.fullmatch(name)]
        names = [
            name for name in table.outputs or table.names if name not in {*assertions, *questions, *calls}
        ]
        found = self.candidates("answer", names)
        if assertions and (not found or _asserts_answers(table, assertions[0])):
            return assertions[:1]
        if table.outputs:
            names = [name for name in names if name.removeprefix("outputs.") not in CRITERIA]
            return _one("answer", found) or _fields(table, names)
        # In KTO's files, the label says whether the completion is good.
        if matching("prompt", questions) and matching("label", found) and table.is_boolean(found[0]):
            found = matching("completion", names) or found
        chats = [name for name in questions if _has_reply(table, name)]
        if chats and not matching(f"{TRUTH}|answer", found):
            found = chats + found
        if not found:
            return matching("answer1", names)
        if matching(".+(?:label|category|class|intent)", found):
            found += matching("answer", names)
        # Beside a text to classify, an output may be a bot's. Beside an instruction, a category is a topic.
        if matching("output", found) and matching(f"sentence|{_BODY}", questions):
            found += matching("category|class|intent", names)
        if len(found) == 1 and re.fullmatch("answer|output|response", column_key(found[0])):
            found += _rivals(table, found[0], names)
        return _one("answer", found)

    def _with_optional_parts(self, parts: dict[str, list[str]], table: Table) -> dict[str, list[str]]:
        # A column plays one part, so `answer="task"` does not group the results by their answers.
        taken = {*parts["question"], *parts["answer"], *parts["tool_calls"]}
        for part in ("choices", "alternatives", "rationale", "task", "id"):
            if self.named[part] is None:
                free = [name for name in table.names if name not in taken]
                found = self.candidates(part, free)
                parts[part] = found if part == "alternatives" else _one(part, found)
                if part == "choices" and not found and not matching("answer1", parts["answer"]):
                    parts[part] = choice_columns(free)
            taken |= {*parts[part]}
        if self.named["group"] is None and {"group", "variables"} <= {*table.names}:  # a dumped Example
            parts["group"] = ["group"]
        for name in matching("alternatives", parts["alternatives"] if not self.named["alternatives"] else []):
            if parts["answer"] and not parts["choices"] and _offers_answer(table, name, parts["answer"][0]):
                raise UsageError(
                    f"column {name!r} could hold choices or other right answers; name it with choices= or "
                    "alternatives=."
                )
        return parts


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The names whose keys match."""
    matches = re.compile(pattern).fullmatch
    return [name for name in names if matches(column_key(name))]


def _one(part: str, found: list[str]) -> list[str]:
    if len(found) > 1:
        raise UsageError(f"any of the columns {found} could be the {part}; choose with {part}=.")
    return found


def _words(table: Table, name: str) -> float:
    return median(len(text.split()) for text in table.texts(name))


def _has_reply(table: Table, name: str, ends: tuple[str, ...] = ("assistant",)) -> bool:
    """Whether a column holds conversations that go on after the user's last turn."""
    chats = (turns_of(structured(row.get(name))) for row in table.sample)
    return any(len(turns) > 1 and turns[-1].role in ends for turns in chats)


def _check_roles(table: Table, questions: list[str]) -> None:
    name = questions[0] if len(questions) == 1 else ""
    for place, row in table.rows.items():
        if isinstance(row, dict) and (role := unknown_role(row.get(name))):
            raise UsageError(
                f"{place} has a message with the role {role[:40]!r} in column {name!r}; "
                "use system, user, assistant or tool."
            )


def _asserts_answers(table: Table, name: str) -> bool:
    try:
        return any(asserted_answers(row, name)[0] for row in table.sample)
    except UsageError:
        return False


def _fields(table: Table, outputs: list[str]) -> list[str]:
    """Pick among outputs without a usual name: the only one, or else all as the fields of one object."""
    names = [name for name in outputs if not re.match("reason|rationale|explanation", column_key(name))]
    are_fields = all(_words(table, name) <= _FIELD_WORDS for name in names)
    return names if names and are_fields else _one("answer", names or outputs)


def _rivals(table: Table, answer: str, names: list[str]) -> list[str]:
    """The columns that may hold the truth, where the answer may be a model's."""
    for name in matching("(?:is)?correct|pass(?:ed)?", names):
        if set(table.texts(name)) <= {*_VERDICTS, ""} and matching(FAILED, table.texts(name)):
            raise UsageError(
                f"column {name!r} marks some of {answer!r} as wrong, so those are no references; "
                "name the column of right answers with answer=."
            )
    return [name for name in matching(_RIVALS, names) if _is_rival(table, answer, name)]


def _is_rival(table: Table, answer: str, other: str) -> bool:
    pairs = [pair for pair in zip(table.texts(answer), table.texts(other), strict=True) if all(pair)]
    ours, theirs = ({pair[side] for pair in pairs} for side in (0, 1))
    if all(one == two for one, two in pairs):
        return False
    if column_key(other) != "label":
        return not all(map(_CITATION.search, theirs))
    return bool(ours & theirs) or (theirs <= _VERDICTS and not choice_columns(table.names))


def _offers_answer(table: Table, name: str, answer: str) -> bool:
    """Whether the answer is among a column's lists, or is the letter or number of an item."""
    for row, text in zip(table.sample, table.texts(answer), strict=True):
        items = structured(row.get(name))
        is_among = isinstance(items, list | dict) and text in (str(item).casefold() for item in items)
        if not is_among and not (len(text) == 1 and isinstance(items, list) and len(items) > 2):  # noqa: PLR2004
            return False
    return True
