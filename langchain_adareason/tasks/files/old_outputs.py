"""Leaving out the rows whose answer is only what a model once said."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from langchain_adareason.errors import UsageError
from langchain_adareason.plural import counted
from langchain_adareason.tasks.chats import Turn
from langchain_adareason.tasks.files.cells import is_blank, structured
from langchain_adareason.tasks.files.columns import FAILED, SAID, Columns, matching
from langchain_adareason.tasks.files.exports import run_marks
from langchain_adareason.tasks.files.table import Table

_APPROVAL = (
    r"(?:user|human)?(?:score|feedback|vote|thumbs?(?:up)?)|(?:is)?(?:helpful|liked|approved|accepted)"
)
_CORRECT = r"(?:is)?correct(?:ness)?|pass(?:ed)?"
_THUMB_DOWN = re.compile(
    r":?(?:thumbs?[ _-]?down|down[ _-]?voted?|disliked?):?|:-1:|👎[\ufe0f\U0001f3fb-\U0001f3ff]?",
    re.IGNORECASE,
)
_SHOWN_PLACES = 3


def unreferenced(table: Table, columns: Columns) -> dict[str, str]:
    """Why a row is left out, by its place, where its source has a place for references and it has none."""
    marks = {place: record.has_reference for place, record in table.records.items()}
    if "answer" not in columns.required or not (True in marks.values() or columns.named["answer"] is None):
        return {}
    lacking = (None, False) if True in marks.values() else (False,)
    return {place: "without a reference" for place, mark in marks.items() if mark in lacking}


def untrusted(
    table: Table, columns: Columns, parts: Mapping[str, list[str]], replies: Mapping[str, list[Turn]]
) -> dict[str, str]:
    """Why a row is left out, by its place, where its answer is a model's that is bad or was never checked."""
    if not (wanted := [*parts.get("answer", ()), *parts.get("tool_calls", ())]):
        return {}
    rows = {place: row for place, row in table.rows.items() if isinstance(row, dict)}
    is_chat = any(replies.values())
    is_said = is_chat or bool(matching(SAID, wanted))
    # Beside a model's `output`, an `answer` is the truth, and the verdicts are on the output.
    is_judged = is_said or bool(matching("answer", wanted) and not matching(SAID, table.names))
    verdicts = [_APPROVAL] * is_judged + [_CORRECT, "ktotag"] * is_said
    if is_chat or matching("completion", wanted):
        verdicts += ["weight"] + [name for name in matching("label", table.names) if table.is_boolean(name)]
    names = [name for name in matching("|".join(map(str.lower, verdicts)), table.names) if name not in wanted]
    read = {name for each in parts.values() for name in each}
    sides = [name for name in table.names if name not in read]
    is_reply = is_said or not matching(f"{SAID}|answer", sides)
    faults = {}
    for place, row in rows.items():
        if not all(turn.is_trained for turn in replies[place] if turn.role == "assistant"):
            faults[place] = "whose reply has weight 0"
        marks = [name for name in sides if is_reply and _is_thumb_down(row.get(name))]
        marks += [name for name in names if is_bad(row.get(name))]
        if marks:
            faults[place] = f"marked as bad in column {marks[-1]!r}"
    runs = {place: record.run for place, record in table.records.items()}
    runs |= {
        place: run_marks(row, is_flat=True) for place, row in rows.items() if is_judged and place not in runs
    }
    is_named = bool(columns.named["answer"] or columns.named["tool_calls"])
    return _of_runs({place: run for place, run in runs.items() if run}, None if is_named else wanted) | faults


def _of_runs(runs: Mapping[str, Mapping[str, Any]], unnamed: list[str] | None) -> dict[str, str]:
    """A run's output counts if it was approved, or if the caller named it and nothing speaks against it."""
    scores = {place: _scores(run) for place, run in runs.items()}
    tops: defaultdict[str, float] = defaultdict(lambda: 1.0)
    for name, score in (pair for each in scores.values() for pair in each.items()):
        tops[name] = max(tops[name], score)
    faults = {}
    for place, run in runs.items():
        given = scores[place]
        approvals = [given[name] >= tops[name] for name in matching(f"{_APPROVAL}|{_CORRECT}", given)]
        if not is_blank(run.get("error")) or run.get("status") == "error":
            faults[place] = "whose run failed"
        elif not all(approvals or (score > 0 for score in given.values())):
            faults[place] = "whose output was rated down"
        elif unnamed and not approvals:
            option = unnamed[0] if len(unnamed) == 1 else unnamed
            faults[place] = f"with a model's output that nobody approved, which answer={option!r} accepts"
    return faults


def _scores(run: Mapping[str, Any]) -> dict[str, float]:
    """The mean of each kind of feedback. A thumb may be a word, and no number."""
    stats, scores = structured(run.get("feedback_stats")), {}
    for name, stat in stats.items() if isinstance(stats, Mapping) else ():
        match stat:
            case {"avg": int(mean) | float(mean)}:
                scores[name] = mean
            case {"values": {**values}} if any(map(is_bad, values)):
                scores[name] = 0.0
    return scores


def is_bad(verdict: Any) -> bool:
    """Whether a cell speaks against an output."""
    return bool(re.fullmatch(rf"{FAILED}|-1(?:\.0)?", str(verdict).strip(), re.IGNORECASE))


def _is_thumb_down(cell: Any) -> bool:
    """Whether a cell holds a thumbs-down. Unlike "no" or "down", that means the same in any column."""
    values = cell.values() if isinstance(cell, Mapping) else [cell]
    return any(isinstance(each, str) and _THUMB_DOWN.fullmatch(each.strip()) for each in values)


def left_out(faults: Mapping[str, str]) -> str:
    """How many rows have each fault, and the first of them."""
    places = defaultdict(list)
    for place, fault in faults.items():
        places[fault].append(place)
    return "; ".join(
        f"{counted(len(each), 'row')} {fault} "
        f"({', '.join(each[:_SHOWN_PLACES])}{', ...' * (len(each) > _SHOWN_PLACES)})"
        for fault, each in places.items()
    )


def without(table: Table, faults: Mapping[str, str]) -> Table:
    """The table's other rows, or `UsageError` where there are none."""
    if not faults:
        return table
    if table.rows.keys() <= faults.keys():
        raise UsageError(f"no row has a right answer: it holds {left_out(faults)}. Add the right answers.")
    kept = Table()
    for place, row in table.rows.items():
        if place in table.records and place not in faults:
            kept.add(place, table.records[place])
        elif place not in faults:
            kept.rows[place] = row
    return kept
