"""A BERT encoder on ONNX Runtime, fed the very weights that sentence-transformers loads.

The graph is one layer, whose weights are inputs. So it serves all built-in embedders, and their files are mapped
into memory as they are: that takes no time, and a machine's workers share one copy.
"""

import json
from importlib.resources import files
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from numpy.typing import NDArray
from tokenizers import Tokenizer

_LAYER = files(__package__) / "bert_layer.onnx"
"""Made from packaging/serving/bert_layer.onnxtxt."""
_Floats = NDArray[np.float32]


class OnnxEncoder:
    """Mean-pools the last layer. It runs on the caller's thread alone, and so survives a fork."""

    def __init__(self, name: str, *, most_tokens: int, normalise: bool) -> None:
        self._normalise = normalise
        self._tokenizer = Tokenizer.from_file(_file(name, "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(most_tokens)
        config = json.loads(Path(_file(name, "config.json")).read_bytes())
        heads = config["num_attention_heads"]
        width = config["hidden_size"] // heads
        shared = {
            "by_head": np.array([-1, heads, width], np.int64),
            "scale": np.array([width**-0.5], np.float32),
        }
        weights = _mapped(_file(name, "model.safetensors"))
        self._tables = _under("embeddings_", weights)
        self._layers = [
            shared | _under(f"encoder_layer_{number}_", weights)
            for number in range(config["num_hidden_layers"])
        ]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(_LAYER.read_bytes(), options, ["CPUExecutionProvider"])

    def encode(self, texts: list[str]) -> _Floats:
        return np.array([self._encode(text) for text in texts])

    def _encode(self, text: str) -> _Floats:
        ids, tables = self._tokenizer.encode(text).ids, self._tables
        states = tables["word_embeddings_weight"][ids] + tables["token_type_embeddings_weight"][0]
        states += tables["position_embeddings_weight"][: len(ids)]
        states = (states - states.mean(axis=1, keepdims=True)) / states.std(axis=1, keepdims=True)
        states = states * tables["LayerNorm_weight"] + tables["LayerNorm_bias"]
        for layer in self._layers:
            [states] = self._session.run(None, {"states": states, **layer})
        mean: _Floats = states.mean(axis=0)
        return mean / np.linalg.norm(mean) if self._normalise else mean


def _mapped(path: str) -> dict[str, _Floats]:
    """A safetensors file's weights. That library's own loader would copy them."""
    data = np.asarray(np.memmap(path, np.uint8, "r"))
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    weights = {}
    for key, about in json.loads(data[8:start].tobytes()).items():
        if about.get("dtype") == "F32":
            # The original BERT keeps its weights under older names.
            name = key.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
            values = data[start:][slice(*about["data_offsets"])].view(np.float32).reshape(about["shape"])
            weights[name.replace(".", "_")] = np.require(values, requirements="A")
    return weights


def _under(prefix: str, weights: dict[str, _Floats]) -> dict[str, _Floats]:
    return {name.removeprefix(prefix): values for name, values in weights.items() if name.startswith(prefix)}


def _file(model: str, name: str) -> str:
    """A file that is at hand costs no request, so a service without internet starts at once."""
    found = try_to_load_from_cache(model, name)
    return found if isinstance(found, str) else hf_hub_download(model, name)
