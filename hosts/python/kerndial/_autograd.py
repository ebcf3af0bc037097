# mypy: allow-untyped-decorators, allow-subclassing-any
"""Refuses the gradients that kerndial cannot give, so that none is ever missing in silence."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from ._abi import Error


@torch.library.custom_op(
    "kerndial::no_gradient", mutates_args=(), schema="(Tensor dy, SymInt[] shape, str function) -> Tensor"
)
def no_gradient(dy: Tensor, shape: Sequence[int], function: str) -> Tensor:
    """Stands for a gradient, and raises when run. As an op it can be traced, so the forward pass still compiles."""
    raise Error(f"{function} has no gradient for this call; detach its inputs, or see kerndial.torch for those that do")


@no_gradient.register_fake
def _(dy: Tensor, shape: Sequence[int], function: str) -> Tensor:
    return dy.new_empty(shape)


def refuse_tangents(function: str, tensors: Iterable[Tensor]) -> None:
    if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise Error(f"{function} has no forward-mode gradient")


class _Overwritten(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, output: Tensor, function: str, *inputs: Tensor) -> Tensor:
        ctx.function = function
        ctx.mark_dirty(output)
        return output

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        return no_gradient(dy, dy.shape, ctx.function)


def note_write(function: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """Makes a backward pass fail if it goes through `outputs`, or needs the values that they hold now."""
    if torch._C._is_tracing() or get_proxy_mode():
        raise Error(f"{function} cannot be traced; use the custom op in kerndial.torch")
    tensors = [*inputs, *outputs]
    refuse_tangents(function, tensors)
    tracked = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    for output in outputs:
        if tracked and output.is_floating_point():
            _Overwritten.apply(output, function, *inputs)
        elif not output.is_inference():
            torch.autograd.graph.increment_version(output)
