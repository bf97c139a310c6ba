"""The race's tables, from its results alone."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

from benchmarks.common import points, print_row
from benchmarks.race.results import Result
from langchain_adareason.errors import UsageError
from langchain_adareason.runs.statistics import paired_gain

_COLUMNS = ["Tokens in, out", "Calls a question", "Cut off", "Calls to learn"]


def print_tables(folder: Path, rival: str) -> None:
    """One table for each task, and one of the entrants that have run on all of them."""
    tasks: dict[str, dict[str, Result]] = defaultdict(dict)
    for file in sorted(folder.glob("*/*.json")):
        tasks[file.parent.name][file.stem] = Result.load(file)
    if not tasks:
        raise UsageError(f"There are no results in {folder}.")
    if not any(rival in results for results in tasks.values()):
        print(f"{rival} has no result, so nothing is paired.\n")
    for task, results in tasks.items():
        if len({result.task_fingerprint for result in results.values()}) > 1:
            raise UsageError(f"The results in {folder / task} are not all of the same questions and grader.")
        _print_table(f"`{task}`", {name: [result] for name, result in results.items()}, rival)
    if len(tasks) > 1:
        everywhere = sorted(set.intersection(*map(set, tasks.values())))
        _print_table("Mean", {name: [each[name] for each in tasks.values()] for name in everywhere}, rival)


def _print_table(title: str, entrants: dict[str, list[Result]], rival: str) -> None:
    print_row([title, "Score", f"Against {rival}", *_COLUMNS])
    print("|---" * (3 + len(_COLUMNS)) + "|")
    for name, results in sorted(entrants.items(), key=lambda item: -_mean(item[1], "scores")):
        print_row(
            [
                name,
                f"{100 * _mean(results, 'scores'):.1f}",
                _gain(results, entrants[rival]) if rival in entrants and name != rival else "",
                f"{_mean(results, 'input_tokens'):.0f}, {_mean(results, 'output_tokens'):.0f}",
                f"{_mean(results, 'calls'):.2f}",
                f"{fmean(fmean(map(bool, result.cut_off)) for result in results):.0%}",
                f"{fmean(result.learning.calls for result in results):.0f}",
            ]
        )
    print()


def _mean(results: list[Result], column: str) -> float:
    return fmean(fmean(getattr(result, column)) for result in results)


def _gain(results: list[Result], rivals: list[Result]) -> str:
    """Each task weighs the same, however many questions it has."""
    typical = fmean(len(result.scores) for result in results)
    differences = [
        (own - other) * typical / len(result.scores)
        for result, rival in zip(results, rivals, strict=True)
        for own, other in zip(result.scores, rival.scores, strict=True)
    ]
    return points(paired_gain(differences), "+")
