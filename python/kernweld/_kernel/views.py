"""Arrays in a kernel: views of an argument, of workgroup memory, or of the thread's own.

A vector or a matrix is a small array. Arithmetic on arrays goes element by element into a new one of the thread's,
and the compiler keeps that in registers unless the run decides an index into it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._dtypes import F32, F64, DType, common, dtype_of, is_float, is_record
from .._layout import Layout, shape_of
from .._numbers import UFUNCS, with_operators
from ..errors import KernelError
from .arithmetic import of_numpy
from .indices import indexed, is_late
from .loops import MAX_UNROLLED, counting
from .memory import Located, Memory
from .scalars import describe, is_number, kind, settled
from .script import current
from .sorting import in_order

#: The most elements in an array that a kernel computes on as a whole.
MAX_ELEMENTS = 1024


def is_one_number(value: Any) -> bool:
    """Whether it is an array with no axis, such as the result of a sum, which reads as a number."""
    return isinstance(value, View) and not value.shape and not is_record(value.dtype)


def _reduction(name: str) -> Any:
    def method(self: View, *arguments: Any, **keywords: Any) -> Any:
        from . import reductions

        return getattr(reductions, name)(self, *arguments, **keywords)

    return method


class View(Located):
    """An array in a kernel. It is indexed as NumPy's are, and a small one has their arithmetic."""

    @staticmethod
    def new(space: str, shape: Any, dtype: DType) -> View:
        if is_record(dtype):
            raise KernelError("only an argument can have records. Keep their fields in variables, or in a tuple")
        layout = Layout.dense(dtype, shape_of(shape))
        return View(Memory(space, dtype, max(layout.size, 1) * dtype.itemsize), layout)

    @staticmethod
    def of(value: Any, dtype: DType | None = None, weak_floats: DType = F64) -> View:
        """A new array, as `numpy.array` makes one."""
        items = elements(value)
        if dtype is None:
            kinds = [kind(settled(item)) for item in items.flat] or [float]
            dtype = common(*kinds)
            has_floats = any(isinstance(it, np.dtype) and is_float(it) for it in kinds)
            dtype = weak_floats if is_float(dtype) and not has_floats else dtype
        made = View.new("Private", items.shape, dtype)
        made.assign(items[()])
        return made

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def T(self) -> View:
        return View(self.memory, self.layout.transposed())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("this has no axis")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def part(self, key: Any) -> View:
        """As indexing, but one element stays a view."""
        keys = key if isinstance(key, tuple) else (key,)
        if any(isinstance(it, View | list | np.ndarray) for it in keys):
            raise KernelError("a kernel cannot index by an array or a list. Write `a[tuple(v)]`, or a loop")
        return View(self.memory, indexed(self.layout, key))

    def value(self) -> Any:
        return self if self.shape or is_record(self.dtype) else self.load()

    def __getitem__(self, key: Any) -> Any:
        part = self.part(key)
        return part if any(it is Ellipsis for it in (key if isinstance(key, tuple) else (key,))) else part.value()

    def __setitem__(self, key: Any, value: Any) -> None:
        self.part(key).assign(value)

    def _member(self, name: str) -> Any:
        if self.layout.has_field(name):
            return name
        if name in tuple("xyzw") and self.ndim == 1 and "xyzw".index(name) < self.size <= 4:
            return "xyzw".index(name)
        raise AttributeError(f"{describe(self)} in a kernel has no attribute `{name}`")

    def __getattr__(self, name: str) -> Any:
        return self[self._member(name)]

    def __setattr__(self, name: str, value: Any) -> None:
        self[self._member(name)] = value

    def store(self, value: Any) -> None:
        if isinstance(value, View) and value.size == 1:
            value = value.elements().flat[0]
        super().store(value)

    def each(self) -> Iterator[tuple[tuple[int, ...], View]]:
        if self.size > MAX_ELEMENTS:
            raise KernelError(
                f"this works on all {self.size} elements of an array in each thread, and the limit is {MAX_ELEMENTS}. "
                "Index the array, or write a loop"
            )
        return ((at, View(self.memory, self.layout.index(at, is_late))) for at in np.ndindex(self.shape))

    def elements(self) -> np.ndarray[Any, Any]:
        """Its numbers, in an array of objects."""
        if is_record(self.dtype):
            raise KernelError(f"a record is no number. Take one of its fields: {', '.join(self.dtype.names or ())}")
        found = np.empty(self.shape if self.size <= MAX_ELEMENTS else (), object)
        for at, element in self.each():
            found[at] = element.load()
        return found

    def assign(self, value: Any) -> None:
        if is_record(self.dtype):
            names = self.dtype.names or ()
            if isinstance(value, View) and is_record(value.dtype):
                value = tuple(value[name] for name in value.dtype.names or ())
            parts = value if isinstance(value, tuple) else (value,) * len(names)
            for name, part in zip(names, parts, strict=True):
                self.part(name).assign(part)
        elif not self.shape:
            self.store(value)
        else:
            items = np.broadcast_to(elements(value), self.shape)
            for at, element in self.each():
                element.store(items[at])

    def _operate(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        return elementwise(UFUNCS[function], *operands)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        from .._dispatch import apply

        return apply(ufunc, method, operands, options)

    def __rmatmul__(self, other: Any) -> Any:
        return packed(np.matmul(*operands_of(other, self)))

    def __bool__(self) -> bool:
        raise KernelError("an array is neither true nor false. Index it, or use its `any()` or `all()`")

    __hash__ = object.__hash__

    def copy(self) -> View:
        return View.of(self, self.dtype)

    def astype(self, dtype: Any) -> View:
        return View.of(self, dtype_of(dtype))

    def fill(self, value: Any) -> None:
        self.assign(value)

    def reshape(self, *shape: Any) -> View:
        layout = self.layout.restrided(shape[0] if len(shape) == 1 else shape)
        return self.ravel().reshape(*shape) if layout is None else View(self.memory, layout)

    def ravel(self) -> View:
        if not self.layout.is_contiguous and self.size > MAX_ELEMENTS:
            raise KernelError(
                "this array does not lie in C's order, so each thread would copy all of it for this shape. "
                "Give the kernel its `copy()`, or index it by its axes"
            )
        return (self if self.layout.is_contiguous else self.copy()).reshape(-1)

    def flatten(self) -> View:
        return self.copy().ravel()

    def transpose(self, *axes: Any) -> View:
        order: Any = axes[0] if len(axes) == 1 and isinstance(axes[0], Sequence) else axes
        return View(self.memory, self.layout.transposed(order or None))

    __matmul__, dot, trace, cumsum = map(_reduction, ("matmul", "dot", "trace", "cumsum"))
    sum, prod, mean, var, std, min, max = map(_reduction, ("sum", "prod", "mean", "var", "std", "min", "max"))
    argmin, argmax, any, all = map(_reduction, ("argmin", "argmax", "any", "all"))

    def sort(self) -> None:
        for at in np.ndindex(self.shape[:-1]):
            line = self.part(at)
            line.assign(in_order(list(line.elements())))

    def __repr__(self) -> str:
        return describe(self)


with_operators(View)


def elements(value: Any) -> np.ndarray[Any, Any]:
    """The numbers of a number, an array or nested sequences, in an array of objects."""
    if isinstance(value, View):
        return value.elements()
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value
    value = value[()] if isinstance(value, np.ndarray) else value
    if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str):
        return np.stack([elements(item) for item in value]) if len(value) else np.empty(0, object)
    if not is_number(value):
        raise KernelError(f"a number is needed here, and not {describe(value)}")
    found = np.empty((), object)
    found[()] = value
    return found


def operands_of(*values: Any) -> list[np.ndarray[Any, Any]]:
    """The elements of each. As in NumPy a sequence is made an array first, but it does not widen one of floats."""
    has_floats = any(isinstance(it, View) and is_float(it.dtype) for it in values)
    return [elements(View.of(it) if isinstance(it, Sequence) and not has_floats else it) for it in values]


def packed(items: Any) -> Any:
    """An array of objects as an array of the thread's, or as its one number if it has no axis."""
    if not isinstance(items, np.ndarray):
        return items
    return View.of(items) if items.shape else items[()]


def elementwise(function: Any, *operands: Any) -> Any:
    """A NumPy function, or any function of numbers, on arrays that broadcast."""
    apply = functools.partial(of_numpy, function) if isinstance(function, np.ufunc) else function
    arrays = np.broadcast_arrays(*operands_of(*operands))
    results = np.empty(arrays[0].shape, object)
    for at in np.ndindex(results.shape):
        results[at] = apply(*(array[at] for array in arrays))
    return packed(results)


def default_float() -> DType:
    """That of a vector or a local array that has only Python's floats."""
    return F64 if current().wants_f64 else F32


def zeros(shape: Any, dtype: DType, value: Any = 0) -> View:
    """A new array of the thread's."""
    made = View.new("Private", shape, dtype)
    if made.size <= MAX_UNROLLED:
        made.assign(value)
        return made
    with counting(made.size) as position:
        made.ravel()[position] = value
    return made
