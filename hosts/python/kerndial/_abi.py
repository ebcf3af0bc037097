"""The structs and the table of abi/kerndial/, for ctypes.

An op's fields are listed once, here. The list gives its struct, its function's keywords and its PyTorch schema.
"""

import functools
import os
from collections.abc import Callable, Sequence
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
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

if TYPE_CHECKING:
    from ._context import Context

VERSION = 1
MAX_RANK = 8
DTYPES = ("f32", "f16", "bf16", "i8", "u8", "i32", "i64", "i4")
CACHE_FORMATS = ("float", "q8_0", "q4_0")
INVALID_ARGUMENT, UNKNOWN_NAME, UNSUPPORTED, IO_ERROR, END = 1, 2, 3, 7, 10
LOG_ERROR, LOG_WARNING = 0, 1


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


# The kinds of field, each with the type that its keyword takes. A field left out is zero, the ABI's default.
Input = Annotated[Any, "input"]
Output = Annotated[Any, "output"]
Extra = Annotated[Any, "extra"]  # an output that is made on request: True, or the array to fill
Factor = Annotated[float, "factor"]
Real = Annotated[float, "real"]
Integer = Annotated[int, "integer"]
Flag = Annotated[bool, "flag"]
Word = Annotated[str | int, "word"]  # a value of the op's key of the same name
CacheFormat = Annotated[str, "word"]  # one of CACHE_FORMATS
Axes = Annotated[int | Sequence[int], "axes"]
_C_TYPES: dict[str, Any] = {
    **dict.fromkeys(("input", "output", "extra"), POINTER(Tensor)),
    **dict.fromkeys(("integer", "flag", "word"), c_int32),
    "factor": POINTER(c_float),
    "real": c_float,
    "axes": c_uint32,
}


class CallOptions(TypedDict, total=False):
    """What every op takes besides its own arguments. None stands for the default."""

    context: "Context | None"
    stream: Any
    """A hipStream_t or cudaStream_t as an int, or a torch.cuda.Stream. By default, PyTorch's current stream for its
    tensors, and otherwise the default stream."""
    workspace: Any
    """Dense bytes that the op may overwrite. A graph that PyTorch does not capture needs its own."""
    kernel: str | None
    """Bypasses the rules."""
    params: str | None
    """Those of `kernel`, as in "team=64 fill=0"."""


ARGS: dict[str, Any] = {}
"""Each op's struct, in the order of the table. Its `kinds` and `keywords` describe the fields."""


def _op(op: str, /, **operands: Any) -> Callable[[Any], Any]:
    """Registers a struct: the operands, which the op's function takes by position, then the class's keywords."""

    def register(options: Any) -> Any:
        keywords = {name: hint for name, hint in options.__annotations__.items() if hasattr(hint, "__metadata__")}
        kinds = {name: hint.__metadata__[0] for name, hint in (operands | keywords).items()}
        fields = {name: _C_TYPES[kind] for name, kind in kinds.items()}
        padding = {"reserved": c_int32} if sum(map(sizeof, fields.values())) % 8 else {}
        ARGS[op] = _sized(op, **fields, **padding)
        ARGS[op].kinds, ARGS[op].keywords = kinds, keywords.keys()
        return options

    return register


@_op("softmax", x=Input, y=Output)
class Softmax(CallOptions, total=False):
    mask: Input
    scale: Factor
    alpha: Factor
    beta: Real
    axes: Axes
    algo: Word
    masked_rows: Word
    slopes: Input
    sinks: Input


@_op("softmax_backward", y=Input, dy=Input, dx=Output)
class SoftmaxBackward(CallOptions, total=False):
    alpha: Factor
    beta: Real
    axes: Axes
    algo: Word


@_op("reduce", x=Input, y=Output)
class Reduce(CallOptions, total=False):
    indices: Extra
    alpha: Factor
    beta: Real
    axes: Axes
    op: Word
    nan: Word


@_op("gelu", x=Input, y=Output)
class Gelu(CallOptions, total=False):
    gate: Input
    alpha: Factor
    beta: Real
    form: Word


@_op("gelu_backward", x=Input, dy=Input, dx=Output)
class GeluBackward(CallOptions, total=False):
    alpha: Factor
    beta: Real
    form: Word


@_op("quantize", x=Input, q=Output)
class Quantize(CallOptions, total=False):
    scale: Output
    zero: Extra
    per: Word
    given: Flag


@_op("gemm_i8", a=Input, b=Input, c=Output)
class GemmI8(CallOptions, total=False):
    a_scale: Input
    b_scale: Input
    a_zero: Input
    b_sum: Input
    bias: Input
    residual: Input
    alpha: Factor
    beta: Real
    act: Word


_FIRST_OPS = len(ARGS)  # the others' slots are at the table's end


@_op("norm", x=Input, y=Output)
class Norm(CallOptions, total=False):
    weight: Input
    bias: Input
    q: Output
    q_scale: Output
    eps: Real
    kind: Word


@_op("elementwise", a=Input, b=Input, y=Output)
class Elementwise(CallOptions, total=False):
    q: Output
    q_scale: Output
    alpha: Factor
    op: Word
    shift: Real
    slope: Real
    low: Real
    high: Real


@_op("rope", x=Input, y=Output, positions=Input)
class Rope(CallOptions, total=False):
    divisors: Input
    scale: Factor
    alpha: Factor
    base: Real
    yarn_mix: Real
    yarn_low: Real
    yarn_high: Real
    dims: Integer
    pairs: Word
    mrope: Word
    section_t: Integer
    section_h: Integer
    section_w: Integer
    section_e: Integer
    inverse: Flag
    offset: Integer


@_op("scatter", x=Input, y=Output, indices=Input)
@_op("gather", x=Input, y=Output, indices=Input)
class Indexed(CallOptions, total=False):
    cache_format: CacheFormat


@_op("gemm_float", a=Input, b=Input, c=Output)
class GemmFloat(CallOptions, total=False):
    pass


_OPS_BEFORE_FORMATS = len(ARGS)


@_op("repack", blocks=Output)
class Repack(CallOptions, total=False):
    codes: Output
    extra: Output
    scales: Output
    format: Word
    to: Word


@_op("gather_quant", codes=Input, extra=Input, scales=Input, codebook=Input, indices=Input, y=Output)
class GatherQuant(CallOptions, total=False):
    format: Word


@_op("gemm_quant", a=Input, a_scale=Input, codes=Input, extra=Input, scales=Input, codebook=Input, c=Output)
class GemmQuant(CallOptions, total=False):
    bias: Input
    residual: Input
    alpha: Factor
    beta: Real
    act: Word
    format: Word
    precision: Word


@_op("attention", query=Input, key=Input, value=Input, y=Output)
class Attention(CallOptions, total=False):
    mask: Input
    sinks: Input
    rows: Input
    q: Output
    q_scale: Output
    scale: Factor
    softcap: Real
    alibi: Real
    causal: Word
    key_format: CacheFormat
    value_format: CacheFormat


@_op("causal_conv", x=Input, weight=Input, y=Output)
class CausalConv(CallOptions, total=False):
    state: Input
    slots: Input
    new_state: Extra
    bias: Input
    silu: Flag


@_op("recurrence", v=Input, q=Input, k=Input, gate=Input, beta=Input, y=Output)
class Recurrence(CallOptions, total=False):
    state: Input
    slots: Input
    new_state: Extra
    dt: Input
    dt_bias: Input
    a: Input
    b: Input
    bonus: Input
    scale: Factor
    eps: Real
    normalize: Flag
    linear_gate: Flag
    sigmoid_beta: Flag
    tiled_heads: Flag


@_op("sort", x=Input, indices=Output)
class Sort(CallOptions, total=False):
    top: Integer
    descending: Flag


@_op("route", x=Input, ids=Output, weights=Output)
class Route(CallOptions, total=False):
    bias: Input
    selection_bias: Input
    alpha: Factor
    min_sum: Real
    top: Integer
    score: Word
    normalize: Flag


_EXPERT_OPERANDS = dict.fromkeys(("a", "a_scale", "codes", "extra", "scales", "codebook", "ids"), Input)


@_op("gemm_experts", **_EXPERT_OPERANDS, c=Output)
class GemmExperts(CallOptions, total=False):
    bias: Input
    mix: Input
    residual: Input
    format: Word
    precision: Word


@_op("gemm_glu", **_EXPERT_OPERANDS, c=Output)
class GemmGlu(CallOptions, total=False):
    bias: Input
    q: Output
    q_scale: Output
    format: Word
    glu: Word
    limit: Real
    up_first: Flag
    precision: Word


@_op(
    "rope_append",
    query=Input,
    key=Input,
    value=Input,
    key_cache=Output,
    value_cache=Output,
    y=Output,
    key_indices=Input,
    value_indices=Input,
)
class RopeAppend(CallOptions, total=False):
    cos_sin: Input
    query_weight: Input
    key_weight: Input
    norm: Word
    eps: Real
    pairs: Word
    key_hadamard: Integer
    value_hadamard: Integer
    key_format: CacheFormat
    value_format: CacheFormat


Log = CFUNCTYPE(None, c_void_p, c_int32, c_char_p)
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
    pci_bus_id=c_char * 32,
    integrated=c_int32,
    reserved=c_int32,
)
ContextOptions = _sized(
    "ContextOptions",
    device=c_char_p,
    arch=c_char_p,
    config=c_char_p,
    log=Log,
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
    threads=c_int32,
    reserved=c_int32,
)
KeyInfo = _sized("KeyInfo", name=c_char_p, values=POINTER(c_char_p), required=c_int32, reserved=c_int32)
FormatInfo = _sized(
    "FormatInfo",
    name=c_char_p,
    block_length=c_int32,
    block_bytes=c_int32,
    plane_bytes=c_int32 * 3,
    codebook_bytes=c_int32,
)
ExplainArgs = _sized(
    "ExplainArgs",
    problem=c_char_p,
    kernel=c_char_p,
    params=c_char_p,
    choice=c_void_p,
    lost_rule=c_void_p,
    user=c_void_p,
)

_status = functools.partial(CFUNCTYPE, c_int32)
_OP_SLOTS = [(op, _status(c_void_p, c_void_p, c_void_p)) for op in ARGS]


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
        *_OP_SLOTS[:_FIRST_OPS],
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
        *((name, c_void_p) for name in ("memory_free", "copy", "fill", "stream_create", "stream_destroy")),
        ("stream_synchronize", _status(c_void_p, c_void_p)),
        ("stream_wait", c_void_p),
        *((f"event_{verb}", c_void_p) for verb in ("create", "destroy", "record", "elapsed")),
        *((name, c_void_p) for name in ("capture_begin", "capture_end", "graph_launch", "graph_destroy")),
        *_OP_SLOTS[_FIRST_OPS:_OPS_BEFORE_FORMATS],
        *((name, c_void_p) for name in ("host_allocate", "host_release", "event_synchronize")),
        *((f"group_{verb}", c_void_p) for verb in ("create", "destroy", "has_peer_access", "copy", "all_reduce")),
        ("format_info", _status(c_int32, c_void_p)),
        *_OP_SLOTS[_OPS_BEFORE_FORMATS:],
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
