"""Reading logs by their feedback: which outputs are references, and which questions still need one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.context import column_key
from langchain_adareason.tasks.files.cells import is_blank, structured
from langchain_adareason.tasks.files.columns import SAID, Columns, matching
from langchain_adareason.tasks.files.corrections import corrected
from langchain_adareason.tasks.files.exports import Record, two_sides
from langchain_adareason.tasks.files.old_outputs import is_bad
from langchain_adareason.tasks.files.table import Table

_GOOD = re.compile(
    r"(?i)true|yes|good|helpful|approved|accepted|correct|pass(?:ed)?|positive|liked?"
    r"|:?(?:thumbs?[ _-]?)?up:?|:\+1:|👍.?"
)
_BAD = re.compile(r"(?i)(?:not |un)helpful|disliked|:?thumbs?[ _-]?down:?|:-1:|👎.?")
_NOTHING = re.compile(r"(?i)n/a|-|null|nan|<na>")
"""What spreadsheets and data frames write in an empty cell."""
_STRAY = 0.2
_Given = dict[str, list[Mapping[str, Any]]]
_CORRECTION = r"corrections?|corrected(?:answer|output|response|label)"


class Rated(NamedTuple):
    """A table of logs, sorted by its feedback."""

    approved: Table
    """With each correction in place of its output."""
    corrected: set[str]
    questions: Table
    """All rows, without their outputs."""
    rated_down: set[str]


def by_feedback(table: Table, columns: Columns, feedback: str | Iterable[Any]) -> Rated:
    """`feedback` is a key or a column, or else LangSmith's own feedback on these runs."""
    rows = {place: row for place, row in table.rows.items() if isinstance(row, dict)}
    records = {place: table.records.get(place) or Record(row) for place, row in rows.items()}
    given, key = _by_row(records, feedback), feedback if isinstance(feedback, str) else None
    approvals, outputs = _approvals(given), _outputs(table, columns)
    unread = {*matching(_CORRECTION, table.names), *(name for name in table.names if _is_key(name, key))}
    usual = next(filter(None, (_said(each, outputs) for each in records.values())), {outputs[0]: None})
    rated = Rated(Table(), set(), Table(), set())
    for place, whole in records.items():
        record = whole._replace(values={k: v for k, v in whole.values.items() if k not in unread}, run=None)
        if record.source and not record.source["inputs"]:
            continue  # A run that failed before it began.
        asked = {name: value for name, value in record.values.items() if name not in outputs}
        rated.questions.add(place, Record(asked, record.inputs))
        if corrections := [c for each in given[place] if not _is_empty(c := each.get("correction"))]:
            sides = corrected(_said(record, outputs), usual, corrections[-1], place)
            rated.corrected.add(place)
            rated.approved.add(place, _with_outputs(record, sides))
        elif not all(approvals[place]):
            rated.rated_down.add(place)
        elif approvals[place] and _said(record, outputs) and not (whole.run or {}).get("error"):
            rated.approved.add(place, record)
    return rated


def _by_row(records: Mapping[str, Record], feedback: str | Iterable[Any]) -> _Given:
    """The latest last."""
    key, by_run = (
        feedback if isinstance(feedback, str) else None,
        defaultdict[str, list[Mapping[str, Any]]](list),
    )
    for each in map(_as_mapping, () if isinstance(feedback, str) else feedback):
        by_run[str(each.get("run_id"))].append(each)
    found = {
        place: [*_feedback(each), *by_run[str(each.values.get("id"))]] for place, each in records.items()
    }
    given = {
        place: sorted(
            (each for each in row if _is_under(each, key)), key=lambda each: str(each.get("created_at") or "")
        )
        for place, row in found.items()
    }
    if not any(each.get("key") for row in given.values() for each in row):
        keys = sorted({str(each["key"]) for row in found.values() for each in row if each.get("key")})
        raise UsageError(
            f"no row has the feedback {key!r}; it has {keys[:20]}."
            if key
            else "no row has any of this feedback."
        )
    return given


def _approvals(given: _Given) -> dict[str, list[bool]]:
    """For each score of each row, whether it is the top one of its key."""
    scores = {
        place: [(e.get("key"), s) for e in row if (s := _score(e, place)) is not None]
        for place, row in given.items()
    }
    by_key = defaultdict[Any, list[float]](list)
    for key, score in chain(*scores.values()):
        by_key[key].append(score)
    # A stray 5 among thumbs makes no scale of five.
    tops = {
        key: max(each) if sum(s > 1 for s in each) > _STRAY * len(each) else 1.0
        for key, each in by_key.items()
    }
    return {place: [score >= tops[key] for key, score in row] for place, row in scores.items()}


def _said(record: Record, outputs: list[str]) -> dict[str, Any]:
    """Its outputs, unless all are blank."""
    sides = record.source["outputs"] if record.source else {name: record.values.get(name) for name in outputs}
    return {} if all(map(is_blank, sides.values())) else dict(sides)


def _with_outputs(record: Record, sides: dict[str, Any]) -> Record:
    if record.source is None:
        return record._replace(values=record.values | sides)
    return two_sides(record.source["inputs"], sides, {**record.source, "id": record.values.get("id")})


def _outputs(table: Table, columns: Columns) -> list[str]:
    found = list(table.outputs) or columns.candidates("answer", table.names) or matching(SAID, table.names)
    return found or ["output"]


def _feedback(record: Record) -> Iterator[Mapping[str, Any]]:
    """Each piece of it, in the form of LangSmith's `Feedback`."""
    run = record.run or record.values
    stats = structured(run.get("feedback_stats"))
    for key, stat in stats.items() if isinstance(stats, Mapping) else ():
        if isinstance(stat, Mapping):
            later = stat.get("corrections") or [stat.get("correction")]
            yield {"key": key, "score": stat.get("avg"), "correction": later[-1]}
            yield from ({"key": key, "value": value} for value in stat.get("values") or ())
    for listed in (structured(run.get(name)) for name in ("feedback", "feedbacks")):
        yield from map(_as_mapping, listed) if isinstance(listed, list) else ()
    flat = {**({} if record.source else record.values), "correction": run.get("correction")}
    for name, value in {**((record.source or {}).get("metadata") or {}), **flat}.items():
        is_correction = re.fullmatch(_CORRECTION, column_key(name))
        yield {"correction": value} if is_correction else {"key": name, "value": value}


def _as_mapping(feedback: Any) -> Mapping[str, Any]:
    if isinstance(feedback, Mapping):
        return feedback
    if not hasattr(feedback, "run_id"):
        raise UsageError(f"feedback= is a key, or a list of LangSmith's feedback, not of {feedback!r:.40}.")
    return dict(vars(feedback))


def _is_key(name: Any, key: str | None) -> bool:
    return key is not None and column_key(str(name)) == column_key(key)


def _is_under(feedback: Mapping[str, Any], key: str | None) -> bool:
    """A correction counts under any key. Without a key, a column is no feedback."""
    is_listed = key is None and "run_id" in feedback
    return is_listed or _is_key(feedback.get("key"), key) or not _is_empty(feedback.get("correction"))


def _score(feedback: Mapping[str, Any], place: str) -> float | None:
    value = feedback.get("value") if is_blank(feedback.get("score")) else feedback["score"]
    if _is_empty(value):
        return None
    if is_bad(text := str(value).strip()) or _BAD.fullmatch(text) or _GOOD.fullmatch(text):
        return float(bool(_GOOD.fullmatch(text)))
    if re.fullmatch(r"[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d\d?)?", text):
        return float(text.replace(",", "."))
    if "run_id" in feedback or text.casefold() in {"neutral", "unrated"}:
        return None
    raise UsageError(f"{place} has the feedback {text[:40]!r}; give a number, or up or down.")


def _is_empty(value: Any) -> bool:
    return (
        is_blank(value)
        or value in ({}, [])
        or (isinstance(value, str) and bool(_NOTHING.fullmatch(value.strip())))
    )
