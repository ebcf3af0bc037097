"""kerndial's ops on NumPy arrays and DLPack tensors, without copies. kerndial.torch adds PyTorch custom ops."""

from . import _abi, _ops
from ._abi import CallOptions, Error
from ._context import Choice, Context, Device, default_context, devices
from ._formats import Format, formats
from ._ops import *  # noqa: F403
from ._views import Int4
from ._weight import BlockWeight

__version__: str = _abi.api().version.decode()

__all__ = ["BlockWeight", "CallOptions", "Choice", "Context", "Device", "Error", "Format", "Int4"]
__all__ += ["default_context", "devices", "formats"]
__all__ += _ops.__all__
