"""The types of numbers, which are NumPy's, and their promotion, which is NumPy 2's."""

import math
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from .errors import UnsupportedError

DType: TypeAlias = np.dtype[Any]
#: A NumPy type, or Python's `int` or `float`, which is *weak*: it takes the type of the other operand.
Kind: TypeAlias = DType | type[int] | type[float]

#: NumPy has no bfloat16, so a record stands for it.
bfloat16: DType = np.dtype([("bfloat16", np.uint16)])
BOOL, U8, I32, U32, I64, U64, F16, F32, F64 = map(np.dtype, ("?", "u1", "i4", "u4", "i8", "u8", "f2", "f4", "f8"))


def dtype_of(dtype: Any) -> DType:
    """Takes whatever NumPy does, the types of PyTorch, and bfloat16 by any library's name."""
    name = str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype
    if isinstance(name, str) and name == "bfloat16":
        return bfloat16
    known: DType = np.dtype(name)
    return bfloat16 if known.name == "bfloat16" else known


def is_record(dtype: DType) -> bool:
    return dtype.names is not None and dtype != bfloat16


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == bfloat16


def name_of(dtype: DType) -> str:
    return "bfloat16" if dtype == bfloat16 else str(dtype)


@cache
def scalar_name(dtype: DType) -> str:
    """What the compiler calls it."""
    if dtype == bfloat16:
        return "BF16"
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise UnsupportedError(f"kernweld has no {dtype}: use booleans, integers, floats or records of those")
    return "Bool" if dtype == BOOL else f"{dtype.kind.upper()}{8 * dtype.itemsize}"


def native(dtype: DType) -> DType:
    """The same in the machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def stored_as(dtype: DType) -> DType:
    """The type of a buffer that holds an array of this type."""
    if is_record(dtype):
        fields = {stored_as(dtype[name].base) for name in dtype.names or ()}
        only = fields.pop() if len(fields) == 1 else U8
        offsets = [dtype.itemsize, *(field[1] for field in (dtype.fields or {}).values())]
        return only if all(offset % only.itemsize == 0 for offset in offsets) else U8
    scalar_name(dtype)
    return U8 if dtype == BOOL or not dtype.isnative else dtype


@cache
def limits(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _with_bfloat16(kinds: tuple[Kind, ...]) -> tuple[list[Any], DType]:
    """Stand-ins that NumPy promotes as bfloat16 should be, and the type that float16 then means."""
    is_bfloat = [kind == bfloat16 for kind in kinds]
    stand_in = F32 if any(kind == F16 for kind in kinds) else F16
    replaced = [stand_in if found else kind for kind, found in zip(kinds, is_bfloat, strict=True)]
    return replaced, bfloat16 if any(is_bfloat) else F16


def resolve(ufunc: np.ufunc, *kinds: Kind) -> tuple[DType, ...]:
    """The types of the operands and the results of NumPy's loop for these operands."""
    replaced, half = _with_bfloat16(kinds)
    found = ufunc.resolve_dtypes((*replaced, *[None] * ufunc.nout))
    return tuple(half if dtype == F16 else dtype for dtype in found)


def common(*kinds: Kind) -> DType:
    """As `numpy.result_type`."""
    replaced, half = _with_bfloat16(kinds)
    found = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in replaced))
    return half if found == F16 else found


def bits_of(number: Any, dtype: DType) -> int:
    """The bits of a number in a type that holds it, or for a float of the nearest."""
    if not is_float(dtype):
        return int(number) % (1 << 8 * dtype.itemsize)
    with np.errstate(over="ignore"):
        bits = int(
            np.array(number, F32 if dtype == bfloat16 else dtype).view(f"u{4 if dtype == bfloat16 else dtype.itemsize}")
        )
    if dtype != bfloat16:
        return bits
    return 0x7FC0 if math.isnan(number) else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
