//! Sums and extremes. Each stage turns every run of its input into one element, until one is left for each line.

use kernweld_compiler::graph::{Array, Reduction};

use super::{CPU_LANES, Expander, GPU_LANES, Wide, unused, with_types};
use crate::prelude::*;

/// A thread's loads in one pass of its loop. They are in flight together, and add up before they join its total.
const LOADS: usize = 4;
/// The longest run that a thread takes alone.
const THREAD_RUN: usize = 32;
/// The run of a workgroup on the CPU, which stays in the first cache while its vectors take turns.
const CPU_RUN: usize = 8192;
/// A GPU's workgroup takes a line of this length whole, which saves a launch.
const GPU_LINE: usize = 4096;
/// Longer lines are cut into about this many runs in all, which fill a GPU, but none is longer than `GPU_RUN`.
const GPU_GROUPS: usize = 1024;
const GPU_RUN: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Value)]
enum Goal {
    Sum,
    Least,
    Greatest,
}

#[derive(Clone, Copy, PartialEq, Value)]
enum Positions {
    Unwanted,
    /// An element's position is where it lies.
    Own,
    /// The stage before has stored them.
    Given,
}

/// The input is `[lines, len, inner]`, and the output `[lines, parts, inner]`.
#[derive(Clone, Copy, Value)]
struct Stage {
    goal: Goal,
    positions: Positions,
    len: usize,
    inner: usize,
    run: usize,
    parts: usize,
    loads: usize,
}

#[helper]
fn is_nan<T: Wide>(value: T) -> bool {
    T::IS_FLOAT && value.cast::<f32>().is_nan()
}

/// What a thread has before it comes to the element at `position`. It loses to that, or is no different from it.
#[helper]
fn nothing<T: Wide>(position: usize, stage: Stage) -> (T, u32) {
    let position = if stage.positions == Positions::Own { position as u32 } else { u32::MAX };
    match stage.goal {
        Goal::Sum => (T::ZERO, 0),
        Goal::Least => (T::GREATEST, position),
        Goal::Greatest => (T::LEAST, position),
    }
}

/// As in NumPy, NaN beats every number, and the first of equals wins. Unless `may_be_first`, `b` comes after `a`.
#[helper]
fn combine<T: Wide>(a: (T, u32), b: (T, u32), may_be_first: bool, stage: Stage) -> (T, u32) {
    if stage.goal == Goal::Sum {
        return (a.0 + b.0, 0);
    }
    let (a_is_nan, b_is_nan) = (is_nan(a.0), is_nan(b.0));
    let is_better = !a_is_nan & (b_is_nan | if stage.goal == Goal::Least { b.0 < a.0 } else { b.0 > a.0 });
    let is_equal = a_is_nan & b_is_nan | !a_is_nan & !b_is_nan & (a.0 == b.0);
    if is_better | may_be_first & is_equal & (b.1 < a.1) { b } else { a }
}

#[helper]
fn element<T: Wide>(x: &[T], from: &[u32], index: usize, position: usize, stage: Stage) -> (T, u32) {
    // A view whose index is out of range is empty.
    if x.is_empty() {
        return nothing::<T>(position, stage);
    }
    (x[index], if stage.positions == Positions::Given { from[index] } else { position as u32 })
}

#[helper]
fn put<T: Wide>(y: &mut [T], to: &mut [u32], index: usize, found: (T, u32), stage: Stage) {
    y[index] = found.0;
    if stage.positions != Positions::Unwanted {
        to[index] = found.1;
    }
}

/// A thread for each run.
#[kernel]
fn by_threads<T: Wide>(x: &[T], from: &[u32], y: &mut [T], to: &mut [u32], stage: Stage) {
    let (row, column) = (thread::x() / stage.inner, thread::x() % stage.inner);
    let (line, first) = (row / stage.parts, row % stage.parts * stage.run);
    let (mut found, is_given) = (nothing::<T>(first, stage), stage.positions == Positions::Given);
    for position in first..stage.len.min(first + stage.run) {
        let index = (line * stage.len + position) * stage.inner + column;
        found = combine(found, element(x, from, index, position, stage), is_given, stage);
    }
    put(y, to, thread::x(), found, stage);
}

/// A workgroup for each run of adjacent elements.
#[kernel(workgroup_size(LANES))]
fn by_workgroups<T: Wide, const LANES: usize>(x: &[T], from: &[u32], y: &mut [T], to: &mut [u32], stage: Stage) {
    let lane = thread::local_x();
    let (line, first) = (workgroup::x() / stage.parts, workgroup::x() % stage.parts * stage.run);
    let (mut found, is_given) = (nothing::<T>(first + lane, stage), stage.positions == Positions::Given);
    // Starting from the lane keeps this a loop, so a long kernel that fuses into it is not written out for each pass.
    for start in (lane..stage.run).step_by(stage.loads * LANES) {
        let mut batch = found;
        for load in 0..stage.loads {
            let position = first + start + load * LANES;
            let mut next = nothing::<T>(position, stage);
            if position < stage.len {
                next = element(x, from, line * stage.len + position, position, stage);
            }
            batch = if load == 0 { next } else { combine(batch, next, false, stage) };
        }
        found = combine(found, batch, is_given, stage);
    }

    let (values, positions) = (workgroup::shared::<[T; LANES]>(), workgroup::shared::<[u32; LANES]>());
    put(values, positions, lane, found, stage);
    let mut reach = LANES / 2;
    while reach > 0 {
        workgroup::barrier();
        if lane < reach {
            let is_wanted = stage.positions != Positions::Unwanted;
            let other = (values[lane + reach], if is_wanted { positions[lane + reach] } else { 0 });
            found = combine(found, other, is_wanted, stage);
            put(values, positions, lane, found, stage);
        }
        reach /= 2;
    }
    if lane == 0 {
        put(y, to, workgroup::x(), found, stage);
    }
}

impl Expander<'_> {
    pub(super) fn reduce(&mut self, reduction: Reduction, input: &Array, output: &Array, axis: Option<i128>) {
        let [lines, len, inner] = input.around(axis).unwrap_or_default().map(|count| count as usize);
        if len == 0 {
            return self.clear(self.handle::<u8>(output));
        }
        let goal = match reduction {
            Reduction::Sum => Goal::Sum,
            Reduction::Min | Reduction::ArgMin => Goal::Least,
            Reduction::Max | Reduction::ArgMax => Goal::Greatest,
        };
        let positions = if reduction.gives_positions() { Positions::Own } else { Positions::Unwanted };
        let stage = Stage { goal, positions, len, inner, run: len, parts: 1, loads: LOADS };
        with_types!(input.element, T, W => {
            let padding = if goal == Goal::Sum { W::ZERO } else if goal == Goal::Least { W::GREATEST } else { W::LEAST };
            let x = self.widened_or::<T, W>(self.handle(input), padding);
            if reduction.gives_positions() {
                let extremes = self.temp("extremes", lines * inner);
                self.stages(x, unused(x), extremes, self.handle(output), stage);
            } else {
                self.narrowed::<T, W>(self.handle(output), |this, y| this.stages(x, unused(x), y, unused(x), stage));
            }
        });
    }

    fn stages<T: Wide>(
        &mut self,
        x: BufferRef<T>,
        from: BufferRef<u32>,
        y: BufferRef<T>,
        to: BufferRef<u32>,
        stage: Stage,
    ) {
        let (lanes, run) = match stage.len {
            len if stage.inner > 1 || len <= THREAD_RUN => (1, THREAD_RUN),
            _ if !self.is_gpu() => (CPU_LANES, CPU_RUN),
            len if len <= 2 * GPU_LANES && y.len() >= GPU_GROUPS => (CPU_LANES, CPU_RUN),
            len if len <= GPU_LINE => (GPU_LANES, GPU_LINE),
            _ => (GPU_LANES, x.len().div_ceil(GPU_GROUPS).next_power_of_two().clamp(LOADS * GPU_LANES, GPU_RUN)),
        };
        let run = run.min(stage.len.next_multiple_of(stage.loads * lanes));
        let stage = Stage { run, parts: stage.len.div_ceil(run), ..stage };
        if stage.parts == 1 {
            return self.stage("result", lanes, [x, y], [from, to], stage);
        }
        let wants_positions = stage.positions != Positions::Unwanted;
        let partials = self.temp("partial results", y.len() * stage.parts);
        let places = if wants_positions { self.temp("positions", partials.len()) } else { to };
        self.stage("parts", lanes, [x, partials], [from, places], stage);
        let positions = if wants_positions { Positions::Given } else { Positions::Unwanted };
        self.stages(partials, places, y, to, Stage { positions, len: stage.parts, ..stage });
    }

    fn stage<T: Wide>(
        &mut self,
        step: &str,
        lanes: usize,
        [x, y]: [BufferRef<T>; 2],
        [from, to]: [BufferRef<u32>; 2],
        stage: Stage,
    ) {
        let kernel = match lanes {
            1 => return self.launch(step, y.len(), by_threads(x, from, y, to, stage)),
            CPU_LANES => by_workgroups::<T, CPU_LANES>(x, from, y, to, stage),
            _ => by_workgroups::<T, GPU_LANES>(x, from, y, to, stage),
        };
        self.launch(step, Grid::groups(y.len()), kernel);
    }

    /// The sum of each `tile` elements, which is a multiple of the device's lanes.
    pub(super) fn tile_sums<T: Wide>(&mut self, x: BufferRef<T>, tile: usize) -> BufferRef<T> {
        let (lanes, parts) = (if self.is_gpu() { GPU_LANES } else { CPU_LANES }, x.len().div_ceil(tile));
        let loads = (1..=LOADS + 1).rfind(|&loads| (tile / lanes).is_multiple_of(loads)).unwrap_or(1);
        let stage =
            Stage { goal: Goal::Sum, positions: Positions::Unwanted, len: x.len(), inner: 1, run: tile, parts, loads };
        let sums = self.temp("sums of the tiles", parts);
        self.stage("sum tiles", lanes, [x, sums], [unused(x); 2], stage);
        sums
    }
}
