"""Writes the race's tables into the docs, so that no figure is copied by hand."""

from pathlib import Path
from statistics import fmean

from benchmarks.common import points
from benchmarks.race.entrants import ENTRANTS, TASKS
from benchmarks.race.results import Result
from benchmarks.race.table import Standings, gain, markdown
from langchain_adareason.errors import UsageError

_START, _END = "<!-- race -->", "<!-- /race -->"
_NOT_RUN = "-"
_BEST = "the best rival of each task, in hindsight"
_OF_TUNE = ("tune", "opening", "its-examples")
_PRESETS, _BASELINES = ("train-policy", "optimize-prompt"), ("step-by-step", "untouched")
_HEADLINE = {
    "Untouched": ["untouched"],
    "Best by hand": ["step-by-step", "fixed-16", "nearest-4"],
    "DSPy": ["dspy-bootstrap", "dspy-knn"],
    "GEPA": ["gepa"],
    "`tune`": ["tune"],
}


def write_pages(checkout: Path, standings: Standings) -> None:
    """Neither page changes unless both can."""
    tasks = {task: standings.get(task, {}) for task in (*TASKS, *standings)}
    tuned = {task: results for task, results in tasks.items() if {"tune", "untouched"} <= results.keys()}
    details = [_scores(tasks), _leads(tuned), _claims(tuned), _presets(tasks)]
    blocks = {
        checkout / "README.md": _headline(tuned),
        checkout / "docs" / "benchmarks.md": "\n\n".join(filter(None, details)),
    }
    filled = {page: _filled(page, block) for page, block in blocks.items()}
    for page, text in filled.items():
        page.write_text(text, encoding="utf-8")


def _headline(tasks: Standings) -> str:
    """Each column has the best of its entrants, and the best of a row is bold."""
    rows = []
    for task, results in tasks.items():
        scores = [
            max((round(_score(results[name])) for name in names if name in results), default=-1)
            for names in _HEADLINE.values()
        ]
        cells = [_NOT_RUN if s < 0 else f"**{s}**" if s == max(scores) else str(s) for s in scores]
        rows.append([f"`{task}`", *cells])
    return markdown(["Task", *_HEADLINE], rows)


def _scores(tasks: Standings) -> str:
    names = _entrants(tasks)
    rows = [
        [f"`{task}`", *(f"{_score(results[name]):.0f}" if name in results else _NOT_RUN for name in names)]
        for task, results in tasks.items()
    ]
    absent = ", ".join(
        f"`{name}`" for name, each in ENTRANTS.items() if name not in names and each.only_on != ()
    )
    return markdown(["Score", *names], rows) + f"\n\nNot run on the full budget: {absent}." * bool(absent)


def _leads(tasks: Standings) -> str:
    rows, tasks = [], {task: {**results, _BEST: _best_rival(results)} for task, results in tasks.items()}
    for name in (each for each in _entrants(tasks) if each != "tune"):
        own, other = ([each[side] for each in tasks.values() if name in each] for side in ("tune", name))
        tokens = (f"{fmean(map(_tokens, side)):,.0f}" for side in (own, other))
        rows.append([name, str(len(own)), gain(own, other), " and ".join(tokens)])
    return markdown(["`tune` against", "Shared tasks", "Its lead", "Tokens a question, its and theirs"], rows)


def _best_rival(results: dict[str, Result]) -> Result:
    return max((each for name, each in results.items() if name not in _OF_TUNE), key=_score)


def _presets(tasks: Standings) -> str:
    """Both papers claim to beat step by step."""
    rows = [
        [name, f"`{task}`", *(gain([results[name]], [results[each]]) for each in _BASELINES)]
        for task, results in tasks.items()
        for name in results
        if name.startswith(_PRESETS) and set(_BASELINES) <= results.keys()
    ]
    return markdown(["Preset", "Task", *(f"Against {each}" for each in _BASELINES)], rows) if rows else ""


def _claims(tasks: Standings) -> str:
    rows = []
    for task, results in tasks.items():
        own, claim = results["tune"], results["tune"].claim
        said = f"{claim.verdict}, {points(claim.gain, '+')}" if claim and claim.gain else "not recorded"
        tested = gain([own], [results["untouched"]])
        sends = claim.sends if claim else "not recorded"
        rows.append([f"`{task}`", sends, str(own.learning.calls), said, tested, own.commit])
    return markdown(["`tune` on", "Hands back", "Calls", "Its verdict", "Gain on the test", "Commit"], rows)


def _entrants(tasks: Standings) -> list[str]:
    """Those with a result, in the order of running."""
    found = set().union(*tasks.values())
    return [name for name in dict.fromkeys([*ENTRANTS, *sorted(found)]) if name in found]


def _score(result: Result) -> float:
    return 100 * fmean(result.scores)


def _tokens(result: Result) -> float:
    return fmean(result.input_tokens) + fmean(result.output_tokens)


def _filled(page: Path, block: str) -> str:
    before, _, rest = page.read_text(encoding="utf-8").partition(_START)
    _, end, after = rest.partition(_END)
    if not end:
        raise UsageError(f"{page} has no part between {_START} and {_END}.")
    return f"{before}{_START}\n\n{block}\n\n{_END}{after}"
