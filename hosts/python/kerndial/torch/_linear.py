# mypy: allow-untyped-decorators, allow-subclassing-any
"""Linear layers with quantized weights, whose input is quantized to int8 on each call."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from .._abi import Error
from .._autograd import refuse_tangents
from ._module import QuantizedModule, output_dtype
from ._products import quantized_linear
from ._weight import QuantizedWeight, codes_of, is_whole


def is_conv1d(module: nn.Module) -> bool:
    """GPT-2's linear layer, whose weight is [in, out]."""
    return type(module).__name__ == "Conv1D" and type(module).__module__.startswith("transformers.")


def is_linear(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear) or is_conv1d(module)


def install_linear(layer: nn.Module, weight: QuantizedWeight) -> None:
    layer.out_features, layer.in_features = weight.shape
    kind = W8A8Linear if weight.codes.dtype == torch.int8 else QuantizedLinear
    kind.install(layer, {"weight": weight}, is_conv1d(layer))


class QuantizedLinear(QuantizedModule):
    """input @ weight.T + bias.

    `weight` is a floating-point parameter that is stored as codes. The output has the input's type, or autocast's.
    """

    weight: Tensor
    bias: Tensor | None
    _weight_names = ("weight",)

    def forward(self, input: Tensor) -> Tensor:  # named as in nn.Linear
        weight, bias = self.weight, self.bias
        if self._needs_floats(weight):
            return nn.functional.linear(input, weight.T if self.transposed else weight, bias)
        if input.shape[-1:] != (weight.width,):
            raise Error(f"the input has shape {list(input.shape)}, but the layer has in_features={weight.width}")
        refuse_tangents(type(self).__name__, [input] if bias is None else [input, bias])
        return quantized_linear(input, bias, output_dtype(input, weight), *codes_of(weight))

    @property
    def per(self) -> str | None:
        return self.weight.per if is_whole(self.weight, self.transposed) else None

    def __repr__(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        scheme = self.weight.scheme if self.per else "per=None"
        return f"{type(self).__name__}({sizes}, bias={self.bias is not None}, {scheme})"


class W8A8Linear(QuantizedLinear):
    """With int8 weights. Input and weight have a scale per "row", per "tensor" or per 32 elements."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, per: str | int = 32, device: Any = None
    ) -> None:
        """A layer of zeros, for load_state_dict to fill."""
        nn.Module.__init__(self)
        self.in_features, self.out_features = in_features, out_features
        zeros = torch.zeros(out_features, in_features, device=device)
        self.weight = QuantizedWeight(QuantizedWeight.from_float(zeros, str(per)))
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
        layer.weight = QuantizedWeight(QuantizedWeight.from_float(weight, str(per)))
        if bias is not None:
            layer.bias = nn.Parameter(bias.detach().clone(), False)
        return layer
