"""What stays fixed through a run of adv-CoT: its first prompts, and its split of examples and budget."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError
from langchain_adareason.graph.setup import Setup
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.models.introspect import model_identity
from langchain_adareason.models.names import named_model
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import require_chat_model
from langchain_adareason.papers.adv_cot import wording
from langchain_adareason.papers.adv_cot.checks import placeholders
from langchain_adareason.papers.adv_cot.prompts import Prompt, Prompts
from langchain_adareason.papers.adv_cot.settings import OptimizationOptions, PromptSettings, Role
from langchain_adareason.papers.adv_cot.wording import Part
from langchain_adareason.prompting.template import NAME_IN_BRACES
from langchain_adareason.prompting.vote import Strategy
from langchain_adareason.runs.estimate import PROMPT_TOKENS, Estimate, typical_call
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.program import Program, Trial
from langchain_adareason.runs.task import Task, checked_budget
from langchain_adareason.runs.verdict import FEWEST_PAIRS
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.forms import infer_forms
from langchain_adareason.tasks.groups import group_start
from langchain_adareason.tasks.privacy import labels_of, private_values, redacted
from langchain_adareason.tasks.splits import Examples

if TYPE_CHECKING:
    from langchain_adareason.papers.adv_cot.objectives.base import Objective

_VERDICT_EXAMPLES = 0.35
_STUDY_EXAMPLES = 0.15
_VERDICT_BUDGET = 0.3
_STUDY_BUDGET = 0.18
_FEWEST_STUDIED = 4
_ROOM_TO_GROW = 600
_Texts = TypeVar("_Texts")


@dataclass(frozen=True, kw_only=True)
class PromptSetup(Setup):
    """Examples are known by their place in `examples`."""

    embeds = False

    models: dict[Role, AnyRunnable]
    settings: PromptSettings
    objective: "Objective"

    @classmethod
    def of(cls, model: AnyRunnable | str, examples: Examples, options: OptimizationOptions) -> Self:
        # The objectives need a workspace, which needs this class.
        from langchain_adareason.papers.adv_cot.objectives import OBJECTIVES

        values = {name: value for name, value in options.items() if name in PromptSettings.model_fields}
        values |= {"budget": checked_budget(options.get("budget")), "review": bool(options.get("review"))}
        settings, models = PromptSettings.checked(values), _models(model, options)
        program = Program.around(
            models["generator"],
            options.get("program"),
            options.get("inputs"),
            models["discriminator"],
            placed=NAME_IN_BRACES.findall(settings.instruction or ""),
        )
        task = Task.prepare(program, examples, {**options, **dict(settings)})
        return cls(
            model=models["generator"],
            options=options,
            task=task,
            preview=Preview.of(task),
            models=models,
            settings=settings,
            objective=OBJECTIVES[settings.objective],
        )

    @property
    def budget(self) -> Budget:
        return self.task.budget

    @property
    def examples(self) -> list[Example]:
        return self.task.examples

    @property
    def batch_size(self) -> int:
        return self.settings.batch_size or self.objective.batch_size

    @property
    def demonstrations(self) -> int:
        chosen = self.settings.demonstrations
        return self.objective.demonstrations if chosen is None else chosen

    @property
    def changing_parts(self) -> list[Part]:
        parts: list[Part] = ["instruction", "demonstrations"] if self.demonstrations else ["instruction"]
        return [part for part in parts if self.settings.parts in {"both", part}]

    @property
    def strategy(self) -> Strategy:
        """How answers are picked, unless a study of the verifier says otherwise."""
        return self.objective.strategy if self.settings.verifier else "single"

    def trial(self, prompts: Prompts, index: int, sample: int = 0, reply: str | None = None) -> Trial:
        fields = {"generator", "temperature"} if prompts.strategy == "single" else None
        sent = prompts.model_dump(include=fields, exclude={"history"}, exclude_defaults=True)
        example, source = self.examples[index], digest([sent, reply])
        return Trial(self.task.program, example, prompts.edit(example.variables), source, sample, reply)

    @property
    def baseline_trials(self) -> list[Trial]:
        return [self.trial(self.baseline, index) for index in range(len(self.examples))]

    @cached_property
    def verdict_examples(self) -> range:
        """Those that have no part in learning."""
        count = len(self.task.held_out) or self._affordable(_VERDICT_EXAMPLES, _VERDICT_BUDGET, 2)
        count = count if self.task.held_out or count >= FEWEST_PAIRS else 0
        start = len(self.examples) - count
        return range(start if self.task.held_out else group_start(self.examples, start), len(self.examples))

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
        answers = 1 if self.strategy == "single" else 2 * self.settings.paths
        return 1 + answers + 2 * self.task.reward.calls_per_grade

    def budget_before_verdict(self, calls_per_episode: float = 1.0) -> Budget:
        return self.budget.part(1 - self._verdict_share(calls_per_episode))

    def budget_for_learning(self, calls_per_episode: float = 1.0) -> Budget:
        calls = len(self.study_examples) * self.settings.paths * (calls_per_episode + 1)
        study_share = self._share(calls, _STUDY_BUDGET)
        return self.budget.part(1 - self._verdict_share(calls_per_episode) - study_share)

    @cached_property
    def baseline(self) -> Prompts:
        """What the user started with: one path, and no demonstrations."""
        first = self.objective.first_prompts(has_program=self.options.get("program") is not None)
        instruction = first.instruction if self.settings.instruction is None else self.settings.instruction
        forms = set(infer_forms(self.task.training))
        form = next((form for form in forms if len(forms) == 1 and form.kind != "choice"), None)
        changes = {"generator": Prompt(instruction=instruction), "variables": self._variables(instruction)}
        return first.model_copy(update={**changes, "paths": self.settings.paths, "answer_form": form})

    @property
    def frozen(self) -> list[str]:
        ours = self.settings.instruction is None and wording.ANSWER_LINE in self.baseline.instruction
        return [wording.ANSWER_LINE] if ours else self.settings.frozen

    @property
    def only_adds(self) -> bool:
        """Whether every sentence of the user's instruction must stay."""
        return self.objective.keeps_sentences and bool(self.settings.instruction) and not self.settings.frozen

    @cached_property
    def kept(self) -> frozenset[str]:
        """What is no example's own: the labels, and the values in the user's instruction."""
        return labels_of(self.examples).union(private_values(self.baseline.instruction))

    def redacted(self, texts: _Texts) -> _Texts:
        """Those of one example, as they may be stored and shown."""
        return redacted(texts, self.redact, keep=self.kept)

    def screened(self, written: str) -> str:
        """What the proposer or the modifier wrote. It is no example's text, which a user's function expects."""
        return written if callable(self.redact) else self.redacted(written)

    @property
    def max_length(self) -> int:
        return self.settings.max_length or len(self.baseline.instruction) + _ROOM_TO_GROW

    @property
    def identities(self) -> list[dict[str, Any]]:
        models = {
            f"{role}'s model": model_identity(m) for role, m in self.models.items() if role != "generator"
        }
        settings = self.settings.model_dump(exclude={"budget", "max_concurrency", "review"})
        identity = self.identity("optimize_prompt", **models, **settings)
        return [identity, identity | self.task.stated_identity]

    def estimate(self) -> Estimate:
        each = typical_call(self.model, self.preview.input_tokens + PROMPT_TOKENS, self.budget)
        budgets = (self.budget, self.budget_before_verdict(), self.budget_for_learning())
        calls, before_verdict, learning = (budget.affordable(Spend(), each) for budget in budgets)
        # A round's batch, its judgements, and one candidate tried to the end.
        needed, warnings = 6 * self.batch_size, []
        if learning < needed:
            warnings.append(
                f"The budget is too small to learn much: it leaves {learning} calls for learning, and one round "
                f"takes about {needed}."
            )
        if unknown := sorted(
            placeholders(self.baseline.instruction) - {"question", *self.baseline.variables}
        ):
            warnings.append(
                f"The instruction's {{{unknown[0]}}} is no variable of the examples, so it is sent as it stands."
            )
        checks = min(len(self.verdict_examples), -((before_verdict - calls) // self.calls_per_pair))
        return Estimate.of(
            self.task, each * calls, checks, warnings, ["The run ends under budget if its rounds need less."]
        )

    def _variables(self, instruction: str) -> list[str]:
        offered = {name for example in self.examples for name in example.variables} - {"question"}
        names = sorted(offered & set(NAME_IN_BRACES.findall(instruction)))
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
        calls = len(self.verdict_examples) * self.calls_per_pair * calls_per_episode
        return self._share(calls, _VERDICT_BUDGET)

    def _share(self, calls: float, most: float) -> float:
        if self.budget.caps.keys() == {"calls"} and self.budget.calls:
            return min(most, calls / self.budget.calls)
        return most if calls else 0.0


def _models(model: AnyRunnable | str, options: OptimizationOptions) -> dict[Role, AnyRunnable]:
    """A role left out takes the generator's model; the modifier takes the proposer's first."""

    def loaded(given: AnyRunnable | str) -> AnyRunnable:
        require_chat_model(chat_model := named_model(given))
        return chat_model

    return {
        "generator": loaded(model),
        "discriminator": loaded(options.get("discriminator") or model),
        "proposer": loaded(options.get("proposer") or model),
        "modifier": loaded(options.get("modifier") or options.get("proposer") or model),
    }
