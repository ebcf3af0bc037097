"""kerndial as PyTorch custom ops, which work under torch.compile and graph capture, and W8A8 layers made of them."""

from ._convert import Conversion, convert_to_w8a8
from ._linear import W8A8Linear
from ._ops import elementwise, gelu, gelu_backward, gemm_i8, norm, quantize, reduce, softmax, softmax_backward

__all__ = [
    "Conversion",
    "W8A8Linear",
    "convert_to_w8a8",
    "elementwise",
    "gelu",
    "gelu_backward",
    "gemm_i8",
    "norm",
    "quantize",
    "reduce",
    "softmax",
    "softmax_backward",
]
