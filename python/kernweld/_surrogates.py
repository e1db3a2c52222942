"""Values whose derivative is not that of the steps which compute them."""

from __future__ import annotations

from typing import Any

from ._array import Array
from ._dtypes import common, is_float, is_record
from ._elementwise import assign, kind_of, mapped, operands_of, operation
from ._kernel import arithmetic, script
from ._kernel.complexes import Complex, is_complex
from ._kernel.expressions import loaded
from ._kernel.scalars import Scalar, is_integer, is_number
from ._kernel.views import View, elementwise
from ._libraries import is_array
from ._numbers import derived, first_of, is_constant
from ._trees import taken_apart, unflatten


def stop_gradient(value: Any) -> Any:
    """The same value, which a gradient takes for a constant.

    It is a number or an array, in a kernel or in a `jit` function, or a tuple, list, dict or dataclass of those. An
    array's result is a copy.
    """
    if isinstance(value, Complex):
        return with_gradient(value, 0)
    structure, leaves = taken_apart(value, lambda it: is_number(it) or is_array(it) or isinstance(it, View | Complex))
    return unflatten(structure, (it if is_constant(it) else with_gradient(it, 0) for it in leaves))


def with_gradient(value: Any, surrogate: Any) -> Any:
    """`value`, with the derivative of `surrogate`. They are numbers or arrays, in a kernel or in a `jit` function.

    `with_gradient(np.round(x), x)` passes a gradient straight through. A helper that knows its derivative returns
    `with_gradient(y, stop_gradient(slope) * x)`.
    """
    if script.active():
        value, surrogate = loaded(value), loaded(surrogate)
        if is_complex(value):
            other = Complex.of(surrogate)
            return Complex(with_gradient(value.real, other.real), with_gradient(value.imag, other.imag))
    if is_number(value) and is_number(surrogate):
        return _of_numbers(value, surrogate)
    return elementwise(_of_numbers, value, surrogate) if script.active() else surrogated(value, surrogate)


def _of_numbers(value: Any, surrogate: Any) -> Any:
    if isinstance(value, Scalar) or isinstance(surrogate, Scalar):
        return arithmetic.with_gradient(value, surrogate)
    if is_constant(value) and is_constant(surrogate) or is_integer(value) and is_integer(surrogate):
        return value
    return derived(first_of, value * 1.0 if is_integer(value) else value, surrogate)


@operation
def surrogated(value: Any, surrogate: Any) -> Array:
    value, surrogate = operands_of(value, surrogate)
    if isinstance(value, Array) and is_record(value.dtype):
        result = Array._new(value.shape, value.dtype, "with_gradient")
        for name in value.dtype.names or ():
            assign(result[name], surrogated(value[name], surrogate if is_number(surrogate) else surrogate[name]))
        return result
    if isinstance(value, Array) and (is_float(value.dtype) or is_number(surrogate) and is_integer(surrogate)):
        dtype = value.dtype
    else:
        dtype = common(kind_of(value), kind_of(surrogate))
    return mapped("with_gradient", _of_numbers, dtype, value, surrogate)
