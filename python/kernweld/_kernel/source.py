"""Finds the syntax tree of a function."""

from __future__ import annotations

import ast
import linecache
from functools import lru_cache
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from ..errors import KernelError

Definition = ast.FunctionDef | ast.Lambda

_trees: WeakKeyDictionary[CodeType, Definition] = WeakKeyDictionary()


@lru_cache(maxsize=16)
def _definitions(text: str) -> list[Definition]:
    # A notebook's cell may have `await` at its top.
    module = compile(text, "", "exec", ast.PyCF_ONLY_AST | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    return [node for node in ast.walk(module) if isinstance(node, Definition)]


def _first_line(node: Definition) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def _fingerprint(code: CodeType) -> Any:
    constants = [_fingerprint(it) if isinstance(it, CodeType) else repr(it) for it in code.co_consts]
    return code.co_code, code.co_names, code.co_varnames, constants


def _has_code(node: ast.Lambda, code: CodeType) -> bool:
    """Tells the lambdas of one line apart. From Python 3.11 on, code has columns."""
    spans = {it for it in getattr(code, "co_positions", tuple)() if it[2] is not None and it[2] != it[3]}
    if spans:
        start, end = (node.body.lineno, node.body.col_offset), (node.end_lineno, node.end_col_offset)
        inside = [start <= (line, column) and (last, stop) <= end for line, last, column, stop in spans]
        # A `return` may be placed at the whole lambda.
        whole = node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
        return all(is_inside or span == whole for is_inside, span in zip(inside, spans, strict=True))
    inner = compile(f"lambda {', '.join(code.co_freevars)}: {ast.unparse(node)}", "", "eval")
    for _ in range(2):
        inner = next(constant for constant in reversed(inner.co_consts) if isinstance(constant, CodeType))
    return bool(_fingerprint(inner) == _fingerprint(code))


def find(code: CodeType, scope: dict[str, object]) -> Definition | None:
    """The first call reads the file, so a kernel makes it when it is defined. The file may be edited later."""
    if code not in _trees:
        linecache.checkcache(code.co_filename)
        try:
            nodes = _definitions("".join(linecache.getlines(code.co_filename, scope)))
        except SyntaxError:
            return None
        own = (code.co_name, code.co_firstlineno)
        found = [node for node in nodes if (getattr(node, "name", "<lambda>"), _first_line(node)) == own]
        if len(found) > 1:
            found = [node for node in found if isinstance(node, ast.Lambda) and _has_code(node, code)]
        if not found:
            return None
        # A lambda's columns are also within any lambda around it, which comes earlier.
        _trees[code] = found[-1]
    return _trees[code]


def require(code: CodeType, scope: dict[str, object]) -> Definition:
    if (node := find(code, scope)) is None:
        raise KernelError(
            f"the source of `{code.co_name}` cannot be read from {code.co_filename}. "
            "Define a kernel and its helpers in a file or a notebook"
        )
    return node
