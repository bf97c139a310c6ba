"""The race's tables, from its results alone."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

from benchmarks.common import points
from benchmarks.race.results import Result
from langchain_adareason.errors import UsageError
from langchain_adareason.runs.statistics import paired_gain

_COLUMNS = ["Tokens in, out", "Calls a question", "Cut off", "Calls to learn"]

Standings = dict[str, dict[str, Result]]
"""By task, then by entrant."""


def load_standings(folder: Path) -> Standings:
    tasks: Standings = defaultdict(dict)
    for file in sorted(folder.glob("*/*.json")):
        tasks[file.parent.name][file.stem] = Result.load(file)
    for task, results in tasks.items():
        if len({result.task_fingerprint for result in results.values()}) > 1:
            raise UsageError(f"The results in {folder / task} are not all of the same questions and grader.")
    return dict(tasks)


def tables(tasks: Standings, rival: str) -> str:
    """One table for each task, and one of the entrants that have run on all of them."""
    parts = [
        _table(f"`{task}`", {name: [result] for name, result in results.items()}, rival)
        for task, results in tasks.items()
    ]
    if len(tasks) > 1 and (everywhere := sorted(set.intersection(*map(set, tasks.values())))):
        parts.append(
            _table("Mean", {name: [each[name] for each in tasks.values()] for name in everywhere}, rival)
        )
    if not any(rival in results for results in tasks.values()):
        parts.insert(0, f"{rival} has no result, so nothing is paired.")
    return "\n\n".join(parts)


def _table(title: str, entrants: dict[str, list[Result]], rival: str) -> str:
    rows = [
        [
            name,
            f"{100 * _mean(results, 'scores'):.1f}",
            gain(results, entrants[rival]) if rival in entrants and name != rival else "",
            f"{_mean(results, 'input_tokens'):.0f}, {_mean(results, 'output_tokens'):.0f}",
            f"{_mean(results, 'calls'):.2f}",
            f"{fmean(fmean(map(bool, result.cut_off)) for result in results):.0%}",
            f"{fmean(result.learning.calls for result in results):.0f}",
        ]
        for name, results in sorted(entrants.items(), key=lambda item: -_mean(item[1], "scores"))
    ]
    return markdown([title, "Score", f"Against {rival}", *_COLUMNS], rows)


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _mean(results: list[Result], column: str) -> float:
    return fmean(fmean(getattr(result, column)) for result in results)


def gain(results: list[Result], rivals: list[Result]) -> str:
    """Each task weighs the same, however many questions it has."""
    typical = fmean(len(result.scores) for result in results)
    differences = [
        (own - other) * typical / len(result.scores)
        for result, rival in zip(results, rivals, strict=True)
        for own, other in zip(result.scores, rival.scores, strict=True)
    ]
    return points(paired_gain(differences), "+")
