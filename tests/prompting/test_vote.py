import pytest

from langchain_adareason.errors import UsageError
from langchain_adareason.prompting.vote import agreed, vote


@pytest.mark.parametrize(
    ("answers", "weights", "winner"),
    [
        (["1", "2", "2"], None, 1),
        (["2", "1", "1", "2"], None, 0),
        ([None, None, "1"], None, 2),
        ([None, None], None, 0),
        (["1", "1", "2"], [0.2, 0.2, 0.9], 2),
        ([None, "1"], [1.0, 0.0], 1),
    ],
)
def test_vote(answers, weights, winner):
    assert vote(answers, weights) == winner


def test_each_answer_needs_a_weight():
    with pytest.raises(UsageError, match="1 weights for 2 answers"):
        vote(["1", "2"], [1.0])


def test_only_readable_answers_agree():
    assert agreed(["1", None, "2", "1"])
    assert not agreed([None, None, "1", "2"])
