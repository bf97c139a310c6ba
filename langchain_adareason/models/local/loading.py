"""Loading weights and a tokenizer: once, quietly, and with plain errors."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AttentionInterface,
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils.logging import set_tqdm_hook

from langchain_adareason.errors import UsageError
from langchain_adareason.models.local.attention import packed_attention
from langchain_adareason.models.local.packing import pack_linear_layers

ARCHITECTURES = ("gemma3_text", "llama", "mistral", "qwen2", "qwen3", "smollm3")
"""Those tested against plain transformers. Another may mix tokens, and so calls, outside attention."""

_ATTENTION = "adareason_packed"
AttentionInterface.register(_ATTENTION, packed_attention)
_LOCK = threading.Lock()


def load(name: str, device: str | None) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """The shared weights of a model, and a tokenizer for one thread."""
    with _LOCK, no_loading_bar():
        place = _usable(device or _best_device())
        architecture = _pretrained(AutoConfig, name).model_type
        if architecture not in ARCHITECTURES:
            raise UsageError(f"{name!r} is a {architecture} model. Supported: {', '.join(ARCHITECTURES)}.")
        tokenizer = _pretrained(AutoTokenizer, name)
        if not tokenizer.chat_template:
            raise UsageError(f"{name!r} has no chat template. Use the model's instruct version.")
        return _weights(name, place), tokenizer


def _best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _usable(device: str) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError) as error:  # it depends on the backend
        raise UsageError(f"Cannot use the device {device!r}: {_first_line(error)}") from error


@cache
def _weights(name: str, device: torch.device) -> PreTrainedModel:
    # Most CPUs have no fast half precision.
    dtype = torch.float32 if device.type == "cpu" else "auto"
    network: PreTrainedModel = _pretrained(
        AutoModelForCausalLM, name, dtype=dtype, attn_implementation=_ATTENTION
    ).to(device)
    # Packing would round the weights of a checkpoint that has more than 16 bits.
    if device.type == "cpu" and _pretrained(AutoConfig, name).dtype in {torch.bfloat16, torch.float16}:
        pack_linear_layers(network)
    return network


def _pretrained(auto_class: Any, name: str, **options: Any) -> Any:
    source = str(Path(name).expanduser()) if name.startswith("~/") else name
    options["trust_remote_code"] = False
    try:
        try:  # Files that are already here need no network.
            return auto_class.from_pretrained(source, local_files_only=True, **options)
        except (OSError, ValueError):
            return auto_class.from_pretrained(source, **options)
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot load {name!r} as a hub name or a folder: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def no_loading_bar() -> Iterator[None]:
    """Hide transformers' own bars. Those of a download belong to the hub client, and still show."""
    previous = set_tqdm_hook(lambda make, args, kwargs: make(*args, **{**kwargs, "disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)
