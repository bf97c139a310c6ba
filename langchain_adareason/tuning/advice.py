"""What to try next, after a run that has no gain to hand back."""

from collections.abc import Sequence

from langchain_adareason.evidence.trials import TrialLog
from langchain_adareason.policy.layout import Layout
from langchain_adareason.tuning.diagnosis import NEARLY_PERFECT
from langchain_adareason.tuning.report import GAIN_GIVEN_UP, TuningReport
from langchain_adareason.tuning.setup import TuningSetup

_PRICE = "its price, which `cost_weight` (--cost-weight) sets."


def advice(report: TuningReport, setup: TuningSetup, log: TrialLog, layouts: Sequence[Layout]) -> list[str]:
    """The one thing that stood in the way, where that is known, or else each that may have."""
    if report.before is None or report.gain is None:
        return [_without_a_verdict(log)]
    if report.verdict == "improved" and setup.routes.max_loss is not None:
        return ["The gain raises the bill, which `max_loss` (--max-loss) asks to cut. `run.learned` has it."]
    if report.broken:
        return [
            'Add examples like those that were lost, or try metric="macro_f1". `run.learned` has the policy.'
        ]
    if report.verdict in {"improved", "cheaper"}:
        return [f"The gain is not worth {_PRICE} `run.learned` has it."]
    if report.before.accuracy.value >= NEARLY_PERFECT:
        return [
            "Little was wrong to begin with. Add the cases that fail in production, or try a cheaper model."
        ]
    hints = {
        f"A gain was given up for {_PRICE}": any(
            each.is_kept and each.gain < -GAIN_GIVEN_UP and each.added_tokens < 0 for each in report.changes
        ),
        "No reference passed as a reply through your parser and reward: check that they can score a right answer.": (
            not (report.before.accuracy.value or any(each.form or each.site.is_bound for each in layouts))
        ),
        "The gain may be real: more examples, with four calls for each, would tell.": (
            report.gain.value > 0 and report.examples_to_decide
        ),
        "Check the references that look wrong.": report.suspects,
        "A stronger model as `proposer=` (--proposer) writes better rules.": (
            "prompt" in setup.change and not setup.options.get("proposer")
        ),
        "A reward that returns Grade(score, feedback=...) tells the proposer what went wrong.": (
            not any(pair.after.feedback for pair in report.pairs)
        ),
        "If the model lacks the facts, no prompt helps: give it the context, or use a stronger one.": True,
    }
    return [hint for hint, applies in hints.items() if applies]


def _without_a_verdict(log: TrialLog) -> str:
    played = [episode for episodes in log.episodes.values() for episode in episodes]
    if played and not any(each.exchanges or each.outcome.status == "failed" for each in played):
        return (
            "Your `program` never called the model that it was given. Build the chain around that argument."
        )
    return "Give more examples or a larger budget: about 100 examples and 400 calls are usual."
