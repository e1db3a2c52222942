"""Kernels in Python that fuse, on the arrays of NumPy, PyTorch, CuPy and JAX.

import kernweld as kw

@kw.kernel
def scale(x, y, gain):
    i = kw.index()
    y[i] = gain * x[i]

@kw.jit
def energy(x, gain):
    y = kw.empty_like(x)
    scale[x.shape](x, y, gain)
    return kw.sum(y * y)
"""

from numpy import abs as abs
from numpy import (
    ceil,
    cos,
    cross,
    exp,
    float16,
    float32,
    float64,
    floor,
    int8,
    int16,
    int32,
    int64,
    log,
    maximum,
    minimum,
    sin,
    sqrt,
    tan,
    tanh,
    uint8,
    uint16,
    uint32,
    uint64,
)

from . import _native, atomic, errors, random, subgroup, workgroup
from ._algorithms import argsort, compact, cumsum, dot, histogram, matmul, outer, sort, sort_by_key, top_k
from ._array import Array
from ._control import otherwise, repeat, until, when
from ._device import Device, Pool, device, devices
from ._dtypes import bfloat16
from ._files import load
from ._gradients import grad, value_and_grad, vjp
from ._jit import Function, asarray, jit, statistics
from ._kernels import Kernel, Launch, kernel
from ._operations import (
    arange,
    astype,
    clip,
    concatenate,
    copy,
    diff,
    empty,
    empty_like,
    full,
    full_like,
    ones,
    ones_like,
    pad,
    roll,
    stack,
    swap,
    take,
    where,
    zeros,
    zeros_like,
)
from ._reductions import all, any, argmax, argmin, max, mean, min, norm, prod, std, sum, var
from ._reports import Check, Explanation, Profile, Report
from ._surrogates import stop_gradient, with_gradient
from ._threads import index, local, mat, vec
from ._wgsl import wgsl
from .errors import (
    CompileError,
    DeviceError,
    DeviceLostError,
    Error,
    InputError,
    KernelError,
    KernelWarning,
    NoResultError,
    OutOfMemoryError,
    TimedOutError,
    TraceError,
    UnavailableError,
    UnsupportedError,
)

__version__ = _native.VERSION
__all__ = [
    "Array",
    "Check",
    "CompileError",
    "Device",
    "DeviceError",
    "DeviceLostError",
    "Error",
    "Explanation",
    "Function",
    "InputError",
    "Kernel",
    "KernelError",
    "KernelWarning",
    "Launch",
    "NoResultError",
    "OutOfMemoryError",
    "Pool",
    "Profile",
    "Report",
    "TimedOutError",
    "TraceError",
    "UnavailableError",
    "UnsupportedError",
    "abs",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "asarray",
    "astype",
    "atomic",
    "bfloat16",
    "ceil",
    "clip",
    "compact",
    "concatenate",
    "copy",
    "cos",
    "cross",
    "cumsum",
    "device",
    "devices",
    "diff",
    "dot",
    "empty",
    "empty_like",
    "errors",
    "exp",
    "float16",
    "float32",
    "float64",
    "floor",
    "full",
    "full_like",
    "grad",
    "histogram",
    "index",
    "int8",
    "int16",
    "int32",
    "int64",
    "jit",
    "kernel",
    "load",
    "local",
    "log",
    "mat",
    "matmul",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "norm",
    "ones",
    "ones_like",
    "otherwise",
    "outer",
    "pad",
    "prod",
    "random",
    "repeat",
    "roll",
    "sin",
    "sort",
    "sort_by_key",
    "sqrt",
    "stack",
    "statistics",
    "std",
    "stop_gradient",
    "subgroup",
    "sum",
    "swap",
    "take",
    "tan",
    "tanh",
    "top_k",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "until",
    "value_and_grad",
    "var",
    "vec",
    "vjp",
    "wgsl",
    "when",
    "where",
    "with_gradient",
    "workgroup",
    "zeros",
    "zeros_like",
]
