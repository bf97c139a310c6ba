import pytest
import typer

from benchmarks.experiments.__main__ import main
from benchmarks.experiments.papers import EXPERIMENTS
from tests.support.world import WordEmbeddings

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_row_runs_and_a_second_run_pays_for_nothing(
    name, datasets, provider, tmp_path, monkeypatch, capsys
):
    for module in ("bench", "methods"):
        monkeypatch.setattr(
            f"benchmarks.experiments.{module}.remembered_embeddings", lambda _: WordEmbeddings()
        )
    experiment = EXPERIMENTS[name]
    options = {
        "datasets": datasets(["first", "second"], experiment.training_examples + 8),
        "model": "openai:test-model",
        "other_model": "openai:other-model",
        "out": tmp_path / "out",
        "sets": ["first"],
        "test_sets": ["second"] if experiment.test_sets else None,
        "calls": 40,
        "test": 8,
    }
    main([name], **options)
    table, paid = capsys.readouterr().out, len(provider.requests)
    assert [row for row in experiment.rows if f"\n| {row} | " not in table] == []
    main([name], **options)
    assert (capsys.readouterr().out, len(provider.requests)) == (table, paid)


@pytest.mark.parametrize(
    ("later", "rows", "message"),
    [
        ("adareasoner-transfer", None, "needs --other-model"),
        ("adv-cot-transfer", None, "needs --other-model"),
        ("adv-cot-modules", ["step by step"], "has no row 'step by step'"),
    ],
)
def test_a_mistake_in_a_later_experiment_costs_nothing(later, rows, message, datasets, provider, tmp_path):
    folder = datasets(["first"], 108)
    with pytest.raises(typer.BadParameter, match=message):
        main(["adv-cot-main", later], folder, "openai:test-model", tmp_path, sets=["first"], rows=rows)
    assert provider.requests == []
