"""Runs expressions."""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from .._dtypes import BOOL
from .._guards import is_library
from .._numbers import Bounds, Number
from ..errors import KernelError
from . import complexes, integers
from .arithmetic import as_scalar, common_type, has_sign
from .frames import RESULT, Closure, Fields, Frame, Retry
from .indices import is_late
from .joins import Join, Mixed, StoredList
from .scalars import NeedsConstant, Scalar, bounds, convert, is_integer, is_number, truth, weak
from .script import current
from .sequences import unrolled
from .tables import lookup
from .views import View

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}
#: For `a op b`, the least and the greatest that `a - b` can be if it holds, and if it does not.
_GAPS: dict[type, tuple[tuple[Any, Any], ...]] = {
    ast.Lt: ((None, -1), (0, None)),
    ast.LtE: ((None, 0), (1, None)),
    ast.Gt: ((1, None), (None, 0)),
    ast.GtE: ((0, None), (None, -1)),
}

Facts = list[tuple[str, Scalar, Bounds]]


@dataclass
class Condition:
    value: Scalar | bool
    #: The narrower bounds that some names have if it is true, and if it is false.
    facts: tuple[Facts, Facts] = field(default_factory=lambda: ([], []))

    def negated(self) -> Condition:
        value = not self.value if isinstance(self.value, bool) else integers.negation(self.value)
        return Condition(value, self.facts[::-1])

    def assume(self, frame: Frame, holds: bool) -> None:
        for name, value, (lowest, highest) in self.facts[not holds]:
            now = frame.names.get(name)
            if isinstance(now, Scalar) and now.low == value.low and now.kind is int:
                own = max(now.bounds[0], lowest), min(now.bounds[1], highest)
                frame.names[name] = weak(now, own) if own[0] <= own[1] else now


@dataclass
class Text:
    """An f-string with numbers that only the run knows, each with its format."""

    pieces: list[str | tuple[Any, str]]


def evaluate(frame: Frame, node: ast.expr) -> Any:
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return loaded(frame.read(node.id))
        case ast.BinOp():
            left, right = evaluate(frame, node.left), evaluate(frame, node.right)
            return made_here(frame, node, operation(frame, node, left, right))
        case ast.UnaryOp(op=ast.Not()):
            return _boolean(condition(frame, node).value)
        case ast.UnaryOp():
            return OPERATORS[type(node.op)](evaluate(frame, node.operand))
        case ast.Compare():
            return _compared(frame, evaluate(frame, node.left), list(zip(node.ops, node.comparators, strict=True)))
        case ast.BoolOp(values=[first, *rest]):
            left = evaluate(frame, first)
            later = rest[0] if len(rest) == 1 else ast.BoolOp(node.op, rest)
            sides = [lambda: evaluate(frame, later), lambda: left]
            return choice(frame, Condition(truth(left)), *(sides if isinstance(node.op, ast.And) else sides[::-1]))
        case ast.IfExp():
            test = condition(frame, node.test)
            return choice(frame, test, lambda: evaluate(frame, node.body), lambda: evaluate(frame, node.orelse))
        case ast.Attribute():
            return frame.context.capture(attribute(frame, node, reference(frame, node.value)))
        case ast.Subscript():
            found = frame.context.capture(item(reference(frame, node.value), key := evaluate(frame, node.slice)))
            return made_here(frame, node, found) if isinstance(key, slice) else found
        case ast.Slice():
            return slice(*(part and evaluate(frame, part) for part in (node.lower, node.upper, node.step)))
        case ast.Tuple():
            return tuple(spread(frame, node.elts))
        case ast.Set():
            return frozenset(spread(frame, node.elts))
        case ast.List():
            return made_here(frame, node, spread(frame, node.elts))
        case ast.ListComp() | ast.GeneratorExp():
            inner = replace(frame, names=dict(frame.names))
            return made_here(frame, node, list(_comprehend(inner, node.elt, node.generators)))
        case ast.Dict() if all(node.keys):
            return {
                evaluate(frame, key): evaluate(frame, it) for key, it in zip(node.keys, node.values, strict=True) if key
            }
        case ast.Call():
            from .functions import call

            function = evaluate(frame, node.func)
            if (site := frame.site(node)) in current().lessons.folded:
                return call(frame.context, closure(frame, _as_loop(node, function)), [], {}, node)
            try:
                arguments = spread(frame, node.args, reference)
            except NeedsConstant:
                if not _is_fold(node, function):
                    raise
                current().lessons.folded.add(site)
                raise Retry from None
            keywords: dict[str, Any] = {}
            for keyword in node.keywords:
                value = evaluate(frame, keyword.value)
                keywords |= {keyword.arg: value} if keyword.arg else value
            result = call(frame.context, function, arguments, keywords, node)
            return made_here(frame, node, result) if function is list or function is sorted else result
        case ast.Lambda():
            return closure(frame, node)
        case ast.NamedExpr():
            frame.names[node.target.id] = value = evaluate(frame, node.value)
            return value
        case ast.JoinedStr():
            return _text(frame, node)
    raise KernelError(
        f"a kernel cannot have `{ast.unparse(node)}`. It has numbers, arrays, tuples and lists of a fixed length"
    )


#: For each function that folds a comprehension: its first value, and its step with `ITEM` for an item.
_FOLDS: dict[Any, tuple[str, str]] = {
    sum: ("0", "RESULT = RESULT + ITEM"),
    any: ("False", "if ITEM: return True"),
    all: ("True", "if not ITEM: return False"),
}


def _is_fold(node: ast.Call, function: Any) -> bool:
    is_plain = len(node.args) == 1 and not node.keywords and isinstance(node.args[0], ast.GeneratorExp | ast.ListComp)
    return is_plain and any(function is it for it in _FOLDS)


def _as_loop(node: Any, function: Any) -> ast.FunctionDef:
    """`sum(... for ...)` as a function with loops, whose lengths may be the run's. Sites need it made only once."""
    if function not in vars(node).setdefault("loops", {}):
        first, step = _FOLDS[function]
        lines = []
        for part in node.args[0].generators:
            lines.append(f"for {ast.unparse(part.target)} in ({ast.unparse(part.iter)}):")
            lines += [f"if ({ast.unparse(test)}):" for test in part.ifs]
        lines.append(step.replace("RESULT", "__fold__").replace("ITEM", f"({ast.unparse(node.args[0].elt)})"))
        body = "".join(f"{' ' * depth}{line}\n" for depth, line in enumerate(lines, 1))
        made = node.loops[function] = ast.parse(f"def fold():\n __fold__ = {first}\n{body} return __fold__").body[0]
        for part in ast.walk(made):
            ast.copy_location(part, node)
    found: ast.FunctionDef = node.loops[function]
    return found


def reference(frame: Frame, node: ast.expr) -> Any:
    """As `evaluate`, but an array with no axis stays one."""
    return frame.read(node.id) if isinstance(node, ast.Name) else evaluate(frame, node)


def loaded(value: Any) -> Any:
    return value.value() if isinstance(value, View) else value


def spread(frame: Frame, nodes: list[ast.expr], each: Callable[[Frame, ast.expr], Any] = evaluate) -> list[Any]:
    values: list[Any] = []
    for node in nodes:
        values += unrolled(evaluate(frame, node.value)) if isinstance(node, ast.Starred) else [each(frame, node)]
    return values


def closure(frame: Frame, node: ast.FunctionDef | ast.Lambda) -> Closure:
    keywords = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    keyword_defaults = {name.arg: evaluate(frame, value) for name, value in keywords if value}
    return Closure(node, frame, spread(frame, node.args.defaults), keyword_defaults)


def made_here(frame: Frame, node: ast.expr, value: Any) -> Any:
    """Keeps track of a new list, so that it can be stored to."""
    if type(value) is not list:
        return value
    if frame.site(node) in current().lessons.types:
        return StoredList(frame.site(node), value)
    frame.context.lists[id(value)] = value, frame.site(node), frame.context.control
    return value


def is_users(function: Any) -> bool:
    return isinstance(function, FunctionType) and not is_library(function)


def class_of(value: Any) -> Any:
    return value["__class__"] if isinstance(value, Fields) else type(value)


def operation(frame: Frame, node: ast.BinOp | ast.AugAssign, left: Any, right: Any) -> Any:
    """The operator of a user's class is inlined, as a helper is."""
    from .functions import call

    function = OPERATORS[type(node.op)]
    name = function.__name__.rstrip("_")
    for own, other, prefix in ((left, right, ""), (right, left, "r")):
        method = getattr(class_of(own), f"__{prefix}{name}__", None)
        if is_users(method) and (result := call(frame.context, method, [own, other], {}, node)) is not NotImplemented:
            return result
    return complexes.operate(function, left, right)


def attribute(frame: Frame, node: ast.Attribute, whole: Any) -> Any:
    """A record's field hides a method of that name, and for an array of records all but those that NumPy has."""
    from .functions import call

    name = node.attr
    if isinstance(found := getattr(class_of(whole), name, None), property) and is_users(found.fget):
        return call(frame.context, found.fget, [whole], {}, node)
    if isinstance(whole, Fields):
        if name in whole:
            return whole[name]
        is_method = isinstance(inspect.getattr_static(class_of(whole), name, None), FunctionType)
        return MethodType(found, whole) if found and is_method else getattr(class_of(whole), name)
    if isinstance(whole, View) and whole.layout.has_field(name) and not (whole.shape and hasattr(np.ndarray, name)):
        return whole[name]
    return getattr(as_scalar(whole) if isinstance(whole, Number) else whole, name)


def item(whole: Any, key: Any) -> Any:
    keys = key if isinstance(key, tuple) else (key,)
    if isinstance(whole, View | StoredList) or not any(map(is_late, keys)):
        return whole[key]
    if isinstance(whole, np.ndarray) and any(own is None or own is Ellipsis for own in keys):
        return View.of(whole, whole.dtype)[key]
    if isinstance(whole, np.ndarray) and len(keys) > 1:
        first = next(axis for axis, own in enumerate(keys) if is_late(own))
        return item(item(np.moveaxis(whole, first, 0), keys[first]), keys[:first] + keys[first + 1 :])
    return lookup(whole, keys[0]) if isinstance(whole, tuple | list | np.ndarray) else whole[key]


def set_item(frame: Frame, whole: Any, key: Any, value: Any) -> None:
    if isinstance(whole, View | StoredList):
        whole[key] = value
    elif id(whole) not in frame.context.lists:
        raise NeedsConstant(
            "a kernel stores only to its arguments, and to the arrays and lists that it makes, but not to a list that "
            "a branch or an index has chosen. Give this to it as an argument, or start from `np.array(...)` of it"
        )
    else:
        site = frame.context.lists[id(whole)][1]
        if frame.context.may_change(whole) and not is_late(key):
            whole[key] = value
        elif all(map(is_number, [*whole, value])):
            current().lessons.learn(site, common_type([*whole, value]))
            raise Retry
        else:
            raise NeedsConstant("a list that changes in a loop or a branch can have only numbers. Use `kw.local`")


def _boolean(value: Any) -> Any:
    return Scalar(value.id, BOOL, True) if isinstance(value, Scalar) else value


def _all(values: list[Any], is_all: bool) -> Any:
    """`all` or `any` of values that have been computed already."""
    truths = [truth(value) for value in values]
    late = [own for own in truths if isinstance(own, Scalar)]
    if not late or any(own is (not is_all) for own in truths):
        return (all if is_all else any)(own for own in truths if isinstance(own, bool))
    for other in late[1:]:
        late[0] = integers.binary("And" if is_all else "Or", late[0], other)
    return _boolean(late[0])


def all_of(values: Any) -> Any:
    return _all(unrolled(values), True)


def any_of(values: Any) -> Any:
    return _all(unrolled(values), False)


def _compared(frame: Frame, left: Any, links: list[tuple[ast.cmpop, ast.expr]]) -> Any:
    """The value of a chain of comparisons, which is that of the last one that Python gets to."""
    (op, node), *rest = links
    own = _compare(op, left, right := evaluate(frame, node))
    return choice(frame, Condition(truth(own)), lambda: _compared(frame, right, rest), lambda: own) if rest else own


def _compare(op: ast.cmpop, left: Any, right: Any) -> Any:
    if not isinstance(op, ast.Is | ast.IsNot):
        left, right = (list(it) if isinstance(it, StoredList) else it for it in (left, right))
    elif any(map(is_late, (left, right))) and all(map(is_number, (left, right))):
        raise KernelError("`is` does not compare numbers. Write `==`")
    if isinstance(op, ast.In | ast.NotIn):
        if isinstance(right, range) and is_late(left) and is_integer(left) and right.step == 1:
            found = all_of([right.start <= left, left < right.stop])
        elif is_late(left) or isinstance(left, tuple) or isinstance(right, tuple | list | View):
            found = any_of([_compare(ast.Eq(), left, own) for own in unrolled(right)])
        else:
            found = left in right
        return found if isinstance(op, ast.In) else _boolean(Condition(truth(found)).negated().value)
    if isinstance(op, ast.Eq | ast.NotEq) and isinstance(left, tuple | list) and isinstance(right, type(left)):
        same = len(left) == len(right) and all_of([_compare(ast.Eq(), a, b) for a, b in zip(left, right, strict=True)])
        return same if isinstance(op, ast.Eq) else _boolean(Condition(truth(same)).negated().value)
    return complexes.operate(OPERATORS[type(op)], left, right)


def condition(frame: Frame, node: ast.expr) -> Condition:
    match node:
        case ast.UnaryOp(op=ast.Not()):
            return condition(frame, node.operand).negated()
        case ast.BoolOp(values=[first, *rest]):
            later = rest[0] if len(rest) == 1 else ast.BoolOp(node.op, rest)
            if isinstance(node.op, ast.And):
                return _both(frame, condition(frame, first), lambda: condition(frame, later), later)
            return _both(
                frame, condition(frame, first).negated(), lambda: condition(frame, later).negated(), later
            ).negated()
        case ast.Compare():
            return _chain(
                frame, node.left, evaluate(frame, node.left), list(zip(node.ops, node.comparators, strict=True))
            )
    return Condition(truth(evaluate(frame, node)))


def _chain(frame: Frame, left_node: ast.expr, left: Any, links: list[tuple[ast.cmpop, ast.expr]]) -> Condition:
    (op, right_node), *rest = links
    right = evaluate(frame, right_node)
    own = Condition(truth(_compare(op, left, right)))
    if type(op) in _GAPS and all(is_number(it) and is_integer(it) and not has_sign(it) for it in (left, right)):
        far = integers.UNBOUNDED
        for facts, (least, most) in zip(own.facts, _GAPS[type(op)], strict=True):
            least, most = far[0] if least is None else least, far[1] if most is None else most
            if isinstance(left_node, ast.Name) and isinstance(left, Scalar):
                facts.append((left_node.id, left, (bounds(right)[0] + least, bounds(right)[1] + most)))
            if isinstance(right_node, ast.Name) and isinstance(right, Scalar):
                facts.append((right_node.id, right, (bounds(left)[0] - most, bounds(left)[1] - least)))
    if not rest:
        return own
    return _both(frame, own, lambda: _chain(frame, right_node, right, rest), ast.Tuple([node for _, node in rest]))


def _both(frame: Frame, first: Condition, later: Callable[[], Condition], node: ast.expr) -> Condition:
    if isinstance(first.value, bool):
        return later() if first.value else first
    second = Condition(False)

    def value() -> Any:
        nonlocal second
        second = later()
        return second.value

    # The analysis reads one operation best, but a load or a call must not happen unless Python would get to it.
    if any(isinstance(part, ast.Subscript | ast.Call | ast.NamedExpr) for part in ast.walk(node)):
        both = truth(choice(frame, first, value, lambda: False))
    else:
        both = integers.binary("And", first.value, convert(value(), BOOL))
    return Condition(both, (first.facts[0] + second.facts[0], []))


def branch(frame: Frame, test: Condition, sides: tuple[Callable[[], bool], Callable[[], bool]]) -> bool:
    """Runs each side that some thread may take. Each says whether its end is reached, and so does this."""
    if isinstance(test.value, bool):
        return sides[not test.value]()
    script, join, before = current(), Join(), frame.names
    with script.region("If", test.value.id) as label:
        for holds, side in zip((True, False), sides, strict=True):
            if not holds:
                script.emit("Else")
            frame.context.regions.append(label if holds else -label)
            frame.names = dict(before)
            test.assume(frame, holds)
            if side():
                join.arrive(frame.names)
            frame.context.regions.pop()
    frame.names = join.names()
    return bool(join.paths)


def choice(frame: Frame, test: Condition, *sides: Callable[[], Any]) -> Any:
    def giving(side: Callable[[], Any]) -> Callable[[], bool]:
        def run() -> bool:
            value = side()
            frame.names[RESULT] = value
            return True

        return run

    branch(frame, test, (giving(sides[0]), giving(sides[1])))
    if isinstance(result := frame.names.pop(RESULT), Mixed):
        raise KernelError(f"this is {result.values}, by a condition that only the run knows. Give both sides one shape")
    return result


def _comprehend(frame: Frame, element: ast.expr, generators: list[ast.comprehension]) -> Iterator[Any]:
    from .statements import assign

    if not generators:
        yield evaluate(frame, element)
        return
    path = frame.context.path
    for number, value in enumerate(unrolled(evaluate(frame, generators[0].iter))):
        frame.context.path = (*path, number)
        assign(frame, generators[0].target, value)
        if all(_is_kept(frame, test) for test in generators[0].ifs):
            yield from _comprehend(frame, element, generators[1:])
    frame.context.path = path


def _is_kept(frame: Frame, test: ast.expr) -> bool:
    if isinstance(holds := evaluate(frame, test), Scalar):
        raise NeedsConstant("a list has a fixed length, so its `if` takes only constants. Write `x if test else 0`")
    return bool(holds)


def _text(frame: Frame, node: ast.JoinedStr) -> str | Text:
    pieces: list[str | tuple[Any, str]] = []
    for part in node.values:
        value = evaluate(frame, part.value if isinstance(part, ast.FormattedValue) else part)
        style = evaluate(frame, part.format_spec) if isinstance(part, ast.FormattedValue) and part.format_spec else ""
        pieces.append(
            (value, style) if is_late(value) or isinstance(value, View | tuple | list) else format(value, style)
        )
    return "".join(map(str, pieces)) if all(isinstance(piece, str) for piece in pieces) else Text(pieces)
