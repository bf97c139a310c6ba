"""What choosing a route would cost, found without calling a model."""

from langchain_adareason.models.budget import Spend
from langchain_adareason.runs.estimate import Estimate, typical_call, typical_grading
from langchain_adareason.runs.verdict import FEWEST_PAIRS
from langchain_adareason.tuning.routes.candidates import (
    ENOUGH_QUESTIONS,
    MOST_QUESTIONS,
    model_of,
    plain_candidates,
    price_source,
)
from langchain_adareason.tuning.setup import TuningSetup


def estimate_routing(setup: TuningSetup, searching: Spend, example_tokens: float) -> Estimate | None:
    """None where no route would be tried. What the candidates leave may go to trials that cost `searching`."""
    task, routes, preview = setup.task, setup.routes, setup.preview
    candidates = plain_candidates(setup)
    if not (routes.models or routes.unlabelled) or len(candidates) == 1:
        return None
    grading = typical_grading(task, setup.model, preview.input_tokens)
    costs = [
        typical_call(model_of(setup, each.arm), preview.input_tokens + added, task.budget, each.arm.role)
        for added in ([0, example_tokens] if "examples" in setup.change else [0])
        for each in candidates
    ]
    # The cheapest may be asked twice, as its own second opinion.
    costs.append(min(costs, key=lambda cost: cost.dollars))
    a_question = sum((cost * (1 + preview.calls_ahead) + grading for cost in costs), Spend())
    asked = min(len(task.examples), MOST_QUESTIONS) * len(costs)
    trials = min(asked, task.budget.affordable(Spend(), a_question, len(costs)))
    total = a_question * trials // len(costs)
    if routes.labelled and setup.change - {"model"}:
        total += searching * task.budget.affordable(total, searching)
    # A short budget drops candidates, but never the last beside the user's call.
    pairs = min(
        len(task.held_out or task.training), max(trials // len(costs), min(ENOUGH_QUESTIONS, trials // 2))
    )
    warnings = []
    if pairs < FEWEST_PAIRS:
        warnings.append(
            f"The budget covers about {trials} runs of the program, too few to choose a route, so the call "
            "would be handed back untouched. Allow about 100 for each model."
        )
    unpriced = [
        name or "your model" for name in ("", *routes.models) if price_source(setup, name) == "unknown"
    ]
    if routes.models and unpriced:
        warnings.append(
            f"No price is known for {', '.join(unpriced)}, so a cheaper model may not look cheaper. "
            "Give Budget(prices=..., prices_by_model=...), or --prices and --model-prices."
        )
    note = f"Each question is put once to each of up to {len(costs)} candidates: a model, with its thinking and prompt."
    return Estimate.of(task, total, pairs if pairs >= FEWEST_PAIRS else 0, warnings, [note])
