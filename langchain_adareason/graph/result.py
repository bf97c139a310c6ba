"""What `tune` and `train_policy` hand back, and what they leave in the run's folder."""

import contextlib
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic

from pydantic import BaseModel
from typing_extensions import TypeVar

from langchain_adareason.errors import UsageError
from langchain_adareason.graph.report import PolicyReport
from langchain_adareason.policy.policy import Policy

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
    """In earlier formats, this stood for the report's `is_withheld`."""


def save_result(run: PolicyRun[_Report], folder: str | Path) -> None:
    """Leave the policy and the report in a folder. No correction is overwritten."""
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
        return policy if any(each.corrections.examples for each in policy.sites) else None
    return None
