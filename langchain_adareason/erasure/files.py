"""Erasing an example from the policies, prompts and reports in a folder."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings

from langchain_adareason import stored
from langchain_adareason.erasure.traces import ERASED, Traces
from langchain_adareason.graph.report import PolicyReport
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.papers.adv_cot.report import PromptReport
from langchain_adareason.policy.encoding import MANIFEST
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.evaluation import Evaluation
from langchain_adareason.runs.views.page import Viewable
from langchain_adareason.tuning.report import TuningReport
from langchain_adareason.tuning.to_label import FILE

_REPORTS: dict[str, type[Viewable]] = {
    "sites": TuningReport,
    "rows": Evaluation,
    "proposals": PromptReport,
    "frontier": PolicyReport,
}
"""By a field that tells each from those after it."""
_CELL_LIMIT = 2**31 - 1


def find_in(folder: Path, traces: Traces, embeddings: Embeddings | None) -> None:
    """Note what the policies and the questions to label know of the examples."""
    for path in _policies(folder):
        policy = Policy.load(path, embeddings=embeddings)
        for name in traces.ids:
            for each in policy.named(name):
                traces.note(name, each.question)
    for each in _report(folder).get("to_label", ()):
        if each["id"] in traces.ids:
            traces.note(each["id"], each["question"])
    for name, question, *_ in (row for row in _rows(folder / FILE) if len(row) > 1):
        if name in traces.ids:
            traces.note(name, question.strip())


def erase_from(folder: Path, traces: Traces, embeddings: Embeddings | None) -> None:
    """Each file is replaced in one rename. The policies go last, since they may be all that knows an id."""
    if (path := folder / "prompts.json").exists():
        with stored.opening("the prompts", path):
            prompts = Prompts.model_validate(_without(json.loads(path.read_bytes()), traces))
        prompts.save(path)
    _erase_rows(folder / FILE, traces)
    if report := _report(folder):
        with stored.opening("the report", folder):
            kind = next(kind for field, kind in _REPORTS.items() if field in report)
            result = kind.model_validate(_without(_without_own_labels(report, traces), traces))
        if isinstance(result, Evaluation):
            result.to_csv(folder / "rows.csv")
        Viewable.save(result, folder)
    for path in _policies(folder):
        policy = Policy.load(path, embeddings=embeddings)
        names = {
            e.name
            for site in policy.sites
            for e in site.stored
            if e.id in {"", e.origin} and traces.is_question(e.question)
        }
        if names := names | {name for name in traces.names if policy.named(name)}:
            policy.without(ids=names).save(path)


def _without_own_labels(report: dict[str, Any], traces: Traces) -> dict[str, Any]:
    """An answer that no other example has may be as private as its question."""
    pairs = report.get("pairs", ())
    own, others = (
        "\n".join(p["reference"] for p in pairs if _is_of(p, traces) == side) for side in (True, False)
    )

    def is_own(entry: dict[str, Any]) -> bool:
        texts = (str(entry.get(name) or "").rpartition("=")[2] for name in ("label", "wanted", "given"))
        return any(text in own and text not in others for text in texts)

    return report | {
        name: [e for e in report[name] if not is_own(e)]
        for name in ("recall", "confusions")
        if name in report
    }


def _without(value: Any, traces: Traces) -> Any:
    """This JSON, less the pairs, rows and demonstrations of the examples. The figures stay."""
    if isinstance(value, list):
        return [_without(each, traces) for each in value if not _is_of(each, traces)]
    if not isinstance(value, dict):
        return traces.scrubbed(value)
    # These show other examples, with stand-ins or cut short, so they cannot be searched.
    if "recipe" in value and "after" in value:
        value = value | {"before": "", "after": ERASED}
    if value.get("part") == "demonstrations":
        value = value | {"text": ERASED, "feedback": None}
    return {key: _without(each, traces) for key, each in value.items()}


def _is_of(item: Any, traces: Traces) -> bool:
    if not isinstance(item, dict):
        return False
    if isinstance(example := item.get("example"), dict):
        return example.get("id") in traces.names
    if example or item.get("id"):
        return (example or item["id"]) in traces.names | traces.digests
    text = item.get("input") or item.get("question")
    return isinstance(text, str) and (traces.is_question(text) or traces.is_in(text))


def _erase_rows(path: Path, traces: Traces) -> None:
    """A person may have filled in the others."""
    if (kept := [row for row in _rows(path) if not _is_row_of(row, traces)]) != _rows(path):
        csv.writer(text := io.StringIO()).writerows(kept)
        stored.save("the questions to label", path, text.getvalue().encode(errors="surrogateescape"))


def _rows(path: Path) -> list[list[str]]:
    csv.field_size_limit(_CELL_LIMIT)
    text = path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""
    return list(csv.reader(io.StringIO(text, newline="")))


def _is_row_of(row: list[str], traces: Traces) -> bool:
    name, question, *_ = [*map(str.strip, row), "", ""]
    return name in traces.names if name else traces.is_question(question)


def _policies(folder: Path) -> Iterator[Path]:
    return (each.parent for each in sorted([*folder.glob(MANIFEST), *folder.glob(f"*/{MANIFEST}")]))


def _report(folder: Path) -> dict[str, Any]:
    with stored.opening("the report", path := folder / "report.json"):
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
