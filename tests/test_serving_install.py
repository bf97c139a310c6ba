"""The serving install sends what the full one does. `.ci/check-serving` runs this against a real one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from langchain_adareason import ActionSpace, Budget, train_policy
from langchain_adareason.errors import UsageError
from langchain_adareason.policy.features import embedding
from tests.support import service
from tests.support.helpdesk import desk, tickets, tuned
from tests.support.world import opposite_needs, topic_examples, world

LEFT_OUT = """chardet clevercsv genai_prices jinja2 langchain_openai langgraph.checkpoint.sqlite langgraph.store.sqlite
    math_verify onnx openpyxl pyarrow scipy sentence_transformers sympy threadpoolctl torch transformers typer"""
"""Hidden from this Python, where there is no real serving install."""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_serves_every_policy_alike_and_refuses_to_train(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "fixtures" / "98084f2" / "files.zip", tmp_path)
    found = tuned(desk(), tickets(40), embeddings=None).policy
    assert found.needs_embeddings
    found.save(tmp_path / "policy-tuned")
    options = {"space": ActionSpace.extended(), "budget": Budget(calls=100), "measure": False}
    train_policy(world(opposite_needs), topic_examples(20), **options).policy.save(
        tmp_path / "policy-trained"
    )

    python = os.environ.get("SERVING_PYTHON")
    command = [
        python or sys.executable,
        "-P",
        service.__file__,
        tmp_path,
        *([] if python else LEFT_OUT.split()),
    ]
    served = json.loads(subprocess.run(command, stdout=subprocess.PIPE, cwd=tmp_path, check=True).stdout)
    assert len(served["requests"]) == 16
    assert served["requests"] == service.requests(tmp_path)
    assert all("`pip install .`" in served["refusals"][name] for name in service.TRAINING)


@pytest.fixture
def without_torch(monkeypatch):
    def switch():
        monkeypatch.setitem(sys.modules, "sentence_transformers", None)
        monkeypatch.setattr(embedding, "_load", embedding._load.__wrapped__)  # noqa: SLF001

    return switch


@pytest.mark.parametrize(
    "name",
    [
        embedding.MINILM,
        *(pytest.param(each, marks=pytest.mark.slow) for each in (embedding.BERT, embedding.MULTILINGUAL)),
    ],
)
def test_both_runtimes_give_the_same_vectors(name, without_torch):
    texts = ["Why?", "", " Ünï 你好 🙂 [SEP]\tx\x00 ", "half \ud83d", " ".join(map(str, range(600)))]
    texts += [
        "พัสดุของฉันอยู่ที่ไหน",
        "我的包裹在哪里\uff1f",
        "मेरा पार्सल कहाँ है",
        "أين طردي",
        "Größe  \ufb01 \uff21\n\nb <s> <mask> ",
    ]
    expected = np.array(embedding.LocalEmbeddings(name).embed_documents(texts))
    without_torch()
    assert np.abs(embedding.LocalEmbeddings(name).embed_documents(texts) - expected).max() < 1e-4


def test_another_local_embedder_needs_the_full_install(without_torch):
    without_torch()
    with pytest.raises(UsageError, match="'other/model' needs the full install"):
        embedding.LocalEmbeddings("other/model").embed_query("Why?")


def test_the_graph_is_its_source():
    import onnx.parser

    source = Path(__file__).parents[1] / "packaging" / "serving" / "bert_layer.onnxtxt"
    built = Path(embedding.__file__).with_name("bert_layer.onnx")
    assert onnx.load(built) == onnx.parser.parse_model(source.read_text())
