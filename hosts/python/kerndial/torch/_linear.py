# mypy: allow-untyped-decorators, allow-subclassing-any
"""A linear layer with int8 weights, whose input is quantized to int8 on each call."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.library import custom_op

from .. import _ops
from .._abi import Error
from .._call import word


@custom_op("kerndial::linear_w8a8", mutates_args=())
def _linear(
    x: Tensor, weight: Tensor, dtype: torch.dtype, weight_scale: Tensor, bias: Tensor | None, per: str
) -> Tensor:
    if x.shape[-1:] != weight.shape[1:]:
        raise Error(f"the input has shape {list(x.shape)}, but the layer has in_features={weight.shape[1]}")
    rows, y = math.prod(x.shape[:-1]), _new_output(x, weight, dtype)
    codes, scale = _ops.quantize(x.reshape(rows, x.shape[-1]), per=per)
    _ops.gemm_i8(codes, weight, y.view(rows, y.shape[-1]), a_scale=scale, b_scale=weight_scale, bias=bias)
    return y


def _new_output(x: Tensor, weight: Tensor, dtype: torch.dtype, *_: Any) -> Tensor:
    return x.new_empty((*x.shape[:-1], weight.shape[0]), dtype=dtype)


def _dequantized(weight: Tensor, scale: Tensor) -> Tensor:
    groups = scale.shape[-1] if scale.dim() else 1
    return (weight.unflatten(-1, (groups, -1)) * scale[..., None]).flatten(-2)


def _keep(ctx: Any, inputs: Any, output: Tensor) -> None:
    _, weight, _, weight_scale, *_ = inputs
    ctx.save_for_backward(weight, weight_scale)


def _gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    """The input's passes straight through its rounding. The layer itself is frozen."""
    return dy @ _dequantized(*ctx.saved_tensors).to(dy.dtype), None, None, None, None, None


_linear.register_fake(_new_output)
_linear.register_autograd(_gradients, setup_context=_keep)


class W8A8Linear(nn.Module):
    """input @ weight.T + bias. Input and weight have a scale per "row", per "tensor" or per 32 elements.

    The buffers are `weight` (int8 [out, in]), `weight_scale` (float32, whatever .to() asks for) and `bias`.
    The output has the input's type, or that of autocast.
    """

    weight: Tensor
    weight_scale: Tensor
    bias: Tensor | None

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, per: str | int = 32, device: Any = None
    ) -> None:
        """A layer of zeros, for load_state_dict to fill."""
        super().__init__()
        self.in_features, self.out_features, self.per = in_features, out_features, str(per)
        word("quantize", "per", self.per)
        if self.per == "32" and in_features % 32:
            raise ValueError(f"in_features is {in_features}, but per=32 needs a multiple of 32")
        shape = (out_features, in_features)
        scale_shape = _ops.scale_shape(shape, self.per)
        self.register_buffer("weight", torch.zeros(shape, dtype=torch.int8, device=device))
        self.register_buffer("weight_scale", torch.ones(scale_shape, dtype=torch.float32, device=device))
        self.register_buffer("bias", torch.zeros(out_features, dtype=torch.float32, device=device) if bias else None)

    @classmethod
    def from_weight(cls, weight: Tensor, bias: Tensor | None = None, *, per: str | int = 32) -> "W8A8Linear":
        """Quantizes a floating `weight` [out, in] on its device. One on the meta device gives an empty layer."""
        if weight.dim() != 2:
            raise ValueError(f"weight has shape {list(weight.shape)}, but it must be [out, in]")
        if bias is not None and bias.shape != weight.shape[:1]:
            raise ValueError(f"bias has shape {list(bias.shape)}, but weight has {weight.shape[0]} rows")
        with torch.inference_mode(False):  # inference tensors can neither be loaded into nor pass gradients on
            layer = cls(weight.shape[1], weight.shape[0], bias is not None, per=per, device=weight.device)
            if not weight.is_meta:
                _ops.quantize(weight.detach(), layer.weight, per=per, scale=layer.weight_scale)
            if bias is not None:
                layer.bias = bias.detach().clone()
        return layer

    def forward(self, input: Tensor) -> Tensor:  # named as in nn.Linear
        weight = self.weight
        kind = weight.device.type
        casts = not weight.is_meta and torch.is_autocast_enabled(kind)
        dtype = torch.get_autocast_dtype(kind) if casts else input.dtype
        return _linear(input, weight, dtype, self.weight_scale, self.bias, self.per)

    def dequantized_weight(self) -> Tensor:
        return _dequantized(self.weight, self.weight_scale)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, per={self.per}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "W8A8Linear":
        """In float16 a small scale would vanish, and in bfloat16 it would be as coarse as the codes."""
        scale = self.weight_scale
        super()._apply(fn, recurse)
        if self.weight_scale.dtype != scale.dtype:
            self.weight_scale = scale.to(self.weight_scale.device)
        return self

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """PyTorch would cut a floating weight down to integers without a word."""
        weight = state.get(f"{prefix}weight")
        if weight is not None and weight.dtype != torch.int8:
            errors: list[str] = rest[-1]
            errors.append(f"{prefix}weight is {weight.dtype}, not int8; load it before converting the model")
        else:
            super()._load_from_state_dict(state, prefix, *rest)
