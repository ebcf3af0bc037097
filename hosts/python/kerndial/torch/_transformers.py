# mypy: allow-untyped-decorators, allow-subclassing-any
"""save_pretrained and from_pretrained for converted models, and for quantized checkpoints.

Weights that kerndial quantized are saved dequantized, so they are right for any reader, and the config names their
modules. Quantizing them again gives the same codes and scales. A checkpoint's own codes are saved as they are.
"""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils import CONFIG_NAME, cached_file, logging
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._abi import Error
from ._accelerate import offloading_hook, stored
from ._codes import state_keys, unsupported
from ._convert import Weights, convert, has_scheme, install, progress_bar
from ._experts import is_experts, projections
from ._module import QuantizedModule
from ._weight import codes_of

_METHOD = "kerndial"
_HUB_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "revision",
    "subfolder",
    "token",
    "trust_remote_code",
)


@register_quantization_config(_METHOD)
@dataclass
class KerndialConfig(QuantizationConfigMixin):
    layers: dict[str, str] = field(default_factory=dict)
    """Each converted module's `per`, by its name within the base model, which is the same under any head."""
    frozen: list[str] = field(default_factory=list)
    """The keys of the weights that are saved as codes."""
    source: dict[str, Any] | None = None
    """While another library's checkpoint loads, its quantization_config."""
    quant_method: str = _METHOD


def _modules(model: Any) -> list[tuple[str, str, nn.Module]]:
    """Each module's name, its name in KerndialConfig, and itself."""
    named = model.named_modules(remove_duplicate=False)
    return [(name, name.removeprefix(f"{model.base_model_prefix}."), module) for name, module in named]


@register_quantizer(_METHOD)
class KerndialQuantizer(HfQuantizer):
    is_trainable = True
    is_compileable = True
    checkpoint: Any = None

    def is_serializable(self) -> bool:
        return True

    def get_state_dict_and_metadata(self, model: Any) -> tuple[dict[str, Tensor], dict[str, str]]:
        if others := [name for name, module in model.named_modules() if has_scheme(module)]:
            raise Error(f"{others[0]} still runs on compressed-tensors, so no one config describes this model")
        state, config = model.state_dict(), KerndialConfig()
        for path, key, module in _modules(model):
            for name in module.quantized_weights() if isinstance(module, QuantizedModule) else ():
                weight, keys = stored(module, name).detach(), state_keys(f"{path}.{name}")
                if weight.frozen:
                    state |= {keys[part]: tensor for part, tensor in codes_of(weight).named().items()}
                    config.frozen.append(keys["codes"])
                else:
                    del state[keys["scale"]]
                    state[keys["codes"]] = weight.cpu().contiguous().clone()
                    config.layers[key] = weight.per
        if config.frozen:
            model._weight_conversions = []  # which would split the experts' codes as if they were floats
        model.config.quantization_config = config
        return state, {}

    def _process_model_before_weight_loading(self, model: Any, checkpoint_files: Any = None, **others: Any) -> None:
        """Keeps Transformers from the quantized matrices. A buffer as large as each gets a device in its stead."""
        config = self.quantization_config
        if not config.source and not config.frozen:
            return
        from ._checkpoint import Checkpoint

        self.checkpoint = Checkpoint(checkpoint_files or (), config.source or config.to_dict(), model)
        if not self.checkpoint.matrices:
            raise Error("the config says that the checkpoint is quantized, but none of its layers is")
        ignored = set(model._keys_to_ignore_on_load_unexpected or ())
        for _, key, module in _modules(model):
            for name, matrix in self.checkpoint.matrices.get(module, {}).items():
                count = self.checkpoint.bytes_of(matrix) // matrix.dtype.itemsize
                delattr(module, name)
                module.register_buffer(name, torch.empty(count, dtype=matrix.dtype, device="meta"), persistent=False)
                module._is_hf_initialized = True
                ignored.add(rf"(^|\.){re.escape(key)}\.(?!.*bias$)")
        model._keys_to_ignore_on_load_unexpected = ignored

    def _load_codes(self) -> None:
        checkpoint, self.checkpoint = self.checkpoint, None
        sizes = {module: sum(map(checkpoint.bytes_of, each.values())) for module, each in checkpoint.matrices.items()}
        with progress_bar("Loading codes", sum(sizes.values()), logging.is_progress_bar_enabled()) as bar:
            for module, matrices in checkpoint.matrices.items():
                weights = {}
                for name, matrix in matrices.items():
                    device = torch.device("cpu") if offloading_hook(module) else getattr(module, name).device
                    setattr(module, name, torch.empty(0))
                    weights[name] = checkpoint.read(matrix, device)
                install(module, weights)
                bar.update(sizes[module])

    def postprocess_model(self, model: Any, **_: Any) -> Any:
        if self.checkpoint:
            with torch.inference_mode(False):
                self._load_codes()
        layers = self.quantization_config.layers
        convert(model, {name: layers[key] for name, key, _ in _modules(model) if key in layers})
        adopt(model)
        return model


def adopt(model: nn.Module) -> None:
    """Makes it savable, and leaves no mark of a quantized model: with one, some refuse a cast or compute otherwise."""
    for module in model.modules():
        if not hasattr(type(module), "base_model_prefix"):
            continue
        method = getattr(module, "quantization_method", _METHOD)
        if method in (_METHOD, "compressed-tensors"):
            module.hf_quantizer, module.is_quantized = KerndialQuantizer(KerndialConfig()), False
            module.quantization_method = _METHOD
        if hasattr(module, "ct_decompress_hook") and not any(map(has_scheme, module.modules())):
            module.ct_decompress_hook.remove()
            del module.ct_decompress_hook


def experts_of_checkpoint(model: nn.Module) -> Callable[[nn.Module], Weights | None]:
    """Transformers dequantizes the experts of a compressed-tensors checkpoint. Their codes are still in its files."""

    @functools.cache
    def checkpoint_of(owner: Any) -> Any:
        from ._checkpoint import Checkpoint

        try:
            revision = getattr(owner.config, "_commit_hash", None)
            folder = Path(cached_file(owner.name_or_path, CONFIG_NAME, revision=revision, local_files_only=True)).parent
        except OSError:
            raise unsupported("Transformers dequantized it, and its checkpoint's files are gone") from None
        config = owner.config.quantization_config.to_dict()
        return Checkpoint(map(str, sorted(folder.glob("*.safetensors"))), config, owner, within=".experts.")

    def weights_of(module: nn.Module) -> Weights | None:
        if not is_experts(module) or module not in owners or module not in checkpoint_of(owners[module]).matrices:
            return None
        checkpoint, weights = checkpoint_of(owners[module]), {}
        for name in projections(module):
            if (matrix := checkpoint.matrices[module].get(name)) is None:
                raise unsupported(f"its checkpoint has its {name} in float, but not the rest")
            held = stored(module, name).detach()
            weights[name] = checkpoint.read(matrix, held.device)
            _require_same(codes_of(weights[name]), held, name)
        return weights

    def is_compressed(owner: nn.Module) -> bool:
        config = getattr(getattr(owner, "config", None), "quantization_config", None)
        return hasattr(owner, "hf_quantizer") and getattr(config, "quant_method", None) == "compressed-tensors"

    owners = {module: owner for owner in filter(is_compressed, model.modules()) for module in owner.modules()}
    return weights_of


def _require_same(codes: Any, held: Tensor, name: str) -> None:
    for expert, matrix in enumerate(held):
        expected = codes.map(lambda part, expert=expert: part[expert]).dequantized(matrix.shape[-1], torch.float32)
        if not torch.allclose(matrix.float(), expected, rtol=2**-6, atol=2**-24):
            raise unsupported(f"its {name} differs from the checkpoint's; kerndial.torch.from_pretrained loads that")


def from_pretrained(name_or_path: Any, model_class: Any, options: dict[str, Any]) -> Any:
    from transformers import AutoConfig, AutoModelForCausalLM

    hub_options = {name: options[name] for name in _HUB_OPTIONS if name in options}
    config = AutoConfig.from_pretrained(name_or_path, **hub_options)
    holder = config if getattr(config, "quantization_config", None) else config.get_text_config(decoder=True)
    if not (source := getattr(holder, "quantization_config", None)):
        raise Error(f"{name_or_path} is not quantized; load it with Transformers, and call convert_to_w8a8")
    if source.get("quant_method") != _METHOD:
        del holder.quantization_config
        config.quantization_config = KerndialConfig(source=source).to_dict()
    return (model_class or AutoModelForCausalLM).from_pretrained(name_or_path, config=config, **options)
