"""Arrays in a kernel: views of an argument, of workgroup memory, or of the thread's own.

A vector or a matrix is a small array. Arithmetic on arrays goes element by element into a new one of the thread's,
and the compiler keeps that in registers unless the run decides an index into it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._dtypes import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    U8,
    DType,
    common,
    dtype_of,
    is_float,
    is_record,
    limits,
    native,
    scalar_name,
)
from .._layout import Layout, Pick, shape_of
from .._numbers import UFUNCS, Number, is_constant, with_operators
from ..errors import KernelError
from . import integers
from .arithmetic import Type, choose, common_type, extreme, of_numpy
from .scalars import (
    NeedsConstant,
    Scalar,
    bounds,
    checked,
    constant,
    convert,
    describe,
    distance,
    emit,
    is_integer,
    is_number,
    kind,
    once,
    settled,
    weak_integer,
)
from .script import current

#: The most elements in an array that a kernel computes on as a whole.
MAX_ELEMENTS = 1024
#: Fills and reductions of more elements are loops.
_MAX_UNROLLED = 128


@dataclass(eq=False)
class Memory:
    """`space` is `Buffer`, `Workgroup` or `Private`."""

    space: str
    dtype: DType
    bytes: int
    name: str = ""
    #: The position of its argument, if it is a buffer.
    argument: int | None = None
    #: Why it cannot be stored to, if so.
    refusal: str | None = None
    #: A variable that may be one of several arrays is a copy. These are those arrays, and the copies of it.
    origins: set[Memory] = field(default_factory=set)
    copies: set[Memory] = field(default_factory=set)
    #: Whether one of those has been stored to, so that Python might see other elements here.
    is_stale: bool = False

    def stands_for(self, other: Memory) -> None:
        for origin in {other, *other.origins}:
            self.origins.add(origin)
            origin.copies.add(self)

    def number(self, cell: DType) -> int:
        """Its memory in the script, as a list of such cells."""

        def declare() -> int:
            script, count = current(), self.bytes // cell.itemsize
            script.bindings += [] if self.argument is None else [self.argument]
            return script.memory(cell, {self.space: (self.name, count) if self.space == "Buffer" else count})

        return int(once((self, cell), declare))


def is_late(index: Any) -> bool:
    return isinstance(index, Scalar | Number)


def is_one_number(value: Any) -> bool:
    """Whether it is an array with no axis, such as the result of a sum, which reads as a number."""
    return isinstance(value, View) and not value.shape and not is_record(value.dtype)


class View:
    """An array in a kernel. It is indexed as NumPy's are, and a small one has their arithmetic."""

    memory: Memory
    layout: Layout

    def __init__(self, memory: Memory, layout: Layout) -> None:
        self.__dict__.update(memory=memory, layout=layout)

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
    def dtype(self) -> DType:
        return native(self.layout.dtype)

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
        if any(isinstance(end, Scalar) for it in keys if isinstance(it, slice) for end in (it.start, it.stop, it.step)):
            return self._window(keys)
        try:
            layout = self.layout.index(key, is_late)
        except IndexError:
            if not all(is_late(it) or isinstance(it, int) for it in keys) or len(keys) > self.ndim:
                raise
            # The line may be one that no thread gets to with this shape.
            layout = self.layout.index(tuple(it if is_late(it) else weak_integer(it) for it in keys), is_late)
        known = len(self.layout.picks)
        return View(
            self.memory, replace(layout, picks=layout.picks[:known] + tuple(map(from_start, layout.picks[known:])))
        )

    def _window(self, keys: tuple[Any, ...]) -> View:
        """Indexes by slices such as `y - 1 : y + 2`. Each becomes a pick of its start, and a slice from 0."""
        layout, axis, rest = self.layout, 0, []
        for key in keys:
            if isinstance(key, slice) and any(isinstance(end, Scalar) for end in (key.start, key.stop, key.step)):
                length = None if isinstance(key.step, Scalar) else distance(key.start, key.stop)
                if length is None or length <= 0 or (key.step or 1) < 0 or axis >= self.ndim:
                    raise NeedsConstant(
                        "the ends of a slice have to be constants, or one index plus constants as in `i - 1 : i + 2`. "
                        "Write `for k in range(start, stop)`"
                    )
                if bounds(key.start)[0] < 0 or bounds(key.stop)[1] > self.shape[axis]:
                    raise NeedsConstant(
                        "this slice may pass an end of its axis, where Python would shorten it. Keep the index inside "
                        "with an `if` or a smaller grid, or write `for k in range(start, stop)`"
                    )
                pick = from_start(Pick(key.start, self.shape[axis] - length + 1, layout.strides[axis]))
                layout, key = replace(layout, picks=(*layout.picks, pick)), slice(0, length, key.step)
            rest.append(key)
            if key is Ellipsis:
                axis += self.ndim - sum(it is not None and it is not Ellipsis for it in keys)
            elif key is not None:
                axis += 1
        return View(self.memory, layout).part(tuple(rest))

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

    def cell(self, stores: bool, byte: int | None = None) -> Any:
        """The script's name for this one element, or for one of its bytes."""
        memory, layout, script = self.memory, self.layout, current()
        if stores and memory.refusal:
            raise NeedsConstant(memory.refusal)
        if memory.is_stale and not stores:
            raise NeedsConstant(
                "a branch or a loop has given this array a second name on only some paths, and that has been "
                "stored to. Give each name its own `copy()`, or choose an index into one array"
            )
        for other in memory.origins | memory.copies if stores else ():
            other.is_stale = True
        if memory.argument is not None:
            script.accesses.append((memory.argument, stores, next(iter(script.loops), None)))
        cell = U8 if byte is not None or self.dtype == BOOL and memory.space == "Buffer" else self.dtype
        axes = [(pick.index.id, pick.extent, pick.stride // cell.itemsize) for pick in layout.picks]
        return memory.number(cell), (layout.offset + (byte or 0)) // cell.itemsize, axes

    @property
    def is_plain(self) -> bool:
        """Whether one access moves an element. One that is misaligned or in another byte order moves by bytes."""
        steps = (self.layout.offset, *(pick.stride for pick in self.layout.picks))
        return self.layout.dtype.isnative and all(step % self.dtype.itemsize == 0 for step in steps)

    def _bytes(self) -> Iterator[tuple[int, int]]:
        """Each byte of an element, with the shift that takes it to its place."""
        order = range(self.dtype.itemsize)
        return zip(order if self.layout.dtype.isnative else reversed(order), range(0, 64, 8), strict=False)

    def load(self) -> Scalar:
        dtype = self.dtype
        if self.is_plain:
            is_byte = dtype == BOOL and self.memory.space == "Buffer"
            return convert(emit(U8 if is_byte else dtype, "Load", self.cell(False)), dtype)
        word = np.dtype(f"u{dtype.itemsize}")
        parts = (
            integers.binary("Shl", convert(emit(U8, "Load", self.cell(False, at)), word), by)
            for at, by in self._bytes()
        )
        return emit(
            dtype, "Bitcast", scalar_name(dtype), functools.reduce(functools.partial(integers.binary, "Or"), parts)
        )

    def store(self, value: Any) -> None:
        if isinstance(value, View) and value.size == 1:
            value = value.elements().flat[0]
        number = checked(value, self.dtype)
        if self.is_plain:
            is_byte = self.dtype == BOOL and self.memory.space == "Buffer"
            emit(BOOL, "Store", self.cell(True), convert(number, U8) if is_byte else number)
            return
        word = np.dtype(f"u{self.dtype.itemsize}")
        bits = emit(word, "Bitcast", scalar_name(word), number)
        for at, by in self._bytes():
            emit(BOOL, "Store", self.cell(True, at), convert(integers.binary("Shr", bits, by), U8))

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

    def __matmul__(self, other: Any) -> Any:
        if self._is_long and isinstance(other, View) and other.shape == self.shape:
            return folded(operator.add, self.size, lambda at: self[at] * other[at])
        return packed(np.matmul(*operands_of(self, other)))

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
        whole = self if self.layout.is_contiguous else self.copy()
        return View(whole.memory, whole.layout.reshaped(shape[0] if len(shape) == 1 else shape))

    def ravel(self) -> View:
        return self.reshape(-1)

    def flatten(self) -> View:
        return self.copy().ravel()

    def transpose(self, *axes: Any) -> View:
        order: Any = axes[0] if len(axes) == 1 and isinstance(axes[0], Sequence) else axes
        return View(self.memory, self.layout.transposed(order or None))

    def dot(self, other: Any) -> Any:
        is_product = self._is_long and isinstance(other, View) and other.ndim == 1
        return self @ other if is_product else packed(np.dot(*operands_of(self, other)))

    def trace(self) -> Any:
        return View.of(np.diagonal(self.elements()), self.dtype).sum(-1)

    @property
    def _sum_type(self) -> DType:
        return self.dtype if is_float(self.dtype) else np.zeros(0, self.dtype).sum().dtype

    def cumsum(self, axis: int | None = None) -> Any:
        return packed(np.cumsum(self.astype(self._sum_type).elements(), axis))

    @property
    def _is_long(self) -> bool:
        """Whether it is a line that a loop goes through, since an operation for each element would be too much code."""
        return self.ndim == 1 and self.size > _MAX_UNROLLED and not is_record(self.dtype)

    def _reduce(self, combine: Callable[[Any, Any], Any], axis: int | None, dtype: DType | None = None) -> Any:
        if self._is_long and axis in (None, 0, -1):
            return folded(combine, self.size, lambda at: convert(self[at], self.dtype if dtype is None else dtype))
        items = (self if dtype is None or dtype == self.dtype else self.astype(dtype)).elements()
        return packed(np.frompyfunc(combine, 2, 1).reduce(items.ravel() if axis is None else items, axis or 0))

    def sum(self, axis: int | None = None) -> Any:
        return self._reduce(operator.add, axis, self._sum_type)

    def prod(self, axis: int | None = None) -> Any:
        return self._reduce(operator.mul, axis, self._sum_type)

    def mean(self, axis: int | None = None) -> Any:
        return self.sum(axis) / (self.size if axis is None else self.shape[axis])

    def var(self) -> Any:
        return elementwise(np.square, elementwise(np.subtract, self, self.mean())).mean()

    def std(self) -> Any:
        return np.sqrt(self.var())

    def min(self, axis: int | None = None) -> Any:
        return self._reduce(functools.partial(of_numpy, np.minimum), axis)

    def max(self, axis: int | None = None) -> Any:
        return self._reduce(functools.partial(of_numpy, np.maximum), axis)

    def sort(self) -> None:
        for at in np.ndindex(self.shape[:-1]):
            line = self.part(at)
            line.assign(in_order(list(line.elements())))

    def _position_of(self, beats: np.ufunc) -> Any:
        """That of the first element that no other beats, or of the first NaN."""
        best, *rest = self.elements().flat
        position: Any = 0
        for at, own in enumerate(rest, 1):
            wins = (beats(own, best) | np.isnan(own)) & ~np.isnan(best)
            best, position = choose(wins, own, best), choose(wins, at, position)
        return convert(position, I64)

    def argmin(self) -> Any:
        return self._position_of(np.less)

    def argmax(self) -> Any:
        return self._position_of(np.greater)

    def any(self, axis: int | None = None) -> Any:
        return self._reduce(operator.or_, axis, BOOL)

    def all(self, axis: int | None = None) -> Any:
        return self._reduce(operator.and_, axis, BOOL)

    def __repr__(self) -> str:
        return describe(self)


with_operators(View)


def from_start(pick: Pick) -> Pick:
    """The same with an `int32` that counts from the axis's start, and that is outside the axis if the index is."""
    index = settled(pick.index)
    if not is_integer(index) or kind(index) == BOOL:
        raise IndexError(f"an index is an integer, and not {describe(index)}. Write `int(x)`, or divide with `//`")
    lowest, highest = bounds(index)
    # A `uint32` that is too large wraps to a negative coordinate, which is outside too.
    if kind(index) is not int and highest > limits(I32)[1] and (lowest < 0 or highest >> 32):
        index = extreme(np.minimum, weak_integer(index), limits(I32)[1])
        index = extreme(np.maximum, index, limits(I32)[0]) if lowest < 0 else index
    coordinate = convert(index, I32)
    if lowest < 0:
        from_end = integers.binary("Add", coordinate, pick.extent)
        coordinate = integers.select(integers.compare("Lt", coordinate, 0), from_end, coordinate)
    return replace(pick, index=coordinate)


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


def in_order(numbers: list[Any]) -> list[Any]:
    """Sorted, with NaNs last, by Batcher's merge exchange. It has no branches, and what is not used is dropped."""
    items, count = list(numbers), len(numbers)
    sizes = [1 << bit for bit in reversed(range(max(count - 1, 0).bit_length()))]
    for size in sizes:
        for gap, side in [(size, 0), *((larger - size, size) for larger in sizes if larger > size)]:
            for at in (at for at in range(count - gap) if at & size == side):
                a, b = items[at], items[at + gap]
                if is_constant(a) and is_constant(b):
                    pair = (b, a) if b < a or np.isnan(a) else (a, b)
                elif is_integer(a) and is_integer(b):
                    pair = extreme(np.minimum, a, b), extreme(np.maximum, a, b)
                else:
                    swaps = convert((b < a) | np.isnan(a), BOOL)
                    pair = choose(swaps, b, a), choose(swaps, a, b)
                items[at], items[at + gap] = pair
    return items


def default_float() -> DType:
    """That of a vector or a local array that has only Python's floats."""
    return F64 if current().wants_f64 else F32


def lookup(items: Sequence[Any] | np.ndarray[Any, Any], index: Any) -> Any:
    """`items[index]` of a tuple, a list or a constant array, where only the run knows the index."""
    if not isinstance(items, np.ndarray) and kind(index) == BOOL:
        index = weak_integer(index)
    items = list(items)
    if items and all(map(is_number, items)):
        own, at = common_type(items), from_start(Pick(index, len(items), 0)).index
        if own.dtype == I64 and not own.is_weak and all(map(is_constant, items)):
            # NumPy's integers have 64 bits unless they are asked for less, and most tables of them are offsets.
            return convert(lookup([int(item) for item in items], index), I64)
        own = own.joined(Type.of(0)) if own.is_weak_integer else own
        columns = zip(*map(own.parts, items), strict=True)
        return own.whole([emit(column[0].dtype, "Lookup", [it.id for it in column], at) for column in columns])
    if items and all(isinstance(item, tuple | list | np.ndarray) and len(item) == len(items[0]) for item in items):
        row = tuple(lookup(column, index) for column in zip(*items, strict=True))
        if isinstance(items[0], np.ndarray):
            return View.of(row, items[0].dtype)
        return getattr(items[0], "_make", tuple)(row)
    raise NeedsConstant("only the run knows this index, so the items have to be numbers, or tuples that are alike")


def zeros(shape: Any, dtype: DType, value: Any = 0) -> View:
    """A new array of the thread's."""
    made = View.new("Private", shape, dtype)
    if made.size <= _MAX_UNROLLED:
        made.assign(value)
        return made
    with counting(made.size) as position:
        made.ravel()[position] = value
    return made


def folded(combine: Callable[[Any, Any], Any], count: int, item: Callable[[Any], Scalar]) -> Scalar:
    """`functools.reduce` of some items of one type, as a loop."""
    total = View.of(item(0))
    with counting(count, 1) as position:
        total.store(combine(total.load(), item(position)))
    return total.load()


@contextmanager
def counting(count: int, start: int = 0) -> Iterator[Scalar]:
    """A loop of the kernel's around the body of a `with`, which gets the counter."""
    script = current()
    counter = (script.memory(I32, "Variable"), 0, ())
    emit(BOOL, "Store", counter, constant(start, I32))
    with script.region("Loop") as label:
        position = emit(I32, "Load", counter)
        with script.region("If", integers.negation(integers.compare("Lt", position, count)).id):
            script.emit("Exit", label)
        yield Scalar(position.id, I32, bounds=(start, max(count - 1, start)))
        emit(BOOL, "Store", counter, integers.binary("Add", position, 1))
