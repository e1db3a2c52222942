"""What stands in for the functions of Python, `math` and NumPy, where only the run knows an argument."""

from __future__ import annotations

import functools
import math
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import F32, F64, I32, I64, DType, common, dtype_of, is_float
from .._numbers import Number, derived, first_of, is_constant, kind_of
from ..errors import KernelError
from . import floats
from .arithmetic import as_scalar, extreme, of_math, of_numpy, with_gradient
from .complexes import Complex, is_complex, operate
from .expressions import Text, all_of, any_of, loaded
from .frames import Closure
from .joins import StoredList
from .scalars import (
    NeedsConstant,
    Scalar,
    convert,
    is_integer,
    is_number,
    is_weak,
    kind,
    settled,
    truth,
    weak_float,
    weak_integer,
    widest_float,
)
from .script import current
from .sequences import Together, Walk, backwards, enumerated, selected, unrolled, zipped
from .sorting import in_order
from .views import MAX_ELEMENTS, View, default_float, elements, elementwise, operands_of, packed, zeros


def are_constant(*values: Any) -> bool:
    return not any(
        isinstance(value, Scalar | Number | View | Walk | Together | StoredList | Text | Closure | Complex)
        or isinstance(value, tuple | list | dict)
        and not are_constant(*(value.values() if isinstance(value, dict) else value))
        for value in values
    )


def call(function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    module = getattr(function, "__module__", None) or type(getattr(function, "__self__", function)).__module__
    if module.partition(".")[0] in ("random", "_random", "time") or module.startswith("numpy.random"):
        raise KernelError(
            "this would be called once, for all threads and runs. Use `kw.random.Generator`, or pass it in"
        )
    if not module.startswith("kernweld") or function is getattr(np, getattr(function, "__name__", ""), None):
        arguments = list(map(loaded, arguments))
    if function is print:
        return _apply(print, _print, arguments, keywords)
    if function in (zip, enumerate, reversed) and any(isinstance(it, range) for it in arguments):
        return _STAND_INS[function](*arguments, **keywords)
    if are_constant(arguments, keywords) or module.startswith("kernweld"):
        result = function(*arguments, **keywords)
        is_new = isinstance(result, np.ndarray) and result.base is None and result.shape and result.dtype != object
        return _own_array(result) if is_new and not any(result is it for it in arguments) else result
    if not keywords and all(map(is_number, arguments)):
        return call_on_numbers(function, arguments)
    return _apply(function, _stand_in(function), arguments, keywords)


def _apply(function: Any, stand_in: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any]) -> Any:
    try:
        return stand_in(*arguments, **keywords)
    except TypeError as error:
        # The traceback goes no deeper than here only if the call itself was refused.
        if stand_in is function or error.__traceback__ and error.__traceback__.tb_next:
            raise
        given = ", ".join([*["..."] * len(arguments), *(f"{name}=..." for name in keywords)])
        raise KernelError(f"a kernel has `{function.__name__}`, but not as `{function.__name__}({given})`") from None


def call_of_kernweld(name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """One of kernweld's operations on arrays, for the small arrays of a kernel."""
    if name in ("empty", "zeros", "ones"):
        return _filled(int(name == "ones"), default_float())(*arguments, **keywords)
    if (function := getattr(np.linalg if name == "norm" else np, name, None)) not in _STAND_INS:
        raise KernelError(f"`kw.{name}` works on whole arrays, so it belongs in a `jit` function")
    return _apply(function, _STAND_INS[function], arguments, keywords)


def call_on_numbers(function: Any, arguments: list[Any]) -> Any:
    arguments = [settled(argument) for argument in arguments]
    is_on_host = not any(isinstance(argument, Scalar) for argument in arguments)
    if is_on_host and function in (min, max) and len({kind_of(argument) for argument in arguments}) > 1:
        # The result's type must not follow the values.
        return functools.reduce(_STAND_INS[function], arguments)
    if is_on_host and (function in _OF_NUMBERS or isinstance(function, type) and issubclass(function, np.generic)):
        return derived(function, *arguments)
    return _apply(function, _stand_in(function), arguments, {})


def _stand_in(function: Any) -> Callable[..., Any]:
    if function in _STAND_INS:
        return _STAND_INS[function]
    if isinstance(function, type) and issubclass(function, np.generic):
        return lambda value: (
            convert(value, dtype_of(function)) if is_number(value) else View.of(value, dtype_of(function))
        )
    if function in (isinstance, type, str, repr, id, hash):
        raise KernelError(f"a kernel has `{function.__name__}` only of constants. An array has `dtype` and `shape`")
    if isinstance(function, np.ufunc | type) or getattr(function, "__module__", "") in (
        "_operator",
        "_functools",
        "builtins",
    ):
        return function  # type: ignore[no-any-return]
    name = getattr(function, "__qualname__", repr(function))
    raise NeedsConstant(f"a kernel has `{name}` only of constants. Write it out as a function of your own")


def _own_array(array: np.ndarray[Any, Any]) -> Any:
    """An array that NumPy has made in a kernel is the thread's, and can be stored to."""
    if array.size and array.tobytes() == array.flat[0].tobytes() * array.size:
        return zeros(array.shape, dtype_of(array.dtype), array.flat[0])
    return View.of(array, dtype_of(array.dtype)) if array.size <= MAX_ELEMENTS else array


def _integer(value: Any, rounding: np.ufunc = np.trunc) -> Any:
    value = value.elements().item() if isinstance(value, View) else value
    if is_integer(value):
        return weak_integer(value)
    number = weak_float(value) if not isinstance(value, Scalar) else value
    rounded = number if rounding is np.trunc else floats.of_type(rounding, number.dtype, number)
    return weak_integer(convert(rounded, I32 if number.dtype.itemsize <= F32.itemsize else I64))


def _round(value: Any, digits: int | None = None) -> Any:
    if digits is None:
        return _integer(value, np.rint)
    if is_integer(value):
        if digits < 0:
            raise KernelError("a kernel cannot round an integer to tens. Write it with `//`")
        return value
    rint: Any = functools.partial(of_math if is_weak(value) else of_numpy, np.rint)
    return rint(value * 10.0**digits) / 10.0**digits if digits >= 0 else rint(value / 10.0**-digits) * 10.0**-digits


def _extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    def of(*values: Any) -> Any:
        def pair(a: Any, b: Any) -> Any:
            return (
                (min if ufunc is np.minimum else max)(a, b)
                if is_constant(a) and is_constant(b)
                else extreme(ufunc, a, b)
            )

        return functools.reduce(pair, unrolled(values[0]) if len(values) == 1 else values)

    return of


def _complex(real: Any = 0.0, imag: Any = 0.0) -> Any:
    if is_complex(real) or is_complex(imag):
        return operate(operator.add, real, operate(operator.mul, imag, 1j))
    return Complex(call(float, [real], {}), call(float, [imag], {}))


def _sorted(values: Any, *, reverse: bool = False) -> list[Any]:
    items = unrolled(values)
    if not all(map(is_number, items)):
        raise NeedsConstant("a kernel sorts only numbers. Write it out with `for` and `if`")
    return in_order(items)[:: -1 if reverse else 1]


def _sort(array: Any) -> View:
    (result := View.of(array)).sort()
    return result


def _median(array: Any) -> Any:
    items = in_order(list(elements(View.of(array)).flat))
    middle = View.of(items[(len(items) - 1) // 2 : len(items) // 2 + 1])
    if not is_float(middle.dtype):
        return middle.astype(widest_float()).mean()
    return selected(np.isnan(items[-1]), items[-1], middle.mean())


def _log(value: Any, base: Any = None) -> Any:
    return of_math(np.log, value) if base is None else of_math(np.log, value) / call(math.log, [base], {})


def _erf(value: Any) -> Any:
    """Its series near zero, and beyond that the continued fraction of its complement, each to a float's precision."""
    x: Any = of_math(np.positive, value)
    terms, fractions, seam = (18, 12, 1.75) if x.dtype == F32 else (40, 48, 2.5)
    size, bell = abs(x), call(math.exp, [-x * x], {})
    weight, total, tail = bell * (1 / math.sqrt(math.pi)), 1.0, size
    for n in range(terms, 0, -1):
        total = 1.0 + total * (x * x) * (2 / (2 * n + 1))
    for n in range(fractions, 0, -1):
        tail = size + (n / 2) / tail
    return selected(size < seam, 2.0 * x * weight * total, of_math(np.copysign, 1.0 - weight / tail, x))


def _norm(vector: Any) -> Any:
    array = vector if isinstance(vector, View) else View.of(vector)
    array = array if is_float(array.dtype) else array.astype(widest_float())
    line = array if array.ndim == 1 else array.ravel()
    return np.sqrt(line.dot(line))


def _minor(matrix: np.ndarray[Any, Any], row: int, column: int) -> Any:
    return _determinant(np.delete(np.delete(matrix, row, 0), column, 1)) * (-1) ** (row + column)


def _determinant(matrix: Any) -> Any:
    items = elements(matrix)
    if items.shape != (len(items), len(items)) or len(items) > 4:
        raise KernelError("a kernel takes the determinant or the inverse of a square matrix of at most 4 x 4")
    if len(items) < 2:
        return items[0, 0] if len(items) else 1
    return functools.reduce(operator.add, (items[0, at] * _minor(items, 0, at) for at in range(len(items))))


def _inverse(matrix: Any) -> Any:
    items = elements(matrix)
    scale, sides = 1 / _determinant(items), range(len(items))
    return View.of([[_minor(items, column, row) * scale for column in sides] for row in sides])


def _on_objects(function: Callable[..., Any], arrays: int) -> Callable[..., Any]:
    """NumPy's own code, on arrays of objects."""
    return lambda *values, **options: packed(function(*operands_of(*values[:arrays]), *values[arrays:], **options))


def _joining(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda arrays, axis=0: packed(function(operands_of(*arrays), axis))


def _method(name: str) -> Callable[..., Any]:
    return lambda array, *values, **options: getattr(array if isinstance(array, View) else View.of(array), name)(
        *values, **options
    )


def _array(value: Any, dtype: Any = None) -> View:
    return View.of(value, None if dtype is None else dtype_of(dtype))


def _filled(value: int, default: DType) -> Callable[..., View]:
    return lambda shape, dtype=None: zeros(shape, default if dtype is None else dtype_of(dtype), value)


def _full_like(array: Any, value: Any, dtype: Any = None) -> View:
    return zeros(array.shape, array.dtype if dtype is None else dtype_of(dtype), value)


def _of_numpy(value: Any) -> Scalar:
    """A number as one of NumPy's."""
    return convert(value, widest_float() if kind(value) is float else common(kind(value)))


def _where(test: Any, then: Any, otherwise: Any) -> Any:
    def one(holds: Any, a: Any, b: Any) -> Any:
        dtype = common(kind(a), kind(b))
        dtype = widest_float() if dtype == F64 else dtype
        return selected(holds, convert(a, dtype), convert(b, dtype))

    return elementwise(one, test, then, otherwise)


def _clip(value: Any, lowest: Any = None, highest: Any = None) -> Any:
    def limited(ufunc: np.ufunc, x: Any, limit: Any) -> Any:
        # One of Python's integers may be beyond the other's type, and then limits nothing.
        return extreme(ufunc, x, limit) if is_integer(x) and is_integer(limit) else of_numpy(ufunc, x, limit)

    value = elementwise(_of_numpy, value)
    for ufunc, limit in ((np.maximum, lowest), (np.minimum, highest)):
        value = value if limit is None else elementwise(functools.partial(limited, ufunc), value, limit)
    return value


_FORMAT = re.compile(r"(0?)(\d*)(?:\.(\d+))?([dfexXob]?)")
_NOTATIONS = {"e": "Exponent", "x": "Hex", "X": "UpperHex", "o": "Octal", "b": "Binary", "": "Debug"}


def _print(*values: Any, sep: str = " ") -> None:
    pieces: list[Any] = []
    text = ""

    def add(value: Any, style: str = "") -> None:
        nonlocal text
        if isinstance(value, Text):
            for piece in value.pieces:
                add(*piece) if isinstance(piece, tuple) else add(piece)
        elif isinstance(value, View | tuple | list | StoredList):
            text += "(" if isinstance(value, tuple) else "["
            for number, part in enumerate(unrolled(value)):
                text += (" " if isinstance(value, View) else ", ") * (number > 0)
                add(part, style)
            text += ")" if isinstance(value, tuple) else "]"
        elif not isinstance(value, Scalar | Number):
            text += format(value, style)
        elif (found := _FORMAT.fullmatch(style)) is None:
            raise KernelError(
                f"a kernel cannot print with the format `{style}`. It has a width, a precision and `dfexXob`"
            )
        else:
            zero, width, digits, letter = found.groups()
            precision = int(digits) if digits else 6 if letter in ("f", "e") else None
            value = settled(value)
            if is_integer(value):
                value = weak_float(value) if letter in ("f", "e") else weak_integer(value)
            described = {
                "notation": _NOTATIONS.get(letter, "Plain"),
                "width": int(width or 0),
                "pads_with_zeros": bool(zero),
            }
            pieces.append((text, described | {"precision": precision}, as_scalar(value).id))
            text = ""

    for number, value in enumerate(values):
        text += sep * (number > 0)
        add(value)
    current().prints = True
    current().emit("Print", pieces, text)


_MATH = {
    **{
        name: name
        for name in [
            "sqrt",
            "exp",
            "exp2",
            "expm1",
            "log2",
            "log10",
            "log1p",
            "cbrt",
            "sin",
            "cos",
            "tan",
            "sinh",
            "cosh",
            "tanh",
        ]
    },
    **{name: name for name in ["fabs", "fmod", "copysign", "degrees", "radians", "isnan", "isinf", "isfinite"]},
    **{f"a{name}": f"arc{name}" for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"]},
    "pow": "power",
}
#: Those that give a number of numbers.
_OF_NUMBERS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(math, name): functools.partial(of_math, getattr(np, own))
        for name, own in _MATH.items()
        if hasattr(math, name)
    },
    math.log: _log,
    math.erf: _erf,
    math.hypot: lambda *sides: functools.reduce(
        functools.partial(of_math, np.hypot), sides if sides[1:] else (0.0, *sides)
    ),
    math.floor: functools.partial(_integer, rounding=np.floor),
    math.ceil: functools.partial(_integer, rounding=np.ceil),
    math.trunc: _integer,
    int: _integer,
    round: _round,
    float: lambda value: weak_float(value.elements().item() if isinstance(value, View) else value),
    bool: lambda value: all_of([truth(value)]),
    min: _extreme(np.minimum),
    max: _extreme(np.maximum),
    first_of: with_gradient,
}
_STAND_INS: dict[Any, Callable[..., Any]] = {
    **_OF_NUMBERS,
    range: Walk.of_range,
    enumerate: enumerated,
    zip: zipped,
    reversed: backwards,
    len: lambda value: value.count if isinstance(value, Walk) else len(value),
    tuple: lambda value: tuple(unrolled(value)),
    list: unrolled,
    sorted: _sorted,
    complex: _complex,
    all: all_of,
    any: any_of,
    sum: lambda values, start=0: functools.reduce(functools.partial(operate, operator.add), unrolled(values), start),
    math.dist: lambda p, q: _OF_NUMBERS[math.hypot](*(a - b for a, b in zip(p, q, strict=True))),
    math.prod: lambda values, start=1: functools.reduce(operator.mul, unrolled(values), start),
    np.array: _array,
    np.asarray: lambda value, dtype=None: value if isinstance(value, View) and dtype is None else _array(value, dtype),
    np.full: lambda shape, value, dtype=None: zeros(shape, _array(value, dtype).dtype, value),
    np.zeros: _filled(0, F64),
    np.empty: _filled(0, F64),
    np.ones: _filled(1, F64),
    np.full_like: _full_like,
    np.zeros_like: lambda array, dtype=None: _full_like(array, 0, dtype),
    np.empty_like: lambda array, dtype=None: _full_like(array, 0, dtype),
    np.ones_like: lambda array, dtype=None: _full_like(array, 1, dtype),
    np.real: lambda value: value.real if is_complex(value) else value,
    np.imag: lambda value: Complex.of(value).imag,
    np.dot: lambda a, b: a.dot(b) if isinstance(a, View) else _on_objects(np.dot, 2)(a, b),
    np.sort: _sort,
    np.median: _median,
    np.where: _where,
    np.clip: _clip,
    np.round: lambda value, decimals=0: elementwise(lambda it: _round(_of_numpy(it), decimals), value),
    np.linalg.norm: _norm,
    np.linalg.det: _determinant,
    np.linalg.inv: _inverse,
    **{getattr(np, name): _on_objects(getattr(np, name), 2) for name in ("cross", "outer", "inner")},
    **{getattr(np, name): _on_objects(getattr(np, name), 1) for name in ("diag", "roll")},
    np.stack: _joining(np.stack),
    np.concatenate: _joining(np.concatenate),
    np.shape: lambda array: array.shape if isinstance(array, View) else elements(array).shape,
    np.divmod: lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)),
    divmod: lambda a, b: (a // b, a % b),
    pow: lambda base, exp: operate(operator.pow, base, exp),
    **{
        getattr(np, name): _method(name)
        for name in [
            "sum",
            "prod",
            "mean",
            "var",
            "std",
            "min",
            "max",
            "argmin",
            "argmax",
            "trace",
            "cumsum",
            "any",
            "all",
            "transpose",
            "reshape",
            "ravel",
            "copy",
        ]
    },
}
