"""What stays fixed through a run: its settings, examples and split."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_adareason.adv_cot import wording
from langchain_adareason.adv_cot.prompts import PLACEHOLDER, Prompt, Prompts
from langchain_adareason.adv_cot.resources import Resources
from langchain_adareason.adv_cot.settings import Role, Settings
from langchain_adareason.errors import UsageError
from langchain_adareason.evaluation.identity import program_identity
from langchain_adareason.evaluation.task import Task, budget_identity, checked_budget
from langchain_adareason.evaluation.verdict import FEWEST_PAIRS
from langchain_adareason.models.budget import Budget
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.forms import infer_forms

_VERDICT_EXAMPLES = 0.35
_STUDY_EXAMPLES = 0.15
_VERDICT_BUDGET = 0.3
_STUDY_BUDGET = 0.18
_FEWEST_STUDIED = 4
_ROOM_TO_GROW = 600


@dataclass(frozen=True)
class Run:
    """One run. Examples are known by their place in `examples`."""

    resources: Resources
    settings: Settings
    task: Task

    @cached_property
    def budget(self) -> Budget:
        return checked_budget(self.settings.budget)

    @cached_property
    def examples(self) -> list[Example]:
        return [*self.task.training, *self.task.held_out]

    @cached_property
    def verdict_examples(self) -> range:
        """Those that have no part in learning."""
        count = len(self.task.held_out) or self._affordable(_VERDICT_EXAMPLES, _VERDICT_BUDGET, 2)
        return range(
            len(self.examples) - (count if count >= FEWEST_PAIRS or self.task.held_out else 0),
            len(self.examples),
        )

    @cached_property
    def study_examples(self) -> range:
        """Those on which the verifier is measured against a vote."""
        count = self._affordable(_STUDY_EXAMPLES, _STUDY_BUDGET, 2 * self.settings.paths)
        count = count if self.settings.verifier and count >= _FEWEST_STUDIED else 0
        return range(self.verdict_examples.start - count, self.verdict_examples.start)

    @property
    def learning_examples(self) -> range:
        return range(self.study_examples.start)

    @property
    def calls_per_pair(self) -> int:
        """Of the verdict, for a program that makes one call."""
        verifies = self.settings.as_published and self.settings.verifier
        return 1 + (2 * self.settings.paths if verifies else 1) + 2 * self.task.reward.calls_per_grade

    def budget_before_verdict(self, calls_per_episode: float = 1.0) -> Budget:
        return self.budget.part(1 - self._verdict_share(calls_per_episode))

    def budget_for_learning(self, calls_per_episode: float = 1.0) -> Budget:
        calls = len(self.study_examples) * self.settings.paths * (calls_per_episode + 1)
        return self.budget.part(
            1 - self._verdict_share(calls_per_episode) - self._share(calls, _STUDY_BUDGET)
        )

    @cached_property
    def baseline(self) -> Prompts:
        """What the user started with: one path, and no demonstrations."""
        settings = self.settings
        instruction = settings.instruction
        if instruction is None:
            plain = f"{wording.STEP_BY_STEP} {wording.ANSWER_LINE}"
            instruction = (
                "" if self.resources.program else wording.STEP_BY_STEP if settings.as_published else plain
            )
        forms = set(infer_forms(self.task.training))
        return Prompts(
            generator=Prompt(instruction=instruction),
            discriminator=Prompt(
                instruction=wording.PAPER_DISCRIMINATOR if settings.as_published else wording.DISCRIMINATOR
            ),
            options=wording.PAPER_OPTIONS if settings.as_published else wording.OPTIONS,
            discriminator_reasons=settings.objective != "adv-icl",
            variables=self._variables(instruction),
            paths=settings.paths,
            temperature=0.6 if settings.as_published else None,
            answer_form=next((form for form in forms if len(forms) == 1 and form.kind != "choice"), None),
        )

    @property
    def frozen(self) -> list[str]:
        ours = self.settings.instruction is None and wording.ANSWER_LINE in self.baseline.instruction
        return [wording.ANSWER_LINE] if ours else self.settings.frozen

    @property
    def max_length(self) -> int:
        return self.settings.max_length or len(self.baseline.instruction) + _ROOM_TO_GROW

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What must stay the same for the run to be resumed."""
        roles: tuple[Role, ...] = ("discriminator", "proposer", "modifier")
        return {
            "optimiser": "optimize_prompt",
            "model": model_identity(self.resources.model("generator")),
            **{f"{role}'s model": model_identity(self.resources.model(role)) for role in roles},
            **self.task.identity,
            **program_identity(self.resources.probe),
            "budget": budget_identity(self.budget),
            **self.settings.model_dump(exclude={"budget", "max_concurrency", "review"}),
        }

    def _variables(self, instruction: str) -> list[str]:
        offered = {name for example in self.examples for name in example.variables} - {"question"}
        names = sorted(offered & set(PLACEHOLDER.findall(instruction)))
        for example in self.examples:
            if absent := [name for name in names if name not in example.variables]:
                raise UsageError(
                    f"The instruction uses {{{absent[0]}}}, which example {example.label} lacks."
                )
        return names

    def _affordable(self, of_examples: float, of_budget: float, calls_each: int) -> int:
        count = int(of_examples * len(self.task.training))
        return min(count, int(of_budget * self.budget.calls / calls_each)) if self.budget.calls else count

    def _verdict_share(self, calls_per_episode: float) -> float:
        return self._share(
            len(self.verdict_examples) * self.calls_per_pair * calls_per_episode, _VERDICT_BUDGET
        )

    def _share(self, calls: float, most: float) -> float:
        if self.budget.caps.keys() == {"calls"} and self.budget.calls:
            return min(most, calls / self.budget.calls)
        return most if calls else 0.0
