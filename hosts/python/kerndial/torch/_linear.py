# mypy: allow-untyped-decorators, allow-subclassing-any
"""A linear layer with int8 weights, whose input is quantized to int8 on each call."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .. import _ops
from .._abi import Error
from .._autograd import refuse_tangents
from ._accelerate import StateAsWeights, offloading_hook
from ._ops import require_one_device
from ._weight import BLOCK, Int8Weight, dequantized, is_whole, padded, per_of

_quantize, _gemm_i8 = inspect.unwrap(_ops.quantize), inspect.unwrap(_ops.gemm_i8)  # a custom op is untraced already


@torch.library.custom_op(
    "kerndial::linear_w8a8",
    mutates_args=(),
    schema="(Tensor x, Tensor codes, Tensor scale, Tensor? bias, ScalarType dtype) -> Tensor",
)
def linear_w8a8(x: Tensor, codes: Tensor, scale: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    rows, weight, y = math.prod(x.shape[:-1]), codes.flatten(1), _new_output(x, codes, scale, bias, dtype)
    a, a_scale = _quantize(padded(x.reshape(rows, x.shape[-1]), weight.shape[1]), per=per_of(codes, scale))
    _gemm_i8(a, weight, y.view(rows, y.shape[-1]), a_scale=a_scale, b_scale=scale, bias=bias)
    return y


def _new_output(x: Tensor, codes: Tensor, scale: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    require_one_device((x, codes, bias))
    return x.new_empty((*x.shape[:-1], codes.shape[0]), dtype=dtype)


def _save(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.width = inputs[0].shape[-1]
    ctx.save_for_backward(*inputs[1:3])


def _gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    """The input's passes straight through its rounding."""
    codes, scale = ctx.saved_tensors
    dx = dy @ dequantized(codes, scale, ctx.width, dy.dtype) if ctx.needs_input_grad[0] else None
    return dx, None, None, dy.sum_to_size(dy.shape[-1:]) if ctx.needs_input_grad[3] else None, None


linear_w8a8.register_fake(_new_output)
linear_w8a8.register_autograd(_gradients, setup_context=_save)


class W8A8Linear(nn.Module):
    """input @ weight.T + bias. Input and weight have a scale per "row", per "tensor" or per 32 elements.

    `weight` is a floating-point parameter that is stored as int8. The output has the input's type, or autocast's.
    """

    weight: Tensor
    bias: Tensor | None
    transposed = False
    """Whether `weight` is [in, out], as in GPT-2's Conv1D."""
    _float_class: type | None = None

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, per: str | int = 32, device: Any = None
    ) -> None:
        """A layer of zeros, for load_state_dict to fill."""
        nn.Module.__init__(self)
        self.in_features, self.out_features = in_features, out_features
        self.weight = Int8Weight(Int8Weight.from_float(torch.zeros(out_features, in_features, device=device), str(per)))
        self.register_parameter("bias", nn.Parameter(torch.zeros(out_features, device=device), False) if bias else None)

    @classmethod
    @torch.inference_mode(False)  # inference tensors can neither be loaded into nor pass gradients on
    def from_weight(cls, weight: Tensor, bias: Tensor | None = None, *, per: str | int = 32) -> W8A8Linear:
        """Quantizes a floating `weight` [out, in] on its device."""
        if weight.dim() != 2:
            raise ValueError(f"weight has shape {list(weight.shape)}, but it must be [out, in]")
        if bias is not None and bias.shape != weight.shape[:1]:
            raise ValueError(f"bias has shape {list(bias.shape)}, but weight has {weight.shape[0]} rows")
        layer = cls(weight.shape[1], weight.shape[0], bias=False, device="meta")
        layer.weight = Int8Weight(Int8Weight.from_float(weight, str(per)))
        if bias is not None:
            layer.bias = nn.Parameter(bias.detach().clone(), False)
        return layer

    def forward(self, input: Tensor) -> Tensor:  # named as in nn.Linear
        weight, bias = self.weight, self.bias
        replaced = not is_whole(weight, self.transposed)  # as by tying, pruning or a parametrization
        if replaced or weight.dtype == torch.float64 or (weight.requires_grad and torch.is_grad_enabled()):
            return nn.functional.linear(input, weight.T if self.transposed else weight, bias)
        if input.shape[-1:] != (weight.width,):
            raise Error(f"the input has shape {list(input.shape)}, but the layer has in_features={weight.width}")
        refuse_tangents("W8A8Linear", [input] if bias is None else [input, bias])
        kind = weight.device.type
        dtype = torch.get_autocast_dtype(kind) if kind != "meta" and torch.is_autocast_enabled(kind) else input.dtype
        return linear_w8a8(input, weight.codes, weight.scale, bias, dtype)

    @property
    def per(self) -> str | None:
        return self.weight.per if is_whole(self.weight, self.transposed) else None

    def __repr__(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"W8A8Linear({sizes}, bias={self.bias is not None}, per={self.per})"

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "_hf_hook" and (hook := offloading_hook(self)):
            hook.weights_map = StateAsWeights(hook.weights_map, self._weight_from)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _blank, (self._float_class or type(self), self.transposed), self.__getstate__()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> W8A8Linear:
        weights = {name: each for name, each in self._parameters.items() if isinstance(each, Int8Weight)}
        self._parameters.update(dict.fromkeys(weights))
        try:
            super()._apply(fn, recurse)
            weights = {name: weight.applied(fn) for name, weight in weights.items()}
        finally:
            self._parameters.update(weights)
        return self

    def _save_to_state_dict(self, state: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        """With their three axes the codes fit no floating layer, which would take them for its weights."""
        super()._save_to_state_dict(state, prefix, keep_vars)
        weight = state.get(f"{prefix}weight")
        if weight is not None and is_whole(weight, self.transposed) and not keep_vars:
            state[f"{prefix}weight"], state[f"{prefix}weight_scale"] = weight.codes, weight.scale

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        codes, scale, errors = state.get(f"{prefix}weight"), state.pop(f"{prefix}weight_scale", None), rest[-1]
        if scale is not None or (codes is not None and not codes.is_floating_point()):
            weight = self._weight_from(codes, scale)
            if weight is None:
                errors.append(f"{prefix}weight and its weight_scale are not the int8 codes and scales of {self}")
                return
            if not weight._has_layout_of(self.weight):  # the codes keep the blocks that they were saved with
                blank = weight.applied(lambda each: torch.empty_like(each, device=self.weight.device))
                self.weight = Int8Weight(blank, self.weight.requires_grad)
            state[f"{prefix}weight"] = weight
        super()._load_from_state_dict(state, prefix, *rest)

    def _weight_from(self, codes: Tensor | None, scale: Tensor | None) -> Int8Weight | None:
        """The codes are [out, blocks, block length], or [out, in] as kerndial 1.0 saved them."""
        if codes is None or scale is None or codes.dtype != torch.int8 or not scale.is_floating_point():
            return None
        rows, width = self.weight.shape[:: -1 if self.transposed else 1]
        blocks = scale.shape[1] if scale.dim() == 2 else 1
        if codes.shape == (rows, width) and blocks and width % blocks == 0:
            codes = codes.unflatten(1, (blocks, width // blocks))
        if codes.shape not in ((rows, 1, width), (rows, -(-width // BLOCK), BLOCK)):
            return None
        if scale.shape not in ((), codes.shape[:2]):
            return None
        weight = Int8Weight.from_codes(codes, scale.float(), width, self.weight.dtype)
        return weight.T if self.transposed else weight


@functools.cache
def converted_class(float_class: type, transposed: bool) -> type:
    """A converted layer is still an instance of its class, for the libraries that look for one."""
    if issubclass(float_class, W8A8Linear):
        return float_class
    return type("W8A8Linear", (W8A8Linear, float_class), {"_float_class": float_class, "transposed": transposed})


def _blank(float_class: type, transposed: bool) -> Any:
    return object.__new__(converted_class(float_class, transposed))
