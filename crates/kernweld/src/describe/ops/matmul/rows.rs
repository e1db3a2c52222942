//! A vector times a matrix that lies in memory along `k`. A *team* of threads strides over each of its lines, so that
//! their loads are adjacent, and adds up its sums in workgroup memory:
//!
//! ```text
//! y = w x    =>    sums[lane] = sum of w[j][d] * x[d], for d = lane, lane + lanes, ...
//!                  barrier
//!                  y[j] = sum of sums
//! ```
//!
//! A GPU's workgroup has a team for each of a few lines. On the CPU it is one team, which takes several in turn.

use super::Way;
use super::operands::{Operands, Shape, load};
use crate::Launch;
use crate::describe::ops::{CPU_THREADS, Expander, GPU_THREADS, Wide};
use crate::prelude::*;

/// Each step of the tree adds this many adjacent sums, which a thread loads together.
const RADIX: usize = 4;
/// The cells of all steps of the tree. The first has one for each thread of a GPU, or each lane and line on the CPU.
const CELLS: usize = GPU_THREADS * RADIX / (RADIX - 1);
/// The threads that keep a GPU's memory busy.
const BUSY_THREADS: usize = 1 << 16;
/// The longest part on the CPU, where the lines are too few for its cores.
const CPU_RUN: usize = 4096;

#[derive(Clone, Copy, Value)]
pub(super) struct Team {
    /// Those of its workgroup.
    threads: usize,
    /// Its own threads, which are a power of two.
    lanes: usize,
    /// The lines that it takes.
    lines: usize,
    /// The adjacent elements that a thread loads at a time.
    width: usize,
    parts: usize,
}

/// Adds to a sum the terms at `depth`, of the lines that start at `starts`.
#[helper]
#[allow(clippy::too_many_arguments)]
fn add_terms<A: Scalar, B: Scalar, W: Wide>(
    sum: &mut W,
    a: &[A],
    a_words: &[u32],
    b: &[B],
    b_words: &[u32],
    starts: [usize; 2],
    shape: Shape,
    width: usize,
) {
    let xs = load::<A, W>(a, a_words, shape.a.packing, starts[0], width);
    let ys = load::<B, W>(b, b_words, shape.b.packing, starts[1], width);
    for at in 0..width {
        *sum += xs[at] * ys[at];
    }
}

#[helper]
fn sum_of<W: Wide>(tree: &[W; CELLS], first: usize, count: usize) -> W {
    let mut sum = tree[first];
    for at in 1..count {
        sum += tree[first + at];
    }
    sum
}

#[kernel(workgroup_size(THREADS))]
fn by_teams<A: Scalar, B: Scalar, C: Scalar, W: Wide, const THREADS: usize>(
    c: &mut [C],
    a: &[A],
    a_words: &[u32],
    b: &[B],
    b_words: &[u32],
    shape: Shape,
    team: Team,
) {
    let Team { lanes, lines, width, parts, .. } = team;
    let (local_id, n, results) = (thread::local_x(), shape.b.lines, THREADS / lanes * lines);
    let (own, lane, total) = (local_id / lanes * lines, local_id % lanes, parts * shape.count * n);
    // Each part has as many whole steps. They share out what is left, which is less than one more for each.
    let (units, tree) = (shape.k / width, workgroup::shared::<[W; CELLS]>());
    let steps = units / (parts * lanes);
    for line in 0..lines {
        let result = (workgroup::x() * results + own + line).min(total - 1);
        let (number, part, mut sum) = (result / n % shape.count, result / n / shape.count, W::ZERO);
        let (of_a, of_b) = (shape.start(shape.a, number), shape.start(shape.b, number) + result % n * shape.k);
        for step in 0..steps {
            let depth = ((part * steps + step) * lanes + lane) * width;
            add_terms(&mut sum, a, a_words, b, b_words, [of_a + depth, of_b + depth], shape, width);
        }
        let unit = (parts * steps + part) * lanes + lane;
        if unit < units {
            let depth = unit.min(units - 1) * width;
            add_terms(&mut sum, a, a_words, b, b_words, [of_a + depth, of_b + depth], shape, width);
        }
        tree[(own + line) * lanes + lane] = sum;
    }

    let (mut from, mut count) = (0, THREADS * lines);
    while count > RADIX * results {
        workgroup::barrier();
        for round in 0..lines.div_ceil(RADIX) {
            let at = round * THREADS + local_id;
            if at < count / RADIX {
                tree[from + count + at] = sum_of(tree, from + RADIX * at, RADIX);
            }
        }
        (from, count) = (from + count, count / RADIX);
    }
    workgroup::barrier();
    if local_id < results && workgroup::x() * results + local_id < total {
        let sum = sum_of(tree, from + count / results * local_id, count / results);
        c[workgroup::x() * results + local_id] = sum.cast::<C>();
    }
}

impl Team {
    /// `width` is the number of elements that a GPU's thread loads best.
    pub fn for_shape(expander: &Expander<'_>, shape: Shape, width: usize) -> Team {
        let (k, results) = (shape.k, shape.elements());
        if !expander.is_gpu() {
            let parts = (k / CPU_RUN).clamp(1, (64 * CPU_THREADS).div_ceil(results));
            let lines = (results * parts).min(CPU_THREADS);
            return Team { threads: CPU_THREADS, lanes: CPU_THREADS, lines, width: 1, parts };
        }
        let width = if k.is_multiple_of(width) { width } else { 1 };
        // A thread has at least two steps. Past a warp, a larger team only serves to keep the device busy.
        let most = 1 << (k / width / 2).max(1).ilog2();
        let lanes = BUSY_THREADS.div_ceil(results).next_power_of_two().clamp(32, GPU_THREADS).min(most);
        let parts = (k / width / lanes / 16).clamp(1, BUSY_THREADS.div_ceil(results * lanes));
        Team { threads: GPU_THREADS, lanes, lines: 1, width, parts }
    }
}

impl Way for Team {
    fn parts(self) -> usize {
        self.parts
    }

    fn launch<A: Scalar, B: Scalar, C: Scalar, W: Wide>(
        self,
        c: BufferRef<C>,
        Operands { a, b, shape }: Operands<A, B>,
    ) -> (Grid, Launch) {
        let kernel = if self.threads == CPU_THREADS {
            by_teams::<A, B, C, W, CPU_THREADS>(c, a.cells, a.words, b.cells, b.words, shape, self)
        } else {
            by_teams::<A, B, C, W, GPU_THREADS>(c, a.cells, a.words, b.cells, b.words, shape, self)
        };
        (Grid::groups(c.len().div_ceil(self.threads / self.lanes * self.lines)), kernel)
    }
}
