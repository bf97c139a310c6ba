"""What `adareason evaluate` would cost, found without calling a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from langchain_adareason.baselines.sampling import SelfConsistency
from langchain_adareason.cli.methods import Learning
from langchain_adareason.errors import UsageError
from langchain_adareason.models.budget import Spend
from langchain_adareason.models.introspect import innermost
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import ChatModelWrapper
from langchain_adareason.papers.adv_cot.runnable import AdvCoT
from langchain_adareason.runs.estimate import PROMPT_TOKENS, Estimate, typical_call
from langchain_adareason.runs.inputs import ProgramFactory, build_program
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.program import Program
from langchain_adareason.runs.task import Task
from langchain_adareason.runs.verdict import FEWEST_PAIRS

_NOTE = (
    "Assumes that the program calls its model once, that learning spends its whole share, and that nothing of "
    "this run was paid for before."
)


@dataclass(frozen=True, slots=True)
class Comparing:
    """A comparison as planned. In `methods`, the bare model stands for one that is still to be learned."""

    methods: Sequence[AnyRunnable]
    program: ProgramFactory | None
    task: Task
    learning: Learning

    def check_room(self) -> None:
        """Raise if the cap on calls would be spent before one example has every method's answer."""
        learning = sum(self.learning.share(name).calls or 0 for name in self.learning.names)
        row = sum(_calls(method) + self.task.reward.calls_per_grade for method in self.methods)
        if self.task.budget.calls and self.task.budget.calls < learning + row:
            answers = row * len(self.task.examples)
            most = sum(map(self.learning.most_calls, self.learning.names))
            # Unless its calls are given, learning takes up to half of a higher cap.
            needed = answers + (most if self.learning.calls_each else min(most, answers))
            raise UsageError(
                f"The budget leaves nothing to compare on: learning takes {learning} calls, and each example "
                f"{row}. Raise --max-calls to {needed} to cover them all."
            )

    def estimate(self) -> Estimate:
        model = innermost(self.methods[0])
        # A rating, a grade or a call for learning holds an instruction and a reply besides the question.
        longer = typical_call(model, self._first_request_tokens(model) + PROMPT_TOKENS, self.task.budget)
        row = Spend()
        for method in self.methods:
            first = typical_call(model, self._first_request_tokens(method), self.task.budget)
            answers = _calls(method) if isinstance(method, SelfConsistency) else 1
            row += first * answers + longer * (_calls(method) - answers + self.task.reward.calls_per_grade)
        allowances = map(self.learning.share, self.learning.names)
        learning = longer * sum(allowance.affordable(Spend(), longer) for allowance in allowances)
        rows = min(len(self.task.examples), self.task.budget.affordable(learning, row))
        short = f"The budget covers about {rows} of the {len(self.task.examples)} examples."
        warnings = [short] if rows < len(self.task.examples) else []
        return Estimate.of(
            self.task, learning + row * rows, rows if rows >= FEWEST_PAIRS else 0, warnings, [_NOTE]
        )

    def _first_request_tokens(self, method: AnyRunnable) -> float:
        def around(stand_in: AnyRunnable) -> AnyRunnable:
            if isinstance(method, ChatModelWrapper):
                stand_in = method.model_copy(update={"model": stand_in})
            return build_program(self.program, stand_in)

        return Preview.of(replace(self.task, program=Program.around(innermost(method), around))).input_tokens


def _calls(method: AnyRunnable) -> int:
    return method.calls_per_question if isinstance(method, AdvCoT) else 1
