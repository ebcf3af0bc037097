"""Finds the quantized matrices of a model in safetensors files, and reads them one at a time."""

from __future__ import annotations

import bisect
import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from safetensors import safe_open
from torch import nn
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

from .._abi import Error
from ._codes import Codes, owned, stacked, unsupported
from ._experts import is_experts, projections, reason_to_leave
from ._linear import is_conv1d
from ._schemes import Awq, Gptq, Mxfp4, Saved, Scheme, Tensors
from ._weight import QuantizedWeight

_BY_ROW = ("codes", "scale", "zero", "sums")


def scheme_for(config: Mapping[str, Any]) -> Scheme:
    method = config.get("quant_method")
    if method == "compressed-tensors":
        from ._compressed_tensors import CompressedTensors  # which needs that library

        return CompressedTensors(config)
    schemes = {"gptq": Gptq, "awq": Awq, "mxfp4": Mxfp4, "kerndial": Saved}
    if method not in schemes:
        raise unsupported(f"kerndial lacks the quant_method '{method}'; it has compressed-tensors, gptq, awq and mxfp4")
    return schemes[method](config)


@contextlib.contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(f"{name}: {error}", error.status) from None


@dataclass
class Matrix:
    """A parameter of the model, and the layers of the checkpoint that make it."""

    shape: Sequence[int]
    """[..., out, in]"""
    dtype: torch.dtype
    parts: int = 0
    """Of each expert, if the checkpoint has those apart: 2 for the gate and up."""
    stems: dict[tuple[int, int], str] = field(default_factory=dict)
    """By expert and part."""


def _joined(parts: Sequence[Codes]) -> Codes:
    """The gate's rows and then up's. They share their input, and so what is done to it."""
    first, last = parts[0].named(), parts[-1].named()
    if parts[0].sums is not None:
        raise unsupported("kerndial lacks experts whose inputs have a zero point")
    if first.keys() != last.keys() or any(first[name].shape != last[name].shape for name in first):
        raise unsupported("its gate and up are quantized in different ways")
    if differing := [name for name in first if name not in _BY_ROW and not first[name].equal(last[name])]:
        raise unsupported(f"its gate and up differ in their {differing[0]}")
    return Codes(
        **first | {name: torch.cat([getattr(each, name) for each in parts]) for name in first if name in _BY_ROW}
    )


class Checkpoint:
    def __init__(self, files: Iterable[str], config: Mapping[str, Any], model: nn.Module, within: str = "") -> None:
        """Takes the keys that contain `within`. Their parameters are still floating, if only on the meta device."""
        self.scheme = scheme_for(config)
        self.file_of_key: dict[str, Any] = {}
        for path in map(str, files):
            if not path.endswith(".safetensors"):
                raise unsupported(f"kerndial reads quantized weights only from safetensors, and not from {path}")
            file = safe_open(path, "pt")
            self.file_of_key |= {key: file for key in file.keys() if within in key}  # noqa: SIM118
        self.keys = sorted(self.file_of_key)
        self.matrices: dict[nn.Module, dict[str, Matrix]] = {}
        self._find_matrices(model)

    def _find_matrices(self, model: nn.Module) -> None:
        """By Transformers' own rules for the keys of floating weights."""
        rules = get_model_conversion_mapping(model)
        renamings = [rule for rule in rules if isinstance(rule, WeightRenaming)]
        converters = [rule for rule in rules if isinstance(rule, WeightConverter)]
        converter_of = {pattern: rule for rule in converters for pattern in rule.source_patterns}
        names = {name: True for name, _ in model.named_parameters(remove_duplicate=False)}
        for stem in self.scheme.stems(self.file_of_key):
            with _about(stem):
                self.scheme.check(stem)
                key = self.scheme.names(stem)[0]
                target, pattern = rename_source_key(key, renamings, converters, model.base_model_prefix, names)
                if target in names:
                    self._add(model, target, stem, pattern, converter_of.get(pattern))
                elif key in names:
                    self._add(model, key, stem, None, None)
                elif not self._is_left_out(model, target):
                    raise unsupported(f"{type(model).__name__} has no parameter {target}")

    @staticmethod
    def _is_left_out(model: nn.Module, key: str) -> bool:
        """As the head is by a base model, and a draft layer by any."""
        path = key.removeprefix(f"{model.base_model_prefix}.").split(".")
        numbers = [at for at, name in enumerate(path) if name.isdigit()]
        block = ".".join(path[: numbers[0] + 1] if numbers else path[:1])
        return not any(name.removeprefix(f"{model.base_model_prefix}.") == block for name, _ in model.named_modules())

    def _add(self, model: nn.Module, target: str, stem: str, pattern: str | None, converter: Any) -> None:
        path, _, name = target.rpartition(".")
        module = model.get_submodule(path)
        if name not in self.matrices.setdefault(module, {}):
            self.matrices[module][name] = _matrix_of(module, name)
        matrix = self.matrices[module][name]
        if getattr(module, "bias", None) is None:
            self._require_no_bias(f"{stem}.bias")
        if converter is None:
            matrix.stems[0, 0] = stem
            return
        steps = {type(step).__name__ for step in converter.operations}
        if not is_experts(module) or module.is_transposed or not steps <= {"MergeModulelist", "Concatenate"}:
            raise unsupported(f"Transformers rearranges it into {target}, in a way that kerndial lacks")
        matrix.parts = len(converter.source_patterns)
        matrix.stems[int(re.findall(r"\.(\d+)\.", stem)[-1]), converter.source_patterns.index(pattern)] = stem

    def _require_no_bias(self, key: str) -> None:
        """AutoGPTQ gave every layer one, of zeros where the model has none."""
        if key in self.file_of_key and self.file_of_key[key].get_tensor(key).any():
            raise unsupported("it has a bias, but the model's layer has none")

    def _keys_of(self, stem: str) -> dict[str, str]:
        """By their ends. Biases are Transformers' to load."""
        prefix = self.scheme.names(stem)[1]
        first, end = (bisect.bisect_left(self.keys, bound) for bound in (prefix, prefix + "\U0010ffff"))
        return {key.removeprefix(prefix): key for key in self.keys[first:end] if not key.endswith("bias")}

    def bytes_of(self, matrix: Matrix) -> int:
        keys = [key for stem in matrix.stems.values() for key in self._keys_of(stem).values()]
        slices = [self.file_of_key[key].get_slice(key) for key in keys]
        return sum(
            math.prod(each.get_shape()) * int(re.findall(r"\d+|$", each.get_dtype())[0] or 8) // 8 for each in slices
        )

    def _read(self, stem: str, shape: Sequence[int], device: torch.device) -> Codes:
        keys = self._keys_of(stem).items()
        tensors = Tensors({end: self.file_of_key[key].get_tensor(key).to(device) for end, key in keys})
        with _about(stem):
            codes = self.scheme.read(stem, tensors, shape)
            tensors.require_all_taken()
            if not codes.fits(shape):
                raise Error(f"its tensors are not those of a matrix {list(shape)}")
        return codes

    def read(self, matrix: Matrix, device: torch.device) -> QuantizedWeight:
        def expert(number: int) -> Codes:
            if missing := [part for part in range(matrix.parts) if (number, part) not in matrix.stems]:
                raise unsupported(f"part {missing[0]} of expert {number} is missing or not quantized")
            shape = matrix.shape[1] // matrix.parts, matrix.shape[2]
            return _joined([self._read(matrix.stems[number, part], shape, device) for part in range(matrix.parts)])

        if matrix.parts:
            with _about(re.sub(r"\.\d+\.\w+$", "", next(iter(matrix.stems.values())))):
                codes = stacked(matrix.shape[0], expert)
        else:
            codes = self._read(matrix.stems[0, 0], matrix.shape, device).map(owned)
        return QuantizedWeight.from_codes(codes, matrix.shape[-1], True, matrix.dtype)


def _matrix_of(module: nn.Module, name: str) -> Matrix:
    if is_experts(module) and name in projections(module) and not reason_to_leave(module):
        weight = getattr(module, name)
        return Matrix((weight.mT if module.is_transposed else weight).shape, weight.dtype)
    if is_conv1d(module):
        return Matrix(module.weight.T.shape, module.weight.dtype)
    if type(module) is nn.Linear:
        return Matrix(module.weight.shape, module.weight.dtype)
    reason = is_experts(module) and reason_to_leave(module)
    raise unsupported(reason or f"it is a {type(module).__name__}, and neither a plain linear layer nor experts")
