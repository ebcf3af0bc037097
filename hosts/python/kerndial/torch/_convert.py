"""Turns the linear layers of a model into W8A8."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from torch import nn

from ._linear import W8A8Linear


@dataclass(frozen=True)
class Conversion:
    """The names of the layers that were converted, and of those that were not, with the reason."""

    converted: list[str]
    skipped: dict[str, str]


def _is_conv1d(module: nn.Module) -> bool:
    """GPT-2's linear layer, whose weight is [in, out]. Going by name spares importing transformers."""
    return type(module).__name__ == "Conv1D" and type(module).__module__.startswith("transformers.")


def _reason_to_skip(layer: nn.Module, holders: dict[int, dict[nn.Module, str]]) -> str | None:
    if type(layer) is not nn.Linear and not _is_conv1d(layer):
        return f"it is a {type(layer).__name__}, which may do more than nn.Linear"
    hooks = (layer._forward_hooks, layer._forward_pre_hooks, layer._backward_hooks, layer._backward_pre_hooks)
    if any(hooks) or "forward" in vars(layer):
        return "its hooks would be lost"
    if others := [name for module, name in holders.get(id(layer.weight), {}).items() if module is not layer]:
        return f"its weight is tied to {others[0] or 'the model'}"
    return None


def _converted(name: str, layer: nn.Module, per: str) -> W8A8Linear:
    weight = layer.weight.T if _is_conv1d(layer) else layer.weight
    try:
        made = W8A8Linear.from_weight(weight, layer.bias, per="row" if per == "32" and weight.shape[1] % 32 else per)
    except RuntimeError as error:
        error.args = (f"{name}: {error}",)
        raise
    made.train(layer.training)
    return made


def _avoid_fused_encoders(model: nn.Module) -> None:
    """PyTorch's fused encoder reads the weights of its linear layers instead of calling them."""
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0
        elif isinstance(module, nn.TransformerEncoder):
            module.use_nested_tensor = False


def convert_to_w8a8(model: nn.Module, *, per: str | int = 32, skip: str | Iterable[str] = ()) -> Conversion:
    """Replaces each nn.Linear and GPT-2 Conv1D of `model` by a W8A8Linear: in place, and all or, on an error, none.

    `per` is "row", "tensor" or 32; with 32, a layer whose width is no multiple of it gets "row". Left alone are
    layers that match a pattern of `skip`, such as "*.lm_head"; layers whose weight is tied to another module's;
    layers with hooks; and subclasses of nn.Linear.
    """
    modules = dict(model.named_modules(remove_duplicate=False))
    layers = {name: module for name, module in modules.items() if isinstance(module, nn.Linear) or _is_conv1d(module)}
    if "" in layers:
        raise TypeError("the model is itself a linear layer; use W8A8Linear.from_weight")

    reasons: dict[nn.Module, str | None] = {}
    for pattern in [skip] if isinstance(skip, str) else skip:
        if not (matches := [layer for name, layer in layers.items() if fnmatchcase(name, pattern)]):
            raise ValueError(f"skip has '{pattern}', which matches the name of no linear layer")
        reasons |= dict.fromkeys(matches, f"it matches '{pattern}'")
    holders: dict[int, dict[nn.Module, str]] = {}
    for name, module in modules.items():
        for parameter in module.parameters(recurse=False):
            holders.setdefault(id(parameter), {})[module] = name

    made: dict[nn.Module, W8A8Linear] = {}
    for name, layer in layers.items():
        if not reasons.setdefault(layer, _reason_to_skip(layer, holders)) and layer not in made:
            made[layer] = _converted(name, layer, str(per))

    converted = [name for name, layer in layers.items() if layer in made]
    for name in converted:
        parent, _, attribute = name.rpartition(".")
        setattr(modules[parent], attribute, made[layers[name]])
    _avoid_fused_encoders(model)
    return Conversion(converted, {name: reason for name, layer in layers.items() if (reason := reasons[layer])})
