"""softmax, reduce and GELU beside eager and compiled PyTorch: some fixed shapes, and a seeded sweep of large tensors.

ROWS_SEED in the environment picks another sweep. The shipped config was not tuned on the default one.
"""

from __future__ import annotations

import math
import multiprocessing
import os
import random
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from harness import Contender, Result, copies_for, time_contenders

import kerndial

Formula = Callable[[torch.Tensor, int], torch.Tensor]

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

REDUCTIONS: dict[str, Formula] = {
    "sum": lambda x, axis: x.sum(axis, keepdim=True),
    "mean": lambda x, axis: x.mean(axis, keepdim=True),
    "prod": lambda x, axis: x.prod(axis, keepdim=True),
    "min": lambda x, axis: x.amin(axis, keepdim=True),
    "max": lambda x, axis: x.amax(axis, keepdim=True),
    "argmax": lambda x, axis: x.argmax(axis, keepdim=True),
    "amax": lambda x, axis: torch.linalg.vector_norm(x, math.inf, axis, keepdim=True),
    "norm1": lambda x, axis: torch.linalg.vector_norm(x, 1, axis, keepdim=True),
    "norm2": lambda x, axis: torch.linalg.vector_norm(x, 2, axis, keepdim=True),
    "sumsq": lambda x, axis: x.square().sum(axis, keepdim=True),
    "logsumexp": lambda x, axis: x.logsumexp(axis, keepdim=True),
}
GELUS: dict[str, Formula] = {
    "gelu": lambda x, _: torch.nn.functional.gelu(x),
    "gelu_tanh": lambda x, _: torch.nn.functional.gelu(x, approximate="tanh"),
}
FORMULAS: dict[str, Formula] = {"softmax": lambda x, axis: torch.softmax(x, axis), **REDUCTIONS, **GELUS}


@dataclass(frozen=True)
class Shape:
    op: str
    dtype: str
    sizes: tuple[int, ...]
    axis: int = -1
    offset: int = 0
    """The elements by which the input starts after an aligned address."""

    def __str__(self) -> str:
        axis, offset = f", axis {self.axis}" if self.axis >= 0 else "", f", at +{self.offset}" if self.offset else ""
        return f"{self.op} {self.dtype} {' x '.join(map(str, self.sizes))}{axis}{offset}"

    @property
    def notation(self) -> str:
        op = {
            "softmax": "softmax",
            "gelu": "gelu",
            "gelu_tanh": "gelu form=tanh",
            "argmax": "reduce op=max indices=yes",
        }
        rows, cols = math.prod(self.sizes[: self.axis]), self.sizes[self.axis]
        inner = math.prod(self.sizes) // (rows * cols)
        run = 0 if self.op in GELUS else inner if inner > 1 else cols if rows > 1 else 0
        layout = "dense" if (run | self.offset) * DTYPES[self.dtype].itemsize % 16 else "aligned"
        name = op.get(self.op, f"reduce op={self.op}")
        return f"{name} rows={rows} cols={cols} inner={inner} dtype={self.dtype} layout={layout}"


LINES = {
    "softmax": [
        Shape("softmax", "f16", (32768, 128)),
        Shape("softmax", "f16", (8192, 4096)),
        Shape("softmax", "f32", (8192, 4096)),
        Shape("softmax", "f16", (2048, 32768)),
        Shape("softmax", "f32", (1, 128256)),
        Shape("softmax", "f32", (64, 128256)),
        Shape("softmax", "f16", (1024, 151936)),
    ],
    "reduce": [Shape("mean", "f16", (16384, 4096)), Shape("mean", "f16", (16384, 4096), axis=0)],
    "argmax of vocabulary rows": [Shape("argmax", "f32", (1, 128256)), Shape("argmax", "f32", (64, 128256))],
    "mean of two long columns": [Shape("mean", "f16", (2080769, 2), axis=0)],
    "GELU": [Shape("gelu", "f16", (4096, 14336)), Shape("gelu", "f32", (4096, 14336))],
}

ROW_LENGTHS = [(2, 16), (16, 128), (128, 1024), (1024, 8192), (8192, 65536), (65536, 1 << 20)]
OUTER_LENGTHS = [(2, 64), (64, 2048), (2048, 32768)]


def _draw_length(rng: random.Random, least: int, most: int, odd: bool) -> int:
    """Evenly over the octaves. One that is not odd is a multiple of 8, unless it is shorter."""
    length = round(math.exp(rng.uniform(math.log(least), math.log(most))))
    return length | 1 if odd else length // 8 * 8 or length


def _draw_shape(rng: random.Random, op: str, axis: int, lengths: tuple[int, int], odd: bool) -> Shape:
    """A tensor of 64 to 256 MiB, whose reduced axis has a length in the given range."""
    dtype = rng.choice(list(DTYPES))
    elements = (1 << 26) * 4 ** rng.random() / DTYPES[dtype].itemsize
    cols = _draw_length(rng, *lengths, odd)
    others = math.ceil(elements / cols)
    if axis == 0:
        return Shape(op, dtype, (cols, others | 1 if odd else math.ceil(others / 8) * 8), axis)
    if axis == 1:
        inner = _draw_length(rng, 2, others // 2, odd)
        return Shape(op, dtype, (math.ceil(others / inner), cols, inner), axis)
    return Shape(op, dtype, (others, cols), offset=int(odd and rng.random() < 0.25))


def sweep(seed: int) -> dict[str, list[Shape]]:
    """Every range of lengths on every axis, once odd and once aligned. The reductions take turns."""
    rng = random.Random(seed)
    kinds = rng.sample(list(REDUCTIONS), len(REDUCTIONS))
    last = [(-1, lengths, odd) for lengths in ROW_LENGTHS for odd in (False, True)]
    outer = [(axis, lengths, odd) for axis in (0, 1) for lengths in OUTER_LENGTHS for odd in (False, True)]
    reductions = [_draw_shape(rng, kinds[i % len(kinds)], *place) for i, place in enumerate(last + outer)]
    return {
        "sweep: softmax, last axis": [_draw_shape(rng, "softmax", *place) for place in last],
        "sweep: softmax, other axes": [_draw_shape(rng, "softmax", *place) for place in outer],
        "sweep: reduce, last axis": reductions[: len(last)],
        "sweep: reduce, other axes": reductions[len(last) :],
        "sweep: GELU": [_draw_shape(rng, op, -1, (2, 1 << 24), odd) for op in GELUS for odd in (False, True, True)],
    }


class Problem:
    """Inputs and room for outputs, in enough copies for cold caches. Unless it is filled, no kernel has run."""

    def __init__(self, shape: Shape, filled: bool = True) -> None:
        self.shape, dtype, count = shape, DTYPES[shape.dtype], math.prod(shape.sizes)
        self.copies = copies_for(count * dtype.itemsize)
        inputs = [torch.empty(shape.offset + count, dtype=dtype, device="cuda") for _ in range(self.copies)]
        self.x = [x[shape.offset :].view(shape.sizes) for x in inputs]
        sizes = list(shape.sizes)
        if shape.op in REDUCTIONS:
            sizes[shape.axis] = 1
        self.y = [torch.empty(sizes, dtype=dtype, device="cuda") for _ in self.x]
        self.indices = [torch.empty_like(y, dtype=torch.int64) for y in self.y if shape.op == "argmax"]
        self.bytes_moved = sum(tensors[0].nbytes for tensors in (self.x, self.y, self.indices) if tensors)
        if filled:
            self.fill()

    def fill(self) -> None:
        """With random values whose results stay within f16's range."""
        length = self.shape.sizes[self.shape.axis]
        for x in self.x:
            x.normal_(0, {"prod": 1 / 16, "sumsq": length**-0.25, "norm1": length**-0.5}.get(self.shape.op, 3))
            if self.shape.op == "prod":  # a few hundred factors of a row differ from 1
                x.mul_(torch.rand(x.shape, device="cuda") < 256 / length).add_(1)

    def ours(self, i: int, **options: Any) -> torch.Tensor:
        x, y, shape = self.x[i], self.y[i], self.shape
        if shape.op == "softmax":
            kerndial.softmax(x, y, axes=shape.axis, **options)
        elif shape.op in GELUS:
            kerndial.gelu(x, y, form="tanh" if shape.op == "gelu_tanh" else "erf", **options)
        elif self.indices:
            kerndial.reduce(x, y, op="max", axes=shape.axis, indices=self.indices[i], **options)
        else:
            options["op"] = shape.op
            kerndial.reduce(x, y, axes=shape.axis, **options)
        return self.indices[i] if self.indices else y

    def peer(self, formula: Formula) -> Contender:
        """Each copy keeps its output, as ours do. A block that the allocator reused would stay in the L2."""
        outputs: dict[int, torch.Tensor] = {}

        def call(i: int) -> torch.Tensor:
            outputs.pop(i, None)
            outputs[i] = formula(self.x[i], self.shape.axis)
            return outputs[i]

        return call

    def truth(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The first copy's result in float64, and the ABI's bound on its error."""
        x, shape = self.x[0].double(), self.shape
        if shape.op == "gelu":  # PyTorch's 1 + erf and 1 + tanh cancel in the negative tail, even in float64
            expected = x * torch.special.erfc(-x * 0.5**0.5) / 2
        elif shape.op == "gelu_tanh":
            expected = x * torch.sigmoid((8 / math.pi) ** 0.5 * (x + 0.044715 * x**3))
        else:
            expected = FORMULAS[shape.op](x, shape.axis).double()
        size = expected.abs()
        if shape.op in GELUS:
            bound = torch.where(size > 1e-3, 5e-6, 1e-4) * size + 1e-30
        elif shape.op in ("sum", "mean"):
            bound = 2e-6 * FORMULAS[shape.op](x.abs(), shape.axis)
        elif shape.op == "logsumexp":
            bound = 2e-6 * size.clamp(min=1)
        elif shape.op in ("min", "max", "argmax", "amax"):
            return expected, 0 * size
        else:
            bound = {"softmax": 2e-5, "prod": shape.sizes[shape.axis] * 2**-23}.get(shape.op, 2e-6) * size
        if (info := torch.finfo(DTYPES[shape.dtype])).bits == 16:
            bound += info.eps * size.clamp(min=info.smallest_normal)
        return expected, bound

    def check(self, peers: dict[str, Contender]) -> None:
        """Holds kerndial to the bound. The peers promise none, and must be right to a twentieth."""
        expected, bound = self.truth()
        self.y[0].fill_(torch.nan)
        if not ((self.ours(0) - expected).abs() <= bound).all():
            raise AssertionError(f"kerndial is wrong on {self.shape}")
        for name, peer in peers.items():
            if not (peer(0) - expected).norm() <= 0.05 * expected.norm():
                raise AssertionError(f"{name} is wrong on {self.shape}")


_gpu: Any = None  # the lock under which a worker runs kernels


def _start_worker(lock: Any) -> None:
    global _gpu
    _gpu = lock
    warnings.filterwarnings("ignore", r"\s*Online softmax is disabled")  # Inductor's own choice on long rows
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"


def _race(line: str, shape: Shape) -> Result:
    """Compiles beside the other workers, and then has the GPU to itself, for Inductor's autotuning too."""
    problem, context = Problem(shape, filled=False), kerndial.default_context("cuda:0")
    with ExitStack() as held:

        def compile_then_wait(graph: Any, inputs: Any) -> Any:
            compiled = torch._inductor.compile(graph, inputs)
            held.enter_context(_gpu)
            held.callback(torch.cuda.synchronize)
            problem.fill()
            return compiled

        torch.compiler.reset()  # PyTorch compiles a function for a few shapes only, and then runs it eagerly
        compiled = torch.compile(FORMULAS[shape.op], dynamic=False, fullgraph=True, backend=compile_then_wait)
        peers = {"eager": problem.peer(FORMULAS[shape.op]), "compiled": problem.peer(compiled)}
        peers["compiled"](0)
        problem.check(peers)
        times = time_contenders({"ours": problem.ours, **peers}, problem.copies)
        torch.cuda.empty_cache()
    return Result(
        line, str(shape), context.explain(shape.notation).kernel, problem.bytes_moved, times.pop("ours"), times
    )


def results() -> Iterator[Result]:
    lines = LINES | sweep(int(os.environ.get("ROWS_SEED", "3")))
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(12, os.cpu_count() or 1), spawn, _start_worker, (spawn.Lock(),)) as workers:
        races = [workers.submit(_race, line, shape) for line, shapes in lines.items() for shape in shapes]
        yield from (race.result() for race in races)
