"""A training's waves of trials, each journaled before it is played."""

from collections import Counter
from typing import NamedTuple

from langchain_adareason.digest import digest
from langchain_adareason.papers.adareasoner.learners.base import Suggestion
from langchain_adareason.papers.adareasoner.survey import SurveyedQuestions
from langchain_adareason.policy.actions.selectors import Selection
from langchain_adareason.policy.matching import find
from langchain_adareason.policy.policy import Policy
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.program import Trial
from langchain_adareason.runs.session import Session


class Wave(NamedTuple):
    """Trials that are played side by side."""

    checking: list[Suggestion]
    """For the verdict."""
    learning: list[Suggestion]


class Waves:
    """What was planned once is what is played, however a learner would plan now."""

    def __init__(self, session: Session, survey: SurveyedQuestions, base: Policy | None) -> None:
        self.session = session
        self.survey = survey
        self._base = base
        self._journal = session.journal.section("waves")
        self._examples = [digest(example) for example in session.task.examples]
        self._count = 0
        self._samples: Counter[tuple[int, str]] = Counter()

    def next(self, planned: Wave) -> Wave | None:
        """The journal's next wave or, where it has no more, the `planned` one. None for an empty wave."""
        if recorded := self._journal.get(str(self._count)):
            action, place = self.survey.chooser.space.action, self._examples.index
            planned = Wave(
                *([Suggestion(place(example), action(a)) for example, a in part] for part in recorded)
            )
        elif any(planned):
            parts = [
                [(self._examples[each.question], each.action.reference) for each in part] for part in planned
            ]
            self._journal.put(str(self._count), parts)
        self._count += any(planned)
        return planned if any(planned) else None

    def play(self, wave: Wave) -> list[Outcome]:
        trials = []
        for each in (*wave.checking, *wave.learning):
            trials.append(self.trial(each, self._samples[each.question, each.action.fingerprint]))
            self._samples[each.question, each.action.fingerprint] += 1
        return self.session.play(trials)

    def trial(self, suggestion: Suggestion, sample: int = 0) -> Trial:
        task, survey, (row, action) = self.session.task, self.survey, suggestion
        embedding = survey.questions.embeddings[row]
        group = task.examples[row].group
        twins = [place for place, each in enumerate(task.training) if each.group == group] if group else []
        edit = survey.chooser.decision(
            Selection(action), survey.messages[row], survey.forms[row], embedding, twins
        ).edit
        if (base := self._base) is None:
            return Trial(task.program, task.examples[row], edit, action.fingerprint, sample)

        def editor(asked: Asked) -> Edit:
            [decision] = base.decide([asked])
            return decision.edit.then(edit) if find(base.sites, asked) else decision.edit

        source = digest([base.edits_digest, action.fingerprint])
        return Trial(task.program, task.examples[row], source=source, sample=sample, editor=editor)
