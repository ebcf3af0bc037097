# mypy: allow-untyped-decorators
"""torch.ops.kerndial: each op makes new, contiguous outputs, and has a fake twin that gives their shapes."""

from typing import Any, List, Sequence  # noqa: UP035 (PyTorch 2.5 infers schemas from these alone)

import torch
from torch import Tensor
from torch.library import custom_op

from .. import _layer_ops, _ops
from .._ops import Axes

Tensors = List[Tensor]  # noqa: UP006


def _like_first(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return x.new_empty(x.shape)


@custom_op("kerndial::softmax", mutates_args=())
def _softmax(x: Tensor, mask: Tensor | None, axes: Sequence[int], scale: float, algo: str, masked_rows: str) -> Tensor:
    return _ops.softmax(x, axes=axes, mask=mask, scale=scale, algo=algo, masked_rows=masked_rows)


@custom_op("kerndial::softmax_backward", mutates_args=())
def _softmax_backward(y: Tensor, dy: Tensor, axes: Sequence[int], algo: str) -> Tensor:
    return _ops.softmax_backward(y, dy, axes=axes, algo=algo)


def _keep_for_softmax(ctx: Any, inputs: Any, output: Tensor) -> None:
    _, mask, ctx.axes, ctx.scale, ctx.algo, _ = inputs
    ctx.mask_shape = None if mask is None else mask.shape
    ctx.save_for_backward(output)


def _softmax_gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    dz = _softmax_backward(ctx.saved_tensors[0], dy, ctx.axes, ctx.algo)
    d_mask = dz.sum_to_size(ctx.mask_shape) if ctx.needs_input_grad[1] else None
    return dz if ctx.scale == 1 else dz * ctx.scale, d_mask, None, None, None, None


_softmax.register_fake(_like_first)
_softmax_backward.register_fake(_like_first)
_softmax.register_autograd(_softmax_gradients, setup_context=_keep_for_softmax)


def softmax(
    x: Tensor,
    *,
    axes: Axes = -1,
    mask: Tensor | None = None,
    scale: float = 1.0,
    algo: str = "accurate",
    masked_rows: str = "nan",
) -> Tensor:
    """softmax(scale * x + mask) over `axes`. Differentiable."""
    return _softmax(x, mask, _ops.listed_axes(axes), scale, algo, masked_rows)


def softmax_backward(y: Tensor, dy: Tensor, *, axes: Axes = -1, algo: str = "accurate") -> Tensor:
    """The gradient at softmax's input, from its output `y` and the gradient there."""
    return _softmax_backward(y, dy, _ops.listed_axes(axes), algo)


@custom_op("kerndial::gelu", mutates_args=())
def _gelu(x: Tensor, gate: Tensor | None, form: str) -> Tensor:
    return _ops.gelu(x, gate=gate, form=form)


@custom_op("kerndial::gelu_backward", mutates_args=())
def _gelu_backward(x: Tensor, dy: Tensor, form: str) -> Tensor:
    return _ops.gelu_backward(x, dy, form=form)


def _keep_for_gelu(ctx: Any, inputs: Any, output: Tensor) -> None:
    x, gate, ctx.form = inputs
    ctx.save_for_backward(x, gate)


def _gelu_gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    x, gate = ctx.saved_tensors
    d_gate = _gelu(x, dy, ctx.form).sum_to_size(gate.shape) if ctx.needs_input_grad[1] else None
    return _gelu_backward(x, dy if gate is None else dy * gate, ctx.form), d_gate, None


_gelu.register_fake(_like_first)
_gelu_backward.register_fake(_like_first)
_gelu.register_autograd(_gelu_gradients, setup_context=_keep_for_gelu)


def gelu(x: Tensor, *, gate: Tensor | None = None, form: str = "erf") -> Tensor:
    """gelu(x) * gate. Differentiable."""
    return _gelu(x, gate, form)


def gelu_backward(x: Tensor, dy: Tensor, *, form: str = "erf") -> Tensor:
    """The gradient at GELU's input."""
    return _gelu_backward(x, dy, form)


@custom_op("kerndial::reduce", mutates_args=())
def _reduce(x: Tensor, op: str, axes: Sequence[int], nan: str, indices: bool, dtype: torch.dtype) -> Tensors:
    results = _ops.reduce(x, op=op, axes=axes, nan=nan, indices=indices, dtype=dtype)
    return list(results) if indices else [results]


@_reduce.register_fake
def _(x: Tensor, op: str, axes: Sequence[int], nan: str, indices: bool, dtype: torch.dtype) -> Tensors:
    shape = _ops.reduced_shape(x.shape, axes)
    return [x.new_empty(shape, dtype=each) for each in ([dtype, torch.int64] if indices else [dtype])]


def reduce(
    x: Tensor,
    *,
    op: str = "sum",
    axes: Axes = -1,
    nan: str = "propagate",
    indices: bool = False,
    dtype: torch.dtype | None = None,
) -> Any:
    """Reduces `axes` to length 1. With `indices` the result is (values, indices)."""
    results = _reduce(x, op, _ops.listed_axes(axes), nan, indices, x.dtype if dtype is None else dtype)
    return tuple(results) if indices else results[0]


@custom_op("kerndial::quantize", mutates_args=())
def _quantize(x: Tensor, per: str, zero: bool) -> Tensors:
    return list(_ops.quantize(x, per=per, zero=zero))


@_quantize.register_fake
def _(x: Tensor, per: str, zero: bool) -> Tensors:
    shape = _ops.scale_shape(x.shape, per)
    factors = [x.new_empty(shape, dtype=each) for each in ([torch.float32, torch.int32] if zero else [torch.float32])]
    return [x.new_empty(x.shape, dtype=torch.int8), *factors]


def quantize(x: Tensor, *, per: str | int = "row", zero: bool = False) -> tuple[Tensor, ...]:
    """Codes per "row", "tensor" or 32 elements: (q, scale), or with `zero` (q, scale, zero)."""
    return tuple(_quantize(x, str(per), zero))


@custom_op("kerndial::gemm_i8", mutates_args=())
def _gemm_i8(
    a: Tensor,
    b: Tensor,
    dtype: torch.dtype,
    act: str,
    a_scale: Tensor | None,
    b_scale: Tensor | None,
    a_zero: Tensor | None,
    b_sum: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
) -> Tensor:
    return _ops.gemm_i8(
        a,
        b,
        a_scale=a_scale,
        b_scale=b_scale,
        a_zero=a_zero,
        b_sum=b_sum,
        bias=bias,
        residual=residual,
        act=act,
        dtype=dtype,
    )


@_gemm_i8.register_fake
def _(a: Tensor, b: Tensor, dtype: torch.dtype, *_: Any) -> Tensor:
    return a.new_empty((*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-2]), dtype=dtype)


def gemm_i8(
    a: Tensor,
    b: Tensor,
    *,
    a_scale: Tensor | None = None,
    b_scale: Tensor | None = None,
    a_zero: Tensor | None = None,
    b_sum: Tensor | None = None,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    act: str = "none",
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """act((a - a_zero) @ b.T * a_scale * b_scale + bias) + residual, for a [..., M, K] and b [..., N, K]."""
    return _gemm_i8(a, b, dtype, act, a_scale, b_scale, a_zero, b_sum, bias, residual)


@custom_op("kerndial::norm", mutates_args=())
def _norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, kind: str, eps: float) -> Tensor:
    return _layer_ops.norm(x, weight=weight, bias=bias, kind=kind, eps=eps)


@custom_op("kerndial::elementwise", mutates_args=())
def _elementwise(a: Tensor, b: Tensor | None, op: str) -> Tensor:
    return _layer_ops.elementwise(a, b, op=op)


_norm.register_fake(_like_first)
_elementwise.register_fake(_like_first)


def norm(
    x: Tensor, *, weight: Tensor | None = None, bias: Tensor | None = None, kind: str = "rms", eps: float = 1e-5
) -> Tensor:
    """The "rms" or "layer" norm of the last axis."""
    return _norm(x, weight, bias, kind, eps)


def elementwise(a: Tensor, b: Tensor | None = None, *, op: str) -> Tensor:
    """The `op` "copy", "add", "mul", or "swiglu", which is silu(a) * b."""
    return _elementwise(a, b, op)
