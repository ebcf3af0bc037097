# mypy: allow-untyped-decorators, allow-subclassing-any
"""A floating-point matrix that is stored as codes and scales."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from .._abi import Error
from ._codes import Codes, layout_of, quantized

_NO_MEMORY = "kerndial: a quantized weight has no floating-point memory to share; clone it first"
_forbid_access = getattr(torch._C, "_set_storage_data_ptr_access_error_msg", None)  # in every build from PyTorch 2.14
aten = torch.ops.aten


def codes_of(weight: QuantizedWeight) -> Codes:
    return Codes(*[getattr(weight, name) for name in Codes._fields])


def _dense_layout(codes: Tensor, width: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    shape = (*codes.shape[:-2], width)
    return shape, (shape[-2] * width, width, 1)[-len(shape) :]


def is_whole(weight: Tensor | None, transposed: bool) -> bool:
    """Whether it is a QuantizedWeight that views all of its matrix, or all of the transpose."""
    if not isinstance(weight, QuantizedWeight):
        return False
    shape, strides = _dense_layout(weight.codes, weight.width)
    if transposed:
        shape, strides = (*shape[:-2], shape[-1], shape[-2]), (*strides[:-2], strides[-1], strides[-2])
    return weight.shape == shape and all(n <= 1 or weight.stride(axis) == strides[axis] for axis, n in enumerate(shape))


class QuantizedWeight(Tensor):
    """Whatever reads it gets the dequantized values, and whatever writes to it is quantized.

    Its attributes are the parts of `Codes`, which stand for a dense [..., rows, width] matrix. This tensor is a strided
    view of that matrix, and its own views share the codes.
    """

    codes: Tensor
    scale: Tensor
    width: int
    frozen: bool
    """The codes are a checkpoint's, which quantizing cannot give again. It refuses writes."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, data: QuantizedWeight, requires_grad: bool = False) -> Any:
        """A parameter that shares the codes of `data`. Libraries call a parameter's class as they do nn.Parameter."""
        if not isinstance(data, QuantizedWeight):
            return torch.nn.Parameter(data, requires_grad)
        parameter = data._holding(codes_of(data)).requires_grad_(requires_grad)
        parameter._is_param = True
        return parameter

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    @staticmethod
    def from_codes(codes: Codes, width: int, frozen: bool, dtype: torch.dtype, *layout: Any) -> QuantizedWeight:
        """`layout` is a view's shape, strides and offset; the whole matrix by default."""
        shape, strides, offset = layout or (*_dense_layout(codes.codes, width), 0)
        weight: QuantizedWeight = Tensor._make_wrapper_subclass(
            QuantizedWeight, shape, strides, offset, dtype=dtype, device=codes.codes.device
        )
        weight.__dict__.update(codes._asdict(), width=width, frozen=frozen)
        if _forbid_access:  # a plain tensor takes the null storage in `plain.data = weight`
            _forbid_access(weight.untyped_storage()._cdata, _NO_MEMORY)
        return weight

    @staticmethod
    def from_float(matrix: Tensor, per: str) -> QuantizedWeight:
        return QuantizedWeight.from_codes(quantized(matrix, per), matrix.shape[-1], False, matrix.dtype)

    def _requantized(self, matrix: Tensor) -> QuantizedWeight:
        if self.frozen:
            raise Error("this weight holds a checkpoint's own codes, which a write would replace; clone it first")
        return self.from_float(matrix, self.per)

    @property
    def per(self) -> str:
        return codes_of(self).per

    @property
    def scheme(self) -> str:
        format = codes_of(self).format
        return f"format={format}" if format else f"per={self.per}"

    @property
    def stored_bytes(self) -> int:
        return sum(part.nbytes for part in codes_of(self).named().values())

    @property
    def _view_layout(self) -> tuple[Any, ...]:
        return tuple(self.shape), self.stride(), self.storage_offset()

    def _holding(self, codes: Codes, dtype: torch.dtype | None = None) -> QuantizedWeight:
        return self.from_codes(codes, self.width, self.frozen, dtype or self.dtype, *self._view_layout)

    def applied(self, convert: Callable[[Tensor], Tensor]) -> QuantizedWeight:
        """After a conversion of nn.Module's. In float16 a small scale would vanish, so a cast only sets `dtype`."""

        def moved(tensor: Tensor) -> Tensor:
            result = convert(tensor)
            return result if result.dtype == tensor.dtype else tensor.to(result.device)

        codes = codes_of(self).map(moved)
        dtype = convert(self.codes.new_empty(0, dtype=self.dtype)).dtype
        unchanged = codes.codes is self.codes and dtype == self.dtype
        return self if unchanged else QuantizedWeight(self._holding(codes, dtype), self.requires_grad)

    def _matrix(self) -> Tensor:
        return codes_of(self).dequantized(self.width, self.dtype)

    def _store(self, source: QuantizedWeight) -> None:
        for name, part in codes_of(source).named().items():
            getattr(self, name).copy_(part)
        if not self.codes.is_inference():  # a backward pass may have saved them, and dispatch has autograd off
            torch.autograd.graph.increment_version(self.codes)

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, first = kwargs or {}, args[0] if args else None
        if torch.Tag.inplace_view in op.tags and isinstance(first, cls):
            raise Error(f"{op} would reshape a quantized weight in place")
        if op.namespace == "aten" and op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
            return op.decompose(*args, **kwargs)  # as PyTorch does itself outside inference mode
        if isinstance(first, cls):
            if op.is_view:
                return first._view(op, *args[1:], **kwargs)
            if op is aten._to_copy.default and (moved := first._moved(**kwargs)) is not None:
                return moved
            if op is aten.copy_.default and first._has_layout_of(args[1]):
                first._store(args[1])
                return first
            if op is aten.record_stream.default:
                return None  # an op reads a dequantized copy
        return cls._run_dequantized(op, args, kwargs)

    def _view(self, op: Any, *args: Any, **kwargs: Any) -> Any:
        def of_self(view: Tensor) -> Tensor:
            if view.dtype != self.dtype:
                raise Error(f"a quantized weight has no bits of {self.dtype} to view; clone it first")
            layout = view.shape, view.stride(), view.storage_offset()
            return self.from_codes(codes_of(self), self.width, self.frozen, self.dtype, *layout)

        matrix = torch.empty(*self.codes.shape[:-2], self.width, dtype=self.dtype, device="meta")
        views = op(matrix.as_strided(*self._view_layout), *args, **kwargs)
        with torch.inference_mode(self.is_inference()):  # a view shares its base's version counter
            return tree_map_only(Tensor, of_self, views)

    def _moved(self, dtype: Any = None, device: Any = None, memory_format: Any = None, **options: Any) -> Tensor | None:
        """On another device it stays quantized. Every other copy is a plain tensor."""
        if device in (None, self.device) or dtype not in (None, self.dtype) or memory_format is not None:
            return None
        return self._holding(codes_of(self).map(lambda part: aten._to_copy(part, device=device, **options)))

    def _has_layout_of(self, other: Any) -> bool:
        return (
            isinstance(other, QuantizedWeight)
            and layout_of(codes_of(self)) == layout_of(codes_of(other))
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
                    raise Error(f"{op} would resize a quantized weight")
                weight._store(weight._requantized(matrices[id(weight.codes)]))
        originals = {id(plain[id(weight)]): weight for weight in weights}
        return tree_map_only(Tensor, lambda result: originals.get(id(result), result), results)

    @property
    def data(self) -> Tensor:
        return Tensor.data.__get__(self)

    @data.setter
    def data(self, values: Tensor) -> None:
        """PyTorch would take the new shape and keep the old codes."""
        if not isinstance(values, QuantizedWeight):
            if values.dim() != (rank := self.codes.dim() - 1):
                raise Error(
                    f"this quantized weight has {rank} axes, and cannot take values of shape {list(values.shape)}"
                )
            by_columns = not is_whole(self, transposed=False) and is_whole(self, transposed=True)
            values = self._requantized(values.mT).mT if by_columns else self._requantized(values)
        Tensor.data.__set__(self, values)
        self.__dict__.update(codes_of(values)._asdict(), width=values.width, frozen=values.frozen)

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
        return f"QuantizedWeight(shape={list(self.shape)}, dtype={self.dtype}, device={self.device}, {self.scheme})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        parts = codes_of(self), self.width, self.frozen, self.dtype, *self._view_layout
        return _rebuild, (isinstance(self, torch.nn.Parameter), self.requires_grad, *parts)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        rebuild, parts = self.__reduce_ex__(None)
        return rebuild(*copy.deepcopy(parts, memo))

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        return list(codes_of(self).named()), (self.width, self.frozen, self.dtype, self.storage_offset())

    @staticmethod
    def __tensor_unflatten__(inner: dict[str, Tensor], facts: Any, shape: Any, strides: Any) -> QuantizedWeight:
        width, frozen, dtype, offset = facts
        return QuantizedWeight.from_codes(Codes(**inner), width, frozen, dtype, shape, strides, offset)


def _rebuild(is_parameter: bool, requires_grad: bool, *parts: Any) -> Tensor:
    weight = QuantizedWeight.from_codes(*parts)
    return QuantizedWeight(weight, requires_grad) if is_parameter else weight
