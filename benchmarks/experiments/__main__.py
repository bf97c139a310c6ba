"""The experiments' command. Run it again to resume it."""

import random
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks.common import read_set
from benchmarks.experiments import tables
from benchmarks.experiments.bench import Bench, UnavailableError
from benchmarks.experiments.methods import POLICY_TRANSFER, PROMPT_TRANSFER, Method
from benchmarks.experiments.papers import EXPERIMENTS, Experiment
from benchmarks.experiments.replay import Recording, ReplayedModel
from langchain_adareason import AdaReasoner, Example, evaluate
from langchain_adareason.digest import digest
from langchain_adareason.errors import AdaReasonError, RunStoppedError, UsageError
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.names import load_model
from langchain_adareason.runs.task import fingerprint
from langchain_adareason.tasks.splits import question_key, without_repeats

_REPLAYS = ("replay", "replay-judged")
"""The recording beside the datasets: all of its questions, or those whose samples were also judged."""


def main(
    names: Annotated[list[str], Argument(help=", ".join(EXPERIMENTS))],
    datasets: Annotated[Path, Option(help="A folder of JSON Lines files: id, question, answer, choices.")],
    model: Annotated[str, Option(help="As for adareason, or replay, or replay-judged.")],
    out: Annotated[Path, Option(help="Keeps every reply. Experiments on one model can share it.")],
    other_model: Annotated[str | None, Option(help="The model that a transfer starts from.")] = None,
    sets: Annotated[list[str] | None, Option("--set", help="In place of the experiment's own.")] = None,
    test_sets: Annotated[list[str] | None, Option("--test-set", help="Test on other sets.")] = None,
    rows: Annotated[list[str] | None, Option("--row", help="Run only these rows.")] = None,
    training: Annotated[int | None, Option(min=0, help="Examples to learn from. By default 100.")] = None,
    test: Annotated[int, Option(min=1, help="Most test questions, of the mix or of each set.")] = 900,
    calls: Annotated[int, Option(min=1, help="For each method that learns.")] = 400,
    seeds: Annotated[int, Option(min=1)] = 1,
    reply_tokens: int = 320,
) -> None:
    """Run experiments of the two papers, and print a table for each."""
    for name in names:
        _check(name, rows, has_other_model=bool(other_model))
    warnings.filterwarnings("ignore", "This policy was trained with|.* too (few|small) to learn")
    recording = Recording(datasets.parent, judged_only=model != "replay") if model in _REPLAYS else None
    bench = Bench(
        model=ReplayedModel(recording=recording) if recording else load_model(model, max_tokens=reply_tokens),
        other_model=load_model(other_model, max_tokens=reply_tokens) if other_model else None,
        training=[],
        seed=0,
        calls=calls,
        folder=out,
        space=recording.space if recording else None,
    )
    for name in names:
        experiment = EXPERIMENTS[name]
        experiment = replace(
            experiment,
            rows={row: experiment.rows[row] for row in rows or experiment.rows},
            sets=tuple(sets or experiment.sets),
            test_sets=tuple(test_sets or experiment.test_sets),
            training_examples=experiment.training_examples if training is None else training,
        )
        named = (*experiment.sets, *experiment.test_sets)
        pools = {each: without_repeats(read_set(datasets, each), question_key()) for each in named}
        if recording:
            pools = {each: [e for e in pool if e.id in recording.ids] for each, pool in pools.items()}
        print(f"\n{name}\n")
        _run(experiment, bench, pools, seeds, test)


def _check(name: str, rows: Sequence[str] | None, *, has_other_model: bool) -> None:
    if name not in EXPERIMENTS:
        raise typer.BadParameter(f"No experiment is called {name!r}. They are {list(EXPERIMENTS)}.")
    offered = list(EXPERIMENTS[name].rows)
    if unknown := set(rows or ()) - set(offered):
        raise typer.BadParameter(f"{name} has no row {unknown.pop()!r}. It has {offered}.")
    if not has_other_model and set(rows or offered) & {*POLICY_TRANSFER, *PROMPT_TRANSFER}:
        raise typer.BadParameter(f"{name} needs --other-model.")


def _run(
    experiment: Experiment, bench: Bench, pools: dict[str, list[Example]], seeds: int, most: int
) -> None:
    results: defaultdict[str, list[tables.Answer]] = defaultdict(list)
    unavailable: dict[str, str] = {}
    for seed in range(seeds):
        for training, tests in _splits(experiment, pools, seed):
            folder = (
                bench.folder / f"seed-{seed}-{digest([model_identity(bench.model), fingerprint(training)])}"
            )
            own = replace(bench, training=training, seed=seed, folder=folder)
            for name, method in experiment.rows.items():
                try:
                    results[name] += [] if name in unavailable else _answers(name, method, own, tests[:most])
                except (UnavailableError, RunStoppedError) as error:
                    if not isinstance(cause := error.__cause__ or error, UnavailableError):
                        raise
                    unavailable[name] = str(cause)
    finished = {name: answers for name, answers in results.items() if answers and name not in unavailable}
    if not (finished or unavailable):
        raise UsageError(
            f"No set has more than the {experiment.training_examples} questions to learn from. Lower --training."
        )
    tables.print_accuracy(finished, unavailable)
    if experiment.each_set_apart:
        tables.print_across_sets(finished)
    if experiment.shows_settings and finished:
        tables.print_settings(list(finished.values())[-1])


def _splits(
    experiment: Experiment, pools: dict[str, list[Example]], seed: int
) -> Iterator[tuple[list[Example], list[Example]]]:
    def mixed(sets: Sequence[str]) -> list[Example]:
        shuffled = (random.Random(f"{seed}/{name}").sample(pools[name], len(pools[name])) for name in sets)
        return [example for example in chain.from_iterable(zip_longest(*shuffled)) if example]

    count = experiment.training_examples
    for sets in [[each] for each in experiment.sets] if experiment.each_set_apart else [experiment.sets]:
        examples = mixed(sets)
        seen = {example.text for example in examples[:count]}
        tests = [e for e in mixed(experiment.test_sets or sets) if e.text not in seen]
        if examples and tests:
            yield examples[:count], tests
        else:
            print(f"Left out, with only {len(examples)} questions: {', '.join(sets)}")


def _answers(name: str, method: Method, bench: Bench, tests: list[Example]) -> list[tables.Answer]:
    if isinstance(bench.model, ReplayedModel):
        bench = replace(bench, model=ReplayedModel(recording=bench.model.recording))
    program = method(bench)
    folder = bench.folder / "tested" / digest([name, bench.calls, fingerprint(tests)])
    return [
        tables.Answer(
            bench.seed,
            row.example,
            row.outcomes[name],
            program.policy.choose(row.example.text).action if isinstance(program, AdaReasoner) else None,
        )
        for row in evaluate({name: program}, tests, run_dir=folder).rows
        if row.outcomes[name].status != "failed"
    ]


if __name__ == "__main__":
    try:
        typer.run(main)
    except AdaReasonError as problem:
        sys.exit(f"Error: {problem}")
