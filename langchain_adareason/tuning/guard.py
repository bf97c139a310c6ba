"""A last look at the final policy, on the cases that must be kept and on any label that it seems to lose."""

from contextlib import suppress

from langchain_adareason.digest import digest
from langchain_adareason.errors import BudgetExceededError
from langchain_adareason.evidence.trials import TrialLog
from langchain_adareason.policy.policy import Policy
from langchain_adareason.runs.labels import FEWEST_CAUGHT, by_label
from langchain_adareason.runs.pair import Pair, bills
from langchain_adareason.tasks.rewards.base import RIGHT
from langchain_adareason.tuning.scores import Scores
from langchain_adareason.tuning.setup import TuningSetup


def broken_cases(log: TrialLog, policy: Policy, setup: TuningSetup) -> list[str]:
    """In words. One that could not be checked counts as broken."""
    found = []
    for example in setup.must_keep:
        fault: str | None = "could not be checked"
        with suppress(BudgetExceededError):
            before, after = log.session.play([log.trial(each, example) for each in (setup.baseline, policy)])
            if (pair := Pair.on(example, before, after)).is_scored:
                fault = "is now wrong" if pair.after.score < RIGHT <= pair.before.score else None
        found += [f"the example {example.label} {fault}"] if fault else []
    return found


def latest_pairs(scores: Scores, judged: list[Pair]) -> list[Pair]:
    """For each example, the untouched call and the latest policy that answered it."""
    newer = (
        Pair.on(scores.log.examples[row], scores.untouched[row].outcome, each.outcome)
        for row, each in scores.incumbent.items()
    )
    return list({pair.example: pair for pair in [*judged, *newer]}.values())


def recheck_labels(scores: Scores, policy: Policy, judged: list[Pair]) -> bool:
    """Play `policy` on the rest of a label of which it is not known to keep half, the rarest first. True if any.

    The last round holds few cases of a rare label, and earlier rounds say nothing of the last change.
    """
    log, latest, doubted = scores.log, latest_pairs(scores, judged), list[int]()
    rows = {digest(log.examples[row]): row for row in scores.incumbent}
    final = {rows.get(pair.example) for pair in judged if pair.is_final}
    unknown = {row for row in rows.values() if row not in final and not log.has_played(policy, row)}
    for cases in sorted(by_label(latest).values(), key=len):
        caught = {
            rows[each.pair.example]: each.after for each in cases if each.before and each.pair.example in rows
        }
        known = [after for row, after in caught.items() if row not in unknown]
        if len(caught) >= FEWEST_CAUGHT and 2 * sum(known) <= len(known):
            doubted += [row for row in caught if row in unknown]
    if doubted:
        spent = max(log.spent, log.session.gate.spend, key=lambda spend: spend.calls)
        room = log.session.task.budget.affordable(spent, bills(latest)[1], len(latest))
        with suppress(BudgetExceededError):
            scores.incumbent |= scores.play(policy, list(dict.fromkeys(doubted))[:room])
    return bool(doubted)
