"""Transformers' experts with quantized weights, on the grouped products."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from .._autograd import refuse_tangents
from ._module import QuantizedModule
from ._products import quantized_experts, quantized_glu
from ._weight import QuantizedWeight, codes_of

_GLU_OF_ACTIVATION = {"SiLU": "silu", "SiLUActivation": "silu", "GELUTanh": "gelu_tanh", "GELUActivation": "gelu_erf"}
_OAI_ALPHA = 1.702


def is_experts(module: nn.Module) -> bool:
    """Transformers' `use_experts_implementation` sets these, and promises that they say all that the module does."""
    return all(hasattr(module, name) for name in ("has_gate", "has_bias", "is_transposed", "down_proj"))


def projections(experts: nn.Module) -> tuple[str, str]:
    return "gate_up_proj" if experts.has_gate else "up_proj", "down_proj"


def reason_to_leave(experts: nn.Module) -> str | None:
    if getattr(experts, "has_post_expert_norm", False):
        return "it has a norm after each expert"
    if getattr(experts, "_is_expert_parallel", False):
        return "its experts are spread over several processes"
    return None


def _glu_of(experts: nn.Module) -> str | None:
    """gemm_glu's name for the module's gate, if it has one."""
    gate = getattr(experts._apply_gate, "__qualname__", None)
    if experts.has_gate and gate == "GptOssExperts._apply_gate" and experts.alpha == _OAI_ALPHA:
        return "oai"
    if experts.has_gate and gate == "_default_apply_gate":
        return _GLU_OF_ACTIVATION.get(type(experts.act_fn).__name__)
    return None


def install_experts(experts: nn.Module, weights: Mapping[str, QuantizedWeight]) -> None:
    experts._weight_names, experts._glu = projections(experts), _glu_of(experts)
    QuantizedExperts.install(experts, weights, experts.is_transposed)


class QuantizedExperts(QuantizedModule):
    """The weighted sum of each token's experts. Nothing goes to the host, so it replays in a graph."""

    _glu: str | None

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        up, down = (getattr(self, name) for name in self._weight_names)
        if self._needs_floats(up) or self._needs_floats(down):
            return super().forward(hidden_states, top_k_index, top_k_weights)
        up_bias, down_bias = (self._bias_of(name) for name in self._weight_names)
        inputs = [each for each in (hidden_states, top_k_weights, up_bias, down_bias) if each is not None]
        refuse_tangents("QuantizedExperts", inputs)
        needs_gradients = torch.is_grad_enabled() and any(each.requires_grad for each in inputs)
        x, ids, mix = hidden_states[:, None], top_k_index.int(), top_k_weights.float()

        if self._glu and not needs_gradients and codes_of(up).format != "u4_32":  # for which it has no fast GEMV
            is_oai = self._glu == "oai"
            hidden = quantized_glu(x, ids, up_bias, self._glu, self.limit if is_oai else 0.0, is_oai, *codes_of(up))
        else:
            hidden = _product(x, ids, up, up_bias)
            hidden = self._apply_gate(hidden) if self.has_gate else self.act_fn(hidden)
        if needs_gradients:
            y = (_product(hidden, ids, down, down_bias) * mix[..., None]).sum(1)
        else:
            y = quantized_experts(hidden, ids, down_bias, mix, *codes_of(down))
        return y.to(hidden_states.dtype)

    def _bias_of(self, name: str) -> Tensor | None:
        return getattr(self, f"{name}_bias").float() if self.has_bias else None

    def extra_repr(self) -> str:
        return ", ".join(f"{name}: {weight.scheme}" for name, weight in self.quantized_weights().items())


def _product(x: Tensor, ids: Tensor, weight: QuantizedWeight, bias: Tensor | None) -> Tensor:
    """For each slot, with gradients."""
    product = quantized_experts(x, ids, None, None, *codes_of(weight))
    return product if bias is None else product + bias[ids]
