"""Writes random kernels whose results Python itself can give.

Each variable keeps one type, since a kernel gives one type to what Python lets vary. Floats that reach a comparison or
a variable are small multiples of a quarter, so that no rounding decides a branch. Other floats go only to the output.
"""

import math
import random
import warnings
from typing import Any, NamedTuple

import numpy as np

ROWS, SLOTS = 48, 16
INTEGERS = (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64)
FLOATS = (np.float16, np.float32, np.float64)
ARRAYS = {kind: f"of_{kind.__name__}" for kind in (*INTEGERS, *FLOATS, np.bool_)}
PARAMETERS = ", ".join([*ARRAYS.values(), "n", "x"])
#: Python's integers in variables have at most so many bits.
VARIABLE_BITS = 24
#: Each takes any float of less than 64, and is nowhere steep.
SMOOTH = (
    *("math.sin({})", "math.cos({})", "math.tanh({})", "math.atan({})", "math.erf({})", "math.asinh({})"),
    *("math.exp(-abs({}))", "math.sqrt(abs({}))", "math.log(1 + abs({}))", "math.hypot({}, 3)", "math.atan2({}, 2)"),
    *("np.sin({})", "np.tanh({})", "np.log1p(abs({}))", "np.cbrt({})", "np.sqrt(abs({}))", "np.logaddexp({}, 1)"),
    *("{} / 7", "3 / (1 + abs({}))", "abs({}) ** 0.7", "{} ** 3", "1.1 ** {}", "math.log(2 + abs({}), 3)"),
)


class Code(NamedTuple):
    text: str
    kind: type
    #: For one of Python's integers, how many bits it may have.
    bits: int = VARIABLE_BITS


def arguments(seed: int) -> list[Any]:
    rng, found = np.random.default_rng(seed), []
    for kind in ARRAYS:
        values = rng.integers(-40, 40, ROWS)
        if kind in INTEGERS:
            info = np.iinfo(kind)
            ends = rng.choice(np.array([info.min, info.max, 0, 1], kind), ROWS)
            anywhere = rng.integers(info.min, info.max, ROWS, kind)
            values = np.choose(rng.integers(0, 4, ROWS), [ends, anywhere, *[values.astype(kind)] * 2])
        found.append((values / 4 if kind in FLOATS else values > 0 if kind is np.bool_ else values).astype(kind))
    return [*found, int(rng.integers(-9, 20)), float(rng.integers(-20, 20)) / 4]


def cast(code: Code, kind: type) -> str:
    """As a value that a variable of this type may have."""
    text, is_float = code.text, issubclass(code.kind, float | np.floating)
    if kind in (bool, np.bool_):
        return f"bool({text})" if kind is bool else f"np.bool_({text})"
    if issubclass(kind, float | np.floating):
        small = f"({text} % 16 // 0.25 * 0.25)" if is_float else f"(int({text}) % 32 - 16)"
        return (
            small
            if is_float and code.kind is kind
            else f"float({small})"
            if kind is float
            else f"np.{kind.__name__}({small})"
        )
    if kind is int:
        return text if code.kind is int and code.bits <= VARIABLE_BITS else f"(int({text}) % 1000003 - 500000)"
    if code.kind is kind:
        return text
    if code.kind is int or is_float:
        text = f"np.int64(int({text}))"
    return f"{text}.astype(np.{kind.__name__})" if code.kind is not bool else f"np.{kind.__name__}({text})"


class Writer:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.integers = [int, int, *self.rng.sample(INTEGERS, 2)]
        self.floats = [float, self.rng.choice(FLOATS)]
        self.helpers: list[tuple[str, list[type], list[type]]] = []
        self.variables: dict[str, type] = {}
        self.counters: list[str] = []
        self.returns: list[type] | None = None
        self.count = 0

    def name(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def kind(self) -> type:
        return self.rng.choice([*self.integers, *self.floats, bool, np.bool_])

    def applied(self, pattern: str, *operands: Code, bits: int = VARIABLE_BITS) -> Code:
        """NumPy says what type it has. Where NumPy refuses it, or it outgrows 64 bits, this is the first operand."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                names = {f"v{at}": it.kind(1) for at, it in enumerate(operands)}
                kind = type(eval(pattern.format(*names), {"np": np, "math": math, "i": 1, **names}))
        except (TypeError, ArithmeticError):
            return operands[0]
        is_lossy = kind is np.float64 and not any(issubclass(it.kind, float | np.floating) for it in operands)
        if is_lossy or kind is int and bits > 62 or kind not in (*ARRAYS, int, float, bool):
            return operands[0]
        return Code(f"({pattern.format(*(it.text for it in operands))})", kind, bits)

    def leaf(self, kind: type) -> Code:
        rng = self.rng
        names = [name for name, own in self.variables.items() if own is kind] + self.counters * (kind is int)
        if names and rng.random() < 0.6:
            return Code(rng.choice(names), kind)
        if kind is int:
            number = rng.choice([rng.randint(-4, 9), rng.randint(0, 100), rng.randint(0, 100), 1 << rng.randint(0, 34)])
            return rng.choice([Code(f"({number})", int, number.bit_length()), Code("i", int, 6), Code("n", int, 5)])
        if kind in (float, bool):
            return Code(rng.choice(["x", "0.25", "(-1.5)", "2.0"] if kind is float else ["True", "(i < n)"]), kind)
        index = rng.choice(["i", "i", "-1 - i", "i - 7", "-2", f"int({self.leaf(int).text}) % {2 * ROWS} - {ROWS}"])
        return Code(f"{ARRAYS[kind]}[{index}]", kind)

    def integer(self, depth: int) -> Code:
        rng = self.rng
        if depth <= 0 or rng.random() < 0.1:
            return self.leaf(rng.choice(self.integers))
        a, b = self.integer(depth - 1), self.integer(depth - 1)
        most = max(a.bits, b.bits) + 1
        match rng.randrange(14):
            case 0 | 1 | 2:
                return self.applied(f"{{}} {rng.choice('+-&|^')} {{}}", *self.fitting(a, b), bits=most)
            case 3:
                return self.applied("{} * {}", *self.fitting(a, b), bits=a.bits + b.bits)
            case 4 | 5:
                a, b = self.fitting(a, b)
                divisor = self.applied("{} | 1", b) if b.kind in (int, bool) else b
                pattern = rng.choice(["{} // {}", "{} % {}", "divmod({}, {})[1]"])
                return self.applied(pattern, a, divisor, bits=most) if divisor.kind is not bool else a
            case 6:
                count = self.applied(f"{{}} % {20 if a.kind is int else 70}", b)
                return self.applied(
                    rng.choice(["{} << {}", "{} >> {}"]),
                    *self.fitting(a, count),
                    bits=a.bits + 70 * (b.kind is not int) + 20,
                )
            case 7:
                return self.applied(rng.choice(["{} ** 2", "{} ** (i % 3)"]), a, bits=2 * a.bits + 1)
            case 8:
                patterns = ["-{}", "abs({})", "np.sign({})", "np.square({})", "np.clip({}, -3, 300)", "~({} + 0)"]
                return self.applied(rng.choice(patterns), a, bits=most)
            case 9:
                pattern = rng.choice(["int(min({}, {}))", "int(max({}, {}))"])
                wide = {np.int64: 63, np.uint64: 64}
                return self.applied(pattern, a, b, bits=max(most, 33, wide.get(a.kind, 0), wide.get(b.kind, 0)))
            case 10:
                patterns = ["int({})", "math.floor({})", "math.ceil({})", "round({})"]
                return self.applied(rng.choice(patterns), self.real(depth - 1))
            case 11:
                return self.applied("{} + {}", a, self.truth(depth - 1), bits=most)
        return self.choice(a, depth - 1)

    def fitting(self, *pair: Code) -> list[Code]:
        """NumPy raises an exception for one of Python's integers that does not fit the other operand's type."""
        if not any(it.kind in INTEGERS for it in pair):
            return list(pair)
        return [Code(f"({it.text} % 128)", int, 7) if it.kind is int else it for it in pair]

    def real(self, depth: int) -> Code:
        rng = self.rng
        a, b = (self.leaf(rng.choice(self.floats)) for _ in range(2))
        if depth <= 0:
            return a
        inner = self.real(depth - 1)
        match rng.randrange(7):
            case 0:
                return (
                    self.applied(rng.choice(["{} * {}", "{} * {} * 0.25"]), a, b)
                    if np.float16 not in self.floats
                    else a
                )
            case 1:
                return self.applied(rng.choice(["{} + {}", "{} - {}"]), inner, b)
            case 2:
                return self.applied(rng.choice(["{} // ({} + 0.125)", "{} % ({} + 0.125)"]), a, b)
            case 3:
                patterns = ["-{}", "abs({})", "np.floor({})", "np.rint({})", "np.sign({})", "np.clip({}, -2, 3.5)"]
                return self.applied(rng.choice([*patterns, "np.maximum({}, 1)", "math.fmod({}, 1.5)"]), inner)
            case 4:
                return self.applied("{} + {} % 8", a, self.integer(depth - 1))
        return self.choice(inner, depth - 1)

    def truth(self, depth: int) -> Code:
        rng = self.rng
        number = rng.choice([self.integer, self.integer, self.real])
        a, b, c = (number(depth - 1) for _ in range(3))
        sign = rng.choice(["<", "<=", ">", ">=", "==", "!="])
        match rng.randrange(8 if depth > 0 else 4):
            case 3:
                return self.leaf(rng.choice([bool, np.bool_]))
            case 4:
                return Code(f"(not {rng.choice([a, self.truth(depth - 1)]).text})", bool)
            case 5:
                sides = self.truth(depth - 1).text, rng.choice(["and", "or"]), self.truth(depth - 1).text
                return Code(f"bool({' '.join(sides)})", bool)
            case 6:
                return Code(f"bool({a.text} {sign} {b.text} <= {c.text})", bool)
            case 7:
                return Code(f"({a.text} {rng.choice(['in', 'not in'])} (1, 3, {b.text}))", bool)
        return self.applied(f"{{}} {sign} {{}}", a, b)

    def test(self) -> str:
        """A condition. Those on a name narrow its bounds."""
        rng = self.rng
        plain = f"{self.leaf(int).text} {rng.choice(['<', '<=', '>', '>='])} {self.integer(1).text}"
        other = self.truth(2).text
        return rng.choice([plain, other, f"{plain} and {other}", f"{plain} or {other}", f"not ({other} and {plain})"])

    def any(self, depth: int) -> Code:
        return self.rng.choice([self.integer, self.integer, self.real, self.truth])(depth)

    def value(self, kind: type, depth: int = 2) -> str:
        make = self.real if issubclass(kind, float | np.floating) else self.integer
        return cast((make if self.rng.random() < 0.8 else self.any)(depth), kind)

    def choice(self, a: Code, depth: int) -> Code:
        b, test = cast(self.any(depth), a.kind), self.truth(depth).text
        texts = [f"{a.text} if {test} else {b}", f"{a.text} or {b}", f"{a.text} and {b}", f"min({a.text}, {b})"]
        texts += [f"({a.text}, {b})[i % 4 - 2]", f"max([{b}, {a.text}])"]
        return Code(f"({self.rng.choice(texts)})", a.kind, max(a.bits, VARIABLE_BITS))

    def output(self, code: Code) -> str:
        slot = self.rng.randrange(SLOTS)
        if not issubclass(code.kind, float | np.floating):
            return f"whole[i, {slot}] = whole[i, {slot}] * 31 + {cast(code, np.int64)}"
        if self.rng.random() < 0.5:
            return f"real[i, {slot}] += {code.text}"
        return f"real[i, {slot}] += {self.rng.choice(SMOOTH).format(cast(code, self.rng.choice([float, np.float32])))}"

    def block(self, depth: int, is_in_loop: bool) -> list[str]:
        lines = [line for _ in range(self.rng.randint(1, 3)) for line in self.statement(depth, is_in_loop)]
        return [f"    {line}" for line in lines]

    def leave(self) -> str:
        return "return " + ", ".join(self.value(kind, 1) for kind in self.returns or ())

    def statement(self, depth: int, is_in_loop: bool) -> list[str]:
        rng = self.rng
        name, kind = rng.choice(list(self.variables.items()))
        match rng.randrange(11 if depth > 0 else 7):
            case 0 if self.returns is None:
                return [self.output(self.any(3))]
            case 1:
                other, own = rng.choice(list(self.variables.items()))
                return [f"{name}, {other} = {cast(Code(other, own), kind)}, {self.value(own)}"]
            case 2 if self.helpers:
                helper, takes, gives = rng.choice(self.helpers)
                targets = [self.name("r") for _ in gives]
                call = f"{helper}(i, {PARAMETERS}, {', '.join(self.value(it, 1) for it in takes)})"
                return [f"{', '.join(targets)} = {call}", f"{name} = {cast(Code(targets[-1], gives[-1]), kind)}"]
            case 3 | 4 if is_in_loop or self.returns:
                exits = ["break", "continue"] * 2 * is_in_loop + [self.leave()]
                return [f"if {self.test()}:", f"    {rng.choice(exits)}"]
            case 5 if kind in (int, *INTEGERS):
                return [f"{name} {rng.choice('+-^')}= {rng.choice(['1', '7', 'i'])}"]
            case 7 | 8:
                lines = [f"if {self.test()}:", *self.block(depth - 1, is_in_loop)]
                for head in [f"elif {self.test()}:", "else:"]:
                    lines += [head, *self.block(depth - 1, is_in_loop)] if rng.random() < 0.5 else []
                return lines
            case 9 | 10:
                return self.loop(depth, is_in_loop)
        return [f"{name} = {self.value(kind)}"]

    def loop(self, depth: int, is_in_loop: bool) -> list[str]:
        rng, counter = self.rng, self.name("k")
        few = f"int({self.integer(1).text}) % 5"
        sequences = ["range(3)", f"range({few})", f"range({few}, -2, -2)", f"reversed(range(-1, {few}, 2))"]
        sequences += ["(2, -1)", f"range(-2, 3, {few} * 2 - 3)", "range(n % 4)"]
        if rng.random() < 0.7:
            lines = [f"for {counter} in {rng.choice(sequences)}:"]
        else:
            lines = [f"{counter} = 0", f"while {counter} < 4 and ({self.test()}):", f"    {counter} += 1"]
        self.counters.append(counter)
        lines += self.block(depth - 1, True)
        self.counters.pop()
        return lines + (["else:", *self.block(0, is_in_loop)] if rng.random() < 0.3 else [])

    def helper(self) -> list[str]:
        name, gives = self.name("helper"), [self.kind() for _ in range(self.rng.randint(1, 2))]
        self.variables, self.returns = {self.name("p"): self.kind() for _ in range(2)}, gives
        lines = [f"def {name}(i, {PARAMETERS}, {', '.join(self.variables)}):", *self.block(1, False)]
        lines += [f"    {self.leave()}", ""]
        self.helpers.append((name, list(self.variables.values()), gives))
        return lines

    def module(self) -> str:
        lines = ["import math", "import numpy as np", "import kernweld as kw", "", *self.helper(), *self.helper()]
        lines += [f"def row(i, whole, real, {PARAMETERS}):"]
        self.variables, self.returns = {}, None
        for kind in [int, *(self.kind() for _ in range(4))]:
            lines += [f"    {(name := self.name('v'))} = {self.value(kind, 1)}"]
            self.variables[name] = kind
        lines += [f"    {self.output(self.any(3))}" for _ in range(3)] + self.block(2, False) + self.block(2, False)
        lines += [f"    {self.output(Code(*variable))}" for variable in self.variables.items()]
        return "\n".join([*lines, "", "def kernel(*arguments):", "    row(kw.index(), *arguments)", ""])
