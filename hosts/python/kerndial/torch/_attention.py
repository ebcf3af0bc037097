"""PyTorch's scaled_dot_product_attention, on the op `attention`."""

import math

import torch
from torch import Tensor

from .._abi import Error
from ._ops import FUNCTIONS

_MOST_RANK = 5  # the op has two batch axes
_attention = FUNCTIONS["attention"]


def autocast(tensor: Tensor) -> Tensor:
    device = tensor.device.type
    if device == "meta" or not torch.is_autocast_enabled(device):
        return tensor
    return tensor.to(torch.get_autocast_dtype(device)) if tensor.dtype not in (torch.bool, torch.float64) else tensor


def _with_rank(tensor: Tensor, rank: int) -> Tensor:
    return tensor[(None,) * (rank - tensor.dim())]


def _with_heads(tensor: Tensor, heads: int) -> Tensor:
    present = tensor.shape[-3]
    if present in (1, heads):
        return tensor.expand(*tensor.shape[:-3], heads, -1, -1)
    return tensor.repeat_interleave(heads // present, dim=-3)


def _match_heads(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the key and the value the same number of heads, which divides the query's."""
    counts = [tensor.shape[-3] for tensor in (query, key, value)]
    heads = counts[0] if enable_gqa or counts[0] != 1 else counts[1] if counts[1] != 1 else counts[2]
    for name, count in (("key", counts[1]), ("value", counts[2])):
        if count not in (1, heads) and not (enable_gqa and count and heads % count == 0):
            need = "must divide" if enable_gqa else "without enable_gqa must be 1 or equal"
            raise Error(f"{name} has {count} heads, which {need} the {heads} of query")
    kv_heads = counts[1] if counts[1] == counts[2] else math.lcm(counts[1], counts[2])
    return _with_heads(query, heads), _with_heads(key, kv_heads), _with_heads(value, kv_heads)


def _with_batch(tensor: Tensor, batch: torch.Size) -> Tensor:
    expanded = tensor.expand(*batch, -1, -1, -1)
    return expanded if expanded.dim() <= _MOST_RANK else expanded.flatten(0, -_MOST_RANK)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """torch.nn.functional's function of this name, without dropout and without gradients."""
    if dropout_p != 0:
        raise Error(f"dropout_p is {dropout_p}, but kerndial's attention has no dropout")
    tensors = [autocast(tensor) for tensor in (query, key, value)]
    if len(dtypes := {tensor.dtype for tensor in tensors}) > 1:
        raise Error(f"query, key and value must have one dtype, but have {' and '.join(sorted(map(str, dtypes)))}")
    ranks = [tensor.dim() for tensor in tensors]
    if min(ranks) < 2:
        raise Error(f"query, key and value must have at least 2 axes, but have {ranks}")
    rank = max(*ranks, 3)
    query, key, value = (_with_rank(tensor, rank) for tensor in tensors)
    tensors = list(_match_heads(query, key, value, enable_gqa))
    batch = torch.broadcast_shapes(*(tensor.shape[:-3] for tensor in tensors))

    if attn_mask is not None:
        attn_mask = _with_rank(autocast(attn_mask), rank)
        if attn_mask.dim() > rank or attn_mask.shape[-3] not in (1, tensors[0].shape[-3]):
            raise Error(f"attn_mask has shape {list(attn_mask.shape)}, which does not broadcast to the query's heads")
        if rank > _MOST_RANK:
            attn_mask = _with_batch(attn_mask, batch)
    operands = [_with_batch(tensor, batch) for tensor in tensors]
    result: Tensor = _attention(*operands, mask=attn_mask, scale=scale, causal="top_left" if is_causal else None)
    return result.reshape((*batch, *result.shape[-3:])[-max(ranks) :])
