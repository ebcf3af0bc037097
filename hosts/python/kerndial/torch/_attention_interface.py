"""attn_implementation="kerndial", in Transformers."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from .._abi import Error
from ._attention import autocast
from ._ops import FUNCTIONS

_attention = FUNCTIONS["attention"]


def attention_forward(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """The masks are those made for "sdpa": they hold a sliding window, and are left out where causality says it all."""
    if dropout != 0:
        raise Error(f"dropout is {dropout}, but kerndial's attention has no dropout; call model.eval()")
    if others.get("output_attentions"):
        raise Error('kerndial\'s attention never stores its weights; output_attentions needs "eager"')
    if is_causal is None:
        is_causal = getattr(module, "is_causal", True)
    causal = "top_left" if is_causal and attention_mask is None and query.shape[2] > 1 else None
    mask = None if attention_mask is None else attention_mask[..., : key.shape[2]]
    if position_bias is not None and mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, position_bias, -torch.inf)
    elif position_bias is not None:
        mask = position_bias if mask is None else position_bias + mask
    sinks = None if s_aux is None else s_aux.float()
    operands = (autocast(tensor) for tensor in (query, key, value))
    y = _attention(*operands, mask=mask, sinks=sinks, scale=scaling, softcap=softcap, causal=causal)
    return y.transpose(1, 2).contiguous(), None


AttentionInterface.register("kerndial", attention_forward)
AttentionMaskInterface.register("kerndial", sdpa_mask)
