//! Histograms, by privatization. Atomics on a few cells of a buffer contend, so a workgroup counts in its own memory if
//! the bins fit there:
//!
//! ```text
//! histogram x into y          y = 0
//!                       =>    for j in this workgroup's run: atomic_add(own[x[j]], 1)
//!                             barrier
//!                             for each bin: atomic_add(y[bin], own[bin])
//! ```

use kernweld_compiler::graph::Array;

use super::{CPU_THREADS, Expander, GPU_THREADS};
use crate::prelude::*;

/// A thread's loads that are in flight together.
const LOADS: usize = 4;
const FEW_BINS: usize = 4096;
/// The most that a CPU's workgroup keeps for itself.
const MANY_BINS: usize = 1 << 17;

#[kernel(workgroup_size(THREADS))]
fn count<const THREADS: usize, const BINS: usize>(x: &[u32], y: &mut [u32], run: usize) {
    let (own, local_id, fits) = (workgroup::shared::<[u32; BINS]>(), thread::local_x(), y.len() <= BINS);
    for start in (local_id..run).step_by(LOADS * THREADS) {
        let mut bins = [usize::MAX; LOADS];
        for load in 0..LOADS {
            let index = workgroup::x() * run + start + load * THREADS;
            if index < x.len() {
                bins[load] = x[index] as usize;
            }
        }
        for bin in bins {
            if bin < y.len() && fits {
                atomic::add(&mut own[bin], 1);
            } else if bin < y.len() {
                atomic::add(&mut y[bin], 1);
            }
        }
    }
    if fits {
        workgroup::barrier();
        for bin in (local_id..y.len()).step_by(THREADS) {
            if own[bin] > 0 {
                atomic::add(&mut y[bin], own[bin]);
            }
        }
    }
}

impl Expander<'_> {
    pub(super) fn histogram(&mut self, input: &Array, output: &Array) {
        let (x, y) = (self.handle::<u32>(input), self.handle::<u32>(output));
        self.clear(y);
        if x.is_empty() {
            return;
        }
        // A run has many more elements than there are bins, where it can, since each workgroup ends by adding its bins
        // to the output.
        let (threads, run) = if self.is_gpu() {
            (GPU_THREADS, (x.len() / 1024).clamp(y.len().min(FEW_BINS), 16 * FEW_BINS))
        } else {
            (CPU_THREADS, 32 * y.len().clamp(256, MANY_BINS))
        };
        let run = run.min(x.len()).next_multiple_of(LOADS * threads);
        let kernel = match y.len() {
            _ if self.is_gpu() => count::<GPU_THREADS, FEW_BINS>(x, y, run),
            ..=FEW_BINS => count::<CPU_THREADS, FEW_BINS>(x, y, run),
            _ => count::<CPU_THREADS, MANY_BINS>(x, y, run),
        };
        self.launch("count", Grid::groups(x.len().div_ceil(run)), kernel);
    }
}
