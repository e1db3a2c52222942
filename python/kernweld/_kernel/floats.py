"""NumPy's functions of floats."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import BOOL, F32, I32, DType
from .._numbers import is_constant
from .integers import COMPARISONS, binary, compare, select
from .scalars import Scalar, constant, convert, emit
from .script import current

_UNARY = {
    np.negative: "Neg",
    np.absolute: "Abs",
    np.fabs: "Abs",
    np.rint: "Round",
    **{getattr(np, name): name.title() for name in ["floor", "ceil", "trunc", "sqrt", "exp", "exp2", "log", "log2"]},
    **{getattr(np, name): name.title() for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{getattr(np, f"arc{name}"): f"A{name}" for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
}
_BINARY = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.true_divide: "Div",
    np.fmod: "Rem",
    np.fmin: "Min",
    np.fmax: "Max",
    np.arctan2: "Atan2",
}
_TESTS = {np.isnan: "IsNan", np.isinf: "IsInfinite", np.isfinite: "IsFinite", np.signbit: "IsNegative"}
_LONGER = {
    np.copysign: "CopySign",
    np.hypot: "Hypot",
    np.cbrt: "Cbrt",
    np.expm1: "ExpM1",
    np.log1p: "Log1p",
    np.log10: "Log10",
}
#: Up to this, a constant power is multiplied out.
_MAX_MULTIPLIED = 8


def function(dtype: DType, name: str, *operands: Scalar) -> Scalar:
    return emit(dtype, "Float", name, [operand.id for operand in operands])


def _derived_as(value: Scalar, surrogate: Callable[[], Any]) -> Scalar:
    """For steps that give the right value, but not everywhere the right derivative."""
    return binary("WithGradient", value, surrogate()) if current().is_differentiated else value


def of_type(ufunc: np.ufunc, dtype: DType, *operands: Any) -> Scalar:
    """NumPy's loop for a type of float."""
    a, b = convert(operands[0], dtype), convert(operands[-1], dtype)
    match ufunc:
        case _ if ufunc in _BINARY:
            return binary(_BINARY[ufunc], a, b)
        case _ if ufunc in _UNARY:
            return emit(dtype, "Unary", _UNARY[ufunc], a)
        case _ if ufunc in COMPARISONS:
            op, is_reversed = COMPARISONS[ufunc]
            return compare(op, b, a) if is_reversed else compare(op, a, b)
        case _ if ufunc in _TESTS:
            return function(BOOL, _TESTS[ufunc], a)
        case _ if ufunc in _LONGER:
            return function(dtype, _LONGER[ufunc], *(a, b)[: ufunc.nin])
        case np.positive:
            return a
        case np.square:
            return binary("Mul", a, a)
        case np.reciprocal:
            return binary("Div", constant(1, dtype), a)
        case np.radians | np.deg2rad:
            return binary("Mul", a, math.pi / 180)
        case np.degrees | np.rad2deg:
            return binary("Mul", a, 180 / math.pi)
        case np.minimum | np.maximum:
            # A NaN on either side is the result.
            keeps = compare("Le", a, b) if ufunc is np.minimum else compare("Le", b, a)
            chosen = select(binary("Or", keeps, compare("Ne", a, a)), a, b)
            return _derived_as(chosen, lambda: binary("Min" if ufunc is np.minimum else "Max", a, b))
        case np.sign:
            negative = select(compare("Lt", a, 0), constant(-1, dtype), emit(dtype, "Unary", "Abs", a))
            return select(compare("Lt", constant(0, dtype), a), constant(1, dtype), negative)
        case np.logaddexp:
            gap = emit(dtype, "Unary", "Neg", emit(dtype, "Unary", "Abs", binary("Sub", a, b)))
            extra = function(dtype, "Log1p", emit(dtype, "Unary", "Exp", select(compare("Ne", a, b), gap, 0)))
            greater = of_type(np.maximum, dtype, a, b)
            return _derived_as(binary("Add", greater, extra), lambda: _smooth_maximum(a, b, greater))
        case np.power | np.float_power:
            return _power(a, b, operands[1])
        case np.floor_divide | np.remainder if dtype.itemsize == 2:
            return convert(of_type(ufunc, F32, a, b), dtype)
        case np.floor_divide | np.remainder:
            return _divide(ufunc, a, b)
    raise NotImplementedError(f"a kernel has no `{ufunc.__name__}`")


def is_approximated(ufunc: np.ufunc, *operands: Any) -> bool:
    """Whether it takes one of the device's transcendental functions."""
    if ufunc is np.power:
        return not (is_constant(operands[1]) and (operands[1] == 0.5 or _is_multiplied(operands[1])))
    return ufunc.__name__.startswith(("exp", "log", "sin", "cos", "tan", "arc", "cbrt"))


def _is_multiplied(exponent: Any) -> bool:
    return bool(abs(exponent) <= _MAX_MULTIPLIED and exponent == int(exponent))


def _power(base: Scalar, exponent: Scalar, written: Any) -> Scalar:
    if is_constant(written) and written == 0.5:
        return emit(base.dtype, "Unary", "Sqrt", base)
    if is_constant(written) and _is_multiplied(written):
        return function(base.dtype, "IntegerPower", base, constant(int(written), I32))
    return binary("Pow", base, exponent)


def _smooth_maximum(a: Scalar, b: Scalar, greater: Scalar) -> Scalar:
    """`logaddexp` less a constant, with no kink where the two are equal."""
    shift = binary("WithGradient", greater, 0)
    powers = [emit(a.dtype, "Unary", "Exp", binary("Sub", it, shift)) for it in (a, b)]
    return select(function(BOOL, "IsFinite", shift), emit(a.dtype, "Unary", "Log", binary("Add", *powers)), greater)


def _divide(ufunc: np.ufunc, a: Scalar, b: Scalar) -> Scalar:
    """The remainder has the divisor's sign, and the quotient agrees with it: `1 // 0.1` is 9."""
    dtype, rest = a.dtype, binary("Rem", a, b)
    is_whole = compare("Eq", rest, 0)
    differ = binary("Xor", compare("Lt", rest, 0), compare("Lt", b, 0))
    is_short = select(is_whole, constant(False, BOOL), differ)
    if ufunc is np.remainder:
        zero = _derived_as(function(dtype, "CopySign", constant(0, dtype), b), lambda: rest)
        return select(is_whole, zero, select(is_short, binary("Add", rest, b), rest))
    exact = binary("Div", binary("Sub", a, rest), b)
    quotient = emit(dtype, "Unary", "Round", binary("Sub", exact, convert(is_short, dtype)))
    plain = binary("Div", a, b)
    signed = select(compare("Eq", quotient, 0), function(dtype, "CopySign", quotient, plain), quotient)
    return _derived_as(select(compare("Eq", b, 0), plain, signed), lambda: 0)
