"""`evaluate`: several Runnables on the same examples."""

import contextlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast

from langchain_adareason.digest import digest
from langchain_adareason.errors import BudgetExceededError, UsageError, check_keywords
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.budget import Spend
from langchain_adareason.runs.evaluation import Evaluation, Row
from langchain_adareason.runs.health import cut_off_notes
from langchain_adareason.runs.options import GradingOptions, JudgedOptions
from langchain_adareason.runs.program import Program, Trial
from langchain_adareason.runs.session import Session, open_folder
from langchain_adareason.runs.task import Task, checked_budget
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.forms import infer_forms
from langchain_adareason.tasks.groups import grouped
from langchain_adareason.tasks.rewards.prepare import prepare_reward
from langchain_adareason.tasks.splits import Examples, as_examples, stratified_order

_WAVE_PER_WORKER = 8


def evaluate(methods: Mapping[str, Any], examples: Examples, **options: Unpack[GradingOptions]) -> Evaluation:
    """Run each Runnable on every example, and compare each with the first.

    If the budget runs out, the results cover the examples that every method finished.

    Example:
        ```python
        results = evaluate({"before": program(model), "after": program(smart)}, test_examples)
        results.comparisons["after"].verdict
        ```
    """
    return evaluate_learned(methods, examples, {}, options)


async def aevaluate(
    methods: Mapping[str, Any], examples: Examples, **options: Unpack[GradingOptions]
) -> Evaluation:
    """The async twin of `evaluate`. The methods run through `ainvoke`, on the caller's event loop."""
    return await run_for_async_caller(partial(evaluate, methods, examples, **options))


def evaluate_learned(
    methods: Mapping[str, Any],
    examples: Examples,
    learning: Mapping[str, Spend],
    options: GradingOptions,
    learning_notes: Sequence[str] = (),
) -> Evaluation:
    """`evaluate`, under a budget of which `learning` the named methods has taken a part."""
    check_keywords(options, GradingOptions)
    if not isinstance(methods, Mapping) or not methods or not all(isinstance(name, str) for name in methods):
        raise UsageError('`methods` must name at least one Runnable, as in {"before": chain}.')
    programs = {name: Program.named(name, method, options.get("inputs")) for name, method in methods.items()}
    given, budget = as_examples(examples), options.get("budget")
    if budget is not None:
        budget = checked_budget(budget).for_model(next(iter(programs.values())).model)
    for program in () if options.get("inputs") else programs.values():
        program.check_columns(given)
    # Stratified, so that a run that the budget cuts short still covers every task.
    ordered, reward = grouped(stratified_order(given, seed=0)), prepare_reward(options.get("reward"), given)
    # A finished chain is run as it would be anywhere, unless the caller is keeping its tools from running.
    options = {"allow_tools": not options.get("tool_results"), **options}
    task = Task(
        next(iter(programs.values())), [], ordered, reward, cast("JudgedOptions", options), given=([], given)
    )
    task.tools.check([program.parts for program in programs.values()])
    identity = {
        "optimiser": "evaluate",
        **task.identity,
        "methods": sorted(each.id for each in programs.values()),
    }
    with open_folder(run_dir := options.get("run_dir")) as journal:
        session = Session.find(task, journal, [identity], _trials(programs, ordered))
        session = session.part("", budget, sum(learning.values(), Spend()))
        trials = _trials(programs, session.task.held_out)
        wave = _WAVE_PER_WORKER * session.gate.max_concurrency * len(programs)
        with contextlib.suppress(BudgetExceededError):
            for start in range(0, len(trials), wave):
                session.play(trials[start : start + wave])
        rows = _finished_rows(session, list(programs), trials)
        covered = f"The budget covered {len(rows)} of the {len(given)} examples."
        notes = session.notes([covered] if len(rows) < len(given) else [], session.gate.spend)
        notes += cut_off_notes({name: [row.outcomes[name] for row in rows] for name in programs})
        notes += learning_notes
        evaluation = Evaluation.of(list(programs), rows, session.gate.spend, notes, learning)
        if run_dir:
            evaluation.to_csv(Path(run_dir, "rows.csv"))
            evaluation.save(run_dir)
    return evaluation


def _trials(programs: Mapping[str, Program], examples: Sequence[Example]) -> list[Trial]:
    """Example by example. One that is given twice is asked twice."""
    trials: list[Trial] = []
    repeats: Counter[str] = Counter()
    for example in examples:
        trials += [Trial(program, example, sample=repeats[digest(example)]) for program in programs.values()]
        repeats[digest(example)] += 1
    return trials


def _finished_rows(session: Session, names: list[str], trials: list[Trial]) -> list[Row]:
    rows = []
    spellings: dict[str, str] = {}
    examples = session.task.held_out
    for index, (example, form) in enumerate(zip(examples, infer_forms(examples), strict=True)):
        own = zip(names, trials[index * len(names) : (index + 1) * len(names)], strict=True)
        outcomes = {name: outcome for name, trial in own if (outcome := session.recorded(trial))}
        if len(outcomes) == len(names):
            label = spellings.setdefault(example.answer_text.strip().casefold(), example.answer_text.strip())
            is_label = form.kind in {"label", "yes_no"}
            rows.append(Row(example=example, label=label if is_label else None, outcomes=outcomes))
    return rows
