"""Runs of earlier formats, brought to today's. Old records are never changed, so a step can be done again.

Format 1 had one run in a folder, and knew an example by its place: an episode was `PLACE/SOURCE/SAMPLE`, and
a call `EPISODE/REQUEST/REPEAT`, with its reply inside. Its checkpoints open as they are.
Format 2 kept long texts inside its records, which are read as they are.

Format 1 stored less, which leaves these limits:

- It has no digest of the requests of a model that the program holds itself. So in an old `evaluate` folder, a plain
  chain keeps its scores after a change to a `.partial()` value, a few-shot example, a bound setting or `inputs=`.
- It knows a reward by its name alone, so its scores stand after a change to that reward's code or values.
- It has no waves, so a half-finished training is planned again from its seed, perhaps with other trials. The old ones
  still count against the budget, which can leave too little for a verdict. The same goes for a finished training
  that handed back the baseline, or that had a `margin` of its own and no `test_examples`.
"""

import ast
import base64
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from langchain_adareason.digest import digest
from langchain_adareason.runs.journal import FORMAT, Journal
from langchain_adareason.runs.player import grading_key
from langchain_adareason.runs.task import fingerprint
from langchain_adareason.runs.verdict import DEFAULT_MARGIN
from langchain_adareason.stored import check_format, opening
from langchain_adareason.tasks.example import Example

_HELD = "model or prompt in the "
_THREAD = "run"
_Rename = Callable[[list[str]], tuple[str, list[str]] | None]
"""From the parts of an old key: its trial's key and the parts left over, or None if it is of no trial."""


def upgrade_folder(journal: Journal, run_dir: str | Path | None) -> None:
    """Make the run in a folder of format 1 one of the folder's runs."""
    old = journal.get("identity") or {}
    check_format(old, FORMAT)
    if old.get("format") == FORMAT:
        return
    if "reward" in old and run_dir:
        with opening("the run", run_dir):
            _upgrade_only_run(journal, old, Path(run_dir))
    journal.put("identity", {"format": FORMAT})


def upgrade_graph_run(journal: Journal, run_id: str, thread: str) -> None:
    """Bring a graph's run to today's format, under the id that its checkpoints hold."""
    run = journal.section(run_id)
    old = run.get("identity") or {}
    check_format(old, FORMAT)
    if 1 < old.get("format", FORMAT) < FORMAT:
        run.put("identity", {**old, "format": FORMAT, "first format": old["format"]})
    if old.get("format") != 1 or (record := run.get("run")) is None:
        return
    with opening("the run", "the graph's store"):
        split = [_digests(record[part]) for part in ("training", "held_out")]
        run.put("split", split)
        run.put("thread", thread)
        _copy_trials(
            run, journal, run_id, _by_place([*split[0], *split[1]], old, first_sample=0), old["reward"]
        )
    journal.add_run(thread, [_identity(old)], run_id)


def _upgrade_only_run(journal: Journal, old: dict[str, Any], folder: Path) -> None:
    identity, run_id = _identity(old), digest([_THREAD, {k: v for k, v in old.items() if k != "format"}])
    run = journal.section(run_id)
    if old["optimiser"] == "optimize_prompt":
        run.put("checkpoints", _THREAD)
        upgrade_graph_run(journal, run_id, _THREAD)
        return
    rename: _Rename
    if old["optimiser"] == "evaluate":
        programs = {
            name: digest([name, old[key], old[_HELD + key]])
            for key in old
            if key.startswith("method ") and (name := ast.literal_eval(key.removeprefix("method ")))
        }
        identity = {"optimiser": "evaluate", "reward": old["reward"], "methods": sorted(programs.values())}
        identity |= {"set of examples": fingerprint([]), "set of test examples": old["set of examples"]}
        order = journal.get("order") or []
        split, rename = [[], order], _by_method(order, programs)
    elif old["optimiser"] == "train_policy":
        order, count = _digests(journal.get("examples") or []), int(old["set of examples"].split()[0])
        split, rename = [order[:count], order[count:]], _by_place(order, old, first_sample=1)
        _keep_result(run, folder)
    else:
        order, split = [], []
        rename = lambda parts: (f"{parts[0]}/{digest(old['model'])}//0", parts[1:])  # noqa: E731
    if order:
        run.put("split", split)
    for name in ("survey", "clusters"):
        run.put(name, journal.get(name))
    journal.add_run(_THREAD, [identity], run_id)
    _copy_trials(journal, journal, run_id, rename, old["reward"])


def _identity(old: dict[str, Any]) -> dict[str, Any]:
    """A program is now known by the requests that it sends."""
    return {
        name: value for name, value in old.items() if name not in {"format", "program", f"{_HELD}program"}
    }


def _digests(examples: list[dict[str, Any]]) -> list[str]:
    return [digest(Example(**example)) for example in examples]


def _by_place(order: list[str], old: dict[str, Any], first_sample: int) -> _Rename:
    def rename(parts: list[str]) -> tuple[str, list[str]] | None:
        if not parts[0].isdigit() or int(parts[0]) >= len(order):
            return None
        place, source, sample, *rest = parts
        return f"{order[int(place)]}/{digest(old['model'])}/{source}/{int(sample) - first_sample}", rest

    return rename


def _by_method(order: list[str], programs: dict[str, str]) -> _Rename:
    ids = {digest(name): program for name, program in programs.items()}

    def rename(parts: list[str]) -> tuple[str, list[str]] | None:
        if not parts[0].isdigit():
            return None
        example, earlier = order[int(parts[0])], order[: int(parts[0])]
        return f"{example}/{ids[parts[1]]}//{earlier.count(example)}", parts[2:]

    return rename


def _copy_trials(old: Journal, journal: Journal, run_id: str, rename: _Rename, reward: str) -> None:
    run, shared = journal.section(run_id), journal.shared_by(run_id)
    for key, outcome in old.section("episodes").records().items():
        if renamed := rename(key.split("/")):
            fact = {"outcome": outcome, "reward": reward}
            run.section("trials").put(renamed[0], fact)
            if outcome["status"] != "failed":
                shared.section("trials").put(renamed[0], [fact])
    for (step, old_key), record in old.section("calls").records_below().items():
        key, call = old_key, record
        if renamed := rename(key.split("/")):
            trial, rest = renamed
            key = "/".join(
                [grading_key(trial, reward), *rest[1:]] if rest[:1] == ["reward"] else [trial, *rest]
            )
            if record["state"] == "answered":
                shared.section("replies").put(key, {name: record[name] for name in ("reply", "parse_error")})
                call = {"state": "answered", "spend": record["spend"]}
        run.section("ledger").section(step or "all").put(key, call)


def _keep_result(run: Journal, folder: Path) -> None:
    """A finished training left its result beside the journal, unless it handed back the baseline."""
    if (folder / "report.json").exists() and (folder / "policy" / "policy.json").exists():
        files = {file.name: file.read_bytes() for file in (folder / "policy").iterdir()}
        report = json.loads((folder / "report.json").read_bytes())
        if (json.loads(files["policy.json"])["learned"] or {}).get("selector"):
            learned = {name: base64.b64encode(data).decode() for name, data in files.items()}
            # A prequential report holds the margin as it was narrowed, most likely from the default.
            asked = max(report["margin"], DEFAULT_MARGIN if report["method"] == "prequential" else 0)
            for margin in (report["margin"], asked):
                run.put(f"result at {margin}", {"report": report, "learned": learned})
