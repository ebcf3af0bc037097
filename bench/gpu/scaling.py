"""The time for ten times the data, beside ten times the time for a tenth of it."""

from __future__ import annotations

from collections.abc import Iterator

import gemm
import rows
from harness import Result, time_contenders


def _compare(name: str, small: gemm.Problem | rows.Problem, large: gemm.Problem | rows.Problem) -> Result:
    small_us, large_us = (time_contenders({"ours": p.ours}, p.copies)["ours"] for p in (small, large))
    return Result("ten times the data", name, "", large.bytes_moved, large_us, {"10 x a tenth": 10 * small_us})


def results() -> Iterator[Result]:
    for m, n in ((16, 14336), (512, 4096)):
        yield _compare(f"gemm m={m} n={n} x 10", gemm.Problem(m, n, 4096), gemm.Problem(m, 10 * n, 4096))
    for op in ("softmax", "mean", "gelu"):
        small, large = (rows.Problem(rows.Shape(op, "f16", (count, 4096))) for count in (8192, 81920))
        yield _compare(f"{op} f16 8192 x 4096 x 10", small, large)
