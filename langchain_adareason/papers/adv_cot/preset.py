"""adv-CoT as a preset of the graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from langgraph.constants import END

from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.graph.preset import Preset
from langchain_adareason.graph.run import Run
from langchain_adareason.graph.state import Node, Output, State
from langchain_adareason.papers.adv_cot import nodes
from langchain_adareason.papers.adv_cot.prompts import Prompts
from langchain_adareason.papers.adv_cot.report import PromptReport
from langchain_adareason.papers.adv_cot.review import review
from langchain_adareason.papers.adv_cot.setup import PromptSetup
from langchain_adareason.papers.adv_cot.state import Progress
from langchain_adareason.papers.adv_cot.workspace import Workspace
from langchain_adareason.runs.session import Session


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


class Game(Run[PromptRun]):
    """The generator against the discriminator. The checkpoint holds all of its state, so a fork can go another way."""

    no_output: ClassVar[Output] = {"prompts": {}}
    lives_in_checkpoints = True
    setup: PromptSetup

    def __init__(self, setup: PromptSetup, session: Session) -> None:
        super().__init__(setup, session)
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
            with self._work.phase("learning", self.setup.budget_for_learning(progress.calls_per_episode)):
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
        self._work = Workspace(self.setup, self.session, progress, lambda event: self.announce(event))  # noqa: PLW0108


ADV_COT = Preset(
    name="adv-CoT",
    setup=PromptSetup,
    estimate=PromptSetup.estimate,
    begin=Game,
    edges={
        "generator": ("discriminator", "generator"),
        "discriminator": ("proposer", "modifier", "generator", "review", "verifier"),
        "proposer": ("modifier",),
        "modifier": ("generator", "discriminator"),
        "review": ("discriminator",),
        "verifier": (END,),
    },
)
