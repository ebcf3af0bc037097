"""kerndial's ops on NumPy arrays and DLPack tensors, without copies. kerndial.torch adds PyTorch custom ops."""

from . import _abi, _ops
from ._abi import CallOptions, Error
from ._context import Choice, Context, Device, default_context, devices
from ._ops import *  # noqa: F403
from ._views import Int4

__version__: str = _abi.api().version.decode()

__all__ = ["CallOptions", "Choice", "Context", "Device", "Error", "Int4", "default_context", "devices"]
__all__ += _ops.__all__
