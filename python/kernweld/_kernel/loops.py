"""The loops that the front end writes for itself, where an operation for each element would be too much code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .._dtypes import BOOL, I32
from . import integers
from .scalars import Scalar, constant, emit
from .script import current

#: Fills and reductions of more elements are loops.
MAX_UNROLLED = 128


@contextmanager
def counting(count: int, start: int = 0) -> Iterator[Scalar]:
    """A loop of the kernel's around the body of a `with`, which gets the counter."""
    script = current()
    counter = (script.memory(I32, "Variable"), 0, ())
    emit(BOOL, "Store", counter, constant(start, I32))
    with script.region("Loop") as label:
        position = emit(I32, "Load", counter)
        with script.region("If", integers.negation(integers.compare("Lt", position, count)).id):
            script.emit("Exit", label)
        yield Scalar(position.id, I32, bounds=(start, max(count - 1, start)))
        emit(BOOL, "Store", counter, integers.binary("Add", position, 1))
