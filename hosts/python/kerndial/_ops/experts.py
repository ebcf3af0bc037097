"""Routing, and the products of a layer with experts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _abi
from .._call import Call, untraced
from .._formats import format_named
from .._views import Array
from .products import extra_plane

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _top_shape(call: Call, top: int | None) -> tuple[int, ...]:
    shape = call.first.shape
    return (*shape[:-1], top) if shape and top and 0 < top < shape[-1] else shape


@untraced
def sort(x: Array, out: Array | None = None, **options: Unpack[_abi.Sort]) -> Array:
    """The i32 positions of each row's values in sorted order, or of the first `top`. Stable, with NaN last."""
    call = Call("sort", x, options)
    return call.run(indices=call.output(out, _top_shape(call, options.get("top")), "i32"))


@untraced
def route(x: Array, **options: Unpack[_abi.Route]) -> tuple[Array, Array]:
    """The (ids, weights) of each token's `top` experts, from its logits x [..., E] and a `score`."""
    call = Call("route", x, options)
    ids, weights = (call.output(None, _top_shape(call, options.get("top")), dtype) for dtype in ("i32", "f32"))
    return call.run(ids=ids, weights=weights), weights


def _run_experts(
    call: Call, slots: Sequence[int], codes: Array, extra: Array | None, format: Any, out: Array | None, **fields: Any
) -> Array:
    view = call.view("codes", codes)
    if format is not None or view.dtype == "u8":
        form = format_named(format)
        extra, format = extra_plane(call, form, extra), form.name
    out = call.output(out, (*call.first.shape[:1], *slots, *view.shape[-2:-1]), "f32")
    return call.run(codes=view, extra=extra, format=format, c=out, **fields)


@untraced
def gemm_experts(
    a: Array,
    a_scale: Array | None,
    codes: Array,
    extra: Array | None,
    scales: Array | None,
    ids: Array,
    codebook: Array | None = None,
    out: Array | None = None,
    **options: Unpack[_abi.GemmExperts],
) -> Array:
    """a [M, S or 1, K] times the experts ids [M, S] of w [E, N, K]; with `mix`, the weighted sum over S.

    Without a `format`, a and `codes` are floating, and a_scale, extra and scales are None. Or they are int8, with
    a float32 scale for each row.
    """
    call = Call("gemm_experts", a, options)
    view = call.view("ids", ids)
    slots = view.shape[1:] if options.get("mix") is None else ()
    operands = {"a_scale": a_scale, "scales": scales, "codebook": codebook, "ids": view}
    return _run_experts(call, slots, codes, extra, options.get("format"), out, **operands)


@untraced
def gemm_glu(
    a: Array,
    a_scale: Array,
    codes: Array,
    extra: Array | None,
    scales: Array,
    ids: Array | None = None,
    codebook: Array | None = None,
    out: Array | None = None,
    **options: Unpack[_abi.GemmGlu],
) -> Array:
    """glu(gate, up), for quantized weights w [2, N, K], or with `ids` [2, E, N, K]. `limit` is 7 unless given."""
    call, limit = Call("gemm_glu", a, options), options.get("limit")
    view = None if ids is None else call.view("ids", ids)
    fields = {"a_scale": a_scale, "scales": scales, "codebook": codebook, "limit": 7 if limit is None else limit}
    return _run_experts(
        call, view.shape[1:] if view else (), codes, extra, options.get("format"), out, ids=view, **fields
    )
