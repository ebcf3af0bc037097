"""softmax, reduce and GELU beside eager and compiled PyTorch."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from harness import Contender, Result, copies_for, time_contenders

import kerndial

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

FORMULAS: dict[str, Callable[[torch.Tensor, int], torch.Tensor]] = {
    "softmax": lambda x, axis: torch.softmax(x, axis),
    "gelu": lambda x, _: torch.nn.functional.gelu(x),
    "mean": lambda x, axis: x.mean(axis, keepdim=True),
    "argmax": lambda x, axis: x.argmax(axis, keepdim=True),
}


@dataclass(frozen=True)
class Shape:
    op: str
    dtype: str
    rows: int
    cols: int
    axis: int = 1

    def __str__(self) -> str:
        return f"{self.op} {self.dtype} {self.rows} x {self.cols}{'' if self.axis else ', axis 0'}"

    @property
    def reduces(self) -> bool:
        return self.op in ("mean", "argmax")

    @property
    def notation(self) -> str:
        op = {"mean": "reduce op=mean", "argmax": "reduce op=max indices=yes"}.get(self.op, self.op)
        sizes = f"rows={self.rows} cols={self.cols}" if self.axis else f"rows=1 cols={self.rows} inner={self.cols}"
        run_bytes = self.cols * DTYPES[self.dtype].itemsize
        return f"{op} {sizes} dtype={self.dtype} layout={'dense' if run_bytes % 16 and self.rows > 1 else 'aligned'}"

    def compiled(self) -> Any:
        torch.compiler.reset()  # PyTorch compiles a function for a few shapes only, and then runs it eagerly
        return torch.compile(FORMULAS[self.op], dynamic=False, fullgraph=True)


LINES = {
    "softmax": [
        Shape("softmax", "f16", 32768, 128),
        Shape("softmax", "f16", 8192, 4096),
        Shape("softmax", "f32", 8192, 4096),
        Shape("softmax", "f16", 2048, 32768),
        Shape("softmax", "f32", 1, 128256),
        Shape("softmax", "f32", 64, 128256),
        Shape("softmax", "f16", 1024, 151936),
    ],
    "reduce": [Shape("mean", "f16", 16384, 4096), Shape("mean", "f16", 16384, 4096, axis=0)],
    "argmax of vocabulary rows": [Shape("argmax", "f32", 1, 128256), Shape("argmax", "f32", 64, 128256)],
    "mean of two long columns": [Shape("mean", "f16", 2080769, 2, axis=0)],
    "GELU": [Shape("gelu", "f16", 4096, 14336), Shape("gelu", "f32", 4096, 14336)],
}


class Problem:
    """Random inputs and room for outputs, in enough copies for cold caches."""

    def __init__(self, shape: Shape) -> None:
        self.shape, dtype = shape, DTYPES[shape.dtype]
        input_bytes = shape.rows * shape.cols * dtype.itemsize
        self.bytes_moved = input_bytes * (1 if shape.reduces else 2)
        self.copies = copies_for(input_bytes)
        self.x = torch.randn(self.copies, shape.rows, shape.cols, dtype=dtype, device="cuda").mul_(3).unbind()
        sizes = [1 if shape.reduces and axis == shape.axis else size for axis, size in enumerate(self.x[0].shape)]
        self.y = torch.empty(self.copies, *sizes, dtype=dtype, device="cuda").unbind()
        self.indices = torch.empty(sizes, dtype=torch.int64, device="cuda") if shape.op == "argmax" else None

    def ours(self, i: int, **options: Any) -> torch.Tensor:
        x, y, shape = self.x[i], self.y[i], self.shape
        if shape.op == "softmax":
            kerndial.softmax(x, y, axes=shape.axis, **options)
        elif shape.op == "gelu":
            kerndial.gelu(x, y, **options)
        elif self.indices is None:
            kerndial.reduce(x, y, op="mean", axes=shape.axis, **options)
        else:
            kerndial.reduce(x, y, op="max", axes=shape.axis, indices=self.indices, **options)
        return y if self.indices is None else self.indices

    def peer(self, formula: Callable[[torch.Tensor, int], torch.Tensor]) -> Contender:
        """Each copy keeps its output, as ours do. A block that the allocator reused would stay in the L2."""
        outputs: dict[int, torch.Tensor] = {}

        def call(i: int) -> torch.Tensor:
            outputs.pop(i, None)
            outputs[i] = formula(self.x[i], self.shape.axis)
            return outputs[i]

        return call

    def check(self, name: str, got: Any, slack: float = 0) -> None:
        """Holds a result of the first copy to the ABI's bound, plus an absolute `slack` for the peers."""
        x, shape = self.x[0].double(), self.shape
        expected = FORMULAS[shape.op](x, shape.axis)
        if shape.op == "gelu":  # PyTorch's 1 + erf cancels in the negative tail, even in float64
            expected = x * torch.special.erfc(-x * 0.5**0.5) / 2
        size = expected.abs()
        bound = {
            "softmax": lambda: 2e-5 * size,
            "gelu": lambda: torch.where(size > 1e-3, 5e-6, 1e-4) * size + 1e-30,
            "mean": lambda: 2e-6 * x.abs().mean(shape.axis, keepdim=True),
            "argmax": lambda: 0 * size,
        }[shape.op]()
        if got.dtype.itemsize == 2:
            bound += torch.finfo(got.dtype).eps * size.clamp(min=torch.finfo(got.dtype).smallest_normal)
        if not ((got - expected).abs() <= bound + slack).all():
            raise AssertionError(f"{name} is wrong on {shape}")

    def race(self, line: str) -> Result:
        peers = {"eager": self.peer(FORMULAS[self.shape.op]), "compiled": self.peer(self.shape.compiled())}
        self.y[0].fill_(torch.nan)
        self.check("kerndial", self.ours(0))
        for name, peer in peers.items():
            self.check(name, peer(0), slack=1e-5)
        times = time_contenders({"ours": self.ours, **peers}, self.copies)
        kernel = kerndial.default_context("cuda:0").explain(self.shape.notation).kernel
        return Result(line, str(self.shape), kernel, self.bytes_moved, times.pop("ours"), times)


def results() -> Iterator[Result]:
    warnings.filterwarnings("ignore", r"\s*Online softmax is disabled")  # Inductor's own choice on long rows
    for line, shapes in LINES.items():
        for shape in shapes:
            yield Problem(shape).race(line)
