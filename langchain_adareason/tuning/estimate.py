"""What `tune` would cost, found without calling a model."""

from dataclasses import replace
from math import ceil
from statistics import fmean

from langchain_adareason.changes.examples import EXAMPLES_ROOM
from langchain_adareason.changes.kind import Kind
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.length import approximate_tokens
from langchain_adareason.prompting.excerpts import CONTEXT_ROOM
from langchain_adareason.runs.estimate import PROMPT_TOKENS, Estimate, typical_call, typical_grading
from langchain_adareason.runs.preview import text_tokens
from langchain_adareason.runs.statistics import SEARCH_ALPHA
from langchain_adareason.runs.task import Task
from langchain_adareason.runs.verdict import FEWEST_PAIRS
from langchain_adareason.tuning.failures import CASES_SHOWN, TRIALS_TO_WRITE
from langchain_adareason.tuning.rounds import folds
from langchain_adareason.tuning.routes.estimate import estimate_routing
from langchain_adareason.tuning.setup import TuningSetup

_USUALLY_SHOWN = 8
_TOKENS_OF_TURNS = 6


def _example_tokens(task: Task) -> int:
    """What the examples that are usually shown add to a request."""
    size = fmean(
        approximate_tokens(each.conversation)
        + text_tokens(each.answer_text + " ".join(map(str, each.variables.values()))[:CONTEXT_ROOM])
        for each in task.training
    )
    return min(EXAMPLES_ROOM, round(_USUALLY_SHOWN * (size + _TOKENS_OF_TURNS)))


def with_examples(cost: Spend, trials: int, task: Task) -> Spend:
    """What so many untouched `trials` of this `cost` are likely to cost once examples are shown."""
    tokens = trials * _example_tokens(task)
    prices = task.budget.prices
    return cost + Spend(input_tokens=tokens, dollars=prices.dollars(tokens, 0) if prices else 0.0)


def _with_proposals(setup: TuningSetup, trial: Spend, spare_trials: int) -> Spend:
    """The whole run's cost. A model of its own that writes rules may cost far more than a trial."""
    budget = setup.task.budget
    if not setup.options.get("proposer") or all(kind.write is Kind.write for kind in setup.kinds):
        return trial * budget.affordable(Spend(), trial)
    tokens = PROMPT_TOKENS + CASES_SHOWN * setup.preview.input_tokens
    proposal = typical_call(setup.proposer, tokens, budget, "proposer")
    proposals = proposal * min(
        ceil(max(0, spare_trials) / TRIALS_TO_WRITE), budget.affordable(Spend(), proposal)
    )
    return proposals + trial * budget.affordable(proposals, trial)


def estimate_run(setup: TuningSetup) -> Estimate:
    """For a program that calls its model once. `tune` stops early when it has nothing left to try."""
    task, preview = setup.task, setup.preview
    if setup.teaching:
        count, cost = setup.teaching.teacher.likely(preview)
        left = task.budget.part(1 - max(getattr(cost, name) / cap for name, cap in task.budget.caps.items()))
        task = replace(
            task, training=task.training[: max(1, count)], options={**task.options, "budget": left}
        )
        rest = estimate_run(replace(setup, task=task, teaching=None))
        sums = {
            name: getattr(rest, name) + getattr(cost, name)
            for name in ("calls", "input_tokens", "output_tokens")
        }
        dollars = None if rest.dollars is None and not cost.dollars else (rest.dollars or 0) + cost.dollars
        notes = [f"The teacher writes about {count:,} references.", *rest.notes]
        return rest.model_copy(update={**sums, "dollars": dollars, "notes": notes})
    shown = _example_tokens(task) * ("examples" in setup.change)
    each = typical_call(setup.model, preview.input_tokens + shown, task.budget)
    each += typical_call(setup.model, preview.input_tokens, task.budget) * preview.calls_ahead
    each += typical_grading(task, setup.model, preview.input_tokens)
    if routed := estimate_routing(setup, each, shown):
        return routed
    trials = task.budget.affordable(Spend(), each)
    parts, tests = folds(task, trials)
    pairs = tests if task.held_out else parts[-1].stop
    warning = (
        f"The budget covers about {trials} runs of the program, too few for a verdict, so the call would be "
        "handed back untouched. About 100 give a first verdict, and 400 are usual."
    )
    is_short = trials < 2 * FEWEST_PAIRS
    total = _with_proposals(setup, each, trials - 2 * (tests + parts[-1].stop))
    return Estimate.of(
        task, total, pairs if pairs >= FEWEST_PAIRS else 0, [warning] * is_short, alpha=SEARCH_ALPHA
    )
