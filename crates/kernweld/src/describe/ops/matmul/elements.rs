//! A product with a thread for each element, or for a few adjacent ones. Its kernel is free, so it fuses as any other.
//!
//! On a GPU, a vector times a matrix whose columns lie side by side takes this way, and neighbouring threads load neighbouring
//! cells. There are few columns, so each thread takes only a run of `k`:
//!
//! ```text
//! y = x w    =>    parts[p][j] = sum of x[d] * w[d][j], for d in run p
//!                  y[j] = sum of parts[..][j]
//! ```

use super::operands::{MAX_WIDTH, Operands, Shape, load};
use super::{MAX_PARTS, Way};
use crate::Launch;
use crate::describe::ops::Wide;
use crate::prelude::*;

/// The shortest run on a GPU. A thread has that many loads in flight.
const GPU_RUN: usize = 8;
/// The threads that keep a GPU's memory busy.
const GPU_THREADS: usize = 1 << 16;

#[derive(Clone, Copy, Value)]
pub(super) struct Split {
    /// The adjacent elements that one thread takes.
    width: usize,
    /// The terms in each part.
    run: usize,
    parts: usize,
}

/// One thread's sums. The matrices of `a` and `b` are `offsets` further on than their shape says.
#[helper]
pub(super) fn sums<A: Scalar, B: Scalar, W: Wide>(
    a: &[A],
    b: &[B],
    b_words: &[u32],
    offsets: [usize; 2],
    shape: Shape,
    split: Split,
) -> [W; MAX_WIDTH] {
    let (m, across) = (shape.a.lines, shape.b.lines / split.width);
    let (line, column) = (thread::x() / across, thread::x() % across * split.width);
    let (row, number, part) = (line % m, line / m % shape.count, line / m / shape.count);
    let (of_a, of_b) = (offsets[0] + shape.start(shape.a, number), offsets[1] + shape.start(shape.b, number));
    let mut sums = [W::ZERO; MAX_WIDTH];
    for step in 0..split.run {
        // The loads are under no branch, so that they are in flight together.
        let depth = (part * split.run + step).min(shape.k - 1);
        let x = a[of_a + shape.index(shape.a, row, depth)].cast::<W>();
        let first = of_b + shape.index(shape.b, column, depth);
        let ys = load::<B, W>(b, b_words, shape.b.packing, first, split.width);
        if part * split.run + step < shape.k {
            for at in 0..split.width {
                sums[at] += x * ys[at];
            }
        }
    }
    sums
}

#[kernel]
fn by_elements<A: Scalar, B: Scalar, C: Scalar, W: Wide>(
    c: &mut [C],
    a: &[A],
    b: &[B],
    b_words: &[u32],
    shape: Shape,
    split: Split,
) {
    let found = sums::<A, B, W>(a, b, b_words, [0, 0], shape, split);
    for at in 0..split.width {
        c[thread::x() * split.width + at] = found[at].cast::<C>();
    }
}

impl Split {
    pub fn whole(k: usize) -> Split {
        Split { width: 1, run: k, parts: 1 }
    }

    /// `width` is the number of elements that a GPU's thread loads best.
    pub fn for_vector(shape: Shape, width: usize) -> Split {
        let k = shape.k;
        let width = if shape.b.lines.is_multiple_of(width) { width } else { 1 };
        let wanted = (GPU_THREADS * width).div_ceil(shape.elements()).min(k / GPU_RUN);
        // A few more parts are not worth a third launch.
        let run = k.div_ceil(if wanted <= 8 * MAX_PARTS { wanted.min(MAX_PARTS) } else { wanted });
        Split { width, run, parts: k.div_ceil(run) }
    }
}

impl Way for Split {
    fn parts(self) -> usize {
        self.parts
    }

    fn launch<A: Scalar, B: Scalar, C: Scalar, W: Wide>(
        self,
        c: BufferRef<C>,
        Operands { a, b, shape }: Operands<A, B>,
    ) -> (Grid, Launch) {
        ((c.len() / self.width).into(), by_elements::<A, B, C, W>(c, a.cells, b.cells, b.words, shape, self))
    }
}
