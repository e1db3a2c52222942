"""The arrays of NumPy, PyTorch, CuPy and any library with DLPack: where they lie, and how a result is made."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np

from . import _native
from ._device import Device
from ._dtypes import BOOL, DType, bfloat16, dtype_of, name_of
from ._layout import Layout
from .errors import InputError, UnsupportedError

#: What a GPU's wide accesses need of a buffer's start.
_CUDA_ALIGNMENT = 16
#: DLPack's numbers for devices, for types, and for CUDA's legacy default stream.
CPU, CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "b": 6}
DEFAULT_STREAM = 1

Maker = Callable[[], Any]
#: It is given a call's leaves and its stream.
Notice = Callable[[tuple[Any, ...], Any], None]


class Library:
    """NumPy, and the defaults for the others."""

    #: Whether its GPU work goes in streams, and its memory is freed in their order.
    has_streams = False

    def maker(self, shape: tuple[int, ...], dtype: DType, device: Device, is_zero: bool) -> Maker:
        """What makes the memory for a result."""
        make = np.zeros if is_zero else np.empty
        own = np.dtype("bfloat16") if dtype == bfloat16 and "ml_dtypes" in sys.modules else dtype
        return partial(make, shape, own)

    def memory(self, result: Any) -> Any:
        """Its address, or its buffer."""
        return _native.address(result)

    def finisher(self, shape: tuple[int, ...]) -> Callable[[Any], Any] | None:
        """What makes a result of that memory once it is written, unless that is one already."""
        return None if shape else lambda result: result[()]

    def stream(self, device: Device) -> Callable[[], int]:
        return lambda: DEFAULT_STREAM

    def synchronize(self, device: Device) -> None:
        pass

    def notices(self, used: list[int], written: list[int], device: Device, is_waited_for: bool) -> list[Notice]:
        """What tells the library that a run uses these leaves, and writes those."""
        return []


class Torch(Library):
    has_streams = True

    def maker(self, shape: tuple[int, ...], dtype: DType, device: Device, is_zero: bool) -> Maker:
        torch = sys.modules["torch"]
        make, own = torch.zeros if is_zero else torch.empty, getattr(torch, name_of(dtype))
        place = torch.device(str(device) if self is TORCH_ON_CUDA else "cpu")
        # PyTorch takes half as long again if the shape is not named.
        return partial(make, size=shape, dtype=own, device=place)

    def memory(self, result: Any) -> Any:
        return result.data_ptr()

    def finisher(self, shape: tuple[int, ...]) -> None:
        return None

    def stream(self, device: Device) -> Callable[[], int]:
        torch, index = sys.modules["torch"], device.info["index"]
        # The public way makes an object, which takes several microseconds.
        if raw := getattr(torch._C, "_cuda_getCurrentRawStream", None):
            return partial(raw, index)
        return lambda: torch.cuda.current_stream(index).cuda_stream

    def synchronize(self, device: Device) -> None:
        if self is TORCH_ON_CUDA:
            sys.modules["torch"].cuda.current_stream(device.info["index"]).synchronize()

    def notices(self, used: list[int], written: list[int], device: Device, is_waited_for: bool) -> list[Notice]:
        torch = sys.modules["torch"]
        increment_version = torch.autograd.graph.increment_version

        def of_stores(leaves: tuple[Any, ...], _: Any) -> None:
            """Autograd then refuses a backward pass that needs the old contents."""
            for at in written:
                increment_version(leaves[at])

        @lru_cache(maxsize=64)
        def current(_handle: int) -> Any:
            """PyTorch takes several microseconds to make the object for its current stream, which has this handle."""
            return torch.cuda.current_stream(device.info["index"])

        def of_stream(leaves: tuple[Any, ...], handle: int) -> None:
            """A tensor that was made in another stream and is freed now must not be reused before the run has ended."""
            if handle:
                stream = current(handle)
                for at in used:
                    leaves[at].record_stream(stream)

        return [of_stores] * bool(written) + [of_stream] * (self is TORCH_ON_CUDA and not is_waited_for)


class CuPy(Library):
    has_streams = True

    def maker(self, shape: tuple[int, ...], dtype: DType, device: Device, is_zero: bool) -> Maker:
        cupy = sys.modules["cupy"]
        index = device.info["index"]

        def make() -> Any:
            with cupy.cuda.Device(index):
                return (cupy.zeros if is_zero else cupy.empty)(shape, dtype)

        return make

    def memory(self, result: Any) -> Any:
        return result.data.ptr

    def finisher(self, shape: tuple[int, ...]) -> None:
        return None

    def stream(self, device: Device) -> Callable[[], int]:
        current, index = sys.modules["cupy"].cuda.get_current_stream, device.info["index"]
        return lambda: current(index).ptr

    def synchronize(self, device: Device) -> None:
        sys.modules["cupy"].cuda.get_current_stream(device.info["index"]).synchronize()


class Own(Library):
    """kernweld's own arrays."""

    def maker(self, shape: tuple[int, ...], dtype: DType, device: Device, is_zero: bool) -> Maker:
        from ._array import Array

        layout = Layout.dense(dtype, shape)
        return lambda: Array(Stored(device, layout.size * dtype.itemsize), layout)

    def memory(self, result: Any) -> Any:
        return result._storage.buffer or result._storage.address

    def finisher(self, shape: tuple[int, ...]) -> Callable[[Any], Any] | None:
        return None


@dataclass(frozen=True)
class ThroughDLPack(Own):
    """A library of the array API, such as JAX, which takes its results from arrays of kernweld's."""

    namespace: Any
    is_on_cuda: bool

    def maker(self, shape: tuple[int, ...], dtype: DType, device: Device, is_zero: bool) -> Maker:
        from ._device import device as open_device

        return super().maker(shape, dtype, device if self.is_on_cuda else open_device("cpu"), is_zero)

    def finisher(self, shape: tuple[int, ...]) -> Callable[[Any], Any] | None:
        return getattr(self.namespace, "from_dlpack", None)


NUMPY, TORCH, TORCH_ON_CUDA, CUPY, OWN = Library(), Torch(), Torch(), CuPy(), Own()


class Stored:
    """The zeroed memory of an array of kernweld's."""

    _serials = itertools.count()
    _free_serials: ClassVar[list[int]] = []

    def __init__(self, device: Device, bytes: int) -> None:
        self.device, self.bytes = device, bytes
        self.buffer = None if device.is_host else device._native.buffer(bytes)
        if self.buffer is None:
            # JAX takes memory without a copy only if it starts on a cache line.
            self.host = np.zeros(bytes + 64, np.uint8)
            self.host = self.host[-_native.address(self.host) % 64 :][:bytes]
            self.address = _native.address(self.host)
        else:
            # A buffer has no address that a call could compare, so it gets one that no process has.
            serial = self._free_serials.pop() if self._free_serials else next(self._serials)
            self.address = (1 << 63) + (serial << 40)

    def __del__(self) -> None:
        if getattr(self, "address", 0) >> 63:
            self._free_serials.append(self.address % (1 << 63) >> 40)


@dataclass(frozen=True)
class Kind:
    """All of an array that is the same for each call of one graph, but its geometry."""

    library: Library
    #: The name of its device, unless it is in the host's memory.
    device: str | None
    dtype: DType
    #: Why it cannot be written, if so.
    refusal: str | None = None


_kinds: list[Kind] = []
_numbers: dict[Any, int] = {}


def _number(key: Any, make: Callable[[], Kind]) -> int:
    if key not in _numbers:
        kind = make()
        _kinds.append(kind)
        _numbers[key] = _kinds.index(kind)
    return _numbers[key]


class Capsule:
    """An array of any other library, which its DLPack capsule keeps alive."""

    def __init__(self, array: Any) -> None:
        self.array = array
        if (place := array.__dlpack_device__()[0]) not in (CPU, CUDA, _CUDA_HOST, _CUDA_MANAGED):
            raise UnsupportedError(f"an array is on DLPack's device {place}. Bring it to the CPU or to CUDA")
        is_on_cuda = place in (CUDA, _CUDA_MANAGED)
        options = {"stream": DEFAULT_STREAM} if is_on_cuda else {}
        try:
            self._capsule = array.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            self._capsule = array.__dlpack__(**options)
        (address, (_, index), (code, bits), shape, strides), is_writable = _native.read_capsule(self._capsule)
        letter = {own: letter for letter, own in CODES.items()}.get(code)
        if letter is None or bits not in (8, 16, 32, 64):
            raise UnsupportedError(f"kernweld has no {getattr(array, 'dtype', f'type {code} of DLPack')}")
        dtype = bfloat16 if letter == "V" else BOOL if letter == "b" else np.dtype(f"{letter}{bits // 8}")
        is_jax = type(array).__module__.startswith("jax")
        refusal = "is JAX's, and those never change" if is_jax else None if is_writable else "is read-only"
        namespace = array.__array_namespace__() if hasattr(array, "__array_namespace__") else None
        kind = Kind(ThroughDLPack(namespace, is_on_cuda), f"cuda:{index}" if is_on_cuda else None, dtype, refusal)
        steps = strides or [stride // dtype.itemsize for stride in Layout.dense(dtype, shape).strides]
        alignment = _CUDA_ALIGNMENT if is_on_cuda else dtype.itemsize
        self.description = _number(kind, lambda: kind), address, dtype.itemsize, tuple(shape), tuple(steps), alignment


class RequiresGradient(UnsupportedError):
    """A tensor is part of autograd's graph. It is raised, so that other calls pay nothing to look for one."""


#: For a tensor's type and device: the number of its kind, its item size and its alignment.
_tensor_kinds: dict[Any, tuple[int, int, int]] = {}


def _describe_tensor(tensor: Any) -> Any:
    """It runs for each tensor of each call, so it asks PyTorch as little as it can."""
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise RequiresGradient(
            "this would lose a tensor's gradient. Make it an argument of a `jit` function, give its `detach()`, or "
            "call under `torch.no_grad()`"
        )
    number, size, alignment = _tensor_kinds.get((tensor.dtype, tensor.device)) or _add_tensor_kind(tensor)
    if tensor.is_neg():
        raise UnsupportedError("a tensor is a negated view. Give its `resolve_neg()`")
    return number, tensor.data_ptr(), size, tensor.shape, tensor.stride(), alignment


def _add_tensor_kind(tensor: Any) -> tuple[int, int, int]:
    place, size = tensor.device, tensor.itemsize
    if place.type not in ("cpu", "cuda"):
        raise UnsupportedError(f"a tensor is on {place}. Bring it to the CPU, and use `kw.jit(device=...)`")
    library, name, alignment = (TORCH_ON_CUDA, str(place), _CUDA_ALIGNMENT) if tensor.is_cuda else (TORCH, None, size)
    kind = Kind(library, name, dtype_of(tensor.dtype))
    return _tensor_kinds.setdefault((tensor.dtype, place), (_number(kind, lambda: kind), size, alignment))


def _describe_cupy(array: Any) -> Any:
    index, size = array.data.device_id, array.itemsize
    number = _number((array.dtype, index), lambda: Kind(CUPY, f"cuda:{index}", dtype_of(array.dtype)))
    if any(stride % size for stride in array.strides):
        raise UnsupportedError("an array of CuPy's has strides that are no whole elements. Give its `copy()`")
    return number, array.data.ptr, size, array.shape, tuple(stride // size for stride in array.strides), _CUDA_ALIGNMENT


def _describe_own(array: Any) -> Any:
    storage, layout = array._storage, array._layout
    if not isinstance(storage, Stored):
        raise InputError(
            "this array was made while a function was traced, and is of no use after that. Return it instead"
        )
    kind = Kind(OWN, None if storage.device.backend == "cpu" else str(storage.device), layout.dtype)
    start = storage.address
    return (
        _number(kind, lambda: kind),
        start + layout.offset,
        1,
        layout.shape,
        layout.strides,
        0,
        start,
        start + storage.bytes,
    )


_describers: dict[type, Callable[[Any], Any]] = {Capsule: lambda capsule: capsule.description}


def describe(leaf: Any) -> Any:
    """What `_native.Arguments` has to know of a leaf, or `None` if it is not one that it takes as it is."""
    if (describer := _describers.get(type(leaf))) is None:
        describer = _describers[type(leaf)] = _describer(type(leaf))
    return describer(leaf)


def _describer(cls: type) -> Callable[[Any], Any]:
    names = {f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in cls.__mro__}
    if issubclass(cls, np.integer | np.floating | np.bool_):
        return lambda number: number.dtype.num
    known = {"torch.Tensor": _describe_tensor, "cupy.ndarray": _describe_cupy, "kernweld.Array": _describe_own}
    return next((known[name] for name in names & known.keys()), lambda _: None)


def is_array(value: Any) -> bool:
    """In later releases of NumPy, its numbers have DLPack too."""
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.generic)


def as_leaf(value: Any) -> Any:
    """An array in a form that `describe` takes, or `None` if it is no array."""
    if isinstance(value, np.ma.MaskedArray if "numpy.ma" in sys.modules else ()):
        raise UnsupportedError("a masked array would lose its mask. Give its `filled()`, or its data and its mask")
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(describe(value), tuple):
        return value
    return Capsule(value) if is_array(value) else None


def inspect(leaf: Any) -> tuple[Kind, tuple[int, ...], tuple[int, ...]]:
    """A leaf's kind, its shape and its strides in bytes."""
    if isinstance(leaf, np.ndarray):
        refusal = None if leaf.flags.writeable else "is read-only"
        return Kind(NUMPY, None, dtype_of(leaf.dtype), refusal), leaf.shape, leaf.strides
    number, _, size, shape, strides, *_ = describe(leaf)
    return _kinds[number], tuple(shape), tuple(size * stride for stride in strides)


def arguments(leaves: tuple[Any, ...]) -> _native.Arguments:
    found = _native.Arguments.of(leaves, np.ndarray, describe)
    assert found is not None
    return found
