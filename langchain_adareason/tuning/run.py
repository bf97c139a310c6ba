"""One run of `tune`, which the function takes at once and the graph a stage at a time."""

import warnings
from dataclasses import replace
from typing import Self

from threadpoolctl import threadpool_limits

from langchain_adareason.errors import RunStoppedError
from langchain_adareason.graph.embedder import with_embedder
from langchain_adareason.graph.result import PolicyRun, StoredRun, result_key, stopped_with
from langchain_adareason.models.introspect import model_label
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.journal import Journal
from langchain_adareason.runs.session import Session
from langchain_adareason.tuning.estimate import estimate_run
from langchain_adareason.tuning.report import TuningReport, tuning_report
from langchain_adareason.tuning.routes.routing import Routing
from langchain_adareason.tuning.search import Search
from langchain_adareason.tuning.setup import TuningSetup


class Run:
    """It begins at the first stage. Those that the journal holds cost no call."""

    def __init__(self, setup: TuningSetup, session: Session) -> None:
        self.setup = setup
        self.session = session
        self.search = Search(setup, session)
        self.routing = Routing(self.search) if setup.routes.is_wanted else None
        self.stages_done = 0
        self._stages = (self.routing or self.search).stages()
        self._key = result_key(setup.task)

    @classmethod
    def find(cls, setup: TuningSetup, journal: Journal, thread: str = "run") -> Self:
        """An earlier run of this `setup` whose trials still hold, or else a new one."""
        identities, embeddings = with_embedder(
            setup.identities, setup.embeddings, setup.task, journal, thread
        )
        session = Session.find(setup.task, journal, identities, thread=thread)
        return cls(replace(setup, embeddings=embeddings), session)

    @property
    def has_result(self) -> bool:
        return self.session.journal.get(self._key) is not None

    def advance(self) -> str | None:
        """Do the next stage, if any is left, and name it. After an error, open the run anew."""
        if not self.stages_done:
            for warning in estimate_run(self.setup).warnings:
                warnings.warn(warning, stacklevel=6)
        self.stages_done += 1
        # Small matrices gain nothing from threads, and one thread gives the same sums everywhere.
        with threadpool_limits(1, user_api="blas"):
            try:
                return next(self._stages, None)
            except (KeyboardInterrupt, RunStoppedError) as error:
                run_dir = self.setup.options.get("run_dir") if self.search.pairs else None
                raise stopped_with(self._policy(), error, run_dir) from error.__cause__

    def result(self) -> PolicyRun[TuningReport]:
        """From the journal, or after doing whatever is left to do."""
        result = self.session.journal.fact(self._key, StoredRun[TuningReport], self._finish)
        return result.opened(self.setup.embeddings, is_withheld=result.report.is_withheld)

    def _finish(self) -> StoredRun[TuningReport]:
        while self.advance():
            pass
        report = tuning_report(self.search, self.routing)
        if self.search.stopped:
            warnings.warn(self.search.stopped, stacklevel=5)
        return StoredRun[TuningReport].of(report, self._policy())

    def _policy(self) -> Policy:
        setup, tuned = self.setup, self.search.scored.exported() if self.search.scored.sites else None
        return Policy(
            Policy.fixed().space, tuned, embeddings=setup.embeddings, model=model_label(setup.model)
        )
