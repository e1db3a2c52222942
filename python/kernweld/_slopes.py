"""The derivatives of the expressions that Python evaluates before each run.

The graph knows such an expression only as a param. So a gradient by a number is by each param that follows from it,
times that param's *slope*, which is an expression again.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._numbers import UFUNCS, Number, derived, first_of, is_constant
from .errors import TraceError


def _share(wins: Any, ties: Any) -> Any:
    return 1.0 * wins + 0.5 * ties


def _times(a: Any, b: Any) -> float:
    """Zero times anything is zero, as in the compiler's rules."""
    return float(a) * float(b) if a and b else 0.0


def _product(a: Any, b: Any) -> Any:
    return _times(a, b) if is_constant(a) and is_constant(b) else derived(_times, a, b)


def _power(base: Any, exponent: Any) -> float:
    """It is infinite at zero where Python's raises, and NumPy's would warn in each call."""
    with np.errstate(all="ignore"):
        return float(np.power(float(base), exponent))


def _logarithm(x: Any) -> Any:
    return np.log(x) if is_constant(x) else derived(math.log, x)


def _sign(x: Any) -> Any:
    return 1.0 * (x > 0) - 1.0 * (x < 0)


def _hypot(y: Any, *sides: Any) -> list[Any]:
    return [_product(side, 1 / y) for side in sides]


def _first_equal(y: Any, *items: Any) -> list[Any]:
    """Python's `min` and `max` give the first of the operands that tie."""
    shares, left = [], 1.0
    for item in items:
        shares.append(left * (item == y))
        left = left - shares[-1]
    return shares


def _log(y: Any, x: Any, base: Any = math.e) -> list[Any]:
    return [1 / (x * np.log(base)), -y / (base * np.log(base))]


#: From the result and the operands, the derivative by each operand. The names are NumPy's, or else Python's.
_RULES: dict[str, Callable[..., list[Any]]] = {
    "add": lambda y, a, b: [1.0, 1.0],
    "subtract": lambda y, a, b: [1.0, -1.0],
    "divide": lambda y, a, b: [np.divide(1.0, b), -y / b],
    "remainder": lambda y, a, b: [1.0, -np.floor_divide(a, b)],
    "fmod": lambda y, a, b: [1.0, np.rint((y - a) / b)],
    "negative": lambda y, x: [-1.0],
    "square": lambda y, x: [2 * x],
    "reciprocal": lambda y, x: [-y * y],
    "sqrt": lambda y, x: [0.5 / y],
    "cbrt": lambda y, x: [1 / (3 * y * y)],
    "exp": lambda y, x: [y],
    "exp2": lambda y, x: [y * math.log(2)],
    "expm1": lambda y, x: [np.exp(x)],
    "log": _log,
    "log2": lambda y, x: [1 / (x * math.log(2))],
    "log10": lambda y, x: [1 / (x * math.log(10))],
    "log1p": lambda y, x: [1 / (1 + x)],
    "logaddexp": lambda y, a, b: [np.exp(a - y), np.exp(b - y)],
    "sin": lambda y, x: [np.cos(x)],
    "cos": lambda y, x: [-np.sin(x)],
    "tan": lambda y, x: [1 + y * y],
    "sinh": lambda y, x: [np.cosh(x)],
    "cosh": lambda y, x: [np.sinh(x)],
    "tanh": lambda y, x: [1 - y * y],
    "asin": lambda y, x: [1 / np.sqrt(1 - x * x)],
    "acos": lambda y, x: [-1 / np.sqrt(1 - x * x)],
    "atan": lambda y, x: [1 / (1 + x * x)],
    "asinh": lambda y, x: [1 / np.sqrt(x * x + 1)],
    "acosh": lambda y, x: [1 / np.sqrt(x * x - 1)],
    "atanh": lambda y, x: [1 / (1 - x * x)],
    "atan2": lambda y, a, b: [_product(it, 1 / (a * a + b * b)) for it in (b, -a)],
    "hypot": _hypot,
    "erf": lambda y, x: [2 / math.sqrt(math.pi) * np.exp(-x * x)],
    "copysign": lambda y, a, b: [_sign(a) * _sign(y), 0.0],
    "min": _first_equal,
    "max": _first_equal,
    first_of.__name__: lambda y, a, b: [0.0, 1.0],
}
_SHARED: dict[tuple[str, ...], Callable[..., list[Any]]] = {
    ("multiply", _times.__name__): lambda y, a, b: [b, a],
    ("power", "pow", "float_power", _power.__name__): lambda y, a, b: [
        _product(b, derived(_power, a, b - 1.0)),
        _product(y, _logarithm(a)),
    ],
    ("absolute", "fabs"): lambda y, x: [_sign(x)],
    ("minimum", "fmin", "maximum", "fmax"): lambda y, a, b: [_share((it == y) & (a != b), a == b) for it in (a, b)],
    ("radians", "deg2rad"): lambda y, x: [math.pi / 180],
    ("degrees", "rad2deg"): lambda y, x: [180 / math.pi],
    ("positive", "float", "float16", "float32", "float64"): lambda y, x: [1.0],
    ("floor", "ceil", "trunc", "rint", "round", "sign", "floor_divide"): lambda y, *operands: [0.0, 0.0],
}
_RULES |= {name: rule for names, rule in _SHARED.items() for name in names}


def slope(number: Number, variable: Number, known: dict[int, Any]) -> Any:
    """The derivative of one number by another. `known` has those by that variable so far."""
    if number.key == variable.key:
        return 1.0
    if id(number) not in known:
        assert number.source is not None
        function, operands = number.source
        name = UFUNCS.get(function, function).__name__
        if (rule := _RULES.get(name.replace("arc", "a"))) is None:
            raise TraceError(f"kernweld has no derivative of `{name}` of a number. Give that number as an array")
        with np.errstate(all="ignore"):
            partials = rule(number, *operands)
        known[id(number)] = sum(
            _product(partial, slope(operand, variable, known))
            for partial, operand in zip(partials, operands, strict=False)
            if isinstance(operand, Number) and variable.key in operand.variables
        )
    return known[id(number)]
