"""The race's command. Run it again to resume it."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import httpx
import openai
import typer

from benchmarks.common import points, print_row
from benchmarks.race.endpoint import Endpoint, Ledger
from benchmarks.race.entrants import ENTRANTS, Track
from benchmarks.race.questions import race_splits
from langchain_adareason import Example
from langchain_adareason.atomic import write_atomically
from langchain_adareason.digest import digest
from langchain_adareason.errors import AdaReasonError
from langchain_adareason.evaluation.statistics import paired_gain, proportion
from langchain_adareason.tasks.rewards.base import Reward
from langchain_adareason.tasks.rewards.prepare import prepare_reward

# Fixed before any entrant ran.
_CALLS = 400
_MAX_TOKENS = 256


def main(
    datasets: Path,
    url: str,
    model: str,
    out: Path,
    split: Literal["development", "test"] = "development",
    entrant: list[str] = list(ENTRANTS),  # noqa: B006
    calls: Annotated[int, typer.Option(min=0)] = _CALLS,
) -> None:
    """Race on MODEL, served at the OpenAI-compatible URL. DATASETS holds the public sets as JSON Lines.

    An entrant answers a split once: its outputs stay in OUT, and the table shows all that are there.
    """
    if unknown := set(entrant) - set(ENTRANTS):
        raise typer.BadParameter(f"No entrant is called {unknown.pop()!r}. They are {list(ENTRANTS)}.")
    if not calls and entrant != ["gepa"]:
        raise typer.BadParameter("Only `--entrant gepa` can run with no calls to learn.")
    splits = race_splits(datasets)
    reward = prepare_reward("rule", [example for examples in splits.values() for example in examples])
    training = {example.id: example for example in splits["training"]}
    _claim(
        out, {"model": model, "reply tokens": _MAX_TOKENS, **{name: digest(s) for name, s in splits.items()}}
    )
    ledger = Ledger(out / "ledger.sqlite", httpx.Client(base_url=url, timeout=None))  # noqa: S113
    endpoint = Endpoint(ledger, lambda id_, output: reward.grade(output, training[id_]).score)
    with endpoint.serving() as address:
        track = Track(
            url=address,
            ledger=ledger,
            model=model,
            max_tokens=_MAX_TOKENS,
            training=splits["training"],
            folder=out,
        )
        for each in entrant:
            name = each if calls == _CALLS else f"{each}-{calls}"
            if not (answers := out / name / f"{split}.json").exists():
                answers.parent.mkdir(exist_ok=True)
                ledger.restart(f"{name}/{split}")
                outputs = ENTRANTS[each].answer(track, name, calls, split, [e.text for e in splits[split]])
                write_atomically(answers, json.dumps(outputs))
    _print_table(out, split, splits[split], reward, ledger)


def _claim(out: Path, settings: dict[str, object]) -> None:
    if not (file := out / "settings.json").exists():
        write_atomically(file, json.dumps(settings))
    if json.loads(file.read_bytes()) != settings:
        raise typer.BadParameter(
            f"{out} holds a race on another model or other questions. See its settings.json."
        )


def _print_table(out: Path, split: str, examples: list[Example], reward: Reward, ledger: Ledger) -> None:
    grades = {
        file.parent.name: list(map(reward.grade, json.loads(file.read_bytes()), examples))
        for file in sorted(out.glob(f"*/{split}.json"))
    }
    rivals = [name for name in ("step-by-step", "dspy-bootstrap", "gepa") if name in grades]
    print(f"{len(examples)} {split} questions\n")
    against = [f"Against {rival}" for rival in rivals]
    print_row(
        ["Entrant", "Calls to learn", "Accuracy", *against, "Unreadable", "Calls", "Tokens in", "Tokens out"]
    )
    for name, own in grades.items():
        gains = [
            points(paired_gain([a.score - b.score for a, b in zip(own, grades[rival], strict=True)]), "+")
            if rival != name
            else ""
            for rival in rivals
        ]
        served, count = ledger.spend(f"{name}/{split}"), len(examples)
        print_row(
            [
                name,
                ledger.spend(f"{name}/learning").calls,
                points(proportion([grade.score for grade in own])),
                *gains,
                f"{sum(not grade.readable for grade in own) / count:.0%}",
                f"{served.calls / count:.2f}",
                f"{served.input_tokens / count:.0f}",
                f"{served.output_tokens / count:.0f}",
            ]
        )


if __name__ == "__main__":
    try:
        typer.run(main)
    except (AdaReasonError, openai.APIError) as problem:
        sys.exit(f"Error: {problem}")
