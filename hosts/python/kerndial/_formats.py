"""The block formats, as the plugin lists them."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from ctypes import byref
from dataclasses import dataclass
from types import MappingProxyType

from . import _abi


@dataclass(frozen=True)
class Format:
    name: str
    block_length: int
    """In weights."""
    block_bytes: int
    plane_bytes: tuple[int, ...]
    """A block's share of codes, extra and scales."""
    codebook_bytes: int


@functools.cache
def formats() -> Mapping[str, Format]:
    """By their names, which for those of GGUF files are ggml's in lower case."""
    found: dict[str, Format] = {}
    info = _abi.FormatInfo()
    while (status := _abi.api().format_info(len(found), byref(info))) != _abi.END:
        _abi.check(status)
        name = info.name.decode()
        found[name] = Format(name, info.block_length, info.block_bytes, tuple(info.plane_bytes), info.codebook_bytes)
    return MappingProxyType(found)


def format_named(name: object) -> Format:
    """Bytes do not show their format, so there is no default."""
    if found := formats().get(str(name).lower()):
        return found
    problem = "format is required" if name is None else f"unknown format '{name}'"
    raise _abi.Error(f"{problem}; there are {', '.join(formats())}", _abi.UNKNOWN_NAME)
