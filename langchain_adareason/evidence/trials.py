"""Trying policies on examples, and keeping count of what that has cost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from langchain_core.embeddings import Embeddings

from langchain_adareason.digest import digest
from langchain_adareason.graph.embedder import Retried
from langchain_adareason.models.budget import Spend
from langchain_adareason.policy.features.pool import Vectors, directions
from langchain_adareason.policy.matching import find
from langchain_adareason.policy.policy import Policy
from langchain_adareason.prompting.calibration import Calibration
from langchain_adareason.prompting.edit import Edit
from langchain_adareason.prompting.sites import Asked, Site
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.player import Fact
from langchain_adareason.runs.program import Exchange, Trial
from langchain_adareason.runs.session import Session
from langchain_adareason.tasks.example import Example
from langchain_adareason.tasks.rewards.base import RIGHT

UNTOUCHED = Policy(())
_FULL_MARKS = 0.999


@dataclass(frozen=True, slots=True)
class Episode:
    """One scored run of the program."""

    outcome: Outcome
    exchanges: list[Exchange]
    policy: Policy = UNTOUCHED

    @property
    def is_right(self) -> bool:
        return self.outcome.score >= RIGHT

    @property
    def is_flawless(self) -> bool:
        """Whether its reply may stand for the reference. A rating that is off by one may not."""
        return self.outcome.score >= _FULL_MARKS and not self.outcome.was_cut_off


Episodes = Mapping[int, Episode]
"""By the row of their example."""


class TrialLog:
    """Examples are known by their row among the training examples, which any unlabelled questions follow."""

    def __init__(self, session: Session, embeddings: Embeddings) -> None:
        self.session = session
        self.examples = session.task.training
        self.questions = [*self.examples, *session.task.unlabelled]
        self.episodes: defaultdict[int, list[Episode]] = defaultdict(list)
        self.spent = session.task.already_spent
        """Unlike the gate's count, this starts again with a resumed run, which thus plans as it first did."""
        self.watched: dict[Site, Calibration] = {}
        """Calibrations that change no reply. Through them, a changed prompt's trials record each label's odds."""
        self._embeddings = embeddings
        self._directions: dict[str, Vectors] = {}
        self._played: dict[str, Episode] = {}

    @cached_property
    def origins(self) -> list[str]:
        return list(map(_origin, self.examples))

    def embed(self, texts: Sequence[str]) -> Vectors:
        if new := [text for text in dict.fromkeys(texts) if text not in self._directions]:
            retried = Retried(self._embeddings, self.session.gate)
            self._directions.update(zip(new, directions(retried, new), strict=True))
        return np.array([self._directions[text] for text in texts])

    def trial(self, policy: Policy, example: Example) -> Trial:
        origin = _origin(example)

        def editor(asked: Asked) -> Edit:
            if (site := find(policy.sites, asked)) is None:
                return Edit()
            needed = [site.layout.question(asked)] * bool(site.vector_sizes)
            edit = site.decide(asked, self.embed(needed).ravel(), origin).edit
            watching = self.watched.get(site.layout.site) if site.is_edited else None
            return edit.model_copy(update={"calibration": edit.calibration or watching})

        return Trial(self.session.task.program, example, source=policy.edits_digest, editor=editor)

    def has_played(self, policy: Policy, row: int) -> bool:
        return self.trial(policy, self.examples[row]).key in self._played

    def play(self, policy: Policy, rows: Sequence[int]) -> dict[int, Episode]:
        """The episode of each row, those that a provider failed too."""
        trials = {row: self.trial(policy, self.questions[row]) for row in rows}
        new = {row: trial for row, trial in trials.items() if trial.key not in self._played}
        for (row, trial), outcome in zip(new.items(), self.session.play(list(new.values())), strict=True):
            self._played[trial.key] = episode = Episode(
                self.session.recorded(trial) or outcome, self.session.exchanges(trial), policy
            )
            self.episodes[row].append(episode)
            self.spent += outcome.spend + outcome.grading
        return {row: self._played[trial.key] for row, trial in trials.items()}

    @property
    def runs_tools(self) -> bool:
        return bool(self.session.task.options.get("allow_tools"))

    def try_out(self, trials: Sequence[Trial]) -> list[Episode]:
        """Trials with made-up replies, which say nothing of the model. What they cost still counts."""
        play = partial(self.session.try_out, trials)
        # Journaled only where a resumed run would otherwise run real tools again.
        key = f"proofs {digest([each.key for each in trials])}"
        facts = self.session.journal.fact(key, list[Fact], play) if self.runs_tools and trials else play()
        episodes = [Episode(fact.outcome, fact.exchanges) for fact in facts]
        self.spent += total(episodes, with_grading=True)
        return episodes


def _origin(example: Example) -> str:
    """A question is shown no example of its own origin."""
    return digest(example if example.group is None else example.group)


def total(episodes: Sequence[Episode], *, with_grading: bool = False) -> Spend:
    """What these episodes cost."""
    costs = [each.outcome.spend for each in episodes] + [
        each.outcome.grading for each in episodes
    ] * with_grading
    return sum(costs, Spend())
