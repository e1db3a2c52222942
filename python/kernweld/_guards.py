"""Notices when something that a function reads from outside itself has changed, so that no stale code runs."""

from __future__ import annotations

import dis
import inspect
import sys
from collections import deque
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache, partial
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

#: Their globals are taken to stay as they are, and their functions are not compiled.
_LIBRARIES = {*sys.stdlib_module_names, "kernweld", "numpy", "scipy", "torch", "jax", "jaxlib", "cupy", "ml_dtypes"}
_PLAIN = (int, float, complex, str, bytes, np.generic, range, slice)
#: Among the names of attributes, it says that the code computes some.
_ANY = "*"
#: A kernel takes an array of its enclosing scope as a constant if it has at most so many elements.
MAX_CONSTANT_ELEMENTS = 1024


def is_library(value: Any) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or ""
    if isinstance(value, FunctionType):
        name = value.__globals__.get("__name__", "")
    package = sys.modules.get(name.partition(".")[0])
    if package is None or package.__name__ not in _LIBRARIES:
        return False
    # A user's own module may have the name of one in the standard library.
    file = getattr(package, "__file__", None)
    return package.__name__ not in sys.stdlib_module_names or not file or file.startswith(_STANDARD)


_STANDARD = dis.__file__.removesuffix("dis.py").rstrip("/\\")


def is_same_only_as_itself(cls: type) -> bool:
    """Whether `same` tells all objects of a class apart."""
    return not issubclass(cls, (tuple, *_PLAIN))


def same(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if type(a) is tuple:
        return len(a) == len(b) and all(map(same, a, b))
    return a == b if type(a) is bytes else isinstance(a, _PLAIN) and repr(a) == repr(b)


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that some code reads, and the attributes."""
    loads = [(it.opname, it.argval) for it in dis.get_instructions(code)]
    # The names that pytest adds to an `assert` are no identifiers, and lead to all of pytest.
    own = {name for op, name in loads if op in ("LOAD_GLOBAL", "LOAD_NAME") and name.isidentifier()}
    own |= {f"import {name}" for op, name in loads if op == "IMPORT_NAME"}
    named = {name for op, name in loads if op.endswith("_ATTR") or op in ("LOAD_METHOD", "IMPORT_FROM")}
    named |= {_ANY} if own & {"getattr", "vars"} or "__dict__" in named else set()
    for inner in (_names(it) for it in code.co_consts if isinstance(it, CodeType)):
        own, named = own | inner[0], named | inner[1]
    return frozenset(own), frozenset(named)


def contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def has_attributes(value: Any) -> bool:
    """Whether it is an object of a user's, or a plain namespace."""
    return not is_library(type(value)) or type(value).__name__ in ("SimpleNamespace", "Namespace")


def attributes(value: Any) -> dict[str, Any]:
    """What an object of a user's has stored."""
    if isinstance(value, type) or not has_attributes(value):
        return {}
    members = (it for cls in type(value).__mro__ for it in vars(cls).values() if isinstance(it, MemberDescriptorType))
    slots = {it.__name__: getattr(value, it.__name__) for it in members if hasattr(value, it.__name__)}
    return {name: item for name, item in slots.items() if not name.startswith("__")} | getattr(value, "__dict__", {})


def _special_methods(cls: type) -> set[str]:
    """Those of a user's class, such as `__mul__`. Code calls them without naming them."""
    names = {name for own in cls.__mro__ if not is_library(own) for name, it in vars(own).items() if callable(it)}
    return {name for name in names if name.startswith("__") and name.endswith("__")} - {"__repr__", "__str__"}


class Snapshot:
    """All that some functions can reach: globals, closures, the attributes that they name, and what those hold."""

    def __init__(self, roots: Iterable[Any], unread: Iterable[Any] = ()) -> None:
        """`unread` are arrays that only the graph reads, so that their contents may change."""
        self._guards: list[tuple[Callable[[], Any], Any]] = []
        self._titles: dict[Any, str] = {}
        self._seen: dict[tuple[int, bool], Any] = {(id(array), False): array for array in unread}
        #: The names of the attributes that the code may read.
        self.names = {"__call__", "__getitem__", "__init__"}
        self._owners: list[tuple[Any, bool, set[str]]] = []
        for root in roots:
            self._visit(root, False)
        # An attribute may be a method that names further attributes.
        while pending := [owner for owner in self._owners if self.names - owner[2]]:
            for owner, is_in_kernel, known in pending:
                if _ANY in self.names:
                    self.names |= attributes(owner).keys()
                for name in self.names - known:
                    known.add(name)
                    self._visit_attribute(owner, name, is_in_kernel)

    def holds(self) -> bool:
        for get, old in self._guards:
            if (now := get()) is not old and not same(now, old):
                return False
        return True

    def changed(self) -> str | None:
        """Something that has another value by now. What was `None` or has only grown is taken for a cache or a log."""
        for get, old in self._guards:
            now = get()
            has_grown = type(old) is tuple and type(now) is tuple and len(now) > len(old)
            if old is not None and not has_grown and not same(now, old):
                return self._titles.get(get, "a function")
        return None

    @property
    def reached(self) -> Iterable[Any]:
        return self._seen.values()

    def _guard(self, get: Callable[[], Any], is_in_kernel: bool, title: str) -> None:
        self._titles[get] = title
        self._guards.append((get, value := get()))
        self._visit(value, is_in_kernel)

    def _visit(self, value: Any, is_in_kernel: bool) -> None:
        if value is None or isinstance(value, _PLAIN) or (id(value), is_in_kernel) in self._seen:
            return
        self._seen[id(value), is_in_kernel] = value
        if isinstance(value, FunctionType) and not is_library(value):
            self._visit_function(value, is_in_kernel)
        elif isinstance(value, MethodType):
            self._visit((value.__func__, value.__self__), is_in_kernel)
        elif isinstance(value, partial):
            self._visit((value.func, value.args, value.keywords), is_in_kernel)
        elif isinstance(value, np.ndarray):
            if not is_in_kernel or value.size <= MAX_CONSTANT_ELEMENTS:
                self._guard(partial(np.ndarray.tobytes, value), is_in_kernel, "a NumPy array")
        elif (torch := sys.modules.get("torch")) and torch.is_tensor(value):
            if not is_in_kernel and not value.is_inference():
                self._guard(partial(getattr, value, "_version"), is_in_kernel, "a tensor")
        elif isinstance(value, tuple):
            for item in value:
                self._visit(item, is_in_kernel)
        elif isinstance(value, dict):
            self._guard(lambda: tuple(value.items()), is_in_kernel, "a dict")
        elif isinstance(value, list | set | deque):
            self._guard(partial(tuple, value), is_in_kernel, f"a {type(value).__name__}")
        elif (wrapped := inspect.getattr_static(value, "__wrapped__", None)) is not None:
            parts = value.__wrapped__ if wrapped else None, getattr(value, "__dict__", {}).get("__self__")
            self._visit(parts, is_in_kernel or hasattr(type(value), "is_kernel"))
        elif not is_library(value if isinstance(value, ModuleType | type | FunctionType) else type(value)) or (
            type(value).__module__ in ("types", "argparse") and hasattr(value, "__dict__")
        ):
            self.names |= _special_methods(value if isinstance(value, type) else type(value))
            self._owners.append((value, is_in_kernel, set()))

    def _visit_function(self, function: FunctionType, is_in_kernel: bool) -> None:
        own, named = _names(function.__code__)
        self.names |= named
        # A notebook that reloads a module gives the old function new code.
        self._guards.append((partial(getattr, function, "__code__"), function.__code__))
        self._visit((function.__defaults__, function.__kwdefaults__), is_in_kernel)
        for name in own & function.__globals__.keys():
            self._guard(partial(function.__globals__.get, name), is_in_kernel, f"`{name}`")
        for name in own:
            if name.startswith("import "):
                self._visit(sys.modules.get(name.removeprefix("import ")), is_in_kernel)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._guard(partial(contents, cell), is_in_kernel, f"`{name}`")

    def _visit_attribute(self, owner: Any, name: str, is_in_kernel: bool) -> None:
        found = inspect.getattr_static(owner, name, None)
        if isinstance(found, property | cached_property):
            self._visit(found.fget if isinstance(found, property) else found.func, is_in_kernel)
        elif inspect.isroutine(found) or isinstance(found, classmethod | staticmethod):
            if not is_library(function := getattr(found, "__func__", found)) and isinstance(function, FunctionType):
                self._guards.append((lambda: getattr(own := getattr(owner, name, None), "__func__", own), function))
                self._visit(function, is_in_kernel)
            elif isinstance(owner, ModuleType) or name in getattr(owner, "__dict__", ()):
                self._guard(partial(vars(owner).get, name), is_in_kernel, f"`.{name}`")
            elif hasattr(function, "__wrapped__"):
                # A class's kernel or `jit` function is another object each time that it is bound.
                for cls in (owner if isinstance(owner, type) else type(owner)).__mro__:
                    if name in vars(cls):
                        self._guard(partial(vars(cls).get, name), is_in_kernel, f"`.{name}`")
        elif found is not None or not name.startswith("__") and hasattr(owner, name):
            is_stored = name in getattr(owner, "__dict__", ())
            get = partial(vars(owner).get, name) if is_stored else partial(getattr, owner, name, None)
            # A descriptor may make a new object each time.
            if same(get(), get()):
                self._guard(get, is_in_kernel, f"`.{name}`")
            else:
                self._visit(get(), is_in_kernel)
