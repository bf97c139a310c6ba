"""The report of `tune`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from langchain_adareason.errors import printable
from langchain_adareason.graph.report import PolicyReport
from langchain_adareason.runs.labels import recall
from langchain_adareason.runs.views import plots
from langchain_adareason.runs.views.changes import flips
from langchain_adareason.tuning.acceptance import Change
from langchain_adareason.tuning.diagnosis import (
    MOST_LISTED,
    Confusion,
    Suspect,
)
from langchain_adareason.tuning.routes.report import RoutingReport
from langchain_adareason.tuning.to_label import FILE, ToLabel, save_to_label

_WORDING = {
    "opening": "Send {}",
    "examples": "Send {}",
    "rule": "Add a rule: {}",
    "descriptions": "Change the description of {}",
    "reasoning": "Ask the model to think {}",
    "settings": "Set {}",
    "calibration": "Calibrate the labels: {}",
    "grounding": "Mend the replies, with {}",
    "reset": "Go back to {}",
}
_NOTICEABLE_SECONDS = 0.5
GAIN_GIVEN_UP = 0.03
"""A change that is kept for its saving, and loses more than this, starts the verdict afresh."""


class SiteReport(BaseModel):
    """One prompt of the program, with one example's request as it was and as it now goes out."""

    name: str
    recipe: str
    """Its changes, in a few words."""
    rules: list[str]
    beyond_messages: list[str] = []
    """The settings and the descriptions that it changes, in words."""
    before: str
    after: str

    @property
    def is_changed(self) -> bool:
        return self.before != self.after


class Earnings(NamedTuple):
    """Of one kind of change. The gain and the tokens are summed over those that were kept."""

    name: str
    tried: int
    kept: int
    gain: float
    added_tokens: float


class TuningReport(PolicyReport):
    """The verdict, with what was changed and what is left to do."""

    sites: list[SiteReport] = Field(default_factory=list)
    """One for each prompt of the program."""
    changes: list[Change] = Field(default_factory=list)
    confusions: list[Confusion] = Field(default_factory=list)
    suspects: list[Suspect] = Field(default_factory=list)
    advice: list[str] = Field(default_factory=list)
    started_from: str | None = None
    """The fingerprint of the policy that the verdict is against."""
    taught: int = 0
    """How many references a teacher wrote."""
    is_agreement: bool = False
    """Whether the verdict is on those, and so measures agreement with the teacher."""
    to_label: list[ToLabel] = Field(default_factory=list, repr=False)
    """The logged questions that are most worth a person's label."""
    routing: RoutingReport | None = None
    """Where other models or the thinking switch were tried."""

    @property
    def earnings(self) -> list[Earnings]:
        """`changes`, by their kind."""
        earnings = []
        for kind, tried in Counter(each.kind for each in self.changes).items():
            kept = [each for each in self.changes if each.kind == kind and each.is_kept]
            gain, tokens = sum(each.gain for each in kept), sum(each.added_tokens for each in kept)
            earnings.append(Earnings("rules" if kind == "rule" else kind, tried, len(kept), gain, tokens))
        return earnings

    @property
    def measure(self) -> str:
        if not self.is_agreement:
            return super().measure
        return f"{self.metric.name} against the teacher" if self.metric else "agreement with the teacher"

    def save(self, folder: str | Path) -> None:
        """Also write any questions to label, as `to-label.csv`."""
        super().save(folder)
        save_to_label(self.to_label, Path(folder, FILE))

    @property
    def handed_back(self) -> str:
        """What the user gets where the result is withheld."""
        return (
            "The policy that you started from is handed back."
            if self.started_from
            else "Your call is handed back untouched."
        )

    @property
    def kept_nothing(self) -> bool:
        """The verdict is then of the call against itself. Its interval would read as proof that no gain exists."""
        is_changed = self.routing or self.started_from or any(each.is_kept for each in self.changes)
        return self.verdict == "no_evidence" and not is_changed

    @property
    def headline(self) -> str:
        if self.kept_nothing:
            return f"No evidence of a gain. No change was kept, of {len(self.changes)} that were tried."
        return super().headline

    def __str__(self) -> str:
        route = self.routing.sentences(self, is_withheld=self.is_withheld) if self.routing else []
        # Whoever chose a route reads for the bill first.
        is_routed = bool(self.routing and self.routing.route)
        lines = [*route * is_routed, *self._figures()]
        if self.is_withheld:
            lines.append(self.handed_back)
        lines += route * (not is_routed)
        for site in [] if self.is_withheld else [s for s in self.sites if s.is_changed or not self.routing]:
            lines.append(
                f"{site.name}: {site.recipe}." if len(self.sites) > 1 else f"It now sends {site.recipe}."
            )
            lines += [f"  - {rule}" for rule in site.rules + site.beyond_messages]
        if self.confusions:
            each = (f"{confusion.name} ({confusion.count})" for confusion in self.confusions[:3])
            lines.append(f"Most often wrong: {', '.join(each)}.")
        if self.suspects:
            lines.append(
                f"References to check, in case it is they and not the model that are wrong: "
                f"{', '.join(each.example for each in self.suspects[:MOST_LISTED])}."
            )
        return printable("\n".join([*lines, *self.advice, *self.notes]))

    def _figures(self) -> Iterator[str]:
        yield self.headline
        if not (self.before and self.after):
            return
        before, after = self.before.accuracy.value, self.after.accuracy.value
        if self.kept_nothing:
            yield f"Your call scored {before:.1%} on {self.before.examples} examples. {self.spend.sentence}"
            return
        flipped = flips(self.pairs)
        yield (
            f"{'In accuracy, from' if self.metric else 'From'} {before:.1%} to {after:.1%}: "
            f"{len(flipped.fixed)} fixed, {len(flipped.broken)} broken. {self.spend.sentence}"
        )
        if max(seconds := self.median_seconds) >= _NOTICEABLE_SECONDS:
            took = f"{seconds[1]:.1f} s, against {seconds[0]:.1f} s before"
            yield f"With the run's other calls in flight, a question took {took}."
        if self.metric:
            yield f"By {self.metric.name}, from {self.metric.before:.3f} to {self.metric.after:.3f}."
        if self.recall:
            yield self._recall()

    def _recall(self) -> str:
        caught = (
            f"{repr(e.label) if e.label[-1:].isdigit() else e.label} {e.before} and {e.after} of {e.examples}"
            for e in self.recall[:MOST_LISTED]
        )
        more = f", and {len(self.recall) - MOST_LISTED} more" * (len(self.recall) > MOST_LISTED)
        has_others = sum(each.examples for each in self.recall) > sum(e.examples for e in recall(self.pairs))
        basis = ", also on the examples that the verdict leaves out" * has_others
        return f"Recall before and after{basis}: {', '.join(caught)}{more}."

    def _page(self) -> tuple[str, dict[str, Any]]:
        return "tuning", {"cost": plots.report_cost(self, self.frontier), "tried": _tried(self.changes)}


def _tried(changes: Sequence[Change]) -> list[tuple[str, Change, int]]:
    """Each change in words, with its last try and the number of tries. The search returns to some in each round."""
    tries: dict[tuple[str, str, bool], list[Change]] = {}
    for each in changes:
        key = each.site, _in_words(each), each.is_kept
        tries[key] = [*tries.pop(key, ()), each]  # It moves to the place of its last try.
    return [(words, same[-1], len(same)) for (_, words, _), same in tries.items()]


def _in_words(change: Change) -> str:
    """A description is stored, and says little without its kind."""
    text = change.description
    if change.kind == "examples" and text.startswith("no examples"):
        return text.replace("no examples", "Leave out the few-shot examples", 1)
    # The first change is described by all that it sends, as in "2 rules, 1 description".
    is_summary = change.kind == "rule" and re.search(r"(^|, |; )\d+ rules?($|[,;])", text)
    return ("Send {}" if is_summary else _WORDING.get(change.kind, "{}")).format(text)
