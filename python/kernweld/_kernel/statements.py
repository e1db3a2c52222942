"""Runs statements. Each says whether some thread may get past it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._dtypes import BOOL, I32, I64, U32, is_float
from .._places import Place
from ..errors import KernelError
from . import integers
from .expressions import (
    Condition,
    attribute,
    branch,
    closure,
    condition,
    evaluate,
    item,
    made_here,
    operation,
    reference,
    set_item,
)
from .frames import RESULT, Exit, Frame, Retry, assigned, inherited, loads
from .joins import Form, Names, Variable, form_of, note_copies, store_all, widened
from .scalars import NeedsConstant, bounds, convert, describe, emit, fits, is_number, weak
from .script import current
from .sequences import Walk, one_by_one, unrolled
from .views import MAX_ELEMENTS, View, is_one_number

_INSTEAD: dict[type, str] = {
    ast.Try: "Nothing in a kernel raises, so test the operands with `if`",
    ast.With: "Write its body alone",
    ast.Raise: "Store a flag to an array, and `return`",
    ast.Global: "Give it an array of one element to store to",
    ast.Nonlocal: "Return the new value",
    ast.Import: "Import it outside the kernel",
    ast.ImportFrom: "Import it outside the kernel",
    ast.ClassDef: "Use a tuple, or a `NamedTuple` that is defined outside the kernel",
    ast.Match: "Write `if` and `elif`",
    ast.Delete: "Leave it out",
}


def block(frame: Frame, nodes: list[ast.stmt]) -> bool:
    script = current()
    for node in nodes:
        script.place = Place(frame.function.__code__.co_filename, node.lineno)
        if not statement(frame, node):
            return False
    return True


def statement(frame: Frame, node: ast.stmt) -> bool:
    match node:
        case ast.Assign():
            value = evaluate(frame, node.value)
            for target in node.targets:
                assign(frame, target, value)
        case ast.AnnAssign():
            if node.value:
                assign(frame, node.target, evaluate(frame, node.value))
        case ast.AugAssign():
            _update(frame, node)
        case ast.Expr():
            evaluate(frame, node.value)
        case ast.If():
            test = condition(frame, node.test)
            return branch(frame, test, (lambda: block(frame, node.body), lambda: block(frame, node.orelse)))
        case ast.While():
            return _loop(frame, node, lambda: condition(frame, node.test), lambda: None, lambda: None)
        case ast.For():
            return _for(frame, node)
        case ast.Return():
            assert frame.returns
            return leave(frame.returns, {RESULT: node.value and evaluate(frame, node.value)})
        case ast.Break() | ast.Continue():
            return leave(frame.loops[-1][isinstance(node, ast.Continue)], frame.names)
        case ast.FunctionDef(decorator_list=[]):
            frame.names[node.name] = closure(frame, node)
        case ast.Assert():
            if not isinstance(holds := condition(frame, node.test).value, bool):
                raise KernelError(
                    "a kernel cannot stop the run, so `assert` takes only constants and shapes. Write an `if`"
                )
            if not holds:
                raise AssertionError(evaluate(frame, node.msg) if node.msg else "this does not hold")
        case ast.Pass():
            pass
        case _:
            raise KernelError(
                f"a kernel cannot have this statement. {_INSTEAD.get(type(node), 'Move it outside the kernel')}"
            )
    return True


def assign(frame: Frame, target: ast.expr, value: Any) -> None:
    match target:
        case ast.Name():
            frame.names[target.id] = value
        case ast.Subscript():
            set_item(frame, reference(frame, target.value), evaluate(frame, target.slice), value)
        case ast.Attribute():
            _set_member(evaluate(frame, target.value), target.attr, value)
        case ast.Tuple() | ast.List():
            if is_number(value):
                raise TypeError(f"this unpacks {len(target.elts)} values from one number")
            values = unrolled(value)
            targets = list(target.elts)
            for at, star in enumerate(targets):
                if isinstance(star, ast.Starred) and (end := len(values) - len(targets) + at + 1) >= at:
                    targets[at], values[at:end] = star.value, [values[at:end]]
            if len(values) != len(targets):
                raise ValueError(f"this unpacks {len(targets)} values from {len(values)}")
            for own, part in zip(targets, values, strict=True):
                assign(frame, own, part)


def _set_member(whole: Any, name: str, value: Any) -> None:
    if not isinstance(whole, View):
        raise KernelError(
            f"a kernel cannot set an attribute of {describe(whole)}. Make a new one, or store to an array"
        )
    setattr(whole, name, value)


def _update(frame: Frame, node: ast.AugAssign) -> None:
    target = node.target
    whole = None if isinstance(target, ast.Name) else reference(frame, target.value)
    key = evaluate(frame, target.slice) if isinstance(target, ast.Subscript) else None
    match target:
        case ast.Name():
            if is_one_number(old := frame.read(name := target.id)):
                raise KernelError(
                    f"`{name}` is an array with no axis, which all threads share. Update `{name}[()]` to store to it, "
                    f"or start with `{name} = {name}[()]` for a number of the thread's own"
                )
        case ast.Subscript():
            old = item(whole, key)
        case ast.Attribute():
            old = attribute(frame, target, whole)
    new = operation(frame, node, old, evaluate(frame, node.value))
    if isinstance(old, View):
        if not is_float(old.dtype) and is_float(new.dtype):
            raise KernelError(
                f"this array has {old.dtype}, and cannot take floats. Make it of floats, as in `kw.vec(0.0, 0.0)`"
            )
        old.assign(new)
    elif isinstance(old, list) and isinstance(node.op, ast.Add) and frame.context.may_change(old):
        old[:] = new
    elif isinstance(target, ast.Subscript):
        set_item(frame, whole, key, new)
    elif isinstance(target, ast.Attribute):
        _set_member(whole, target.attr, new)
    else:
        frame.names[target.id] = made_here(frame, target, new)


def leave(exit: Exit, names: Names) -> bool:
    exit.join.arrive(names)
    current().emit("Exit", exit.label)
    return False


@contextmanager
def _open(frame: Frame, label: int) -> Iterator[Exit]:
    frame.context.exits.append(exit := Exit(label))
    yield exit
    frame.context.exits.pop()


def scope(frame: Frame, run: Callable[[Exit], Names | None]) -> Names | None:
    """Runs code that may be left early. It gives the names at its end unless no thread gets there, and so does this.

    Most code is left only at its end. It then needs no region, and its values need no variables.
    """
    script = current()
    opening = script.slot()
    with script.at(opening):
        label = script.emit("Scope")
    with _open(frame, label) as exit:
        last = run(exit)
    paths = exit.join.paths
    if last is None and len(paths) == 1 and len(script.block) > 1 and script.block[-2] is paths[0][0]:
        script.block.pop()
        last = paths.pop()[1]
    if not paths:
        opening.clear()
        return last
    if last is not None:
        exit.join.arrive(last)
    script.emit("End")
    return exit.join.names()


def _goes_on(frame: Frame, names: Names | None) -> bool:
    frame.names = frame.names if names is None else names
    return names is not None


def _iteration(frame: Frame, body: list[ast.stmt], breaks: Exit) -> bool:
    def run(continues: Exit) -> Names | None:
        frame.loops.append((breaks, continues))
        is_reached = block(frame, body)
        frame.loops.pop()
        return frame.names if is_reached else None

    return _goes_on(frame, scope(frame, run))


def _for(frame: Frame, node: ast.For) -> bool:
    sequence, lessons = evaluate(frame, node.iter), current().lessons
    walk, site = Walk.of(sequence), frame.site(node)
    if walk is None or site in lessons.unrolled or walk.is_fixed and walk.count <= 1:
        return _unrolled(frame, node, one_by_one(sequence))
    try:
        return _counted(frame, node, walk)
    except NeedsConstant:
        if not walk.is_fixed or walk.count > MAX_ELEMENTS:
            raise
        lessons.unrolled.add(site)
        raise Retry from None


def _unrolled(frame: Frame, node: ast.For, items: Iterator[Any]) -> bool:
    path = frame.context.path

    def run(breaks: Exit) -> Names | None:
        for number, value in enumerate(items):
            frame.context.path = (*path, node, number)
            assign(frame, node.target, value)
            if not _iteration(frame, node.body, breaks):
                return None
        return frame.names if block(frame, node.orelse) else None

    names = scope(frame, run)
    frame.context.path = path
    return _goes_on(frame, names)


def _counted(frame: Frame, node: ast.For, walk: Walk) -> bool:
    (start, stop, step), script = map(bounds, (walk.start, walk.stop, walk.step)), current()
    is_up = step[0] > 0
    inside = (start[0], stop[1] - 1) if is_up else (stop[0] + 1, start[1])
    reached = integers.hull(start, stop, (inside[0] + step[0],) * 2, (inside[1] + step[1],) * 2)
    dtype = next((dtype for dtype in (I32, U32) if fits(reached, dtype)), I64)
    end, stride, cell = convert(walk.stop, dtype), convert(walk.step, dtype), (script.memory(dtype, "Variable"), 0, ())
    emit(BOOL, "Store", cell, convert(walk.start, dtype))
    position = end

    def test() -> Condition:
        nonlocal position
        position = emit(dtype, "Load", cell)
        return Condition(integers.compare("Lt", *((position, end) if is_up else (end, position))))

    def enter() -> None:
        assign(frame, node.target, walk.item(weak(position, (inside[0], max(inside)))))

    return _loop(frame, node, test, enter, lambda: emit(BOOL, "Store", cell, integers.binary("Add", position, stride)))


def _loop(
    frame: Frame,
    node: ast.For | ast.While,
    test: Callable[[], Condition],
    enter: Callable[[], None],
    advance: Callable[[], Any],
) -> bool:
    script, site, place = current(), frame.site(node), current().place
    changed = assigned([*node.body, node.target if isinstance(node, ast.For) else node.test])
    variables = _carry(frame, site, changed)

    def run(breaks: Exit) -> Names | None:
        # The `else` clause runs after the test fails, and outside the loop.
        with script.region("Loop") as label, _open(frame, label) as ends:
            frame.context.regions.append(label)
            frame.names |= _loaded(variables, frame.names)
            head, holds = dict(frame.names), test()
            # The compiler takes only a bare exit for a loop's condition, so it carries only what the test binds.
            bound = {name: value for name, value in frame.names.items() if value is not head.get(name)}
            if isinstance(node, ast.While):
                # A helper in the test may have stored to an array, which its variable has not seen.
                bound = {name: head[name] for name in variables if not is_number(head[name])} | bound
            if branch(frame, holds.negated(), (lambda: leave(ends, bound), lambda: True)):
                enter()
                if _iteration(frame, node.body, breaks):
                    script.place = place
                    _go_round(frame, node, changed, head, variables)
                    advance()
            frame.context.regions.pop()
        if not ends.join.paths:
            return None
        frame.names = head | _loaded(variables, head) | ends.join.names()
        return frame.names if block(frame, node.orelse) else None

    return _goes_on(frame, scope(frame, run))


def _loaded(variables: dict[str, Variable], before: Names) -> Names:
    names = {name: variable.load() for name, variable in variables.items()}
    for name, value in names.items():
        note_copies(value, before.get(name))
    return names


def _carry(frame: Frame, site: Any, changed: dict[str, None]) -> dict[str, Variable]:
    """A loop's variables, with their first values. An array or a tuple is taken to stay, until it is seen not to."""
    lessons, variables = current().lessons, {}
    for name in changed:
        form: Form | None = lessons.types.get((site, name))
        if name in frame.names and (form or is_number(frame.names[name])):
            own = form_of([frame.names[name]], follows_memory=False)
            form = own if form is None else _agreed(form, own, frame.names[name])
        if form:
            variables[name] = Variable(form)
    store_all([(variable, frame.names[name]) for name, variable in variables.items() if name in frame.names])
    return variables


def _agreed(form: Form, own: Form, value: Any) -> Form:
    """A form that holds what an earlier attempt's did, and a value."""
    return form if form == own else widened(form, form_of([Variable(form).load(), value], follows_memory=False))


def _go_round(
    frame: Frame, node: ast.For | ast.While, changed: dict[str, None], head: Names, variables: dict[str, Variable]
) -> None:
    lessons, site, stores = current().lessons, frame.site(node), []
    outliving = _outliving(frame.node, node)
    for name in (name for name in changed if name in frame.names):
        value, variable = frame.names[name], variables.get(name)
        if variable:
            form = _agreed(variable.form, form_of([value], follows_memory=False), value)
            if form == variable.form:
                stores.append((variable, value))
                continue
        elif name in head and value is not head[name]:
            form = form_of([head[name], value], follows_memory=False)
        elif name not in head and name in outliving:
            form = form_of([value], follows_memory=False)
        else:
            continue
        lessons.learn((site, name), form)
    store_all(stores)


def _outliving(function: ast.AST, loop: ast.For | ast.While) -> set[str]:
    """The names whose values may be read after the iteration that gives them."""
    inside = {it for node in loop.body for it in loads(node)}
    bound = set(assigned([loop.target] if isinstance(loop, ast.For) else []))
    return inherited(loop.body, bound) | {it.id for it in loads(function) if it not in inside}
