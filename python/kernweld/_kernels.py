"""Kernels, and their launches."""

from __future__ import annotations

import functools
import inspect
import operator
import typing
from collections.abc import Callable
from types import FunctionType
from typing import Any, overload

import numpy as np

from . import _trace
from ._array import Annotation, Array, adopted
from ._dtypes import dtype_of, name_of
from ._jit import Function, _check, _explain, _profile
from ._kernel import script, source
from ._kernel.frames import Context
from ._kernel.functions import call
from ._kernel.scalars import is_integer, is_number
from ._launch import Work, extents_of, launch
from ._numbers import Number, derived
from ._places import Place
from ._reports import Check, Explanation, Profile
from .errors import InputError, KernelError


class Launch:
    """A kernel with its grid. Calling it adds it to the graph of a `jit` function, and outside one runs it at once."""

    __slots__ = ("_grid", "_kernel")

    def __init__(self, kernel: Launchable, grid: Any) -> None:
        self._kernel, self._grid = kernel, grid

    def __call__(self, /, *arguments: Any, **keywords: Any) -> None:
        if _trace.active():
            if script.active():
                raise KernelError("a kernel cannot launch another. Call a helper, or launch both from a `jit` function")
            self._kernel._add(self._grid, *arguments, **keywords)
        else:
            entry, given, leaves = self._find(arguments, keywords)
            entry.call(given, leaves)

    def _find(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        grid = self._grid
        grid = (
            (grid,)
            if type(grid) is int
            else tuple(map(operator.index, grid if isinstance(grid, tuple | list) else (grid,)))
        )
        return self._kernel._alone._find(arguments, keywords, grid)

    def explain(self, /, *arguments: Any, **keywords: Any) -> Explanation:
        """As for a `jit` function."""
        return _explain(self._find(arguments, keywords)[0])

    def profile(self, /, *arguments: Any, **keywords: Any) -> Profile:
        """As for a `jit` function."""
        return _profile(*self._find(arguments, keywords))

    def check(self, /, *arguments: Any, **keywords: Any) -> Check:
        """As for a `jit` function."""
        return _check(*self._find(arguments, keywords))


class _Alone(Function):
    """The function that is one launch of a kernel."""

    def __init__(self, kernel: Launchable, name: str, device: Any) -> None:
        super().__init__(kernel._add, device)
        self._kernel, self._name = kernel, name

    @property
    def _root(self) -> Any:
        return self._kernel


class Launchable:
    _alone: _Alone

    def _add(self, grid: Any, /, *arguments: Any, **keywords: Any) -> None:
        raise NotImplementedError

    def __getitem__(self, grid: Any) -> Launch:
        """Takes how many threads there are along each axis, in NumPy's order."""
        return Launch(self, grid)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        raise KernelError(
            f"a kernel needs a grid, as in `{self._alone._name}[a.shape](a)`. A helper is a plain function"
        )


class _Method:
    """A kernel of a class, with the object that is its first argument."""

    is_kernel = True

    def __init__(self, kernel: Kernel, owner: Any) -> None:
        self.__wrapped__, self.__self__ = kernel, owner

    def __getitem__(self, grid: Any) -> Launch:
        return _BoundLaunch(self.__wrapped__, grid, self.__self__)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)


class _BoundLaunch(Launch):
    __slots__ = ("_owner",)

    def __init__(self, kernel: Kernel, grid: Any, owner: Any) -> None:
        super().__init__(kernel, grid)
        self._owner = owner

    def __call__(self, /, *arguments: Any, **keywords: Any) -> None:
        Launch(self._kernel, self._grid)(self._owner, *arguments, **keywords)

    def _find(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return super()._find((self._owner, *arguments), keywords)


class Kernel(Launchable):
    """A function that each thread of a grid runs. `kernweld.kernel` makes one."""

    is_kernel = True

    def __init__(self, function: Callable[..., Any], workgroup: Any = None, device: Any = None) -> None:
        if not isinstance(function, FunctionType):
            raise KernelError(f"a kernel is a function, and not a `{type(function).__name__}`")
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        source.require(function.__code__, function.__globals__)
        sizes = workgroup if workgroup is None or isinstance(workgroup, tuple | list) else (workgroup,)
        self._workgroup = None if sizes is None else tuple(map(operator.index, sizes))
        if sizes is not None and not (1 <= len(sizes) <= 3 and all(0 < size < 1 << 16 for size in sizes)):
            raise InputError(f"a workgroup cannot have the size {workgroup}")
        self._alone = _Alone(self, function.__name__, device)

    def __get__(self, owner: Any, _: Any = None) -> Any:
        """It is a method if its first parameter is `self`. A class may also just hold a kernel of arrays."""
        is_method = owner is not None and self.__wrapped__.__code__.co_varnames[:1] == ("self",)
        return _Method(self, owner) if is_method else self

    def __reduce__(self) -> str:
        return self.__wrapped__.__qualname__

    def _add(self, grid: Any, /, *arguments: Any, **keywords: Any) -> None:
        function, extents = self.__wrapped__, extents_of(grid)
        if self._workgroup and len(self._workgroup) != len(extents):
            raise InputError(
                f"the grid has {len(extents)} axes, and the workgroup of `{function.__name__}` {len(self._workgroup)}"
            )
        try:
            bound = inspect.signature(function).bind(*arguments, **keywords)
        except TypeError as error:
            raise KernelError(f"the launch of `{function.__name__}`: {error}") from None
        for name, annotation in _annotations(function).items():
            if name in bound.arguments:
                bound.arguments[name] = _checked(
                    bound.arguments[name], annotation, f"`{name}` of `{function.__name__}`"
                )

        definition = source.require(function.__code__, function.__globals__)

        def run(context: Context, values: list[Any]) -> None:
            if call(context, function, list(values[0]), values[1], definition) is not None:
                raise KernelError(f"`{function.__name__}` returns a value, which a kernel cannot. Store it to an array")

        place = Place(function.__code__.co_filename, definition.lineno)
        launch(Work(function.__name__, place, run, self, self, self._workgroup), extents, [bound.args, bound.kwargs])


def _annotations(function: FunctionType) -> dict[str, Any]:
    found = {}
    for name, annotation in inspect.get_annotations(function).items():
        try:
            found[name] = eval(annotation, function.__globals__) if isinstance(annotation, str) else annotation
        except (NameError, AttributeError):
            # It may name what only a type checker has imported.
            continue
    return found


def _checked(value: Any, annotation: Any, what: str) -> Any:
    """An argument, as the type that its annotation gives it."""
    origin = typing.get_origin(annotation) or annotation
    if origin is np.ndarray or origin is Array or getattr(origin, "__name__", "") in ("Tensor", "NDArray"):
        own = [inner for outer in typing.get_args(annotation)[-1:] for inner in typing.get_args(outer) or (outer,)]
        annotation = Annotation(own[0] if own and isinstance(own[0], type) else ...)
    if isinstance(annotation, Annotation):
        if is_number(value):
            raise KernelError(f"{what} is an array, and is given a number")
        array, dtype = adopted(value), annotation.dtype
        is_abstract = dtype in (np.floating, np.integer, np.number, np.generic, np.signedinteger, np.unsignedinteger)
        if dtype is not ... and not (
            np.issubdtype(array.dtype, dtype) if is_abstract else array.dtype == dtype_of(dtype)
        ):
            wanted = dtype.__name__ if is_abstract else name_of(dtype_of(dtype))
            raise KernelError(f"{what} has {wanted}, and is given {name_of(array.dtype)}")
        if annotation.ndim not in (..., array.ndim):
            raise KernelError(f"{what} has {annotation.ndim} axes, and is given the shape {array.shape}")
    elif (
        annotation in (int, float, bool)
        or isinstance(annotation, type)
        and issubclass(annotation, np.number | np.bool_)
    ):
        takes_floats = issubclass(annotation, float | np.floating)
        if isinstance(value, Array) and not value.shape and (takes_floats or value.dtype.kind in "iub"):
            return value
        if not is_number(value) or not takes_floats and not is_integer(value):
            given = (
                f"{value.value!r}" if isinstance(value, Number) else f"{value!r}" if is_number(value) else "an array"
            )
            raise KernelError(f"{what} is a `{annotation.__name__}`, and is given {given}")
        if issubclass(annotation, np.generic) or annotation is float and is_integer(value):
            return derived(annotation, value) if isinstance(value, Number) else annotation(value)
    return value


@overload
def kernel(function: Callable[..., Any], /, *, workgroup: Any = ..., device: Any = ...) -> Kernel: ...
@overload
def kernel(*, workgroup: Any = ..., device: Any = ...) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Any = None, /, *, workgroup: Any = None, device: Any = None) -> Any:
    """Makes a function a kernel, which is launched as `function[grid](arguments)`.

    Exactly the grid's threads run, unless it has a `workgroup` size. The grid is then rounded up to whole workgroups,
    and the extra threads run too. `device` is for a launch outside any `jit` function.
    """
    return (
        functools.partial(Kernel, workgroup=workgroup, device=device)
        if function is None
        else Kernel(function, workgroup, device)
    )
