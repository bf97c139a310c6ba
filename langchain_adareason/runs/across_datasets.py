"""Whether a gain holds across datasets, as in section 6.2 of the adv-CoT paper."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict

from langchain_adareason.errors import UsageError
from langchain_adareason.runs.statistics import Interval

_LEVEL = 0.95
_RESAMPLES = 10_000
_FEWEST_DATASETS = 2


class GainAcrossDatasets(BaseModel):
    """One comparison, with each dataset as one paired observation.

    Where all the differences are equal there is no spread to test against, and the last three are None.
    """

    model_config = ConfigDict(frozen=True)

    datasets: int
    gain: Interval
    """The mean difference, in the scores' own unit, with its 95% percentile bootstrap interval."""
    cohens_d: float | None = None
    """The mean difference over the differences' standard deviation."""
    p_value: float | None = None
    """Of the two-sided paired t-test."""
    adjusted_p_value: float | None = None
    """By Benjamini and Hochberg, over the comparisons that were made together."""


def compare_across_datasets(
    comparisons: Mapping[str, tuple[Sequence[float], Sequence[float]]], *, seed: int = 0
) -> dict[str, GainAcrossDatasets]:
    """Test each named pair of (before, after) scores, which hold one score for each dataset."""
    from scipy import stats

    results = {name: _gain(name, *scores, seed=seed) for name, scores in comparisons.items()}
    p_values = [1.0 if result.p_value is None else result.p_value for result in results.values()]
    adjusted = stats.false_discovery_control(p_values, method="bh")
    return {
        name: result if result.p_value is None else result.model_copy(update={"adjusted_p_value": float(p)})
        for (name, result), p in zip(results.items(), adjusted, strict=True)
    }


def _gain(name: str, before: Sequence[float], after: Sequence[float], *, seed: int) -> GainAcrossDatasets:
    from scipy import stats

    if len(before) != len(after) or len(before) < _FEWEST_DATASETS:
        raise UsageError(
            f"{name!r} has {len(before)} scores before and {len(after)} after. Give one of each for every "
            f"dataset, and at least {_FEWEST_DATASETS} datasets."
        )
    differences = np.asarray(after, float) - np.asarray(before, float)
    if not np.isfinite(differences).all():
        raise UsageError(f"{name!r} has a score that is missing or not finite.")
    mean = float(differences.mean())
    if np.allclose(differences, mean, rtol=1e-9, atol=1e-12):
        gain = Interval(value=mean, low=mean, high=mean, level=_LEVEL)
        return GainAcrossDatasets(datasets=len(differences), gain=gain)
    low, high = stats.bootstrap(
        (differences,),
        np.mean,
        n_resamples=_RESAMPLES,
        confidence_level=_LEVEL,
        method="percentile",
        rng=np.random.default_rng(seed),
    ).confidence_interval
    return GainAcrossDatasets(
        datasets=len(differences),
        gain=Interval(value=mean, low=float(low), high=float(high), level=_LEVEL),
        cohens_d=mean / float(differences.std(ddof=1)),
        p_value=float(stats.ttest_rel(after, before).pvalue),
    )
