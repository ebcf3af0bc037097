"""Devices, contexts, and the one path by which an op is called."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Mapping
from ctypes import addressof, byref, c_void_p, pointer
from dataclasses import dataclass
from typing import Any, TypedDict

from . import _abi, _views
from ._views import Array, View

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Device:
    id: str
    arch: str
    name: str
    memory_bytes: int
    cache_bytes: int
    workspace_bytes: int
    compute_units: int
    simulated: bool


@dataclass(frozen=True)
class Choice:
    """The kernel for a problem, and the rule that chose it (0 for none)."""

    kernel: str
    params: str
    problem: str
    workspace_bytes: int
    rule: int
    line: int


def _fields(kind: type, struct: Any) -> dict[str, Any]:
    values = {name: getattr(struct, name) for name in kind.__annotations__}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def _device(info: Any) -> Device:
    return Device(**{**_fields(Device, info), "simulated": bool(info.simulated)})


def _encode(text: PathLike | None) -> bytes | None:
    return None if text is None else os.fsencode(text)


def devices() -> list[Device]:
    """The usable devices, best first."""
    found: list[Device] = []
    info = _abi.DeviceInfo()
    while (status := _abi.api().device_info(len(found), byref(info))) != _abi.END:
        _abi.check(status)
        found.append(_device(info))
    return found


def _destroy(handle: c_void_p, workspaces: dict[tuple[int, int], c_void_p]) -> None:
    for workspace in workspaces.values():
        _abi.api().release(handle, workspace)
    _abi.api().context_destroy(handle)
    handle.value = None


class Context:
    """One device and one config. With `arch` in place of a device, it can only explain."""

    def __init__(
        self, device: str | None = None, *, config: PathLike | None = None, arch: str | None = None, threads: int = 0
    ) -> None:
        options = _abi.ContextOptions(
            device=_encode(device), arch=_encode(arch), config=_encode(config), threads=threads
        )
        self._handle = c_void_p()
        _abi.check(_abi.api().context_create(byref(options), byref(self._handle)))
        self._workspaces: dict[tuple[int, int], c_void_p] = {}
        self._finalizer = weakref.finalize(self, _destroy, self._handle, self._workspaces)
        info = _abi.DeviceInfo()
        _abi.check(_abi.api().context_device(self._handle, byref(info)))
        self.device = _device(info)

    def close(self) -> None:
        """No op of this context may still be running."""
        self._finalizer()

    def __enter__(self) -> Context:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def generation(self) -> int:
        """Moves with each reload; captured graphs keep their kernels until they are captured again."""
        return int(_abi.api().config_generation(self._handle))

    def reload(self, config: PathLike | None = None) -> None:
        _abi.check(_abi.api().config_reload(self._handle, _encode(config)))

    def trace_start(self, path: PathLike) -> None:
        _abi.check(_abi.api().trace_start(self._handle, _encode(path)))

    def trace_stop(self) -> None:
        _abi.check(_abi.api().trace_stop(self._handle))

    def explain(self, problem: str) -> Choice:
        """The choice for a problem such as "gemm_i8 m=1 n=4096 k=14336"."""
        choice = _abi.Choice()
        args = _abi.ExplainArgs(problem=problem.encode(), choice=addressof(choice))
        _abi.check(_abi.api().explain(self._handle, byref(args)))
        return Choice(**_fields(Choice, choice))

    def _workspace(self, stream: int) -> c_void_p:
        """Calls that may overlap need different ones."""
        key = (threading.get_ident(), stream)
        if key not in self._workspaces:
            memory = c_void_p()
            _abi.check(_abi.api().allocate(self._handle, self.device.workspace_bytes, byref(memory)))
            self._workspaces[key] = memory
        return self._workspaces[key]


_shared: dict[str, Context] = {}
_shared_lock = threading.Lock()


def default_context(device: str = "cpu") -> Context:
    """The context that ops use for arrays on `device` when they are given none."""
    with _shared_lock:
        if device not in _shared:
            _shared[device] = Context(device)
        return _shared[device]


class CallOptions(TypedDict, total=False):
    """What every op takes besides its own arguments."""

    context: Context
    stream: int
    """A hipStream_t or cudaStream_t. The default is PyTorch's current stream, or else the default stream."""
    kernel: str
    params: str


class Call:
    """An op call in the making, on the device of its first input."""

    def __init__(self, name: str, first: Array, options: CallOptions) -> None:
        if unknown := options.keys() - CallOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
        device = _views.device_of(name, first)
        self._context = options.get("context") or default_context(device)
        self._options = options
        self._torch_gpu = first.device if _views.is_torch(first) and first.is_cuda else None
        self._stream = options.get("stream", 0)
        if self._torch_gpu is not None and "stream" not in options:
            self._stream = sys.modules["torch"].cuda.current_stream(self._torch_gpu).cuda_stream

    def view(self, name: str, array: Array) -> View:
        view = _views.view_of(name, array, self._stream)
        if view.device != self._context.device.id:
            raise _abi.Error(
                f"{name} is on {view.device}, but the context is on {self._context.device.id or 'no device'}"
            )
        return view

    def run(self, op: str, /, inputs: Mapping[str, Array], outputs: Mapping[str, Array], **scalars: Any) -> None:
        views = {
            name: array if isinstance(array, View) else self.view(name, array)
            for name, array in {**inputs, **outputs}.items()
            if array is not None
        }
        for name in outputs.keys() & views.keys():
            if not views[name].writable:
                raise _abi.Error(f"the output {name} is read-only")
        args = _abi.ARGS[op](**{name: pointer(view.as_struct()) for name, view in views.items()}, **scalars)

        size = self._context.device.workspace_bytes
        if self._torch_gpu is None or "stream" in self._options:
            workspace = self._context._workspace(self._stream)
        else:  # PyTorch's allocator knows about streams and graph captures
            torch = sys.modules["torch"]
            held = torch.empty(size, dtype=torch.uint8, device=self._torch_gpu)
            workspace = held.data_ptr()
        call = _abi.Call(
            stream=self._stream,
            workspace=workspace,
            workspace_bytes=size,
            kernel=_encode(self._options.get("kernel")),
            params=_encode(self._options.get("params")),
        )
        _abi.check(getattr(_abi.api(), op)(self._context._handle, byref(args), byref(call)))
