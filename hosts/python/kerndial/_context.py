"""Devices and contexts."""

from __future__ import annotations

import atexit
import os
import threading
import warnings
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import addressof, byref, c_void_p
from dataclasses import dataclass
from typing import Any

from . import _abi, _workers
from ._views import stream_handle

PathLike = str | os.PathLike[str]
_STREAM_PER_THREAD = 2  # in HIP and CUDA alike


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
    inherited_from: str
    """The shipped config that holds the rule, if the config in force does not name the op."""


def _fields(kind: type, struct: Any) -> dict[str, Any]:
    values = {name: getattr(struct, name) for name in kind.__annotations__}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def _device(info: Any) -> Device:
    return Device(**{**_fields(Device, info), "simulated": bool(info.simulated)})


def devices() -> list[Device]:
    """The usable devices, best first."""
    found: list[Device] = []
    info = _abi.DeviceInfo()
    while (status := _abi.api().device_info(len(found), byref(info))) != _abi.END:
        _abi.check(status)
        found.append(_device(info))
    return found


class _Log:
    """Turns the plugin's log into warnings. They wait for a call to return, since none can be raised through C."""

    def __init__(self) -> None:
        lines: deque[tuple[int, bytes]] = deque()
        self._lines = lines
        self.callback = _abi.Log(lambda _, level, message: lines.append((level, message)))

    def check(self, status: int = 0) -> None:
        """Raises the call's failure, whose logged errors would only repeat it."""
        try:
            _abi.check(status)
        finally:
            while self._lines:
                with suppress(IndexError):  # another thread took the line
                    level, message = self._lines.popleft()
                    if level == _abi.LOG_WARNING or (level == _abi.LOG_ERROR and not status):
                        warnings.warn(f"kerndial: {message.decode(errors='replace')}", RuntimeWarning, stacklevel=3)


def _destroy(handle: c_void_p, log: _Log, workspaces: list[c_void_p], gpu_process: int | None) -> None:
    if gpu_process not in (None, os.getpid()):
        return  # a GPU runtime does not work in the child of a fork
    for workspace in workspaces:
        _abi.api().release(handle, workspace)
    _abi.api().context_destroy(handle)
    log.check()


class Context:
    """One device and one config. With `arch` in place of a device, it can only explain.

    Threads may share a context. On a GPU, keep it until its ops have run and its captured graphs are gone.
    """

    def __init__(
        self, device: str | None = None, *, config: PathLike | None = None, arch: str | None = None, threads: int = 0
    ) -> None:
        self._log = _Log()
        options = _abi.ContextOptions(
            device=_abi.encode(device),
            arch=_abi.encode(arch),
            config=_abi.encode(config),
            log=self._log.callback,
            threads=_abi.int32("threads", threads),
        )
        self._handle, info = c_void_p(), _abi.DeviceInfo()
        if status := _abi.api().context_create(byref(options), byref(self._handle)):
            self._log.check(status)
        _abi.check(_abi.api().context_device(self._handle, byref(info)))
        self.device = _device(info)

        # Lists and flags stand in for a lock, which a fork could catch closed.
        self._closed = False
        self._calls: list[None] = []
        self._workspaces: list[c_void_p] = []
        self._idle_workspaces: dict[object, list[c_void_p]] = {}
        gpu_process = os.getpid() if info.runtime else None
        self._finalizer = weakref.finalize(self, _destroy, self._handle, self._log, self._workspaces, gpu_process)
        self._finalizer.atexit = False  # a daemon thread may be in an op; the plugin writes traces by itself
        if os.environ.get("KERNDIAL_TRACE") or os.environ.get("KERNDIAL_WATCH"):
            _watched.add(self)
        _workers.before_exit(self, Context._write_trace)
        self._log.check()

    def close(self) -> None:
        """Frees the context, once the calls that other threads are making have returned."""
        self._closed = True
        if not self._calls and (detached := self._finalizer.detach()):  # calling it would do nothing at exit
            _destroy(*detached[2])

    @property
    def closed(self) -> bool:
        return self._closed

    def __enter__(self) -> Context:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError("a Context cannot be copied or pickled")

    @property
    def generation(self) -> int:
        """Moves with each reload; captured graphs keep their kernels until they are captured again."""
        with self._held() as handle:
            return int(_abi.api().config_generation(handle))

    def reload(self, config: PathLike | None = None) -> None:
        """Swaps the rules for those of `config`, or reads their file again. A bad file leaves the old ones."""
        self._call("config_reload", _abi.encode(config))

    def trace_start(self, path: PathLike) -> None:
        self._call("trace_start", _abi.encode(path))

    def trace_stop(self) -> None:
        self._call("trace_stop")

    def synchronize(self, stream: Any = None) -> None:
        """Waits for a stream, and raises what its ops could not report when called, such as a bad index of scatter."""
        self._call("stream_synchronize", stream_handle(stream))

    def explain(self, problem: str) -> Choice:
        """The choice for a problem such as "gemm_i8 m=1 n=4096 k=14336"."""
        choice = _abi.Choice()
        args = _abi.ExplainArgs(problem=_abi.encode(problem), choice=addressof(choice))
        self._call("explain", byref(args))
        return Choice(**_fields(Choice, choice))

    @contextmanager
    def _held(self) -> Iterator[c_void_p]:
        self._calls.append(None)
        try:
            if self._closed:
                raise _abi.Error("the context is closed")
            yield self._handle
        finally:
            self._calls.pop()
            if self._closed:
                self.close()

    def _call(self, function: str, *arguments: Any) -> None:
        with self._held() as handle:
            self._log.check(getattr(_abi.api(), function)(handle, *arguments))

    def _write_trace(self) -> None:
        try:
            self.trace_stop()
        except _abi.Error as error:
            if error.status == _abi.IO_ERROR:  # otherwise it is closed, or has stopped tracing
                warnings.warn(f"kerndial: {error}", RuntimeWarning, stacklevel=1)

    @contextmanager
    def _workspace(self, stream: int) -> Iterator[c_void_p]:
        """Lends one for a call. Later calls on the same stream may have it again, since they run after this one."""
        queue = (stream, threading.get_ident()) if stream == _STREAM_PER_THREAD else stream
        idle = self._idle_workspaces.setdefault(queue, [])
        try:
            memory = idle.pop()
        except IndexError:
            memory = c_void_p()
            self._call("allocate", self.device.workspace_bytes, byref(memory))
            self._workspaces.append(memory)
        try:
            yield memory
        finally:
            idle.append(memory)


_shared: dict[str, Context] = {}
_watched: weakref.WeakSet[Context] = weakref.WeakSet()


@atexit.register
def _close_watched() -> None:
    """The plugin's watcher thread would crash if it logged after the interpreter had gone."""
    for context in list(_watched):
        context.close()


def default_context(device: str = "cpu") -> Context:
    """The context that ops use for arrays on `device` when they are given none."""
    context = _shared.get(device)
    if context is None:
        context = _shared.setdefault(device, Context(device))
    elif context.closed:
        context = _shared[device] = Context(device)
    return context
