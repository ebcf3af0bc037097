"""The one path by which an op is called, and what the ops' arguments share."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Mapping, Sequence
from ctypes import byref, c_float, pointer
from typing import Any, TypedDict

from . import _abi, _views
from ._context import Context, default_context
from ._views import Array, DType, View


class CallOptions(TypedDict, total=False):
    """What every op takes besides its own arguments. None stands for the default."""

    context: Context | None
    stream: Any
    """A hipStream_t or cudaStream_t as an int, or a torch.cuda.Stream. By default, PyTorch's current stream for its
    tensors, and otherwise the default stream."""
    workspace: Array | None
    """Dense bytes that the op may overwrite. A graph that PyTorch does not capture needs its own."""
    kernel: str | None
    """Bypasses the rules."""
    params: str | None
    """Those of `kernel`, as in "team=64 fill=0"."""


class Call:
    """An op call in the making, on the device of its first input."""

    def __init__(self, name: str, first: Array, options: CallOptions) -> None:
        if unknown := options.keys() - CallOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
        self._context = options.get("context") or default_context(_views.device_of(name, first))
        self._options = options
        self._like = first
        stream = options.get("stream")
        self._on_torch_stream = stream is None and _views.is_torch(first) and first.is_cuda
        if self._on_torch_stream:
            stream = sys.modules["torch"].cuda.current_stream(first.device)
        self._stream = 0 if stream is None else operator.index(getattr(stream, "cuda_stream", stream))
        self.first = self.view(name, first)

    def view(self, name: str, array: Array) -> View:
        view = array if isinstance(array, View) else _views.view_of(name, array, self._stream)
        if view.device != self._context.device.id:
            raise _abi.Error(
                f"{name} is on {view.device}, but the context is on {self._context.device.id or 'no device'}"
            )
        return view

    def output(
        self, out: Array | None, shape: Sequence[int] | None = None, dtype: str | None = None, beta: float = 0
    ) -> Array:
        """`out`, or else a new array, by default with the shape and type of the first input."""
        if out is not None:
            return out
        if beta != 0:
            raise _abi.Error("beta is not 0, so the old values must be given as out")
        return _views.empty(self._like, self.first.shape if shape is None else shape, dtype or self.first.dtype)

    def output_dtype(self, out: Array | None, dtype: DType | None, default: str) -> str:
        """What an op's `dtype` option asks for, which must not contradict `out`."""
        if dtype is None:
            return default
        wanted = _views.dtype_named(dtype)
        if out is not None and (present := self.view("out", out).dtype) != wanted:
            raise _abi.Error(f"dtype is {wanted}, but out has dtype {present}")
        return wanted

    def optional_output(self, wanted: Array | bool | None, shape: Sequence[int], dtype: str) -> Array | None:
        if wanted is None or wanted is False:
            return None
        return self.output(None if wanted is True else wanted, shape, dtype)

    def run(self, op: str, /, inputs: Mapping[str, Array], outputs: Mapping[str, Array], **scalars: Any) -> None:
        views = {name: self.view(name, array) for name, array in {**inputs, **outputs}.items() if array is not None}
        written = [name for name in outputs if name in views]
        for name in written:
            views[name].require_writable(name)
        args = _abi.ARGS[op](**{name: pointer(view.as_struct()) for name, view in views.items()}, **scalars)
        self._submit_with_workspace(op, args)
        for name in written:
            views[name].note_written()

    def _submit_with_workspace(self, op: str, args: Any) -> None:
        size = self._context.device.workspace_bytes
        with self._context._held():
            if (given := self._options.get("workspace")) is not None:
                view = self.view("workspace", given)
                view.require_writable("workspace")
                if view.dtype not in ("i8", "u8") or len(view.shape) != 1 or not view.has_dense_rows:
                    raise _abi.Error("workspace must be a dense array of bytes with one axis")
                self._submit(op, args, view.address, view.shape[0])
            elif self._on_torch_stream:  # PyTorch's allocator knows about streams and graph captures
                held = _views.empty(self._like, [size], "u8")
                self._submit(op, args, held.data_ptr(), size)
            else:
                with self._context._workspace(self._stream) as memory:
                    self._submit(op, args, memory, size)

    def _submit(self, op: str, args: Any, workspace: Any, workspace_bytes: int) -> None:
        call = _abi.Call(
            stream=self._stream,
            workspace=workspace,
            workspace_bytes=workspace_bytes,
            kernel=_abi.encode(self._options.get("kernel")),
            params=_abi.encode(self._options.get("params")),
        )
        _abi.check(getattr(_abi.api(), op)(self._context._handle, byref(args), byref(call)))


@functools.cache
def word(op: str, key: str, given: str) -> int:
    """An option's value in the ABI, whose enumerations the plugin lists in order."""
    info = _abi.KeyInfo()
    for index in itertools.count():
        _abi.check(_abi.api().key_info(op.encode(), index, byref(info)))
        if info.name.decode() == key:
            break
    words = [value.decode() for value in itertools.takewhile(bool, info.values)]
    if given not in words:
        raise _abi.Error(f"{op}: unknown {key} '{given}'; there are {', '.join(words)}", _abi.UNKNOWN_NAME)
    return words.index(given)


def factor(value: float) -> Any:
    return pointer(c_float(value))
