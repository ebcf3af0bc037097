# mypy: allow-untyped-decorators, allow-subclassing-any
"""A floating-point matrix that is stored as int8 codes and scales."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from .._abi import Error
from ._ops import FUNCTIONS

BLOCK = 32
_NO_MEMORY = "kerndial: an int8 weight has no floating-point memory to share; clone it first"
_forbid_access = getattr(torch._C, "_set_storage_data_ptr_access_error_msg", None)  # in every build from PyTorch 2.14
aten = torch.ops.aten


def padded(rows: Tensor, width: int) -> Tensor:
    """Zeros fill a short last block. They change neither its scale nor a dot product."""
    return rows if rows.shape[1] == width else torch.nn.functional.pad(rows, (0, width - rows.shape[1]))


def per_of(codes: Tensor, scale: Tensor) -> str:
    return "tensor" if scale.dim() == 0 else "32" if codes.shape[2] == BLOCK else "row"


def dequantized(codes: Tensor, scale: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    return (codes * scale[..., None]).flatten(1)[:, :width].to(dtype).contiguous()


def is_whole(weight: Tensor | None, transposed: bool) -> bool:
    """Whether it is an Int8Weight that views all of its matrix, or all of the transpose."""
    if not isinstance(weight, Int8Weight):
        return False
    order = -1 if transposed else 1
    shape, strides = (weight.codes.shape[0], weight.width)[::order], (weight.width, 1)[::order]
    return weight.shape == shape and all(shape[axis] <= 1 or weight.stride(axis) == strides[axis] for axis in (0, 1))


class Int8Weight(Tensor):
    """Whatever reads it gets the dequantized values, and whatever writes to it is quantized.

    `codes` is int8 [rows, blocks, block length], and `scale` is float32 [rows, blocks] or one value. They stand for a
    dense [rows, width] matrix. This tensor is a strided view of that matrix, and its own views share the codes.
    """

    codes: Tensor
    scale: Tensor
    width: int

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, data: Int8Weight, requires_grad: bool = False) -> Any:
        """A parameter that shares the codes of `data`. Libraries call a parameter's class as they do nn.Parameter."""
        if not isinstance(data, Int8Weight):
            return torch.nn.Parameter(data, requires_grad)
        parameter = data._holding(data.codes, data.scale).requires_grad_(requires_grad)
        parameter._is_param = True
        return parameter

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    @staticmethod
    def from_codes(codes: Tensor, scale: Tensor, width: int, dtype: torch.dtype, *layout: Any) -> Int8Weight:
        """`layout` is a view's shape, strides and offset; the whole matrix by default."""
        shape, strides, offset = layout or ((codes.shape[0], width), (width, 1), 0)
        weight: Int8Weight = Tensor._make_wrapper_subclass(
            Int8Weight, shape, strides, offset, dtype=dtype, device=codes.device
        )
        weight.codes, weight.scale, weight.width = codes, scale, width
        if _forbid_access:  # a plain tensor takes the null storage in `plain.data = weight`
            _forbid_access(weight.untyped_storage()._cdata, _NO_MEMORY)
        return weight

    @staticmethod
    def from_float(matrix: Tensor, per: str) -> Int8Weight:
        rows, width = matrix.shape
        blocks, length = (-(-width // BLOCK), BLOCK) if per == "32" else (1, width)
        codes, scale = FUNCTIONS["quantize"](padded(matrix.detach(), blocks * length), per=per)
        return Int8Weight.from_codes(codes.view(rows, blocks, length), scale, width, matrix.dtype)

    @property
    def per(self) -> str:
        return per_of(self.codes, self.scale)

    @property
    def _view_layout(self) -> tuple[Any, ...]:
        return tuple(self.shape), self.stride(), self.storage_offset()

    def _holding(self, codes: Tensor, scale: Tensor, dtype: torch.dtype | None = None) -> Int8Weight:
        return self.from_codes(codes, scale, self.width, dtype or self.dtype, *self._view_layout)

    def applied(self, convert: Callable[[Tensor], Tensor]) -> Int8Weight:
        """After a conversion of nn.Module's. In float16 a small scale would vanish, so a cast only sets `dtype`."""

        def moved(tensor: Tensor) -> Tensor:
            result = convert(tensor)
            return result if result.dtype == tensor.dtype else tensor.to(result.device)

        codes, scale = moved(self.codes), moved(self.scale)
        dtype = convert(self.scale.new_empty(0, dtype=self.dtype)).dtype
        unchanged = codes is self.codes and dtype == self.dtype
        return self if unchanged else Int8Weight(self._holding(codes, scale, dtype), self.requires_grad)

    def _matrix(self) -> Tensor:
        return dequantized(self.codes, self.scale, self.width, self.dtype)

    def _store(self, codes: Tensor, scale: Tensor) -> None:
        self.codes.copy_(codes)
        self.scale.copy_(scale)
        if not self.codes.is_inference():  # a backward pass may have saved them, and dispatch has autograd off
            torch.autograd.graph.increment_version(self.codes)

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, first = kwargs or {}, args[0] if args else None
        if torch.Tag.inplace_view in op.tags and isinstance(first, cls):
            raise Error(f"{op} would reshape an int8 weight in place")
        if op.namespace == "aten" and op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            return op.decompose(*args, **kwargs)  # as PyTorch does itself outside inference mode
        if isinstance(first, cls):
            if op.is_view:
                return first._view(op, *args[1:], **kwargs)
            if op is aten._to_copy.default and (moved := first._moved(**kwargs)) is not None:
                return moved
            if op is aten.copy_.default and first._has_layout_of(args[1]):
                first._store(args[1].codes, args[1].scale)
                return first
            if op is aten.record_stream.default:
                return None  # an op reads a dequantized copy
        return cls._run_dequantized(op, args, kwargs)

    def _view(self, op: Any, *args: Any, **kwargs: Any) -> Any:
        def of_self(view: Tensor) -> Tensor:
            if view.dtype != self.dtype:
                raise Error(f"an int8 weight has no bits of {self.dtype} to view; clone it first")
            layout = view.shape, view.stride(), view.storage_offset()
            return self.from_codes(self.codes, self.scale, self.width, self.dtype, *layout)

        matrix = torch.empty(self.codes.shape[0], self.width, dtype=self.dtype, device="meta")
        views = op(matrix.as_strided(*self._view_layout), *args, **kwargs)
        with torch.inference_mode(self.is_inference()):  # a view shares its base's version counter
            return tree_map_only(Tensor, of_self, views)

    def _moved(self, dtype: Any = None, device: Any = None, memory_format: Any = None, **options: Any) -> Tensor | None:
        """On another device it stays int8. Every other copy is a plain tensor."""
        if device in (None, self.device) or dtype not in (None, self.dtype) or memory_format is not None:
            return None
        return self._holding(*(aten._to_copy(each, device=device, **options) for each in (self.codes, self.scale)))

    def _has_layout_of(self, other: Any) -> bool:
        return (
            isinstance(other, Int8Weight)
            and (self.codes.shape, self.scale.shape) == (other.codes.shape, other.scale.shape)
            and any(is_whole(self, transposed) and is_whole(other, transposed) for transposed in (False, True))
        )

    @classmethod
    def _run_dequantized(cls, op: Any, args: Any, kwargs: Any) -> Any:
        weights = [each for each in tree_leaves((args, kwargs)) if isinstance(each, cls)]
        matrices = {id(weight.codes): weight._matrix() for weight in weights}
        plain = {id(weight): matrices[id(weight.codes)].as_strided(*weight._view_layout) for weight in weights}
        plain_args, plain_kwargs = tree_map_only(cls, lambda weight: plain[id(weight)], (args, kwargs))
        results = op(*plain_args, **plain_kwargs)

        parameters = op._schema.arguments
        given = {parameter.name: value for parameter, value in zip(parameters, args, strict=False)} | kwargs
        written = [given.get(each.name) for each in parameters if each.alias_info and each.alias_info.is_write]
        for weight in tree_leaves(written):
            if isinstance(weight, cls):
                if plain[id(weight)].shape != weight.shape:
                    raise Error(f"{op} would resize an int8 weight")
                quantized = cls.from_float(matrices[id(weight.codes)], weight.per)
                weight._store(quantized.codes, quantized.scale)
        originals = {id(plain[id(weight)]): weight for weight in weights}
        return tree_map_only(Tensor, lambda result: originals.get(id(result), result), results)

    @property
    def data(self) -> Tensor:
        return Tensor.data.__get__(self)

    @data.setter
    def data(self, values: Tensor) -> None:
        """PyTorch would take the new shape and keep the old codes."""
        if not isinstance(values, Int8Weight):
            if values.dim() != 2:
                raise Error(f"an int8 weight is a matrix, and cannot take values of shape {list(values.shape)}")
            by_columns = not is_whole(self, transposed=False) and is_whole(self, transposed=True)
            values = self.from_float(values.T, self.per).T if by_columns else self.from_float(values, self.per)
        Tensor.data.__set__(self, values)
        self.codes, self.scale, self.width = values.codes, values.scale, values.width

    def data_ptr(self) -> int:
        return 0  # accelerate asks every parameter, to find tied ones

    def __format__(self, specification: str) -> str:
        return format(self.clone(), specification) if self.dim() == 0 else repr(self)

    def numpy(self, **options: Any) -> Any:
        array = self.clone().numpy(**options)
        array.flags.writeable = False  # a write would not reach the codes
        return array

    def tolist(self) -> Any:
        return self.clone().tolist()

    def __dlpack__(self, **_: Any) -> Any:
        raise BufferError(_NO_MEMORY)

    def __repr__(self, **_: Any) -> str:
        return f"Int8Weight(shape={list(self.shape)}, dtype={self.dtype}, device={self.device}, per={self.per})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        parts = self.codes, self.scale, self.width, self.dtype, *self._view_layout
        return _rebuild, (isinstance(self, torch.nn.Parameter), self.requires_grad, *parts)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        rebuild, parts = self.__reduce_ex__(None)
        return rebuild(*copy.deepcopy(parts, memo))

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        return ["codes", "scale"], (self.width, self.dtype, self.storage_offset())

    @staticmethod
    def __tensor_unflatten__(inner: dict[str, Tensor], facts: Any, shape: Any, strides: Any) -> Int8Weight:
        width, dtype, offset = facts
        return Int8Weight.from_codes(inner["codes"], inner["scale"], width, dtype, shape, strides, offset)


def _rebuild(is_parameter: bool, requires_grad: bool, *parts: Any) -> Tensor:
    weight = Int8Weight.from_codes(*parts)
    return Int8Weight(weight, requires_grad) if is_parameter else weight
