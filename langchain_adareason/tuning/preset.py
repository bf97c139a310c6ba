"""`tune` as a preset of the graph."""

from langchain_adareason.runs.estimate import Estimate
from langchain_adareason.runs.session import Session
from langchain_adareason.tuning.estimate import estimate_run
from langchain_adareason.tuning.plan import TuningPlan
from langchain_adareason.tuning.routes.routing import RoutedSearch
from langchain_adareason.tuning.search import Search


class TuningSetup(TuningPlan):
    """The arguments of `tune`."""

    def estimate(self) -> Estimate:
        return estimate_run(self)

    def begin(self, session: Session) -> Search:
        return (RoutedSearch if self.routes.is_wanted else Search)(self, session)
