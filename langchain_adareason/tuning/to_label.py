"""The logged questions that are most worth a person's label, and the file in which to give it."""

import csv
import io
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from langchain_adareason import stored
from langchain_adareason.policy.features.pool import Embed
from langchain_adareason.runs.evaluation import is_formula
from langchain_adareason.tasks.example import Example
from langchain_adareason.tuning.logs import MOST_LISTED, MOST_SAMPLED, log_key, was_rated_down

FILE = "to-label.csv"
_MOST_COMPARED = 200


class ToLabel(BaseModel):
    """A logged question that a person should answer."""

    id: str | None
    question: str
    why: str
    cells: dict[str, Any]
    """Its other columns in the file."""

    @classmethod
    def of(cls, example: Example, why: str, *, wants_calls: bool) -> "ToLabel":
        dumped = example.model_dump(mode="json", include={"messages", "choices", "variables"}, fallback=str)
        cells = {name: value for name, value in dumped.items() if value and name != "variables"} | dumped[
            "variables"
        ]
        return cls(
            id=example.id,
            question=example.question,
            why=why,
            cells={"tool_calls": ""} | cells if wants_calls else cells,
        )


def worth_a_label(
    logs: Sequence[Example], known: Sequence[Example], disputed: Sequence[Example], embed: Embed
) -> list[ToLabel]:
    """What users rated down, what the model and its teacher dispute, and what is least like the `known` examples."""
    if not logs:
        return []
    answered = set(map(log_key, known))
    others = [each for each in logs if log_key(each) not in answered][:_MOST_COMPARED]
    if others and known:
        cosines = (
            embed([each.text for each in others]) @ embed([each.text for each in known[:MOST_SAMPLED]]).T
        )
        others = [others[row] for row in cosines.max(axis=1).argsort(kind="stable")]
    reasons = {
        "A user rated its answer down": [*filter(was_rated_down, logs)][: MOST_LISTED // 2],
        "The model and its teacher disagree": disputed[: MOST_LISTED // 4],
        "It is unlike the examples" if known else "There is no label yet": others,
    }
    found: dict[str, ToLabel] = {}
    wants_calls = any(each.tool_calls is not None for each in known)
    for why, examples in reasons.items():
        for each in examples[:MOST_LISTED]:
            found.setdefault(log_key(each), ToLabel.of(each, why, wants_calls=wants_calls))
    return list(found.values())[:MOST_LISTED]


def save_to_label(questions: Sequence[ToLabel], path: Path) -> None:
    """With a blank `answer`, for `load_examples` to read once that is filled in. No answer is ever overwritten."""
    if not questions or _has_answers(path):
        return
    is_chat = any("messages" in each.cells for each in questions)
    rows = [
        {"id": each.id}
        | (
            {"messages": [{"type": "human", "content": each.question}]}
            if is_chat
            else {"question": each.question}
        )
        | {"answer": ""}
        | {name: value for name, value in each.cells.items() if name not in {"id", "answer"}}
        for each in questions
    ]
    writer = csv.DictWriter(text := io.StringIO(), [*dict.fromkeys(name for row in rows for name in row)])
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    # Excel reads UTF-8 only after a byte-order mark.
    stored.save("the questions to label", path, text.getvalue().encode("utf-8-sig"))


def _has_answers(path: Path) -> bool:
    """Anything but a file of blank answers is taken for someone's work."""
    with suppress(FileNotFoundError), path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        with suppress(csv.Error):
            return any(row.get("answer", "?") or row.get("tool_calls") for row in csv.DictReader(file))
        return True
    return False


def _cell(value: Any) -> str:
    """A tab keeps a spreadsheet from running text as a formula, and the loader strips it."""
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "\t" * is_formula(text) + text
