//! Passes that take work out of a loop's body: invariant launches, copies back, and the launch that advances a counter.

pub mod counters;
pub mod double_buffering;
pub mod invariants;

mod copy_kernels;
mod until;
