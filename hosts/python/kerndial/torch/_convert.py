"""Turns the linear layers of a model into W8A8."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

import torch
from torch import nn

from .._abi import INVALID_ARGUMENT, UNSUPPORTED, Error
from ._accelerate import forward_slot, offloading_hook, stored_weight
from ._linear import W8A8Linear, converted_class, linear_w8a8
from ._weight import Int8Weight


@dataclass(frozen=True)
class Conversion:
    """The names of the layers that were converted, and of the modules whose weights stay in float, with the reason."""

    converted: list[str]
    skipped: dict[str, str]


def _is_conv1d(module: nn.Module) -> bool:
    """GPT-2's linear layer, whose weight is [in, out]."""
    return type(module).__name__ == "Conv1D" and type(module).__module__.startswith("transformers.")


def _is_linear(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear) or _is_conv1d(module)


def _matrices(module: nn.Module) -> list[str]:
    """The names of a module's own weights that could belong to a product, as those of experts do."""
    if isinstance(module, nn.Embedding | nn.EmbeddingBag):
        return []
    return [
        name
        for name, parameter in module.named_parameters(recurse=False)
        if not isinstance(parameter, Int8Weight | nn.UninitializedParameter) and sum(n > 1 for n in parameter.shape) > 1
    ]


def _reason_to_skip(module: nn.Module, holders: Mapping[int, Mapping[nn.Module, str]]) -> str | None:
    if not _is_linear(module):
        return f"it is a {type(module).__name__}, not a linear layer, and holds {', '.join(_matrices(module))}"
    if isinstance(module, W8A8Linear) or (type(module) is not nn.Linear and not _is_conv1d(module)):
        return f"it is a {type(module).__name__}, which may do more than nn.Linear"
    if getattr(getattr(module, forward_slot(module)), "__func__", None) is not type(module).forward:
        return "its forward has been replaced"
    if type(module._parameters.get("weight")) is not nn.Parameter:
        return "its weight is computed by a hook, or is no plain parameter"
    if others := [name for holder, name in holders[id(module.weight)].items() if holder is not module]:
        return f"its weight is tied to {others[0] or 'the model'}"
    return None


def _quantized(layer: nn.Module, per: str) -> Int8Weight | str:
    """The layer's new weight, or the reason why it can have none."""
    weight = stored_weight(layer)
    try:
        made = Int8Weight.from_float(weight.T if _is_conv1d(layer) else weight, per)
        linear_w8a8(weight.new_empty(0, made.width), made.codes, made.scale, None, made.dtype)
    except Error as error:
        if error.status not in (INVALID_ARGUMENT, UNSUPPORTED):
            raise
        return f"kerndial refuses it: {error}"
    if not made.is_meta and not made.scale.isfinite().all():
        return "its weight is not finite"
    return Int8Weight(made.T if _is_conv1d(layer) else made)


def _install(layer: nn.Module, weight: Int8Weight) -> None:
    """The layer stays the same object, so it keeps its hooks, its attributes and whatever refers to it."""
    if layer.bias is not None and layer.bias.is_inference():
        layer.bias = nn.Parameter(layer.bias.detach().clone(), requires_grad=False)
    elif layer.bias is not None and layer.weight.requires_grad:  # a bias that alone was being trained still is
        layer.bias.requires_grad_(False)
    layer.out_features, layer.in_features = weight.codes.shape[0], weight.width
    layer.__class__ = converted_class(layer.__class__, _is_conv1d(layer))
    if (slot := forward_slot(layer)) in vars(layer):
        setattr(layer, slot, W8A8Linear.forward.__get__(layer))
    if hook := offloading_hook(layer):
        hook.weights_map = ChainMap({"weight": weight}, hook.weights_map)
        weight = Int8Weight(weight.to("meta"))
    layer.weight = weight


def _avoid_fused_encoders(model: nn.Module) -> None:
    """PyTorch's fused encoder would compute with the dequantized weights instead of calling the layers."""
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0
        elif isinstance(module, nn.TransformerEncoder):
            module.use_nested_tensor = False


def convert(model: nn.Module, pers: Mapping[str, str], skip: Iterable[str] = ()) -> Conversion:
    """Converts the layers that `pers` names, each with its own blocks."""
    if _is_linear(model):
        raise TypeError("the model is itself a linear layer; use W8A8Linear.from_weight")
    modules = dict(model.named_modules(remove_duplicate=False))
    listed = {
        name: module
        for name, module in modules.items()
        if (_is_linear(module) or _matrices(module)) and not (isinstance(module, W8A8Linear) and module.per)
    }
    reasons: dict[nn.Module, str] = {}
    holders: dict[int, dict[nn.Module, str]] = {}
    for name, module in modules.items():
        for parameter in module.parameters(recurse=False):
            holders.setdefault(id(parameter), {})[module] = name
        for attribute in getattr(module, "adapter_layer_names", ()):  # PEFT's
            if isinstance(adapter := getattr(module, attribute, None), nn.Module):
                reasons |= dict.fromkeys(adapter.modules(), "it belongs to an adapter")
    for pattern in skip:
        if not (matches := [module for name, module in listed.items() if fnmatchcase(name, pattern)]):
            raise ValueError(f"skip has '{pattern}', which matches the name of no layer in float")
        reasons |= dict.fromkeys(matches, f"it matches '{pattern}'")

    made: dict[nn.Module, Int8Weight] = {}
    with torch.inference_mode(False):  # inference tensors can neither be loaded into nor pass gradients on
        for name, module in listed.items():
            if name in pers and module not in reasons and module not in made:
                outcome = _reason_to_skip(module, holders) or _quantized(module, pers[name])
                if isinstance(outcome, str):
                    reasons[module] = outcome
                else:
                    made[module] = outcome
        for layer, weight in made.items():
            _install(layer, weight)
    _avoid_fused_encoders(model)
    converted = [name for name, module in listed.items() if module in made]
    return Conversion(converted, {name: reasons[module] for name, module in listed.items() if module in reasons})
