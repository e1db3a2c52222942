"""Integer arithmetic as Python and NumPy have it, and the bounds of its results."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._dtypes import BOOL, I32, I64, U32, U64, DType
from .._numbers import OPERATORS, Bounds, is_constant
from .scalars import Scalar, bounds, constant, convert, emit, fits, holder, weak

#: The operations whose low bits follow from their operands' low bits.
MODULAR: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.bitwise_xor: "Xor",
}
#: Each with whether its operands change places.
COMPARISONS: dict[np.ufunc, tuple[str, bool]] = {
    np.less: ("Lt", False),
    np.less_equal: ("Le", False),
    np.greater: ("Lt", True),
    np.greater_equal: ("Le", True),
    np.equal: ("Eq", False),
    np.not_equal: ("Ne", False),
}
_OF_BOOLEANS: dict[np.ufunc, np.ufunc] = {
    **dict.fromkeys((np.add, np.maximum, np.fmax), np.bitwise_or),
    **dict.fromkeys((np.multiply, np.minimum, np.fmin), np.bitwise_and),
}
#: Bounds that no type holds.
UNBOUNDED = (-(1 << 200), 1 << 200)


def hull(*all: Bounds) -> Bounds:
    return min(own[0] for own in all), max(own[1] for own in all)


def bounds_after(ufunc: np.ufunc, a: Bounds, b: Bounds = (0, 0)) -> Bounds:
    """The bounds of an operation on Python's integers. A division by zero gives 0."""

    def corners(xs: Bounds, ys: Any) -> Bounds:
        values = [OPERATORS[ufunc](x, y) for x in xs for y in ys]
        return min(values), max(values)

    bits = max(abs(end) for end in (*a, *b)).bit_length()
    match ufunc:
        case np.add | np.subtract | np.multiply:
            return corners(a, b)
        case np.negative | np.invert | np.positive:
            return min(map(OPERATORS[ufunc], a)), max(map(OPERATORS[ufunc], a))
        case np.absolute:
            return max(a[0], -a[1], 0), max(-a[0], a[1])
        case np.minimum | np.maximum:
            side = min if ufunc is np.minimum else max
            return side(a[0], b[0]), side(a[1], b[1])
        case np.floor_divide:
            return corners(a, b) if b[0] > 0 or b[1] < 0 else hull((0, 0), corners(a, (1, -1) if b[0] < 0 else (1,)))
        case np.remainder:
            return min(b[0] + 1, 0), max(min(b[1] - 1, a[1]) if a[0] >= 0 else b[1] - 1, 0)
        case np.right_shift:
            return corners(a, (max(b[0], 0), max(b[1], 0)))
        case np.left_shift if b[1] < 128:
            return corners(a, (max(b[0], 0), max(b[1], 0)))
        case np.power if b[1] < 128:
            most = max(map(abs, (*a, 1))) ** max(b[1], 0)
            return (0 if a[0] >= 0 or b[0] == b[1] and b[0] % 2 == 0 else -most), most
        case np.left_shift | np.power if a[0] >= 0:
            return 0, UNBOUNDED[1]
        case np.bitwise_and if a[0] >= 0 or b[0] >= 0:
            return 0, min(own[1] for own in (a, b) if own[0] >= 0)
        case np.bitwise_and | np.bitwise_or | np.bitwise_xor:
            return (0 if min(a[0], b[0]) >= 0 else -(1 << bits)), (1 << bits) - 1
    return UNBOUNDED


def binary(op: str, a: Scalar, b: Any) -> Scalar:
    return emit(a.dtype, "Binary", op, a, b if isinstance(b, Scalar) else constant(b, a.dtype))


def compare(op: str, a: Scalar, b: Any) -> Scalar:
    return emit(BOOL, "Compare", op, a, b if isinstance(b, Scalar) else constant(b, a.dtype))


def select(condition: Scalar, a: Scalar, b: Any) -> Scalar:
    return emit(a.dtype, "Select", condition, a, b if isinstance(b, Scalar) else constant(b, a.dtype))


def negation(condition: Scalar) -> Scalar:
    return emit(BOOL, "Unary", "Not", condition)


def comparison(ufunc: np.ufunc, a: Any, b: Any) -> Scalar:
    """It is exact for any two integers."""
    op, is_reversed = COMPARISONS[ufunc]
    a, b = (b, a) if is_reversed else (a, b)
    both = hull(bounds(a), bounds(b))
    for dtype in (I32, U32, I64, U64):
        if fits(both, dtype):
            return compare(op, convert(a, dtype), convert(b, dtype))
    for own, other, is_first in ((a, b, True), (b, a, False)):
        if is_constant(own) and not bounds(other)[0] <= own <= bounds(other)[1]:
            return constant(op == "Ne" or op != "Eq" and (own < bounds(other)[0]) == is_first, BOOL)
    is_first_signed = bounds(a)[0] < 0
    signed = a if is_first_signed else b
    is_negative = compare("Lt", convert(signed, holder(bounds(signed))), 0)
    if_so = constant(op == "Ne" or op != "Eq" and is_first_signed, BOOL)
    return select(is_negative, if_so, compare(op, convert(a, U64), convert(b, U64)))


def of_weak(ufunc: np.ufunc, *operands: Any) -> Scalar:
    """An operation on Python's integers. It is exact while its operands and its result have at most 64 bits."""
    a, b = operands[0], operands[-1]
    if (
        ufunc is np.remainder
        and is_constant(b)
        and b > 0
        and b & (b - 1) == 0
        and not fits(hull(bounds(a), (b, b)), I32)
    ):
        ufunc, operands = np.bitwise_and, (a, b - 1)
    each = [bounds(operand) for operand in operands]
    after = bounds_after(ufunc, *each)
    if ufunc in MODULAR or ufunc in (np.negative, np.invert):
        low = of_type(ufunc, I32, *operands)
        made = weak(low if fits(after, I32) else of_type(ufunc, holder(after), *operands), after, low)
        base, shift = (b, a) if ufunc is np.add and is_constant(a) else (a, b)
        if ufunc in (np.add, np.subtract) and isinstance(base, Scalar) and is_constant(shift):
            made.origin = base.origin[0], OPERATORS[ufunc](base.origin[1], int(shift))
        return made
    if not all(fits(own, I64) or fits(own, U64) for own in each):
        raise OverflowError("an integer in a kernel has at most 64 bits")
    if ufunc in (np.left_shift, np.right_shift, np.power):
        return weak(of_type(ufunc, holder(hull(after, each[0], (0, max(each[1][1], 0)))), a, b), after)
    whole = hull(after, *each)
    if not fits(whole, I64) and not fits(whole, U64):
        if ufunc in (np.minimum, np.maximum):
            keeps = comparison(np.less if ufunc is np.minimum else np.greater, a, b)
            return weak(select(keeps, convert(a, I64), convert(b, I64)), after)
        if ufunc in (np.floor_divide, np.remainder) and not fits(hull(*each), I64):
            return weak(_divide_magnitudes(ufunc, a, b), after)
    return weak(of_type(ufunc, holder(whole), *operands), after)


def _divide_magnitudes(ufunc: np.ufunc, a: Any, b: Any) -> Scalar:
    """One operand may need all 64 bits and the other a sign, so that no type holds both."""

    def signed(is_negative: Scalar, value: Scalar) -> Scalar:
        return select(is_negative, of_type(np.negative, U64, value), value)

    signs = [comparison(np.less, it, 0) for it in (a, b)]
    top, bottom = (signed(sign, convert(it, U64)) for sign, it in zip(signs, (a, b), strict=True))
    rest, differ = of_type(np.remainder, U64, top, bottom), binary("Xor", *signs)
    is_short = binary("And", differ, compare("Ne", rest, 0))
    if ufunc is np.remainder:
        return signed(signs[1], select(is_short, binary("Sub", bottom, rest), rest))
    return signed(differ, binary("Add", of_type(np.floor_divide, U64, top, bottom), convert(is_short, U64)))


def of_type(ufunc: np.ufunc, dtype: DType, *operands: Any) -> Scalar:
    """NumPy's loop for a type of integer, or for booleans."""
    a, b = convert(operands[0], dtype), convert(operands[-1], dtype)
    if dtype == BOOL:
        ufunc = _OF_BOOLEANS.get(ufunc, ufunc)
    match ufunc:
        case _ if ufunc in MODULAR:
            return binary(MODULAR[ufunc], a, b)
        case np.minimum | np.fmin:
            return binary("Min", a, b)
        case np.maximum | np.fmax:
            return binary("Max", a, b)
        case np.negative:
            return binary("Sub", constant(0, dtype), a)
        case np.invert:
            return emit(dtype, "Unary", "Not", a)
        case np.absolute if dtype.kind == "i":
            return emit(dtype, "Unary", "Abs", a)
        case np.absolute | np.positive | np.floor | np.ceil | np.trunc:
            return a
        case np.square:
            return binary("Mul", a, a)
        case np.sign:
            return binary("Min", binary("Max", a, -1) if dtype.kind == "i" else a, 1)
        case np.bitwise_count:
            magnitude = convert(of_type(np.absolute, dtype, a), np.dtype(f"u{dtype.itemsize}"))
            return emit(U64, "Unary", "CountOnes", convert(magnitude, U64))
        case np.isnan | np.isinf | np.isfinite:
            return constant(ufunc is np.isfinite, BOOL)
        case np.floor_divide | np.remainder | np.fmod:
            return _divide(ufunc, a, b, bounds(operands[0]), bounds(operands[1]))
        case np.left_shift | np.right_shift:
            return _shift(ufunc, a, b, bounds(operands[1]))
        case np.power:
            return _power(a, operands[1])
    raise NotImplementedError(f"a kernel has no `{ufunc.__name__}` of integers")


def _divide(ufunc: np.ufunc, a: Scalar, b: Scalar, of_a: Bounds, of_b: Bounds) -> Scalar:
    dtype, op = a.dtype, "Div" if ufunc is np.floor_divide else "Rem"
    unsigned = np.dtype(f"u{dtype.itemsize}")
    is_exact = fits(of_a, dtype) and fits(of_b, dtype)
    if is_exact and of_a[0] < 0 < of_b[0] == of_b[1] and ufunc is not np.fmod:
        # The analysis reads `(x + w) % w` as an edge that wraps around.
        times = -(of_a[0] // of_b[0])
        if fits((0, of_a[1] + times * of_b[0]), dtype):
            shifted = binary(op, convert(binary("Add", a, times * of_b[0]), unsigned), convert(b, unsigned))
            return binary("Sub", convert(shifted, dtype), times if op == "Div" else 0)
    if dtype.kind == "u" or is_exact and of_a[0] >= 0 and of_b[0] >= 0:
        result = convert(binary(op, convert(a, unsigned), convert(b, unsigned)), dtype)
    elif ufunc is np.fmod:
        result = binary(op, a, b)
    else:
        # The device rounds towards zero, which is up if the signs differ and something remains.
        rest = binary("Rem", a, b)
        rounded_up = binary("And", compare("Ne", rest, 0), compare("Lt", binary("Xor", rest, b), 0))
        if op == "Rem":
            return select(rounded_up, binary("Add", rest, b), rest)
        result = binary("Sub", binary("Div", a, b), convert(rounded_up, dtype))
    may_be_zero = of_b[0] <= 0 <= of_b[1] and op == "Div"
    return select(compare("Ne", b, 0), result, 0) if may_be_zero else result


def _shift(ufunc: np.ufunc, a: Scalar, count: Scalar, of_count: Bounds) -> Scalar:
    """A device's count wraps at the type's width, and NumPy's does not."""
    op, width = "Shl" if ufunc is np.left_shift else "Shr", 8 * a.dtype.itemsize
    shifted = binary(op, a, count)
    if 0 <= of_count[0] and of_count[1] < width:
        return shifted
    beyond = binary(op, a, width - 1) if op == "Shr" and a.dtype.kind == "i" else 0
    return select(compare("Lt", convert(count, np.dtype(f"u{count.dtype.itemsize}")), width), shifted, beyond)


def _power(base: Scalar, exponent: Any) -> Scalar:
    """By squaring. A negative exponent that only the run knows counts as 0."""
    if is_constant(exponent) and exponent < 0:
        raise ValueError("an integer of NumPy's has no negative powers")
    product, rest = constant(1, base.dtype), binary("Max", convert(exponent, I64), 0)
    for bit in range(min(max(bounds(exponent)[1], 0).bit_length(), 63)):
        if not is_constant(exponent):
            product = select(compare("Ne", binary("And", rest, 1 << bit), 0), binary("Mul", product, base), product)
        elif int(exponent) >> bit & 1:
            product = binary("Mul", product, base)
        base = binary("Mul", base, base)
    return product
