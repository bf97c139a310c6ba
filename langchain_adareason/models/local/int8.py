"""Linear layers that multiply 8-bit integers, through oneDNN."""

import math
from functools import cache

import torch
from torch import nn

_LARGEST_BLOCK = 64


def has_int8_instructions() -> bool:
    """Without VNNI, sums of 8-bit products overflow."""
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx_vnni") or (features.get("avx512_vnni") and _may_use_avx512()))


def working_dtype() -> torch.dtype:
    """The type of the values between 8-bit layers: the narrowest that the processor is fast at."""
    is_fast = torch.cpu.get_capabilities().get("avx512_bf16") and _may_use_avx512()
    return torch.bfloat16 if is_fast else torch.float32


def _may_use_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


@cache
def _hadamard(size: int, dtype: torch.dtype) -> torch.Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix.to(dtype)


def _block(rows: torch.Tensor) -> int:
    return math.gcd(rows.shape[-1], _LARGEST_BLOCK)


def _quantised(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row as bytes and a scale, after a Hadamard transform of each block of its columns.

    The transform spreads an outlier over its block, so that the other values are not rounded to nothing.
    Done to both weights and inputs, it only multiplies their product by the size of the block.
    """
    block = _block(rows)
    mixed = (rows.reshape(-1, block) @ _hadamard(block, rows.dtype)).view(rows.shape)
    largest = torch.maximum(mixed.amax(-1, keepdim=True), -mixed.amin(-1, keepdim=True))
    scales = largest.clamp_min_(1e-12).div_(126.5)  # not 127, which a rounded scale could pass
    return mixed.div_(scales).round_().to(torch.int8), scales


class Quantiser:
    """Turns inputs into bytes, once for all the layers that read the same tensor in turn."""

    def __init__(self) -> None:
        self._dtype = working_dtype()
        self._last: tuple[torch.Tensor, tuple[torch.Tensor, torch.Tensor]] | None = None

    def __call__(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        last = self._last
        if last is None or last[0] is not inputs:
            signed, scales = _quantised(inputs.to(self._dtype))
            # oneDNN is slow on signed inputs. Flipping the top bit adds 128.
            self._last = last = inputs, (signed.view(torch.uint8).bitwise_xor_(128), scales)
        return last[1]


class Int8Linear(nn.Module):
    """Has one scale for each row of weights and one for each token, so that calls in a batch stay apart."""

    def __init__(self, linear: nn.Linear, quantiser: Quantiser, dtype: torch.dtype) -> None:
        super().__init__()
        parts = [_quantised(rows.float()) for rows in linear.weight.split(1024)]
        weights, scales = map(torch.cat, zip(*parts, strict=True))
        self._weights = torch.ops.onednn.qlinear_prepack(weights, None)
        self._scales = scales.flatten() / _block(weights)
        self._zeros = torch.zeros(len(weights), dtype=torch.long)
        self._bias = None if linear.bias is None else linear.bias.to(dtype, copy=True)
        self._quantiser = quantiser
        self._dtype = dtype

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        unsigned, scales = self._quantiser(inputs)
        outputs: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
            unsigned,
            1.0,
            128,
            self._weights,
            self._scales,
            self._zeros,
            None,
            1.0,
            0,
            self._dtype,
            "none",
            [],
            "",
        ).mul_(scales)
        return outputs if self._bias is None else outputs.add_(self._bias)
