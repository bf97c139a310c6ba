"""Attention for the tokens of many calls, laid end to end.

Every other layer treats tokens one by one, so it runs on all of them at once, with no padding. Here each
call's tokens attend to that call's own cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention


@dataclass(frozen=True, slots=True)
class Span:
    """The positions `start` to `end` of one call, which a step reads."""

    cache: torch.Tensor
    """Its shape is (layer, key or value, head, position, channel)."""
    start: int
    end: int


def packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,  # noqa: ARG001 - transformers makes none for a custom attention
    *,
    spans: Sequence[Span],
    scaling: float,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Store the new keys and values, and attend. Inputs are shaped (1, head, token, channel)."""
    sizes = [span.end - span.start for span in spans]
    dtype = spans[0].cache.dtype
    entries = torch.cat([key.to(dtype), value.to(dtype)]).split_with_sizes(sizes, dim=2)
    outputs = []
    for span, queries, entry in zip(
        spans, query.to(dtype).split_with_sizes(sizes, dim=2), entries, strict=True
    ):
        cache = span.cache[module.layer_idx]
        cache[:, :, span.start : span.end] = entry
        first = max(0, span.start + 1 - sliding_window) if sliding_window else 0
        keys, values = cache[:, None, :, first : span.end]
        if span.end - span.start == 1:
            # Heads that share a key pose as several queries of one head, so the cache is read once.
            grouped = queries.reshape(1, key.shape[1], -1, key.shape[3])
            output = scaled_dot_product_attention(grouped, keys, values, scale=scaling).reshape(queries.shape)
        else:
            visible = query.new_ones((queries.shape[2], keys.shape[2]), dtype=torch.bool)
            visible.tril_(span.start - first)
            if sliding_window:
                visible.triu_(span.start - first + 1 - sliding_window)
            output = scaled_dot_product_attention(
                queries, keys, values, attn_mask=visible, scale=scaling, enable_gqa=True
            )
        outputs.append(output)
    return torch.cat(outputs, dim=2).transpose(1, 2), None
