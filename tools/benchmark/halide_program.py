"""What the programs in `pipelines` are written with: a run as a list of calls of Halide pipelines, and their schedules.

Each module there has `AXES`, with the innermost first; `SCHEDULES`, the ones to try; and `build`, which fills a
`Program`. As for the other peers, sizes and params are constants.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import halide as hl
import numpy as np

from benchmark.library import CORES
from workload import Arrays, Workload

Expr = Any
Func = Any  # with `f[x, y]` for an element
Var = Any
# It takes a `Func` for each grid that a pipeline reads, and gives an `Expr` for each that it writes.
Definition = Callable[..., Sequence[Expr]]

c, x, y, z = (hl.Var(name) for name in "cxyz")
strip, row, tile = (hl.Var(name) for name in ("strip", "row", "tile"))
TARGET = hl.get_host_target()
LANES = TARGET.natural_vector_size(hl.Float(32))
TYPES = {"float32": hl.Float(32), "uint32": hl.UInt(32)}


@dataclass(frozen=True)
class Schedule:
    """Strips of `rows` rows run in parallel, with x in vectors. In a strip, stages slide along y, or in 3-D along z.

    With `columns`, the stages are computed for each tile of a strip instead. That suits a stage that is read at a
    clamped y, which Halide cannot slide. With no `rows`, the autoscheduler of Adams et al. (2019) decides.
    One pipeline takes up to `depth` passes of a loop.
    """

    rows: int | None
    columns: int | None = None
    depth: int = 1
    # Constant bounds for the result are usually faster, but they slow down a long chain of stages that slide along y.
    has_fixed_bounds: bool = True


@dataclass(eq=False)
class Grid:
    """An array that is written once. Its shape is NumPy's, with the innermost axis last."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def layout(self) -> object:
        return self.shape, self.dtype


@dataclass(eq=False)
class Step:
    function: Callable[..., None]
    reads: Sequence[Grid]
    writes: Sequence[Grid]


def fix_layout(buffer: Any, shape: tuple[int, ...]) -> None:
    stride = 1
    for axis, extent in enumerate(reversed(shape)):
        buffer.dim(axis).set_bounds(0, extent).set_stride(stride)
        stride *= extent


class Program:
    def __init__(self, workload: Workload, arrays: Arrays, schedule: Schedule, axes: list[Var]) -> None:
        self.reference, self.sizes, self.schedule, self.axes = workload.reference, workload.sizes, schedule, axes
        self.params = {name: hl.f32(value) for name, value in workload.graph.get("params", {}).items()}
        self.given = {name: Grid(array.shape, array.dtype) for name, array in arrays.items()}
        self.inputs: dict[Grid, tuple[str, tuple[int, ...]]] = {}
        # Each is a list of planes.
        self.outputs: dict[str, Sequence[Grid]] = {}
        self.steps: list[Step] = []
        self.functions: dict[object, tuple[Callable[..., None], int]] = {}
        # Those of the pipeline that is being defined, each with whether it upsamples.
        self.stages: list[tuple[Func, bool]] = []

    def input(self, name: str, *plane: int) -> Grid:
        grid = Grid(self.given[name].shape[len(plane) :], self.given[name].dtype)
        self.inputs[grid] = name, plane
        return grid

    def inline(self, value: Expr) -> Func:
        """A function that is computed again wherever it is read."""
        function = hl.Func()
        function[self.axes] = value
        return function

    def stage(self, value: Expr, upsamples: bool = False) -> Func:
        """A function whose rows are kept while they are needed. One that upsamples takes even and odd x apart."""
        self.stages.append((self.inline(value), upsamples))
        return self.stages[-1][0]

    def stages_together(self, *values: Expr) -> list[Func]:
        """They are computed in one loop."""
        together = self.stage(hl.Tuple(list(values)) if len(values) > 1 else values[0])[self.axes]
        return [self.inline(together[k] if len(values) > 1 else together) for k in range(len(values))]

    def call(self, define: Definition, *reads: Grid, shape: tuple[int, ...] = (), given: object = None) -> list[Grid]:
        """The results have the first argument's shape by default. If there is a `given`, `define` takes that first."""
        shape = shape or reads[0].shape
        key = (define, given, shape, *(grid.layout for grid in reads))
        if key not in self.functions:
            self.functions[key] = self.compile(define, [] if given is None else [given], reads, shape)
        function, count = self.functions[key]
        writes = [Grid(shape, np.dtype(np.float32)) for _ in range(count)]
        self.steps.append(Step(function, reads, writes))
        return writes

    def repeat(self, count: int, define: Definition, state: Sequence[Grid], *fixed: Grid) -> Sequence[Grid]:
        """`define` takes a number of passes, the state and the fixed grids, and gives the state after those passes."""
        for done in range(0, count, self.schedule.depth):
            state = self.call(define, *state, *fixed, given=min(self.schedule.depth, count - done))
        return state

    def compile(
        self, define: Definition, given: list[object], reads: Sequence[Grid], shape: tuple[int, ...]
    ) -> tuple[Callable[..., None], int]:
        """With the number of grids that it writes."""
        images = [hl.ImageParam(TYPES[grid.dtype.name], len(grid.shape)) for grid in reads]
        for image, grid in zip(images, reads, strict=True):
            fix_layout(image, grid.shape)
            image.set_estimates([(0, extent) for extent in reversed(grid.shape)])
        self.stages = []
        values = list(define(*given, *images))
        result = self.inline(hl.Tuple(values) if len(values) > 1 else values[0])
        if self.schedule.has_fixed_bounds:
            fix_layout(result.output_buffers()[0], shape)
        pipeline = hl.Pipeline(result)
        if self.schedule.rows is None:
            result.set_estimates([(0, extent) for extent in reversed(shape)])
            pipeline.apply_autoscheduler(TARGET, hl.AutoschedulerParams("Adams2019", {"parallelism": str(CORES)}))
        else:
            self.schedule_strips(result, shape, self.schedule.rows)
        return pipeline.compile_to_callable(images, TARGET), len(values)

    def schedule_strips(self, result: Func, shape: tuple[int, ...], rows: int) -> None:
        extents = {axis.name(): extent for axis, extent in zip(self.axes, reversed(shape), strict=True)}
        channels = extents.get(c.name(), 1)
        lanes = LANES // channels
        # Every thread gets a strip, and the strips are about equal.
        strips = CORES * -(-extents[y.name()] // (rows * CORES))
        result.split(y, strip, row, -(-extents[y.name()] // strips))
        storage, computation = strip, row
        if z.name() in extents:
            result.reorder(x, row, z, strip)
            computation = z
        elif self.schedule.columns:
            tiles = -(-extents[x.name()] // self.schedule.columns)
            width = min(lanes * -(-extents[x.name()] // (lanes * tiles)), extents[x.name()])
            result.split(x, tile, x, width).reorder(x, row, tile, strip)
            storage = computation = tile
        result.parallel(strip).vectorize(x, min(lanes, extents[x.name()]))
        for stage, upsamples in self.stages:
            stage.store_at(result, storage).compute_at(result, computation)
            if upsamples:
                stage.align_bounds(x, 2).unroll(x, 2)
            stage.vectorize(x, lanes)
        if channels > 1:
            for function in (result, *(stage for stage, _ in self.stages)):
                function.bound(c, 0, channels).vectorize(c)


def clamped(f: Func, w: int, h: int, margin: int = 0) -> Func:
    """Outside the rectangle, and in its `margin`, this reads the nearest element."""
    outside = hl.Func()
    outside[x, y] = f[hl.clamp(hl.likely(x), margin, w - 1 - margin), hl.clamp(hl.likely(y), margin, h - 1 - margin)]
    return outside


def inside(axis: Var, extent: int, margin: int = 1) -> Expr:
    return (axis >= margin) & (axis < extent - margin)


def around(f: Func, *further: Var) -> Expr:
    """The sum of the four neighbours along x and y."""
    return f[x - 1, y, *further] + f[x + 1, y, *further] + f[x, y - 1, *further] + f[x, y + 1, *further]
