"""What `tune` found, and whether it is worth handing back."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain_core.messages import SystemMessage
from pydantic import BaseModel, Field

from langchain_adareason.errors import printable
from langchain_adareason.models.budget import Spend
from langchain_adareason.papers.adareasoner.report import PolicyReport
from langchain_adareason.plural import counted
from langchain_adareason.policy.tuned import Tuned, TunedSite
from langchain_adareason.prompting.shown import Shown
from langchain_adareason.prompting.sites import Asked
from langchain_adareason.runs.statistics import ALPHA, SEARCH_ALPHA, paired_gain
from langchain_adareason.runs.verdict import FEWEST_PAIRS, Comparison, Pair, explain
from langchain_adareason.runs.views import plots
from langchain_adareason.runs.views.changes import flips, transcript
from langchain_adareason.tuning.advice import advice
from langchain_adareason.tuning.diagnosis import (
    MOST_LISTED,
    Confusion,
    Suspect,
    find_confusions,
    find_suspects,
)
from langchain_adareason.tuning.routes.report import RoutingReport
from langchain_adareason.tuning.routes.routing import Routing
from langchain_adareason.tuning.search import Change, Search

_LIKELY = 0.1
"""The chance of so large a gain by luck alone, at or below which a change is handed back."""


class SiteReport(BaseModel):
    """One prompt of the program, with one example's request as it was and as it now goes out."""

    name: str
    recipe: str
    rules: list[str]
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

    is_withheld: bool = False
    """The user's call was handed back untouched. The figures are then of the best that was tried."""
    sites: list[SiteReport] = Field(default_factory=list)
    changes: list[Change] = Field(default_factory=list)
    confusions: list[Confusion] = Field(default_factory=list)
    suspects: list[Suspect] = Field(default_factory=list)
    advice: list[str] = Field(default_factory=list)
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

    def __str__(self) -> str:
        route = self.routing.sentences(self, is_withheld=self.is_withheld) if self.routing else []
        # Whoever chose a route reads for the bill first.
        is_routed = bool(self.routing and self.routing.route)
        lines, flipped = [*route * is_routed, explain(self)], flips(self.pairs)
        if self.before and self.after:
            lines.append(
                f"From {self.before.accuracy.value:.1%} to {self.after.accuracy.value:.1%}: "
                f"{len(flipped.fixed)} mended, {len(flipped.broken)} broken. {self.spend.sentence}"
            )
        if self.is_withheld:
            lines.append("Your call is handed back untouched.")
        lines += route * (not is_routed)
        for site in [] if self.is_withheld else [s for s in self.sites if s.is_changed or not self.routing]:
            lines.append(
                f"{site.name}: {site.recipe}." if len(self.sites) > 1 else f"It now sends {site.recipe}."
            )
            lines += [f"  - {rule}" for rule in site.rules]
        if self.confusions:
            each = (f"{confusion.name} ({confusion.count})" for confusion in self.confusions[:3])
            lines.append(f"Most often wrong: {', '.join(each)}.")
        if self.suspects:
            lines.append(
                f"References to check, in case it is they and not the model that are wrong: "
                f"{', '.join(each.example for each in self.suspects[:MOST_LISTED])}."
            )
        return printable("\n".join([*lines, *self.advice, *self.notes]))

    def _page(self) -> tuple[str, dict[str, Any]]:
        return "tuning", {"cost": plots.report_cost(self, self.frontier)}


def tuning_report(search: Search, routing: Routing | None = None) -> TuningReport:
    """Judge the search's pairs, and describe the last program that they scored."""
    session, tuned, task = search.session, search.scored, search.session.task
    notes = [search.stopped] if search.stopped else []
    if search.is_held_out and len(search.pairs) < len(task.held_out):
        notes.append(f"The budget covered {len(search.pairs)} of the {len(task.held_out)} test examples.")
    if left_out := len(search.pairs) - len(search.judged_pairs):
        notes.append(
            f"The verdict leaves out {left_out} examples, scored under a change that was then dropped."
        )
    if rejected := search.rejected_proposals:
        notes.append(
            f"The provider rejected {rejected} of the proposer's calls, which therefore wrote no rule. "
            "Check the proposer's settings, and that four of your examples fit in its context."
        )
    report = TuningReport.on(
        session,
        [] if search.stopped else search.judged_pairs,
        session.gate.spend,
        notes,
        sites=[
            _site_report(search, site, s.sample) for site, s in zip(tuned.sites, search.sites, strict=False)
        ],
        alpha=ALPHA if routing and routing.has_last_word else SEARCH_ALPHA,
        changes=search.changes,
        confusions=find_confusions(search),
        suspects=find_suspects(search) if len(search.incumbent) >= FEWEST_PAIRS else [],
        **{
            "method": "held_out" if search.is_held_out else "prequential",
            **(routing.findings() if routing else {}),
        },
    )
    is_worth_it = (routing and routing.is_within_loss(report)) or _is_worth_it(search, report)
    is_dearer = search.setup.routes.max_loss is not None and report.share_of_bill > 1
    report.is_withheld = tuned.is_untouched or is_dearer or not is_worth_it
    if report.routing and not (report.routing.route or report.is_withheld):
        report.routing.bill_after = report.routing.bill_before * report.share_of_bill
    if tuned.is_untouched and report.verdict in {"improved", "cheaper"}:
        report.verdict = "no_evidence"
        report.notes.append("The figures are of changes that were later dropped.")
    if routing and routing.has_last_word:
        report.examples_to_decide = None  # Its own report says how many would certify the loss.
    if not report.is_withheld:
        report.notes += _notes_on(tuned)
    if search.sites and (withheld := len(search.bank.withheld)):
        report.notes.append(
            f"{counted(withheld, 'example', 'is', 'are')} never shown, for a picture, a file or a private answer "
            "that no stand-in can replace. `redact=False` shows them as they are."
        )
    is_settled = (
        (routing and routing.has_last_word)
        or search.stopped
        or (report.verdict in {"improved", "cheaper"} and not report.is_withheld)
    )
    report.advice = (routing.advice(is_withheld=report.is_withheld) if routing else []) + (
        [] if is_settled else advice(search, report, has_suspects=bool(report.suspects))
    )
    return report


def _notes_on(tuned: Tuned) -> list[str]:
    """What the user should know of a policy that is handed back."""
    notes = []
    if stored := len({each.origin for site in tuned.sites for each in site.pool.examples}):
        notes.append(
            f"The policy stores the text of {stored} of your examples, and sends some with each question."
            + " Keys, addresses and account numbers in them have stand-ins; names do not."
            * (tuned.redaction == "default")
        )
    if shares := [site.recipe.hinter.share(site.pool) for site in tuned.sites if site.recipe.hinter]:
        notes.append(
            "A hint names the label on which a question's nearest examples agree. "
            f"About {max(shares):.0%} of questions like yours get one."
        )
    if any(site.scope is not None for site in tuned.sites):
        notes.append("Questions like those that the change harmed go out untouched.")
    return notes


def _is_worth_it(search: Search, report: Comparison) -> bool:
    """Over all of the pairs, or over the later half, where the gain came from what was learned on the way."""
    pairs = flips(report.pairs).scored
    if report.gain is None or report.verdict == "worse":
        return False
    stretches = [pairs] if search.is_held_out else [pairs, pairs[len(pairs) // 2 :]]
    saves_for_free = report.verdict == "cheaper" and report.gain.value >= 0
    return saves_for_free or any(
        _outweighs_its_price(search, each) for each in stretches if len(each) >= FEWEST_PAIRS
    )


def _outweighs_its_price(search: Search, pairs: Sequence[Pair]) -> bool:
    before, after = (
        sum((getattr(pair, side).spend for pair in pairs), Spend()) for side in ("before", "after")
    )
    gain = paired_gain([pair.after.score - pair.before.score for pair in pairs], SEARCH_ALPHA)
    net = paired_gain(
        [pair.after.score - pair.before.score - search.setup.price(after, before) for pair in pairs]
    )
    return net.p_value <= _LIKELY or (gain.low > 0 and net.value > 0)


def _site_report(search: Search, site: TunedSite, sample: Asked) -> SiteReport:
    *turns, _ = Shown(question=sample.message, history=sample.history).messages(0)
    messages = [*[SystemMessage(sample.system)] * bool(sample.system), *turns]
    direction = search.log.embed([site.layout.question(sample)] * site.needs_direction).ravel()
    edit = TunedSite(site.layout, site.recipe, site.pool).decide(sample, direction).edit
    return SiteReport(
        name=site.layout.site.name,
        recipe=site.recipe.name,
        rules=[rule.text for rule in site.recipe.rules],
        before=transcript(messages),
        after=transcript(edit.rewrite(messages)),
    )
