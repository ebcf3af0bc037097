"""Reads one layer of compressed-tensors, with that project's library, from a checkpoint or from a loaded model."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from compressed_tensors.compressors.pack_quantized.helpers import unpack_from_int32
from compressed_tensors.offload.module import remove_module_offload
from compressed_tensors.quantization import QuantizationConfig, quantize
from compressed_tensors.utils.match import match_targets
from torch import Tensor, nn

from .._abi import Error
from ._accelerate import forward_slot, stored
from ._codes import Codes, from_groups, unsupported
from ._schemes import Scheme, Tensors, group_count, groups_in_order

_FORMATS = ("dense", "int-quantized", "naive-quantized", "pack-quantized")
_SIGN_OFFSET = 8  # their 4-bit codes and zero points are signed


def _described(arguments: Any) -> str:
    if arguments is None:
        return "floating"
    words = [
        "dynamic" if arguments.dynamic else "",
        "" if arguments.symmetric else "asymmetric",
        f"{arguments.type}{arguments.num_bits} per {_strategy(arguments)}",
    ]
    return " ".join(filter(None, words))


def _strategy(arguments: Any) -> str:
    return str(getattr(arguments.strategy, "value", arguments.strategy))


def _is_int(arguments: Any, bits: int, *strategies: str) -> bool:
    if arguments is None:
        return False
    return bool(arguments.type == "int" and arguments.num_bits == bits and _strategy(arguments) in strategies)


def _check(scheme: Any) -> None:
    weights, inputs = scheme.weights, scheme.input_activations
    is_w8a8 = _is_int(weights, 8, "tensor", "channel") and weights.symmetric and _is_int(inputs, 8, "tensor", "token")
    is_w4a16 = _is_int(weights, 4, "tensor", "channel", "group") and inputs is None
    if not (is_w8a8 or is_w4a16) or weights.dynamic:
        raise unsupported(f"kerndial lacks its scheme: {_described(weights)} weights, and {_described(inputs)} inputs")
    if scheme.output_activations is not None:
        raise unsupported(f"kerndial lacks its scheme: {_described(scheme.output_activations)} outputs")


def _scale_and_zero(arguments: Any, tensors: Tensors, rows: int, groups: int) -> tuple[Tensor, Tensor]:
    """Both [rows, groups]."""
    shapes = [(1,), ()] if _strategy(arguments) == "tensor" else [(rows, groups)]
    scale = tensors.take("weight_scale", None, *shapes).float().expand(rows, groups)
    if arguments.symmetric:
        tensors.pop("weight_zero_point", None)
        return scale, torch.zeros_like(scale, dtype=torch.int8)
    if "weight_zero_point" in tensors and tensors["weight_zero_point"].dtype == torch.int32:
        words = tensors.take("weight_zero_point", torch.int32, (group_count(rows * arguments.num_bits, 32), groups))
        return scale, unpack_from_int32(words, arguments.num_bits, torch.Size((rows, groups)), packed_dim=0)
    return scale, tensors.take("weight_zero_point", torch.int8, *shapes).expand(rows, groups)


def _signed_codes(arguments: Any, tensors: Tensors, shape: Sequence[int], scale: Tensor, zero: Tensor) -> Tensor:
    rows, width = shape
    if "weight_packed" in tensors:
        words = tensors.take("weight_packed", torch.int32, (rows, group_count(width * arguments.num_bits, 32)))
        return unpack_from_int32(words, arguments.num_bits, torch.Size(shape))
    if "weight" in tensors and tensors["weight"].dtype == torch.int8:
        return tensors.take("weight", torch.int8, shape)
    # Never compressed, or decompressed by a first forward pass. In float32 the division finds the same codes again.
    return quantize(tensors.take("weight", None, shape).float(), scale, zero, arguments, dtype=torch.int8)


def _with_inputs(codes: Codes, arguments: Any, tensors: Tensors) -> Codes:
    if not arguments.dynamic:
        scale = tensors.take("input_scale", None, (1,), ()).float().reshape(1)
        if scale <= 0:
            raise Error("its input_scale is not positive")
        codes = codes._replace(input_scale=scale)
    if arguments.symmetric:
        tensors.pop("input_zero_point", None)
        return codes
    if not arguments.dynamic:
        codes = codes._replace(input_zero=tensors.take("input_zero_point", torch.int8, (1,), ()).int().reshape(1))
    return codes._replace(sums=codes.codes.sum((1, 2), dtype=torch.int32))


def _read(scheme: Any, tensors: Tensors, shape: Sequence[int]) -> Codes:
    weights, (rows, width) = scheme.weights, shape
    size = weights.group_size if _strategy(weights) == "group" else width
    tensors.pop("weight_shape", None)
    scale, zero = _scale_and_zero(weights, tensors, rows, group_count(width, size))
    reorders = "weight_g_idx" in tensors
    if reorders and "weight" in tensors and tensors["weight"].is_floating_point():
        raise unsupported("it has an activation order, but is not compressed")
    values = _signed_codes(weights, tensors, shape, scale, zero)
    if weights.num_bits == 8:
        return _with_inputs(Codes(values[:, None], scale), scheme.input_activations, tensors)
    if any(bool(((each < -_SIGN_OFFSET) | (each >= _SIGN_OFFSET)).any()) for each in (values, zero)):
        raise Error("its codes or zero points do not fit 4 bits")
    group = tensors.take("weight_g_idx", torch.int32, (width,)) if reorders else groups_in_order(width, size, values)
    return from_groups(values + _SIGN_OFFSET, scale, zero + _SIGN_OFFSET, group, reorders)


class CompressedTensors(Scheme):
    marker = ".weight_scale"

    def __init__(self, config: Mapping[str, Any]) -> None:
        for key in ("kv_cache_scheme", "transform_config", "moe_sparsity_config"):
            if config.get(key):
                raise unsupported(f"kerndial lacks compressed-tensors' {key}")
        groups = copy.deepcopy(config.get("config_groups") or {})
        for group in groups.values():
            if isinstance(group, dict) and group.get("weights"):
                group["weights"].pop("actorder", None)  # the library no longer takes "group"; weight_g_idx says it all
        schemes = QuantizationConfig.model_validate({"config_groups": groups}).config_groups.values()
        self.scheme_of_target = {target: scheme for scheme in schemes for target in scheme.targets}
        formats = [config.get("format"), (config.get("sparsity_config") or {}).get("format")]
        for format in (*formats, *(getattr(scheme.format, "value", scheme.format) for scheme in schemes)):
            if format not in (None, "mixed-precision", *_FORMATS):
                raise unsupported(f"kerndial lacks compressed-tensors' format '{format}'")
        self.any_linear = nn.Linear(1, 1, device="meta")

    def scheme_of(self, stem: str) -> Any:
        if not (targets := match_targets(stem, self.any_linear, self.scheme_of_target)):
            raise Error("it has a weight_scale, but is the target of no config group")
        return self.scheme_of_target[targets[0]]

    def check(self, stem: str) -> None:
        _check(self.scheme_of(stem))

    def read(self, stem: str, tensors: Tensors, shape: Sequence[int]) -> Codes:
        return _read(self.scheme_of(stem), tensors, shape)


def _tensor_names(layer: nn.Module) -> list[str]:
    own = [*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)]
    return [name for name, _ in own if name != "bias"]


def read_layer(layer: nn.Linear) -> Codes:
    """One that has a `quantization_scheme`."""
    _check(layer.quantization_scheme)
    tensors = Tensors({name: stored(layer, name).detach() for name in _tensor_names(layer)})
    codes = _read(layer.quantization_scheme, tensors, (layer.out_features, layer.in_features))
    tensors.require_all_taken()
    return codes


def release_layer(layer: nn.Linear, placeholder: Tensor) -> None:
    """Makes it a plain layer again, for its weight to be replaced."""
    for name in (*_tensor_names(layer), "quantization_scheme", "quantization_status"):
        delattr(layer, name)
    if forward_slot(layer) == "forward":
        vars(layer).pop("forward", None)
    layer.weight = nn.Parameter(placeholder, requires_grad=layer.bias is not None and layer.bias.requires_grad)


def remove_idle_offloading(model: nn.Module) -> None:
    """A first forward pass wraps every module for offloading, even where it stays on its device."""
    for module in model.modules():
        cache = module._parameters
        if hasattr(cache, "onload_device") and str(cache.onload_device) == str(cache.offload_device):
            remove_module_offload(module)
