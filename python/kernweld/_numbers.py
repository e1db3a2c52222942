"""The numbers that a traced function is given, and what it computes from them.

A `Number` is an expression. Python itself evaluates it before each run, and the graph gets the value as a param. So its
arithmetic is exactly Python's, and new values compile nothing. Only an expression with a loop's counter is the
device's.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._dtypes import BOOL, F64, DType, Kind, is_float, limits
from .errors import TraceError

if TYPE_CHECKING:
    from ._trace import Trace

Evaluator = Callable[[Sequence[Any]], Any]
Bounds = tuple[int, int]

#: The bounds of an integer argument that is small, as in `arguments.rs`, and of one that is not.
SMALL, LARGE = (-(1 << 30), 1 << 30), (-(1 << 63), (1 << 63) - 1)

_CONSTANTS = (int, float, np.integer, np.floating, np.bool_)
_MAX_F32 = float(np.finfo(np.float32).max)

#: Python's operators, by the NumPy function that each is on arrays.
OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.true_divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.absolute: operator.abs,
    np.invert: operator.invert,
}
UFUNCS = {function: ufunc for ufunc, function in OPERATORS.items()}


def with_operators(cls: Any) -> Any:
    """Gives a class Python's operators, through its method `_operate(function, operands)`."""

    def method(function: Callable[..., Any], is_reflected: bool) -> Callable[..., Any]:
        if is_reflected:
            return lambda self, other: self._operate(function, (other, self))
        return lambda self, *others: self._operate(function, (self, *others))

    for ufunc, function in OPERATORS.items():
        name = function.__name__.rstrip("_")
        setattr(cls, f"__{name}__", method(function, False))
        if ufunc.nin == 2 and name not in ("lt", "le", "eq", "ne", "gt", "ge"):
            setattr(cls, f"__r{name}__", method(function, True))
    cls.__divmod__ = lambda self, other: (self // other, self % other)
    cls.__rdivmod__ = lambda self, other: (other // self, other % self)
    return cls


def is_constant(value: Any) -> bool:
    return isinstance(value, _CONSTANTS)


def kind_of_constant(value: Any) -> Kind:
    if isinstance(value, np.generic):
        return value.dtype
    return BOOL if isinstance(value, bool) else int if isinstance(value, int) else float


class Number:
    """A number in a `jit` function that may differ from call to call, or from one iteration of a loop to the next.

    It has Python's arithmetic. Where Python needs its value, as for a shape, a `range` or an `if`, the graph is for
    that value alone.
    """

    def __init__(self, trace: Trace, key: Any, value: Any, evaluate: Evaluator | None, bounds: Bounds) -> None:
        self.trace = trace
        #: The function and the operands that it is computed from, if it is.
        self.source: tuple[Callable[..., Any], tuple[Any, ...]] | None = None
        #: Equal for two numbers only if they are the same expression.
        self.key = key
        #: Its value in the call that is being traced. For the device's, any value of its type.
        self.value = value
        #: Gives its value from a call's arguments, unless it is the device's.
        self.evaluate = evaluate
        self.bounds = bounds
        self.kind = kind_of_constant(value)
        #: The keys of the numbers that a gradient is by, and that this one has a derivative by.
        self.variables: frozenset[Any] = frozenset()

    @staticmethod
    def argument(trace: Trace, position: int, value: Any) -> Number:
        if isinstance(value, np.integer):
            bounds = limits(value.dtype)
        elif isinstance(value, int) and value > LARGE[1]:
            bounds = 0, (1 << 64) - 1
            # A call's key does not tell it from an integer of more than 64 bits, which has to be refused.
            trace.pins.append((lambda leaves: repr(leaves[position] >> 64), "0"))
        elif isinstance(value, int) and not SMALL[0] <= value <= SMALL[1]:
            bounds = LARGE
        else:
            bounds = SMALL
        return Number(trace, ("argument", position), value, operator.itemgetter(position), bounds)

    def _operate(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        if all(isinstance(it, Number) or is_constant(it) for it in operands):
            return derived(function, *operands)
        return NotImplemented

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        from ._dispatch import apply

        return apply(ufunc, method, operands, options)

    def pinned(self, convert: Callable[[Any], Any]) -> Any:
        """Its value, which the graph then holds for."""
        if self.evaluate is None:
            raise TraceError(
                "a loop's counter has no value while the function is traced. Give it to a kernel, use it as an index "
                "or in `kw.when`, or write `range` in place of `kw.repeat`"
            )
        evaluate, value = self.evaluate, convert(self.value)
        self.trace.pins.append((lambda leaves: repr(convert(evaluate(leaves))), repr(value)))
        return value

    def evaluator(self) -> Evaluator:
        """What gives its value in a call."""
        if self.evaluate is None:
            raise TraceError("a loop's counter has no value after its loop. Count in an array, as `kw.zeros((), int)`")
        return self.evaluate

    def converted(self, dtype: DType) -> Number:
        """The same as a number of Python's that a param of this type takes."""
        if is_float(dtype):
            wide = self if self.kind is float else derived(float, self)
            return wide if dtype == F64 or self.kind is not float and self.kind != F64 else wide._narrowed()
        if self.kind is int and limits(dtype)[0] <= self.bounds[0] and self.bounds[1] <= limits(dtype)[1]:
            return self
        return derived(_truth, self) if dtype == BOOL else derived(_wrapped, self, *limits(dtype))

    def _narrowed(self) -> Number:
        """The runtime refuses a float that is too large for 32 bits, where NumPy takes it for infinite."""
        if (evaluate := self.evaluate) is None:
            return self

        def narrowed(leaves: Sequence[Any]) -> Any:
            return value if abs(value := evaluate(leaves)) <= _MAX_F32 else _overflowed(value)

        made = Number(self.trace, (_overflowed, self.key), self.value, narrowed, self.bounds)
        made.source, made.variables = (operator.pos, (self,)), self.variables
        return made

    def require_fit(self, dtype: DType) -> None:
        """NumPy refuses one of Python's integers that an array's type cannot hold."""
        if self.kind is int and dtype.kind in "iu" and self.evaluate and not self.trace.open:
            lowest, highest = limits(dtype)
            is_small = lowest <= self.bounds[0] and self.bounds[1] <= highest
            if not is_small and not self.pinned(lambda value: lowest <= value <= highest):
                raise OverflowError(f"the integer {self.value} does not fit in {dtype}")

    def __bool__(self) -> bool:
        return bool(self.pinned(bool))

    def __index__(self) -> int:
        return int(self.pinned(operator.index))

    def __int__(self) -> int:
        return int(self.pinned(int))

    def _require_no_derivative(self) -> None:
        if self.variables & self.trace.variables:
            raise TraceError(
                "this takes the value of a number that a gradient is by, and would lose its derivative. Use NumPy's "
                "functions, as `np.exp(x)` for `math.exp(x)`, or hold it constant with `kw.stop_gradient`"
            )

    def __float__(self) -> float:
        self._require_no_derivative()
        self.trace.lifts_floats = True
        return float(self.pinned(float))

    def __hash__(self) -> int:
        self._require_no_derivative()
        return hash(self.pinned(lambda value: value))

    def __round__(self, *digits: int) -> Any:
        return derived(round, self, *digits)

    def __trunc__(self) -> Any:
        return derived(math.trunc, self)

    def __floor__(self) -> Any:
        return derived(math.floor, self)

    def __ceil__(self) -> Any:
        return derived(math.ceil, self)

    def __repr__(self) -> str:
        return f"Number({self.value!r})" if self.evaluate else "Number(a counter)"

    def __format__(self, style: str) -> str:
        return str(self.pinned(lambda value: format(value, style))) if self.evaluate else repr(self)

    def __str__(self) -> str:
        return format(self)


with_operators(Number)


def _overflowed(value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(value))


def _truth(value: Any) -> int:
    return 1 if value else 0


def _wrapped(value: Any, lowest: int, highest: int) -> int:
    return (int(value) - lowest) % (highest - lowest + 1) + lowest


def key_of(value: Any) -> Any:
    """Tells numbers apart by type and sign too, without comparing a `Number`."""
    return value.key if isinstance(value, Number) else (type(value), repr(value))


def derived(function: Callable[..., Any], *operands: Any) -> Number:
    """`function(*operands)`, where at least one operand is a `Number` and the others are constants."""
    from ._kernel.integers import bounds_after

    numbers = [it for it in operands if isinstance(it, Number)]
    if function is operator.pow and all(kind_of(it) is int for it in operands) and not is_constant(operands[1]):
        # The type of this result follows the exponent's sign.
        operands = operands if operands[1].evaluate is None or operands[1] >= 0 else (operands[0] * 1.0, operands[1])
    with np.errstate(all="ignore"):
        typical = _typical(function, [it.value if isinstance(it, Number) else it for it in operands])
    failed = type(typical)(math.nan) if isinstance(typical, float | np.floating) else type(typical)(0)

    def total(*values: Any) -> Any:
        """A kernel may compute it in a branch that is not taken, so it never raises."""
        try:
            value = function(*values)
        except ZeroDivisionError:
            return values[0] * math.copysign(math.inf, values[1]) if function is operator.truediv else failed
        except (ArithmeticError, ValueError):
            return failed
        return failed if isinstance(value, complex) else value

    evaluate, value = None, typical
    if all(number.evaluate for number in numbers):
        evaluate = _composed(total, operands)
        value = total(*(it.value if isinstance(it, Number) else it for it in operands))
    bounds = LARGE
    if isinstance(value, np.integer):
        bounds = limits(value.dtype)
    elif function in UFUNCS and all(kind_of(it) is int for it in operands):
        bounds = bounds_after(UFUNCS[function], *(it.bounds if isinstance(it, Number) else (it, it) for it in operands))
    elif function in (min, max) and all(kind_of(it) is int for it in operands):
        sides = zip(*(it.bounds if isinstance(it, Number) else (it, it) for it in operands), strict=True)
        bounds = tuple(map(function, sides))
    number = Number(numbers[0].trace, (function, *map(key_of, operands)), value, evaluate, bounds)
    number.source = function, operands
    if isinstance(value, float | np.floating):
        moving = operands[1:] if function is first_of else operands
        number.variables = frozenset().union(*(it.variables for it in moving if isinstance(it, Number)))
    return number


def first_of(value: Any, surrogate: Any) -> Any:
    """`with_gradient`, as the function that a `Number` is derived by."""
    return value


def kind_of(value: Any) -> Kind:
    return value.kind if isinstance(value, Number) else kind_of_constant(value)


def _typical(function: Callable[..., Any], values: list[Any]) -> Any:
    """A value of the result's type, also where these operands are outside the function's domain."""
    for trial in (values, [type(value)(1) for value in values], [type(value)(0.5) for value in values]):
        try:
            if not isinstance(value := function(*trial), complex):
                return value
        except (ArithmeticError, ValueError):
            pass
    return math.nan


def _composed(function: Callable[..., Any], operands: tuple[Any, ...]) -> Evaluator:
    def getter(operand: Any) -> Evaluator:
        return operand.evaluate if isinstance(operand, Number) and operand.evaluate else lambda _: operand

    getters = [getter(operand) for operand in operands]
    if len(getters) == 2:
        first, second = getters
        return lambda leaves: function(first(leaves), second(leaves))
    return lambda leaves: function(*[get(leaves) for get in getters])
