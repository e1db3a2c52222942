//! Sums and extremes, as a tree reduction. Each *level* is a launch that turns every run of its input into one element,
//! until one is left for each line:
//!
//! ```text
//! sum x into y    =>    partial[p] = sum of x[p * run..(p + 1) * run]
//!                       y[0] = sum of partial
//! ```
//!
//! A short run takes one thread. A long one takes a workgroup, whose threads stride over it and then combine their
//! results in workgroup memory.
//!
//! In a loop on a GPU, all of a large grid is first reduced by *chunks* of its rows. The tiles that compute the grid can do
//! that as they store it, whatever their shape. Where there are none, the chunks are inlined into the next level.

use kernweld_compiler::graph::{Array, Reduction};

use super::{CPU_THREADS, Expander, GPU_THREADS, Wide, unused, with_types};
use crate::prelude::*;

/// A thread's loads in one iteration of its loop. They are in flight together, and add up before they join its total.
const LOADS: usize = 4;
/// The longest run that a thread takes alone.
const THREAD_RUN: usize = 32;
/// The run of a workgroup on the CPU. It fits the first-level cache, since each of the workgroup's vectors goes over
/// all of it.
const CPU_RUN: usize = 8192;
/// A GPU's workgroup takes a line of this length whole, which saves a launch.
const GPU_LINE: usize = 4096;
/// Longer lines are cut into about this many runs in all, which fill a GPU, but none is longer than `GPU_RUN`.
const GPU_GROUPS: usize = 1024;
const GPU_RUN: usize = 1 << 16;
const CHUNK: usize = 8;
/// The fewest elements, and the shortest row, of a grid that is reduced by chunks. Reading a smaller one again is quick.
const MIN_CHUNKED: [usize; 2] = [1 << 18, 128];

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
    /// The level before has stored them.
    Given,
}

/// The input is `[lines, len, inner]`, and the output `[lines, parts, inner]`.
#[derive(Clone, Copy, Value)]
struct Level {
    goal: Goal,
    positions: Positions,
    len: usize,
    inner: usize,
    run: usize,
    parts: usize,
    loads: usize,
    /// Whether the input is one line that may end before `len`.
    is_cut: bool,
}

#[helper]
fn is_nan<T: Wide>(value: T) -> bool {
    T::IS_FLOAT && value.cast::<f32>().is_nan()
}

/// The identity that a thread starts with, before the element at `position`. Combined with that element, it gives the
/// element.
#[helper]
fn nothing<T: Wide>(position: usize, level: Level) -> (T, u32) {
    let position = if level.positions == Positions::Own { position as u32 } else { u32::MAX };
    match level.goal {
        Goal::Sum => (T::ZERO, 0),
        Goal::Least => (T::GREATEST, position),
        Goal::Greatest => (T::LEAST, position),
    }
}

/// As in NumPy, NaN beats every number, and the first of equals wins. Unless `may_be_first`, `b` comes after `a`.
#[helper]
fn combine<T: Wide>(a: (T, u32), b: (T, u32), may_be_first: bool, level: Level) -> (T, u32) {
    if level.goal == Goal::Sum {
        return (a.0 + b.0, 0);
    }
    let (a_is_nan, b_is_nan) = (is_nan(a.0), is_nan(b.0));
    let is_better = !a_is_nan & (b_is_nan | if level.goal == Goal::Least { b.0 < a.0 } else { b.0 > a.0 });
    let is_equal = a_is_nan & b_is_nan | !a_is_nan & !b_is_nan & (a.0 == b.0);
    if is_better | may_be_first & is_equal & (b.1 < a.1) { b } else { a }
}

#[helper]
fn element<T: Wide>(x: &[T], from: &[u32], index: usize, position: usize, level: Level) -> (T, u32) {
    // A view whose index is out of range is empty.
    if x.is_empty() || level.is_cut && index >= x.len() {
        return nothing::<T>(position, level);
    }
    (x[index], if level.positions == Positions::Given { from[index] } else { position as u32 })
}

#[helper]
fn put<T: Wide>(y: &mut [T], to: &mut [u32], index: usize, found: (T, u32), level: Level) {
    y[index] = found.0;
    if level.positions != Positions::Unwanted {
        to[index] = found.1;
    }
}

/// A thread for each run.
#[kernel]
fn by_threads<T: Wide>(x: &[T], from: &[u32], y: &mut [T], to: &mut [u32], level: Level) {
    let (row, column) = (thread::x() / level.inner, thread::x() % level.inner);
    let (line, first) = (row / level.parts, row % level.parts * level.run);
    let (mut found, is_given) = (nothing::<T>(first, level), level.positions == Positions::Given);
    for position in first..level.len.min(first + level.run) {
        let index = (line * level.len + position) * level.inner + column;
        found = combine(found, element(x, from, index, position, level), is_given, level);
    }
    put(y, to, thread::x(), found, level);
}

/// A thread for each run of each line, with its loop unrolled.
#[kernel]
fn by_chunks<T: Wide>(x: &[T], y: &mut [T], level: Level) {
    let (line, first) = (thread::y() * level.len, thread::x() * CHUNK);
    let mut found = (x[line + first], 0);
    for cell in 1..CHUNK {
        if first + cell < level.len {
            found = combine(found, (x[line + first + cell], 0), false, level);
        }
    }
    y[thread::y() * level.parts + thread::x()] = found.0;
}

/// A workgroup for each run of adjacent elements.
#[kernel(workgroup_size(THREADS))]
fn by_workgroups<T: Wide, const THREADS: usize>(x: &[T], from: &[u32], y: &mut [T], to: &mut [u32], level: Level) {
    let local_id = thread::local_x();
    let (line, first) = (workgroup::x() / level.parts, workgroup::x() % level.parts * level.run);
    let (mut found, is_given) = (nothing::<T>(first + local_id, level), level.positions == Positions::Given);
    let run = if level.is_cut { level.run.min(x.len().max(first) - first) } else { level.run };
    // A start that differs between threads keeps the loop from being unrolled, and with it any long kernel that fuses
    // into it.
    for start in (local_id..run).step_by(level.loads * THREADS) {
        let mut batch = found;
        for load in 0..level.loads {
            let position = first + start + load * THREADS;
            let mut next = nothing::<T>(position, level);
            if position < level.len {
                next = element(x, from, line * level.len + position, position, level);
            }
            batch = if load == 0 { next } else { combine(batch, next, false, level) };
        }
        found = combine(found, batch, is_given, level);
    }

    let (values, positions) = (workgroup::shared::<[T; THREADS]>(), workgroup::shared::<[u32; THREADS]>());
    put(values, positions, local_id, found, level);
    let mut distance = THREADS / 2;
    while distance > 0 {
        workgroup::barrier();
        if local_id < distance {
            let is_wanted = level.positions != Positions::Unwanted;
            let other = (values[local_id + distance], if is_wanted { positions[local_id + distance] } else { 0 });
            found = combine(found, other, is_wanted, level);
            put(values, positions, local_id, found, level);
        }
        distance /= 2;
    }
    if local_id == 0 {
        put(y, to, workgroup::x(), found, level);
    }
}

/// Whether a range whose length varies needs no padded copy, so that reducing all of it costs only what is live.
pub(super) fn can_reduce_in_place(input: &Array) -> bool {
    input.view.stretching().is_some() && input.element == input.view.element && input.element.size() >= 4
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
        let is_cut = input.view.stretching().is_some();
        let level = Level { goal, positions, len, inner, run: len, parts: 1, loads: LOADS, is_cut };
        with_types!(input.element, T, W => {
            let padding = if goal == Goal::Sum { W::ZERO } else if goal == Goal::Least { W::GREATEST } else { W::LEAST };
            let x = self.widened_or::<T, W>(self.handle(input), padding);
            if reduction.gives_positions() {
                let extremes = self.temp("extremes", lines * inner);
                self.levels(x, unused(x), extremes, self.handle(output), level);
            } else {
                let chunks = self.row_to_chunk(input, len).map(|row| self.chunks(x, Level { len: row, ..level }));
                let (x, level) = chunks.map_or((x, level), |chunks| (chunks, Level { len: chunks.len(), ..level }));
                self.narrowed::<T, W>(self.handle(output), |this, y| this.levels(x, unused(x), y, unused(x), level));
            }
        });
    }

    /// The length of an input's rows, if reducing `len` of its elements into one is to start with chunks of those.
    ///
    /// Outside a tile, chunks need wide loads to keep up: narrow ones took over twice as long on an H200. The input may be
    /// computed on the spot from other grids, and ghost cells would put the rows of those out of line.
    fn row_to_chunk(&self, input: &Array, len: usize) -> Option<usize> {
        let [.., _, row] = input.shape[..] else { return None };
        let is_large = len >= MIN_CHUNKED[0] && row as usize >= MIN_CHUNKED[1];
        let is_whole = len as u64 == input.elements() && input.view.motion.is_none();
        let has_ghosts = |cells: usize| cells > len && (1..len / 8).contains(&(cells % len));
        let is_aligned =
            row.is_multiple_of(4) && !self.graph.inner.buffers.iter().any(|(_, it)| has_ghosts(it.elements() as usize));
        (self.is_gpu() && self.is_in_loop && is_large && is_whole && is_aligned).then_some(row as usize)
    }

    fn chunks<T: Wide>(&mut self, x: BufferRef<T>, level: Level) -> BufferRef<T> {
        let (parts, rows) = (level.len.div_ceil(CHUNK), x.len() / level.len);
        let chunks = self.temp("chunks", rows * parts);
        self.launch("chunks", [parts, rows], by_chunks(x, chunks, Level { parts, ..level }));
        chunks
    }

    fn levels<T: Wide>(
        &mut self,
        x: BufferRef<T>,
        from: BufferRef<u32>,
        y: BufferRef<T>,
        to: BufferRef<u32>,
        level: Level,
    ) {
        let (threads, run) = match level.len {
            len if level.inner > 1 || len <= THREAD_RUN => (1, THREAD_RUN),
            _ if !self.is_gpu() => (CPU_THREADS, CPU_RUN),
            len if len <= 2 * GPU_THREADS && y.len() >= GPU_GROUPS => (CPU_THREADS, CPU_RUN),
            len if len <= GPU_LINE => (GPU_THREADS, GPU_LINE),
            _ => (GPU_THREADS, x.len().div_ceil(GPU_GROUPS).next_power_of_two().clamp(LOADS * GPU_THREADS, GPU_RUN)),
        };
        let run = run.min(level.len.next_multiple_of(level.loads * threads));
        let level = Level { run, parts: level.len.div_ceil(run), ..level };
        if level.parts == 1 {
            return self.level("result", threads, [x, y], [from, to], level);
        }
        let wants_positions = level.positions != Positions::Unwanted;
        let partials = self.temp("partial results", y.len() * level.parts);
        let places = if wants_positions { self.temp("positions", partials.len()) } else { to };
        self.level("parts", threads, [x, partials], [from, places], level);
        let positions = if wants_positions { Positions::Given } else { Positions::Unwanted };
        self.levels(partials, places, y, to, Level { positions, len: level.parts, is_cut: false, ..level });
    }

    fn level<T: Wide>(
        &mut self,
        step: &str,
        threads: usize,
        [x, y]: [BufferRef<T>; 2],
        [from, to]: [BufferRef<u32>; 2],
        level: Level,
    ) {
        let kernel = match threads {
            1 => return self.launch(step, y.len(), by_threads(x, from, y, to, level)),
            CPU_THREADS => by_workgroups::<T, CPU_THREADS>(x, from, y, to, level),
            _ => by_workgroups::<T, GPU_THREADS>(x, from, y, to, level),
        };
        self.launch(step, Grid::groups(y.len()), kernel);
    }

    /// The sum of each `tile` elements. `tile` is a multiple of the workgroup's size.
    pub(super) fn tile_sums<T: Wide>(&mut self, x: BufferRef<T>, tile: usize) -> BufferRef<T> {
        let (threads, parts) = (if self.is_gpu() { GPU_THREADS } else { CPU_THREADS }, x.len().div_ceil(tile));
        let loads = (1..=LOADS + 1).rfind(|&loads| (tile / threads).is_multiple_of(loads)).unwrap_or(1);
        let level = Level {
            goal: Goal::Sum,
            positions: Positions::Unwanted,
            len: x.len(),
            inner: 1,
            run: tile,
            parts,
            loads,
            is_cut: false,
        };
        let sums = self.temp("sums of the tiles", parts);
        self.level("sum tiles", threads, [x, sums], [unused(x); 2], level);
        sums
    }
}
