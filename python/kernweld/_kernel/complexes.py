"""Complex numbers in a kernel's variables, as pairs of floats. Those that are constants stay Python's own."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._numbers import OPERATORS, Number
from ..errors import KernelError
from .scalars import NeedsConstant, Scalar, describe, is_integer, is_number
from .sequences import selected


@dataclass(eq=False, repr=False)
class Complex:
    real: Any
    imag: Any

    @staticmethod
    def of(value: Any) -> Complex:
        if is_complex(value):
            return Complex(value.real, value.imag)
        if not is_number(value):
            raise KernelError(f"a complex number goes only with numbers, and not with {describe(value)}")
        return Complex(value * 1.0 if is_integer(value) else value, 0.0)

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def __pos__(self) -> Complex:
        return self

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __abs__(self) -> Any:
        from .library import call

        return call(math.hypot, [self.real, self.imag], {})

    def __bool__(self) -> bool:
        raise KernelError("a complex number is no condition in a kernel. Compare it with 0")

    def __format__(self, style: str) -> str:
        raise KernelError("a kernel cannot print a complex number. Print its `real` and `imag`")

    def __eq__(self, other: object) -> bool:
        raise KernelError("a kernel compares complex numbers only with `==` and `!=`")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        function = _FUNCTIONS.get(ufunc)
        if function is None or method != "__call__" or options:
            raise KernelError(f"a kernel has no `{ufunc.__name__}` of complex numbers. Use their `real` and `imag`")
        return operate(function, *operands) if operands[1:] else function(self)


_FUNCTIONS: dict[np.ufunc, Callable[..., Any]] = {**OPERATORS, np.absolute: abs, np.conjugate: Complex.conjugate}


def is_complex(value: Any) -> bool:
    return isinstance(value, Complex | complex | np.complexfloating)


def operate(function: Callable[..., Any], left: Any, right: Any) -> Any:
    """A binary operator on any two values."""
    sides = left, right
    if not any(map(is_complex, sides)) or not any(isinstance(it, Complex | Scalar | Number) for it in sides):
        return function(left, right)
    a, b = map(Complex.of, sides)
    match function:
        case operator.add | operator.sub:
            return Complex(function(a.real, b.real), function(a.imag, b.imag))
        case operator.mul | operator.truediv if not is_complex(right):
            return Complex(function(a.real, right), function(a.imag, right))
        case operator.mul if not is_complex(left):
            return operate(function, right, left)
        case operator.mul:
            return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)
        case operator.truediv:
            # The divisor is scaled, so that its square neither overflows nor vanishes.
            scale = selected(abs(b.real) < abs(b.imag), abs(b.imag), abs(b.real))
            unit = Complex(b.real / scale, -b.imag / scale)
            return operate(function, operate(operator.mul, a, unit), b.real * unit.real - b.imag * unit.imag)
        case operator.pow:
            return _power(a, right)
        case operator.eq:
            return (a.real == b.real) & (a.imag == b.imag)
        case operator.ne:
            return (a.real != b.real) | (a.imag != b.imag)
        case operator.is_ | operator.is_not:
            return function(left, right)
    raise TypeError(f"complex numbers have no `{function.__name__}`")


def _power(base: Complex, exponent: Any) -> Any:
    if not is_number(exponent) or not is_integer(exponent) or isinstance(exponent, Scalar):
        raise NeedsConstant("the exponent of a complex number has to be a constant integer")
    if (count := operator.index(exponent)) <= 1:
        return base if count == 1 else operate(operator.truediv, 1.0, _power(base, -count)) if count else 1 + 0j
    half = _power(base, count // 2)
    square = operate(operator.mul, half, half)
    return operate(operator.mul, square, base) if count % 2 else square
