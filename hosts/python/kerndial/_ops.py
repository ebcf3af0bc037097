"""The ops of abi/kerndial/ops.h. Each makes its outputs unless they are given, and returns them."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from . import _abi
from ._call import Call, CallOptions, factor, word
from ._views import Array, DType, View

if TYPE_CHECKING:
    from typing_extensions import Unpack

Axes = int | Sequence[int]


def listed_axes(axes: Axes) -> list[int]:
    return [operator.index(axis) for axis in (axes if isinstance(axes, Iterable) else [axes])]


def _axis_bits(axes: Axes, rank: int) -> int:
    listed = listed_axes(axes)
    rank_or_one = max(rank, 1)
    if not listed or any(not -rank_or_one <= axis < rank_or_one for axis in listed):
        raise _abi.Error(f"axes is {axes}, but it must name axes of a tensor of rank {rank}")
    distinct = {axis % rank_or_one for axis in listed}
    if len(distinct) != len(listed):
        raise _abi.Error(f"axes is {axes}, which names an axis twice")
    return sum(1 << axis for axis in distinct) if rank else 0


def softmax(
    x: Array,
    out: Array | None = None,
    *,
    axes: Axes = -1,
    mask: Array | None = None,
    scale: float = 1.0,
    algo: str = "accurate",
    masked_rows: str = "nan",
    alpha: float = 1.0,
    beta: float = 0.0,
    **options: Unpack[CallOptions],
) -> Array:
    """softmax(scale * x + mask) over `axes`; `algo` is "accurate", "fast" or "log"."""
    call = Call("x", x, options)
    out = call.output(out, beta=beta)
    call.run(
        "softmax",
        {"x": call.first, "mask": mask},
        {"y": out},
        scale=factor(scale),
        axes=_axis_bits(axes, len(call.first.shape)),
        algo=word("softmax", "algo", algo),
        masked_rows=word("softmax", "masked_rows", masked_rows),
        alpha=factor(alpha),
        beta=beta,
    )
    return out


def softmax_backward(
    y: Array,
    dy: Array,
    out: Array | None = None,
    *,
    axes: Axes = -1,
    algo: str = "accurate",
    alpha: float = 1.0,
    beta: float = 0.0,
    **options: Unpack[CallOptions],
) -> Array:
    """The gradient at softmax's input, from its output `y` and the gradient there."""
    call = Call("y", y, options)
    out = call.output(out, beta=beta)
    call.run(
        "softmax_backward",
        {"y": call.first, "dy": dy},
        {"dx": out},
        axes=_axis_bits(axes, len(call.first.shape)),
        algo=word("softmax_backward", "algo", algo),
        alpha=factor(alpha),
        beta=beta,
    )
    return out


def reduced_shape(shape: Sequence[int], axes: Axes) -> list[int]:
    bits = _axis_bits(axes, len(shape))
    return [1 if bits >> axis & 1 else length for axis, length in enumerate(shape)]


def reduce(
    x: Array,
    out: Array | None = None,
    *,
    op: str = "sum",
    axes: Axes = -1,
    nan: str = "propagate",
    indices: Array | bool = False,
    dtype: DType | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    **options: Unpack[CallOptions],
) -> Array:
    """Reduces `axes` to length 1. With `indices`, True or an i64 array, the result is (values, indices)."""
    call = Call("x", x, options)
    shape = reduced_shape(call.first.shape, axes)
    out = call.output(out, shape, call.output_dtype(out, dtype, call.first.dtype), beta)
    places = call.optional_output(indices, shape, "i64")
    call.run(
        "reduce",
        {"x": call.first},
        {"y": out, "indices": places},
        axes=_axis_bits(axes, len(shape)),
        op=word("reduce", "op", op),
        nan=word("reduce", "nan", nan),
        alpha=factor(alpha),
        beta=beta,
    )
    return out if places is None else (out, places)


def gelu(
    x: Array,
    out: Array | None = None,
    *,
    gate: Array | None = None,
    form: str = "erf",
    alpha: float = 1.0,
    beta: float = 0.0,
    **options: Unpack[CallOptions],
) -> Array:
    """gelu(x) * gate; `form` is "erf", "tanh" or "quick"."""
    call = Call("x", x, options)
    out = call.output(out, beta=beta)
    call.run(
        "gelu",
        {"x": call.first, "gate": gate},
        {"y": out},
        form=word("gelu", "form", form),
        alpha=factor(alpha),
        beta=beta,
    )
    return out


def gelu_backward(
    x: Array,
    dy: Array,
    out: Array | None = None,
    *,
    form: str = "erf",
    alpha: float = 1.0,
    beta: float = 0.0,
    **options: Unpack[CallOptions],
) -> Array:
    """The gradient at GELU's input."""
    call = Call("x", x, options)
    out = call.output(out, beta=beta)
    call.run(
        "gelu_backward",
        {"x": call.first, "dy": dy},
        {"dx": out},
        form=word("gelu_backward", "form", form),
        alpha=factor(alpha),
        beta=beta,
    )
    return out


def scale_shape(shape: Sequence[int], per: str) -> list[int]:
    if per == "tensor" or not shape:
        return []
    return [*shape[:-1], shape[-1] // 32 if per == "32" else 1]


def quantize(
    x: Array,
    out: Array | None = None,
    *,
    per: str | int = "row",
    scale: Array | None = None,
    zero: Array | bool = False,
    given: bool = False,
    **options: Unpack[CallOptions],
) -> tuple[Array, ...]:
    """Codes per "row", "tensor" or 32 elements: (q, scale), or with `zero`, True or an i32 array, (q, scale, zero).

    `scale` and `zero` are read if `given`, and otherwise written.
    """
    call = Call("x", x, options)
    if given and (scale is None or zero is True):
        raise _abi.Error("given is set, so scale and zero must be arrays")
    if scale is not None and not given and out is None:
        raise _abi.Error("scale would be overwritten; set given to use it, or pass out too to have both written")
    shape = scale_shape(call.first.shape, str(per))
    out = call.output(out, dtype="i8")
    scale = call.output(scale, shape, "f32")
    zeros = call.optional_output(zero, shape, "i32")
    factors = {"scale": scale, "zero": zeros}
    inputs, outputs = (
        ({"x": call.first, **factors}, {"q": out}) if given else ({"x": call.first}, {"q": out, **factors})
    )
    call.run("quantize", inputs, outputs, per=word("quantize", "per", str(per)), given=bool(given))
    return (out, scale) if zeros is None else (out, scale, zeros)


def _product_shape(a: View, b: View) -> list[int]:
    if len(a.shape) < 2 or len(b.shape) < 2:
        raise _abi.Error(f"a and b have shapes {a.shape} and {b.shape}, but both must be matrices")
    try:
        return [*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-2]]
    except ValueError:
        raise _abi.Error(f"the batches of a {a.shape} and b {b.shape} do not broadcast") from None


def product_output(call: Call, b: View, out: Array | None, dtype: DType | None, beta: float = 0) -> Array:
    dtype = call.output_dtype(out, dtype, "f32")
    return call.output(None, _product_shape(call.first, b), dtype, beta) if out is None else out


def gemm_i8(
    a: Array,
    b: Array,
    out: Array | None = None,
    *,
    a_scale: Array | None = None,
    b_scale: Array | None = None,
    a_zero: Array | None = None,
    b_sum: Array | None = None,
    bias: Array | None = None,
    residual: Array | None = None,
    act: str = "none",
    dtype: DType | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    **options: Unpack[CallOptions],
) -> Array:
    """act((a - a_zero) @ b.T * a_scale * b_scale + bias) + residual, for a [..., M, K] and b [..., N, K].

    The result is f32 unless `out` or `dtype` says otherwise.
    """
    call = Call("a", a, options)
    b_view = call.view("b", b)
    out = product_output(call, b_view, out, dtype, beta)
    inputs = {
        "a": call.first,
        "b": b_view,
        "a_scale": a_scale,
        "b_scale": b_scale,
        "a_zero": a_zero,
        "b_sum": b_sum,
        "bias": bias,
        "residual": residual,
    }
    call.run("gemm_i8", inputs, {"c": out}, act=word("gemm_i8", "act", act), alpha=factor(alpha), beta=beta)
    return out
