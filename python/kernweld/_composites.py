"""NumPy's functions that are short for other operations on a graph's arrays."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ._algorithms import sort
from ._array import Array, adopted
from ._dtypes import F64, common, is_float
from ._layout import shape_of
from ._operations import arange, concatenate, empty, pad, stack, where, zeros
from .errors import InputError, TraceError


def _tile(array: Array, reps: Any) -> Array:
    counts = shape_of(reps)
    rank = max(array.ndim, len(counts))
    axes = list(zip((1,) * (rank - len(counts)) + counts, (1,) * (rank - array.ndim) + array.shape, strict=True))
    result = empty([extent for axis in axes for extent in axis], array.dtype)
    result[...] = array.reshape([extent for _, own in axes for extent in (1, own)])
    return result.reshape([count * own for count, own in axes])


def _repeat(array: Array, repeats: Any, axis: Any = None) -> Array:
    if np.ndim(repeats):
        raise TraceError("`repeat` takes one count for all elements")
    array, axis = (array.ravel(), 0) if axis is None else (array, normalize_axis_index(axis, array.ndim))
    before, after = array.shape[:axis], array.shape[axis + 1 :]
    result = empty((*before, array.shape[axis], repeats, *after), array.dtype)
    result[...] = np.expand_dims(array, axis + 1)
    return result.reshape(*before, array.shape[axis] * repeats, *after)


def _median(array: Array, axis: Any = None) -> Any:
    axes = normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)
    moved = array.transpose([it for it in range(array.ndim) if it not in axes] + list(axes))
    count = math.prod(array.shape[it] for it in axes)
    lines = sort(moved.reshape(*moved.shape[: array.ndim - len(axes)], count))
    middle = lines[..., (count - 1) // 2 : count // 2 + 1].mean(-1)
    return where(np.isnan(lines[..., -1]), np.nan, middle)


def _round(array: Array, decimals: int = 0) -> Any:
    if array.dtype.kind in "biu":
        return array.copy() if decimals >= 0 else _round(array.astype(float), decimals).astype(array.dtype)
    scale = 10.0 ** abs(decimals)
    return np.rint(array * scale) / scale if decimals >= 0 else np.rint(array / scale) * scale


def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    array: Any = adopted(a)
    if weights is None:
        return array.mean(axis)
    if (weights := adopted(weights)).shape != array.shape:
        if axis is None or weights.shape != (array.shape[axis],):
            raise InputError(f"weights of the shape {weights.shape} do not fit an array of {array.shape}")
        array, axis = np.moveaxis(array, axis, -1), -1
    dtype = common(array.dtype, weights.dtype, *([] if is_float(array.dtype) else [F64]))
    return (array.astype(dtype, copy=False) * weights).sum(axis) / weights.sum(axis, dtype)


def _is_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return (abs(a - b * 1.0) <= atol + rtol * abs(b * 1.0)) & np.isfinite(b) | (a == b)


def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind in "biu":
        return x.copy()
    most = float(np.finfo(x.dtype).max)
    finite = where(x == -math.inf, -most if neginf is None else neginf, x)
    return where(np.isnan(x), nan, where(x == math.inf, most if posinf is None else posinf, finite))


def _triangle(keeps: Callable[[Any, Any], Any]) -> Callable[..., Array]:
    def triangle(m: Array, k: Any = 0) -> Array:
        rows, columns = (arange(extent, dtype=np.int32) for extent in (m.shape * 2)[-2:])
        return where(keeps(columns - rows[:, None], k), m, m.dtype.type(0))

    return triangle


def _diag(v: Any, k: Any = 0) -> Any:
    if v.ndim != 1:
        return np.diagonal(v, k)
    result = zeros((len(v) + abs(k),) * 2, v.dtype)
    np.diagonal(result, k)[...] = v
    return result


def _cross(a: Any, b: Any) -> Array:
    a, b = adopted(a), adopted(b)
    if (a.shape[-1:], b.shape[-1:]) != ((3,), (3,)):
        raise InputError(f"`cross` takes vectors of 3 along the last axis, and not the shapes {a.shape} and {b.shape}")
    return stack([a[..., j] * b[..., k] - a[..., k] * b[..., j] for j, k in ((1, 2), (2, 0), (0, 1))], -1)


def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    signal, taps = sorted((adopted(a), adopted(v)), key=len, reverse=True)
    if signal.ndim != 1 or taps.ndim != 1 or not len(taps) or mode not in ("full", "same", "valid"):
        raise InputError("`convolve` takes two lines that are not empty, and the mode `full`, `same` or `valid`")
    count = len(taps)
    widths = {"full": count - 1, "same": (count // 2, (count - 1) // 2), "valid": 0}[mode]
    windows: Any = np.lib.stride_tricks.sliding_window_view(pad(signal, widths), count)
    # A few shifted products fuse with their neighbours, and many would make the kernel long.
    if count <= 32:
        return functools.reduce(operator.add, (windows[:, at] * taps[-1 - at, ...] for at in range(count)))
    return (windows * taps[::-1]).sum(1, common(signal.dtype, taps.dtype))


def _gradient(f: Array, *spacings: Any, axis: Any = None) -> Any:
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    if len(spacings) not in (0, 1, len(axes)) or any(map(np.ndim, spacings)):
        raise TraceError("`gradient` takes one spacing, or one number for each axis")
    source, slopes = f if is_float(f.dtype) else f.astype(F64), []
    for own, step in zip(axes, (spacings or (1.0,)) * len(axes), strict=False):
        if f.shape[own] < 2:
            raise InputError(f"`gradient` needs two elements along each axis, and this has the shape {f.shape}")
        slopes.append(empty(f.shape, source.dtype))
        u, slope = source.swapaxes(own, 0), slopes[-1].swapaxes(own, 0)
        slope[1:-1] = (u[2:] - u[:-2]) / (2.0 * step)
        slope[:1], slope[-1:] = (u[1:2] - u[:1]) / step, (u[-1:] - u[-2:-1]) / step
    return slopes[0] if len(axes) == 1 else tuple(slopes)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "allclose": lambda *arguments, **keywords: _is_close(*arguments, **keywords).all(),
    "average": _average,
    "convolve": _convolve,
    "count_nonzero": lambda a, axis=None: (a != 0).sum(axis),
    "cross": _cross,
    "diag": _diag,
    "gradient": _gradient,
    "hstack": lambda parts: concatenate(parts, 0 if np.ndim(parts[0]) == 1 else 1),
    "isclose": _is_close,
    "median": _median,
    "nan_to_num": _nan_to_num,
    "ptp": lambda a, axis=None: a.max(axis) - a.min(axis),
    "repeat": _repeat,
    "round": _round,
    "tile": _tile,
    "trace": lambda a: np.diagonal(a).sum(-1),
    "tril": _triangle(operator.le),
    "triu": _triangle(operator.ge),
    "vdot": lambda a, b: np.dot(np.ravel(a), np.ravel(b)),
    "vstack": lambda parts: concatenate([it if np.ndim(it) > 1 else it.reshape(1, -1) for it in parts]),
}
