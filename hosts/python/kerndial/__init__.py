"""kerndial's ops on NumPy arrays and DLPack tensors, without copies. kerndial.torch adds PyTorch custom ops."""

from . import _abi
from ._abi import Error
from ._call import CallOptions
from ._context import Choice, Context, Device, default_context, devices
from ._layer_ops import elementwise, gather, gemm_float, norm, rope, scatter
from ._ops import gelu, gelu_backward, gemm_i8, quantize, reduce, softmax, softmax_backward
from ._views import Int4

__version__: str = _abi.api().version.decode()

__all__ = [
    "CallOptions",
    "Choice",
    "Context",
    "Device",
    "Error",
    "Int4",
    "default_context",
    "devices",
    "elementwise",
    "gather",
    "gelu",
    "gelu_backward",
    "gemm_float",
    "gemm_i8",
    "norm",
    "quantize",
    "reduce",
    "rope",
    "scatter",
    "softmax",
    "softmax_backward",
]
