"""Which embedder a run gets, how it knows a changed one, and what it does when one fails."""

import json
import random

import numpy as np
import pytest
from langchain_openai import OpenAIEmbeddings

from langchain_adareason import Budget, Example, estimate_training, train_policy
from langchain_adareason.baselines import auto_cot
from langchain_adareason.errors import RunStoppedError
from langchain_adareason.policy.features import embedding
from langchain_adareason.policy.features.embedding import BERT, MINILM, MULTILINGUAL, default_embeddings
from tests.support.server import Raw, error
from tests.support.world import WordEmbeddings, opposite_needs, strategy_space, topic_examples, world

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ENGLISH = [f"Where is my parcel? It was sent {days} days ago." for days in range(40)]


def numbered(text, count=40):
    return [f"{text} {number}" for number in range(count)]


@pytest.mark.parametrize(
    ("texts", "name"),
    [
        (ENGLISH, MINILM),
        ([], MINILM),
        (numbered("refund"), MINILM),
        (numbered("12 * 7 +"), MINILM),
        (numbered("Find the angle θ if sin θ = π / "), MINILM),
        ([*ENGLISH, "Wo bleibt mein Paket? Ich warte seit Tagen darauf."], MINILM),
        (numbered("พัสดุของฉันอยู่ที่ไหน"), MULTILINGUAL),
        (numbered("退款"), MULTILINGUAL),
        (numbered("да"), MULTILINGUAL),
        (numbered("Wo bleibt mein Paket? Ich warte seit Tagen darauf."), MULTILINGUAL),
        ([*numbered("Where is my parcel?", 400), *numbered("Gdzie jest moja paczka?", 100)], MULTILINGUAL),
    ],
)
def test_the_default_can_read_the_examples(texts, name):
    assert default_embeddings(texts).model_name == name


@pytest.mark.parametrize(
    ("words", "learner", "name"),
    [
        ("count the pears", "bayesian", MINILM),
        ("count the pears", "reinforce", BERT),
        ("请数一数这些梨子有多少个", "bayesian", MULTILINGUAL),
    ],
)
def test_a_policy_names_the_default_that_it_was_trained_with(words, learner, name, monkeypatch):
    loaded = set()

    def load(model_name):
        loaded.add(model_name)
        return lambda texts: np.array(WordEmbeddings().embed_documents(texts))

    monkeypatch.setattr(embedding, "_load", load)
    examples = [Example(question=f"Case {number}: {words}?", answer=str(number)) for number in range(8)]
    run = train_policy(world(opposite_needs), examples, learner=learner, budget=Budget(calls=24))
    assert (loaded, run.learned.embeddings.model_name) == ({name}, name)


class Adjustable(WordEmbeddings):
    def __init__(self, shift=0, jitter=0.0):
        super().__init__()
        self.shift, self.jitter = shift, jitter

    def embed_documents(self, texts):
        vectors = np.roll(super().embed_documents(texts), self.shift, axis=1)
        return (vectors + np.random.default_rng(0).normal(0, self.jitter, vectors.shape)).tolist()


def train(model, embeddings, examples=None, **options):
    options = {"space": strategy_space(3), "budget": Budget(calls=40), **options}
    return train_policy(model, examples or topic_examples(16), embeddings=embeddings, **options).report.spend


def cluster(model, embeddings, examples=None, **options):
    return auto_cot(model, examples or topic_examples(16), embeddings=embeddings, shots=3, **options).spend


@pytest.mark.parametrize("run", [train, cluster])
def test_another_embedder_of_the_same_name_begins_a_run_and_jitter_does_not(run, tmp_path):
    model, examples = world(opposite_needs), topic_examples(16)

    def is_new_run(embeddings):
        run(model, embeddings, random.Random(len(model.calls)).sample(examples, 16), run_dir=tmp_path)
        return max(map(len, embeddings.batches)) == len(examples)

    assert is_new_run(Adjustable())
    assert not is_new_run(Adjustable(jitter=0.005))
    assert is_new_run(Adjustable(shift=1))
    paid = len(model.calls)
    assert not is_new_run(Adjustable())
    assert not is_new_run(Adjustable(shift=1))
    assert len(model.calls) == paid


def test_an_estimate_embeds_nothing(tmp_path):
    embeddings = WordEmbeddings()
    estimate_training(world(opposite_needs), topic_examples(16), embeddings=embeddings, run_dir=tmp_path)
    assert embeddings.batches == []


def hosted(server, failure_of):
    """`failure_of` gives the error, if any, for a request's number."""

    def respond(body):
        vectors = WordEmbeddings().embed_documents(body["input"])
        rows = [
            {"object": "embedding", "index": index, "embedding": each} for index, each in enumerate(vectors)
        ]
        return failure_of(len(server.requests)) or Raw(200, json.dumps({"object": "list", "data": rows}))

    server.respond = respond
    options = {"api_key": "dummy", "check_embedding_ctx_length": False, "max_retries": 0}
    return OpenAIEmbeddings(model="hosted", base_url=f"{server.url}/v1", **options)


@pytest.mark.parametrize("run", [train, cluster])
def test_a_failing_embedder_is_retried(run, server):
    embeddings = hosted(server, lambda number: number % 2 and error(429, retry_after=0))
    spend = run(world(opposite_needs), embeddings)
    assert (len(server.requests), spend.retries) == (4, 1)


@pytest.mark.slow
@pytest.mark.parametrize("run", [train, cluster])
@pytest.mark.parametrize("answered", [0, 1])
@pytest.mark.parametrize(("status", "sends"), [(401, 1), (400, 1), (503, 8)])
def test_one_that_fails_for_good_stops_the_run_which_can_go_on(
    run, answered, status, sends, server, tmp_path
):
    model = world(opposite_needs)
    down = hosted(server, lambda number: number > answered and error(status, retry_after=0))
    with pytest.raises(RunStoppedError, match=f"The embedder hosted failed.*{status}"):
        run(model, down, run_dir=tmp_path)
    assert (len(server.requests), model.calls) == (answered + sends, [])
    assert run(model, hosted(server, lambda _: None), run_dir=tmp_path).calls == len(model.calls) > 0
