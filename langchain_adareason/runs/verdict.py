"""The verdict: whether what was learned beats the baseline, on examples that it did not learn from."""

from collections.abc import Sequence
from statistics import fmean, median
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from langchain_adareason.runs.labels import LabelRecall, recall
from langchain_adareason.runs.metrics import MetricScores
from langchain_adareason.runs.outcome import Outcome
from langchain_adareason.runs.pair import Pair, billed, bills, gain_of
from langchain_adareason.runs.statistics import (
    ALPHA,
    Interval,
    PairedGain,
    examples_to_settle,
    mean_interval,
    proportion,
)

Verdict = Literal["improved", "cheaper", "no_evidence", "worse", "not_measured"]

DEFAULT_MARGIN = 0.05
FEWEST_PAIRS = 8
_SMALLEST_GAP = 0.02


class Summary(BaseModel):
    """One program's results. Tokens, calls and dollars are per question, and leave out any judge."""

    model_config = ConfigDict(frozen=True)

    examples: int
    """Those that were scored. Failures are not among them."""
    failures: int
    accuracy: Interval
    unreadable: Interval
    input_tokens: Interval
    output_tokens: Interval
    calls: float
    dollars: float

    @property
    def tokens(self) -> float:
        return self.input_tokens.value + self.output_tokens.value

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], priced: Sequence[Outcome] = ()) -> Self | None:
        """None where nothing was scored. The costs are those of `priced`, if given."""
        scored = [outcome for outcome in outcomes if outcome.status != "failed"]
        if not scored:
            return None
        spends = [outcome.spend for outcome in priced or scored]
        return cls(
            examples=len(scored),
            failures=len(outcomes) - len(scored),
            accuracy=proportion([outcome.score for outcome in scored]),
            unreadable=proportion([outcome.status == "unreadable" for outcome in scored]),
            input_tokens=mean_interval([each.input_tokens for each in spends]),
            output_tokens=mean_interval([each.output_tokens for each in spends]),
            calls=fmean(each.calls for each in spends),
            dollars=fmean(each.dollars for each in spends),
        )


class Comparison(BaseModel):
    """Two programs on the same examples."""

    verdict: Verdict = "not_measured"
    margin: float = DEFAULT_MARGIN
    """The loss of accuracy that "cheaper" had to rule out."""
    before: Summary | None = None
    after: Summary | None = None
    metric: MetricScores | None = None
    """Set where the verdict and the gains are not on accuracy."""
    gain: PairedGain | None = None
    gain_when_readable: PairedGain | None = None
    """The gain where both replies could be read: what is left of it once format is set aside."""
    token_saving: Interval | None = None
    """Input and output tokens saved per question."""
    dollar_saving: Interval | None = None
    examples_to_decide: int | None = None
    """With "no_evidence": the examples that would likely settle a gap of the estimated size."""
    recall: list[LabelRecall] = Field(default_factory=list)
    broken: list[str] = Field(default_factory=list)
    """What was lost that may not be, in words. With any, the verdict is "worse"."""
    pairs: list[Pair] = Field(default_factory=list, repr=False)
    """Each example, scored both ways."""

    @property
    def measure(self) -> str:
        return self.metric.name if self.metric else "accuracy"

    @property
    def median_seconds(self) -> tuple[float, float]:
        """Of a question before and after, at the run's concurrency. It is no field, since no two runs agree on it."""
        final = billed(self.pairs)
        return median([p.before.seconds for p in final] or [0.0]), median(
            [p.after.seconds for p in final] or [0.0]
        )

    @property
    def share_of_bill(self) -> float:
        """What the second program costs, where the first costs 1."""
        before, after = bills(self.pairs)
        return after.share_of(before)

    @classmethod
    def of(
        cls, pairs: Sequence[Pair], margin: float = DEFAULT_MARGIN, alpha: float = ALPHA, **fields: Any
    ) -> Self:
        """Judge `pairs`, testing at `alpha`. One in which either side failed is left out."""
        scored = [pair for pair in pairs if pair.is_scored]
        if len(scored) < FEWEST_PAIRS:
            return cls(margin=margin, pairs=list(pairs), **fields)
        gain, final = gain_of(scored, alpha), billed(scored)
        readable = [p for p in scored if p.before.status == p.after.status == "graded"]
        tokens = mean_interval([pair.before.spend.tokens - pair.after.spend.tokens for pair in final], alpha)
        dollars = None
        if any(pair.before.spend.dollars for pair in final):
            dollars = mean_interval([p.before.spend.dollars - p.after.spend.dollars for p in final], alpha)
        saves = (dollars or tokens).low > 0
        verdict = _verdict(gain, margin, saves=saves)
        # Failures are not scored, but no gain may rest on leaving out those that only the new side has.
        lost = [pair for pair in pairs if pair.after.status == "failed" != pair.before.status]
        strict = _verdict(gain_of([*scored, *lost], alpha), margin, saves=saves)
        if verdict in {"improved", "cheaper"} and strict != verdict:
            verdict = "cheaper" if strict == "cheaper" else "no_evidence"
        gap = max(abs(gain.value), gain.value + margin if saves else 0.0, _SMALLEST_GAP)
        # More examples cannot tell a program from itself.
        is_open = verdict == "no_evidence" and any(
            (pair.before.output, pair.before.score) != (pair.after.output, pair.after.score)
            for pair in scored
        )
        return cls(
            verdict=verdict,
            margin=margin,
            before=Summary.of(
                [p.before for p in pairs if p.is_scored or p.before.status == "failed"],
                [p.before for p in final],
            ),
            after=Summary.of(
                [p.after for p in pairs if p.is_scored or p.after.status == "failed"],
                [p.after for p in final],
            ),
            gain=gain,
            gain_when_readable=gain_of(readable, alpha) if readable else None,
            recall=recall(pairs),
            token_saving=tokens,
            dollar_saving=dollars,
            examples_to_decide=examples_to_settle(gap, gain.deviation, alpha) if is_open else None,
            pairs=list(pairs),
            **fields,
        )


def explain(comparison: Comparison) -> str:
    """The verdict in a few plain sentences."""
    gain, saving = comparison.gain, comparison.token_saving
    if gain is None or saving is None or comparison.before is None:
        return f"Not measured: a verdict needs at least {FEWEST_PAIRS} examples that were scored both ways."
    measure, lower = comparison.measure, "lower" if comparison.metric else "less accurate"
    broken = f" where it may not be: {'; '.join(comparison.broken)}" * bool(comparison.broken)
    opening = {
        "improved": "Improved.",
        "cheaper": f"Cheaper, and at most {100 * comparison.margin:.3g} points {lower}.",
        "worse": f"Worse{broken}.",
    }.get(comparison.verdict, "No evidence of a gain.")
    change = (
        f"{measure[0].upper()}{measure[1:]} changed by {100 * gain.value:+.1f} points ({gain.level:.0%} interval "
        f"{100 * gain.low:+.1f} to {100 * gain.high:+.1f}) on {comparison.before.examples} examples, and tokens by "
        f"{0 - saving.value:+.0f} a question ({0 - saving.high:+.0f} to {0 - saving.low:+.0f})."
    )
    sentences = [opening, change]
    if comparison.examples_to_decide:
        sentences.append(f"About {comparison.examples_to_decide:,} examples would likely decide it.")
    if (
        comparison.verdict == "no_evidence"
        and gain.value <= 0
        and (comparison.dollar_saving or saving).high < 0
    ):
        sentences.append("It costs more, and nothing here speaks for it.")
    return " ".join(sentences)


def _verdict(gain: Interval, margin: float, *, saves: bool) -> Verdict:
    if gain.low > 0:
        return "improved"
    if saves and gain.low > -margin:
        return "cheaper"
    return "worse" if gain.high < 0 else "no_evidence"
