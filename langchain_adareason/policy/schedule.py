"""Sharing a budget between learning and the verdict, in waves that do not depend on concurrency."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.evaluation.health import hopeless
from langchain_adareason.evaluation.outcome import Outcome
from langchain_adareason.evaluation.verdict import FEWEST_PAIRS
from langchain_adareason.models.budget import Budget, Spend
from langchain_adareason.policy.action import Action
from langchain_adareason.policy.learners.base import Learner, Trial
from langchain_adareason.policy.questions import Questions

_WAVE_UNIT = 16
_MOST_WAVES = 16
_UNCHECKED_SHARE = 0.3
"""Of the examples: those that the learner starts on, which the verdict cannot use."""
_CHECKING_SHARE = 0.5
"""Of the episodes: the most that the verdict's pairs may take."""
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


def planned_checks(episodes: int, training: int, held_out: int | None) -> int:
    """How many examples the verdict will rest on."""
    usable = training - math.ceil(_UNCHECKED_SHARE * training) if held_out is None else held_out
    checks = min(usable, int(_CHECKING_SHARE * episodes) // 2)
    return checks if checks >= FEWEST_PAIRS else 0


@dataclass
class Schedule:
    """Drives a learner.

    Without held-out questions the verdict is prequential: a question is first scored by the policy as it
    stands and by the baseline, and only then may the learner use it, those two outcomes included.
    """

    learner: Learner
    questions: Questions
    baseline: Action
    budget: Budget
    play: Callable[[Sequence[Trial]], list[Outcome]]
    training: list[int]
    """The questions to learn from, in order."""
    checkable: list[int]
    """Those that the verdict may use. They are held out if they are not in `training`."""
    first_guess: Spend
    """What an episode is taken to cost until one has been seen."""
    patience: int = 0
    """Trials that it takes to try everything once, before which unreadable replies do not stop the run."""
    spent: Spend = field(default_factory=Spend)
    """What the run spent before the first trial."""

    results: list[tuple[Trial, Outcome]] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    stopped: str | None = None
    _played: Spend = field(default_factory=Spend)

    def run(self) -> None:
        held_out = [question for question in self.checkable if question not in set(self.training)]
        try:
            self._learn(held_out)
        except BudgetExceededError:
            # Which episodes of the last wave finished depends on timing, so none of them is used.
            return
        if not self.stopped:
            self._check_held_out(held_out)

    def _learn(self, held_out: list[int]) -> None:
        unseen = (
            [] if held_out else self.checkable[::-1][: planned_checks(10**9, len(self.training), None)][::-1]
        )
        available = [question for question in self.training if question not in set(unseen)]
        available, spare = available[:_WAVE_UNIT], available[_WAVE_UNIT:]
        self._wave(min(_WAVE_UNIT, max(1, self._affordable() // 4)), available, [], 0.0)
        # Now that the cost of an episode is known, the rest can be planned.
        episodes = len(self.results) + self._affordable()
        wanted = planned_checks(episodes, len(self.training), len(held_out or unseen))
        reserved, wanted = (2 * wanted, 0) if held_out else (0, wanted)
        spare, unseen = spare + unseen[wanted:], unseen[:wanted]
        available += spare[: max(_WAVE_UNIT, episodes // _TRIALS_PER_QUESTION - wanted)]
        size = _WAVE_UNIT * math.ceil(episodes / (_WAVE_UNIT * _MOST_WAVES))
        while not self.stopped and (room := self._affordable() - reserved) > 0:
            count = min(size, room if self._is_predictable() else max(1, room // 2))
            progress = (len(self.results) + count) / (len(self.results) + room)
            due = math.ceil(wanted * min(1, (progress - _CHECKS_START) / (_CHECKS_END - _CHECKS_START)))
            now = unseen[: max(0, min(due - len(self.checks), count // 2))]
            if not self._wave(count, available, now, progress):
                # The learner has nothing left to try, so the run ends under budget once all is checked.
                now = unseen[: count // 2]
                if not self._wave(count, available, now, progress):
                    return
            available, unseen = available + now, unseen[len(now) :]

    def _wave(self, count: int, available: list[int], to_check: list[int], progress: float) -> bool:
        checking = self._checking_trials(to_check)
        asked = self.learner.ask(count - len(checking), available, progress)
        if not (checking or asked):
            return False
        results = self._play([*checking, *asked])
        self._record_checks(results[: len(checking)])
        self.learner.tell(results[len(checking) :], results[: len(checking)])
        self.stopped = hopeless(
            [outcome for _, outcome in self.results], at_least=max(2 * _WAVE_UNIT, self.patience)
        )
        return True

    def _check_held_out(self, held_out: list[int]) -> None:
        while len(held_out) + len(self.checks) >= FEWEST_PAIRS and (room := self._affordable() // 2):
            now = held_out[: min(_WAVE_UNIT, room if self._is_predictable() else max(1, room // 2))]
            if not now:
                return
            try:
                self._record_checks(self._play(self._checking_trials(now)))
            except BudgetExceededError:
                return
            held_out = held_out[len(now) :]

    def _checking_trials(self, questions: list[int]) -> list[Trial]:
        trials = []
        selections = self.learner.selector().select(self.questions[questions]) if questions else []
        for question, selection in zip(questions, selections, strict=True):
            trials.append(Trial(question, self.baseline))
            if selection.action.fingerprint != self.baseline.fingerprint:
                trials.append(Trial(question, selection.action))
        return trials

    def _record_checks(self, results: Sequence[tuple[Trial, Outcome]]) -> None:
        checks: dict[int, Check] = {}
        for trial, outcome in results:
            before = checks[trial.question].before if trial.question in checks else outcome
            checks[trial.question] = Check(trial.question, trial.action, before, outcome)
        self.checks += checks.values()

    def _play(self, trials: Sequence[Trial]) -> list[tuple[Trial, Outcome]]:
        results = list(zip(trials, self.play(trials), strict=True))
        self.results += results
        self._played = sum((outcome.spend + outcome.grading for _, outcome in results), self._played)
        return results

    def _affordable(self) -> int:
        """How many more episodes fit. Computed from outcomes alone, so that a replay plans the same."""
        if not self.results:
            return self.budget.affordable(self.spent, self.first_guess)
        return self.budget.affordable(self.spent + self._played, self._played, len(self.results))

    def _is_predictable(self) -> bool:
        calls = {outcome.spend.calls + outcome.grading.calls for _, outcome in self.results}
        return len(calls) == 1 and self.budget.caps.keys() == {"calls"}
