"""adv-CoT as a preset of the graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from langgraph.constants import END

from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.graph.run import Edges, Run
from langchain_adareason.graph.state import Node, Output, State
from langchain_adareason.models.names import named_model
from langchain_adareason.models.structure import AnyRunnable
from langchain_adareason.models.wrapper import require_chat_model
from langchain_adareason.papers.adv_cot import nodes
from langchain_adareason.papers.adv_cot.objectives import OBJECTIVES
from langchain_adareason.papers.adv_cot.plan import PromptPlan
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.papers.adv_cot.report import PromptReport
from langchain_adareason.papers.adv_cot.review import review
from langchain_adareason.papers.adv_cot.settings import OptimizationOptions, PromptSettings, Role
from langchain_adareason.papers.adv_cot.state import Progress
from langchain_adareason.papers.adv_cot.workspace import Workspace
from langchain_adareason.prompting.template import NAME_IN_BRACES
from langchain_adareason.runs.preview import Preview
from langchain_adareason.runs.program import Program
from langchain_adareason.runs.session import Session
from langchain_adareason.runs.task import Task, checked_budget
from langchain_adareason.tasks.splits import Examples


@dataclass(frozen=True, slots=True)
class PromptRun:
    """The result of `optimize_prompt`."""

    prompts: Prompts
    """What was learned or, if `report.is_withheld`, what the run started with."""
    report: PromptReport
    learned: Prompts = field(repr=False)
    """What was learned, whatever the verdict."""

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


class PromptSetup(PromptPlan):
    """The arguments of `optimize_prompt`."""

    @classmethod
    def of(cls, model: AnyRunnable | str, examples: Examples, options: OptimizationOptions) -> Self:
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

    def begin(self, session: Session) -> "Game":
        return Game(self, session)


class Game(Run[PromptRun]):
    """The generator against the discriminator. The checkpoint holds all of its state, so a fork can go another way."""

    edges: ClassVar[Edges] = {
        "generator": ("discriminator", "generator"),
        "discriminator": ("proposer", "modifier", "generator", "review", "verifier"),
        "proposer": ("modifier",),
        "modifier": ("generator", "discriminator"),
        "review": ("discriminator",),
        "verifier": (END,),
    }
    no_output: ClassVar[Output] = {"prompts": {}}
    lives_in_checkpoints = True

    def __init__(self, setup: PromptSetup, session: Session) -> None:
        super().__init__(setup, session)
        self._plan = setup
        self._stand_at(Progress(run_id=session.run_id, prompts=setup.baseline))

    def generator(self) -> Node:
        return nodes.generator(self._work)

    def discriminator(self) -> Node:
        return nodes.discriminator(self._work)

    def proposer(self) -> Node:
        return nodes.proposer(self._work)

    def modifier(self) -> Node:
        return nodes.modifier(self._work)

    def review(self) -> Node:
        return review(self._work)

    def verifier(self) -> PromptRun:
        self.session.journal.put("report", nodes.verifier(self._work))
        return self.result()

    def take(self, node: Node) -> State:
        """Within the part of the budget that learning may use."""
        progress = self._work.progress
        try:
            with self._work.phase("learning", self._plan.budget_for_learning(progress.calls_per_episode)):
                self.next = getattr(self, node)()
        except BudgetExceededError:
            progress.is_out_of_budget = True
            self.next = "verifier" if node == "discriminator" else "discriminator"
        progress.step += 1
        return {}

    def go_to(self, progress: Mapping[str, Any]) -> bool:
        self._stand_at(Progress.restored(progress, self.session.journal))
        return True

    @property
    def progress(self) -> dict[str, Any]:
        return self._work.progress.stored(self.session.journal)

    @property
    def round(self) -> int:
        return self._work.progress.round

    @property
    def calls(self) -> int:
        return self._work.progress.spend.calls

    def result(self) -> PromptRun:
        report, learned = PromptReport(**self.session.journal.get("report")), self._work.progress.prompts
        first = self._work.baseline.model_copy(update={"history": learned.history})
        return PromptRun(first if report.is_withheld else learned, report, learned)

    def output(self, result: PromptRun) -> Output:
        return {"prompts": result.prompts.model_dump(mode="json")}

    def save(self, result: PromptRun, folder: str | Path) -> None:
        result.prompts.save(Path(folder, "prompts.json"))
        result.report.save(folder)

    def best(self) -> tuple[Prompts, str]:
        return self._work.progress.prompts, "prompts.json"

    def _stand_at(self, progress: Progress) -> None:
        self.next = progress.next
        self._work = Workspace(self._plan, self.session, progress, lambda event: self.announce(event))  # noqa: PLW0108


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
