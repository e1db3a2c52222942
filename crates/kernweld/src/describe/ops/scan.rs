//! Running sums (prefix sums), by reduce-then-scan. A workgroup scans one tile, and adds the sum of the tiles before
//! it:
//!
//! ```text
//! scan x into y          starts[g] = sum of tile g of x
//!                  =>    starts = exclusive scan of starts
//!                        tile g of y = starts[g] + scan of tile g of x
//! ```
//!
//! On CUDA, 32-bit elements take a single launch, in which each workgroup waits for the totals of earlier tiles. That
//! is a variant of decoupled look-back (Merrill and Garland, 2016). Here each tile adds a fixed set of totals, and not
//! whichever are ready, so floats are repeatable.

use kernweld_compiler::graph::{Array, Vouched};
use kernweld_compiler::target::Machine;

use super::{CPU_THREADS, Expander, GPU_THREADS, Wide, unused, with_types};
use crate::prelude::*;

const CPU_TILE: usize = 2048;
/// A GPU's thread takes an odd number of adjacent elements, so that a warp's threads use different banks.
const TILE: usize = 15 * GPU_THREADS;
/// A workgroup that waits has no loads in flight, so it takes more at a time.
const LONG_TILE: usize = 23 * GPU_THREADS;
/// The tile for 64-bit elements, or for a device with less workgroup memory.
const SHORT_TILE: usize = 9 * GPU_THREADS;
/// This tile fits WebGPU's 16 KiB of workgroup memory with any element.
const LEAST_TILE: usize = 5 * GPU_THREADS;

/// How many threads scan among themselves first. On CUDA they are a warp.
pub(super) const RUN: usize = 32;

/// Where the sum of the tiles before one comes from.
#[derive(Clone, Copy, PartialEq, Value)]
enum Start {
    /// There is one tile.
    Zero,
    /// Earlier launches have worked it out.
    Given,
    /// From the workgroups that started earlier, so that the input is read once.
    Awaited,
}

#[derive(Clone, Copy, Value)]
struct Scan {
    start: Start,
    exclusive: bool,
    warps: bool,
}

/// The sum of the values of the workgroup's earlier threads, and that of all.
#[helper]
pub(super) fn sum_before<T: Wide>(value: T, warps: bool) -> (T, T) {
    let (run, place) = (thread::local_x() / RUN, thread::local_x() % RUN);
    let mut in_run = T::ZERO;
    if warps {
        in_run = subgroup::exclusive_sum(value);
    } else {
        let values = workgroup::shared::<[T; GPU_THREADS]>();
        values[thread::local_x()] = value;
        workgroup::barrier();
        for other in 0..RUN - 1 {
            let theirs = values[run * RUN + other];
            in_run += if other < place { theirs } else { T::ZERO };
        }
    }
    let runs = workgroup::shared::<[T; GPU_THREADS / RUN]>();
    if place == RUN - 1 {
        runs[run] = in_run + value;
    }
    workgroup::barrier();
    let (mut before, mut total) = (T::ZERO, T::ZERO);
    for (other, &theirs) in runs.iter().enumerate() {
        before = if other == run { total } else { before };
        total += theirs;
    }
    (before + in_run, total)
}

/// Publishes a value to other workgroups. The message has the value in its low 32 bits, and bit 32 says that it has
/// come.
#[helper]
fn post<T: Wide>(message: &mut u64, value: T) {
    let bits = if T::IS_FLOAT { value.cast::<f32>().to_bits() } else { value.cast::<u32>() };
    atomic::store(message, 1 << 32 | bits as u64);
}

#[helper]
fn wait_for<T: Wide>(message: &u64) -> T {
    let mut seen = 0_u64;
    while seen == 0 {
        seen = atomic::load(message);
    }
    if T::IS_FLOAT { f32::from_bits(seen as u32).cast::<T>() } else { (seen as u32).cast::<T>() }
}

/// The sum of the tiles before one. Tiles come in batches of `GPU_THREADS`. Each posts its own total, except that the last of
/// a batch posts the sum of all so far. A tile adds up the same messages whenever they come, so its bits are repeatable.
#[helper]
fn awaited<T: Wide>(messages: &mut [u64], tile: usize, total: T) -> T {
    let (local_id, place) = (thread::local_x(), tile % GPU_THREADS);
    if local_id == 0 && place < GPU_THREADS - 1 {
        post(&mut messages[tile], total);
    }
    let mut heard = T::ZERO;
    if local_id <= place && local_id < tile {
        heard = wait_for::<T>(&messages[tile - 1 - local_id]);
    }
    let (_, start) = sum_before::<T>(heard, true);
    if local_id == 0 && place == GPU_THREADS - 1 {
        post(&mut messages[tile], start + total);
    }
    start
}

/// For GPUs. The last of the `messages` counts the workgroups that have started.
#[kernel(workgroup_size(GPU_THREADS))]
fn by_threads<T: Wide, const LEN: usize>(x: &[T], y: &mut [T], starts: &[T], messages: &mut [u64], scan: Scan) {
    let (local_id, items, cells) = (thread::local_x(), LEN / GPU_THREADS, workgroup::shared::<[T; LEN]>());
    let mut tile = workgroup::x();
    if scan.start == Start::Awaited {
        // Tiles go out in the order that workgroups start, so one waits only for those that are running.
        let ticket = workgroup::shared::<u32>();
        if local_id == 0 {
            let last = messages.len() - 1;
            *ticket = atomic::add(&mut messages[last], 1) as u32;
        }
        workgroup::barrier();
        tile = (*ticket as usize).min(workgroup::count_x() - 1);
    }
    for k in (local_id..LEN).step_by(GPU_THREADS) {
        cells[k] = if tile * LEN + k < x.len() { x[tile * LEN + k] } else { T::ZERO };
    }
    workgroup::barrier();

    let mut own = T::ZERO;
    for item in 0..items {
        own += cells[local_id * items + item];
    }
    let (mut sum, total) = sum_before::<T>(own, scan.warps);
    for item in 0..items {
        let next = sum + cells[local_id * items + item];
        cells[local_id * items + item] = if scan.exclusive { sum } else { next };
        sum = next;
    }
    let start = match scan.start {
        Start::Zero => T::ZERO,
        Start::Given => starts[tile],
        Start::Awaited => awaited::<T>(messages, tile, total),
    };
    workgroup::barrier();
    for k in (local_id..LEN).step_by(GPU_THREADS) {
        if tile * LEN + k < y.len() {
            y[tile * LEN + k] = start + cells[k];
        }
    }
}

/// For the CPU, in whole vectors with no shuffle. A lane's sum is its last one plus the 16 elements since, and those
/// windows of 16 are made from windows of 4. The cells before the tile stay zero.
#[kernel(workgroup_size(CPU_THREADS))]
fn by_windows<T: Wide>(x: &[T], y: &mut [T], starts: &[T], scan: Scan) {
    let ones = workgroup::shared::<[T; CPU_THREADS + CPU_TILE]>();
    let fours = workgroup::shared::<[T; CPU_THREADS + CPU_TILE]>();
    let (local_id, first) = (thread::local_x(), workgroup::x() * CPU_TILE);
    for iteration in 0..CPU_TILE / CPU_THREADS {
        let k = iteration * CPU_THREADS + local_id;
        ones[CPU_THREADS + k] = if first + k < x.len() { x[first + k] } else { T::ZERO };
    }
    workgroup::barrier();
    for iteration in 0..CPU_TILE / CPU_THREADS {
        let k = CPU_THREADS + iteration * CPU_THREADS + local_id;
        let end = k - scan.exclusive as usize;
        fours[k] = (ones[end - 3] + ones[end - 2]) + (ones[end - 1] + ones[end]);
    }
    workgroup::barrier();
    let (start, mut sum) = (if scan.start == Start::Given { starts[workgroup::x()] } else { T::ZERO }, T::ZERO);
    for iteration in 0..CPU_TILE / CPU_THREADS {
        let k = iteration * CPU_THREADS + local_id;
        let end = CPU_THREADS + k;
        sum += (fours[end - 12] + fours[end - 8]) + (fours[end - 4] + fours[end]);
        if first + k < y.len() {
            y[first + k] = start + sum;
        }
    }
}

impl Expander<'_> {
    pub(super) fn scan(&mut self, input: &Array, output: &Array, exclusive: bool) {
        with_types!(input.element, T, W => {
            let x = self.widened::<T, W>(self.handle(input));
            self.narrowed::<T, W>(self.handle(output), |this, y| this.running_sums(x, y, exclusive));
        });
    }

    /// `x` is not empty. It may be `y`.
    pub(super) fn running_sums<T: Wide>(&mut self, x: BufferRef<T>, y: BufferRef<T>, exclusive: bool) {
        let (is_small, warps) = (size_of::<T>() == 4, self.has_warps());
        // CUDA promises that a workgroup which has started goes on running.
        let may_wait = self.target.machine == Machine::Cuda && warps && is_small && self.target.limits.int64_atomics;
        let fits = |tile: usize| self.has_workgroup_bytes((tile + GPU_THREADS + GPU_THREADS / RUN) * size_of::<T>());
        let tile = match self.is_gpu() {
            false => CPU_TILE,
            true if may_wait && x.len() > TILE && fits(LONG_TILE) => LONG_TILE,
            true if is_small && fits(TILE) => TILE,
            true if fits(SHORT_TILE) => SHORT_TILE,
            true => LEAST_TILE,
        };
        let (tiles, mut starts, mut messages) = (x.len().div_ceil(tile), unused(x), unused(x));
        let start = if tiles == 1 {
            Start::Zero
        } else if may_wait {
            messages = self.temp("messages", tiles + 1);
            self.clear(messages);
            Start::Awaited
        } else {
            starts = self.tile_sums(x, tile);
            self.running_sums(starts, starts, true);
            Start::Given
        };
        let scan = Scan { start, exclusive, warps };
        let kernel = match tile {
            CPU_TILE => by_windows(x, y, starts, scan),
            LONG_TILE => by_threads::<T, LONG_TILE>(x, y, starts, messages, scan),
            TILE => by_threads::<T, TILE>(x, y, starts, messages, scan),
            SHORT_TILE => by_threads::<T, SHORT_TILE>(x, y, starts, messages, scan),
            _ => by_threads::<T, LEAST_TILE>(x, y, starts, messages, scan),
        };
        // No analysis can see that tickets give each tile to one workgroup.
        let vouched = Vouched { overwrites: vec![1], stores_once: true, ..Vouched::default() };
        self.launch_vouching("scan tiles", Grid::groups(tiles), kernel, vouched);
    }
}
