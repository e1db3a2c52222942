"""Devices, and their pools of memory."""

from __future__ import annotations

import json
import os
import sys
import threading
from typing import Any

from . import _native
from ._reports import Report

_open: dict[str, Device] = {}
_lock = threading.RLock()
#: What a forked process has inherited. The threads behind it are gone, so it can be neither used nor freed.
inherited: list[Any] = []


class Pool:
    """A device's idle memory, which temporaries and its own arrays come from."""

    def __init__(self, device: _native.Device) -> None:
        self._device = device

    def statistics(self) -> Report:
        """Its hits and misses, and the bytes that it holds."""
        return Report(self._device.pool_statistics())

    def trim(self) -> None:
        """Frees all that is idle."""
        self._device.trim()

    def set_cap(self, bytes: int) -> None:
        """Keeps at most so many bytes idle."""
        self._device.set_cap(bytes)

    def prewarm(self, bytes: int, count: int = 1) -> None:
        """Allocates blocks ahead of their use."""
        self._device.prewarm(bytes, count)


class Device:
    """A GPU, or the CPU's cores. `kernweld.device` opens one."""

    def __init__(self, native: _native.Device) -> None:
        self._native = native
        #: Its `backend`, `index`, `name` and `limits`.
        self.info: dict[str, Any] = json.loads(native.info())
        self.backend: str = self.info["backend"]
        self.pool = Pool(native)

    @property
    def is_host(self) -> bool:
        return self.backend in ("cpu", "reference")

    def cache_statistics(self) -> Report:
        """How often its compiler was called, and how often the caches spared that."""
        return Report(self._native.cache_statistics())

    def __str__(self) -> str:
        return self.backend if self.is_host else f"{self.backend}:{self.info['index']}"

    def __repr__(self) -> str:
        return f"<kernweld device {self}: {self.info['name']}>"


def device(name: str | Device | Any = "cpu") -> Device:
    """Opens `cpu`, `cuda`, `metal`, `vulkan`, `dx12`, `reference` or `auto`, or one of several as in `cuda:1`.

    Each is opened once.
    """
    if isinstance(name, Device):
        return name
    name = str(name)
    with _lock:
        if name not in _open:
            _native.search_packages([os.path.abspath(folder) for folder in sys.path])
            opened = Device(_native.Device(name))
            _open[name] = _open.setdefault(str(opened), opened)
        return _open[name]


def devices() -> list[dict[str, Any]]:
    """For each back end, its devices or why it has none."""
    _native.search_packages([os.path.abspath(folder) for folder in sys.path])
    return list(json.loads(_native.survey()))


def _forget() -> None:
    global _lock
    inherited.append(dict(_open))
    _open.clear()
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
