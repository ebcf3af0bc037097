"""The structs and the table of abi/kerndial/, for ctypes."""

from __future__ import annotations

import functools
import os
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_float,
    c_int32,
    c_int64,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from pathlib import Path
from typing import Any

VERSION = 1
MAX_RANK = 8
DTYPES = ("f32", "f16", "bf16", "i8", "u8", "i32", "i64", "i4")
INVALID_ARGUMENT, UNKNOWN_NAME, END = 1, 2, 10


class Error(RuntimeError):
    """A failure of the plugin. `status` is its kd_status."""

    def __init__(self, message: str, status: int = INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.status = status


class Tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    )


def _sized(name: str, /, **fields: Any) -> Any:
    """A struct that opens with its size, and sets it."""

    def initialise(self: Structure, **values: Any) -> None:
        Structure.__init__(self, sizeof(self), **values)

    return type(name, (Structure,), {"_fields_": [("size", c_uint64), *fields.items()], "__init__": initialise})


_T, _F = POINTER(Tensor), POINTER(c_float)
_BLEND = {"alpha": _F, "beta": c_float}
_FIRST_ARGS = {
    "softmax": _sized(
        "Softmax", x=_T, y=_T, mask=_T, scale=_F, **_BLEND, axes=c_uint32, algo=c_int32, masked_rows=c_int32
    ),
    "softmax_backward": _sized(
        "SoftmaxBackward", y=_T, dy=_T, dx=_T, **_BLEND, axes=c_uint32, algo=c_int32, reserved=c_int32
    ),
    "reduce": _sized("Reduce", x=_T, y=_T, indices=_T, **_BLEND, axes=c_uint32, op=c_int32, nan=c_int32),
    "gelu": _sized("Gelu", x=_T, y=_T, gate=_T, **_BLEND, form=c_int32),
    "gelu_backward": _sized("GeluBackward", x=_T, dy=_T, dx=_T, **_BLEND, form=c_int32),
    "quantize": _sized("Quantize", x=_T, q=_T, scale=_T, zero=_T, per=c_int32, given=c_int32),
    "gemm_i8": _sized(
        "Gemm",
        a=_T,
        b=_T,
        c=_T,
        a_scale=_T,
        b_scale=_T,
        a_zero=_T,
        b_sum=_T,
        bias=_T,
        residual=_T,
        **_BLEND,
        act=c_int32,
    ),
}
_CODES = {"q": _T, "q_scale": _T}
_INDEXED = _sized("Indexed", x=_T, y=_T, indices=_T)
_LAYER_ARGS = {
    "norm": _sized("Norm", x=_T, y=_T, weight=_T, bias=_T, **_CODES, eps=c_float, kind=c_int32),
    "elementwise": _sized("Elementwise", a=_T, b=_T, y=_T, **_CODES, alpha=_F, op=c_int32, reserved=c_int32),
    "rope": _sized(
        "Rope",
        x=_T,
        y=_T,
        positions=_T,
        divisors=_T,
        scale=_F,
        alpha=_F,
        **dict.fromkeys(("base", "yarn_mix", "yarn_low", "yarn_high"), c_float),
        dims=c_int32,
        pairs=c_int32,
    ),
    "gather": _INDEXED,
    "scatter": _INDEXED,
    "gemm_float": _sized("GemmFloat", a=_T, b=_T, c=_T),
}
ARGS = _FIRST_ARGS | _LAYER_ARGS
DeviceInfo = _sized(
    "DeviceInfo",
    id=c_char * 32,
    arch=c_char * 32,
    name=c_char * 128,
    runtime=c_char * 512,
    memory_bytes=c_uint64,
    cache_bytes=c_uint64,
    workspace_bytes=c_uint64,
    kind=c_int32,
    ordinal=c_int32,
    compute_units=c_int32,
    simulated=c_int32,
)
ContextOptions = _sized(
    "ContextOptions",
    device=c_char_p,
    arch=c_char_p,
    config=c_char_p,
    log=c_void_p,
    log_user=c_void_p,
    threads=c_int32,
    reserved=c_int32,
)
Choice = _sized(
    "Choice",
    kernel=c_char * 64,
    params=c_char * 128,
    problem=c_char * 256,
    workspace_bytes=c_uint64,
    rule=c_int32,
    line=c_int32,
    inherited_from=c_char * 48,
)
Call = _sized(
    "Call",
    stream=c_void_p,
    workspace=c_void_p,
    workspace_bytes=c_uint64,
    kernel=c_char_p,
    params=c_char_p,
    choice=c_void_p,
    flags=c_uint64,
)
KeyInfo = _sized("KeyInfo", name=c_char_p, values=POINTER(c_char_p), required=c_int32, reserved=c_int32)
ExplainArgs = _sized(
    "ExplainArgs",
    problem=c_char_p,
    kernel=c_char_p,
    params=c_char_p,
    choice=c_void_p,
    lost_rule=c_void_p,
    user=c_void_p,
)


def _status(*parameters: Any) -> Any:
    return CFUNCTYPE(c_int32, *parameters)


class Api(Structure):
    """The table. Functions that this package does not call are plain pointers."""

    _fields_ = (
        ("size", c_uint64),
        ("version", c_char_p),
        ("last_error", CFUNCTYPE(c_char_p)),
        ("device_info", _status(c_int32, c_void_p)),
        ("context_create", _status(c_void_p, c_void_p)),
        ("context_destroy", CFUNCTYPE(None, c_void_p)),
        ("context_device", _status(c_void_p, c_void_p)),
        *((op, _status(c_void_p, c_void_p, c_void_p)) for op in _FIRST_ARGS),
        ("config_reload", _status(c_void_p, c_char_p)),
        ("config_generation", CFUNCTYPE(c_uint64, c_void_p)),
        ("config_info", c_void_p),
        ("config_text", c_void_p),
        ("config_check", c_void_p),
        ("trace_start", _status(c_void_p, c_char_p)),
        ("trace_stop", _status(c_void_p)),
        ("arch_name", c_void_p),
        ("op_info", c_void_p),
        ("key_info", _status(c_char_p, c_int32, c_void_p)),
        ("kernel_info", c_void_p),
        ("explain", _status(c_void_p, c_void_p)),
        ("allocate", _status(c_void_p, c_uint64, c_void_p)),
        ("release", _status(c_void_p, c_void_p)),
        *((name, c_void_p) for name in ("memory_free", "copy", "fill")),
        *((f"stream_{verb}", c_void_p) for verb in ("create", "destroy", "synchronize", "wait")),
        *((f"event_{verb}", c_void_p) for verb in ("create", "destroy", "record", "elapsed")),
        *((name, c_void_p) for name in ("capture_begin", "capture_end", "graph_launch", "graph_destroy")),
        *((op, _status(c_void_p, c_void_p, c_void_p)) for op in _LAYER_ARGS),
    )


@functools.cache
def api() -> Api:
    """Opens KERNDIAL_LIBRARY, or else the plugin inside this package."""
    path = os.environ.get("KERNDIAL_LIBRARY") or str(Path(__file__).with_name("libkerndial.so"))
    try:
        get_api = CDLL(path).kd_get_api
    except (OSError, AttributeError) as error:
        raise Error(f"cannot load kerndial: {error}") from None
    get_api.argtypes, get_api.restype = [c_uint32], POINTER(Api)
    table = get_api(VERSION)
    if not table or table.contents.size < sizeof(Api):
        raise Error(f"{path} is older than ABI {VERSION}")
    contents: Api = table.contents
    return contents


def encode(text: str | os.PathLike[str] | None) -> bytes | None:
    encoded = None if text is None else os.fsencode(text)
    if encoded and b"\0" in encoded:
        raise Error(f"{text!r} holds a NUL character")
    return encoded


def int32(name: str, value: int) -> int:
    """ctypes would drop the high bits without a word."""
    if c_int32(value).value != value:
        raise Error(f"{name} is {value}, which is out of range")
    return value


def check(status: int) -> None:
    if status:
        raise Error(api().last_error().decode(errors="replace"), status)
