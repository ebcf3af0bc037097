# mypy: allow-subclassing-any
"""What all converted modules share: how they become so, and how their weights are moved, saved and loaded."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ._accelerate import StateAsWeights, forward_slot, offloading_hook
from ._codes import Codes, codes_in_state, state_keys
from ._weight import QuantizedWeight, codes_of, is_whole


class QuantizedModule(nn.Module):
    transposed = False
    """Whether its weights are [..., in, out], as in GPT-2's Conv1D."""
    _float_class: type[nn.Module] | None = None
    _weight_names: tuple[str, ...] = ()

    @classmethod
    def install(cls, module: nn.Module, weights: Mapping[str, QuantizedWeight], transposed: bool) -> None:
        """`weights` are [..., out, in]. The module stays the same object, with its hooks and all that refers to it."""
        was_training = any(getattr(module, name).requires_grad for name in weights)
        for name, bias in list(module.named_parameters(recurse=False)):
            if name.endswith("bias") and bias.is_inference():
                setattr(module, name, nn.Parameter(bias.detach().clone(), requires_grad=False))
            elif name.endswith("bias") and was_training:  # a bias that alone was being trained still is
                bias.requires_grad_(False)
        kind: type = cls
        module.__class__ = _converted_class(kind, module.__class__, transposed)
        if (slot := forward_slot(module)) in vars(module):
            setattr(module, slot, cls.forward.__get__(module))
        for name, matrix in weights.items():
            weight = QuantizedWeight(matrix.mT if transposed else matrix)
            if hook := offloading_hook(module):
                hook.weights_map = ChainMap({name: weight}, hook.weights_map)
                weight = QuantizedWeight(weight.to("meta"))
            setattr(module, name, weight)

    def quantized_weights(self) -> dict[str, QuantizedWeight]:
        return {name: each for name, each in self._parameters.items() if is_whole(each, self.transposed)}

    def _needs_floats(self, weight: Tensor) -> bool:
        replaced = not is_whole(weight, self.transposed)  # as by tying, pruning or a parametrization
        return replaced or weight.dtype == torch.float64 or (weight.requires_grad and torch.is_grad_enabled())

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "_hf_hook" and (hook := offloading_hook(self)):
            hook.weights_map = StateAsWeights(hook.weights_map, self._weight_in_state)

    def __reduce_ex__(self, protocol: Any) -> Any:
        kind = type(self).__bases__[0] if self._float_class else type(self)
        return _blank, (kind, self._float_class or kind, self.transposed), self.__getstate__()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> QuantizedModule:
        weights = {name: each for name, each in self._parameters.items() if isinstance(each, QuantizedWeight)}
        self._parameters.update(dict.fromkeys(weights))
        try:
            super()._apply(fn, recurse)
            weights = {name: weight.applied(fn) for name, weight in weights.items()}
        finally:
            self._parameters.update(weights)
        return self

    def _save_to_state_dict(self, state: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(state, prefix, keep_vars)
        for name, weight in {} if keep_vars else self.quantized_weights().items():
            keys = state_keys(prefix + name)
            state.update({keys[part]: tensor for part, tensor in codes_of(weight).named().items()})

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        weights, errors = {}, rest[-1]
        for name in self._weight_names:
            parts = {key: state.pop(prefix + key) for key in state_keys(name).values() if prefix + key in state}
            if parts.keys() == {name} and parts[name].is_floating_point():
                weights[name] = parts[name]
            elif parts and (weight := self._weight_in_state(parts, name)) is not None:
                weights[name] = weight
            elif parts:
                errors.append(f"{prefix}{name} and its {name}_scale are not the codes and scales of {self}")
                return
        for name, weight in weights.items():
            present = getattr(self, name)
            if isinstance(weight, QuantizedWeight) and not weight._has_layout_of(present):
                blank = weight.applied(functools.partial(torch.empty_like, device=present.device))
                setattr(self, name, QuantizedWeight(blank, present.requires_grad))  # the codes keep their blocks
            state[prefix + name] = weight
        super()._load_from_state_dict(state, prefix, *rest)

    def _weight_in_state(self, state: Mapping[str, Tensor], name: str) -> Any:
        """None unless the state has the right parts for that parameter."""
        present, codes = getattr(self, name), codes_in_state(state, name)
        shape = present.mT.shape if self.transposed else present.shape
        if codes is not None and codes.codes.dtype == torch.int8 and len(shape) == 2:
            codes = _in_blocks(codes, shape[-1])
        if codes is None or not codes.fits(shape):
            return None
        only_from_checkpoints = codes.codes.dtype == torch.uint8 or len(codes.named()) > 2
        frozen = only_from_checkpoints or getattr(present, "frozen", False)
        weight = QuantizedWeight.from_codes(codes, shape[-1], frozen, present.dtype)
        return weight.mT if self.transposed else weight


def _in_blocks(codes: Codes, width: int) -> Codes:
    """kerndial 1.0 saved a layer's codes as [out, in]."""
    blocks = codes.scale.shape[1] if codes.scale.dim() == 2 else 1
    if codes.codes.shape[1:] == (width,) and blocks and width % blocks == 0:
        codes = codes._replace(codes=codes.codes.unflatten(1, (blocks, width // blocks)))
    return codes._replace(scale=codes.scale.float()) if codes.scale.is_floating_point() else codes


def output_dtype(input: Tensor, weight: Tensor) -> torch.dtype:
    kind = weight.device.type
    return torch.get_autocast_dtype(kind) if kind != "meta" and torch.is_autocast_enabled(kind) else input.dtype


@functools.cache
def _converted_class(kind: type, float_class: type, transposed: bool) -> type:
    """A converted module is still an instance of its class, for the libraries that look for one."""
    if issubclass(float_class, kind):
        return float_class
    return type(kind.__name__, (kind, float_class), {"_float_class": float_class, "transposed": transposed})


def _blank(kind: type, float_class: type, transposed: bool) -> Any:
    return object.__new__(_converted_class(kind, float_class, transposed))
