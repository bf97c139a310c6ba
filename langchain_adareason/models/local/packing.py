"""Faster linear layers on x86 processors."""

import ctypes
import mmap
import sys
from collections.abc import Callable

import torch
from torch import nn
from transformers import PreTrainedModel

from langchain_adareason.models.local.int8 import Int8Linear, Quantiser, working_dtype


class _Fp16Linear(nn.Module):
    """Keeps its weights in 16 bits, in FBGEMM's layout, and computes in 32."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        bias = None if linear.bias is None else linear.bias.float()
        self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight.float(), bias)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = torch.ops.quantized.linear_dynamic_fp16(inputs, self._packed)
        return outputs


def pack_fp16(network: PreTrainedModel) -> None:
    """Writing a token mostly waits for the weights to be read, so half as much as float32 helps."""
    _swap_linear_layers(network, _Fp16Linear)


def pack_int8(network: PreTrainedModel) -> None:
    """Reading a prompt mostly waits for products, and those of bytes are quicker than those of floats."""
    quantiser, head = Quantiser(), network.get_output_embeddings()  # type: ignore[no-untyped-call]

    def packed(linear: nn.Linear) -> Int8Linear:
        # Logits in 16 bits would often tie.
        return Int8Linear(linear, quantiser, torch.float32 if linear is head else working_dtype())

    _swap_linear_layers(network, packed)


@torch.no_grad()
def _swap_linear_layers(network: PreTrainedModel, packed: Callable[[nn.Linear], nn.Module]) -> None:
    """One at a time, so that the model is never in memory twice."""
    embedding = network.get_input_embeddings()
    embedding.weight = nn.Parameter(embedding.get_parameter("weight").to(torch.float32, copy=True))  # untied
    # The largest is last, and is best packed while there is most room.
    for name in reversed([name for name, module in network.named_modules() if type(module) is nn.Linear]):
        linear = network.get_submodule(name)
        if isinstance(linear, nn.Linear):
            network.set_submodule(name, packed(linear))
            _discard(linear.weight)


def _discard(weight: torch.Tensor) -> None:
    """Give back a tensor's pages. On Linux they are a mapped file's, and would stay until all of it is unused."""
    if sys.platform == "linux":
        skipped = -weight.data_ptr() % mmap.PAGESIZE
        length = max(0, weight.nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE
        start = ctypes.c_void_p(weight.data_ptr() + skipped)
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(length), mmap.MADV_DONTNEED)
