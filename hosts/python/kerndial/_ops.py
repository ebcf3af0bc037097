"""The ops. Each makes its outputs unless they are given, and returns them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from ctypes import byref, c_float, pointer
from typing import Any

import numpy as np
from typing_extensions import Unpack

from . import _abi
from ._context import Call, CallOptions
from ._views import Array, View, empty

Axes = int | Sequence[int]


@functools.cache
def _word(op: str, key: str, word: str) -> int:
    """An option's value in the ABI, whose enumerations the plugin lists in order."""
    info = _abi.KeyInfo()
    for index in itertools.count():
        _abi.check(_abi.api().key_info(op.encode(), index, byref(info)))
        if info.name.decode() == key:
            break
    words = [value.decode() for value in itertools.takewhile(bool, info.values)]
    if word not in words:
        raise _abi.Error(f"{op}: unknown {key} '{word}'; there are {', '.join(words)}", _abi.UNKNOWN_NAME)
    return words.index(word)


def _axis_bits(axes: Axes, rank: int) -> int:
    listed = list(axes) if isinstance(axes, Sequence) else [int(axes)]
    rank_or_one = max(rank, 1)
    if not listed or any(not -rank_or_one <= axis < rank_or_one for axis in listed):
        raise _abi.Error(f"axes is {axes}, but it must name axes of a tensor of rank {rank}")
    distinct = {axis % rank_or_one for axis in listed}
    if len(distinct) != len(listed):
        raise _abi.Error(f"axes is {axes}, which names an axis twice")
    return sum(1 << axis for axis in distinct) if rank else 0


def _blend(alpha: float, beta: float) -> dict[str, Any]:
    return {"alpha": pointer(c_float(alpha)), "beta": beta}


def _output(out: Array | None, like: Array, shape: Sequence[int], dtype: str, beta: float) -> Array:
    if out is not None:
        return out
    if beta != 0:
        raise _abi.Error("beta is not 0, so the old values must be given as out")
    return empty(like, shape, dtype)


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
    view = call.view("x", x)
    out = _output(out, x, view.shape, view.dtype, beta)
    call.run(
        "softmax",
        {"x": view, "mask": mask},
        {"y": out},
        scale=pointer(c_float(scale)),
        axes=_axis_bits(axes, len(view.shape)),
        algo=_word("softmax", "algo", algo),
        masked_rows=_word("softmax", "masked_rows", masked_rows),
        **_blend(alpha, beta),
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
    view = call.view("y", y)
    out = _output(out, y, view.shape, view.dtype, beta)
    call.run(
        "softmax_backward",
        {"y": view, "dy": dy},
        {"dx": out},
        axes=_axis_bits(axes, len(view.shape)),
        algo=_word("softmax_backward", "algo", algo),
        **_blend(alpha, beta),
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
    dtype: str | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    **options: Unpack[CallOptions],
) -> Array:
    """Reduces `axes` to length 1. With `indices`, True or an i64 array, the result is (values, indices)."""
    call = Call("x", x, options)
    view = call.view("x", x)
    shape = reduced_shape(view.shape, axes)
    out = _output(out, x, shape, dtype or view.dtype, beta)
    places = empty(x, shape, "i64") if indices is True else None if indices is False else indices
    call.run(
        "reduce",
        {"x": view},
        {"y": out, "indices": places},
        axes=_axis_bits(axes, len(shape)),
        op=_word("reduce", "op", op),
        nan=_word("reduce", "nan", nan),
        **_blend(alpha, beta),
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
    view = call.view("x", x)
    out = _output(out, x, view.shape, view.dtype, beta)
    call.run("gelu", {"x": view, "gate": gate}, {"y": out}, form=_word("gelu", "form", form), **_blend(alpha, beta))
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
    view = call.view("x", x)
    out = _output(out, x, view.shape, view.dtype, beta)
    call.run(
        "gelu_backward",
        {"x": view, "dy": dy},
        {"dx": out},
        form=_word("gelu_backward", "form", form),
        **_blend(alpha, beta),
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
    view = call.view("x", x)
    if given and (scale is None or zero is True):
        raise _abi.Error("given is set, so scale and zero must be arrays")
    shape = scale_shape(view.shape, str(per))
    out = _output(out, x, view.shape, "i8", 0)
    scale = _output(scale, x, shape, "f32", 0)
    zeros = empty(x, shape, "i32") if zero is True else None if zero is False else zero
    factors = {"scale": scale, "zero": zeros}
    inputs, outputs = ({"x": view, **factors}, {"q": out}) if given else ({"x": view}, {"q": out, **factors})
    call.run("quantize", inputs, outputs, per=_word("quantize", "per", str(per)), given=given)
    return (out, scale) if zeros is None else (out, scale, zeros)


def _product_shape(a: View, b: View) -> list[int]:
    if len(a.shape) < 2 or len(b.shape) < 2:
        raise _abi.Error(f"gemm_i8: a and b have shapes {a.shape} and {b.shape}, but both must be matrices")
    try:
        return [*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-2]]
    except ValueError:
        raise _abi.Error(f"gemm_i8: the batches of a {a.shape} and b {b.shape} do not broadcast") from None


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
    dtype: str = "f32",
    alpha: float = 1.0,
    beta: float = 0.0,
    **options: Unpack[CallOptions],
) -> Array:
    """act((a - a_zero) @ b.T * a_scale * b_scale + bias) + residual, for a [..., M, K] and b [..., N, K]."""
    call = Call("a", a, options)
    a_view, b_view = call.view("a", a), call.view("b", b)
    if out is None:
        out = _output(out, a, _product_shape(a_view, b_view), dtype, beta)
    inputs = {
        "a": a_view,
        "b": b_view,
        "a_scale": a_scale,
        "b_scale": b_scale,
        "a_zero": a_zero,
        "b_sum": b_sum,
        "bias": bias,
        "residual": residual,
    }
    call.run("gemm_i8", inputs, {"c": out}, act=_word("gemm_i8", "act", act), **_blend(alpha, beta))
    return out
