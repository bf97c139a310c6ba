"""Reading logs by their feedback: which outputs are references, and which questions still need one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from langchain_adareason.errors import UsageError
from langchain_adareason.tasks.context import column_key
from langchain_adareason.tasks.files.cells import is_blank, structured
from langchain_adareason.tasks.files.columns import SAID, Columns, matching
from langchain_adareason.tasks.files.exports import Record, two_sides
from langchain_adareason.tasks.files.old_outputs import is_bad
from langchain_adareason.tasks.files.table import Table

_GOOD = re.compile(
    r"(?i)true|yes|good|correct|pass(?:ed)?|positive|liked?|:?(?:thumbs?[ _-]?)?up:?|:\+1:|👍.?"
)
_STRAY = 0.2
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
    key, by_run = (
        feedback if isinstance(feedback, str) else None,
        defaultdict[str, list[Mapping[str, Any]]](list),
    )
    for each in map(_as_mapping, () if isinstance(feedback, str) else feedback):
        by_run[str(each.get("run_id"))].append(each)
    rows = {place: row for place, row in table.rows.items() if isinstance(row, dict)}
    records = {place: table.records.get(place) or Record(row) for place, row in rows.items()}
    given = {
        place: [*_feedback(each), *by_run[str(each.values.get("id"))]] for place, each in records.items()
    }
    keys = {str(each.get("key")) for found in given.values() for each in found}
    given = {place: [each for each in found if _is_under(each, key)] for place, found in given.items()}
    if not any(each.get("key") for found in given.values() for each in found):
        known = f"; it has {sorted(keys - {'None'})[:20]}" if key else ""
        raise UsageError(f"no row has {f'the feedback {key!r}' if key else 'any of this feedback'}{known}.")
    scores = {
        place: [s for each in found if (s := _score(each)) is not None] for place, found in given.items()
    }
    # A stray 5 among thumbs makes no scale of five.
    every = [score for each in scores.values() for score in each]
    top = max(every) if sum(score > 1 for score in every) > _STRAY * len(every) else 1.0
    outputs = _outputs(table, columns)
    unread = {*matching(_CORRECTION, table.names), *(name for name in table.names if _is_key(name, key))}
    rated = Rated(Table(), set(), Table(), set())
    for place, record in records.items():
        values = {name: value for name, value in record.values.items() if name not in unread}
        asked = {name: value for name, value in values.items() if name not in outputs}
        rated.questions.add(place, Record(asked, record.inputs))
        corrections = [c for each in given[place] if not _is_empty(c := each.get("correction"))]
        has_output = not all(_is_empty(values.get(name)) for name in outputs) and not (record.run or {}).get(
            "error"
        )
        if corrections:
            rated.corrected.add(place)
            rated.approved.add(
                place, _corrected(record._replace(values=values), outputs, corrections[-1], place)
            )
        elif scores[place] and min(scores[place]) >= top and has_output:
            rated.approved.add(place, record._replace(values=values, run=None))
        elif scores[place] and min(scores[place]) < top:
            rated.rated_down.add(place)
    return rated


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


def _score(feedback: Mapping[str, Any]) -> float | None:
    value = feedback.get("value") if is_blank(feedback.get("score")) else feedback["score"]
    if is_bad(value) or _GOOD.fullmatch(text := str(value).strip()):
        return 0.0 if is_bad(value) else 1.0
    return float(text) if re.fullmatch(r"-?\d+(?:\.\d+)?", text) else 0.0 if "👎" in text else None


def _is_empty(value: Any) -> bool:
    return is_blank(value) or value in ({}, [])


def _corrected(record: Record, outputs: list[str], correction: Any, place: str) -> Record:
    """A correction may give some of the outputs by name, or else is the whole of the one output."""
    sides = record.source["outputs"] if record.source else {name: record.values.get(name) for name in outputs}
    sides, given = dict(sides) or dict.fromkeys(outputs), structured(correction)
    if isinstance(given, Mapping) and isinstance(given.get("outputs"), Mapping):
        given = given["outputs"]
    main = [*sides] if len(sides) == 1 else matching(f"{SAID}|answer", sides)
    if isinstance(given, Mapping) and given.keys() <= sides.keys():
        sides.update(given)
    elif len(main) != 1:
        raise UsageError(f"{place} has a correction that names none of its outputs, {list(sides)[:10]}.")
    else:
        is_wrapped = (
            isinstance(given, Mapping)
            and len(given) == 1
            and not isinstance(structured(sides[main[0]]), Mapping)
        )
        sides[main[0]] = next(iter(given.values())) if is_wrapped else correction
    if record.source is None:
        return record._replace(values=record.values | sides)
    return two_sides(record.source["inputs"], sides, {**record.source, "id": record.values.get("id")})
