"""Sharing a budget between learning and the verdict, in waves that do not depend on concurrency."""

import math
from dataclasses import dataclass, field

from langchain_adareason.errors import BudgetExceededError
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

    def run(self) -> None:
        task = self.waves.session.task
        held_out = self.checkable if task.held_out else []
        try:
            self._learn(len(task.training), len(held_out))
            # A run that another release planned may have gone further than this one would.
            while not self.stopped and self._play(Wave([], [])):
                pass
        except BudgetExceededError:
            # Which trials of the last wave finished depends on timing, so none of them is used.
            return
        if not self.stopped and len(held_out) >= FEWEST_PAIRS:
            self._check_held_out(held_out)

    def _learn(self, training: int, held_out: int) -> None:
        unseen = [] if held_out else self.checkable[::-1][: planned_checks(10**9, training, None)][::-1]
        others = sorted(set(range(training)) - set(unseen))
        self._available, spare, self._unseen = others[:_WAVE_UNIT], others[_WAVE_UNIT:], unseen
        self._wave(min(_WAVE_UNIT, max(1, self._affordable() // 4)), 0, 0.0)
        # Now that the cost of a trial is known, the rest can be planned.
        trials = len(self.results) + self._affordable()
        wanted = planned_checks(trials, training, held_out or len(self._unseen))
        reserved, wanted = (2 * wanted, 0) if held_out else (0, wanted)
        spare, self._unseen = spare + self._unseen[wanted:], self._unseen[:wanted]
        self._available += spare[: max(_WAVE_UNIT, trials // _TRIALS_PER_QUESTION - wanted)]
        size = _WAVE_UNIT * math.ceil(trials / (_WAVE_UNIT * _MOST_WAVES))
        while not self.stopped and (room := self._affordable() - reserved) > 0:
            count = min(size, room if self._is_predictable() else max(1, room // 2))
            progress = (len(self.results) + count) / (len(self.results) + room)
            due = math.ceil(wanted * min(1, (progress - _CHECKS_START) / (_CHECKS_END - _CHECKS_START)))
            checks = max(0, min(due - len(self.checks), count // 2))
            # When the learner has nothing left to try, the run ends under budget once all is checked.
            if not (self._wave(count, checks, progress) or self._wave(count, count // 2, progress)):
                return

    def _wave(self, count: int, checks: int, progress: float) -> bool:
        checking = []
        for old, new in self._sides(self._unseen[:checks]):
            checking += [old] if new.action.fingerprint == old.action.fingerprint else [old, new]
        return self._play(Wave(checking, self.learner.ask(count - len(checking), self._available, progress)))

    def _play(self, planned: Wave) -> bool:
        wave, outcomes = self.waves.play(planned)
        if not outcomes:
            return False
        results = list(zip([*wave.checking, *wave.learning], outcomes, strict=True))
        checked = results[: len(wave.checking)]
        self.results += results
        self._played = sum((outcome.spend + outcome.grading for outcome in outcomes), self._played)
        checks: dict[int, Check] = {}
        for each, outcome in checked:
            before = checks[each.question].before if each.question in checks else outcome
            checks[each.question] = Check(each.question, each.action, before, outcome)
        self.checks += checks.values()
        self.learner.tell(results[len(checked) :], checked)
        seen = dict.fromkeys(each.question for each, _ in results)
        self._available = list(dict.fromkeys([*self._available, *seen]))
        self._unseen = [question for question in self._unseen if question not in seen]
        patience = max(2 * _WAVE_UNIT, self.waves.survey.space.breadth)
        self.stopped = hopeless([outcome for _, outcome in self.results], at_least=patience)
        return True

    def _check_held_out(self, held_out: list[int]) -> None:
        sides = self._sides(held_out)
        trials = [(self.waves.trial(old), self.waves.trial(new)) for old, new in sides]
        pairs = self.waves.session.compare(trials, self.waves.survey.spend + self._played)
        self.checks += [
            Check(new.question, new.action, pair.before, pair.after)
            for (_, new), pair in zip(sides, pairs, strict=False)
        ]

    def _sides(self, questions: list[int]) -> list[tuple[Suggestion, Suggestion]]:
        """The baseline, and what the policy now chooses."""
        survey = self.waves.survey
        selections = self.learner.selector().select(survey.reading.questions[questions]) if questions else []
        return [
            (Suggestion(question, survey.space.baseline_action), Suggestion(question, selection.action))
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
