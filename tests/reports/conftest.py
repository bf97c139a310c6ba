import pytest

from langchain_adareason import optimize_prompt, train_policy
from tests.support.advice_world import advice_world
from tests.support.world import WordEmbeddings, opposite_needs, strategy_space, topic_examples, world


@pytest.fixture(scope="session")
def runs_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="session")
def policy_run(runs_folder):
    examples = [
        example.model_copy(update={"task": "orchard" if "orchard" in example.question else "railway"})
        for example in topic_examples(100)
    ]
    return train_policy(
        world(opposite_needs),
        examples,
        space=strategy_space(6),
        embeddings=WordEmbeddings(),
        run_dir=runs_folder / "policy",
    )


@pytest.fixture(scope="session")
def prompt_run(runs_folder):
    return optimize_prompt(advice_world(), topic_examples(100), run_dir=runs_folder / "prompt")
