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


def stored(layer: nn.Module, name: str) -> Tensor:
    """A parameter's values, wherever they wait."""
    hook, parameter = offloading_hook(layer), getattr(layer, name)
    return hook.weights_map[name].to(parameter.dtype) if hook else parameter


class StateAsWeights(ChainMap[str, Tensor]):
    """A `weights_map` over a converted module's state dict, which holds the codes and the scales apart."""

    def __init__(self, state: Any, join: Callable[[Any, str], Tensor]) -> None:
        super().__init__(state)
        self.join = join

    def __getitem__(self, name: str) -> Tensor:
        value = super().__getitem__(name)
        return self.join(self.maps[0], name) if value.dtype in (torch.int8, torch.uint8) else value
