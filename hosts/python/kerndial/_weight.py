"""From a GGUF tensor's bytes to products."""

from __future__ import annotations

from typing import Any

from . import _ops, _views
from ._context import Context
from ._formats import format_named
from ._views import Array


class BlockWeight:
    """Weights [..., N, K] in a block format, repacked once. The arrays that it is given later must be on its device."""

    def __init__(
        self, blocks: Array, format: str, codebook: Array | None = None, context: Context | None = None
    ) -> None:
        self.format, self.codebook = format_named(format), codebook
        self._options: dict[str, Any] = {"format": self.format.name, "context": context}
        self.planes: tuple[Array, Array, Array] = _ops.repack(blocks, **self._options)
        *rows, length = self.planes[0].shape
        self.shape = (*rows, length // self.format.plane_bytes[0] * self.format.block_length)

    def linear(self, x: Array, out: Array | None = None, **options: Any) -> Array:
        """x @ weights.T, for floating x [..., M, K], which is quantized per 32. The options are gemm_quant's."""
        options = self._options | options
        where: dict[str, Any] = {name: options.get(name) for name in ("context", "stream", "workspace")}
        a, a_scale = _ops.quantize(x, per=32, **where)
        return _ops.gemm_quant(a, a_scale, *self.planes, self.codebook, out, **options)

    def gather(self, indices: Array, out: Array | None = None, **options: Any) -> Array:
        """Some rows, dequantized. The options are gather_quant's."""
        return _ops.gather_quant(*self.planes, indices, self.codebook, out, **self._options | options)

    def blocks(self) -> Array:
        """The file's bytes again. Store these, since another version may have other planes."""
        codes, extra, scales = self.planes
        length = self.shape[-1] // self.format.block_length * self.format.block_bytes
        blocks = _views.empty(codes, (*self.shape[:-1], length), "u8")
        return _ops.repack(blocks, codes=codes, extra=extra, scales=scales, to="blocks", **self._options)
