"""`evaluate`: several Runnables on the same examples."""

import contextlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from langchain_adareason.errors import BudgetExceededError, UsageError
from langchain_adareason.evaluation.episodes import Episode, Runner
from langchain_adareason.evaluation.health import health_notes
from langchain_adareason.evaluation.program import Inputs, as_runnable, infer_inputs, program_identity
from langchain_adareason.evaluation.results import Evaluation, Row
from langchain_adareason.evaluation.splits import as_examples, stratified_order
from langchain_adareason.evaluation.task import Examples, checked_budget, fingerprint
from langchain_adareason.models.async_caller import run_for_async_caller
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.models.gate import Gate
from langchain_adareason.models.journal import digest, open_journal
from langchain_adareason.tasks.forms import infer_forms
from langchain_adareason.tasks.rewards import RewardLike, prepare_reward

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
    if unknown := sorted(options.keys() - EvaluationOptions.__optional_keys__):
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}.")
    if not isinstance(methods, Mapping) or not methods:
        raise UsageError('`methods` must name at least one Runnable, as in {"before": chain}.')
    programs = {name: as_runnable(method, f"The method {name!r}") for name, method in methods.items()}
    inputs = {name: options.get("inputs") or infer_inputs(program) for name, program in programs.items()}
    # In this order, a run that the budget cuts short still covers every task.
    ordered = stratified_order(as_examples(examples), seed=0)
    reward = prepare_reward(options.get("reward"), ordered)
    budget = options.get("budget") and checked_budget(options.get("budget"))
    episodes = [
        Episode(f"{index}/{digest(name)}", program, example, inputs[name](example))
        for index, example in enumerate(ordered)
        for name, program in programs.items()
    ]
    with open_journal(options.get("run_dir")) as journal:
        identities = {
            f"method {name!r}": digest(program_identity(p, models=True)) for name, p in programs.items()
        }
        journal.claim(
            {
                "optimiser": "evaluate",
                "set of examples": fingerprint(ordered),
                "reward": reward.name,
                **identities,
            }
        )
        gate = Gate(
            budget,
            journal.section("calls"),
            max_concurrency=options.get("max_concurrency", 8),
            on_spend=options.get("on_progress"),
        )
        runner = Runner(gate, journal.section("episodes"), reward)
        wave = _WAVE_PER_WORKER * gate.max_concurrency * len(programs)
        with contextlib.suppress(BudgetExceededError):
            for start in range(0, len(episodes), wave):
                runner.run(episodes[start : start + wave])
        outcomes = [runner.recorded(episode.key) for episode in episodes]
        rows = []
        for index, (example, form) in enumerate(zip(ordered, infer_forms(ordered), strict=True)):
            finished = [o for o in outcomes[index * len(programs) : (index + 1) * len(programs)] if o]
            if len(finished) == len(programs):
                label = example.answer if form.kind in {"label", "yes_no"} else None
                rows.append(
                    Row(example=example, label=label, outcomes=dict(zip(programs, finished, strict=True)))
                )
        notes = health_notes([(row.example, o) for row in rows for o in row.outcomes.values()], gate.spend)
        if len(rows) < len(ordered):
            notes.insert(0, f"The budget covered {len(rows)} of the {len(ordered)} examples.")
        evaluation = Evaluation.of(list(programs), rows, gate.spend, notes)
        if run_dir := options.get("run_dir"):
            evaluation.save(run_dir)
            evaluation.to_csv(Path(run_dir, "rows.csv"))
    return evaluation


async def aevaluate(
    methods: Mapping[str, Any], examples: Examples, **options: Unpack[EvaluationOptions]
) -> Evaluation:
    """The async twin of `evaluate`. The methods run through `ainvoke`, on the caller's event loop."""
    return await run_for_async_caller(partial(evaluate, methods, examples, **options))
