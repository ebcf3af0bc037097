# mypy: allow-untyped-decorators
"""The custom ops of converted modules. Each quantizes its input as the weights ask, and takes those as `Codes` do."""

import inspect
import math
from typing import Any

import torch
from torch import Tensor

from .. import _ops
from ._codes import Codes, padded
from ._ops import require_one_device

# A custom op is untraced already.
_quantize, _gemm_i8, _gemm_quant, _gemm_experts, _gemm_glu = (
    inspect.unwrap(op) for op in (_ops.quantize, _ops.gemm_i8, _ops.gemm_quant, _ops.gemm_experts, _ops.gemm_glu)
)
_PARTS = ", ".join(f"Tensor? {name}" for name in Codes._fields)


def _custom_op(name: str, arguments: str) -> Any:
    return torch.library.custom_op(f"kerndial::{name}", mutates_args=(), schema=f"({arguments}, {_PARTS}) -> Tensor")


def _block_options(weights: Codes) -> dict[str, Any]:
    """Rounding to bf16 costs less than quantizing the input has."""
    return {"format": weights.format, "precision": "bf16"} if weights.format else {}


def _quantized_input(x: Tensor, weights: Codes) -> tuple[Tensor, ...]:
    """Its codes and scales, and its zero points if it has any."""
    x = padded(x if weights.order is None else x.index_select(-1, weights.order), weights.length)
    if weights.input_scale is not None:
        return tuple(_quantize(x, per="tensor", given=True, scale=weights.input_scale, zero=weights.input_zero))
    if weights.sums is not None:
        return tuple(_quantize(x, per="row", zero=True))
    return tuple(_quantize(x, per=weights.per))


@_custom_op("quantized_linear", "Tensor x, Tensor? bias, ScalarType dtype")
def quantized_linear(x: Tensor, bias: Tensor | None, dtype: torch.dtype, *parts: Any) -> Tensor:
    weights, rows, y = Codes(*parts), math.prod(x.shape[:-1]), _linear_output(x, bias, dtype, *parts)
    a, a_scale, *zero = _quantized_input(x.reshape(rows, x.shape[-1]), weights)
    out = y.view(rows, y.shape[-1])
    if weights.format:
        _gemm_quant(a, a_scale, *weights.planes(), None, out, bias=bias, **_block_options(weights))
    else:
        offsets = {"a_zero": zero[0], "b_sum": weights.sums} if zero else {}
        _gemm_i8(a, weights.codes.flatten(1), out, a_scale=a_scale, b_scale=weights.scale, bias=bias, **offsets)
    return y


def _linear_output(x: Tensor, bias: Tensor | None, dtype: torch.dtype, codes: Tensor, *_: Any) -> Tensor:
    require_one_device((x, codes, bias))
    return x.new_empty((*x.shape[:-1], codes.shape[0]), dtype=dtype)


def _save(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.width = inputs[0].shape[-1]
    ctx.save_for_backward(*inputs[-len(Codes._fields) :])


def _linear_gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    """The input's passes straight through its rounding."""
    dx = dy @ Codes(*ctx.saved_tensors).dequantized(ctx.width, dy.dtype) if ctx.needs_input_grad[0] else None
    d_bias = dy.sum_to_size(dy.shape[-1:]) if ctx.needs_input_grad[1] else None
    return dx, d_bias, None, *(None for _ in Codes._fields)


quantized_linear.register_fake(_linear_output)
quantized_linear.register_autograd(_linear_gradients, setup_context=_save)


def _quantized_pairs(x: Tensor, ids: Tensor, weights: Codes) -> tuple[Tensor, ...]:
    """Where the experts ask for different inputs, each slot gets its own."""
    if weights.order is not None or weights.input_scale is not None:
        x = x.expand(*ids.shape, -1)
    if weights.order is not None:
        x = x.gather(-1, weights.order[ids])
    if weights.input_scale is not None:
        return tuple(_quantize(x, per="row", given=True, scale=weights.input_scale[ids]))
    return tuple(_quantize(padded(x, weights.length), per="32" if weights.format else "row"))


@_custom_op("quantized_experts", "Tensor x, Tensor ids, Tensor? bias, Tensor? mix")
def quantized_experts(x: Tensor, ids: Tensor, bias: Tensor | None, mix: Tensor | None, *parts: Any) -> Tensor:
    """gemm_experts for a floating x. It has a gradient for x alone, and only without `mix`."""
    weights = Codes(*parts)
    operands = *_quantized_pairs(x, ids, weights), *weights.planes(), ids
    return _gemm_experts(*operands, bias=bias, mix=mix, **_block_options(weights))


@quantized_experts.register_fake
def _(x: Tensor, ids: Tensor, bias: Tensor | None, mix: Tensor | None, codes: Tensor, *_: Any) -> Tensor:
    require_one_device((x, ids, codes))
    return x.new_empty((*(ids.shape if mix is None else ids.shape[:1]), codes.shape[1]), dtype=torch.float32)


@_custom_op("quantized_experts_backward", "Tensor dy, Tensor ids, SymInt width")
def _experts_backward(dy: Tensor, ids: Tensor, width: int, *parts: Any) -> Tensor:
    dx = dy.new_zeros((*ids.shape, width))
    for expert in ids.unique().tolist():
        weights = Codes(*(None if part is None else part[expert] for part in parts))
        dx[ids == expert] = dy[ids == expert] @ weights.dequantized(width, dy.dtype)
    return dx


@_experts_backward.register_fake
def _(dy: Tensor, ids: Tensor, width: int, *_: Any) -> Tensor:
    return dy.new_empty((*ids.shape, width))


def _save_with_ids(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.shape, ctx.dtype = inputs[0].shape, inputs[0].dtype
    ctx.save_for_backward(inputs[1], *inputs[-len(Codes._fields) :])


def _expert_gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    ids, *parts = ctx.saved_tensors
    dx = _experts_backward(dy, ids, ctx.shape[-1], *parts).sum_to_size(ctx.shape).to(ctx.dtype)
    return dx, None, None, None, *(None for _ in parts)


quantized_experts.register_autograd(_expert_gradients, setup_context=_save_with_ids)


@_custom_op("quantized_glu", "Tensor x, Tensor ids, Tensor? bias, str glu, float limit, bool interleaved")
def quantized_glu(
    x: Tensor, ids: Tensor, bias: Tensor | None, glu: str, limit: float, interleaved: bool, *parts: Any
) -> Tensor:
    """gemm_glu for a floating x. The rows of each expert are the gate's and then up's, or those in turn."""

    def halves(rows: Tensor | None) -> Tensor | None:
        if rows is None:
            return None
        return rows.unflatten(1, (-1, 2)).movedim(2, 0) if interleaved else rows.unflatten(1, (2, -1)).movedim(1, 0)

    weights = Codes(*parts)
    operands = *_quantized_pairs(x, ids, weights), *map(halves, weights.planes()), ids
    return _gemm_glu(*operands, bias=halves(bias), glu=glu, limit=limit, **_block_options(weights))


@quantized_glu.register_fake
def _(x: Tensor, ids: Tensor, bias: Any, glu: str, limit: float, interleaved: bool, codes: Tensor, *_: Any) -> Tensor:
    require_one_device((x, ids, codes))
    return x.new_empty((*ids.shape, codes.shape[1] // 2), dtype=torch.float32)
