"""A number that only the run knows, and its conversions.

Python's own integers have no width. One here has bounds, and is held in 32 bits where those allow. Otherwise it has
64, and its low 32 bits are computed beside those, since an index needs no more. The compiler drops what is not used.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    U64,
    DType,
    Kind,
    bits_of,
    dtype_of,
    is_float,
    limits,
    name_of,
    scalar_name,
)
from .._numbers import LARGE, UFUNCS, Bounds, Number, is_constant, kind_of, with_operators
from ..errors import KernelError
from .script import current


class NeedsConstant(KernelError):
    """Python needs a value that only the run knows. Unrolling a loop may give it one."""


class Scalar:
    """A number in a kernel that depends on the thread or on an array."""

    def __init__(self, id: int, dtype: DType, is_weak: bool = False, bounds: Bounds | None = None) -> None:
        self.id = id
        #: The type that holds it.
        self.dtype = dtype
        #: Whether it is one of Python's numbers, and not of NumPy's.
        self.is_weak = is_weak
        self.bounds: Bounds = bounds or ((0, 0) if is_float(dtype) else limits(dtype))
        #: Its low 32 bits as an `int32`, if it is an integer of 64 and those are known apart.
        self.low = id
        #: Whether it is negative, where one path brings a sign and another all 64 bits, as a seed and its hash do.
        self.sign: Scalar | None = None
        #: It as another integer plus a constant, so that a slice's length can be known when its ends are not.
        self.origin = id, 0

    @property
    def kind(self) -> Kind:
        return self.dtype if not self.is_weak or self.dtype == BOOL else float if is_float(self.dtype) else int

    def _operate(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        from .arithmetic import operate

        return operate(UFUNCS[function], *operands) if all(map(is_number, operands)) else NotImplemented

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        from .._dispatch import apply

        return apply(ufunc, method, operands, options)

    def astype(self, dtype: Any) -> Scalar:
        return convert(self, dtype_of(dtype))

    def view(self, dtype: Any) -> Scalar:
        """The same bits as another type."""
        other = dtype_of(dtype)
        if self.is_weak or other.itemsize != self.dtype.itemsize or BOOL in (self.dtype, other):
            raise KernelError(
                f"{self!r} has no `view` as {name_of(other)}. Convert it to a NumPy type of that size first"
            )
        return emit(other, "Bitcast", scalar_name(other), self)

    def bit_count(self) -> Any:
        own: Any = self
        count: Any = np.bitwise_count(convert(abs(own), U64) if self.kind is int else own)
        return weak(count, (0, 64))

    def bit_length(self) -> Any:
        rest: Any = weak_integer(self) if is_integer(self) else self
        rest = abs(rest)
        for distance in (1, 2, 4, 8, 16, 32)[: 5 + (rest.dtype.itemsize == 8)]:
            rest |= rest >> distance
        return rest.bit_count()

    def item(self) -> Scalar:
        return self if self.dtype == BOOL else weak_float(self) if is_float(self.dtype) else weak_integer(self)

    def __index__(self) -> int:
        raise NeedsConstant("this needs a constant, and is given a number that only the run knows")

    def __bool__(self) -> bool:
        raise NeedsConstant(
            "this needs the value of a number that only the run knows. Write it out with `for` and `if`"
        )

    def __float__(self) -> float:
        return float(bool(self))

    def __hash__(self) -> int:
        raise NeedsConstant("a key has to be a constant. Index a tuple or an array instead")

    def __repr__(self) -> str:
        return _with_article(name_of(self.kind) if isinstance(self.kind, np.dtype) else self.kind.__name__)


with_operators(Scalar)


def is_number(value: Any) -> bool:
    return isinstance(value, Scalar | Number) or is_constant(value)


def kind(value: Any) -> Kind:
    return value.kind if isinstance(value, Scalar) else kind_of(value)


def is_integer(value: Any) -> bool:
    """Booleans count too."""
    own = kind(value)
    return own is int or isinstance(own, np.dtype) and not is_float(own)


def is_weak(value: Any) -> bool:
    if isinstance(value, Scalar):
        return value.is_weak
    return not isinstance(value.value if isinstance(value, Number) else value, np.generic)


def bounds(value: Any) -> Bounds:
    if kind(value) == BOOL:
        return 0, 1
    return within_64_bits(value.bounds) if isinstance(value, Scalar | Number) else (int(value), int(value))


def distance(start: Any, stop: Any) -> int | None:
    """`stop - start`, if both are one integer plus a constant."""
    if isinstance(start, Scalar) and isinstance(stop, Scalar) and start.origin[0] == stop.origin[0]:
        return stop.origin[1] - start.origin[1]
    return None


def fits(inner: Bounds, dtype: DType) -> bool:
    return limits(dtype)[0] <= inner[0] and inner[1] <= limits(dtype)[1]


def is_vague(own: Bounds) -> bool:
    """Whether bounds come from a type or from an argument, and so say little about the values that occur."""
    return own[1] - own[0] >= 1 << 31


def within_64_bits(own: Bounds) -> Bounds:
    """The bounds that a weak integer is taken to keep."""
    return own if fits(own, I64) or fits(own, U64) else limits(U64) if own[0] >= 0 else LARGE


def holder(own: Bounds) -> DType:
    """The type that holds a weak integer."""
    return I32 if fits(own, I32) else U64 if own[0] >= 0 and not fits(own, I64) else I64


def emit(dtype: DType, name: str, *operands: Any) -> Scalar:
    ids = (operand.id if isinstance(operand, Scalar) else operand for operand in operands)
    return Scalar(current().emit(name, *ids), dtype)


def once(key: Any, make: Callable[[], Any]) -> Any:
    """Computes something at the kernel's start, the first time that it is asked for."""
    script = current()
    if key not in script.known:
        with script.at(script.prologue):
            script.known[key] = make()
    return script.known[key]


def constant(value: Any, dtype: DType) -> Scalar:
    bits = int(bool(value)) if dtype == BOOL else bits_of(value, dtype)
    made: Scalar = once((dtype, bits), lambda: emit(dtype, "Constant", scalar_name(dtype), bits))
    return made


def uniform(number: Number, dtype: DType) -> Scalar:
    def bind() -> Scalar:
        script = current()
        script.bindings.append((number, dtype))
        memory = script.memory(dtype, {"Uniform": f"number {len(script.bindings)}"})
        return emit(dtype, "Load", (memory, 0, ()))

    made: Scalar = once((number.key, dtype), bind)
    return made


def on_device(number: Number) -> Any:
    """A number that follows a loop's counter, computed in the kernel."""
    from .library import call_on_numbers

    if number.source is None:
        return weak(uniform(number, I32), number.bounds)
    function, operands = number.source
    return call_on_numbers(function, [settled(operand) for operand in operands])


def settled(value: Any) -> Any:
    return on_device(value) if isinstance(value, Number) and value.evaluate is None else value


def convert(value: Any, dtype: DType) -> Scalar:
    """As NumPy's `astype`. A float that an integer cannot hold goes to the nearest that it can."""
    value = settled(value)
    if isinstance(value, Number):
        held = dtype if dtype.itemsize >= 4 else F32 if is_float(dtype) else I32
        return convert(uniform(value.converted(dtype), held), dtype)
    if is_constant(value):
        return constant(value, dtype)
    if not isinstance(value, Scalar):
        raise KernelError(f"a number is needed here, and not {describe(value)}")
    if value.sign is not None and is_float(dtype):
        signed = Scalar(value.id, I64)
        return emit(dtype, "Select", value.sign, convert(signed, dtype), convert(convert(signed, U64), dtype))
    if dtype == BOOL and value.dtype != BOOL:
        return emit(BOOL, "Compare", "Ne", value, constant(0, value.dtype))
    if value.low != value.id and dtype.kind in "iu" and dtype.itemsize <= 4:
        value = Scalar(value.low, I32, bounds=value.bounds if fits(value.bounds, I32) else None)
    made = Scalar(value.id, dtype) if value.dtype == dtype else emit(dtype, "Convert", scalar_name(dtype), value)
    if dtype.kind in "iu" and not is_float(value.dtype):
        made.bounds = value.bounds if fits(value.bounds, dtype) else made.bounds
        if dtype.itemsize == 8 and (value.low != value.id or value.dtype == I32):
            made.low = value.low
    return made


def checked(value: Any, dtype: DType) -> Scalar:
    """As `convert`, but NumPy refuses one of Python's integers that does not fit."""
    if type(value) is int and dtype.kind in "iu" and not fits((value, value), dtype):
        raise OverflowError(f"the integer {value} does not fit in {dtype}")
    return convert(value, dtype)


def weak(value: Scalar, own: Bounds, low: Scalar | None = None) -> Scalar:
    """An integer as one of Python's, given its bounds."""
    own = within_64_bits(own)
    low = convert(value, I32) if low is None else low
    made = Scalar(low.id if holder(own) == I32 else convert(value, holder(own)).id, holder(own), True, own)
    made.low = low.id
    return made


def weak_integer(value: Any) -> Scalar:
    value = settled(value)
    if isinstance(value, Scalar) and value.kind is int:
        return value
    own = bounds(value)
    return weak(convert(value, holder(own)), own, convert(value, I32))


def widest_float() -> DType:
    return F64 if current().has_f64 else F32


def weak_float(value: Any, dtype: DType | None = None) -> Scalar:
    held = dtype or widest_float()
    return Scalar(convert(value, held).id, held, True)


def truth(value: Any) -> Scalar | bool:
    if isinstance(value, Scalar | Number):
        return convert(value, BOOL)
    return operator.truth(value)


def describe(value: Any) -> str:
    from .views import View

    if isinstance(value, View):
        return f"an array of shape {value.shape}" if value.shape or not value.dtype.names else "a record"
    if isinstance(value, tuple | list):
        return f"a `{type(value).__name__}` of {len(value)}"
    return repr(value) if value is None or isinstance(value, Scalar) else _with_article(type(value).__name__)


def _with_article(name: str) -> str:
    return f"{'an' if name[0] in 'aeioAEIO' else 'a'} `{name}`"
