"""Llama 3 8B's MLP in W8A8 with a scale per row, beside the same in bf16. Both take and give bf16."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import torch
from harness import Contender, Result, time_contenders
from torch import Tensor
from torch.nn.functional import linear, silu

import kerndial.torch as kt

HIDDEN, INNER = 4096, 14336
COPIES = 2  # one copy of the weights is already three times the L2


def in_bf16(x: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
    gate, up = linear(x, gate_up).chunk(2, -1)
    return linear(silu(gate) * up, down)


def in_w8a8(x: Tensor, gate_up: kt.W8A8Linear, down: kt.W8A8Linear) -> Tensor:
    gate, up = gate_up(x).chunk(2, -1)
    return down(kt.elementwise(gate, up, op="swiglu"))


def random(rows: int, cols: int, scale: float = 1) -> Tensor:
    return (torch.randn(rows, cols, device="cuda") * scale).bfloat16()


def results() -> Iterator[Result]:
    floating = [(random(2 * INNER, HIDDEN, HIDDEN**-0.5), random(HIDDEN, INNER, INNER**-0.5)) for _ in range(COPIES)]
    quantized = [[kt.W8A8Linear.from_weight(weight, per="row") for weight in pair] for pair in floating]
    compiled = torch.compile(in_bf16, dynamic=False)
    for m in (1, 16, 4096):
        inputs = [random(m, HIDDEN) for _ in range(COPIES)]
        contenders: dict[str, Contender] = {
            name: functools.partial(lambda mlp, weights, inputs, i: mlp(inputs[i], *weights[i]), mlp, weights, inputs)
            for name, mlp, weights in (
                ("ours", in_w8a8, quantized),
                ("bf16 eager", in_bf16, floating),
                ("bf16 compiled", compiled, floating),
            )
        }
        expected = in_bf16(inputs[0].float(), *(weight.float() for weight in floating[0]))
        error = float((in_w8a8(inputs[0], *quantized[0]) - expected).norm() / expected.norm())
        if not error < 0.06:  # four roundings to int8, one of them of a long-tailed product, come to about 4%
            raise AssertionError(f"the W8A8 MLP is {error:.1%} off at m={m}")
        times = time_contenders(contenders, COPIES)
        yield Result("MLP", f"mlp m={m}", f"error {error:.1%}", 3 * HIDDEN * INNER, times.pop("ours"), times)
