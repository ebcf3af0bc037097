"""Turns the linear layers and the experts of a model into quantized ones, a module at a time."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from .._abi import INVALID_ARGUMENT, UNSUPPORTED, Error
from ._accelerate import forward_slot, stored
from ._codes import owned, quantized
from ._experts import install_experts, is_experts, projections, reason_to_leave
from ._linear import install_linear, is_conv1d, is_linear
from ._module import QuantizedModule
from ._products import quantized_experts, quantized_linear
from ._weight import QuantizedWeight, codes_of

Weights = dict[str, QuantizedWeight]
"""A module's, by name, each [..., out, in]."""


@dataclass(frozen=True)
class Conversion:
    converted: list[str]
    """The names of the modules that this call converted."""
    skipped: dict[str, str]
    """Those whose matrices stay as they were, with the reason."""
    share: float = 0
    """Of the bytes that the model's parameters took before the call, those that now run on kerndial."""


def has_scheme(module: nn.Module) -> bool:
    """Whether compressed-tensors quantizes it."""
    return hasattr(module, "quantization_scheme")


def progress_bar(description: str, total_bytes: int, shown: bool) -> Any:
    return tqdm(desc=description, total=total_bytes, unit="B", unit_scale=True, disable=not (shown and total_bytes))


def install(module: nn.Module, weights: Weights) -> None:
    if is_experts(module):
        install_experts(module, weights)
    else:
        install_linear(module, weights["weight"])


def _bytes_of(parameters: Iterable[Tensor]) -> int:
    known = [each for each in parameters if not isinstance(each, nn.UninitializedParameter)]
    return sum(each.stored_bytes if isinstance(each, QuantizedWeight) else each.nbytes for each in known)


def _is_converted(module: nn.Module) -> bool:
    return isinstance(module, QuantizedModule) and len(module.quantized_weights()) == len(module._weight_names)


def _matrices(module: nn.Module) -> list[str]:
    """The names of a module's own weights that could belong to a product."""
    if isinstance(module, nn.Embedding | nn.EmbeddingBag):
        return []
    return [
        name
        for name, each in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
        if not isinstance(each, QuantizedWeight | nn.UninitializedParameter | nn.UninitializedBuffer)
        and (isinstance(each, nn.Parameter) or name == "qweight")
        and sum(n > 1 for n in each.shape) > 1
    ]


def _reason_to_skip(module: nn.Module, holders: Mapping[int, Mapping[nn.Module, str]]) -> str | None:
    kind = type(module).__name__
    if hasattr(module, "qweight"):
        return f"it is a {kind}; kerndial.torch.from_pretrained loads such a checkpoint"
    if not is_linear(module) and not is_experts(module):
        return f"it is a {kind}, not a linear layer, and holds {', '.join(_matrices(module))}"
    if isinstance(module, QuantizedModule) or not (
        type(module) is nn.Linear or is_conv1d(module) or is_experts(module)
    ):
        return f"it is a {kind}, which may do more than nn.Linear"
    forward = getattr(getattr(module, forward_slot(module)), "__func__", None)
    if (getattr(forward, "__wrapped__", None) if has_scheme(module) else forward) is not type(module).forward:
        return "its forward has been replaced"
    if has_scheme(module):
        return None
    for name in projections(module) if is_experts(module) else ["weight"]:
        if type(weight := module._parameters.get(name)) is not nn.Parameter:
            return f"its {name} is computed by a hook, or is no plain parameter"
        if others := [path for holder, path in holders[id(weight)].items() if holder is not module]:
            return f"its {name} is tied to {others[0] or 'the model'}"
    return reason_to_leave(module) if is_experts(module) else None


def _reasons_to_skip(model: nn.Module, listed: Mapping[str, nn.Module], skip: Iterable[str]) -> dict[nn.Module, str]:
    reasons: dict[nn.Module, str] = {}
    holders: dict[int, dict[nn.Module, str]] = {}
    for name, module in model.named_modules(remove_duplicate=False):
        for parameter in module.parameters(recurse=False):
            holders.setdefault(id(parameter), {})[module] = name
        for attribute in getattr(module, "adapter_layer_names", ()):  # PEFT's
            if isinstance(adapter := getattr(module, attribute, None), nn.Module):
                reasons |= dict.fromkeys(adapter.modules(), "it belongs to an adapter")
    for pattern in skip:
        if not (matches := [module for name, module in listed.items() if fnmatchcase(name, pattern)]):
            raise ValueError(f"skip has '{pattern}', which matches the name of no layer in float")
        reasons |= dict.fromkeys(matches, f"it matches '{pattern}'")
    return {module: reason for module in listed.values() if (reason := _reason_to_skip(module, holders))} | reasons


def _from_floats(module: nn.Module, per: str) -> Weights:
    names = projections(module) if is_experts(module) else ["weight"]
    transposed = module.is_transposed if is_experts(module) else is_conv1d(module)
    matrices = {name: stored(module, name) for name in names}
    return {name: QuantizedWeight.from_float(each.mT if transposed else each, per) for name, each in matrices.items()}


def _try_on_no_tokens(weight: QuantizedWeight) -> None:
    x = weight.codes.new_empty((0, 1, weight.width), dtype=weight.dtype)
    if weight.dim() == 2:
        quantized_linear(x, None, x.dtype, *codes_of(weight))
    else:
        quantized_experts(x, x.new_empty((0, 1), dtype=torch.int32), None, None, *codes_of(weight))


def _convert_module(module: nn.Module, per: str, checkpoints_own: Callable[[nn.Module], Weights | None]) -> str | None:
    """Returns the reason if it cannot, and has then changed nothing."""
    try:
        if has_scheme(module):
            from ._compressed_tensors import read_layer, release_layer  # which needs that library

            codes, dtype = read_layer(module).map(owned), module.weight_scale.dtype
            weights = {"weight": QuantizedWeight.from_codes(codes, module.in_features, True, dtype)}
        else:
            weights = checkpoints_own(module) or _from_floats(module, per)
        for name, weight in weights.items():
            _try_on_no_tokens(weight)
            if not weight.is_meta and not weight.scale.isfinite().all():
                return f"its {name} is not finite" + (", or too large for q8_0" if weight.dim() == 3 else "")
    except Error as error:
        if error.status not in (INVALID_ARGUMENT, UNSUPPORTED):
            raise
        return str(error) if str(error).startswith("kerndial") else f"kerndial refuses it: {error}"
    if has_scheme(module):
        release_layer(module, torch.empty(0))
    install(module, weights)
    return None


def _avoid_fused_encoders(model: nn.Module) -> None:
    """PyTorch's fused encoder would compute with the dequantized weights instead of calling the layers."""
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0
        elif isinstance(module, nn.TransformerEncoder):
            module.use_nested_tensor = False


def convert(
    model: nn.Module,
    pers: Mapping[str, str],
    skip: Iterable[str] = (),
    progress: bool = False,
    checkpoints_own: Callable[[nn.Module], Weights | None] = lambda _: None,
) -> Conversion:
    """Converts the modules that `pers` names, each with its own blocks unless a checkpoint has its codes."""
    if is_linear(model):
        raise TypeError("the model is itself a linear layer; use W8A8Linear.from_weight")
    for per in set(pers.values()):
        quantized(torch.empty(0, 0, device="meta"), per)  # refuses a wrong one
    if any(map(has_scheme, model.modules())):
        from ._compressed_tensors import remove_idle_offloading  # which needs that library

        remove_idle_offloading(model)
    listed = {
        name: module
        for name, module in model.named_modules(remove_duplicate=False)
        if (is_linear(module) or _matrices(module)) and not _is_converted(module)
    }
    reasons = _reasons_to_skip(model, listed, skip)
    pending = {module: pers[name] for name, module in listed.items() if name in pers and module not in reasons}
    sizes = {module: _bytes_of(module.parameters(recurse=False)) for module in model.modules()}
    total = _bytes_of(model.parameters())

    _avoid_fused_encoders(model)
    bar = progress_bar("Converting", sum(sizes[module] for module in pending), progress)
    with bar, torch.inference_mode(False):  # inference tensors can neither be loaded into nor pass gradients on
        for module, per in pending.items():
            if reason := _convert_module(module, per, checkpoints_own):
                reasons[module] = reason
            bar.update(sizes[module])
        share = sum(size for module, size in sizes.items() if _is_converted(module)) / max(total, 1)
        bar.set_postfix_str(f"{share:.1%} of the model's bytes")
    converted = [name for name, module in listed.items() if module in pending and module not in reasons]
    return Conversion(converted, {name: reasons[module] for name, module in listed.items() if module in reasons}, share)
