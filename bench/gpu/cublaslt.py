"""cuBLASLt's int8 GEMM, called directly: int32 out, no epilogue, every algorithm that its heuristic offers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from ctypes import CDLL, Structure, byref, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p, sizeof
from typing import Any

import torch

COMPUTE_32I, R_8I, R_32I = 72, 3, 10
DESC_TRANSA, PREF_MAX_WORKSPACE_BYTES, OP_T = 3, 1, 1
WORKSPACE_BYTES, MOST_ALGORITHMS = 64 << 20, 8

Product = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], None]


class Heuristic(Structure):
    _fields_ = (
        ("algorithm", c_uint64 * 8),
        ("workspace_bytes", c_size_t),
        ("state", c_int),
        ("waves", c_float),
        ("reserved", c_int * 4),
    )


@functools.cache
def _library() -> CDLL:
    return CDLL(f"libcublasLt.so.{str(torch.version.cuda).split('.')[0]}")


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"cublasLt{function}")(*arguments):
        raise RuntimeError(f"cublasLt{function} gave status {status}")


def _create(kind: str, *arguments: Any) -> c_void_p:
    created = c_void_p()
    _call(f"{kind}Create", byref(created), *arguments)
    return created


@functools.cache
def _shared() -> tuple[c_void_p, torch.Tensor]:
    return _create(""), torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")


def products(m: int, n: int, k: int) -> list[Product]:
    """Functions of a [m, k], b [n, k] and c [m, n]. cuBLASLt is column-major, so it computes c's transpose."""
    handle, workspace = _shared()
    operation, preference = _create("MatmulDesc", COMPUTE_32I, R_32I), _create("MatmulPreference")
    _call("MatmulDescSetAttribute", operation, DESC_TRANSA, byref(c_int(OP_T)), c_size_t(sizeof(c_int)))
    size = c_size_t(WORKSPACE_BYTES)
    _call("MatmulPreferenceSetAttribute", preference, PREF_MAX_WORKSPACE_BYTES, byref(size), c_size_t(sizeof(size)))
    b_layout, a_layout, c_layout = (
        _create("MatrixLayout", dtype, c_uint64(rows), c_uint64(cols), c_int64(rows))
        for dtype, rows, cols in ((R_8I, k, n), (R_8I, k, m), (R_32I, n, m))
    )
    found, count = (Heuristic * MOST_ALGORITHMS)(), c_int()
    _call(
        "MatmulAlgoGetHeuristic",
        handle,
        operation,
        b_layout,
        a_layout,
        c_layout,
        c_layout,
        preference,
        MOST_ALGORITHMS,
        found,
        byref(count),
    )

    def multiply(heuristic: Heuristic, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
        a_at, b_at, c_at, scratch = (c_void_p(tensor.data_ptr()) for tensor in (a, b, c, workspace))
        stream = c_void_p(torch.cuda.current_stream().cuda_stream)
        _call(
            "Matmul",
            handle,
            operation,
            byref(c_int(1)),
            b_at,
            b_layout,
            a_at,
            a_layout,
            byref(c_int(0)),
            c_at,
            c_layout,
            c_at,
            c_layout,
            byref(heuristic),
            scratch,
            size,
            stream,
        )

    return [functools.partial(multiply, heuristic) for heuristic in found[: count.value]]
