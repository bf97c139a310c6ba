"""Faster linear layers on x86 processors."""

import torch
from torch import nn


class _PackedLinear(nn.Module):
    """Keeps its weights in 16 bits, in FBGEMM's layout, and computes in 32."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight, linear.bias)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = torch.ops.quantized.linear_dynamic_fp16(inputs, self._packed)
        return outputs


@torch.no_grad()
def pack_linear_layers(network: nn.Module) -> None:
    """Swap the layers in place. Writing a token mostly waits for the weights to be read, so half as much helps."""
    if torch.backends.quantized.engine not in {"x86", "fbgemm"}:
        return
    # By name, so that each layer's old weights are freed before the next is copied.
    for name in [name for name, module in network.named_modules() if type(module) is nn.Linear]:
        linear = network.get_submodule(name)
        if isinstance(linear, nn.Linear):
            network.set_submodule(name, _PackedLinear(linear))
