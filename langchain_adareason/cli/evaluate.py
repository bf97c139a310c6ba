"""`adareason evaluate`: which way of prompting is best for my data?"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from langchain_adareason.cli.forecast import Comparing
from langchain_adareason.cli.methods import LEARNING, NAMES, PAYING, Learning, saved_method, without_paying
from langchain_adareason.cli.options import (
    CommandOptions,
    ModelPrices,
    models_from,
    prices_from,
    with_run_options,
)
from langchain_adareason.cli.output import errors, progress, show
from langchain_adareason.cli.program import ChatProgram, fitted
from langchain_adareason.cli.use import serving, tuned_in
from langchain_adareason.cli.views import evaluation_view
from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.models.budget import ROUTED, Budget
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.plural import counted
from langchain_adareason.runs.estimate import typical_call
from langchain_adareason.runs.evaluate import evaluate_learned
from langchain_adareason.runs.inputs import build_program
from langchain_adareason.runs.options import GradingOptions
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.program import Program
from langchain_adareason.runs.task import Task
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.prepare import prepare_reward
from langchain_adareason.tasks.splits import question_key, stratified_order, without_repeats

_DEFAULT_METHODS = ("bare", "cot", "think_short", "few_shot", "self_consistency")
_DEFAULT_BUDGET = Budget(calls=2000)
_MOST_SPLIT_OFF = 100
_BAD_VERDICTS = ("worse", "no_evidence", "not_measured")


@with_run_options
def evaluate(
    options: CommandOptions,
    *,
    method: Annotated[
        list[str] | None,
        Option(
            help=f"{', '.join(NAMES)}, or the path of a saved policy, prompts or run. May be repeated; the "
            f"first is the reference. By default {', '.join(_DEFAULT_METHODS)}."
        ),
    ] = None,
    train_data: Annotated[
        Path | None, Option(help="For methods that learn. By default a third of DATA, at most 100 examples.")
    ] = None,
    train_calls: Annotated[
        int | None, Option(min=1, help="For each method that learns. By default 400, or less to fit the cap.")
    ] = None,
    samples: Annotated[int, Option(min=1, max=20, help="Of best_of_n and self_consistency.")] = 5,
    fail_on: Annotated[
        list[str] | None,
        Option(
            metavar="VERDICT",
            help=f"Exit with 3 if a method gets this verdict against the first: {', '.join(_BAD_VERDICTS)}. "
            "May be repeated.",
        ),
    ] = None,
    others: Annotated[
        list[str] | None,
        Option("--models", metavar="NAME=MODEL", help="That a saved policy routes to. May be repeated."),
    ] = None,
    model_prices: ModelPrices = None,
) -> None:
    """Compare ways of prompting on the same examples, in 2000 calls unless capped otherwise."""
    names = list(dict.fromkeys(method or _DEFAULT_METHODS))
    _check_gate(fail_on or [], names)
    examples, budget, folder = options.examples(), options.budget(_DEFAULT_BUDGET), options.folder("evaluate")
    routed = models_from(others, options.reply_tokens)
    budget = _with_prices(budget, routed, model_prices)
    chat, factory = options.chat_model(), options.program_factory()
    saved = {name: saved_method(name) for name in names if name not in NAMES}
    tuned = {name: found for name, each in saved.items() if (found := tuned_in(each))}
    if factory is None and (factory := ChatProgram.recorded_in(tuned)):
        errors.print(f"Every method gets the prompt that {next(iter(tuned))} was tuned on.")
    learns = bool(set(names) & set(LEARNING))
    offered = options.examples(train_data) if train_data and learns else None
    factory = fitted(factory, [*examples, *(offered or ())])
    program = Program.around(chat, factory)
    training: list[Example] = []
    if learns:
        training, examples = _split(examples, offered, question_key(program.inputs), options.seed)
    grader = options.grader()
    reward = prepare_reward(grader, examples)
    # Every mistake must show before learning is paid for.
    tools: Any = options.tools()
    task = Task(program, [], examples, reward, tools | {"budget": budget})
    Preview.of(task, 1)
    models: dict[str, AnyRunnable] = {
        name: serving(each, chat, models=routed) for name, each in saved.items()
    }
    models |= {
        name: without_paying(name, chat, training, seed=options.seed, samples=samples, is_bare=not factory)
        for name in names
        if name not in {*PAYING, *saved}
    }
    shared: GradingOptions = tools | {"reward": grader, "max_concurrency": options.max_concurrency}
    arguments = {**shared, "program": factory, "seed": options.seed, "redact": not options.no_redact}
    paying = [name for name in names if name in PAYING]
    learning = Learning(paying, train_calls, chat, training, budget, folder, arguments)
    plan = Comparing([models.get(name, chat) for name in names], factory, task, learning)
    plan.check_room()
    if options.dry_run:
        forecast = plan.estimate()
        show(str(forecast), forecast, as_json=options.as_json)
        return
    learned, notes = learning.run()
    models |= learned
    programs = {name: build_program(factory, models[name]) for name in names}
    spent = {name: method.spend for name, method in learned.items()}
    with progress("evaluate", budget.calls) as on_progress:
        shared |= {"budget": budget, "run_dir": folder, "on_progress": on_progress}
        results = evaluate_learned(programs, examples, spent, shared, notes)
    hidden: Any = {"rows": True, "comparisons": {"__all__": {"pairs"}}}
    counts = {"examples": len(results.rows), "training_examples": len(training)}
    data = {"out": folder, **counts, **results.model_dump(exclude=hidden)}
    show(evaluation_view(results), data, as_json=options.as_json)
    errors.print(f"Saved in {folder}. Every reply is in rows.csv.")
    if failed := {name: c.verdict for name, c in results.comparisons.items() if c.verdict in (fail_on or ())}:
        for name, verdict in failed.items():
            errors.print(f"Failed: the verdict on {name} against {names[0]} is {verdict}.")
        raise Exit(3)


def _with_prices(budget: Budget, routed: Mapping[str, AnyRunnable], given: list[str] | None) -> Budget:
    budget = budget.model_copy(update={"prices_by_model": prices_from(given, routed)})
    for name in sorted(routed.keys() - budget.prices_by_model.keys()) if budget.prices else ():
        if not typical_call(routed[name], 1, budget, ROUTED + name).listed_calls:
            errors.print(f"No price is known for {name}, so it is charged at --prices. Give --model-prices.")
    return budget


def _check_gate(verdicts: list[str], names: list[str]) -> None:
    if unknown := [each for each in verdicts if each not in _BAD_VERDICTS]:
        raise UsageError(f"--fail-on takes {', '.join(_BAD_VERDICTS)}, not {unknown[0]!r}.")
    if verdicts and len(names) == 1:
        raise UsageError("--fail-on needs a second --method, to compare with the first.")


def _split(
    examples: list[Example], offered: list[Example] | None, key: Callable[[Example], str], seed: int
) -> tuple[list[Example], list[Example]]:
    """Examples to learn from and examples to evaluate on, with no question in both."""
    if offered:
        if not (training := without_repeats(offered, key, taken=examples)):
            raise UsageError(
                "Every question of --train-data is also in DATA, which leaves none to learn from."
            )
        if repeats := len(offered) - len(training):
            errors.print(
                f"Left out of --train-data, as repeats or questions of DATA: {counted(repeats, 'example')}."
            )
        return training, examples
    # Sorted, so that the same rows in another order split alike.
    distinct = stratified_order(without_repeats(sorted(examples, key=digest), key), seed)
    if not (training := distinct[: min(len(distinct) // 3, _MOST_SPLIT_OFF)]):
        given = counted(len(distinct), "question", "is", "are")
        raise UsageError(f"{given} too few to split. Give more, or --train-data.")
    taken = set(map(key, training))
    rest = [example for example in examples if key(example) not in taken]
    errors.print(
        f"Methods that learn get {len(training)} examples. All are evaluated on the other {len(rest)}."
    )
    return training, rest
