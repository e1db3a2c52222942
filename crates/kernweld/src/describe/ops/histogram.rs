//! Histograms. The kernel is the plain one, with an atomic for each element: the pass `private-sums` has each workgroup
//! count in its own memory, if the bins fit there.

use kernweld_compiler::graph::Array;

use super::Expander;
use crate::prelude::*;

#[kernel]
fn count(x: &[u32], y: &mut [u32]) {
    let bin = x[thread::x()] as usize;
    if bin < y.len() {
        atomic::add(&mut y[bin], 1);
    }
}

impl Expander<'_> {
    pub(super) fn histogram(&mut self, input: &Array, output: &Array) {
        let (x, y) = (self.handle::<u32>(input), self.handle::<u32>(output));
        self.clear(y);
        if !x.is_empty() {
            self.launch("count", x.len(), count(x, y));
        }
    }
}
