"""Embedders: the built-in ones, which load on first use, and the name by which a policy knows any."""

import asyncio
import os
import threading
import unicodedata
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

from langchain_core.embeddings import Embeddings

from langchain_adareason.digest import digest
from langchain_adareason.errors import UsageError, needs_full_install
from langchain_adareason.models.faults import describe
from langchain_adareason.models.local.lock import LOADING
from langchain_adareason.policy.features.question_rule import text_to_embed
from langchain_adareason.stored import whole_characters
from langchain_adareason.tasks.language import is_foreign

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BERT = "google-bert/bert-base-uncased"
_WITHOUT_TORCH: dict[str, dict[str, Any]] = {
    MINILM: {"most_tokens": 256, "normalise": True},
    MULTILINGUAL: {"most_tokens": 128, "normalise": False},
    BERT: {"most_tokens": 512, "normalise": False},
}
"""How sentence-transformers runs each."""
_MOST_READ = 200
_FOREIGN_SHARE = 0.1

# Neither loading nor a fast tokenizer is safe to share between threads.
_lock = threading.RLock()
# A fork waits for the embedding at hand, whose thread will not be there to finish it.
_at_fork = getattr(os, "register_at_fork", lambda **_: None)
_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class LocalEmbeddings(Embeddings):
    """A sentence-transformers model, by hub name or folder. A plain encoder such as BERT is mean-pooled."""

    def __init__(self, model_name: str = MINILM) -> None:
        self.model_name = model_name

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        if threading.current_thread() is threading.main_thread():
            return self._embed(texts)
        # A thread that has run torch takes a lock of MKL's as it ends. A child forked just then would hang.
        try:
            vectors = _own_thread().submit(self._embed, texts)
        except RuntimeError:  # Executors refuse work once the main thread has ended.
            return self._embed(texts)
        return vectors.result()

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]

    async def aembed_documents(self, texts: list[str]) -> list[list[float]]:
        # In the loop's default executor, callers that wait for the lock would take all of its threads.
        return await asyncio.wrap_future(_own_thread().submit(self._embed, texts))

    async def aembed_query(self, text: str) -> list[float]:
        return (await self.aembed_documents([text]))[0]

    def _embed(self, texts: list[str]) -> list[list[float]]:
        with _lock:
            vectors: list[list[float]] = _load(self.model_name)([*map(whole_characters, texts)]).tolist()
        return vectors


class MultilingualEmbeddings(LocalEmbeddings):
    """The default for other languages than English, `instead_of` the model that earlier releases used for all."""

    def __init__(self, instead_of: str) -> None:
        super().__init__(MULTILINGUAL)
        self.instead_of = instead_of


class NoEmbeddings(Embeddings):
    """Zeros: any other constant would make each worked example look like the question itself."""

    model_name = "no embedder"

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [[0.0] for _ in texts]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


def default_embeddings(texts: Iterable[str], english: str = MINILM) -> LocalEmbeddings:
    """The built-in embedder that can read these texts, whatever their order. It is not loaded yet."""
    sample = sorted(set(texts), key=digest)[:_MOST_READ]
    foreign = sum(_is_in_another_script(text) or is_foreign(text) for text in sample)
    is_english = not foreign or foreign / len(sample) < _FOREIGN_SHARE
    return LocalEmbeddings(english) if is_english else MultilingualEmbeddings(instead_of=english)


def is_built_in(embeddings: Embeddings) -> bool:
    """Whether its name alone says what vectors it gives."""
    return (
        type(embeddings) in {LocalEmbeddings, MultilingualEmbeddings}
        and embedder_name(embeddings) in _WITHOUT_TORCH
    )


def _is_in_another_script(text: str) -> bool:
    """This tells from one word, where the language is still in doubt."""
    is_latin = ["LATIN" in unicodedata.name(each, "") for each in text_to_embed(text) if each.isalpha()]
    return 2 * sum(is_latin) < len(is_latin)


@cache
def _own_thread() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1, thread_name_prefix="adareason-embedder")


def _renew_own_thread() -> None:
    """Ahead of use, or callers that come at once could each make one. No thread starts until there is work."""
    _own_thread.cache_clear()
    _own_thread()


_renew_own_thread()
_at_fork(after_in_child=_renew_own_thread)


@cache
def _load(name: str) -> Callable[[list[str]], Any]:
    has_torch = find_spec("sentence_transformers") is not None
    if not has_torch and name not in _WITHOUT_TORCH:
        raise needs_full_install(f"The embedding model {name!r}")
    try:
        with LOADING:
            return _with_torch(name) if has_torch else _with_onnx(name)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot load the embedding model {name!r}: {describe(error)}") from error


def _with_torch(name: str) -> Callable[[list[str]], Any]:
    import torch
    from sentence_transformers import SentenceTransformer

    from langchain_adareason.models.local.loading import no_loading_bar

    # A forked child would wait for ever for torch's threads, which it does not inherit.
    _at_fork(after_in_child=partial(torch.set_num_threads, 1))
    with no_loading_bar():
        return partial(SentenceTransformer(name).encode, show_progress_bar=False)


def _with_onnx(name: str) -> Callable[[list[str]], Any]:
    # ONNX Runtime otherwise reports its use over the network, from the moment that it starts.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from langchain_adareason.policy.features.onnx_encoder import OnnxEncoder

    return OnnxEncoder(name, **_WITHOUT_TORCH[name]).encode


def embedder_name(embeddings: Embeddings) -> str:
    """The embedder's model, or else its class, with the size of its vectors if it states one."""

    def stated(names: tuple[str, ...], kind: type) -> Any:
        return next(
            (value for name in names if isinstance(value := getattr(embeddings, name, None), kind)), None
        )

    name = stated(("model_name", "model", "model_id"), str) or type(embeddings).__name__
    size = stated(("dimensions", "size"), int)
    return f"{name} ({size} dimensions)" if size else str(name)
