"""The lines of users' code, as messages and reports show them."""

import dis
import linecache
import os
import sys
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

_PACKAGE = os.path.dirname(__file__) + os.sep
_STORES = ("STORE_FAST", "STORE_DEREF")


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        code = linecache.getline(self.file, self.line).strip()
        return f'  File "{self.file}", line {self.line}' + (f"\n    {code}" if code else "")


def is_own(file: str) -> bool:
    return file.startswith(_PACKAGE)


def users_frame() -> FrameType:
    """The innermost one that is neither kernweld's nor of the libraries that call back into it."""
    frame = sys._getframe(1)
    while frame.f_back and (
        is_own(frame.f_code.co_filename) or frame.f_globals.get("__name__", "").startswith(("numpy.", "contextlib"))
    ):
        frame = frame.f_back
    return frame


def here() -> Place:
    frame = users_frame()
    return Place(frame.f_code.co_filename, frame.f_lineno)


@lru_cache(maxsize=64)
def _stores(code: CodeType) -> list[tuple[int, str | None]]:
    """Each instruction's offset, with the name that it stores to."""
    return [
        (
            it.offset,
            (it.argval if isinstance(it.argval, str) else it.argval[0]) if it.opname.startswith(_STORES) else None,
        )
        for it in dis.get_instructions(code)
    ]


def assigned_name() -> str | None:
    """The variable that the user's code is about to bind to the result of its current call."""
    frame = users_frame()
    return next((name for offset, name in _stores(frame.f_code) if offset > frame.f_lasti), None)


class Places:
    """Numbers the places of one trace."""

    def __init__(self) -> None:
        self._numbers: dict[Place, int] = {}

    def number(self, place: Place) -> int:
        return self._numbers.setdefault(place, len(self._numbers))

    def tables(self) -> dict[str, Any]:
        files = {file: number for number, file in enumerate(dict.fromkeys(place.file for place in self._numbers))}
        lines = {file: [line.encode(errors="replace") for line in linecache.getlines(file)] for file in files}

        def code(file: str, line: int) -> tuple[int, int] | None:
            if not 0 < line <= len(lines[file]):
                return None
            start, text = sum(map(len, lines[file][: line - 1])), lines[file][line - 1].rstrip()
            return start + len(text) - len(text.lstrip()), start + len(text)

        return {
            "files": [(file.encode(errors="replace").decode(), b"".join(lines[file]).decode()) for file in files],
            "places": [(files[file], line, code(file, line)) for file, line in self._numbers],
        }
