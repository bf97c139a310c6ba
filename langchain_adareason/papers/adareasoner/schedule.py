"""Sharing a budget between learning and the verdict, in waves that do not depend on concurrency."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from langchain_adareason.models.budget import Spend
from langchain_adareason.papers.adareasoner.estimate import planned_checks
from langchain_adareason.papers.adareasoner.learners.base import Learner, Suggestion
from langchain_adareason.papers.adareasoner.waves import Wave, Waves
from langchain_adareason.policy.actions.action import Action
from langchain_adareason.runs.health import hopeless
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.verdict import FEWEST_PAIRS

_WAVE_UNIT = 16
_MOST_WAVES = 16
_CHECKS_START, _CHECKS_END = 0.38, 0.95
"""Of the budget. Earlier checks would measure a policy that has learned little."""
_TRIALS_PER_QUESTION = 3


@dataclass(frozen=True, slots=True)
class Check:
    """The baseline and the policy of the time, on a question that the policy had not seen."""

    question: int
    action: Action
    before: Outcome
    after: Outcome


@dataclass
class Schedule:
    """Drives a learner, which is told only what the journal's waves say was played.

    Without held-out questions the verdict is prequential: a question is first scored by the policy as it
    stands and by the baseline, and only then may the learner use it, those two outcomes included.
    """

    learner: Learner
    waves: Waves
    checkable: list[int]
    """The questions that the verdict may use: the training ones, or else held-out ones."""

    results: list[tuple[Suggestion, Outcome]] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    stopped: str | None = None
    _played: Spend = field(default_factory=Spend)
    _available: list[int] = field(default_factory=list)
    _unseen: list[int] = field(default_factory=list)
    _spare: list[int] = field(default_factory=list)
    _size = _wanted = _reserved = 0

    def __post_init__(self) -> None:
        task = self.waves.session.task
        self._held_out = self.checkable if task.held_out else []
        most = planned_checks(10**9, len(task.training), None)
        self._unseen = [] if self._held_out else self.checkable[::-1][:most][::-1]
        others = sorted(set(range(len(task.training))) - set(self._unseen))
        self._available, self._spare = others[:_WAVE_UNIT], others[_WAVE_UNIT:]

    def plan(self) -> Wave | None:
        """The next wave. None when the budget is spent, or the learner has nothing left to try and all is checked."""
        if not self.results:
            return self._wave(min(_WAVE_UNIT, max(1, self._affordable() // 4)), 0, 0.0)
        if not self._size:
            self._divide_budget()
        if (room := self._affordable() - self._reserved) <= 0:
            # A run that another release planned may have gone further than this one would.
            return self.waves.next(Wave([], []))
        count = min(self._size, room if self._is_predictable() else max(1, room // 2))
        progress = (len(self.results) + count) / (len(self.results) + room)
        due = math.ceil(self._wanted * min(1, (progress - _CHECKS_START) / (_CHECKS_END - _CHECKS_START)))
        checks = max(0, min(due - len(self.checks), count // 2))
        return self._wave(count, checks, progress) or self._wave(count, count // 2, progress)

    def record(self, wave: Wave, outcomes: Sequence[Outcome]) -> None:
        """Take in a wave's scores, and pair those of its checks."""
        results = list(zip([*wave.checking, *wave.learning], outcomes, strict=True))
        self.results += results
        self._played = sum((outcome.spend + outcome.grading for outcome in outcomes), self._played)
        checks: dict[int, Check] = {}
        for each, outcome in results[: len(wave.checking)]:
            before = checks[each.question].before if each.question in checks else outcome
            checks[each.question] = Check(each.question, each.action, before, outcome)
        self.checks += checks.values()
        seen = dict.fromkeys(each.question for each, _ in results)
        self._available = list(dict.fromkeys([*self._available, *seen]))
        examples = self.waves.session.task.examples
        groups = {examples[question].group for question in seen} - {None}
        self._unseen = [
            each for each in self._unseen if each not in seen and examples[each].group not in groups
        ]
        patience = max(2 * _WAVE_UNIT, self.waves.survey.chooser.space.breadth)
        self.stopped = hopeless([outcome for _, outcome in self.results], at_least=patience)

    def teach(self, wave: Wave) -> None:
        """Tell the learner of the wave that was last recorded."""
        results = self.results[-len(wave.checking) - len(wave.learning) :]
        self.learner.tell(results[len(wave.checking) :], results[: len(wave.checking)])

    def check_held_out(self) -> None:
        if self.stopped or len(self._held_out) < FEWEST_PAIRS:
            return
        sides = self._sides(self._held_out)
        trials = [(self.waves.trial(old), self.waves.trial(new)) for old, new in sides]
        pairs = self.waves.session.compare(trials, self.waves.survey.spend + self._played)
        self.checks += [
            Check(new.question, new.action, pair.before, pair.after)
            for (_, new), pair in zip(sides, pairs, strict=False)
        ]

    def _divide_budget(self) -> None:
        """Once the first wave has shown what a trial costs."""
        trials, training = len(self.results) + self._affordable(), len(self.waves.session.task.training)
        wanted = planned_checks(trials, training, len(self._held_out or self._unseen))
        self._reserved, self._wanted = (2 * wanted, 0) if self._held_out else (0, wanted)
        spare, self._unseen = self._spare + self._unseen[self._wanted :], self._unseen[: self._wanted]
        self._available += spare[: max(_WAVE_UNIT, trials // _TRIALS_PER_QUESTION - self._wanted)]
        self._size = _WAVE_UNIT * math.ceil(trials / (_WAVE_UNIT * _MOST_WAVES))

    def _wave(self, count: int, checks: int, progress: float) -> Wave | None:
        checking = []
        for old, new in self._sides(self._unseen[:checks]):
            checking += [old] if new.action.fingerprint == old.action.fingerprint else [old, new]
        return self.waves.next(
            Wave(checking, self.learner.ask(count - len(checking), self._available, progress))
        )

    def _sides(self, questions: list[int]) -> list[tuple[Suggestion, Suggestion]]:
        """The baseline, and what the policy now chooses."""
        survey = self.waves.survey
        selections = self.learner.selector().select(survey.questions[questions]) if questions else []
        return [
            (
                Suggestion(question, survey.chooser.space.baseline_action),
                Suggestion(question, selection.action),
            )
            for question, selection in zip(questions, selections, strict=True)
        ]

    def _affordable(self) -> int:
        """How many more trials fit. Computed from outcomes alone, so that a resumed run plans the same."""
        budget, survey = self.waves.session.task.budget, self.waves.survey
        if not self.results:
            return budget.affordable(survey.spend, survey.trial_cost)
        return budget.affordable(survey.spend + self._played, self._played, len(self.results))

    def _is_predictable(self) -> bool:
        calls = {outcome.spend.calls + outcome.grading.calls for _, outcome in self.results}
        return len(calls) == 1 and self.waves.session.task.budget.caps.keys() == {"calls"}
