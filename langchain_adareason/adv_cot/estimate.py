"""What a run of adv-CoT would cost, found without calling a model."""

from langchain_adareason.adv_cot.checks import placeholders
from langchain_adareason.adv_cot.run import Run
from langchain_adareason.evaluation.estimate import Estimate, typical_call
from langchain_adareason.evaluation.probe import dry_requests, mean_input_tokens
from langchain_adareason.models.budget import Spend

PROMPT_TOKENS = 250
"""Instructions, demonstrations and judged answers, averaged over the roles."""
_FEWEST_EXAMPLES = 16


def estimate_run(run: Run) -> Estimate:
    """Also stops a program with tools that the caller has not agreed to run."""
    resources, settings = run.resources, run.settings
    requests = dry_requests(
        resources.probe, resources.example_input, run.examples, allow_tools=resources.allow_tools
    )
    each = typical_call(resources.model("generator"), mean_input_tokens(requests) + PROMPT_TOKENS, run.budget)
    calls = run.budget.affordable(Spend(), each)
    learning = run.budget_for_learning().affordable(Spend(), each)
    # A round's batch, its judgements, and one candidate tried to the end.
    needed = 6 * settings.examples_per_round
    warnings = []
    if learning < needed:
        warnings.append(
            f"The budget is too small to learn much: it leaves {learning} calls for learning, and one round "
            f"takes about {needed}."
        )
    if len(run.task.training) < _FEWEST_EXAMPLES:
        warnings.append(f"{len(run.task.training)} examples are too few to learn from; about 100 are usual.")
    known = {"question", *run.baseline.variables}
    if unknown := sorted(placeholders(run.baseline.instruction) - known):
        warnings.append(
            f"The instruction's {{{unknown[0]}}} is no variable of the examples, so it is sent as it stands."
        )
    left = calls - run.budget_before_verdict().affordable(Spend(), each)
    checks = min(len(run.verdict_examples), -(-left // run.calls_per_pair))
    notes = [*run.task.notes, "The run ends under budget if its rounds need less."]
    return Estimate.of(each * calls, run.budget, checks, notes, warnings)
