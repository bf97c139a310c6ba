"""AdaReasoner as a preset of the graph: a learner asks for trials, and is told their scores."""

import warnings
from dataclasses import replace

from langgraph.constants import END

from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.graph.preset import Preset
from langchain_adareason.graph.report import PolicyReport
from langchain_adareason.graph.result import StoredRun
from langchain_adareason.graph.search import PolicySearch
from langchain_adareason.graph.state import Node
from langchain_adareason.papers.adareasoner.estimate import estimate_run
from langchain_adareason.papers.adareasoner.report import policy_report
from langchain_adareason.papers.adareasoner.schedule import Schedule
from langchain_adareason.papers.adareasoner.setup import WEIGHT_IS_STATED, TrainingSetup
from langchain_adareason.papers.adareasoner.survey import any_prompt, survey
from langchain_adareason.papers.adareasoner.waves import Wave, Waves
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.session import Session


class Training(PolicySearch[PolicyReport]):
    """Each round is one wave of trials."""

    stored = StoredRun[PolicyReport]
    setup: TrainingSetup
    _schedule: Schedule

    def __init__(self, setup: TrainingSetup, session: Session) -> None:
        super().__init__(setup, session)
        if not (setup.has_earlier_weight or session.results()):
            session.journal.put(WEIGHT_IS_STATED, True)  # noqa: FBT003
        self._wave = Wave([], [])
        self._outcomes: list[Outcome] = []
        self._has_read = self._is_cut_short = False

    def generator(self) -> Node:
        """At first it only reads each question, as the program would send it."""
        if self._has_read:
            self._outcomes = self._schedule.waves.play(self._wave)
            return "discriminator"
        setup, read = self.setup, survey(self.setup, self.session)
        learner = setup.learner(read.chooser.space, read.questions[: len(setup.task.training)])
        self._schedule = Schedule(
            learner, Waves(self.session, read, setup.base), setup.checkable(read.questions)
        )
        self._has_read = True
        return "proposer"

    def discriminator(self) -> Node:
        self._schedule.record(self._wave, self._outcomes)
        return "modifier"

    def proposer(self) -> Node:
        if (wave := self._schedule.plan()) is None:
            return "verifier"
        self._wave, self.rounds_begun = wave, self.round + 1
        return "generator"

    def modifier(self) -> Node:
        self._schedule.teach(self._wave)
        return "verifier" if self._schedule.stopped else "proposer"

    def out_of_budget(self, error: BudgetExceededError) -> Node:
        """Which trials of the last wave finished depends on timing, so none of them is used."""
        if not self._has_read:
            raise error
        self._is_cut_short = True
        return "verifier"

    def conclude(self) -> tuple[PolicyReport, Policy]:
        if not self._is_cut_short:
            self._schedule.check_held_out()
        if self._schedule.stopped:
            warnings.warn(self._schedule.stopped, stacklevel=1)
        return policy_report(self.setup, self._schedule, self._schedule.learner.selector()), self._policy()

    def baseline_of(self, learned: Policy) -> Policy:
        return learned.but(
            replace(s, chooser=s.chooser and s.chooser.choosing_by(None)) for s in learned.sites
        )

    def best(self) -> tuple[Policy | None, str | None]:
        if not self._has_read:
            return None, None
        return (
            (self._policy(), "policy") if self._schedule.results else (self.baseline_of(self._policy()), None)
        )

    def _policy(self) -> Policy:
        setup, read = self.setup, self._schedule.waves.survey
        chooser = read.chooser.choosing_by(self._schedule.learner.selector())
        sites = setup.base.sites if setup.base else [any_prompt(read.rule)]
        return Policy((replace(each, chooser=chooser) for each in sites), setup.about, setup.embeddings)


ADAREASONER = Preset(
    name="AdaReasoner",
    setup=TrainingSetup,
    estimate=estimate_run,
    begin=Training,
    edges={
        "proposer": ("generator", "verifier"),
        "generator": ("discriminator", "proposer"),
        "discriminator": ("modifier",),
        "modifier": ("proposer", "verifier"),
        "verifier": (END,),
    },
)
