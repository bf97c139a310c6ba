"""Loading weights and a tokenizer: once, quietly, and with plain errors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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
from langchain_adareason.models.local.int8 import has_fbgemm, has_int8_kernels, working_dtype
from langchain_adareason.models.local.job import Precision
from langchain_adareason.models.local.packing import pack_fp16, pack_int8

ARCHITECTURES = ("gemma3_text", "llama", "mistral", "qwen2", "qwen3", "smollm3")
"""These are tested against plain transformers. Another may mix tokens, and so calls, outside attention."""

_ATTENTION = "adareason_packed"
AttentionInterface.register(_ATTENTION, packed_attention)
_LEAST_PARAMETERS_FOR_INT8 = 2 * 10**9
"""A smaller model is quick enough to keep its exact replies."""
_LEAST_CACHE_BYTES = 2**30
_LEAST_VOCABULARY = 256


@dataclass(frozen=True, slots=True)
class Loaded:
    """A model that is ready to run."""

    network: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    cache_dtype: torch.dtype
    cache_bytes: int
    """The room for keys and values."""

    def new_cache(self, tokens: int) -> torch.Tensor:
        config = self.network.config
        channels = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        shape = (config.num_hidden_layers, 2, config.num_key_value_heads, tokens, channels)
        return torch.empty(shape, dtype=self.cache_dtype, device=self.network.device)


def load(name: str, device: str | None, precision: Precision = "auto") -> Loaded:
    """The shared weights of a model, and a tokenizer for one thread. Other threads are kept out by `LOADING`."""
    with no_loading_bar():
        place = _usable(device or str(torch.accelerator.current_accelerator(check_available=True) or "cpu"))
        architecture = _pretrained(AutoConfig, name).model_type
        if architecture not in ARCHITECTURES:
            raise UsageError(f"{name!r} is a {architecture} model. Supported: {', '.join(ARCHITECTURES)}.")
        tokenizer = _pretrained(AutoTokenizer, name, _is_whole)
        if not tokenizer.chat_template:
            raise UsageError(f"{name!r} has no chat template. Use the model's instruct version.")
        int8 = _uses_int8(name, place, precision)
        network = _weights(name, place, int8=int8)
        # 8-bit weights save a byte each, and the cache gets it.
        room = _parameters(name) if int8 else sum(weight.nbytes for weight in network.parameters()) // 3
        return Loaded(
            network, tokenizer, working_dtype() if int8 else network.dtype, max(_LEAST_CACHE_BYTES, room)
        )


def _usable(device: str) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, ImportError, RuntimeError) as error:  # it depends on the backend
        raise UsageError(f"Cannot use the device {device!r}: {_first_line(error)}") from error


@cache
def _parameters(name: str) -> int:
    with torch.device("meta"):
        outline: PreTrainedModel = AutoModelForCausalLM.from_config(_pretrained(AutoConfig, name))  # type: ignore[no-untyped-call]
    return outline.num_parameters()


def _uses_int8(name: str, device: torch.device, precision: Precision) -> bool:
    is_possible = device.type == "cpu" and has_int8_kernels()
    if precision == "int8" and not is_possible:
        raise UsageError("precision='int8' runs only on the device 'cpu', on an x86 processor with AVX2.")
    return precision == "int8" or (
        precision == "auto" and is_possible and _parameters(name) >= _LEAST_PARAMETERS_FOR_INT8
    )


@cache
def _weights(name: str, device: torch.device, *, int8: bool) -> PreTrainedModel:
    network: PreTrainedModel = _pretrained(
        AutoModelForCausalLM, name, dtype="auto", attn_implementation=_ATTENTION
    ).to(device)
    if device.type != "cpu":
        return network
    if int8:
        pack_int8(network)
    # Packing would round the weights of a checkpoint that has more than 16 bits.
    elif network.dtype in {torch.bfloat16, torch.float16} and has_fbgemm():
        pack_fp16(network)
    torch.nn.Module.float(network)  # most CPUs have no fast half precision
    return network


def _is_whole(tokenizer: PreTrainedTokenizerBase) -> bool:
    """Where their files are missing, Qwen's and Gemma's tokenizers load with no error and no words."""
    return bool(tokenizer.chat_template) and tokenizer.vocab_size >= _LEAST_VOCABULARY


def _pretrained(
    auto_class: Any, name: str, is_whole: Callable[[Any], bool] = lambda _: True, **options: Any
) -> Any:
    source = str(Path(name).expanduser()) if name.startswith("~/") else name
    options["trust_remote_code"] = False
    try:
        with suppress(OSError, ValueError):  # Offline, transformers would retry for over a minute.
            if is_whole(cached := auto_class.from_pretrained(source, local_files_only=True, **options)):
                return cached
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
