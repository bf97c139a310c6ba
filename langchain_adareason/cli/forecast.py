"""`adareason evaluate --dry-run`: what a comparison would cost, found without calling a model."""

from collections.abc import Sequence

from langchain_adareason.adv_cot.runnable import AdvCoT
from langchain_adareason.evaluation.estimate import Estimate, typical_call
from langchain_adareason.evaluation.probe import dry_requests, mean_input_tokens, probe_program
from langchain_adareason.evaluation.program import ProgramFactory, build_program, infer_inputs
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.models.introspect import innermost
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import ChatModelWrapper
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.base import Reward

_NOTE = "Each call of a method is taken to be as long as its first, and a method still to be learned as the bare call."


def estimate_evaluation(
    methods: Sequence[AnyRunnable],
    program: ProgramFactory | None,
    examples: Sequence[Example],
    reward: Reward,
    budget: Budget,
    allowances: Sequence[Budget],
) -> Estimate:
    """`allowances` are those of the methods that learn, which are taken to be spent in full."""
    calls = [
        call
        for method in methods
        for call in [_first_call(method, program, examples, budget)]
        * (_calls(method) + reward.calls_per_grade)
    ]
    row = sum(calls, Spend())
    cheapest = min(calls, key=lambda call: call.input_tokens)
    learning = sum((cheapest * allowance.affordable(Spend(), cheapest) for allowance in allowances), Spend())
    rows = min(len(examples), budget.affordable(learning, row))
    warnings = (
        [f"The budget covers about {rows} of the {len(examples)} examples."] if rows < len(examples) else []
    )
    return Estimate.of(learning + row * rows, budget, rows, [_NOTE], warnings)


def _calls(method: AnyRunnable) -> int:
    return method.calls_per_question if isinstance(method, AdvCoT) else 1


def _first_call(
    method: AnyRunnable, program: ProgramFactory | None, examples: Sequence[Example], budget: Budget
) -> Spend:
    def around(stand_in: AnyRunnable) -> AnyRunnable:
        if isinstance(method, ChatModelWrapper):
            stand_in = method.model_copy(update={"model": stand_in})
        return build_program(program, stand_in)

    model = innermost(method)
    probe = probe_program(around, model)
    return typical_call(
        model, mean_input_tokens(dry_requests(probe, infer_inputs(probe), examples, allow_tools=True)), budget
    )
