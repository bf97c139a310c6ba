"""What `tune` and `train_policy` hand back, and what they leave in the run's folder."""

import contextlib
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, Self

from langchain_core.embeddings import Embeddings
from pydantic import BaseModel
from typing_extensions import TypeVar

from langchain_adareason.errors import RunInterrupted, RunStoppedError, UsageError
from langchain_adareason.papers.adareasoner.report import PolicyReport
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.tuned import Tuned
from langchain_adareason.runs.task import Task
from langchain_adareason.runs.views.page import has_report

_Report = TypeVar("_Report", bound=PolicyReport, default=PolicyReport)


@dataclass(frozen=True)
class PolicyRun(Generic[_Report]):
    """The result of `tune` and `train_policy`."""

    policy: Policy
    """What to serve: what was learned, or the baseline where the report says that this was held back."""
    report: _Report
    learned: Policy = field(repr=False)
    """What was learned, whatever the verdict."""

    def __str__(self) -> str:
        return str(self.report)

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


class StoredRun(BaseModel, Generic[_Report]):
    """Journaled, since a later release might learn another policy than the one that was judged."""

    report: _Report
    learned: dict[str, str]
    """The policy's files, in base64."""
    is_hopeless: bool = False

    @classmethod
    def of(cls, report: _Report, learned: Policy, *, is_hopeless: bool = False) -> Self:
        return cls(report=report, learned=learned.packed(), is_hopeless=is_hopeless)

    def opened(self, embeddings: Embeddings, *, is_withheld: bool) -> PolicyRun[_Report]:
        learned = Policy.load(self.learned, embeddings=embeddings)
        is_served = not (is_withheld or self.is_hopeless)
        return PolicyRun(learned if is_served else learned.without_choice(), self.report, learned)


def result_key(task: Task) -> str:
    """Of a `StoredRun` in the journal. Another margin takes the verdict anew, on the same trials."""
    return f"result at {float(task.options['margin'])}"


def save_result(run: PolicyRun[_Report], folder: str | Path | None) -> None:
    """Leave the policy and the report in the run's folder, if it has one. No correction is overwritten."""
    if not folder:
        return
    place = Path(folder, "policy")
    if corrected := _corrected_in(place):
        if run.report.is_saved_in(folder):
            return  # The same run again, whose policy has since been corrected.
        corrected.save(aside := Path(folder, f"corrected-policy-{corrected.fingerprint[:8]}"))
        warnings.warn(
            f"{place} held corrections to an earlier run's policy. That is now in {aside}.", stacklevel=3
        )
    run.policy.save(place)
    run.report.save(folder)


def _corrected_in(folder: Path) -> Policy | None:
    with contextlib.suppress(UsageError):
        policy = Policy.load(folder)
        return policy if isinstance(policy.learned, Tuned) and policy.learned.has_corrections else None
    return None


def stopped_with(best: Policy, error: BaseException, run_dir: str | Path | None = None) -> BaseException:
    """The error to raise for a stop or a Ctrl-C, with the best policy so far, of which `run_dir` gets a copy."""
    stop = error if isinstance(error, RunStoppedError) else RunInterrupted()
    stop.best = best
    if run_dir and not has_report(run_dir):
        # On a full disk, the reason for stopping matters more than this copy.
        with contextlib.suppress(UsageError):
            best.save(Path(run_dir, "policy"))
    return stop
