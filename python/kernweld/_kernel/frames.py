"""One call of a function in a kernel, which is inlined."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from ..errors import KernelError
from .joins import Join, Mixed, Names
from .scalars import NeedsConstant
from .source import Definition

#: The name under which a path brings the value of an expression or of a `return` to a join.
RESULT = "a result"


class Retry(Exception):
    """The kernel has to be written again from its start, with a new lesson."""


class Fields(dict[str, Any]):
    """A dataclass among a kernel's arguments. Its class is one more item, so that keys and guards cover that too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"this has no field `{name}`")
        return self[name]


@dataclass
class Exit:
    """Where a `return`, a `break` or a `continue` goes."""

    label: int
    join: Join = field(default_factory=Join)


@dataclass
class Context:
    """What all the calls of one attempt at a kernel share."""

    #: Gives the view for an array from an enclosing scope, and any other value as it is.
    capture: Callable[[Any], Any]
    #: The calls and the unrolled iterations that it is in. With a node, they make a *site*.
    path: tuple[Any, ...] = ()
    #: The branches and loops that it is in, and the exits that are open.
    regions: list[int] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    #: Each list that the kernel has made, by its identity, with its site and the `control` that it was made under.
    lists: dict[int, tuple[list[Any], Any, Any]] = field(default_factory=dict)

    @property
    def control(self) -> Any:
        """Equal at two places if the same threads get to both, equally often."""
        return tuple(self.regions), sum(len(exit.join.paths) for exit in self.exits)

    def may_change(self, items: Any) -> bool:
        """Whether Python itself can change a list here, since every thread that has it does the same."""
        return id(items) in self.lists and self.lists[id(items)][2] == self.control


@dataclass
class Closure:
    """A function that is defined in a kernel."""

    node: Definition
    frame: Frame
    defaults: list[Any]
    keyword_defaults: dict[str, Any]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        from .functions import call

        return call(self.frame.context, self, list(arguments), keywords, self.node)


@dataclass
class Frame:
    context: Context
    node: Definition
    #: The function whose scopes it sees, and the frame that defined it if that is in the kernel.
    function: FunctionType
    outer: Frame | None
    names: Names
    returns: Exit | None = None
    #: For each loop that it is in, the exits of `break` and of `continue`.
    loops: list[tuple[Exit, Exit]] = field(default_factory=list)

    def site(self, node: ast.AST) -> Any:
        return self.context.path, node

    def read(self, name: str) -> Any:
        if name in self.names:
            if isinstance(value := self.names[name], Mixed):
                raise NeedsConstant(
                    f"`{name}` is {value.values}, by the path that led here. A variable that a branch or a loop "
                    "changes has to stay a number, or a tuple or small array of one shape. Else keep an index"
                )
            return value
        if name in assigned([self.node.body] if isinstance(self.node, ast.Lambda) else self.node.body):
            raise KernelError(
                f"`{name}` has no value yet. If an earlier iteration gives it one, set it before the loop"
            )
        if self.outer:
            return self.outer.read(name)
        cells = dict(zip(self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True))
        if name in cells:
            return self.context.capture(cells[name].cell_contents)
        for scope in (self.function.__globals__, vars(builtins)):
            if name in scope:
                return self.context.capture(scope[name])
        raise NameError(f"the name `{name}` is not defined")


def assigned(nodes: list[Any]) -> dict[str, None]:
    """The names that some statements bind, in order."""
    found: dict[str, None] = {}
    for node in nodes:
        if (own := getattr(node, "assigned", None)) is None:
            own = {}
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                own[node.id] = None
            elif isinstance(node, ast.FunctionDef):
                own[node.name] = None
            elif not isinstance(node, ast.Lambda | ast.comprehension):
                own = assigned(list(ast.iter_child_nodes(node)))
            node.assigned = own
        found |= own
    return found


def loads(node: ast.AST) -> list[ast.Name]:
    """Each place in some code that reads a name."""
    parts = list(ast.walk(node))
    updated = [it.target for it in parts if isinstance(it, ast.AugAssign) and isinstance(it.target, ast.Name)]
    return updated + [it for it in parts if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Load)]


def inherited(nodes: list[ast.stmt], bound: set[str]) -> set[str]:
    """The names that some statements may read before they bind them. Those always bound are added to `bound`."""
    found: set[str] = set()
    for node in nodes:
        head = node.iter if isinstance(node, ast.For) else node.test if isinstance(node, ast.If | ast.While) else node
        found |= {it.id for it in loads(head)} - bound
        if isinstance(node, ast.If | ast.For | ast.While):
            then, otherwise = bound | set(assigned([node.target] if isinstance(node, ast.For) else [])), set(bound)
            found |= inherited(node.body, then) | inherited(node.orelse, otherwise)
            bound |= then & otherwise if isinstance(node, ast.If) else set()
        elif isinstance(node, ast.Assign):
            bound.update(assigned(node.targets))
    return found
