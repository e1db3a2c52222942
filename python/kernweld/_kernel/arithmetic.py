"""Which type an operation on numbers is done in."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._dtypes import BOOL, F32, F64, I32, I64, U32, U64, DType, Kind, common, is_float, limits, resolve
from .._numbers import Bounds, is_constant
from . import floats, integers
from .scalars import (
    NeedsConstant,
    Scalar,
    bounds,
    checked,
    convert,
    fits,
    holder,
    is_integer,
    is_vague,
    is_weak,
    kind,
    settled,
    weak,
    weak_float,
    widest_float,
)
from .script import current

_LOGICAL: dict[np.ufunc, str] = {np.logical_and: "And", np.logical_or: "Or", np.logical_xor: "Xor"}
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def operate(ufunc: np.ufunc, *operands: Any) -> Scalar:
    """One of Python's operators. Among Python's own numbers, the result is one of those too."""
    operands = tuple(map(settled, operands))
    if any(map(has_sign, operands)):
        return _by_sign(functools.partial(operate, ufunc), operands)
    if not all(map(is_weak, operands)):
        return of_numpy(ufunc, *operands)
    are_integers = all(map(is_integer, operands))
    if ufunc in _BITWISE and all(kind(operand) == BOOL for operand in operands):
        result = integers.of_type(ufunc, BOOL, *operands)
    elif are_integers and ufunc in integers.COMPARISONS:
        result = integers.comparison(ufunc, *operands)
    elif are_integers and ufunc is not np.true_divide and not (ufunc is np.power and _gives_fractions(operands[1])):
        return integers.of_weak(ufunc, *operands)
    elif ufunc in (*_BITWISE, np.invert, np.left_shift, np.right_shift):
        raise TypeError(f"`{ufunc.__name__}` takes no floats")
    else:
        result = floats.of_type(ufunc, precision(ufunc, *operands), *operands)
    result.is_weak = True
    return result


def has_sign(value: Any) -> bool:
    return isinstance(value, Scalar) and value.sign is not None


def _by_sign(function: Callable[..., Scalar], operands: tuple[Any, ...]) -> Scalar:
    """Computes it for a negative operand and for an unsigned one, and chooses."""
    split = next(filter(has_sign, operands))
    sides = (weak(split, own, convert(split, I32)) for own in ((limits(I64)[0], -1), limits(U64)))
    return choose(split.sign, *(function(*(side if it is split else it for it in operands)) for side in sides))


def _gives_fractions(exponent: Any) -> bool:
    """Whether a power of one of Python's integers is a float, which follows the exponent's sign."""
    lowest, highest = bounds(exponent)
    if not isinstance(exponent, Scalar):
        return bool(exponent < 0)
    if lowest < 0 < highest:
        raise NeedsConstant(
            "this power is an integer or a float, by a sign that only the run knows. "
            "Write `b ** max(e, 0)` for an integer, or `float(b) ** e`"
        )
    return lowest < 0


def precision(ufunc: np.ufunc, *operands: Any) -> DType:
    """The type that holds a Python float which is computed from these.

    It has 64 bits, but `math` keeps the precision of a `float32`, and so does what follows from that and constants.
    """
    held = [it.dtype for it in operands if isinstance(it, Scalar) and is_float(it.dtype)]
    is_lacking = not current().has_f64_functions and floats.is_approximated(ufunc, *operands)
    return F32 if (held and F64 not in held or is_lacking) and not current().wants_f64 else widest_float()


def of_numpy(ufunc: np.ufunc, *operands: Any) -> Scalar:
    """One of NumPy's functions, or an operator with one of its numbers."""
    operands = tuple(map(settled, operands))
    if ufunc in _LOGICAL:
        return integers.binary(_LOGICAL[ufunc], *(convert(operand, BOOL) for operand in operands))
    if ufunc is np.logical_not:
        return integers.negation(convert(operands[0], BOOL))
    if ufunc in integers.COMPARISONS and all(map(is_integer, operands)):
        return integers.comparison(ufunc, *operands)
    dtype, *_, result = resolve(ufunc, *map(kind, operands))
    if is_float(dtype):
        return floats.of_type(ufunc, dtype, *operands)
    for operand in filter(is_constant, operands):
        checked(operand, dtype)
    if (
        dtype == I64
        and ufunc is not np.power
        and all(fits(bounds(it), I64) for it in operands)
        and fits(integers.bounds_after(ufunc, *map(bounds, operands)), I64)
    ):
        # Indices come to this type through NumPy's constants, and should still be computed in 32 bits.
        return convert(integers.of_weak(ufunc, *operands), result)
    return convert(integers.of_type(ufunc, dtype, *operands), result)


@dataclass(frozen=True)
class Type:
    """What a variable can hold."""

    dtype: DType
    is_weak: bool
    bounds: Bounds = (0, 0)

    @staticmethod
    def of(value: Any) -> Type:
        own = kind(value)
        if has_sign(value):
            return Type(I64, True, integers.hull(limits(I64), limits(U64)))
        if own is int:
            return Type(holder(bounds(value)), True, bounds(value))
        if own is float:
            return Type(value.dtype if isinstance(value, Scalar) else widest_float(), True)
        assert isinstance(own, np.dtype)
        return Type(own, is_weak(value))

    @property
    def is_weak_integer(self) -> bool:
        return self.is_weak and self.dtype.kind in "iu"

    def joined(self, other: Type) -> Type:
        """Python gives a variable the type of each value in turn. Here it has one type for both."""
        both = (self, other)
        if self == other:
            return self
        if not (self.is_weak and other.is_weak):
            dtype = common(*(it.dtype if not it.is_weak or it.dtype == BOOL else it.python_type for it in both))
            for own in (it.bounds for it in both if it.is_weak_integer and dtype.kind in "iu"):
                # A -1 must not become 255 beside a `uint8`, but a hash that starts from a seed has to wrap.
                if not fits(own, dtype) and not (dtype in (U32, U64) and is_vague(own)):
                    dtype = holder(integers.hull(own, limits(dtype)))
            return Type(dtype, False)
        if held := [it.dtype for it in both if is_float(it.dtype)]:
            return Type(F64 if F64 in held else F32, True)
        own = integers.hull(*(it.bounds if it.is_weak_integer else (0, 1) for it in both))
        return Type(holder(own), True, own)

    @property
    def python_type(self) -> Kind:
        return float if is_float(self.dtype) else int

    def widened(self, later: Type) -> Type:
        """As `joined`, for a loop. A bound that moves goes to the end of a type, so that the search for it ends."""
        both = self.joined(later)
        if not (self.is_weak_integer and both.is_weak_integer):
            return both
        lowest = next((it for it in (0, -1, -(1 << 31)) if it <= both.bounds[0]), -(1 << 63))
        ends = ((1 << 30), (1 << 31) - 1, (1 << 32) - 1, (1 << 63) - 1)
        highest = next((it for it in ends if both.bounds[1] <= it), (1 << 64) - 1)
        own = (
            self.bounds[0] if both.bounds[0] == self.bounds[0] else lowest,
            self.bounds[1] if both.bounds[1] == self.bounds[1] else highest,
        )
        return Type(holder(own), True, own)

    @property
    def _needs_sign(self) -> bool:
        return self.bounds[0] < 0 and self.bounds[1] > limits(I64)[1]

    @property
    def cells(self) -> tuple[DType, ...]:
        """The types of the parts that hold a value."""
        if self._needs_sign:
            return I64, BOOL, I32
        return (self.dtype, I32) if self.is_weak_integer and not fits(self.bounds, I32) else (self.dtype,)

    def parts(self, value: Any) -> list[Scalar]:
        if not self._needs_sign:
            return [convert(value, dtype) for dtype in self.cells]
        sign = value.sign if has_sign(value) else integers.comparison(np.less, settled(value), 0)
        return [convert(value, I64), sign, convert(value, I32)]

    def whole(self, parts: list[Scalar]) -> Scalar:
        if self.is_weak_integer:
            made = weak(parts[0], self.bounds, parts[-1])
            made.sign = parts[1] if self._needs_sign else None
            return made
        return Scalar(parts[0].id, self.dtype, self.is_weak)


def common_type(values: list[Any]) -> Type:
    types = [Type.of(settled(value)) for value in values]
    narrow = Type(F32, True)
    if narrow in types:
        # A constant does not widen what `math` made of a `float32`.
        types = [
            it if isinstance(value, Scalar) or kind(value) is not float else narrow
            for it, value in zip(types, values, strict=True)
        ]
    found = types[0]
    for other in types[1:]:
        found = found.joined(other)
    return found


def as_scalar(value: Any) -> Scalar:
    """Any number, as one of the run's of the same type."""
    own = common_type([value])
    return own.whole(own.parts(value))


def choose(condition: Scalar, then: Any, otherwise: Any) -> Scalar:
    own = common_type([then, otherwise])
    return own.whole(
        [integers.select(condition, *it) for it in zip(own.parts(then), own.parts(otherwise), strict=True)]
    )


def with_gradient(value: Any, surrogate: Any) -> Any:
    """The first number, with the derivative of the second."""
    if is_integer(value) and is_integer(surrogate):
        return value
    own = common_type([value] if is_integer(surrogate) else [value, surrogate])
    return own.whole([integers.binary("WithGradient", *own.parts(value), *own.parts(surrogate))])


def extreme(ufunc: np.ufunc, a: Any, b: Any) -> Scalar:
    """Python's `min` or `max`, which gives its first operand unless the second beats it."""
    a, b = settled(a), settled(b)
    if has_sign(a) or has_sign(b):
        return _by_sign(functools.partial(extreme, ufunc), (a, b))
    if is_integer(a) and is_integer(b) and BOOL not in (Type.of(a).dtype, Type.of(b).dtype):
        exact = integers.of_weak(ufunc, a, b)
        if is_weak(a) and is_weak(b):
            return exact
        dtype = common(kind(a), kind(b))
        return convert(exact, dtype if not is_float(dtype) and fits(exact.bounds, dtype) else exact.dtype)
    return choose(operate(np.less if ufunc is np.minimum else np.greater, b, a), b, a)


def of_math(ufunc: np.ufunc, *operands: Any) -> Scalar:
    """A function of `math`, which takes and gives Python's floats."""
    operands = tuple(map(settled, operands))
    result = floats.of_type(ufunc, precision(ufunc, *operands), *operands)
    return weak_float(result, result.dtype) if is_float(result.dtype) else Scalar(result.id, BOOL, True)
