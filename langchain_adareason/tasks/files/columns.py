"""Which column plays which part."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from string import ascii_lowercase

from langchain_adareason.errors import UsageError

# For each part, groups of names in order of preference. Two columns from one group are ambiguous.
_USUAL_NAMES = {
    "question": ["question", "input prompt query problem instruction", "text sentence"],
    "answer": [
        "answer",
        (
            "output target label reference expected expectedoutput expectedanswer groundtruth answerkey "
            "correctanswer"
        ),
        "category class intent response",
    ],
    "choices": ["choices", "options"],
    "rationale": ["rationale", "explanation", "reasoning"],
    "task": ["task"],
    "id": ["id"],
}


def column_key(name: str) -> str:
    """A column's name without case, spaces, hyphens or underscores."""
    return re.sub(r"[\s_\-\ufeff]", "", name).casefold()


@dataclass(frozen=True, slots=True)
class Columns:
    """The columns that the caller named for each part. A part that is None goes by its usual names."""

    named: dict[str, str | Sequence[str] | None]

    @property
    def required(self) -> tuple[str, ...]:
        """`answer=[]` reads questions alone."""
        return ("question",) if self._wanted("answer") == [] else ("question", "answer")

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a row names both a question and an answer."""
        return all(self.candidates(part, cells) for part in self.required)

    def candidates(self, part: str, names: Iterable[str]) -> list[str]:
        """The names that could play a part."""
        by_key = {column_key(name): name for name in names}
        wanted = self._wanted(part)
        groups = [group.split() for group in _USUAL_NAMES[part]] if wanted is None else [wanted]
        found = ([by_key[key] for key in map(column_key, group) if key in by_key] for group in groups)
        return next(filter(None, found), [])

    def resolve(self, names: Sequence[str], fallbacks: dict[str, str]) -> dict[str, list[str]]:
        """The columns of each part, or `UsageError` where one is missing or ambiguous."""
        parts = {part: self._resolve(part, names, fallbacks.get(part)) for part in _USUAL_NAMES}
        if self.named["choices"] is None and not parts["choices"]:
            parts["choices"] = _lettered(names)
        # A column plays one part, so `answer="task"` does not group the results by their answers.
        taken = {*parts["question"], *parts["answer"]}
        for part in ("choices", "rationale", "task", "id"):
            if self.named[part] is None:
                parts[part] = [name for name in parts[part] if name not in taken]
        if set(parts["answer"]) & set(parts["question"]):
            raise UsageError(
                f"column {parts['answer'][0]!r} is both question and answer; set answer= to another."
            )
        return parts

    def _wanted(self, part: str) -> list[str] | None:
        wanted = self.named[part]
        return None if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)

    def _resolve(self, part: str, names: Sequence[str], fallback: str | None) -> list[str]:
        found, wanted = self.candidates(part, names), self._wanted(part)
        shown = [name[:40] for name in names[:30]]
        for name in wanted or []:
            if column_key(name) not in map(column_key, found):
                raise UsageError(f"there is no column {name!r}; set {part}= to one of {shown}.")
        if wanted is None and len(found) > 1:
            raise UsageError(f"any of the columns {found} could be the {part}; choose with {part}=.")
        if not found and fallback and wanted is None:
            return [fallback]
        if not found and part in self.required:
            raise UsageError(f"found no {part} column among {shown}; name it with {part}=.")
        return found


def _lettered(names: Sequence[str]) -> list[str]:
    """Columns such as A, B, C or option_a, option_b, which hold one choice each."""
    by_key = {column_key(name): name for name in names}
    for prefix in ("option", "choice", ""):
        keys = list(takewhile(by_key.__contains__, (prefix + letter for letter in ascii_lowercase)))
        if len(keys) > (1 if prefix else 2):  # columns a and b alone are more likely a prompt's variables
            return [by_key[key] for key in keys]
    return []
