//! Stream compaction: keeps some items, in order. A prefix sum of the marks says where each goes:
//!
//! ```text
//! compact x by keep into y          marks[i] = keep[i] != 0
//!                             =>    counts = inclusive scan of marks
//!                                   if counts[i] != counts[i - 1]: y[counts[i - 1]] = x[i]
//! ```

use kernweld_compiler::graph::Array;

use super::{Expander, with_bits};
use crate::prelude::*;

#[kernel]
fn mark(keep: &[u32], marks: &mut [u32]) {
    marks[thread::x()] = (keep[thread::x()] != 0) as u32;
}

/// Moves the kept items. It recovers the marks from the counts, so that `keep` has only one reader, with which its
/// producer can fuse.
#[kernel]
fn gather_up<T: Scalar>(x: &[T], counts: &[u32], y: &mut [T], count: &mut u32, width: usize) {
    let i = thread::x();
    let place = if i == 0 { 0 } else { counts[i - 1] };
    if counts[i] != place && (place as usize) < y.len() / width {
        for cell in 0..width {
            y[place as usize * width + cell] = x[i * width + cell];
        }
    }
    if i == counts.len() - 1 {
        *count = counts[i];
    }
}

impl Expander<'_> {
    pub(super) fn compact(&mut self, input: &Array, keep: &Array, output: &Array, count: &Array) {
        let (len, count) = (keep.elements() as usize, self.handle(count));
        if len == 0 {
            return self.clear(count);
        }
        let (marks, counts) = (self.temp("marks", len), self.temp("counts", len));
        self.launch("mark", len, mark(self.handle(keep), marks));
        self.running_sums(marks, counts, false);
        let width = input.elements() as usize / len;
        let kernel = with_bits!(input.element, Bits => gather_up::<Bits>(self.handle(input), counts, self.handle(output), count, width));
        self.launch("move", len, kernel);
    }
}
