//! Counting bin numbers. A workgroup counts in its own memory if the bins fit there, and then adds to the output.

use kernweld_compiler::graph::Array;

use super::{CPU_LANES, Expander, GPU_LANES};
use crate::prelude::*;

/// A thread's loads that are in flight together.
const LOADS: usize = 4;
const FEW_BINS: usize = 4096;
/// The most that a CPU's workgroup keeps for itself.
const MANY_BINS: usize = 1 << 17;

#[kernel(workgroup_size(LANES))]
fn count<const LANES: usize, const BINS: usize>(x: &[u32], y: &mut [u32], run: usize) {
    let (own, lane, fits) = (workgroup::shared::<[u32; BINS]>(), thread::local_x(), y.len() <= BINS);
    for start in (lane..run).step_by(LOADS * LANES) {
        let mut bins = [usize::MAX; LOADS];
        for load in 0..LOADS {
            let index = workgroup::x() * run + start + load * LANES;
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
        for bin in (lane..y.len()).step_by(LANES) {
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
        // A run is long beside the bins that it has to add to the output.
        let (lanes, run) = if self.is_gpu() {
            (GPU_LANES, (x.len() / 1024).clamp(y.len().min(FEW_BINS), 16 * FEW_BINS))
        } else {
            (CPU_LANES, 32 * y.len().clamp(256, MANY_BINS))
        };
        let run = run.min(x.len()).next_multiple_of(LOADS * lanes);
        let kernel = match y.len() {
            _ if self.is_gpu() => count::<GPU_LANES, FEW_BINS>(x, y, run),
            ..=FEW_BINS => count::<CPU_LANES, FEW_BINS>(x, y, run),
            _ => count::<CPU_LANES, MANY_BINS>(x, y, run),
        };
        self.launch("count", Grid::groups(x.len().div_ceil(run)), kernel);
    }
}
