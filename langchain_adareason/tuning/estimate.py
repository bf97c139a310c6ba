"""How `tune` divides its budget, and what it would cost, found without calling a model."""

from itertools import pairwise
from math import ceil
from statistics import fmean

from langchain_adareason.changes.examples import EXAMPLES_ROOM
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.length import approximate_tokens
from langchain_adareason.prompting.excerpts import CONTEXT_ROOM
from langchain_adareason.runs.estimate import PROMPT_TOKENS, Estimate, typical_call, typical_grading
from langchain_adareason.runs.preview import text_tokens
from langchain_adareason.runs.statistics import SEARCH_ALPHA
from langchain_adareason.runs.task import Task
from langchain_adareason.runs.verdict import FEWEST_PAIRS
from langchain_adareason.tuning.failures import CASES_SHOWN, TRIALS_A_RULE
from langchain_adareason.tuning.routes.estimate import estimate_routing
from langchain_adareason.tuning.setup import TuningSetup

_USUAL_PAIRS = 100
_MOST_FOR_THE_VERDICT = 0.7
_MANY_ROUNDS, _FEW_ROUNDS = (0, 0.3, 0.55, 0.8, 1), (0, 0.55, 1)
_ENOUGH_FOR_MANY = 60
_USUALLY_SHOWN = 8
_TOKENS_OF_TURNS = 6


def folds(task: Task, trials: int) -> tuple[list[range], int]:
    """The training rows that each round scores, and the number of test examples to keep calls for.

    Scoring takes half of the trials, and more where that would leave the verdict with few pairs.
    """
    tests = min(len(task.held_out), trials // 4)
    trials -= 2 * tests
    pairs = max(
        trials // 4,
        min(_USUAL_PAIRS, int(_MOST_FOR_THE_VERDICT * trials / 2)),
        min(FEWEST_PAIRS, trials // 2),
        1,
    )
    pairs = min(pairs, len(task.training))
    shares = (
        _MANY_ROUNDS if pairs >= _ENOUGH_FOR_MANY else _FEW_ROUNDS if pairs >= 2 * FEWEST_PAIRS else (0, 1)
    )
    return [range(round(start * pairs), round(end * pairs)) for start, end in pairwise(shares)], tests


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


def _with_proposals(setup: TuningSetup, trial: Spend, spare_trials: int) -> Spend | None:
    """The whole run's cost, where another model writes rules, which may be far dearer."""
    if not setup.options.get("proposer") or "prompt" not in setup.change:
        return None
    budget, tokens = setup.task.budget, PROMPT_TOKENS + CASES_SHOWN * setup.preview.input_tokens
    proposal = typical_call(setup.proposer, tokens, budget, "proposer")
    proposals = proposal * min(
        ceil(max(0, spare_trials) / TRIALS_A_RULE), budget.affordable(Spend(), proposal)
    )
    return proposals + trial * budget.affordable(proposals, trial)


def estimate_run(setup: TuningSetup) -> Estimate:
    """For a program that calls its model once. `tune` stops early when it has nothing left to try."""
    task, preview = setup.task, setup.preview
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
    total = _with_proposals(setup, each, trials - 2 * (tests + parts[-1].stop)) or each * trials
    return Estimate.of(
        task, total, pairs if pairs >= FEWEST_PAIRS else 0, [warning] * is_short, alpha=SEARCH_ALPHA
    )
