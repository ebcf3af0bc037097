"""A fused int8 GEMM in Triton, with per-row scales and bias, in a few tilings."""

import torch
import triton
import triton.language as tl

Tiling = tuple[int, int, int, int, int]
"""Tile m, n and k, warps and stages."""


def tilings(m: int) -> list[Tiling]:
    if m <= 16:
        return [(16, 32, 512, 4, 4), (16, 64, 256, 4, 5)]
    return [(64, 64, 256, 4, 4), (128, 128, 128, 8, 4)] if m <= 256 else [(128, 128, 128, 8, 4), (128, 256, 128, 8, 3)]


@triton.jit(do_not_specialize=["m"])
def _gemm(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    a_scale: tl.tensor,
    b_scale: tl.tensor,
    bias: tl.tensor,
    m: int,
    n: int,
    k: int,
    tile_m: tl.constexpr,
    tile_n: tl.constexpr,
    tile_k: tl.constexpr,
    whole: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * tile_m + tl.arange(0, tile_m)
    cols = tl.program_id(1) * tile_n + tl.arange(0, tile_n)
    inside = cols if whole else cols % n
    depth = tl.arange(0, tile_k)
    a_at = a + (rows % m)[:, None] * k + depth[None, :]
    b_at = b + inside[None, :] * k + depth[:, None]
    sums = tl.zeros((tile_m, tile_n), tl.int32)
    for step in range(0, k, tile_k):
        if whole:
            a_tile, b_tile = tl.load(a_at + step), tl.load(b_at + step)
        else:
            a_tile = tl.load(a_at + step, depth[None, :] < k - step, 0)
            b_tile = tl.load(b_at + step, depth[:, None] < k - step, 0)
        sums = tl.dot(a_tile, b_tile, sums, out_dtype=tl.int32)
    scaled = sums.to(tl.float32) * tl.load(a_scale + rows % m)[:, None] * tl.load(b_scale + inside)[None, :]
    exists = (rows[:, None] < m) & (cols[None, :] < n)
    tl.store(c + rows[:, None] * n + cols[None, :], scaled + tl.load(bias + inside)[None, :], exists)


def multiply(tiling: Tiling, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, *factors: torch.Tensor) -> None:
    """`factors` are a_scale, b_scale and bias."""
    (m, k), n = a.shape, b.shape[0]
    tile_m, tile_n, tile_k, warps, stages = tiling
    whole = n % tile_n == 0 and k % tile_k == 0
    _gemm[triton.cdiv(m, tile_m), triton.cdiv(n, tile_n)](
        a, b, c, *factors, m, n, k, tile_m, tile_n, tile_k, whole, num_warps=warps, num_stages=stages
    )
