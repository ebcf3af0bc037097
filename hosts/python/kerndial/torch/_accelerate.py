"""What converted layers must know of accelerate's hooks."""

from collections import ChainMap
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


def forward_slot(layer: nn.Module) -> str:
    """A hook wraps `forward`, and calls the layer's own under another name."""
    return "_old_forward" if hasattr(layer, "_hf_hook") else "forward"


def offloading_hook(layer: nn.Module) -> Any:
    """The hook, if any, that keeps the layer's weights in its `weights_map` between calls."""
    hook = getattr(layer, "_hf_hook", None)
    return next((each for each in getattr(hook, "hooks", [hook]) if getattr(each, "offload", False)), None)


def stored_weight(layer: nn.Module) -> Tensor:
    hook = offloading_hook(layer)
    return hook.weights_map["weight"].to(layer.weight.dtype) if hook else layer.weight


class StateAsWeights(ChainMap[str, Tensor]):
    """A `weights_map` over a converted layer's state dict, which holds the codes and the scales apart."""

    def __init__(self, state: Any, join: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__(state)
        self.join = join

    def __getitem__(self, name: str) -> Tensor:
        value = super().__getitem__(name)
        return self.join(value, self["weight_scale"]) if value.dtype == torch.int8 else value
