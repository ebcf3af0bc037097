"""The ops of abi/kerndial/layer_ops.h. `q` and `q_scale` are optional outputs: the result, quantized per 32."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _abi
from ._call import Call, CallOptions, factor, word
from ._ops import product_output
from ._views import Array, DType

if TYPE_CHECKING:
    from typing_extensions import Unpack


def norm(
    x: Array,
    out: Array | None = None,
    *,
    weight: Array | None = None,
    bias: Array | None = None,
    kind: str = "rms",
    eps: float = 1e-5,
    q: Array | None = None,
    q_scale: Array | None = None,
    **options: Unpack[CallOptions],
) -> Array:
    """The "rms" or "layer" norm of the last axis."""
    call = Call("x", x, options)
    out = call.output(out)
    inputs = {"x": call.first, "weight": weight, "bias": bias}
    call.run("norm", inputs, {"y": out, "q": q, "q_scale": q_scale}, eps=eps, kind=word("norm", "kind", kind))
    return out


def elementwise(
    a: Array,
    b: Array | None = None,
    out: Array | None = None,
    *,
    op: str,
    alpha: float = 1.0,
    q: Array | None = None,
    q_scale: Array | None = None,
    **options: Unpack[CallOptions],
) -> Array:
    """The `op` "copy", "add", "mul", or "swiglu", which is silu(a) * b."""
    call = Call("a", a, options)
    out = call.output(out)
    outputs = {"y": out, "q": q, "q_scale": q_scale}
    call.run("elementwise", {"a": call.first, "b": b}, outputs, alpha=factor(alpha), op=word("elementwise", "op", op))
    return out


def rope(
    x: Array,
    positions: Array,
    out: Array | None = None,
    *,
    pairs: str = "adjacent",
    dims: int = 0,
    base: float = 10000.0,
    divisors: Array | None = None,
    scale: float = 1.0,
    yarn: tuple[float, float, float] = (0.0, 0.0, 0.0),
    alpha: float = 1.0,
    **options: Unpack[CallOptions],
) -> Array:
    """Turns the first `dims` elements of each row (0 for all) by its position. `yarn` is (mix, low, high)."""
    call = Call("x", x, options)
    out = call.output(out)
    call.run(
        "rope",
        {"x": call.first, "positions": positions, "divisors": divisors},
        {"y": out},
        scale=factor(scale),
        alpha=factor(alpha),
        base=base,
        dims=_abi.int32("dims", dims),
        pairs=word("rope", "pairs", pairs),
        **dict(zip(("yarn_mix", "yarn_low", "yarn_high"), yarn, strict=True)),
    )
    return out


def gather(x: Array, indices: Array, out: Array | None = None, **options: Unpack[CallOptions]) -> Array:
    """out[..., i, :] = x[..., indices[..., i], :]"""
    call = Call("x", x, options)
    shape, view = call.first.shape, call.view("indices", indices)
    out = call.output(out, (*shape[:-2], *(view.shape[-1:] or (1,)), *shape[-1:]))
    call.run("gather", {"x": call.first, "indices": view}, {"y": out})
    return out


def scatter(x: Array, indices: Array, out: Array, **options: Unpack[CallOptions]) -> Array:
    """out[..., indices[..., i], :] = x[..., i, :]"""
    call = Call("x", x, options)
    call.run("scatter", {"x": call.first, "indices": indices}, {"y": out})
    return out


def gemm_float(
    a: Array, b: Array, out: Array | None = None, *, dtype: DType | None = None, **options: Unpack[CallOptions]
) -> Array:
    """a @ b.T in fp32, for floating a [..., M, K] and b [..., N, K]."""
    call = Call("a", a, options)
    b_view = call.view("b", b)
    out = product_output(call, b_view, out, dtype)
    call.run("gemm_float", {"a": call.first, "b": b_view}, {"c": out})
    return out
