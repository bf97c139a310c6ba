"""Embedders: the built-in ones, which load on first use, and the name by which a policy knows any."""

import threading
from functools import cache
from typing import Any

from langchain_core.embeddings import Embeddings

from langchain_adareason.errors import UsageError
from langchain_adareason.models.faults import describe

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT = "google-bert/bert-base-uncased"

# Neither loading nor a fast tokenizer is safe to share between threads.
_lock = threading.Lock()


class LocalEmbeddings(Embeddings):
    """A sentence-transformers model, by hub name or folder. A plain encoder such as BERT is mean-pooled."""

    def __init__(self, model_name: str = MINILM) -> None:
        self.model_name = model_name

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        with _lock:
            vectors: list[list[float]] = (
                _load(self.model_name).encode(texts, show_progress_bar=False).tolist()
            )
        return vectors

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


class NoEmbeddings(Embeddings):
    """Zeros: any other constant would make each worked example look like the question itself."""

    model_name = "no embedder"

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [[0.0] for _ in texts]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


@cache
def _load(name: str) -> Any:
    from sentence_transformers import SentenceTransformer

    from langchain_adareason.models.local.loading import no_loading_bar

    try:
        with no_loading_bar():
            return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot load the embedding model {name!r}: {describe(error)}") from error


def embedder_name(embeddings: Embeddings) -> str:
    """The embedder's model, or else its class, with the size of its vectors if it states one."""

    def stated(names: tuple[str, ...], kind: type) -> Any:
        return next(
            (value for name in names if isinstance(value := getattr(embeddings, name, None), kind)), None
        )

    name = stated(("model_name", "model", "model_id"), str) or type(embeddings).__name__
    size = stated(("dimensions", "size"), int)
    return f"{name} ({size} dimensions)" if size else str(name)
