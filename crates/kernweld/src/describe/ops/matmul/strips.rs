//! On the CPU, a vector times a matrix whose columns lie side by side. A core that went down a few columns would use a
//! cache line of each page. So a workgroup goes along the rows of a wide *strip*, and keeps its sums in workgroup memory:
//!
//! ```text
//! y = x w    =>    for d in this part of k, a few at a time
//!                      for j in this strip
//!                          sums[j] += x[d] * w[d][j]
//! ```

use super::operands::{Operands, Shape};
use super::{MAX_PARTS, Way};
use crate::Launch;
use crate::describe::ops::{CPU_THREADS, Wide};
use crate::prelude::*;

/// The sums stay in the first cache.
const MAX_COLUMNS: usize = 2048;
/// The rows that are added between a sum's load and its store.
const ROWS: usize = 8;
/// The fewest terms in a part. Adding up the parts then costs little beside reading the matrix.
const MIN_RUN: usize = 64;

#[derive(Clone, Copy, Value)]
pub(super) struct Strip {
    /// A multiple of the threads.
    columns: usize,
    /// The terms in each part, which are a multiple of `ROWS`.
    run: usize,
    parts: usize,
}

#[kernel(workgroup_size(CPU_THREADS))]
fn by_strips<A: Scalar, B: Scalar, C: Scalar, W: Wide>(c: &mut [C], a: &[A], b: &[B], shape: Shape, strip: Strip) {
    let (sums, n) = (workgroup::shared::<[W; MAX_COLUMNS]>(), shape.b.lines);
    let (number, top) = (workgroup::y() % shape.count, workgroup::y() / shape.count * strip.run);
    let (of_a, of_b, left) =
        (shape.start(shape.a, number), shape.start(shape.b, number), workgroup::x() * strip.columns);
    for step in 0..strip.run / ROWS {
        for vector in 0..strip.columns / CPU_THREADS {
            let own = vector * CPU_THREADS + thread::local_x();
            if left + own < n {
                let mut sum = sums[own];
                for row in 0..ROWS {
                    let depth = top + step * ROWS + row;
                    if depth < shape.k {
                        sum += a[of_a + depth].cast::<W>() * b[of_b + depth * n + left + own].cast::<W>();
                    }
                }
                sums[own] = sum;
            }
        }
    }
    for vector in 0..strip.columns / CPU_THREADS {
        let own = vector * CPU_THREADS + thread::local_x();
        if left + own < n {
            c[workgroup::y() * n + left + own] = sums[own].cast::<C>();
        }
    }
}

impl Strip {
    pub fn for_shape(shape: Shape) -> Strip {
        let (n, k) = (shape.b.lines, shape.k);
        let strips = n.div_ceil(MAX_COLUMNS);
        let parts = (k / MIN_RUN).clamp(1, MAX_PARTS.div_ceil(strips * shape.count));
        let run = k.div_ceil(parts).next_multiple_of(ROWS);
        Strip { columns: n.div_ceil(strips).next_multiple_of(CPU_THREADS), run, parts: k.div_ceil(run) }
    }
}

impl Way for Strip {
    fn parts(self) -> usize {
        self.parts
    }

    fn launch<A: Scalar, B: Scalar, C: Scalar, W: Wide>(
        self,
        c: BufferRef<C>,
        Operands { a, b, shape }: Operands<A, B>,
    ) -> (Grid, Launch) {
        let groups = [shape.b.lines.div_ceil(self.columns), self.parts * shape.count];
        (Grid::groups(groups), by_strips::<A, B, C, W>(c, a.cells, b.cells, shape, self))
    }
}
