"""kernweld's own array: a view of a buffer of the graph that is being traced, or of memory on a device."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native, _trace
from ._device import Device
from ._dtypes import DType, bfloat16, dtype_of, is_record, name_of, native, stored_as
from ._layout import Layout, inverse
from ._libraries import CODES, CPU, CUDA, Stored, is_array
from ._numbers import OPERATORS, UFUNCS, Number, is_constant, with_operators
from ._trace import Buffer, Part
from .errors import InputError, TraceError


@dataclass(frozen=True)
class Annotation:
    """`Array[dtype]` or `Array[dtype, ndim]`. Either may be `...`."""

    dtype: Any
    ndim: Any = ...


def _method(name: str) -> Any:
    def method(self: Array, *arguments: Any, **keywords: Any) -> Any:
        from ._elementwise import OPERATIONS

        return OPERATIONS[name](self, *arguments, **keywords)

    method.__doc__ = f"As `kernweld.{name}`."
    return method


class Array:
    """An array with NumPy's arithmetic, indexing and reductions.

    A `jit` function's arrays are of this class, and what is done to them becomes its graph. `kernweld.asarray` makes
    one on a device, where each operation runs at once.
    """

    #: So that NumPy's arrays leave their operators to this class's.
    __array_priority__ = 100

    def __init__(self, storage: Buffer | Stored, layout: Layout) -> None:
        self._storage, self._layout = storage, layout

    def __class_getitem__(cls, key: Any) -> Any:
        return Annotation(*key) if isinstance(key, tuple) else Annotation(key)

    @staticmethod
    def _new(shape: tuple[int, ...], dtype: DType, name: str, order: Sequence[int] | None = None) -> Array:
        """A temporary of the trace. It is dense if its axes are taken in the `order`."""
        if order:
            return Array._new(tuple(shape[axis] for axis in order), dtype, name).transpose(inverse(order))
        dtype = dtype if is_record(dtype) else native(dtype)
        return Array(
            _trace.current().buffer(name, stored_as(dtype), in_cells(shape, dtype)), Layout.dense(dtype, shape)
        )

    @property
    def _buffer(self) -> Buffer:
        if not isinstance(self._storage, Buffer) or self._storage.trace is not _trace.active():
            raise TraceError(
                "this array was made while a function was traced, and is of no use after that. Return it instead"
            )
        return self._storage

    @property
    def _is_dense(self) -> bool:
        """Whether the library's operations can take it as it is."""
        layout = self._layout
        return (
            layout.is_contiguous
            and not layout.picks
            and layout.dtype.isnative
            and stored_as(layout.dtype) == self._buffer.dtype
        )

    def _part(self, is_written: bool = False) -> Part:
        """It as an operand of a node. One that is only read is copied if it has to be."""
        dense = self if self._is_dense or is_written else self.copy()
        buffer, layout = dense._buffer, dense._layout
        buffer.trace.stored += [dense] * is_written
        return buffer.trace.part(
            buffer, layout.offset if layout.size else 0, in_cells(layout.shape, layout.dtype), is_written
        )

    def _overlaps(self, other: Array) -> bool:
        return self._storage is other._storage and self._layout.overlaps(other._layout)

    def _viewed(self, layout: Layout) -> Array:
        return Array(self._storage, layout)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def dtype(self) -> DType:
        return self._layout.dtype if is_record(self._layout.dtype) else native(self._layout.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> Device:
        return self._storage.trace.device if isinstance(self._storage, Buffer) else self._storage.device

    @property
    def T(self) -> Array:
        return self.transpose()

    @property
    def mT(self) -> Array:
        return self.swapaxes(-1, -2)

    def transpose(self, *axes: Any) -> Array:
        """A view with its axes in this order, or else reversed."""
        order = axes[0] if len(axes) == 1 and not isinstance(axes[0], int | Number) else axes or None
        return self._viewed(self._layout.transposed(order and [operator.index(axis) for axis in order]))

    def swapaxes(self, first: int, second: int) -> Array:
        order, first, second = list(range(self.ndim)), operator.index(first), operator.index(second)
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def reshape(self, *shape: Any) -> Array:
        """A view where NumPy gives one, and otherwise a copy."""
        extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        layout = self._layout.restrided([operator.index(extent) for extent in extents])
        return self.copy().reshape(extents) if layout is None else self._viewed(layout)

    def ravel(self) -> Array:
        return (self if self._layout.is_contiguous else self.copy()).reshape(-1)

    def flatten(self) -> Array:
        return self.copy().ravel()

    def squeeze(self, axis: int | None = None) -> Array:
        return self._viewed(self._layout.viewed(lambda phantom: phantom.squeeze(axis)))

    def round(self, decimals: int = 0) -> Any:
        return np.round(self, decimals)

    def fill(self, value: Any) -> None:
        self[...] = value

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axis has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        from ._operations import take

        if not _is_basic(key):
            return take(self, key)
        view = self._indexed(key)
        # NumPy gives one element as a number, which later stores do not change.
        is_element = not view.shape and not is_record(view.dtype) and not any(it is Ellipsis for it in _keys(key))
        return view.copy() if is_element else view

    def __setitem__(self, key: Any, value: Any) -> None:
        from ._elementwise import assign
        from ._operations import scatter

        if _is_basic(key):
            assign(self._indexed(key), value)
        else:
            scatter(self, key, value)

    def _indexed(self, key: Any) -> Array:
        if any(isinstance(it, bool | np.bool_) for it in _keys(key)):
            raise IndexError("kernweld takes no single boolean as an index")
        layout = self._layout.index(key, _is_late)
        if not layout.picks:
            return self._viewed(layout)
        trace = _trace.current()
        if isinstance(self._storage, Stored):
            return adopted(self)._indexed(key)
        # In a branch or a loop, an index that is outside may never be used.
        for pick in () if trace.open else layout.picks:
            if pick.index.evaluate and not (-pick.extent <= pick.index < pick.extent):
                raise IndexError(f"the index {pick.index.value} is outside an axis of {pick.extent}")
        return self._viewed(layout)

    def _operate(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        return self.__array_ufunc__(UFUNCS[function], "__call__", *operands)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        from ._dispatch import apply

        return apply(ufunc, method, operands, options)

    def __array_function__(
        self, function: Any, types: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        from ._dispatch import apply_function

        return apply_function(function, arguments, keywords)

    def __matmul__(self, other: Any) -> Array:
        return self.__array_ufunc__(np.matmul, "__call__", self, other)  # type: ignore[no-any-return]

    def __rmatmul__(self, other: Any) -> Array:
        return self.__array_ufunc__(np.matmul, "__call__", other, self)  # type: ignore[no-any-return]

    copy: Callable[..., Array]
    astype: Callable[..., Array]
    copy, astype, clip, dot = map(_method, ("copy", "astype", "clip", "dot"))
    sum, prod, mean, var, std, min, max = map(_method, ("sum", "prod", "mean", "var", "std", "min", "max"))
    argmin, argmax, any, all, cumsum, argsort = map(_method, ("argmin", "argmax", "any", "all", "cumsum", "argsort"))

    def numpy(self) -> np.ndarray[Any, Any]:
        """Its contents on the host. On the CPU that is the same memory, and otherwise a copy."""
        storage, layout = self._storage, self._layout
        if not isinstance(storage, Stored) or _trace.active():
            raise TraceError(
                "an array has no contents while its function is traced. For a branch write `with "
                "kw.when(condition):` or `kw.where`, to end a loop `kw.until(condition)`, and to see it return it"
            )
        if storage.buffer is None:
            host = storage.host
        else:
            storage.buffer.read_into(_native.address(host := np.empty(storage.bytes, np.uint8)))
        return np.ndarray(layout.shape, layout.dtype, host, layout.offset if layout.size else 0, layout.strides)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False and not self.device.is_host:
            raise ValueError(f"an array on {self.device} comes to NumPy only as a copy")
        return np.array(self.numpy(), dtype, copy=copy)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Array:
        return self.copy()

    def __reduce__(self) -> Any:
        from ._jit import asarray

        return partial(asarray, device=str(self.device)), (self.numpy(),)

    def item(self) -> Any:
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self.numpy())

    def __dlpack_device__(self) -> tuple[int, int]:
        if not self.device.is_host and self.device.backend != "cuda":
            raise BufferError(f"DLPack cannot describe an array on {self.device}. Take its `numpy()`")
        return (CPU, 0) if self.device.is_host else (CUDA, self.device.info["index"])

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """Every run that writes it has ended by now, so no stream has to wait."""
        place, layout = self.__dlpack_device__(), self._layout
        if not isinstance(self._storage, Stored):
            self.numpy()
        if is_record(layout.dtype) or dl_device not in (None, place):
            raise BufferError("DLPack has no records, and kernweld exports an array only on its own device")
        size = layout.dtype.itemsize
        if copy or any(step % size for step in (layout.offset, *layout.strides)):
            return self.copy().__dlpack__()
        assert isinstance(self._storage, Stored)
        start = self._storage.buffer.cuda_address() if self._storage.buffer else self._storage.address
        strides = [stride // size for stride in layout.strides]
        code = CODES[layout.dtype.kind], 8 * size
        return _native.write_capsule(self._storage, (start + layout.offset, place, code, list(layout.shape), strides))

    def __repr__(self) -> str:
        if not isinstance(self._storage, Stored) or self.dtype == bfloat16 or _trace.active():
            return f"Array(shape={self.shape}, dtype={name_of(self.dtype)})"
        text = np.array2string(self.numpy(), separator=", ", prefix="Array(")
        return f"Array({text}, dtype={self.dtype}, device='{self.device}')"

    __hash__ = None  # type: ignore[assignment]

    if TYPE_CHECKING:

        def __add__(self, other: Any) -> Array: ...
        def __neg__(self) -> Array: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __lshift__ = __rshift__ = __add__
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __lt__ = __le__ = __gt__ = __ge__ = __add__
        __pos__ = __abs__ = __invert__ = __neg__


with_operators(Array)
Array.__module__ = "kernweld"


def _in_place(ufunc: np.ufunc) -> Callable[[Array, Any], Any]:
    def update(self: Array, other: Any) -> Any:
        return self.__array_ufunc__(ufunc, "__call__", self, other, out=(self,))

    return update


for _ufunc, _function in OPERATORS.items():
    if hasattr(operator, _name := f"__i{_function.__name__.rstrip('_')}__"):
        setattr(Array, _name, _in_place(_ufunc))


def in_cells(shape: tuple[int, ...], dtype: DType) -> tuple[int, ...]:
    """The shape of a buffer that holds such an array. A record is its last axis."""
    cells = dtype.itemsize // stored_as(dtype).itemsize
    return shape if cells == 1 else (*shape, cells)


def _keys(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_basic(key: Any) -> bool:
    return not any(isinstance(it, list) or is_array(it) for it in _keys(key))


def _is_late(index: Any) -> bool:
    return isinstance(index, Number)


def _has_traced(value: Any) -> bool:
    return any(map(_has_traced, value)) if isinstance(value, list | tuple) else isinstance(value, Array | Number)


def adopted(value: Any) -> Array:
    """Any array, or nested lists of numbers, as one of the graph that is being traced."""
    if isinstance(value, Array) and isinstance(value._storage, Buffer):
        return value
    if isinstance(value, list | tuple) and _has_traced(value):
        from ._operations import full, stack

        return stack(
            [adopted(it) if not is_constant(it) and not isinstance(it, Number) else full((), it) for it in value]
        )
    array = _trace.current().capture(np.asarray(value) if isinstance(value, list | tuple) else value)
    if array is None:
        raise InputError(f"an array is needed here, and not a `{type(value).__name__}`")
    return array


def dtype_or(dtype: Any, default: DType) -> DType:
    return default if dtype is None else dtype_of(dtype)
