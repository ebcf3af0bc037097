"""Reads one layer of a GPTQ, AWQ or MXFP4 checkpoint. Codes, scales and zero points stay exactly as they are.

GPTQ's layout is that of AutoGPTQ and GPTQModel, and AWQ's that of AutoAWQ's GEMM kernels.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from .._abi import Error
from ._codes import BLOCK, Codes, codes_in_state, from_groups, packed_nibbles, unsupported

_WORD_NIBBLES = 8


class Tensors(dict[str, Tensor]):
    """Those of one layer, by the ends of their keys."""

    def take(self, name: str, dtype: torch.dtype | None, *shapes: Sequence[int]) -> Tensor:
        """Without a `dtype` it must be floating, and finite."""
        if name not in self:
            raise Error(f"it has no {name}")
        tensor = self.pop(name)
        if (tensor.dtype != dtype if dtype else not tensor.is_floating_point()) or tensor.shape not in map(
            tuple, shapes
        ):
            expected = f"{dtype or 'floating'} {list(shapes[0])}"
            raise Error(f"its {name} is {tensor.dtype} {list(tensor.shape)}, but must be {expected}")
        if not dtype and not tensor.isfinite().all():
            raise Error(f"its {name} is not finite")
        return tensor

    def require_all_taken(self) -> None:
        if self:
            raise unsupported(f"it also holds {', '.join(sorted(self))}, which kerndial does not know")


class Scheme:
    """How a checkpoint stores its quantized layers. The constructor refuses what kerndial lacks."""

    marker: ClassVar[str]
    """Each quantized matrix has one key that ends so. The rest of that key is its stem."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        pass

    def stems(self, keys: Collection[str]) -> list[str]:
        return [key.removesuffix(self.marker) for key in keys if key.endswith(self.marker)]

    def names(self, stem: str) -> tuple[str, str]:
        """The key that the matrix would have in float, and how the keys of its tensors start."""
        return f"{stem}.weight", f"{stem}."

    def check(self, stem: str) -> None:
        """Refuses a layer before anything is loaded."""

    def read(self, stem: str, tensors: Tensors, shape: Sequence[int]) -> Codes:
        raise NotImplementedError


def group_count(width: int, size: int) -> int:
    return -(-width // size)


def groups_in_order(width: int, size: int, like: Tensor) -> Tensor:
    return torch.arange(width, device=like.device) // size


def _nibbles(words: Tensor) -> Tensor:
    """Those of the last axis, from the lowest of each word up."""
    pairs = words.flatten().view(torch.uint8)
    return torch.stack([pairs & 15, pairs >> 4], -1).view(*words.shape[:-1], -1)


class _FourBits(Scheme):
    marker = ".qweight"

    def __init__(self, config: Mapping[str, Any]) -> None:
        method, self.group_size = config["quant_method"], config.get("group_size", 128)
        if config.get("bits") != 4:
            raise unsupported(f"kerndial lacks {method} with bits={config.get('bits')}; it has 4")
        if not isinstance(self.group_size, int) or (self.group_size < 1 and self.group_size != -1):
            raise Error(f"group_size is {self.group_size!r}, but must be positive or -1")

    def stems(self, keys: Collection[str]) -> list[str]:
        for key in keys:
            if key.endswith(".scales") and key.removesuffix(".scales") + self.marker not in keys:
                raise unsupported(f"kerndial lacks the scaled activation {key}")
        return super().stems(keys)

    def size_of_group(self, width: int) -> int:
        return width if self.group_size == -1 else int(self.group_size)

    def scales_and_zeros(self, tensors: Tensors, rows: int, width: int) -> tuple[Tensor, Tensor]:
        """Both are [groups, rows], and the latter in the order of their nibbles."""
        groups = group_count(width, self.size_of_group(width))
        zeros = tensors.take("qzeros", torch.int32, (groups, group_count(rows, _WORD_NIBBLES)))
        return tensors.take("scales", None, (groups, rows)), _nibbles(zeros)


class Gptq(_FourBits):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        format = str(config.get("checkpoint_format") or config.get("format") or "gptq").lower()
        if format not in ("gptq", "gptq_v2") or config.get("is_marlin_format"):
            raise unsupported(f"kerndial lacks GPTQ's format '{'marlin' if format == 'gptq' else format}'")
        if config.get("rotation"):
            raise unsupported("kerndial lacks GPTQ's rotation")
        for pattern, overrides in (config.get("dynamic") or {}).items():
            if differing := [
                key for key in ("bits", "group_size") if overrides.get(key, config.get(key)) != config.get(key)
            ]:
                raise unsupported(f"kerndial lacks GPTQ's dynamic, which gives '{pattern}' another {differing[0]}")
        self.zero_offset = int(format == "gptq")  # version 1 stores each zero point less 1, modulo 16
        self.desc_act = bool(config.get("desc_act"))

    def read(self, stem: str, tensors: Tensors, shape: Sequence[int]) -> Codes:
        rows, width = shape
        words = tensors.take("qweight", torch.int32, (group_count(width, _WORD_NIBBLES), rows))
        scale, zero = self.scales_and_zeros(tensors, rows, width)
        group = in_order = groups_in_order(width, self.size_of_group(width), words)
        if self.desc_act or "g_idx" in tensors:
            group = tensors.take("g_idx", torch.int32, (width,)).long()
        zero = (zero[:, :rows] + self.zero_offset) & 15
        reorders = self.desc_act or not group.equal(in_order)
        return from_groups(_nibbles(words.T)[:, :width], scale.T, zero.T, group, reorders)


class Awq(_FourBits):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        version = str(config.get("version") or config.get("format") or "gemm").lower()
        if version != "gemm" or config.get("backend") == "llm-awq":
            raise unsupported(f"kerndial lacks AWQ's version '{'llm-awq' if version == 'gemm' else version}'")

    def read(self, stem: str, tensors: Tensors, shape: Sequence[int]) -> Codes:
        def by_row(nibbles: Tensor) -> Tensor:
            """A word has the four even rows, and then the four odd ones."""
            return nibbles.unflatten(1, (-1, 2, _WORD_NIBBLES // 2)).mT.flatten(1).T[:rows]

        rows, width = shape
        words = tensors.take("qweight", torch.int32, (width, group_count(rows, _WORD_NIBBLES)))
        scale, zero = self.scales_and_zeros(tensors, rows, width)
        group = groups_in_order(width, self.size_of_group(width), words)
        return from_groups(by_row(_nibbles(words)), scale.T, by_row(zero), group, reorders=False)


class Mxfp4(Scheme):
    """gpt-oss's experts."""

    marker = "_proj_blocks"

    def names(self, stem: str) -> tuple[str, str]:
        return f"{stem}_proj", f"{stem}_proj_"

    def read(self, stem: str, tensors: Tensors, shape: Sequence[int]) -> Codes:
        by_block = (*shape[:-1], group_count(shape[-1], BLOCK))
        blocks = tensors.take("blocks", torch.uint8, (*by_block, BLOCK // 2))
        codes = torch.empty_like(blocks)
        for source, target in zip(blocks, codes, strict=True):
            target.copy_(packed_nibbles(_nibbles(source)))
        return Codes(codes, tensors.take("scales", torch.uint8, by_block))


class Saved(Scheme):
    """What kerndial itself saved of any of the schemes."""

    marker = "_scale"

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.keys = tuple(config["frozen"])

    def stems(self, keys: Collection[str]) -> list[str]:
        return list(self.keys)

    def names(self, stem: str) -> tuple[str, str]:
        return stem, stem

    def read(self, stem: str, tensors: Tensors, shape: Sequence[int]) -> Codes:
        if (codes := codes_in_state(tensors, "")) is None:
            raise Error("it lacks its codes or its scales")
        tensors.clear()
        return codes
