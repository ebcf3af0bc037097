"""The int8 GEMM beside cuBLASLt, Triton and PyTorch, on a seeded sweep of shapes.

GEMM_SEED in the environment picks another sweep. kerndial was tuned on seeds 1 to 3, and not on the default.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from typing import Any

import cublaslt
import torch
import triton_gemm
from harness import Contender, Result, copies_for, time_contenders
from shapes import draw_products

import kerndial

SHAPES = 72


class Problem:
    """Random operands, in enough copies for cold caches."""

    def __init__(self, m: int, n: int, k: int, blocks: bool = False) -> None:
        self.m, self.n, self.k, self.blocks = m, n, k, blocks
        self.bytes_moved = m * k + n * k + 4 * m * n + (2 * n * k // 32 if blocks else 0)
        self.copies = copies = copies_for(m * k + n * k)
        self.a, self.b = (
            torch.randint(-128, 128, (copies, rows, k), dtype=torch.int8, device="cuda").unbind() for rows in (m, n)
        )
        per_row = (k // 32,) if blocks else ()
        self.a_scale = (torch.rand(copies, m, *per_row, device="cuda") / 64).unbind()
        self.b_scale = (
            (torch.rand(copies, n, *per_row, device="cuda") / 64).to(torch.half if blocks else torch.float).unbind()
        )
        self.bias = torch.randn(copies, n, device="cuda").unbind()
        self.c = torch.empty(copies, m, n, device="cuda").unbind()

    def ours(self, i: int, **options: Any) -> None:
        kerndial.gemm_i8(
            self.a[i],
            self.b[i],
            self.c[i],
            a_scale=self.a_scale[i],
            b_scale=self.b_scale[i],
            bias=self.bias[i],
            **options,
        )

    def triton(self, tiling: triton_gemm.Tiling, i: int) -> None:
        triton_gemm.multiply(tiling, self.a[i], self.b[i], self.c[i], self.a_scale[i], self.b_scale[i], self.bias[i])

    def unscaled(self, product: cublaslt.Product, i: int) -> None:
        product(self.a[i], self.b[i], self.c[i])

    @functools.cached_property
    def expected(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The float64 result of the first copy, and the error that the ABI allows."""
        a, b = self.a[0].double(), self.b[0].double()
        a_scale, b_scale = self.a_scale[0].double(), self.b_scale[0].double()
        if self.blocks:
            terms = (
                torch.einsum("mbk,nbk->mnb", a.view(self.m, -1, 32), b.view(self.n, -1, 32))
                * a_scale[:, None]
                * b_scale
            )
        else:
            terms = (a @ b.T * a_scale[:, None] * b_scale)[..., None]
        return terms.sum(-1) + self.bias[0], 1e-5 * (terms.abs().sum(-1) + self.bias[0].abs())

    def check(self, name: str, contender: Contender, scaled: bool = True) -> None:
        self.c[0].fill_(torch.nan)
        contender(0)
        got = self.c[0].double()
        if not scaled:
            got = self.c[0].view(torch.int32).double() * self.a_scale[0][:, None] * self.b_scale[0] + self.bias[0]
        result, bound = self.expected
        wrong = (~((got - result).abs() <= bound)).nonzero()
        if len(wrong):
            raise AssertionError(f"{name} on {self} has {len(wrong)} wrong results: {wrong[0]} to {wrong[-1]}")

    def peers(self) -> dict[str, Contender]:
        def eager(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
            torch._int_mm(a, b.T, out=c.view(torch.int32))

        products = {f"cuBLASLt {i}": product for i, product in enumerate(cublaslt.products(self.m, self.n, self.k))}
        products |= {"PyTorch": eager} if self.m > 16 else {}
        peers: dict[str, Contender] = {
            name: functools.partial(self.unscaled, product) for name, product in products.items()
        }
        peers |= {
            f"Triton {i}": functools.partial(self.triton, tiling)
            for i, tiling in enumerate(triton_gemm.tilings(self.m))
        }
        for name, peer in peers.items():
            self.check(name, peer, scaled=name not in products)
        return peers

    def race(self, line: str, peers: dict[str, Contender]) -> Result:
        self.check("kerndial", self.ours)
        times = time_contenders({"ours": self.ours, **peers}, self.copies)
        kernel = kerndial.default_context("cuda:0").explain(f"gemm_i8 {self}").kernel
        return Result(line, str(self), kernel, self.bytes_moved, times.pop("ours"), times)

    def __str__(self) -> str:
        return f"m={self.m} n={self.n} k={self.k}{' scales=32' if self.blocks else ''}"


def results() -> Iterator[Result]:
    for m, n, k in draw_products(int(os.environ.get("GEMM_SEED", "4")), SHAPES):
        problem = Problem(m, n, k)
        if m <= 16:
            yield problem.race("GEMM, M <= 16", problem.peers())
            yield Problem(m, n, k, blocks=True).race("GEMM with block scales, M <= 16", {"our per-row": problem.ours})
        else:
            yield problem.race("GEMM, M > 16", problem.peers())
