"""Linear layers that multiply 8-bit integers: through oneDNN with VNNI, and through FBGEMM on AVX2 alone."""

import math
import warnings
from collections.abc import Callable
from functools import cache

import torch
from scipy.linalg import hadamard
from torch import nn

_LARGEST_BLOCK = 64
_LARGEST_BYTE = 126.5  # not 127, which a rounded scale could pass
_LARGEST_WEIGHT_WITHOUT_VNNI = 64
"""AVX2 adds each two products in 16 bits, which hold 2 * 255 * 64 and no larger weight."""

_Product = Callable[[torch.Tensor], torch.Tensor]


def has_int8_kernels() -> bool:
    """Whether 8-bit layers are faster here than those of full precision."""
    has_avx2 = torch.backends.cpu.get_cpu_capability() in {"AVX2", "AVX512"}
    return _has_vnni() or (has_avx2 and has_fbgemm())


def has_fbgemm() -> bool:
    """Whether torch has FBGEMM, as it does on x86 processors."""
    return torch.backends.quantized.engine in {"x86", "fbgemm"}


def _has_vnni() -> bool:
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
    return torch.tensor(hadamard(size), dtype=dtype)


def _block(rows: torch.Tensor) -> int:
    return math.gcd(rows.shape[-1], _LARGEST_BLOCK)


def _scaled(rows: torch.Tensor, limit: float) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row within the limit, and its scale, after a Hadamard transform of each block of its columns.

    The transform spreads an outlier over its block, so that the other values are not rounded to nothing.
    Done to both weights and inputs, it only multiplies their product by the size of the block.
    """
    block = _block(rows)
    mixed = (rows.reshape(-1, block) @ _hadamard(block, rows.dtype)).view(rows.shape)
    largest = torch.maximum(mixed.amax(-1, keepdim=True), -mixed.amin(-1, keepdim=True))
    scales = largest.clamp_min_(1e-12).div_(limit)
    return mixed.div_(scales), scales


def _rounded(rows: torch.Tensor) -> torch.Tensor:
    return rows.round_().to(torch.int8)


class Quantiser:
    """Readies inputs for the kernel, once for all the layers that read the same tensor in turn."""

    def __init__(self) -> None:
        self.has_vnni = _has_vnni()
        self._dtype = working_dtype()
        self._last: tuple[torch.Tensor, tuple[torch.Tensor, torch.Tensor]] | None = None

    def __call__(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        last = self._last
        if last is None or last[0] is not inputs:
            rows, scales = _scaled(inputs.to(self._dtype), _LARGEST_BYTE)
            if self.has_vnni:
                # oneDNN is slow on signed inputs. Flipping the top bit adds 128.
                rows = _rounded(rows).view(torch.uint8).bitwise_xor_(128)
            self._last = last = inputs, (rows, scales)
        return last[1]


def _onednn_product(weights: torch.Tensor, scales: torch.Tensor, dtype: torch.dtype) -> _Product:
    packed = torch.ops.onednn.qlinear_prepack(weights, None)
    zeros = torch.zeros(len(weights), dtype=torch.long)
    return lambda unsigned: torch.ops.onednn.qlinear_pointwise(
        unsigned, 1.0, 128, packed, scales, zeros, None, 1.0, 0, dtype, "none", [], ""
    )


def _fbgemm_product(weights: torch.Tensor, scales: torch.Tensor) -> _Product:
    """It rounds its inputs itself. On AVX2 it reads as fast as oneDNN, and writes faster."""
    zeros = torch.zeros(len(weights), dtype=torch.long)
    with warnings.catch_warnings():  # FBGEMM takes its weights in no other form
        warnings.filterwarnings("ignore", "torch.quantize_per_tensor, .* are deprecated")
        quantised = torch._make_per_channel_quantized_tensor(weights, scales.double(), zeros, 0)  # noqa: SLF001
    packed = torch.ops.quantized.linear_prepack(quantised, None)
    return lambda rows: torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32(
        rows, 1.0, 128, packed
    )


class Int8Linear(nn.Module):
    """Has one scale for each row of weights and one for each token, so that calls in a batch stay apart."""

    def __init__(self, linear: nn.Linear, quantiser: Quantiser, dtype: torch.dtype) -> None:
        super().__init__()
        limit = _LARGEST_BYTE if quantiser.has_vnni else _LARGEST_WEIGHT_WITHOUT_VNNI
        scaled = (_scaled(rows.float(), limit) for rows in torch.split(linear.weight, 1024))
        weights, scales = map(torch.cat, zip(*[(_rounded(rows), each) for rows, each in scaled], strict=True))
        scales = scales.flatten() / _block(weights)
        self._product = (
            _onednn_product(weights, scales, dtype)
            if quantiser.has_vnni
            else _fbgemm_product(weights, scales)
        )
        self._bias = None if linear.bias is None else linear.bias.to(dtype, copy=True)
        self._quantiser = quantiser

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows, scales = self._quantiser(inputs)
        outputs = self._product(rows).mul_(scales)
        return outputs if self._bias is None else outputs.add_(self._bias)
