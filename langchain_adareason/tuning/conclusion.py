"""From what a search found to its report, and to the policy that it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import SystemMessage

from langchain_adareason.digest import digest
from langchain_adareason.evidence.bank import ExampleBank
from langchain_adareason.evidence.trials import UNTOUCHED
from langchain_adareason.plural import counted
from langchain_adareason.policy.about import Tradeoff
from langchain_adareason.policy.description import beyond_messages
from langchain_adareason.policy.policy import Policy
from langchain_adareason.policy.site import SitePolicy
from langchain_adareason.prompting.shown import Shown
from langchain_adareason.runs.labels import recall
from langchain_adareason.runs.pair import Pair, bills
from langchain_adareason.runs.statistics import ALPHA, SEARCH_ALPHA
from langchain_adareason.runs.verdict import FEWEST_PAIRS
from langchain_adareason.runs.views.changes import transcript
from langchain_adareason.tuning.acceptance import Change
from langchain_adareason.tuning.advice import advice
from langchain_adareason.tuning.diagnosis import find_confusions, find_suspects
from langchain_adareason.tuning.guard import latest_pairs
from langchain_adareason.tuning.report import SiteReport, TuningReport
from langchain_adareason.tuning.routes.findings import RouteFindings
from langchain_adareason.tuning.scores import Scores
from langchain_adareason.tuning.setup import TuningSetup
from langchain_adareason.tuning.to_label import FILE, ToLabel, worth_a_label


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a search ends with."""

    setup: TuningSetup
    scores: Scores
    banks: Sequence[ExampleBank]
    policy: Policy
    judged: list[Pair]
    """Those of the pairs that the verdict rests on."""
    changes: list[Change]
    method: str
    stopped: str | None
    rejected_proposals: int
    is_settled: bool = False
    routes: RouteFindings | None = None
    broken: Sequence[str] = ()
    """The cases that had to be kept, and were not."""


def conclusion(found: Findings) -> tuple[TuningReport, Policy]:
    """The report, and what was learned."""
    policy, routes, log, incumbent = found.policy, found.routes, found.scores.log, found.scores.incumbent
    is_routed = bool(routes and routes.has_last_word)
    report = TuningReport.on(
        found.setup,
        log.session,
        [] if found.stopped else found.judged,
        _notes_on_search(found),
        sites=[_site_report(bank, site) for site, bank in zip(policy.sites, found.banks, strict=False)],
        alpha=ALPHA if is_routed else SEARCH_ALPHA,
        method=found.method,
        started_from=None if (start := found.setup.baseline) is UNTOUCHED else start.fingerprint,
        changes=found.changes,
        taught=len(found.setup.taught),
        is_agreement=any(pair.example in found.setup.taught for pair in found.judged),
        to_label=_to_label(found),
        confusions=find_confusions(log, incumbent),
        suspects=find_suspects(log, incumbent, found.banks) if len(incumbent) >= FEWEST_PAIRS else [],
        routing=routes and routes.report,
        frontier=routes.frontier if routes else [],
    )
    is_untouched = not policy.is_edited and start is UNTOUCHED
    is_dearer = found.setup.routes.max_loss is not None and report.share_of_bill > 1
    is_worth_it = not report.is_withheld or (routes and routes.is_within_loss(report))
    report.is_withheld = is_untouched or is_dearer or not is_worth_it
    latest = recall(latest_pairs(found.scores, found.judged))
    report.recall = latest if report.recall and found.method == "prequential" else report.recall
    report.guard(found.setup, latest, found.broken)
    if report.routing and not (report.routing.route or report.is_withheld):
        report.routing.bill_after = report.routing.bill_before * report.share_of_bill
    if is_untouched:
        if report.verdict in {"improved", "cheaper"}:
            report.verdict = "no_evidence"
        if any(each.is_kept for each in found.changes):
            report.notes.append("The figures are of changes that were later dropped.")
    if is_untouched or is_routed:  # A routing report says how many would certify the loss.
        report.examples_to_decide = None
    report.notes += _notes_on_logs(report) + ([] if report.is_withheld else _notes_on(policy))
    if withheld := len({row for bank in found.banks for row in bank.withheld}):
        report.notes.append(
            f"{counted(withheld, 'example', 'is', 'are')} never shown, for a picture, a file or a private answer "
            "that no stand-in can replace. `redact=False` shows them as they are."
        )
    report.advice = routes.advice(is_withheld=report.is_withheld) if routes else []
    if not (
        is_routed or found.stopped or (report.verdict in {"improved", "cheaper"} and not report.is_withheld)
    ):
        report.advice += advice(report, found.setup, log, [bank.site.layout for bank in found.banks])
    return report, exported(policy, found.setup).but(
        tradeoff=_tradeoff(report) if policy.is_edited and start is UNTOUCHED else None
    )


def exported(policy: Policy, setup: TuningSetup) -> Policy:
    """As it may be saved. One that was never scored knows no prompt, and leaves all untouched."""
    if not policy.sites:
        return Policy.fixed().but(model=setup.about.model)
    return policy.but(each.exported() for each in policy.sites)


def _tradeoff(report: TuningReport) -> Tradeoff | None:
    if report.gain is None:
        return None
    before, after = bills(report.pairs)
    return Tradeoff(gain=report.gain.value, before=before, after=after)


def _to_label(found: Findings) -> list[ToLabel]:
    log, taught = found.scores.log, found.setup.taught
    disputed = [each for row in found.scores.wrong_rows if digest(each := log.examples[row]) in taught]
    known = [each for each in log.session.task.examples if each.is_labelled]
    return worth_a_label(found.setup.logs, known, disputed, log.embed)


def _notes_on_logs(report: TuningReport) -> list[str]:
    basis = "measures agreement with it, right or wrong" if report.is_agreement else "is on your own labels"
    notes = {
        f"The teacher wrote {report.taught} references. The verdict {basis}.": report.taught,
        f"{counted(len(report.to_label), 'logged question', 'is', 'are')} most worth a label: see `report.to_label`, "
        f"or fill in {FILE} in the run's folder.": report.to_label,
    }
    return [note for note, applies in notes.items() if applies]


def _notes_on_search(found: Findings) -> list[str]:
    notes, pairs, tests = (
        [found.stopped] if found.stopped else [],
        found.scores.pairs,
        found.setup.task.held_out,
    )
    if found.method == "held_out" and len(pairs) < len(tests):
        notes.append(f"The budget covered {len(pairs)} of the {len(tests)} test examples.")
    if found.is_settled:
        notes.append("The run ended early: the gain was plain, and its last round found nothing to add.")
    if left_out := len(pairs) - len(found.judged):
        notes.append(
            f"The verdict leaves out {left_out} examples, scored "
            "before the first change, or under one that was then dropped or revised."
        )
    examples = found.scores.log.examples
    if in_groups := [each.group for each in examples if each.group is not None]:
        notes.append(
            f"{len(in_groups)} examples are in {counted(len(set(in_groups)), 'group')}, as near copies, by a shared "
            "context or as you gave them. None was shown with its own group, and the interval allows for them."
        )
    if (start := found.setup.baseline) is not UNTOUCHED:
        notes.append(f"The verdict is against the policy that you started from, {start.fingerprint}.")
        notes += ["Its learned choice of actions is not carried over."] * bool(
            start.chooser and start.chooser.selector
        )
    if rejected := found.rejected_proposals:
        notes.append(
            f"The provider rejected {rejected} of the proposer's calls, which therefore wrote no rule. "
            "Check the proposer's settings, and that four of your examples fit in its context."
        )
    return notes


def _notes_on(policy: Policy) -> list[str]:
    """What the user should know of a policy that is handed back."""
    notes = []
    if stored := max((len(site.pool.examples) for site in policy.sites), default=0):
        notes.append(
            f"The policy stores the text of {stored} of your examples"
            + ", and sends some with each question" * any(site.recipe.count for site in policy.sites)
            + "."
            + " Keys, addresses and account numbers in them have stand-ins; names do not."
            * (policy.about.redaction == "default")
        )
    if shares := [site.recipe.hinter.share(site.pool) for site in policy.sites if site.recipe.hinter]:
        notes.append(
            "A hint names the label on which a question's nearest examples agree. "
            f"About {max(shares):.0%} of questions like yours get one."
        )
    if any(site.recipe.edit.calibration for site in policy.sites):
        notes.append("Calibration expects each label to be about as common as it is in your examples.")
    if any(site.recipe.edit.grounding for site in policy.sites):
        notes.append(
            "Grounding drops extracted values that the request lacks, so each reply is streamed whole."
        )
    if any(site.scope is not None for site in policy.sites):
        notes.append("Questions like those that the change harmed go out untouched.")
    return notes


def _site_report(bank: ExampleBank, site: SitePolicy) -> SiteReport:
    sample, plain = bank.site.sample, SitePolicy(site.layout, site.recipe, site.pool)
    *turns, _ = Shown(question=sample.message, history=sample.history).messages(0)
    messages = [*[SystemMessage(sample.system)] * bool(sample.system), *turns]
    direction = bank.log.embed([site.layout.question(sample)] * bool(plain.vector_sizes)).ravel()
    edit = plain.decide(sample, direction).edit
    beyond = beyond_messages(edit)
    return SiteReport(
        name=site.layout.site.name,
        recipe=site.recipe.name,
        rules=[rule.text for rule in site.recipe.rules],
        beyond_messages=beyond,
        before=transcript(messages),
        after="\n".join([transcript(edit.rewrite(messages)), *(f"[call] {each}" for each in beyond)]),
    )
