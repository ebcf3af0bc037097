"""The tensors of a quantized matrix, or of one for each expert."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._abi import UNSUPPORTED, Error
from ._ops import FUNCTIONS

BLOCK = 32
U4_BLOCKS = (128, 32)


def unsupported(reason: str) -> Error:
    return Error(reason, UNSUPPORTED)


def padded(rows: Tensor, width: int) -> Tensor:
    """Zeros fill a short last block. They change neither its scale nor a dot product."""
    return rows if rows.shape[-1] == width else torch.nn.functional.pad(rows, (0, width - rows.shape[-1]))


class Codes(NamedTuple):
    """State dicts hold these, so their meaning is fixed. For a matrix [..., N, K], `codes` is [..., N, blocks, bytes]:

    - int8 with a float32 scale, in one block or in blocks of 32. One matrix may have just one scale;
    - int8 with a float16 scale, which is q8_0;
    - uint8, whose every 16 bytes have 32 weights, first in their low nibbles and then in their high ones. With a
      float32 scale and a zero point they are u4_32 or u4_128, and with a uint8 scale mxfp4.
    """

    codes: Tensor
    scale: Tensor
    """[..., N, blocks]"""
    zero: Tensor | None = None
    """uint8 [..., N, blocks]"""
    order: Tensor | None = None
    """int64 [..., K]: the column of the matrix that each column of the codes stands for."""
    input_scale: Tensor | None = None
    """float32 [..., 1], if the input's scale is static."""
    input_zero: Tensor | None = None
    """int32 [1], likewise."""
    sums: Tensor | None = None
    """int32 [N], of each row of the codes, if the input has a zero point."""

    @property
    def format(self) -> str | None:
        """The plugin's block format, if it is one."""
        if self.zero is not None:
            return f"u4_{2 * self.codes.shape[-1]}"
        return {torch.float16: "q8_0", torch.uint8: "mxfp4"}.get(self.scale.dtype)

    @property
    def per(self) -> str:
        """What shares a scale in the input."""
        if self.scale.dim() == 0:
            return "tensor"
        return "32" if self.format or self.codes.shape[-1] == BLOCK else "row"

    @property
    def length(self) -> int:
        """K, with the padding of its last block."""
        return int(self.codes.shape[-2] * self.codes.shape[-1] * (2 if self.codes.dtype == torch.uint8 else 1))

    def named(self) -> dict[str, Tensor]:
        return {name: part for name, part in zip(self._fields, self, strict=True) if part is not None}

    def map(self, function: Callable[[Tensor], Tensor]) -> Codes:
        return Codes(**{name: function(part) for name, part in self.named().items()})

    def planes(self) -> tuple[Tensor, Tensor | None, Tensor]:
        """As the products take them."""
        if not self.format:
            return self.codes.flatten(-2), None, self.scale
        return self.codes.flatten(-2).view(torch.uint8), self.zero, self.scale.view(torch.uint8)

    def dequantized(self, width: int, dtype: torch.dtype) -> Tensor:
        if self.codes.dtype == torch.int8:
            matrix = (self.codes * self.scale[..., None].float()).flatten(-2)
        else:
            rows = torch.arange(self.codes.shape[-3], device=self.codes.device)
            matrix = FUNCTIONS["gather_quant"](*self.planes(), rows, format=self.format)
        matrix = matrix[..., :width].to(dtype)
        if self.order is not None:
            matrix = torch.empty_like(matrix).scatter(-1, self.order[..., None, :].expand_as(matrix), matrix)
        return matrix.contiguous()

    def fits(self, shape: Sequence[int]) -> bool:
        """Whether they are the parts of a matrix of this shape."""
        if self.codes.shape[:-2] != tuple(shape[:-1]) or self.codes.dtype not in (torch.int8, torch.uint8):
            return False
        allowed = (_parts_of_nibbles if self.codes.dtype == torch.uint8 else _parts_of_int8)(self, shape)
        return all((name, *layout) in allowed for name, layout in layout_of(self).items() if name != "codes")


Part = tuple[str, torch.dtype, tuple[int, ...]]
"""A name, with a type and a shape that it may have."""


def _parts_of_nibbles(codes: Codes, shape: Sequence[int]) -> list[Part]:
    *experts, _, width = shape
    by_block, length = tuple(codes.codes.shape[:-1]), 2 * codes.codes.shape[-1]
    if codes.length != width or length not in U4_BLOCKS:
        return []
    if codes.zero is None:
        return [("scale", torch.uint8, by_block)] if length == BLOCK else []
    return [
        ("scale", torch.float32, by_block),
        ("zero", torch.uint8, by_block),
        ("order", torch.int64, (*experts, width)),
    ]


def _parts_of_int8(codes: Codes, shape: Sequence[int]) -> list[Part]:
    *experts, rows, width = shape
    by_block, blocks = tuple(codes.codes.shape[:-1]), codes.codes.shape[-2:]
    parts: list[Part] = []
    if blocks == (-(-width // BLOCK), BLOCK):
        parts += [("scale", torch.float16 if experts else torch.float32, by_block)]
    if blocks == (1, width):
        parts += [("scale", torch.float32, by_block), ("input_scale", torch.float32, (*experts, 1))]
    if blocks == (1, width) and not experts:
        parts += [("scale", torch.float32, ()), ("input_zero", torch.int32, (1,)), ("sums", torch.int32, (rows,))]
    return parts


def state_keys(parameter: str) -> dict[str, str]:
    """Each part's key. With their extra axis the codes fit no floating layer, which would take them for its weights."""
    return {part: parameter if part == "codes" else f"{parameter}_{part}" for part in Codes._fields}


def codes_in_state(state: Mapping[str, Tensor], parameter: str) -> Codes | None:
    parts = {part: state[key] for part, key in state_keys(parameter).items() if key in state}
    return Codes(**parts) if {"codes", "scale"} <= parts.keys() else None


def quantized(matrix: Tensor, per: str) -> Codes:
    """Of a matrix, or of one for each expert. Those are taken in turn, which needs little memory."""
    if matrix.dim() == 3:
        return stacked(len(matrix), lambda expert: _quantized_expert(matrix[expert], per))
    rows, width = matrix.shape
    blocks, length = (-(-width // BLOCK), BLOCK) if per == "32" else (1, width)
    codes, scale = FUNCTIONS["quantize"](padded(matrix.detach(), blocks * length), per=per)
    return Codes(codes.view(rows, blocks, length), scale)


def _quantized_expert(matrix: Tensor, per: str) -> Codes:
    """The grouped products take a scale per row, or q8_0."""
    first = quantized(matrix, "row" if per == "tensor" else per)
    if per != "32":
        return first
    scale = first.scale.half()
    clips = scale.float() * 127.5 <= first.scale * 127  # only a subnormal is rounded down so far
    scale = torch.where(clips, (scale.view(torch.int16) + 1).view(torch.float16), scale)
    blocks = padded(matrix.detach(), first.length).reshape(first.codes.shape)
    return Codes((blocks / scale[..., None].float()).round().to(torch.int8), scale)


def stacked(count: int, codes_of_expert: Callable[[int], Codes]) -> Codes:
    first = codes_of_expert(0)
    stack = first.map(lambda part: part.new_empty((count, *part.shape)))
    for expert in range(count):
        codes = codes_of_expert(expert) if expert else first
        if layout_of(codes) != layout_of(first):
            raise unsupported("its experts are quantized in different ways")
        for name, part in codes.named().items():
            getattr(stack, name)[expert] = part
    return stack


def layout_of(codes: Codes) -> dict[str, tuple[torch.dtype, torch.Size]]:
    return {name: (part.dtype, part.shape) for name, part in codes.named().items()}


def packed_nibbles(values: Tensor) -> Tensor:
    """From uint8 [..., K], with a value in each byte."""
    low, high = values.unflatten(-1, (-1, 2, BLOCK // 2)).unbind(-2)
    return (low | high << 4).flatten(-2)


def from_groups(values: Tensor, scale: Tensor, zero: Tensor, group: Tensor, reorders: bool) -> Codes:
    """Of the matrix (values - zero[:, group]) * scale[:, group], where `values` [N, K] and `zero` are 0 to 15.

    With `reorders` the groups' columns may lie anywhere. They are brought together, and the input's follow them.
    """
    group = group.long()
    if not bool(((group >= 0) & (group < scale.shape[1])).all()):
        raise Error(f"its g_idx names groups beyond the {scale.shape[1]} that have scales")
    order = None
    if reorders:
        group, order = group.sort(stable=True)
        values = values[:, order]
    for length in U4_BLOCKS:
        if len(group) % length == 0 and group[::length].repeat_interleave(length).equal(group):
            codes = packed_nibbles(values.to(torch.uint8)).reshape(len(values), -1, length // 2)
            scale, zero = (part.index_select(1, group[::length]) for part in (scale.float(), zero.to(torch.uint8)))
            return Codes(codes, scale, zero, order)
    raise unsupported(
        f"its groups of {int(group.bincount().max())} weights in rows of {len(group)} are no multiples of 32"
    )


def owned(part: Tensor) -> Tensor:
    """A dense copy, which unlike a mapped file is aligned and stays as it is."""
    return part.clone(memory_format=torch.contiguous_format)
