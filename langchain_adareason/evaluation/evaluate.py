"""`evaluate`: several Runnables on the same examples."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from langchain_adareason.digest import digest
from langchain_adareason.errors import BudgetExceededError, UsageError, check_keywords
from langchain_adareason.evaluation.episodes import Episode, Runner
from langchain_adareason.evaluation.health import cut_off_notes, health_notes
from langchain_adareason.evaluation.identity import program_identity
from langchain_adareason.evaluation.program import Inputs, as_runnable, infer_inputs
from langchain_adareason.evaluation.results import Evaluation, Row
from langchain_adareason.evaluation.splits import as_examples, stratified_order
from langchain_adareason.evaluation.task import Examples, checked_budget, fingerprint
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.models.journal import Journal, open_journal
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.forms import infer_forms
from langchain_adareason.tasks.rewards.prepare import RewardLike, prepare_reward

EVALUATED = "evaluated"
"""The note in an episode's scope that holds its example."""

_WAVE_PER_WORKER = 8


class EvaluationOptions(TypedDict, total=False):
    """The keyword arguments of `evaluate`."""

    reward: RewardLike
    budget: Budget | None
    """No cap by default. If it runs out, the results cover the examples that every method finished."""
    run_dir: str | Path | None
    """Keep the journal and the results here. The same call resumes, and may add methods or budget."""
    max_concurrency: int
    inputs: Inputs | None
    on_progress: Callable[[Spend], None] | None


def evaluate(
    methods: Mapping[str, Any], examples: Examples, **options: Unpack[EvaluationOptions]
) -> Evaluation:
    """Run each Runnable on every example, and compare each with the first.

    Example:
        ```python
        results = evaluate({"before": program(model), "after": program(smart)}, test_examples)
        results.comparisons["after"].verdict
        ```
    """
    return evaluate_prepared(methods, examples, {}, options)


async def aevaluate(
    methods: Mapping[str, Any], examples: Examples, **options: Unpack[EvaluationOptions]
) -> Evaluation:
    """The async twin of `evaluate`. The methods run through `ainvoke`, on the caller's event loop."""
    return await run_for_async_caller(partial(evaluate, methods, examples, **options))


def evaluate_prepared(
    methods: Mapping[str, Any],
    examples: Examples,
    learning: Mapping[str, Spend],
    options: EvaluationOptions,
    learning_notes: Sequence[str] = (),
) -> Evaluation:
    """`evaluate`, under a budget of which `learning` the named methods has taken a part."""
    check_keywords(options, EvaluationOptions)
    if not isinstance(methods, Mapping) or not methods or not all(isinstance(name, str) for name in methods):
        raise UsageError('`methods` must name at least one Runnable, as in {"before": chain}.')
    programs = {name: as_runnable(method, f"The method {name!r}") for name, method in methods.items()}
    inputs = {name: options.get("inputs") or infer_inputs(program) for name, program in programs.items()}
    given = as_examples(examples)
    reward = prepare_reward(options.get("reward"), given)
    budget = None if options.get("budget") is None else checked_budget(options.get("budget"))
    with open_journal(options.get("run_dir")) as journal:
        identity = {"optimiser": "evaluate", "set of examples": fingerprint(given), "reward": reward.name}
        for name, program in programs.items():
            identity |= program_identity(program, f"method {name!r}")
        journal.claim(identity)
        ordered = _in_order(given, journal)
        episodes = [
            Episode(_key(index, name), program, example, inputs[name](example), {EVALUATED: example})
            for index, example in enumerate(ordered)
            for name, program in programs.items()
        ]
        runner = Runner.on(journal, budget, reward, options, sum(learning.values(), Spend()))
        gate = runner.gate
        wave = _WAVE_PER_WORKER * gate.max_concurrency * len(programs)
        with contextlib.suppress(BudgetExceededError):
            for start in range(0, len(episodes), wave):
                runner.run(episodes[start : start + wave])
        rows = _finished_rows(ordered, list(programs), runner)
        notes = health_notes([(row.example, o) for row in rows for o in row.outcomes.values()], gate.spend)
        notes += cut_off_notes({name: [row.outcomes[name] for row in rows] for name in programs})
        if len(rows) < len(ordered):
            notes.insert(0, f"The budget covered {len(rows)} of the {len(ordered)} examples.")
        evaluation = Evaluation.of(list(programs), rows, gate.spend, [*notes, *learning_notes], learning)
        if run_dir := options.get("run_dir"):
            evaluation.to_csv(Path(run_dir, "rows.csv"))
            evaluation.save(run_dir)
    return evaluation


def _key(index: int, name: str) -> str:
    return f"{index}/{digest(name)}"


def _in_order(examples: list[Example], journal: Journal) -> list[Example]:
    """Stratified, so that a run that the budget cuts short still covers every task."""
    # Journaled, since episodes are known by their place and the examples may come in another order next time.
    if journal.get("order") is None:
        journal.put("order", [digest(example) for example in stratified_order(examples, seed=0)])
    by_digest = {digest(example): example for example in examples}
    return [by_digest[each] for each in journal.get("order")]


def _finished_rows(examples: list[Example], names: list[str], runner: Runner) -> list[Row]:
    rows = []
    spellings: dict[str, str] = {}
    for index, (example, form) in enumerate(zip(examples, infer_forms(examples), strict=True)):
        outcomes = {name: outcome for name in names if (outcome := runner.recorded(_key(index, name)))}
        if len(outcomes) == len(names):
            label = spellings.setdefault(example.answer.strip().casefold(), example.answer.strip())
            is_label = form.kind in {"label", "yes_no"}
            rows.append(Row(example=example, label=label if is_label else None, outcomes=outcomes))
    return rows
