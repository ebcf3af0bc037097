# mypy: allow-untyped-decorators, allow-subclassing-any
"""save_pretrained and from_pretrained for converted models.

A checkpoint holds the dequantized weights, so it is right for any reader, and its config names the converted layers.
Quantizing those weights again gives the same codes and scales.
"""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from ._accelerate import stored_weight
from ._convert import convert
from ._linear import W8A8Linear

_METHOD = "kerndial"


@register_quantization_config(_METHOD)
@dataclass
class W8A8Config(QuantizationConfigMixin):
    layers: dict[str, str] = field(default_factory=dict)
    """Each converted layer's `per`, by its name within the base model, which is the same under any head."""
    quant_method: str = _METHOD


def _modules(model: Any) -> list[tuple[str, str, nn.Module]]:
    """Each module's name, its name in W8A8Config, and itself."""
    named = model.named_modules(remove_duplicate=False)
    return [(name, name.removeprefix(f"{model.base_model_prefix}."), module) for name, module in named]


@register_quantizer(_METHOD)
class W8A8Quantizer(HfQuantizer):
    is_trainable = True
    is_compileable = True

    def is_serializable(self) -> bool:
        return True

    def get_state_dict_and_metadata(self, model: Any) -> tuple[dict[str, Tensor], dict[str, str]]:
        state, config = model.state_dict(), W8A8Config()
        for name, key, module in _modules(model):
            if isinstance(module, W8A8Linear) and state.pop(f"{name}.weight_scale", None) is not None:
                state[f"{name}.weight"] = stored_weight(module).detach().cpu().contiguous().clone()
                config.layers[key] = str(module.per)
        model.config.quantization_config = config
        return state, {}

    def postprocess_model(self, model: Any, **_: Any) -> Any:
        """Leaves no mark of a quantized model: with one, some refuse a cast and others compute differently."""
        layers = self.quantization_config.layers
        convert(model, {name: layers[key] for name, key, _ in _modules(model) if key in layers})
        model.is_quantized = False
        make_savable(model)
        return model


def make_savable(model: nn.Module) -> None:
    for module in model.modules():
        if hasattr(type(module), "base_model_prefix") and getattr(module, "hf_quantizer", None) is None:
            module.hf_quantizer = W8A8Quantizer(W8A8Config())
