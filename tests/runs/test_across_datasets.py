import pytest

from langchain_adareason.errors import UsageError
from langchain_adareason.results import compare_across_datasets

# The adv-CoT paper's Table 1: CoT, then adv-CoT, on twelve datasets.
TABLE_1 = {
    "gpt-3.5-turbo": (
        [78.2, 73.8, 85.6, 88.4, 87.3, 69.2, 65.6, 77.2, 82.2, 83.3, 62.2, 97.6],
        [78.2, 73.3, 86.8, 89.5, 91.8, 73.5, 76.0, 98.4, 85.9, 85.3, 66.1, 99.1],
    ),
    "gpt-4o-mini": (
        [84.9, 77.4, 94.1, 94.3, 92.3, 77.1, 86.8, 100, 93.4, 93.6, 77.1, 98.1],
        [84.8, 79.3, 94.8, 95.3, 93.1, 77.5, 91.0, 100, 93.7, 94.1, 79.9, 98.6],
    ),
    "llama-3-8b": (
        [73.6, 61.3, 77.0, 80.3, 86.8, 59.4, 57.1, 89.6, 79.6, 86.7, 48.4, 97.5],
        [74.0, 62.3, 74.6, 81.4, 83.8, 62.5, 61.6, 89.0, 82.3, 86.9, 53.1, 97.6],
    ),
}


@pytest.mark.parametrize(
    ("model", "gain", "p_value", "interval", "cohens_d"),
    [
        ("gpt-3.5-turbo", 4.44, 0.0266, (1.76, 8.04), 0.739),
        ("gpt-4o-mini", 1.08, 0.0134, (0.47, 1.83), 0.849),
        ("llama-3-8b", 0.98, 0.189, (-0.32, 2.27), 0.404),
    ],
)
def test_reproduces_the_papers_table_2(model, gain, p_value, interval, cohens_d):
    result = compare_across_datasets(TABLE_1)[model]
    assert result.datasets == 12
    assert round(result.gain.value, 2) == gain
    assert float(f"{result.p_value:.3g}") == p_value
    assert round(result.cohens_d, 3) == cohens_d
    # The paper's resamples are not ours.
    assert (result.gain.low, result.gain.high) == pytest.approx(interval, abs=0.2)


def test_benjamini_hochberg_keeps_the_papers_conclusions():
    adjusted = [result.adjusted_p_value for result in compare_across_datasets(TABLE_1).values()]
    assert adjusted == pytest.approx([0.0266 * 3 / 2, 0.0266 * 3 / 2, 0.189], abs=5e-4)


def test_a_seed_fixes_the_interval():
    assert compare_across_datasets(TABLE_1, seed=1) == compare_across_datasets(TABLE_1, seed=1)
    assert compare_across_datasets(TABLE_1, seed=1) != compare_across_datasets(TABLE_1, seed=2)


def test_equal_differences_have_no_test():
    result = compare_across_datasets({"shifted": ([0.1, 0.2, 0.7], [0.2, 0.3, 0.8])})["shifted"]
    assert (result.gain.low, result.gain.high) == pytest.approx((0.1, 0.1))
    assert (result.p_value, result.adjusted_p_value, result.cohens_d) == (None, None, None)


@pytest.mark.parametrize("scores", [([1, 2], [1]), ([1], [2]), ([1, 2], [3, float("nan")])])
def test_bad_scores_are_refused_by_name(scores):
    with pytest.raises(UsageError, match="'mine'"):
        compare_across_datasets({"mine": scores})
